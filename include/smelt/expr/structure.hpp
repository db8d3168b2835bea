// A structure is a Lazy, or a tuple, pair, array, vector or plain struct of structures, such as a cell's state.
#pragma once

#include "smelt/expr/eval.hpp"

namespace smelt {
namespace expr {

template <class S>
inline constexpr bool is_lazy = false;
template <class T>
inline constexpr bool is_lazy<Lazy<T>> = true;

template <class S>
concept TupleLike = requires { std::tuple_size<S>::value; };

/// Visits the Lazys that are defined, in order.
template <class Structure, class Visitor>
void for_each_leaf(Structure& structure, const Visitor& visit) {
  using Plain = std::remove_const_t<Structure>;
  [[maybe_unused]] const auto visit_all = [&](auto&... parts) { (expr::for_each_leaf(parts, visit), ...); };
  if constexpr (is_lazy<Plain>) {
    if (structure.defined()) visit(structure);
  } else if constexpr (TupleLike<Plain>) {
    std::apply(visit_all, structure);
  } else if constexpr (requires { structure.begin(); }) {
    for (auto& part : structure) visit_all(part);
  } else {
    static_assert(std::is_aggregate_v<Plain>,
                  "a struct that holds a state must have only Lazys and structures of them");
    if constexpr (!std::is_empty_v<Plain>) expr::with_fields(structure, visit_all);
  }
}

/// The structure with what `function` makes of each Lazy, in order.
template <class Structure, class Function>
Structure map_leaves(Structure structure, const Function& function) {
  expr::for_each_leaf(structure, [&](auto& leaf) { leaf = function(std::as_const(leaf)); });
  return structure;
}

/// The same for a function of trees.
template <class Structure, class Function>
Structure map_trees(const Structure& structure, const Function& function) {
  return expr::map_leaves(
      structure, [&]<class L>(const L& leaf) { return Walker::make_lazy<L>(function(Walker::tree_of(leaf))); });
}

template <class Structure>
int count_leaves(const Structure& structure) {
  int count = 0;
  expr::for_each_leaf(structure, [&](const auto&) { ++count; });
  return count;
}

/// A structure from one that may have any operands in place of Lazys, other than in its structs.
template <class Loose>
auto as_structure(const Loose& loose) {
  if constexpr (Operand<Loose>) {
    return Lazy<typename Loose::value_type>(loose);
  } else if constexpr (requires { loose.first, loose.second; } && TupleLike<Loose>) {
    return std::make_pair(expr::as_structure(loose.first), expr::as_structure(loose.second));
  } else if constexpr (requires { loose.capacity(); }) {
    std::vector<decltype(expr::as_structure(loose[0]))> parts;
    parts.reserve(loose.size());
    for (const auto& part : loose) parts.push_back(expr::as_structure(part));
    return parts;
  } else if constexpr (TupleLike<Loose> && !std::is_aggregate_v<Loose>) {
    return std::apply([](const auto&... parts) { return std::make_tuple(expr::as_structure(parts)...); }, loose);
  } else {
    return loose;
  }
}

template <class Loose>
using StructureOf = decltype(expr::as_structure(std::declval<Loose>()));

/// The tensor that a Lazy holds, or an undefined one if it holds anything else.
template <Element T>
Tensor<T> held_tensor(const Lazy<T>& lazy) {
  Recording recording;
  Walker::tree_of(lazy)->record_into(recording);
  if (recording.key.size() != 1 || recording.handles.empty()) return {};
  return core::Access::make<Tensor<T>>(*recording.handles[0]);
}

}  // namespace expr

namespace functions {

/// Evaluates all expressions in a structure at once. The result is that structure, with Lazys that hold the tensors.
/// Those that are tensors already are not copied.
template <class Structure>
expr::StructureOf<Structure> eval_all(const Structure& structure) {
  const auto roots = expr::as_structure(structure);
  expr::Recording recording;
  expr::for_each_leaf(roots, [&](const auto& root) {
    if (!expr::held_tensor(root).defined()) expr::record(recording, root);
  });
  core::Vector<core::ArrayHandle> arrays(recording.depth());
  if (!arrays.empty()) expr::evaluate(recording, arrays);
  auto next = arrays.begin();
  return expr::map_leaves(roots, [&]<class T>(const Lazy<T>& root) -> Lazy<T> {
    if (expr::held_tensor(root).defined()) return root;
    return core::Access::make<Tensor<T>>(*next++);
  });
}

}  // namespace functions
}  // namespace smelt
