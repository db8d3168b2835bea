#pragma once

#include <algorithm>

#include "smelt/expr/eval.hpp"
#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rewrite.hpp"
#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/quantized_layers.hpp"

namespace smelt::ops {

/// A layer in a graph.
struct FloatLayer {
  Value product;
  Value weight;
  Value activation;
  Value source;              // of which the activation is a view
  core::Vector<int> summed;  // among the weight's axes
};

class LayerFinder {
 public:
  /// The values are the model's output and then its inputs.
  explicit LayerFinder(std::span<const Value> call) : graph_(call[0].graph()), roles_(graph_.size()) {
    for (const Value input : call.subspan(1)) roles_[input.id()] = {.is_seen = true, .is_input = true, .varies = true};
    // Depth first, since the numbers of nodes also depend on what else is in the graph.
    core::Vector<std::pair<graph::NodeId, std::size_t>> path;
    const auto enter = [&](graph::NodeId id) {
      if (!std::exchange(roles_[id].is_seen, true)) path.emplace_back(id, 0);
    };
    for (enter(call[0].id()); !path.empty();) {
      const auto [id, done] = path.back();
      if (done < value_operands(id).size()) {
        ++path.back().second;
        enter(value_operands(id)[done]);
      } else {
        path.pop_back();
        visit(id);
      }
    }
  }

  const core::Vector<FloatLayer>& layers() const { return layers_; }
  /// Whether only a shape is wanted, for which parts of the graph are left out.
  bool is_partial() const { return is_partial_; }

 private:
  struct Role {
    bool is_seen = false;
    bool is_input = false;
    bool varies = false;
    bool reads_tensor = false;
  };

  /// Without the rules for a gradient.
  std::span<const graph::NodeId> value_operands(graph::NodeId id) const {
    const graph::Node& node = graph_[id];
    return std::span(node.operands)
        .first(node.primitive == graph::Primitive::custom_gradient ? 1 : node.operands.size());
  }

  void visit(graph::NodeId id) {
    const graph::Node& node = graph_[id];
    roles_[id].reads_tensor = node.primitive == graph::Primitive::input;
    is_partial_ |= node.primitive == graph::Primitive::input && node.argument < 0;
    for (const graph::NodeId operand : value_operands(id)) {
      roles_[id].varies |= roles_[operand].varies;
      roles_[id].reads_tensor |= roles_[operand].reads_tensor;
    }
    if (node.primitive == graph::Primitive::reduce && node.dtype == DType::f32 && sums_products(graph_, node)) {
      add_if_layer(node);
    }
  }

  void add_if_layer(const graph::Node& node) {
    if (roles_[node.operands[0]].is_input) return;
    const graph::Node& product = graph_[node.operands[0]];
    const int side = roles_[product.operands[0]].varies ? 0 : 1;
    const Value activation(graph_, product.operands[side]);
    const Value weight(graph_, product.operands[1 - side]);
    if (!roles_[activation.id()].varies || roles_[weight.id()].varies || !roles_[weight.id()].reads_tensor) return;
    // A window over a weight, or a broadcast one, would be stored larger than it was.
    if (graph_[weight.id()].lineage.is_expanded) return;

    core::Vector<int> summed;
    std::int64_t terms = 1;
    for (int axis = 0; axis < weight.rank(); ++axis) {
      if (weight.shape()[axis] == 1 || node.shape[axis - weight.rank()] != 1) continue;
      summed.push_back(axis);
      terms *= weight.shape()[axis];
    }
    if (terms == 1 || terms == weight.shape().numel()) return;
    layers_.push_back(
        {{graph_, node.operands[0]}, weight, activation, source_of(activation.id(), node.origin), summed});
  }

  /// A slice that the layer is given has a range of its own. The layer's own windows may skip elements too.
  Value source_of(graph::NodeId id, std::string_view layer) const {
    for (; graph_[id].primitive == graph::Primitive::reindex && !roles_[id].is_input; id = graph_[id].operands[0]) {
      const graph::Node& view = graph_[id];
      if (view.origin != layer && view.shape.numel() < graph_[view.operands[0]].shape.numel()) break;
    }
    return {graph_, id};
  }

  graph::Graph& graph_;
  core::Vector<Role> roles_;  // by node
  core::Vector<FloatLayer> layers_;
  bool is_partial_ = false;
};

inline const core::Vector<FloatLayer>& counted_layers(const LayerFinder& finder, Value output, std::int64_t expected) {
  if (std::ssize(finder.layers()) == expected) return finder.layers();
  core::fail("{}: the model has {} layers for these inputs, but had {} for the first sample", output.caller(),
             finder.layers().size(), expected);
}

/// The operands of the operators below: the output, the inputs, and then any constants.
struct CallOperands {
  using value_type = float;

  std::vector<expr::AnyTree> trees;

  explicit CallOperands(const ModelCall& call) : trees(call.inputs) { trees.insert(trees.begin(), call.output); }

  void record_into(expr::Recording& recording) const {
    for (const expr::AnyTree& tree : trees) recording.erased(*tree);
  }
};

/// The integers of a layer's weight if `T` is i8, or else their scales.
template <Element T>
struct LayerWeight {
  static constexpr std::string_view name = "quantize";
  template <class...>
  using Result = T;
  std::size_t position;

  Value lower(std::span<const Value> call) const {
    const FloatLayer layer = LayerFinder(call).layers()[position];
    const Value scale = calibrate(DType::i8, reduce(MapOp::minimum, layer.weight, layer.summed),
                                  reduce(MapOp::maximum, layer.weight, layer.summed), true)
                            .scale;
    return FloatElement<T> ? scale : quantize_steps(DType::i8, layer.weight / scale, std::nullopt);
  }
};

struct ActivationRanges {
  static constexpr std::string_view name = "quantize_static";
  std::int64_t layers;

  Value lower(std::span<const Value> call) const {
    const LayerFinder finder(call);
    if (finder.is_partial()) return graph::broadcast_to(literal(call[0].graph(), DType::f32, {}), {layers, 2});
    graph::Values ends;
    for (const FloatLayer& layer : counted_layers(finder, call[0], layers)) {
      for (const MapOp op : {MapOp::minimum, MapOp::maximum})
        ends.push_back(extreme_for(op, layer.source, std::nullopt));
    }
    return graph::reshape(Stack{0}.lower(ends), {layers, 2});
  }
};

struct WithQuantizedLayers {
  static constexpr std::string_view name = "quantized model";
  std::vector<float> scales;
  std::vector<std::uint8_t> zero_points;

  /// After the call come each layer's weight and its scales.
  Value lower(std::span<const Value> operands) const {
    const std::span<const Value> weights = operands.last(2 * scales.size());
    const Value output = operands[0];
    const LayerFinder finder(operands.first(operands.size() - weights.size()));
    const bool is_empty =
        finder.layers().empty() && std::ranges::any_of(operands, [](Value each) { return each.shape().numel() == 0; });
    if (finder.is_partial() || is_empty) return output;
    const core::Vector<FloatLayer>& layers = counted_layers(finder, output, std::ssize(scales));

    graph::Graph& graph = output.graph();
    core::Vector<int> layer_of(output.id() + 1, -1);
    for (int position = 0; position < std::ssize(layers); ++position)
      layer_of[layers[position].product.id()] = position;
    core::Vector<graph::NodeId> nodes;
    walk_back(graph, {output.id()}, [&](graph::NodeId id) {
      nodes.push_back(id);
      return true;
    });
    // A copy of a node that has not changed is that node.
    core::Vector<graph::NodeId> copies(output.id() + 1);
    const auto copy_of = [&](graph::NodeId id) { return copies[id]; };
    for (; !nodes.empty(); nodes.pop_back()) {
      const graph::NodeId id = nodes.back();
      const int position = layer_of[id];
      if (position < 0) {
        copies[id] = add_copy(graph, graph[id], copy_of);
        continue;
      }
      const FloatLayer& layer = layers[position];
      const Value source = quantized({graph, copies[layer.source.id()]}, position);
      const Value activation = graph::substitute({layer.activation}, {layer.source}, {source})[0];
      const Value weight = stored_weight(layer, weights[2 * position], weights[2 * position + 1]);
      copies[id] = add_copy(graph, graph[id], [&](graph::NodeId operand) {
        return (operand == layer.weight.id() ? weight : activation).id();
      });
    }
    return {graph, copies[output.id()]};
  }

 private:
  Value quantized(Value x, int position) const {
    if (scales[position] == 0) {
      const auto [scale, zero_point] = calibrate(DType::u8, extreme_for(MapOp::minimum, x, std::nullopt),
                                                 extreme_for(MapOp::maximum, x, std::nullopt), false);
      return fake_quantize_value(DType::u8, x, scale, zero_point);
    }
    std::optional<Value> zero_point;
    if (zero_points[position] != 0) zero_point = literal(x.graph(), DType::u8, {0, zero_points[position]});
    return fake_quantize_value(DType::u8, x, x.literal(scales[position]), zero_point);
  }

  /// Inputs of another rank give a weight other axes of extent 1.
  static Value stored_weight(const FloatLayer& layer, Value levels, Value scale) {
    const auto without_ones = [](const Shape& shape) {
      std::vector<std::int64_t> extents = shape.extents();
      core::erase(extents, 1);
      return extents;
    };
    Shape channels = layer.weight.shape();
    for (const int axis : layer.summed) channels = graph::with_extent(channels, axis, 1);
    if (without_ones(levels.shape()) != without_ones(layer.weight.shape()) ||
        without_ones(scale.shape()) != without_ones(channels)) {
      core::fail("{}: a layer has the weight {} for these inputs, but had {} for the first sample", name,
                 layer.weight.shape(), levels.shape());
    }
    return dequantize_levels(graph::reshape(levels, layer.weight.shape()), graph::reshape(scale, channels),
                             std::nullopt);
  }
};

SMELT_INLINE std::vector<QuantizedLayer> quantize_weights(const ModelCall& call) {
  const CallOperands operands(call);
  expr::Recording probe;
  operands.record_into(probe);
  probe.finish();
  graph::Graph graph;
  const graph::Values roots = probe.lower(graph);
  const std::size_t count = LayerFinder(std::span(roots).first(operands.trees.size())).layers().size();
  if (count == 0) core::fail("{}: the model has no convolution or matrix product in f32 with a weight", call.caller);

  std::vector<Lazy<std::int8_t>> levels;
  std::vector<Lazy<float>> scales;
  for (std::size_t position = 0; position < count; ++position) {
    levels.emplace_back(make_expr(LayerWeight<std::int8_t>{position}, operands));
    scales.emplace_back(make_expr(LayerWeight<float>{position}, operands));
  }
  const std::vector<Tensor<std::int8_t>> weights = eval(levels);
  const std::vector<Tensor<float>> weight_scales = eval(scales);
  std::vector<QuantizedLayer> layers;
  layers.reserve(count);
  for (std::size_t position = 0; position < count; ++position) {
    layers.push_back({constant(weights[position]), constant(weight_scales[position])});
  }
  return layers;
}

SMELT_INLINE Lazy<float> activation_ranges(const ModelCall& call, std::int64_t layers) {
  return make_expr(ActivationRanges{layers}, CallOperands(call));
}

SMELT_INLINE expr::AnyTree with_quantized_layers(const ModelCall& call, const std::vector<QuantizedLayer>& layers) {
  CallOperands operands(call);
  WithQuantizedLayers op;
  for (const QuantizedLayer& layer : layers) {
    operands.trees.push_back(expr::erase(layer.weight));
    operands.trees.push_back(expr::erase(layer.weight_scale));
    op.scales.push_back(layer.scale);
    op.zero_points.push_back(layer.zero_point);
  }
  return expr::erase(make_expr(std::move(op), std::move(operands)));
}

}  // namespace smelt::ops
