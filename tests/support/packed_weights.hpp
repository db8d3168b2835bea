// A quantised weight as ONNX Runtime's MatMulNBits stores it, expanded by a user's own operator.
#pragma once

#include <smelt/graph/reindex.hpp>
#include <smelt/smelt.hpp>

/// (level - zero point) * scale, [out, in]. A byte of [out, in * bits / 8] holds neighbours in a row, lowest first. The
/// scales and zero points are [out, groups], and the last group may be short.
struct ExpandFields {
  static constexpr std::string_view name = "expand_fields";
  template <class...>
  using Result = float;
  std::int64_t bits = 4;
  std::int64_t group_size = 32;

  smelt::graph::Value lower(smelt::graph::Value bytes, smelt::graph::Value scale,
                            std::optional<smelt::graph::Value> zero_point = {}) const {
    namespace graph = smelt::graph;
    const std::int64_t fields = 8 / bits;
    const smelt::Shape shape{bytes.shape()[0], bytes.shape()[1] * fields};
    const graph::Variables axes = graph::axes_of(shape);
    const auto of_group = [&](smelt::graph::Value each) {
      return graph::cast(graph::reindex(each, shape, {axes[0], axes[1] / group_size}), smelt::DType::f32);
    };
    const smelt::graph::Value shift =
        graph::cast(graph::iota(bytes.graph(), shape, axes[1] % fields * bits), bytes.dtype());
    const smelt::graph::Value holder = graph::reindex(bytes, shape, {axes[0], axes[1] / fields});
    const smelt::graph::Value level =
        graph::cast(bits == 8 ? holder : holder >> shift & ((1 << bits) - 1), smelt::DType::f32);
    return (zero_point ? level - of_group(*zero_point) : level - (1 << (bits - 1))) * of_group(scale);
  }
};
