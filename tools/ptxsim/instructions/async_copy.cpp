// cp.async. A copy is two steps, one for each address, and its data passes through temporaries.
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "execute/block.hpp"
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

/// Operands: the address, how many bytes to read, and a row for each word. Zeros follow what is read.
template <U32 Bytes>
void read_source(Warp& warp, const Step& step, Mask active) {
  const Lanes& lengths = warp[step.operands[1]];
  Mask reading = 0;
  for_each_lane(active, [&](int lane) {
    if (lengths[lane] > Bytes) {
      warp.fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 fmt::format("the source size {} is more than the copy's {} bytes", lengths[lane], Bytes));
    }
    if (lengths[lane] != 0) reading |= lane_bits[lane];
  });
  LanePointers pointers;
  if (reading != 0) locate_prefixes(warp, step, reading, Bytes, lengths, pointers);
  for_each_lane(active, [&](int lane) {
    std::array<U32, Bytes / 4> words{};
    if (lengths[lane] == Bytes) {
      std::memcpy(words.data(), pointers[lane], Bytes);
    } else if (lengths[lane] != 0) {
      std::memcpy(words.data(), pointers[lane], lengths[lane]);
    }
    for (std::size_t index = 0; index < words.size(); ++index) warp[step.operands[index + 2]][lane] = words[index];
  });
}

// The data is in place at once, so only the checks care about groups.
void commit_group(Warp& warp, const Step& /*step*/, Mask active) {
  if (SharedRaces* races = warp.block().shared_races()) races->commit_copies(warp.index(), active);
}

/// The operand is how many of the latest groups may stay in flight.
void wait_group(Warp& warp, const Step& step, Mask active) {
  if (SharedRaces* races = warp.block().shared_races()) {
    races->await_copies(warp.index(), active, warp[step.operands[0]][0]);
  }
}

/// The fourth operand is either the number of bytes to read or a predicate that says to read none.
Row source_size(Decoder& decoder, U32 bytes) {
  if (!decoder.is_predicate(decoder.operand(3))) return decoder.source(3, u32);
  decoder.require_version(75);
  return decoder.compute(lanewise([](U32 is_ignored, U32 size) { return (is_ignored & 1) != 0 ? 0 : size; }),
                         {decoder.source(3, pred), decoder.constant(bytes)});
}

template <U32 Bytes>
void emit_copy(Decoder& decoder, bool has_source_size) {
  std::vector<Row> rows{has_source_size ? source_size(decoder, Bytes) : decoder.constant(Bytes)};
  for (U32 word = 0; word < Bytes / 4; ++word) rows.push_back(decoder.temporary());
  emit_access(decoder, read_source<Bytes>, Space::global, 1, rows);
  emit_access(decoder, store_handler(b32, Bytes / 4), Space::shared, 0, std::span(rows).subspan(1)).is_asynchronous =
      true;
}

void start_copy(Decoder& decoder) {
  const bool skips_first_cache = decoder.choose({"ca", "cg"}) == 1;
  if (decoder.space() != Space::shared || decoder.space() != Space::global) decoder.refuse("expected .shared.global");
  if (decoder.accept({"L2::64B", "L2::128B", "L2::256B"})) decoder.require_version(74);
  const U64 bytes = decoder.integer_literal(2);
  const bool has_policy = decoder.accept("L2::cache_hint");
  const bool has_source_size = decoder.operand_count() > (has_policy ? 4 : 3);
  if (has_policy) {
    decoder.require_version(74);
    decoder.source(has_source_size ? 4 : 3, b64);
  }
  if (bytes == 16) return emit_copy<16>(decoder, has_source_size);
  if (skips_first_cache) decoder.refuse("the size must be 16");
  if (bytes == 8) return emit_copy<8>(decoder, has_source_size);
  if (bytes == 4) return emit_copy<4>(decoder, has_source_size);
  decoder.refuse("the size must be 4, 8 or 16");
}

void copy(Decoder& decoder) {
  decoder.expect("async");
  decoder.require_target(80);
  if (decoder.accept("bulk")) return bulk_copy(decoder);
  if (decoder.accept("mbarrier")) return arrive_after_copies(decoder);
  if (decoder.accept("wait_group")) {
    decoder.emit(wait_group, {decoder.constant(decoder.integer_literal(0))});
  } else if (decoder.accept("commit_group")) {
    decoder.emit(commit_group, {});
  } else if (decoder.accept("wait_all")) {
    decoder.emit(commit_group, {});
    decoder.emit(wait_group, {decoder.constant(0)});
  } else {
    start_copy(decoder);
  }
}

}  // namespace

std::span<const Opcode> async_copy_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({{"cp", copy}});
  return opcodes;
}

}  // namespace ptxsim
