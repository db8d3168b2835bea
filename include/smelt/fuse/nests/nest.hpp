// Writes some folds of a matrix of scores as the stages of one kernel.
#pragma once

#include <unordered_map>

#include "smelt/fuse/labels.hpp"
#include "smelt/fuse/nests/rescaling.hpp"
#include "smelt/fuse/nests/scores.hpp"
#include "smelt/fuse/sharing.hpp"

namespace smelt::fuse {

/// What all nests of a graph go by.
struct NestContext {
  const graph::Graph& graph;
  Users users;
  bool fuses = true;
  /// For each node, the first short contraction from which it is made element by element, or -1.
  core::Vector<NodeId> contraction_behind = {};
  /// The same for random numbers, which take no memory either.
  core::Vector<NodeId> draws_behind = {};
};

/// A nest is a value, so a fold is tried on a copy. A load in its body stands for the operand of that position.
class Nest {
 public:
  struct Result {
    Element element;
    TermId value = -1;
  };

  Nest(const NestContext& context, const Scores& scores) : context_(&context), sides_(scores.sides) {
    body.outer = scores.batch;
    body.variable_count = scores.variable_count;
    body.family = Family::nested;
  }

  /// Whether the fold can run in the same pass as those before it. Only the first may be a maximum.
  bool add(const Fold& fold) {
    const graph::Node& node = graph()[fold.result.node];
    const bool is_maximum = node.op == MapOp::maximum;
    if (is_maximum ? !results.empty() : maximum_ >= 0 && fold.along != stage_of(maximum_).axes[0]) return false;
    origin_ = node.origin;
    first_fold_ = std::min(first_fold_, fold.result.node);
    TermId value = term_for(fold.weights);
    std::optional<Rescaler::Split> parts;
    if (maximum_ >= 0) {
      parts = Rescaler(body, maximum_, totals_).split(value);
      if (!parts) return false;
      value = parts->weight;
    }
    if (fold.factor.node >= 0) value = multiply(value, operand(fold.factor));
    if (body.stages.empty() || body.terms[body.stages[0].value].dtype != node.dtype) return false;
    value = add_stage({.axes = {fold.along}, .op = node.op, .value = value, .tile = fold.tile}, node);
    if (parts) value = Rescaler(body, maximum_, totals_).finish(*parts, value);
    if (parts && parts->is_plain() && fold.factor.node < 0) totals_.push_back(value);
    if (is_maximum) maximum_ = value;
    results.push_back({fold.result, value});
    if (maximum_ >= 0 && fold.factor.node < 0) note_statistic(results.back());
    return is_sound();
  }

  /// Takes in what follows each product element by element, as far as nothing else needs it.
  void add_epilogues() {
    for (std::size_t which = 0; which < results.size(); ++which) {
      if (is_statistic(results[which].element.node)) continue;
      for (Nest longer = *this; longer.extend(which);) {
        if (!longer.widens(longer.results[which].value)) *this = longer;
      }
    }
  }

  bool has_products() const {
    return std::ranges::any_of(body.stages,
                               [&](const Stage& stage) { return is_fold(stage) && stage.tile.size() > 1; });
  }

  Kernel body;
  core::Vector<Element> operands;
  core::Vector<Result> results;

 private:
  using Primitive = graph::Primitive;

  static constexpr std::size_t most_terms = 200;
  static constexpr std::size_t most_operands = 24;

  const graph::Graph& graph() const { return context_->graph; }
  const Stage& stage_of(TermId id) const { return body.stages[body.terms[id].stage]; }
  bool is_fold(const Stage& stage) const { return stage.axes[0] == sides_[0] || stage.axes[0] == sides_[1]; }

  static core::Words key_of(const Element& element) {
    core::Words key{element.node};
    for (const Index& index : element.index) index.encode(key);
    return key;
  }

  TermId multiply(TermId a, TermId b) {
    return body.add({.kind = Term::Kind::map, .dtype = body.terms[a].dtype, .op = MapOp::multiply, .operands = {a, b}});
  }

  TermId add_stage(Stage stage, const graph::Node& node) {
    note_operator(body, node);
    body.stages.push_back(std::move(stage));
    return body.add(
        {.kind = Term::Kind::stage, .dtype = node.dtype, .stage = static_cast<int>(body.stages.size()) - 1});
  }

  TermId operand(const Element& element) {
    const auto known = std::ranges::find_if(
        operands, [&](const Element& each) { return each.node == element.node && each.index == element.index; });
    const auto position = static_cast<int>(known - operands.begin());
    if (known == operands.end()) operands.push_back(element);
    // Until the operand's own terms take its place, the index says along which axes it changes.
    Index moves;
    for (const Variable axis : variables_in(element.index)) moves = moves + axis;
    return body.find_or_add(
        {.kind = Term::Kind::load, .dtype = graph()[element.node].dtype, .parameter = position, .index = moves});
  }

  bool is_statistic(NodeId id) const { return std::ranges::count(statistics_, id) > 0; }

  /// What is made from a maximum or a sum of this nest, without spreading it, is computed here too.
  void note_statistic(const Result& result) {
    known_[key_of(result.element)] = result.value;
    const std::int64_t elements = graph()[result.element.node].shape.numel();
    core::Vector<NodeId> found{result.element.node};
    while (!found.empty() && statistics_.size() < most_terms) {
      statistics_.push_back(found.back());
      found.pop_back();
      for (const NodeId user : context_->users.of[statistics_.back()]) {
        const bool spreads = graph()[user].shape.numel() > elements && graph()[user].primitive != Primitive::reindex;
        if (is_map_or_view(graph()[user]) && !spreads && !is_statistic(user)) found.push_back(user);
      }
    }
  }

  /// Whether a node is a number, which the body should see.
  bool is_literal(NodeId id) const {
    const graph::Node& node = graph()[id];
    const bool passes_on = is_map_or_view(node) && (node.primitive == Primitive::reindex || node.op == MapOp::cast);
    return node.primitive == Primitive::literal ||
           (passes_on && graph()[node.operands[0]].primitive == Primitive::literal);
  }

  TermId term_for(const Element& element) {
    const core::Words key = key_of(element);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    return known_[key] = ++visits_ > 2 * most_terms ? operand(element) : new_term(element);
  }

  TermId new_term(const Element& element) {
    const graph::Node& node = graph()[element.node];
    if (node.primitive == Primitive::literal) {
      return body.find_or_add({.kind = Term::Kind::literal, .dtype = node.dtype, .number = node.number});
    }
    const bool is_by_score = depends_on(element.index, sides_[0]) && depends_on(element.index, sides_[1]);
    const bool is_score =
        is_by_score && std::max(context_->contraction_behind[element.node], context_->draws_behind[element.node]) >= 0;
    if (!context_->fuses && node.origin != origin_) return operand(element);
    if (is_score && node.primitive == Primitive::reduce) return add_dot(element);
    if (is_score && node.primitive == Primitive::random) return apply(element);
    if (!is_map_or_view(node) || !(is_score || is_statistic(element.node) || is_literal(element.node))) {
      return operand(element);
    }
    return apply(element);
  }

  TermId apply(const Element& element) {
    const graph::Node& node = graph()[element.node];
    Term term{.kind = Term::Kind::map, .dtype = node.dtype, .op = node.op};
    for (const NodeId id : node.operands) {
      term.operands.push_back(term_for({id, index_of_operand(node, element.index, graph()[id].shape)}));
    }
    if (node.primitive == Primitive::reindex) return term.operands[0];
    if (node.primitive == Primitive::random) {
      term.kind = Term::Kind::random;
      term.stream = node.stream;
      term.index = node.indices[0].substitute(Bindings(element.index));
    }
    note_operator(body, node);
    return body.find_or_add(std::move(term));
  }

  /// A contraction whose operands do not each keep to one side is stored, as any operand is.
  TermId add_dot(const Element& element) {
    const graph::Node& sum = graph()[element.node];
    const graph::Node& product = graph()[sum.operands[0]];
    const Variables axes = folded_axes(graph(), sum);
    const Variable depth = body.new_variable(volume(axes));
    const Bindings digits = Bindings().bind_digits(axes, depth);
    Indices index = element.index;
    for (const Variable axis : axes) index[axis.id] = *digits.find(axis);
    std::array<Element, 2> factors;
    for (int which = 0; which < 2; ++which) {
      const NodeId id = product.operands[which];
      factors[which] = {id, index_of_operand(product, index, graph()[id].shape)};
    }
    if (depends_on(factors[0].index, sides_[1])) std::swap(factors[0], factors[1]);
    const bool is_other_type = !body.stages.empty() && body.terms[body.stages[0].value].dtype != sum.dtype;
    if (is_other_type || depends_on(factors[0].index, sides_[1]) || depends_on(factors[1].index, sides_[0])) {
      return operand(element);
    }
    const TermId first = operand(factors[0]);
    return add_stage({.axes = {depth}, .value = multiply(first, operand(factors[1])), .tile = {sides_[0], sides_[1]}},
                     sum);
  }

  /// Whether a node is made from inputs and numbers alone, in a few steps.
  bool is_given(NodeId id) const {
    constexpr int most_nodes = 16;
    int nodes = 0;
    bool is_plain = true;
    walk_back(graph(), {id}, [&](NodeId each) {
      is_plain &= ++nodes <= most_nodes && (graph()[each].operands.empty() || is_map_or_view(graph()[each]));
      return is_plain;
    });
    return is_plain;
  }

  /// A narrow float is stored as it is.
  bool widens(TermId id) const {
    const Term& term = body.terms[id];
    return term.kind == Term::Kind::map && term.op == MapOp::cast && term.dtype == DType::f32 &&
           core::is_narrow_float(body.terms[term.operands[0]].dtype);
  }

  bool extend(std::size_t which) {
    const Result last = results[which];
    const NodeId next = context_->users.sole(last.element.node);
    if (next < 0 || (!context_->fuses && graph()[next].origin != origin_)) return false;
    const std::optional<Indices> index =
        index_of_reader(graph()[next], graph()[last.element.node].shape, last.element.index);
    if (!index) return false;
    // What is computed after the folds could come from another nest that waits for this one.
    for (const NodeId id : graph()[next].operands) {
      const bool is_ready = id < first_fold_ || is_given(id);
      if (id != last.element.node && !is_ready && !is_statistic(id)) return false;
    }
    known_[key_of(last.element)] = last.value;
    const std::size_t stages = body.stages.size();
    const TermId value = apply({next, *index});
    results[which] = {{next, *index}, value};
    return body.stages.size() == stages && is_sound();
  }

  /// Whether it is small enough for a kernel, and needs none of its own results from memory.
  bool is_sound() const {
    bool is_cyclic = false;
    core::Vector<NodeId> roots;
    for (const Element& each : operands) roots.push_back(each.node);
    core::Vector<NodeId> own;
    for (const Result& result : results) own.push_back(result.element.node);
    const NodeId earliest = std::ranges::min(own);
    walk_back(graph(), roots, [&](NodeId id) {
      is_cyclic |= std::ranges::count(own, id) > 0;
      return id > earliest && !is_cyclic;
    });
    return !is_cyclic && body.terms.size() <= most_terms && operands.size() + results.size() <= most_operands;
  }

  const NestContext* context_;
  std::array<Variable, 2> sides_;
  std::string_view origin_;
  std::unordered_map<core::Words, TermId, core::WordsHash> known_;
  core::Vector<NodeId> statistics_;
  NodeId first_fold_ = INT32_MAX;
  TermId maximum_ = -1;
  core::Vector<TermId> totals_;
  std::size_t visits_ = 0;
};

}  // namespace smelt::fuse
