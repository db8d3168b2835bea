// The instructions of a warpgroup: wgmma and setmaxnreg. Each warp computes its 16 rows of a wgmma as it issues it, so
// only the checks care when one completes.
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "execute/block.hpp"
#include "instructions/float_formats.hpp"
#include "instructions/fragments.hpp"
#include "instructions/lanewise.hpp"
#include "tensor_map.hpp"

namespace ptxsim {
namespace {

using enum Type;

constexpr int warps_per_warpgroup = 4;
constexpr int most_columns = 256;

/// An operand is two tiles deep along K, whatever its type.
constexpr int tiles_along_k = 2;

void require_whole_warpgroup(const Warp& warp, const Step& step) {
  const U64 threads = (warp.index() / warps_per_warpgroup + 1) * warps_per_warpgroup * warp_size;
  if (threads <= warp.block().thread_count()) return;
  warp.fault(step, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the instruction needs all four warps of a warpgroup");
}

/// The ISA's canonical layouts. A tile's rows run along K if the operand is K-major, and along M or N if not.
class MatrixDescriptor {
 public:
  MatrixDescriptor(const Warp& warp, const Step& step, Row row, bool is_transposed) {
    const auto bits = read_lane<U64>(&warp[row], 0);
    for (int lane = 1; lane < warp_size; ++lane) {
      if (read_lane<U64>(&warp[row], lane) == bits) continue;
      warp.fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the matrix descriptor differs from lane 0's");
    }
    if ((bits >> 49 & 7) != 0) {
      warp.fault(step, 0, CUDA_ERROR_NOT_SUPPORTED, "a matrix descriptor's base offset is not simulated");
    }
    const auto field = [&](int position) { return static_cast<U32>(bits >> position & 0x3fff) << 4; };
    const U32 leading_offset = field(16);
    const U32 stride_offset = field(32);
    start_ = field(0);
    span_ = std::array<U32, 4>{16, 128, 64, 32}[bits >> 62];
    if (is_transposed && span_ != chunk_bytes) {
      tiles_per_span_ = span_ / chunk_bytes;
      mn_stride_ = leading_offset;
      k_stride_ = stride_offset;
    } else {
      mn_stride_ = stride_offset;
      k_stride_ = span_ == chunk_bytes ? leading_offset : chunk_bytes;
    }
  }

  /// Writes the address of each row of `count` pairs of tiles, and returns the end.
  U32* list_rows(U32 first, U32 count, U32* rows) const {
    for (U32 mn = first; mn < first + count; ++mn) {
      const U32 start = start_ + mn / tiles_per_span_ * mn_stride_ + mn % tiles_per_span_ * chunk_bytes;
      for (U32 k = 0; k < tiles_along_k; ++k) {
        for (U32 row = 0; row < tile_rows; ++row) *rows++ = swizzled(start + k * k_stride_ + row * span_, span_);
      }
    }
    return rows;
  }

 private:
  U32 start_;
  U32 span_;
  U32 tiles_per_span_ = 1;
  U32 mn_stride_;
  U32 k_stride_;
};

/// Eight rows of A or columns of B, as [k][m] or [k][n].
template <class Input>
using Panel = std::array<std::array<float, tile_rows>, tiles_along_k * words_per_row * Input::per_word>;

template <class Input>
void unpack_tile(const Lanes& tile, bool is_transposed, int k_tile, Panel<Input>& panel) {
  constexpr int width = words_per_row * Input::per_word;
  std::array<float, tile_rows * width> values;
#pragma omp simd
  for (int word = 0; word < warp_size; ++word) {
#pragma GCC unroll 4
    for (int index = 0; index < Input::per_word; ++index) {
      values[word * Input::per_word + index] = Input::element(tile[word], index);
    }
  }
  if (is_transposed) {
    std::memcpy(&panel[k_tile * width], values.data(), sizeof(values));
    return;
  }
  for (int row = 0; row < tile_rows; ++row) {
#pragma GCC unroll 8
    for (int k = 0; k < width; ++k) panel[k_tile * width + k][row] = values[row * width + k];
  }
}

/// Takes the next pair of tiles from `rows`.
template <class Input>
void load_panel(const std::byte* shared, const U32*& rows, bool is_transposed, Panel<Input>& panel) {
  for (int k_tile = 0; k_tile < tiles_along_k; ++k_tile) {
    Lanes tile;
    for (int row = 0; row < tile_rows; ++row) std::memcpy(&tile[row * words_per_row], shared + *rows++, chunk_bytes);
    unpack_tile<Input>(tile, is_transposed, k_tile, panel);
  }
}

U32 add_single(U32 accumulator, float sum) {
  return std::bit_cast<U32>(canonical(std::bit_cast<float>(accumulator) + sum));
}

/// An f32 holds the sum of 32 products of bytes exactly.
template <bool Saturates>
U32 add_integer(U32 accumulator, float sum) {
  return integer_sum(S64{static_cast<S32>(accumulator)} + static_cast<S32>(sum), Saturates);
}

/// Adds an 8x8 product to two registers, in which a lane has neighbours. The ISA leaves the order and rounding of the
/// sum open. Here the products, which are exact, are summed in f32 and then added to the accumulator.
template <class Input, auto Add>
void accumulate_panels(const Panel<Input>& a, const Panel<Input>& b, const Lanes& keeps, Lanes& even, Lanes& odd) {
  using EightFloats = float __attribute__((vector_size(32)));
  EightFloats rows[tile_rows] = {};
  for (std::size_t k = 0; k < a.size(); ++k) {
    EightFloats b_row;
    std::memcpy(&b_row, &b[k], sizeof(b_row));
#pragma GCC unroll 8
    for (int row = 0; row < tile_rows; ++row) rows[row] += a[k][row] * b_row;
  }
  std::array<float, 2 * warp_size> sums;
  std::memcpy(sums.data(), rows, sizeof(sums));
#pragma omp simd
  for (int lane = 0; lane < warp_size; ++lane) {
    const U32 kept = -(keeps[lane] & 1);
    even[lane] = Add(even[lane] & kept, sums[2 * lane]);
    odd[lane] = Add(odd[lane] & kept, sums[2 * lane + 1]);
  }
}

/// The step's immediate numbers its `Wgmma` in the kernel.
template <class A, class B = A, auto Add = add_single>
void multiply_panels(Warp& warp, const Step& step, Mask /*active*/) {
  require_whole_warpgroup(warp, step);
  const Wgmma& wgmma = warp.block().kernel().wgmmas[step.immediate];
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->issue(warp, step, wgmma);
  const U32 b_panels = wgmma.accumulators.size() / 4;
  std::array<U32, (2 + most_columns / tile_rows) * tiles_along_k * tile_rows> chunks;
  U32* end = chunks.data();
  if (wgmma.a_registers.empty()) {
    const U32 first = 2 * (warp.index() % warps_per_warpgroup);
    end = MatrixDescriptor(warp, step, wgmma.a_descriptor, wgmma.transposes_a).list_rows(first, 2, end);
  }
  end = MatrixDescriptor(warp, step, wgmma.b_descriptor, wgmma.transposes_b).list_rows(0, b_panels, end);
  const std::byte* const shared =
      locate_chunks({warp, step, 0, Access::load, Engine::wgmmas_of(warp.index()), {chunks.data(), end}});

  const U32* rows = chunks.data();
  std::array<Panel<A>, 2> a;
  for (int half = 0; half < 2; ++half) {
    if (wgmma.a_registers.empty()) {
      load_panel<A>(shared, rows, wgmma.transposes_a, a[half]);
    } else {
      for (int k = 0; k < tiles_along_k; ++k) unpack_tile<A>(warp[wgmma.a_registers[2 * k + half]], false, k, a[half]);
    }
    if (!wgmma.negates) continue;
    for (auto& column : a[half]) std::ranges::transform(column, column.begin(), std::negate{});
  }
  for (U32 panel = 0; panel < b_panels; ++panel) {
    Panel<B> b;
    load_panel<B>(shared, rows, wgmma.transposes_b, b);
    for (int half = 0; half < 2; ++half) {
      const Row* const d = &wgmma.accumulators[4 * panel + 2 * half];
      accumulate_panels<A, Add>(a[half], b, warp[wgmma.scale_d], warp[d[0]], warp[d[1]]);
    }
  }
}

/// Whether a literal is `unusual`, when it must be that or `usual`.
bool is_literal(Decoder& decoder, std::size_t index, S64 unusual, S64 usual) {
  const auto value = static_cast<S64>(decoder.integer_literal(index));
  if (value != unusual && value != usual) decoder.refuse(fmt::format("expected {} or {}", usual, unusual));
  return value == unusual;
}

std::size_t columns_of_shape(Decoder& decoder, int depth) {
  for (int columns = tile_rows; columns <= most_columns; columns += tile_rows) {
    if (decoder.accept(fmt::format("m64n{}k{}", columns, depth))) return columns;
  }
  decoder.refuse(fmt::format("expected .m64nNk{}, with N a multiple of 8 up to 256", depth));
}

struct PanelProduct {
  Handler handler;
  int depth;
};

PanelProduct float_product(Decoder& decoder) {
  if (decoder.accept("tf32")) {
    decoder.expect("tf32");
    return {fastest<multiply_panels<TensorFloats>>(), 8};
  }
  if (decoder.type({decoder.type({f16, bf16})}) == f16) return {fastest<multiply_panels<Halves<Float16>>>(), 16};
  return {fastest<multiply_panels<Halves<BFloat16>>>(), 16};
}

PanelProduct integer_product(Decoder& decoder) {
  const bool saturates = decoder.accept("satfinite");
  const auto handler = [&]<class A, class B>(A, B) {
    if (!std::is_same_v<A, B>) decoder.require_version(84);
    return saturates ? fastest<multiply_panels<A, B, add_integer<true>>>()
                     : fastest<multiply_panels<A, B, add_integer<false>>>();
  };
  return {with_byte_types(decoder, handler), 32};
}

void multiply_asynchronously(Decoder& decoder) {
  const Type accumulator = decoder.type({f32, s32});
  const auto [handler, depth] = accumulator == f32 ? float_product(decoder) : integer_product(decoder);
  const std::size_t columns = columns_of_shape(decoder, depth);
  if (accumulator == s32 && columns > 32 && columns % 16 != 0) decoder.refuse("N over 32 must be a multiple of 16");

  Wgmma wgmma;
  for (const auto& element : decoder.elements(0, columns / 2)) {
    wgmma.accumulators.push_back(decoder.destination(element, accumulator));
  }
  if (decoder.operand(1).kind == Decoder::Operand::Kind::vector) {
    for (const auto& element : decoder.elements(1, 4)) wgmma.a_registers.push_back(decoder.source(element, b32));
  } else {
    wgmma.a_descriptor = decoder.source(1, b64);
  }
  wgmma.b_descriptor = decoder.source(2, b64);
  wgmma.scale_d = decoder.source(3, pred);
  wgmma.negates = accumulator == f32 && is_literal(decoder, 4, -1, 1) != is_literal(decoder, 5, -1, 1);
  // Only 16-bit tiles can be transposed.
  if (depth == 16) {
    wgmma.transposes_a = wgmma.a_registers.empty() && is_literal(decoder, 6, 1, 0);
    wgmma.transposes_b = is_literal(decoder, wgmma.a_registers.empty() ? 7 : 6, 1, 0);
  }
  std::vector<Wgmma>& wgmmas = decoder.kernel().wgmmas;
  decoder.emit(handler, {}).immediate = std::ssize(wgmmas);
  wgmmas.push_back(std::move(wgmma));
}

void fence_registers(Warp& warp, const Step& step, Mask /*active*/) {
  require_whole_warpgroup(warp, step);
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->fence();
}

void commit_wgmmas(Warp& warp, const Step& /*step*/, Mask /*active*/) {
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->commit_group();
  if (SharedRaces* races = warp.block().shared_races()) races->commit_reads(Engine::wgmmas_of(warp.index()), 0);
}

void await_wgmmas(Warp& warp, const Step& step, Mask /*active*/) {
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->await_groups(step.immediate);
  if (SharedRaces* races = warp.block().shared_races()) {
    races->await_reads(warp.index(), Engine::wgmmas_of(warp.index()), 0, step.immediate);
  }
}

void warpgroup_matrix(Decoder& decoder) {
  decoder.require_sm_90a();
  converge(decoder);
  switch (decoder.choose({"mma_async", "fence", "commit_group", "wait_group"})) {
    case 0: multiply_asynchronously(decoder); break;
    case 1: decoder.emit(fence_registers, {}); break;
    case 2: decoder.emit(commit_wgmmas, {}); break;
    default: {
      const U64 groups_left = decoder.integer_literal(0);
      decoder.emit(await_wgmmas, {}).immediate = static_cast<S64>(groups_left);
    }
  }
}

/// The operand tells whether the block's pool had the registers, and the immediate is the new count.
void resize_registers(Warp& warp, const Step& step, Mask active) {
  require_whole_warpgroup(warp, step);
  const U32 is_granted = warp.block().resize_registers(warp.index(), step.immediate) ? 1 : 0;
  for_each_lane(active, [&](int lane) { warp[step.operands[0]][lane] = is_granted; });
}

void set_register_limit(Decoder& decoder) {
  decoder.require_sm_90a();
  converge(decoder);
  decoder.choose({"inc", "dec"});
  decoder.type({u32});
  const U64 count = decoder.integer_literal(0);
  if (count < 24 || count > 256 || count % 8 != 0) decoder.refuse("expected a multiple of 8 from 24 to 256");
  Step& step = decoder.emit(Flow::register_wait, {decoder.temporary()});
  step.handler = resize_registers;
  step.immediate = static_cast<S64>(count);
}

}  // namespace

std::span<const Opcode> warpgroup_opcodes() {
  static constexpr auto opcodes =
      std::to_array<Opcode>({{"wgmma", warpgroup_matrix}, {"setmaxnreg", set_register_limit}});
  return opcodes;
}

}  // namespace ptxsim
