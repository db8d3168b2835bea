// mbarrier. An instruction's first step loads the object's mark, so that the checks of memory see every use, and leaves
// the object's shared address in a temporary for the steps that follow.
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "execute/block.hpp"
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

constexpr U64 initialised_mark = 0x726569727261626d;

/// Operands: the address, and a row for its offset in shared memory.
void find_mbarriers(Warp& warp, const Step& step, Mask active) {
  LanePointers pointers;
  locate(warp, step, active, Access::load, sizeof(U64), pointers);
  const Region shared = warp.block().region_near(Space::shared, 0, warp);
  for_each_lane(active, [&](int lane) {
    const U64 offset = reinterpret_cast<std::uintptr_t>(pointers[lane]) - reinterpret_cast<std::uintptr_t>(shared.data);
    if (offset >= shared.size || std::memcmp(pointers[lane], &initialised_mark, sizeof(U64)) != 0) {
      warp.fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the address holds no initialised mbarrier");
    }
    warp[step.operands[1]][lane] = static_cast<U32>(offset);
  });
}

void require_count(const Warp& warp, const Step& step, int lane, std::string_view name, S64 count, S64 lowest) {
  if (count >= lowest && count <= Mbarrier::largest_count) return;
  warp.fault(
      step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
      fmt::format("the mbarrier's {} is {}, but must be from {} to {}", name, count, lowest, Mbarrier::largest_count));
}

void complete_phase_if_due(Block& block, Mbarrier& mbarrier) {
  if (mbarrier.pending_arrivals != 0 || mbarrier.pending_bytes != 0) return;
  mbarrier.pending_arrivals = mbarrier.expected_arrivals;
  ++mbarrier.phase;
  if (SharedRaces* races = block.shared_races()) {
    mbarrier.completed = mbarrier.arriving;
    mbarrier.completed.complete(mbarrier.engine, races->order().now());
  }
}

/// Calls `function` with each mbarrier that the lanes name, and the lanes that name it.
template <class Function>
void for_each_mbarrier(Warp& warp, Row addresses, Mask lanes, Function function) {
  while (lanes != 0) {
    const U32 address = warp[addresses][first_lane(lanes)];
    Mask same = 0;
    for_each_lane(lanes, [&](int lane) { same |= warp[addresses][lane] == address ? lane_bits[lane] : 0; });
    function(warp.block().mbarrier(address), same);
    lanes &= ~same;
  }
}

// The operands of the next three are the mbarrier and a count.
void set_up(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) {
    const U32 count = warp[step.operands[1]][lane];
    require_count(warp, step, lane, "arrival count", count, 1);
    Mbarrier& mbarrier = warp.block().mbarrier(warp[step.operands[0]][lane]);
    mbarrier = {.engine = mbarrier.engine, .expected_arrivals = count, .pending_arrivals = count};
  });
}

void expect_bytes(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) {
    add_pending_bytes(warp, step, lane, warp.block().mbarrier(warp[step.operands[0]][lane]),
                      warp[step.operands[1]][lane]);
  });
}

/// A third operand receives the phase.
void arrive_on(Warp& warp, const Step& step, Mask active) {
  for_each_mbarrier(warp, step.operands[0], active, [&](Mbarrier& mbarrier, Mask lanes) {
    if (SharedRaces* races = warp.block().shared_races())
      races->order().release(warp.index(), lanes, mbarrier.arriving);
    for_each_lane(lanes, [&](int lane) {
      mbarrier.pending_arrivals -= warp[step.operands[1]][lane];
      require_count(warp, step, lane, "count of pending arrivals", mbarrier.pending_arrivals, 0);
      write_lane(&warp[step.operands[2]], lane, U64{mbarrier.phase});
      complete_phase_if_due(warp.block(), mbarrier);
    });
  });
}

/// Operands: the predicate, the mbarrier, and a phase or its parity.
void test_phase(Warp& warp, const Step& step, Mask active) {
  for_each_mbarrier(warp, step.operands[1], active, [&](const Mbarrier& mbarrier, Mask lanes) {
    U32 any = 0;
    for_each_lane(lanes, [&](int lane) {
      any |= warp[step.operands[0]][lane] = (warp[step.operands[2]][lane] ^ mbarrier.phase) & 1;
    });
    SharedRaces* const races = warp.block().shared_races();
    if (any != 0 && races != nullptr) races->order().acquire(warp.index(), mbarrier.completed);
  });
}

void finish_copies(Warp& warp, const Step& /*step*/, Mask active) {
  if (SharedRaces* races = warp.block().shared_races()) races->await_copies(warp.index(), active, std::nullopt);
}

Space mbarrier_space(Decoder& decoder) {
  decoder.type({b64});
  const Space space = decoder.space();
  if (space != Space::shared && space != Space::generic) decoder.refuse("the space must be .shared");
  return space;
}

/// A block is its own cluster, so the scopes are the same.
void accept_semantics(Decoder& decoder, std::string_view semantics) {
  if (!decoder.accept(semantics)) return;
  decoder.require_version(80);
  if (decoder.choose({"cta", "cluster"}) == 1) decoder.require_target(90);
}

void emit_mark(Decoder& decoder, Space space, U64 mark) {
  const Row value = decoder.constant(mark);
  emit_access(decoder, store_handler(b64, 2), space, 0, std::array{value, value + 1});
}

void initialise_mbarrier(Decoder& decoder, Space space) {
  emit_mark(decoder, space, initialised_mark);
  const Row mbarrier = find_mbarrier(decoder, space, 0);
  decoder.emit(set_up, {mbarrier, decoder.source(1, u32)});
}

void emit_expectation(Decoder& decoder, Row mbarrier, std::size_t index) {
  decoder.require_hopper(80);
  decoder.emit(expect_bytes, {mbarrier, decoder.source(index, u32)});
}

void arrive_at_mbarrier(Decoder& decoder, Space space) {
  accept_semantics(decoder, "release");
  const Row mbarrier = find_mbarrier(decoder, space, 1);
  Row count = decoder.constant(1);
  if (decoder.accept("expect_tx")) {
    emit_expectation(decoder, mbarrier, 2);
  } else if (decoder.operand_count() > 2) {
    decoder.require_hopper(78);
    count = decoder.source(2, u32);
  }
  decoder.emit(arrive_on, {mbarrier, count, decoder.destination(decoder.operand(0), b64)});
}

void wait_for_phase(Decoder& decoder, Space space, bool may_suspend) {
  if (may_suspend) decoder.require_hopper(78);
  accept_semantics(decoder, "acquire");
  const Row mbarrier = find_mbarrier(decoder, space, 1);
  const Row phase = decoder.source(2, decoder.accept("parity") ? u32 : b64);
  if (may_suspend && decoder.operand_count() > 3) decoder.source(3, u32);
  const Row has_completed = decoder.temporary();
  decoder.emit(Flow::mbarrier_wait, {has_completed, mbarrier, phase}).handler = test_phase;
  decoder.result(pred, has_completed);
}

void mbarrier_operation(Decoder& decoder) {
  decoder.require_target(80);
  const Space space = mbarrier_space(decoder);
  if (decoder.accept("init")) return initialise_mbarrier(decoder, space);
  if (decoder.accept("arrive")) return arrive_at_mbarrier(decoder, space);
  if (decoder.accept("try_wait")) return wait_for_phase(decoder, space, true);
  if (decoder.accept("test_wait")) return wait_for_phase(decoder, space, false);
  const Row mbarrier = find_mbarrier(decoder, space, 0);
  if (decoder.choose({"inval", "expect_tx"}) == 0) return emit_mark(decoder, space, 0);
  accept_semantics(decoder, "relaxed");
  emit_expectation(decoder, mbarrier, 1);
}

}  // namespace

Row find_mbarrier(Decoder& decoder, Space space, std::size_t address_index) {
  const Row mbarrier = decoder.temporary();
  emit_access(decoder, find_mbarriers, space, address_index, std::array{mbarrier});
  return mbarrier;
}

void add_pending_bytes(Warp& warp, const Step& step, int lane, Mbarrier& mbarrier, S64 bytes) {
  mbarrier.pending_bytes += bytes;
  require_count(warp, step, lane, "count of pending bytes", mbarrier.pending_bytes, -Mbarrier::largest_count);
  complete_phase_if_due(warp.block(), mbarrier);
}

// Without .noinc the arrival is first added to those that are pending, so it counts for nothing.
void arrive_after_copies(Decoder& decoder) {
  decoder.expect("arrive");
  const Row mbarrier = find_mbarrier(decoder, mbarrier_space(decoder), 0);
  decoder.emit(finish_copies, {});
  decoder.emit(arrive_on, {mbarrier, decoder.constant(decoder.accept("noinc") ? 1 : 0), decoder.temporary()});
}

std::span<const Opcode> mbarrier_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({{"mbarrier", mbarrier_operation}});
  return opcodes;
}

}  // namespace ptxsim
