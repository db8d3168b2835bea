// The graph of one import, and what can be known of its values before it runs.
//
// Every ONNX tensor is a graph value, shapes too. Where an operator needs the elements of one, the nodes behind it are
// interpreted. `Shape` gives a constant, so those nodes are nearly always few, and no kernel is compiled for them.
#pragma once

#include <algorithm>

#include "smelt/graph/interpreter.hpp"
#include "smelt/graph/rewrite.hpp"
#include "smelt/io/onnx/allowance.hpp"
#include "smelt/io/onnx/constants.hpp"
#include "smelt/io/onnx/excerpt.hpp"
#include "smelt/io/onnx/syntax.hpp"

namespace smelt::io::onnx {

/// Thrown on reading a value that changes from step to step of a loop, which is then unrolled.
struct VariesByStep {};

/// The elements of an argument now, contiguous and on the host. A plain tensor takes no kernel.
inline core::ArrayHandle snapshot(const AnyExpression& argument) {
  expr::Recording recording;
  expr::record(recording, argument);
  recording.finish();
  const auto has_no_value = [](const core::Array* tensor) {
    return tensor->data == nullptr && tensor->shape.numel() > 0;
  };
  if (std::ranges::any_of(recording.tensors, has_no_value)) {
    core::fail("it needs the values of an input now, but an argument of compile has none until the plan runs");
  }
  graph::Graph graph;
  const graph::Node& root = graph[recording.lower(graph)[0].id()];
  if (root.primitive == graph::Primitive::input)
    return core::copy_array(*recording.tensors[root.argument], Device::cpu());
  return contiguous_on(Device::cpu(), core::Access::array(eval(argument)));
}

class Builder {
 public:
  /// The arguments whose elements were read, by position. The import holds only while they stay the same.
  using Readings = std::map<int, core::ArrayHandle>;

  Builder(ConstantPool& pool, const std::vector<AnyExpression>& arguments, std::int64_t most_work)
      : allowance(most_work), pool_(pool), arguments_(arguments) {
    // An import serves graphs with gradients too, so its operators leave their rules in it.
    graph_->set_sweeps(1);
  }

  Allowance allowance;

  graph::Graph& graph() const { return *graph_; }
  const Readings& readings() const { return readings_; }

  Value argument(int position, const Shape& shape) {
    return add_leaf({.argument = position}, arguments_[position].dtype(), shape);
  }

  Value constant(const core::ArrayHandle& array) {
    if (array->shape.numel() <= 1) return constant(array->dtype, array->shape, numbers_of(array));
    if (!constants_.contains(array.get())) {
      constants_.emplace(array.get(), add_leaf({array}, array->dtype, array->shape));
    }
    return constants_.at(array.get());
  }

  /// A single number becomes a literal, which costs a kernel no load.
  Value constant(DType dtype, const Shape& shape, const Numbers& numbers) {
    if (numbers.size() > 1) return constant(array_of(dtype, shape, numbers));
    const core::Number number = numbers.empty() ? core::Number{} : numbers_of(array_of(dtype, {}, numbers))[0];
    return broadcast_to(literal(*graph_, dtype, number), shape);
  }

  Value integers(const Integers& values) {
    Numbers numbers;
    for (const std::int64_t value : values) numbers.push_back({0, value});
    return constant(DType::i64, {std::ssize(values)}, numbers);
  }

  Value reals(DType dtype, const Reals& values) {
    Numbers numbers;
    for (const double value : values) numbers.push_back(core::Number::of(dtype, value));
    return constant(dtype, {std::ssize(values)}, numbers);
  }

  Value integer(std::int64_t value) const { return literal(*graph_, DType::i64, {0, value}); }

  /// The seed of a call is one more argument, after the others.
  Value seed() {
    if (!seed_) seed_ = add_leaf({.argument = static_cast<int>(arguments_.size())}, DType::i64, {});
    return *seed_;
  }
  bool takes_seed() const { return seed_.has_value(); }
  /// Each use of random numbers has a stream of its own.
  int next_stream() { return streams_++; }
  int streams() const { return streams_; }

  /// Stands for a value of each step of a loop.
  Value stand_in(DType dtype, const Shape& shape) {
    return placeholder(broadcast_to(literal(*graph_, dtype, {}), shape), ++stand_ins_);
  }

  /// Whether it depends neither on an argument nor on the step of a loop.
  bool is_fixed(Value value) {
    for (auto id = static_cast<NodeId>(is_fixed_.size()); id <= value.id(); ++id) {
      const graph::Node& node = (*graph_)[id];
      const bool fixed = !node.lineage.reads_stand_in && (!is_input(id) || source_of(id).argument < 0) &&
                         std::ranges::all_of(node.operands, [&](NodeId operand) -> bool { return is_fixed_[operand]; });
      is_fixed_.push_back(fixed);
    }
    return is_fixed_[value.id()];
  }

  /// Spends the numbers that work on `value` takes, unless it depends on an argument. Such work is what the model is
  /// called for, as a kernel's is, and grows with what the caller gives.
  void spend_on(Value value, std::int64_t numbers) {
    if (is_fixed(value)) allowance.spend_numbers(numbers);
  }

  /// The elements, if they depend on no argument and take little work.
  std::optional<Numbers> known(Value value) {
    if (!is_fixed(value)) return std::nullopt;
    const std::optional<Excerpt> excerpt = small_excerpt(value);
    return excerpt ? std::optional(interpret(*excerpt)) : std::nullopt;
  }

  /// The same for a value that has one element.
  std::optional<core::Number> known_number(Value value) {
    const std::optional<Numbers> numbers = value.shape().numel() == 1 ? known(value) : std::nullopt;
    return numbers ? std::optional(numbers->front()) : std::nullopt;
  }

  /// Whether all its elements are known to be zero.
  bool is_zero(Value value) {
    if ((*graph_)[value.id()].primitive == graph::Primitive::input && is_fixed(value)) {
      const core::ArrayHandle host = contiguous_on(Device::cpu(), source_of(value.id()).constant);
      const core::Pin pin(host->paged);
      const std::string_view bytes = bytes_of(*host);
      const std::size_t zeros = std::min(bytes.find_first_not_of('\0'), bytes.size());
      allowance.spend_numbers(static_cast<std::int64_t>(zeros));
      return zeros == bytes.size();
    }
    const std::optional<Numbers> numbers = known(value);
    return numbers && std::ranges::all_of(*numbers, [](const core::Number& number) { return number.bits() == 0; });
  }

  /// `value`, as a literal if it is one known number.
  Value folded(Value value) {
    const std::optional<core::Number> number = known_number(value);
    return number ? constant(value.dtype(), value.shape(), {*number}) : value;
  }

  /// The elements, whatever they take: arguments are read, and heavy work runs on the device.
  Numbers read(Value value) {
    constexpr std::int64_t most_elements = 1 << 24;
    if (value.shape().numel() > most_elements) {
      core::fail("it needs the values of a tensor {} now, and the limit for that is 2^24", value.shape());
    }
    if (value.shape().numel() == 0) return {};
    if (const std::optional<Excerpt> excerpt = small_excerpt(value)) return interpret(*excerpt);
    const std::shared_ptr<const Formula> heavy = formula(value);
    spend_on(value, value.shape().numel() + heavy->excerpt.size());
    for (const NodeId leaf : heavy->excerpt.leaves()) {
      if (source_of(leaf).constant == nullptr) elements_of(leaf);
    }
    const AnyTensor result = eval(FormulaTree::apply(heavy, arguments_)).to(Device::cpu());
    return numbers_of(computed_[value.id()] = core::Access::array(result));
  }

  /// Reads first those of `milestones` that `value` is made from, so that no later read goes further back.
  Numbers read_after(Value value, const Values& milestones) {
    const std::optional<Excerpt> behind = Excerpt::of(value, [&](NodeId id) { return needs_no_work(id); });
    for (const Value milestone : milestones) {
      if (behind->contains(milestone.id())) read(milestone);
    }
    return read(value);
  }

  std::shared_ptr<const Formula> formula(Value value) {
    Formula whole{graph_, *Excerpt::of(value, [&](NodeId id) { return is_input(id); }), {}};
    for (const NodeId leaf : whole.excerpt.leaves()) {
      const Source& source = source_of(leaf);
      whole.sources.push_back(source.constant != nullptr ? Source{pool_.place(source.constant)} : source);
    }
    whole.sources.push_back({pool_.anchor()});
    return std::make_shared<const Formula>(std::move(whole));
  }

 private:
  Value add_leaf(Source source, DType dtype, const Shape& shape) {
    sources_.push_back(std::move(source));
    return input(*graph_, static_cast<int>(sources_.size()) - 1, dtype, shape);
  }

  const Source& source_of(NodeId leaf) const { return sources_[(*graph_)[leaf].argument]; }

  bool is_input(NodeId id) const {
    const graph::Node& node = (*graph_)[id];
    if (node.primitive == graph::Primitive::placeholder && node.lineage.reads_stand_in) throw VariesByStep{};
    return node.primitive == graph::Primitive::input;
  }

  bool needs_no_work(NodeId id) const { return is_input(id) || computed_.contains(id); }

  std::optional<Excerpt> small_excerpt(Value value) const {
    constexpr std::int64_t most_interpreted = 1 << 14;
    const auto is_leaf = [&](NodeId id) { return needs_no_work(id); };
    return Excerpt::of(value, is_leaf, is_leaf(value.id()) ? INT64_MAX : most_interpreted);
  }

  core::ArrayHandle elements_of(NodeId leaf) {
    if (computed_.contains(leaf)) return computed_.at(leaf);
    const auto& [array, position] = source_of(leaf);
    if (array != nullptr) return array;
    if (position == std::ssize(arguments_)) core::fail("it needs values now that depend on random numbers");
    if (!readings_.contains(position)) readings_.emplace(position, snapshot(arguments_[position]));
    return readings_.at(position);
  }

  Numbers interpret(const Excerpt& excerpt) {
    const graph::Node& root = (*graph_)[excerpt.root()];
    if (root.primitive == graph::Primitive::literal) return {root.number};
    spend_on({*graph_, excerpt.root()}, excerpt.elements());
    graph::Graph part;
    core::Vector<core::ArrayHandle> arrays;
    Values operands;
    for (const NodeId leaf : excerpt.leaves()) {
      if (leaf == excerpt.root()) return numbers_of(elements_of(leaf));
      arrays.push_back(elements_of(leaf));
      operands.push_back(input(part, static_cast<int>(operands.size()), arrays.back()->dtype, arrays.back()->shape));
    }
    const NodeId result = excerpt.copy(*graph_, part, operands).id();
    return numbers_of(computed_[excerpt.root()] =
                          array_of(root.dtype, root.shape, graph::interpret(part, result, arrays, {})));
  }

  ConstantPool& pool_;
  const std::vector<AnyExpression>& arguments_;
  std::shared_ptr<graph::Graph> graph_ = std::make_shared<graph::Graph>();
  core::Vector<Source> sources_;  // by slot
  std::map<const core::Array*, Value> constants_;
  core::Vector<bool> is_fixed_;  // by node, as far as has been asked
  std::map<NodeId, core::ArrayHandle> computed_;
  Readings readings_;
  std::optional<Value> seed_;
  int streams_ = 0;
  int stand_ins_ = 0;
};

}  // namespace smelt::io::onnx
