#pragma once

#include "smelt/core/mutex.hpp"
#include "smelt/core/unique_id.hpp"
#include "smelt/expr/module_names.hpp"
#include "smelt/expr/pending_updates.hpp"
#include "smelt/expr/recording.hpp"
#include "smelt/graph/custom_gradient.hpp"
#include "smelt/graph/narrow_floats.hpp"
#include "smelt/graph/rewrite.hpp"

namespace smelt::expr {

SMELT_INLINE ScalarLeaf make_scalar(DType dtype, core::Number number) { return {core::unique_id(), dtype, number}; }

SMELT_INLINE ScalarLeaf draw_seed() {
  ScalarLeaf leaf = make_scalar(DType::i64, {0, static_cast<std::int64_t>(core::next_seed())});
  leaf.is_drawn = true;
  return leaf;
}

SMELT_INLINE std::shared_ptr<const ErasedTree> ErasedTree::share(ErasedTree* tree) {
  return {tree, [](ErasedTree* dead) {
            thread_local ErasedTree* waiting = nullptr;
            thread_local bool is_destroying = false;
            dead->next_to_destroy_ = std::exchange(waiting, dead);
            if (std::exchange(is_destroying, true)) return;
            while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_destroy_);
            is_destroying = false;
          }};
}

SMELT_INLINE std::size_t Numbering::place_of(std::uint64_t identity) const {
  std::size_t place = core::hash_combine(1, identity) % others_.size();
  while (others_[place].first != 0 && others_[place].first != identity) place = (place + 1) % others_.size();
  return place;
}

SMELT_INLINE int Numbering::find(std::uint64_t identity) const {
  for (int number = 0; number < std::min(count_, few); ++number) {
    if (first_[number] == identity) return number;
  }
  if (others_.empty()) return -1;
  const auto [found, number] = others_[place_of(identity)];
  return found != 0 ? number : -1;
}

SMELT_INLINE int Numbering::number_of(std::uint64_t identity) {
  if (const int number = find(identity); number >= 0) return number;
  if (count_ < few) {
    first_[count_] = identity;
    return count_++;
  }
  if (2 * count_ > std::ssize(others_)) {
    const auto old = std::exchange(others_, decltype(others_)(8 * count_));
    for (const auto& entry : old) others_[place_of(entry.first)] = entry;
  }
  others_[place_of(identity)] = {identity, count_};
  return count_++;
}

SMELT_INLINE Recording::Recording() {
  key.reserve(96);
  steps_.reserve(24);
  tensors.reserve(8);
  handles.reserve(8);
}

SMELT_INLINE Recording::Step& Recording::add(Step::Kind kind, int number) {
  key.push_back(std::int64_t{number} << 8 | static_cast<int>(kind));
  ++depth_;
  steps_.push_back({kind, number});
  return steps_.back();
}

SMELT_INLINE int Recording::number_of(const core::ArrayHandle& array) {
  const int number = tensor_numbers_.number_of(reinterpret_cast<std::uintptr_t>(array.get()));
  if (number == std::ssize(tensors)) {
    tensors.push_back(array.get());
    handles.push_back(&array);
  }
  return number;
}

SMELT_INLINE void Recording::tensor(const core::ArrayHandle& array) { add(Step::Kind::tensor, number_of(array)); }

SMELT_INLINE void Recording::tensor(const core::ArrayHandle& array, const ModulePath* module) {
  add(Step::Kind::tensor, number_of(array)).op = module;
}

SMELT_INLINE void Recording::scalar(const ScalarLeaf& leaf) {
  const int number = scalar_numbers_.number_of(leaf.id);
  if (number == std::ssize(scalars)) scalars.push_back(&leaf);
  add(Step::Kind::scalar, number);
  key.push_back(static_cast<int>(leaf.dtype));
}

SMELT_INLINE void Recording::erased(const ErasedTree& tree) {
  const int number = subtree_numbers_.number_of(reinterpret_cast<std::uintptr_t>(&tree));
  if (number == std::ssize(subtrees_)) subtrees_.push_back({&tree});
  add(Step::Kind::call, number);
}

SMELT_INLINE void Recording::watched(const ErasedTree& tree) {
  erased(tree);
  subtrees_[steps_.back().number].is_watched = true;
}

SMELT_INLINE void Recording::update(const core::ArrayHandle& destination) {
  const int number = number_of(destination);
  const int position = update_numbers_.number_of(reinterpret_cast<std::uintptr_t>(destination.get()));
  if (position == std::ssize(updated)) updated.push_back(number);
  depth_ -= 2;
  add(Step::Kind::update, position);
  key.push_back(number);
}

SMELT_INLINE void Recording::expect_update(const core::Array& tensor, const char* complaint) {
  expected_updates_.emplace_back(&tensor, complaint);
  key.push_back(-1);  // so that no plan is found which was not checked
}

SMELT_INLINE core::Words Recording::outline() const {
  core::Words words;
  for (const Step& step : steps_) {
    words.insert(words.end(),
                 {static_cast<int>(step.kind), step.number, reinterpret_cast<std::intptr_t>(step.operation)});
  }
  return words;
}

SMELT_INLINE bool Recording::reaches(const ErasedTree& tree) const {
  return subtree_numbers_.find(reinterpret_cast<std::uintptr_t>(&tree)) >= 0;
}

SMELT_INLINE void Recording::apply(const Operation& operation, const void* op, int operands) {
  depth_ -= operands;
  Step& step = add(Step::Kind::apply, operands);
  step.operation = &operation;
  step.op = op;
  key.push_back(reinterpret_cast<std::intptr_t>(&operation));
}

SMELT_INLINE void Recording::option(std::int64_t word) { key.push_back(word); }

SMELT_INLINE void Recording::record_subtrees(bool stop_at_known_shapes) {
  add(Step::Kind::leave, -1);
  for (int number = 0; number < std::ssize(subtrees_); ++number) {
    const ErasedTree& tree = *subtrees_[number].tree;
    subtrees_[number].first_step = static_cast<int>(steps_.size());
    if (stop_at_known_shapes && tree.shape_) {
      add(Step::Kind::known_shape, number);
    } else {
      tree.record_into(*this);
    }
    add(Step::Kind::leave, number);
  }
}

SMELT_INLINE void Recording::finish() { record_subtrees(false); }

inline graph::Value lowered(const Operation& operation, const void* op, graph::Graph& graph,
                            std::span<const graph::Value> operands) {
  graph.set_current_operator(operation.name);
  return core::in_the_name_of(operation.name, [&] {
    const graph::Value value = operation.lower(op, graph, operands);
    // Broadcasting may make more elements than can be counted. An element's axes are indices, which may be summed.
    if (!value.is_element()) value.shape().numel();
    return value;
  });
}

/// A stack machine, in which an erased tree is a subroutine that runs once.
SMELT_INLINE core::Vector<graph::Value> Recording::replay(graph::Graph& graph, bool note_shapes) const {
  core::Vector<graph::Value> stack;
  core::Vector<std::optional<graph::Value>> results(subtrees_.size());
  PendingUpdates updates(graph, updated);
  ModuleNames modules;
  core::Vector<int> returns;
  const auto leaf = [&](int number) { return input(graph, number, tensors[number]->dtype, tensors[number]->shape); };
  for (int next = 0;;) {
    const auto [kind, number, operation, op] = steps_[next++];
    switch (kind) {
      case Step::Kind::tensor:
        stack.push_back(leaf(number));
        if (op != nullptr && !note_shapes) modules.note(number, *static_cast<const ModulePath*>(op));
        break;
      case Step::Kind::scalar: stack.push_back(graph::scalar(graph, number, scalars[number]->dtype)); break;
      case Step::Kind::known_shape: {
        const ErasedTree& tree = *subtrees_[number].tree;
        stack.push_back(input(graph, -1 - number, tree.dtype_, *tree.shape_));
        break;
      }
      case Step::Kind::call:
        if (results[number]) {
          stack.push_back(*results[number]);
        } else {
          returns.push_back(std::exchange(next, subtrees_[number].first_step));
        }
        break;
      case Step::Kind::apply: {
        graph.exchange_provenance({.scope = modules.of(std::span(stack).last(number))});
        const graph::Value value = lowered(*operation, op, graph, std::span(stack).last(number));
        graph.exchange_provenance({});
        stack.erase(stack.end() - number, stack.end());
        stack.push_back(value);
        break;
      }
      case Step::Kind::update: {
        graph.set_current_operator("with_update");
        const graph::Value old = leaf(updated[number]);
        updates.add(number, old, broadcast_to(stack.back(), old.shape()));
        stack.pop_back();
        break;
      }
      case Step::Kind::leave:
        if (returns.empty()) {
          if (!note_shapes) updates.append_to(stack);
          return stack;
        }
        if (subtrees_[number].is_watched) stack.back() = graph::watch(stack.back(), number);
        results[number] = stack.back();
        if (note_shapes && !stack.back().is_element()) {
          subtrees_[number].tree->shape_ = stack.back().shape();
          subtrees_[number].tree->dtype_ = stack.back().dtype();
        }
        next = returns.back();
        returns.pop_back();
    }
  }
}

SMELT_INLINE core::Vector<graph::Value> Recording::lower(graph::Graph& graph) const {
  for (const auto& [tensor, complaint] : expected_updates_) {
    const auto identity = reinterpret_cast<std::uintptr_t>(tensor);
    if (tensor_numbers_.find(identity) >= 0 && update_numbers_.find(identity) < 0) core::fail("{}", complaint);
  }
  graph.set_sweeps(gradients_taken);
  graph.set_calls_host(calls_host);
  core::Vector<graph::Value> roots = replay(graph, false);
  for (const graph::Value root : roots) {
    if (root.is_element()) core::fail("an element in index notation can be evaluated only as part of compute");
  }
  graph::remove_markers(graph, roots);
  graph::make_roundings_explicit(graph, roots);
  return roots;
}

/// Erased trees remember their shapes, so that asking at each step of a long chain takes linear time in all.
SMELT_INLINE Shape Recording::result_shape() {
  static auto* const shapes = new core::Mutex;
  const std::lock_guard lock(*shapes);
  record_subtrees(true);
  graph::Graph graph;
  const graph::Value result = replay(graph, true).back();
  return result.is_element() ? Shape{} : result.shape();
}

}  // namespace smelt::expr
