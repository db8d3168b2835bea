#pragma once

#include <array>

#include "smelt/expr/leaves.hpp"
#include "smelt/expr/usage.hpp"

namespace smelt {

/// A write that `eval` or a plan will make. See `assign`.
template <Element T, class Source>
class [[nodiscard]] Assignment {
 public:
  using element_type = T;

  Assignment(Tensor<T> destination, Source source) : destination_(std::move(destination)), source_(std::move(source)) {}

  const Tensor<T>& destination() const { return destination_; }
  const Source& source() const { return source_; }

 private:
  Tensor<T> destination_;
  Source source_;
};

/// Describes writing `source`, broadcast, into the memory of `destination`.
/// `eval(assign(a, b), assign(b, a))` swaps: one evaluation reads everything before it writes anything.
template <Element T, expr::OperandOrNumber E>
auto assign(Tensor<T> destination, E source) {
  auto operand = expr::as_operand<T>(std::move(source));
  static_assert(OperandOf<decltype(operand), T>, "assign: the element types differ: convert with smelt::cast<T>()");
  return Assignment(std::move(destination), std::move(operand));
}
SMELT_MISUSE(assign, "an argument is missing, misplaced or of a wrong type. Write assign(tensor, source)",
             expr::AnyArgument, ...);

namespace expr {

template <class R>
inline constexpr bool is_assignment = false;
template <class T, class Source>
inline constexpr bool is_assignment<Assignment<T, Source>> = true;

/// Something that can be evaluated.
template <class R>
concept Root = Operand<R> || is_assignment<R>;

template <Root R>
const auto& source_of(const R& root) {
  if constexpr (is_assignment<R>) {
    return root.source();
  } else {
    return root;
  }
}

template <Root R>
core::ArrayHandle destination_of(const R& root) {
  if constexpr (is_assignment<R>) return core::Access::array(root.destination());
  return nullptr;
}

template <Root R>
using TensorFor = Tensor<typename std::remove_cvref_t<decltype(source_of(std::declval<R>()))>::value_type>;

template <Root... Roots>
std::array<core::ArrayHandle, sizeof...(Roots)> record_roots(Recording& recording, const Roots&... roots) {
  (record(recording, source_of(roots)), ...);
  return {destination_of(roots)...};
}

template <Root R>
core::Vector<core::ArrayHandle> record_list(Recording& recording, const std::vector<R>& roots) {
  core::Vector<core::ArrayHandle> results;
  for (const R& root : roots) results.push_back(record_roots(recording, root)[0]);
  return results;
}

template <class Handle>
std::vector<Handle> as_list(std::span<core::ArrayHandle> arrays) {
  std::vector<Handle> tensors;
  tensors.reserve(arrays.size());
  for (core::ArrayHandle& array : arrays) tensors.push_back(core::Access::make<Handle>(std::move(array)));
  return tensors;
}

template <class... Tensors>
std::tuple<Tensors...> as_tensors(std::span<core::ArrayHandle> arrays) {
  auto next = arrays.begin();
  return {core::Access::make<Tensors>(std::move(*next++))...};
}

}  // namespace expr

/// Computes an expression into a new contiguous tensor, or makes an assignment and returns its destination.
template <expr::Root R>
expr::TensorFor<R> eval(const R& root) {
  expr::Recording recording;
  auto results = expr::record_roots(recording, root);
  expr::evaluate(recording, results);
  return core::Access::make<expr::TensorFor<R>>(std::move(results[0]));
}

/// Evaluates several at once, sharing what they have in common.
template <expr::Root... Roots>
  requires(sizeof...(Roots) > 1)
std::tuple<expr::TensorFor<Roots>...> eval(const Roots&... roots) {
  expr::Recording recording;
  auto results = expr::record_roots(recording, roots...);
  expr::evaluate(recording, results);
  return expr::as_tensors<expr::TensorFor<Roots>...>(results);
}

/// The same for a list of expressions or of assignments.
template <expr::Root R>
std::vector<expr::TensorFor<R>> eval(const std::vector<R>& roots) {
  expr::Recording recording;
  core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  if (!roots.empty()) expr::evaluate(recording, results);
  return expr::as_list<expr::TensorFor<R>>(results);
}

/// The kernels that `eval` would run. It compiles and runs nothing.
template <expr::Root... Roots>
Explanation explain(const Roots&... roots) {
  expr::Recording recording;
  const auto results = expr::record_roots(recording, roots...);
  return expr::explain_recording(recording, results);
}

/// The autotune keys of those among them that have one, in order.
template <expr::Root... Roots>
std::vector<AutotuneKey> autotune_keys(const Roots&... roots) {
  std::vector<AutotuneKey> keys;
  for (const KernelInfo& kernel : explain(roots...).kernels) {
    if (kernel.tuning) keys.push_back(kernel.tuning->key);
  }
  return keys;
}

/// The PTX of each launch that `eval` would make on a GPU of `architecture`, such as "sm_80". It needs no GPU.
template <expr::Root R>
std::vector<std::string> emit_ptx(const R& root, const std::string& architecture) {
  expr::Recording recording;
  const auto results = expr::record_roots(recording, root);
  return expr::emit_recording(recording, results, architecture);
}

}  // namespace smelt
