// TMA: cp.async.bulk.tensor. A box is a list of rows, which lie one after another in shared memory and are then
// swizzled. The data moves at once, so only the checks care when a copy completes.
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "execute/block.hpp"
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"
#include "tensor_map.hpp"

namespace ptxsim {
namespace {

using enum Type;

using Coordinates = std::array<S64, TensorMap::most_axes>;

/// Where a step has its operands. Its immediate is the rank.
enum TensorOperand { map_operand, shared_operand, mbarrier_operand, first_coordinate, first_offset = 8 };

/// One thread's copy.
class TensorCopy {
 public:
  TensorCopy(Warp& warp, const Step& step, int lane, bool is_im2col) : warp_(warp), step_(step), lane_(lane) {
    read_map(is_im2col);
    for (int axis = 0; axis < map_.rank; ++axis) start_[axis] = static_cast<S32>(operand(first_coordinate + axis));
    if (start_[0] * map_.element_bytes % chunk_bytes != 0) {
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
            fmt::format("the inner coordinate {} is not a multiple of 16 bytes", start_[0]));
    }
    if (operand(shared_operand) % 128 != 0) {
      fault(CUDA_ERROR_MISALIGNED_ADDRESS,
            fmt::format("the box's shared address {:#x} is not a multiple of 128", operand(shared_operand)));
    }
    is_im2col ? add_pixels() : add_tile_rows();
  }

  void load() {
    Mbarrier& mbarrier = warp_.block().mbarrier(operand(mbarrier_operand));
    std::byte* const shared = locate_chunks({warp_, step_, lane_, Access::store, mbarrier.engine, chunks_});
    for (const U32 chunk : chunks_) std::memset(shared + chunk, map_.fills_with_nan ? 0xff : 0, chunk_bytes);
    move_pieces(warp_, step_, lane_, Access::load, chunk_bytes, pieces_, shared);
    if (map_.rounds_to_tf32) {
      for (const U32 chunk : chunks_) round_to_tf32(shared + chunk);
    }
    add_pending_bytes(warp_, step_, lane_, mbarrier, -std::ssize(chunks_) * chunk_bytes);
  }

  void store() {
    if (std::ranges::min(start_) < 0) fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a TMA store has a negative coordinate");
    std::vector<U32> read;
    std::vector<Piece> whole;
    std::vector<Piece> elements;
    for (const Piece& piece : pieces_) {
      read.push_back(piece.offset);
      if (piece.length == chunk_bytes) {
        whole.push_back(piece);
        continue;
      }
      for (U32 byte = 0; byte < piece.length; byte += map_.element_bytes) {
        elements.push_back({piece.address + byte, piece.offset + byte, map_.element_bytes});
      }
    }
    std::byte* const shared =
        locate_chunks({warp_, step_, lane_, Access::load, Engine::tensor_stores_of(warp_.index()), read});
    move_pieces(warp_, step_, lane_, Access::store, chunk_bytes, whole, shared);
    move_pieces(warp_, step_, lane_, Access::store, map_.element_bytes, elements, shared);
  }

 private:
  U32 operand(int index) const { return warp_[step_.operands[index]][lane_]; }
  [[noreturn]] void fault(CUresult code, std::string_view problem) const { warp_.fault(step_, lane_, code, problem); }

  void read_map(bool is_im2col) {
    const auto address = read_lane<U64>(&warp_[step_.operands[map_operand]], lane_);
    if (address % 64 != 0) {
      fault(CUDA_ERROR_MISALIGNED_ADDRESS, fmt::format("the tensor map at {:#x} is not aligned to 64 bytes", address));
    }
    std::array<std::byte, 128> bytes{};
    std::vector<Piece> pieces;
    for (U32 offset = 0; offset < bytes.size(); offset += chunk_bytes) {
      pieces.push_back({address + offset, offset, chunk_bytes});
    }
    move_pieces(warp_, step_, lane_, Access::load, chunk_bytes, pieces, bytes.data());
    std::memcpy(&map_, bytes.data(), sizeof(map_));
    if (map_.mark != TensorMap::valid_mark || space_of(address) == Space::shared || space_of(address) == Space::local) {
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
            fmt::format("{:#x} is not a tensor map in parameter, constant or global memory", address));
    }
    if (map_.rank != step_.immediate || map_.is_im2col != is_im2col) {
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
            fmt::format("the tensor map is for .{}d.{}", map_.rank, map_.is_im2col ? "im2col" : "tile"));
    }
    if (map_.box[0] * map_.element_bytes < map_.swizzle_bytes) {
      fault(CUDA_ERROR_NOT_SUPPORTED, "a box that is narrower than its swizzle is not simulated");
    }
  }

  void add_tile_rows() {
    Coordinates row = start_;
    for (int axis = 0; axis < map_.rank;) {
      add_row(row);
      for (axis = 1; axis < map_.rank; ++axis) {
        row[axis] += map_.element_strides[axis];
        if (row[axis] < start_[axis] + map_.box[axis]) break;
        row[axis] = start_[axis];
      }
    }
  }

  /// The filter's base walks through the bounding box and on into the next image. The offsets choose a tap.
  void add_pixels() {
    const int batch_axis = map_.rank - 1;
    const auto is_past_box = [&](int axis, S64 index) {
      return index > S64{map_.last_index[axis]} + map_.upper_corner[axis];
    };
    Coordinates offsets{};
    for (int axis = 1; axis < batch_axis; ++axis) {
      offsets[axis] = operand(first_offset + axis - 1) & 0xffff;
      if (offsets[axis] >> 16 / (map_.rank - 2) != 0) {
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, fmt::format("the im2col offset {} is out of range", offsets[axis]));
      }
      if (start_[axis] < map_.lower_corner[axis] || is_past_box(axis, start_[axis])) {
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
              fmt::format("the coordinate {} of axis {} is outside the bounding box", start_[axis], axis));
      }
    }
    Coordinates base = start_;
    for (int pixel = 0; pixel < map_.box[1]; ++pixel) {
      Coordinates row;
      std::ranges::transform(base, offsets, row.begin(), std::plus{});
      add_row(row);
      for (int axis = 1; axis <= batch_axis; ++axis) {
        base[axis] += map_.element_strides[axis];
        if (axis == batch_axis || !is_past_box(axis, base[axis])) break;
        base[axis] = map_.lower_corner[axis];
      }
    }
  }

  void add_row(const Coordinates& row) {
    U64 address = map_.address;
    bool is_inside = true;
    for (int axis = 1; axis < map_.rank; ++axis) {
      is_inside = is_inside && row[axis] >= 0 && row[axis] <= map_.last_index[axis];
      address += row[axis] * map_.strides[axis];
    }
    const S64 first = row[0] * map_.element_bytes;
    const S64 end = (S64{map_.last_index[0]} + 1) * map_.element_bytes;
    for (S64 byte = first; byte < first + map_.box[0] * map_.element_bytes; byte += chunk_bytes) {
      const U64 position = operand(shared_operand) + chunks_.size() * chunk_bytes;
      if (position >> 20 != 0) fault(CUDA_ERROR_ILLEGAL_ADDRESS, "the box is outside shared memory");
      const U32 chunk = chunks_.emplace_back(swizzled(position, map_.swizzle_bytes));
      if (!is_inside || byte < 0 || byte >= end) continue;
      pieces_.push_back({address + byte, chunk, static_cast<U32>(std::min<S64>(end - byte, chunk_bytes))});
    }
  }

  /// To the nearest, and ties to even.
  static void round_to_tf32(std::byte* chunk) {
    std::array<U32, chunk_bytes / 4> words;
    std::memcpy(words.data(), chunk, chunk_bytes);
    for (U32& word : words) {
      if ((word & 0x7f800000) != 0x7f800000) word = (word + 0xfff + (word >> 13 & 1)) & 0xffffe000;
    }
    std::memcpy(chunk, words.data(), chunk_bytes);
  }

  Warp& warp_;
  const Step& step_;
  int lane_;
  TensorMap map_;
  Coordinates start_{};
  std::vector<U32> chunks_;    ///< All those of the box.
  std::vector<Piece> pieces_;  ///< What of them lies within the tensor.
};

template <bool IsIm2col>
void load_boxes(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) { TensorCopy(warp, step, lane, IsIm2col).load(); });
}

void store_boxes(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) { TensorCopy(warp, step, lane, false).store(); });
}

void commit_stores(Warp& warp, const Step& /*step*/, Mask active) {
  SharedRaces* const races = warp.block().shared_races();
  if (races == nullptr) return;
  for_each_lane(active, [&](int lane) { races->commit_reads(Engine::tensor_stores_of(warp.index()), lane); });
}

void await_stores(Warp& warp, const Step& step, Mask active) {
  SharedRaces* const races = warp.block().shared_races();
  if (races == nullptr) return;
  for_each_lane(active, [&](int lane) {
    races->await_reads(warp.index(), Engine::tensor_stores_of(warp.index()), lane, step.immediate);
  });
}

Row sum_of(Decoder& decoder, const Decoder::Address& address, Type type) {
  if (address.offset == 0) return address.base;
  return decoder.compute(add_handler(type), {address.base, decoder.constant(address.offset)});
}

void copy_tensor(Decoder& decoder) {
  const std::size_t rank = 1 + decoder.choose({"1d", "2d", "3d", "4d", "5d"});
  const bool is_load = decoder.spelling().find(".shared") < decoder.spelling().find(".global");
  decoder.expect("global");
  decoder.expect(is_load ? "mbarrier::complete_tx::bytes" : "bulk_group");
  if (!is_load) {
    decoder.expect("shared::cta");
  } else if (decoder.choose({"shared::cluster", "shared::cta"}) == 1) {
    decoder.require_version(86);
  }
  const bool is_im2col = !decoder.accept("tile") && is_load && rank >= 3 && decoder.accept("im2col");

  decltype(Step::operands) rows{};
  const auto [map, coordinates] = decoder.tensor_address(is_load ? 1 : 0, rank);
  rows[map_operand] = sum_of(decoder, map, u64);
  rows[shared_operand] = sum_of(decoder, decoder.address(is_load ? 0 : 1, Space::shared), u32);
  if (is_load) rows[mbarrier_operand] = find_mbarrier(decoder, Space::shared, 2);
  for (std::size_t axis = 0; axis < rank; ++axis)
    rows[first_coordinate + axis] = decoder.source(coordinates[axis], s32);
  if (is_im2col) {
    std::size_t index = first_offset;
    for (const auto& offset : decoder.elements(3, rank - 2)) rows[index++] = decoder.source(offset, u16);
  }
  if (decoder.accept("L2::cache_hint")) decoder.source(is_im2col ? 4 : is_load ? 3 : 2, b64);

  Step& step = decoder.emit(is_im2col ? load_boxes<true> : is_load ? load_boxes<false> : store_boxes, {});
  step.operands = rows;
  step.immediate = static_cast<S64>(rank);
}

}  // namespace

void bulk_copy(Decoder& decoder) {
  decoder.require_hopper(80);
  if (decoder.accept("commit_group")) {
    decoder.emit(commit_stores, {});
  } else if (decoder.accept("wait_group")) {
    decoder.accept("read");
    const U64 groups_left = decoder.integer_literal(0);
    decoder.emit(await_stores, {}).immediate = static_cast<S64>(groups_left);
  } else {
    decoder.expect("tensor");
    copy_tensor(decoder);
  }
}

}  // namespace ptxsim
