// How much of a nested kernel one block takes, on `mma.sync` or in fused multiply-adds.
#pragma once

#include "smelt/schedule/gpu/nested/warp_products.hpp"

namespace smelt::schedule::gpu {

struct NestedBlock {
  static constexpr int copies = 2;  // of the columns' operands: the next block arrives while one is used

  const MatrixInstruction* tensor_cores = nullptr;
  OperandTile::Format format = {};
  int warps = 0;
  int warp_rows = 0;
  int columns = 0;

  int rows() const { return warps * warp_rows; }
  /// Of the vectors in which a thread has a product's results.
  int lanes() const { return tensor_cores != nullptr ? WarpShare::run : 16 / static_cast<int>(size_of(format.dtype)); }
};

class NestedBlockChooser {
 public:
  NestedBlockChooser(const fuse::Kernel& kernel, const fuse::NestRoles& roles, const Target& target)
      : kernel_(kernel), roles_(roles), target_(target) {}

  /// The largest that fits. Twice the rows in a warp read half as much of shared memory for each product.
  NestedBlock choose() const {
    const int lanes = target_.lanes(dtype_);
    if (const MatrixInstruction* instruction =
            common_instruction(kernel_, roles_, target_, MatrixInstruction::Kind::mma_sync)) {
      const OperandTile::Format format{instruction->operands, FragmentQuad::side};
      if (const std::optional<NestedBlock> block = largest({instruction, format})) return *block;
    }
    const OperandTile::Format format{dtype_, std::int64_t{WarpShare::sharers} * lanes};
    return largest({nullptr, format}).value_or(NestedBlock{nullptr, {dtype_, format.multiple, false}, 4, 16, 16});
  }

  /// What a thread holds of the products, in registers.
  std::int64_t accumulators(int warp_rows) const {
    std::int64_t across = 0;
    for (const int product : roles_.products) across += core::round_up(kernel_.stages[product].tile[1].extent, 16);
    return words(warp_rows * across);
  }

  /// How many of those it can hold. Deep dots take more registers for their addresses.
  std::int64_t most_totals() const {
    std::int64_t depth = 0;
    for (const int dot : roles_.dots) depth += kernel_.stages[dot].axes[0].extent;
    return depth > graph::most_nested_features ? 64 : 128;
  }

 private:
  /// A thread has 255, and needs the rest for operands, addresses and the function of the scores.
  static constexpr std::int64_t most_accumulators = 160;

  std::int64_t words(std::int64_t elements_a_warp) const { return elements_a_warp / warp_size * size_of(dtype_) / 4; }

  std::optional<NestedBlock> largest(NestedBlock block) const {
    constexpr std::array<std::array<int, 3>, 7> shapes{
        {{4, 32, 64}, {4, 32, 32}, {4, 16, 64}, {4, 16, 32}, {4, 16, 16}, {2, 16, 16}, {1, 16, 16}}};
    for (const auto& [warps, warp_rows, columns] : shapes) {
      block = {block.tensor_cores, block.format, warps, warp_rows, columns};
      if (is_well_filled(block) && has_registers(block) && shared_bytes(block) <= room()) return block;
    }
    return std::nullopt;
  }

  std::int64_t room() const { return std::min(target_.shared_bytes, target::portable_shared_bytes); }

  /// The largest tiles need enough rows to keep every multiprocessor busy.
  bool is_well_filled(const NestedBlock& block) const {
    if (target_.is_dynamic) return block.warp_rows == 16;
    const std::int64_t tasks = volume(kernel_.outer) * core::ceil_div(roles_.rows.extent, block.rows());
    const auto is_half_idle = [](std::int64_t tile, Variable side) { return tile > 16 && 2 * side.extent <= tile; };
    return !is_half_idle(block.rows(), roles_.rows) && !is_half_idle(block.columns, roles_.columns) &&
           (block.warp_rows == 16 || tasks >= target_.processors);
  }

  bool has_registers(const NestedBlock& block) const {
    const std::int64_t tiles =
        std::ssize(roles_.dots) + std::max(tiles_for_weights(kernel_, roles_), block.tensor_cores != nullptr ? 0 : 1);
    const bool is_least = block.warp_rows == 16 && block.columns == 16;
    return is_least || accumulators(block.warp_rows) + tiles * words(std::int64_t{block.warp_rows} * block.columns) <=
                           most_accumulators;
  }

  std::int64_t shared_bytes(const NestedBlock& block) const {
    std::int64_t elements = block.tensor_cores != nullptr ? 0 : std::int64_t{block.rows()} * block.columns;
    for (const int dot : roles_.dots) {
      elements +=
          (block.rows() + NestedBlock::copies * block.columns) * block.format.pitch(kernel_.stages[dot].axes[0].extent);
    }
    for (const int product : roles_.products) {
      elements += block.format.pitch(kernel_.stages[product].tile[1].extent) * NestedBlock::copies * block.columns;
    }
    return elements * size_of(block.format.dtype);
  }

  const fuse::Kernel& kernel_;
  const fuse::NestRoles& roles_;
  const Target& target_;
  const DType dtype_ = computed_as(kernel_, kernel_.stages[0].value);
};

}  // namespace smelt::schedule::gpu
