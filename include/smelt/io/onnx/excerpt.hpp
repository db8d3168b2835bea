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
  /// Gives nothing once the nodes have more than `most_elements` in all.
  static std::optional<Excerpt> of(Value root, core::FunctionRef<bool(NodeId)> is_leaf,
                                   std::optional<std::int64_t> most_elements = std::nullopt) {
    Excerpt excerpt;
    excerpt.nodes_.push_back(root.id());
    std::unordered_set<NodeId> seen{root.id()};
    for (std::size_t next = 0; next < excerpt.nodes_.size(); ++next) {
      const NodeId id = excerpt.nodes_[next];
      const graph::Node& node = root.graph()[id];
      if (most_elements) excerpt.elements_ += node.shape.numel();
      // A loop's work is in its body.
      if (most_elements && (excerpt.elements_ > *most_elements || node.loop != nullptr)) return std::nullopt;
      if (is_leaf(id)) {
        excerpt.leaves_.push_back(id);
        continue;
      }
      for (const NodeId operand : node.operands) {
        if (seen.insert(operand).second) excerpt.nodes_.push_back(operand);
      }
    }
    std::sort(excerpt.nodes_.begin(), excerpt.nodes_.end());
    std::sort(excerpt.leaves_.begin(), excerpt.leaves_.end());
    return excerpt;
  }

  NodeId root() const { return nodes_.back(); }
  std::int64_t size() const { return std::ssize(nodes_); }
  /// Of all its nodes, if they were limited.
  std::int64_t elements() const { return elements_; }
  bool contains(NodeId id) const { return std::binary_search(nodes_.begin(), nodes_.end(), id); }
  const core::Vector<NodeId>& leaves() const { return leaves_; }

  /// Builds it in `target`, on a value for each leaf.
  Value copy(const graph::Graph& source, graph::Graph& target, std::span<const Value> operands) const {
    core::Vector<NodeId> copies;
    std::size_t leaf = 0;
    for (const NodeId id : nodes_) {
      if (leaf < leaves_.size() && leaves_[leaf] == id) {
        graph::require_whole_tensor(operands[leaf]);
        copies.push_back(operands[leaf++].id());
        continue;
      }
      graph::Node node = source[id];
      for (NodeId& operand : node.operands) {
        operand = copies[std::lower_bound(nodes_.begin(), nodes_.end(), operand) - nodes_.begin()];
      }
      target.set_current_operator(node.origin);
      copies.push_back(target.add(std::move(node)));
    }
    return {target, copies.back()};
  }

 private:
  core::Vector<NodeId> nodes_;  // in order, so the root is last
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
