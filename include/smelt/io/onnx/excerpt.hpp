// One result of an imported graph as an expression. Lowering it copies nodes that are already built.
#pragma once

#include <algorithm>
#include <unordered_set>

#include "smelt/any.hpp"
#include "smelt/graph/graph.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::io::onnx {

using graph::NodeId;
using graph::Value;
using graph::Values;

/// The nodes that a root needs, down to the leaves.
class Excerpt {
 public:
  /// Gives nothing once the nodes have more than `most_elements` in all. With that limit, it has no rules for
  /// gradients.
  static std::optional<Excerpt> of(Value root, core::FunctionRef<bool(NodeId)> is_leaf,
                                   std::optional<std::int64_t> most_elements = std::nullopt) {
    Excerpt excerpt;
    std::unordered_set<NodeId> seen;
    const auto reach = [&](NodeId id) {
      if (seen.insert(id).second) excerpt.nodes_.push_back(id);
    };
    reach(root.id());
    for (std::size_t next = 0; next < excerpt.nodes_.size(); ++next) {
      const NodeId id = excerpt.nodes_[next];
      const graph::Node& node = root.graph()[id];
      if (most_elements && !is_marker(node)) excerpt.elements_ += node.shape.numel();
      // A loop's work is in its body.
      if (most_elements && (excerpt.elements_ > *most_elements || node.loop != nullptr)) return std::nullopt;
      if (is_leaf(id)) continue;
      for (const NodeId operand : node.operands) {
        reach(operand);
        if (is_marker(node)) break;
      }
    }
    excerpt.plain_ = excerpt.nodes_;
    for (std::size_t next = 0; next < excerpt.nodes_.size(); ++next) {
      const NodeId id = excerpt.nodes_[next];
      if (is_leaf(id)) {
        excerpt.leaves_.push_back(id);
      } else if (!most_elements) {
        for (const NodeId operand : root.graph()[id].operands) reach(operand);
      }
    }
    for (auto* ids : {&excerpt.nodes_, &excerpt.plain_, &excerpt.leaves_}) std::sort(ids->begin(), ids->end());
    return excerpt;
  }

  NodeId root() const { return nodes_.back(); }
  std::int64_t size() const { return std::ssize(plain_); }
  /// Of all its nodes, if they were limited.
  std::int64_t elements() const { return elements_; }
  bool contains(NodeId id) const { return std::binary_search(plain_.begin(), plain_.end(), id); }
  const core::Vector<NodeId>& leaves() const { return leaves_; }

  /// Builds it in `target`, on a value for each leaf. The rules go along only if that takes a gradient.
  Value copy(const graph::Graph& source, graph::Graph& target, std::span<const Value> operands) const {
    core::Vector<NodeId> copies;
    const auto copy_of = [&](NodeId id) {
      return copies[std::lower_bound(nodes_.begin(), nodes_.end(), id) - nodes_.begin()];
    };
    std::size_t leaf = 0;
    for (const NodeId id : nodes_) {
      if (leaf < leaves_.size() && leaves_[leaf] == id) {
        graph::require_whole_tensor(operands[leaf]);
        copies.push_back(operands[leaf++].id());
        continue;
      }
      if (!target.is_differentiated() && (!contains(id) || is_marker(source[id]))) {
        copies.push_back(contains(id) ? copy_of(source[id].operands[0]) : -1);
        continue;
      }
      graph::Node node = source[id];
      for (NodeId& operand : node.operands) operand = copy_of(operand);
      target.set_current_operator(node.origin);
      copies.push_back(target.add(std::move(node)));
    }
    return {target, copies.back()};
  }

 private:
  static bool is_marker(const graph::Node& node) { return node.primitive == graph::Primitive::custom_gradient; }

  core::Vector<NodeId> nodes_;  // in order, so the root is last
  core::Vector<NodeId> plain_;  // those that the value needs, without the rules for its gradient
  core::Vector<NodeId> leaves_;
  std::int64_t elements_ = 0;
};

/// A constant, or else the argument at a position.
struct Source {
  core::ArrayHandle constant = {};
  int argument = -1;
};

/// An excerpt with what its leaves stand for.
struct Formula {
  std::shared_ptr<const graph::Graph> graph;
  Excerpt excerpt;
  /// One for each leaf, and then a constant that keeps the work on the model's device, and its plans in their cache.
  core::Vector<Source> sources;
  std::uint64_t id = core::unique_id();
};

/// Its key is the formula's id, so a warm evaluation walks no node.
class FormulaTree final : public expr::ErasedTree {
 public:
  static AnyExpression apply(const std::shared_ptr<const Formula>& formula,
                             const std::vector<AnyExpression>& arguments) {
    const DType dtype = (*formula->graph)[formula->excerpt.root()].dtype;
    return AnyExpression(dtype, share(new FormulaTree(formula, arguments)));
  }

  void record_into(expr::Recording& recording) const override {
    static constexpr expr::Operation operation{"onnx", lower};
    for (const Source& source : formula_->sources) {
      if (source.constant != nullptr) {
        recording.tensor(source.constant);
      } else {
        expr::record(recording, arguments_[source.argument]);
      }
    }
    recording.apply(operation, formula_.get(), static_cast<int>(formula_->sources.size()));
    recording.option(static_cast<std::int64_t>(formula_->id));
  }

 private:
  FormulaTree(std::shared_ptr<const Formula> formula, std::vector<AnyExpression> arguments)
      : formula_(std::move(formula)), arguments_(std::move(arguments)) {}

  static Value lower(const void* erased, graph::Graph& target, std::span<const Value> operands) {
    const Formula& formula = *static_cast<const Formula*>(erased);
    return formula.excerpt.copy(*formula.graph, target, operands);
  }

  std::shared_ptr<const Formula> formula_;
  std::vector<AnyExpression> arguments_;
};

}  // namespace smelt::io::onnx
