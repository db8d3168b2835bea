// What tuning results are filed under. docs/tuning.md describes each field.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "smelt/core/dtype.hpp"
#include "smelt/core/hash.hpp"

namespace smelt {

/// Kernels with equal keys share a tuning result. A field that does not apply to the kind keeps its default.
struct AutotuneKey {
  enum class Kind : std::uint8_t { convolution, transposed_convolution, matmul, reduction, window, pointwise };

  /// How an operand lies in memory. An alignment is a count of trailing zero bits, and at most 4.
  struct Layout {
    std::int64_t innermost_axis = 0;    ///< The one with the shortest stride.
    std::int64_t shape_alignment = 0;   ///< Of that axis' extent.
    std::int64_t stride_alignment = 0;  ///< The least among the other axes' strides.

    friend bool operator==(const Layout&, const Layout&) = default;
  };

  Kind kind = Kind::convolution;
  DType dtype = DType::f32;

  // Exact. Each list has a value for each spatial axis, and `padding` has two: before and after.
  std::vector<std::int64_t> kernel_size = {};
  std::vector<std::int64_t> stride = {};
  std::vector<std::int64_t> padding = {};
  std::vector<std::int64_t> output_padding = {};
  std::vector<std::int64_t> dilation = {};
  std::int64_t groups = 0;
  bool bias = false;

  // Anchored.
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t batch = 0;
  std::vector<std::int64_t> spatial = {};  ///< Of the input.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;  ///< The terms of one sum.

  Layout input = {};
  Layout weight = {};
  std::vector<std::string> fused = {};   ///< The operators in the kernel.
  std::vector<std::string> traits = {};  ///< What else decides which schedules there are, such as "tensor cores".
  std::string device = {};               ///< The model.
  std::string architecture = {};
  std::int64_t processors = 0;  ///< A GPU's multiprocessors, or 0 for a CPU.
  std::int64_t anchoring = 0;   ///< As given to `set_anchoring`.
  std::int64_t version = 0;     ///< Of the lists of candidates.

  /// Reads what `to_string` writes.
  static AutotuneKey parse(std::string_view text);

  friend bool operator==(const AutotuneKey&, const AutotuneKey&) = default;
};

/// One line, such as "matmul; dtype=f32; bias=false; batch=1; rows=512; ...".
std::string to_string(const AutotuneKey& key);

}  // namespace smelt

template <>
struct fmt::formatter<smelt::AutotuneKey> : smelt::core::ToStringFormatter {};

/// The same in every process.
template <>
struct std::hash<smelt::AutotuneKey> {
  std::size_t operator()(const smelt::AutotuneKey& key) const { return smelt::core::hash_bytes(to_string(key)); }
};

#ifndef SMELT_COMPILED
#include "smelt/runtime/tune/autotune_key.ipp"
#endif
