// Tensor cores: mma, and the loads and stores of its fragments.
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "execute/block.hpp"
#include "instructions/families.hpp"
#include "instructions/float_formats.hpp"
#include "instructions/fragments.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

constexpr U32 row_bytes = 16;

void require_whole_warp(Warp& warp, const Step& step, Mask active) {
  if (active == all_lanes) return;
  warp.fault(step, first_lane(active), CUDA_ERROR_ILLEGAL_INSTRUCTION,
             fmt::format("the instruction needs all 32 lanes of the warp, but has only {:#010x}", active));
}

/// Eight rows of the result, one after another. A lane has two neighbours.
using Sums = std::array<double, 2 * warp_size>;

struct SingleAccumulators {
  static constexpr int registers = 4;
  static void read(const Warp& warp, const Row* rows, Sums& sums) {
    for (int lane = 0; lane < warp_size; ++lane) {
      sums[2 * lane] = read_lane<float>(&warp[rows[0]], lane);
      sums[2 * lane + 1] = read_lane<float>(&warp[rows[1]], lane);
    }
  }
  static void write(const Warp& warp, const Row* rows, const Sums& sums) {
    for (int index = 0; index < 2; ++index) {
      Lanes* const row = &warp[rows[index]];
#pragma omp simd
      for (int lane = 0; lane < warp_size; ++lane) {
        write_lane(row, lane, canonical(static_cast<float>(sums[2 * lane + index])));
      }
    }
  }
};

struct HalfAccumulators {
  static constexpr int registers = 2;
  static void read(const Warp& warp, const Row* rows, Sums& sums) {
    for (int index = 0; index < 2 * warp_size; ++index) {
      sums[index] = Halves<Float16>::element(warp[rows[0]][index / 2], index % 2);
    }
  }
  static void write(const Warp& warp, const Row* rows, const Sums& sums) {
    for (int lane = 0; lane < warp_size; ++lane) {
      warp[rows[0]][lane] = Float16::encode(sums[2 * lane]) | U32{Float16::encode(sums[2 * lane + 1])} << 16;
    }
  }
};

/// An f64 holds their sums exactly.
template <bool Saturates>
struct IntegerAccumulators {
  static constexpr int registers = 4;
  static void read(const Warp& warp, const Row* rows, Sums& sums) {
    for (int index = 0; index < 2 * warp_size; ++index) sums[index] = read_lane<S32>(&warp[rows[index % 2]], index / 2);
  }
  static void write(const Warp& warp, const Row* rows, const Sums& sums) {
    for (int index = 0; index < 2 * warp_size; ++index) {
      warp[rows[index % 2]][index / 2] = integer_sum(static_cast<S64>(sums[index]), Saturates);
    }
  }
};

template <class Input>
std::array<double, warp_size> elements_of(const Lanes& tile, int index) {
  std::array<double, warp_size> values;
#pragma omp simd
  for (int lane = 0; lane < warp_size; ++lane) values[lane] = Input::element(tile[lane], index);
  return values;
}

/// Adds the products of a tile of A and a tile of B, whose rows are B's columns.
template <class A, class B>
void add_products(const Lanes& a_tile, const Lanes& b_tile, Sums& sums) {
  for (int index = 0; index < A::per_word; ++index) {
    const auto a = elements_of<A>(a_tile, index);
    const auto b = elements_of<B>(b_tile, index);
    std::array<std::array<double, tile_rows>, words_per_row> b_rows;
    for (int lane = 0; lane < warp_size; ++lane) b_rows[lane % words_per_row][lane / words_per_row] = b[lane];
    for (int row = 0; row < tile_rows; ++row) {
      const double* const a_row = &a[row * words_per_row];
#pragma omp simd
      for (int column = 0; column < tile_rows; ++column) {
        sums[row * tile_rows + column] += a_row[0] * b_rows[0][column] + a_row[1] * b_rows[1][column] +
                                          a_row[2] * b_rows[2][column] + a_row[3] * b_rows[3][column];
      }
    }
  }
}

/// Operands: the registers of d, a, b and c. A has `Depth` pairs of an upper and a lower tile, and B `Depth` tiles.
/// The ISA leaves the order and rounding of the sum open. Here it is taken in f64.
template <class A, class B, class Accumulators, int Depth>
void multiply_fragments(Warp& warp, const Step& step, Mask /*active*/) {
  constexpr int per_half = Accumulators::registers / 2;
  const Row* const d = step.operands.data();
  const Row* const a = d + Accumulators::registers;
  const Row* const b = a + 2 * Depth;
  const Row* const c = b + Depth;
  std::array<Sums, 2> sums;
  for (int half = 0; half < 2; ++half) {
    Accumulators::read(warp, c + half * per_half, sums[half]);
    for (int tile = 0; tile < Depth; ++tile) add_products<A, B>(warp[a[2 * tile + half]], warp[b[tile]], sums[half]);
  }
  for (int half = 0; half < 2; ++half) Accumulators::write(warp, d + half * per_half, sums[half]);
}

template <class Input, class Accumulators = SingleAccumulators>
Handler multiply_handler(std::size_t depth) {
  return depth == 1 ? fastest<multiply_fragments<Input, Input, Accumulators, 1>>()
                    : fastest<multiply_fragments<Input, Input, Accumulators, 2>>();
}

struct Multiplication {
  Handler handler;
  std::size_t depth;
};

Multiplication integer_multiplication(Decoder& decoder) {
  decoder.require_target(80);
  decoder.expect("m16n8k32");
  const bool saturates = decoder.accept("satfinite");
  const auto handler = [&]<class A, class B>(A, B) {
    return saturates ? fastest<multiply_fragments<A, B, IntegerAccumulators<true>, 2>>()
                     : fastest<multiply_fragments<A, B, IntegerAccumulators<false>, 2>>();
  };
  return {with_byte_types(decoder, handler), 2};
}

Multiplication multiplication(Decoder& decoder, Type accumulator) {
  if (accumulator == s32) return integer_multiplication(decoder);
  if (accumulator == f32 && decoder.accept("tf32")) {
    decoder.expect("tf32");
    decoder.require_target(80);
    const std::size_t depth = 1 + decoder.choose({"m16n8k4", "m16n8k8"});
    return {multiply_handler<TensorFloats>(depth), depth};
  }
  const Type input = accumulator == f32 ? decoder.type({f16, bf16}) : decoder.type({f16});
  decoder.type({input});
  const std::size_t depth = 1 + decoder.choose({"m16n8k8", "m16n8k16"});
  decoder.require_target(depth == 1 ? 75 : 80);
  if (input == bf16) return {multiply_handler<Halves<BFloat16>>(depth), depth};
  if (accumulator == f32) return {multiply_handler<Halves<Float16>>(depth), depth};
  return {multiply_handler<Halves<Float16>, HalfAccumulators>(depth), depth};
}

void multiply_matrices(Decoder& decoder) {
  converge(decoder);
  if (decoder.spelling().find(".row.col") == std::string_view::npos) decoder.refuse("expected .row.col");
  decoder.expect("row");
  decoder.expect("col");
  const Type accumulator = decoder.type({f16, f32, s32});
  const auto [handler, depth] = multiplication(decoder, accumulator);
  decoder.type({accumulator});
  decoder.require_version(65);

  const std::size_t sums = accumulator == f16 ? 2 : 4;
  const Type sum_type = accumulator == f16 ? b32 : accumulator;
  std::vector<Row> rows;
  for (const auto& element : decoder.elements(0, sums)) rows.push_back(decoder.destination(element, sum_type));
  for (const auto& element : decoder.elements(1, 2 * depth)) rows.push_back(decoder.source(element, b32));
  for (const auto& element : decoder.elements(2, depth)) rows.push_back(decoder.source(element, b32));
  for (const auto& element : decoder.elements(3, sums)) rows.push_back(decoder.source(element, sum_type));
  std::ranges::copy(rows, decoder.emit(handler, {}).operands.begin());
}

/// A tile's register in every lane is the tile row by row, so both are this.
using Tile = std::array<std::array<U16, tile_rows>, tile_rows>;

Tile transposed(const Tile& tile) {
  Tile result;
  for (int row = 0; row < tile_rows; ++row) {
    for (int column = 0; column < tile_rows; ++column) result[row][column] = tile[column][row];
  }
  return result;
}

/// The lanes that give the address of a row. The others' addresses are not looked at.
constexpr Mask addressing_lanes(int tiles) { return all_lanes >> (warp_size - tiles * tile_rows); }

/// Operands: the address and a register for each tile.
template <int Tiles, bool Transposes>
void load_tiles(Warp& warp, const Step& step, Mask /*active*/) {
  LanePointers rows;
  locate(warp, step, addressing_lanes(Tiles), Access::load, row_bytes, rows);
  for (int index = 0; index < Tiles; ++index) {
    Tile tile;
    for (int row = 0; row < tile_rows; ++row) std::memcpy(&tile[row], rows[index * tile_rows + row], row_bytes);
    warp[step.operands[index + 1]] = std::bit_cast<Lanes>(Transposes ? transposed(tile) : tile);
  }
  // No lane goes on until every row has been read.
  if (SharedRaces* races = warp.block().shared_races()) races->order().join_whole_warp(warp.index());
}

template <int Tiles, bool Transposes>
void store_tiles(Warp& warp, const Step& step, Mask /*active*/) {
  LaneValues rows;
  for (int index = 0; index < Tiles; ++index) {
    auto tile = std::bit_cast<Tile>(warp[step.operands[index + 1]]);
    if (Transposes) tile = transposed(tile);
    std::memcpy(&rows[index * tile_rows], &tile, sizeof(tile));
  }
  store_lanes(warp, step, addressing_lanes(Tiles), row_bytes, rows);
}

template <bool Transposes>
Handler tile_handler(Access access, int log_tiles) {
  static constexpr std::array<Handler, 3> loads = {load_tiles<1, Transposes>, load_tiles<2, Transposes>,
                                                   load_tiles<4, Transposes>};
  static constexpr std::array<Handler, 3> stores = {store_tiles<1, Transposes>, store_tiles<2, Transposes>,
                                                    store_tiles<4, Transposes>};
  return (access == Access::load ? loads : stores)[log_tiles];
}

template <Access Direction>
void move_tiles(Decoder& decoder) {
  constexpr bool is_load = Direction == Access::load;
  decoder.require_target(is_load ? 75 : 90);
  decoder.require_version(is_load ? 65 : 78);
  converge(decoder);
  decoder.expect("m8n8");
  decoder.type({b16});
  const int log_tiles = decoder.choose({"x1", "x2", "x4"});
  const Handler handler = (decoder.accept("trans") ? tile_handler<true> : tile_handler<false>)(Direction, log_tiles);
  const Space space = decoder.space();
  if (space != Space::shared && space != Space::generic) decoder.refuse("the space must be .shared");
  std::vector<Row> rows;
  for (const auto& element : decoder.elements(is_load ? 0 : 1, 1U << log_tiles)) {
    rows.push_back(is_load ? decoder.destination(element, b32) : decoder.source(element, b32));
  }
  emit_access(decoder, handler, space, is_load ? 1 : 0, rows);
}

}  // namespace

void converge(Decoder& decoder) {
  decoder.expect("sync");
  decoder.expect("aligned");
  decoder.emit(Flow::warp_sync, {decoder.constant(all_lanes)}).handler = require_whole_warp;
}

std::span<const Opcode> matrix_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"mma", multiply_matrices},
      {"ldmatrix", move_tiles<Access::load>},
      {"stmatrix", move_tiles<Access::store>},
  });
  return opcodes;
}

}  // namespace ptxsim
