#pragma once

#include "smelt/expr/eval.hpp"
#include "smelt/expr/plan_items.hpp"
#include "smelt/expr/tracing.hpp"

namespace smelt {

template <class Signature>
class Plan;

namespace expr {

template <class A>
concept PlanArgument = is_tensor<A> || is_tensor_list<A> || Element<A>;

/// How `run` takes an argument. A list is not copied, since that would allocate.
template <PlanArgument A>
using RunArgument = std::conditional_t<is_tensor_list<A>, const A&, A>;

template <class E>
bool is_defined(const E& item) {
  if constexpr (requires { item.defined(); }) return item.defined();
  return true;
}

template <class E>
std::vector<bool> which_are_defined(const std::vector<E>& list) {
  std::vector<bool> flags;
  flags.reserve(list.size());
  for (const E& item : list) flags.push_back(expr::is_defined(item));
  return flags;
}

/// What the function sees in place of an argument.
template <PlanArgument A>
auto stand_in(Trace& trace, const A& example) {
  if constexpr (is_tensor_list<A>) {
    trace.add_argument_list(expr::which_are_defined(example));
    std::vector<Lazy<typename A::value_type::value_type>> list(example.size());
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (example[i].defined()) list[i] = expr::stand_in(trace, example[i]);
    }
    return list;
  } else if constexpr (is_tensor<A>) {
    return Lazy(core::Access::make<A>(trace.add_tensor(*core::Access::array(example))));
  } else {
    return Lazy<A>(Scalar<A>{trace.add_scalar(dtype_of<A>)});
  }
}

/// Records what the function returned. The result only carries the type that the plan returns.
template <Root R>
TensorFor<R> record_result(Trace& trace, const R& root) {
  record(trace.recording(), source_of(root));
  trace.add_result(destination_of(root));
  return {};
}

template <Root R>
std::vector<TensorFor<R>> record_result(Trace& trace, const std::vector<R>& roots) {
  trace.add_result_list(expr::which_are_defined(roots));
  for (const R& root : roots) {
    if (expr::is_defined(root)) record_result(trace, root);
  }
  return {};
}

template <class Part>
using ResultFor = decltype(record_result(std::declval<Trace&>(), std::declval<const Part&>()));

template <class... Parts>
std::tuple<ResultFor<Parts>...> record_result(Trace& trace, const std::tuple<Parts...>& parts) {
  return std::apply([&](const auto&... each) { return std::tuple<ResultFor<Parts>...>{record_result(trace, each)...}; },
                    parts);
}

template <PlanArgument A>
using StandInFor = decltype(stand_in(std::declval<Trace&>(), std::declval<A>()));

/// A function that takes stand-ins for the examples, and returns what can be evaluated.
template <class Function, class... Examples>
concept Traceable = requires(Trace& trace, std::invoke_result_t<Function&, const StandInFor<Examples>&...> returned) {
  record_result(trace, returned);
};

/// What the function returns for stand-ins of the examples.
template <class Function, PlanArgument... Examples>
auto call_traced(Trace& trace, Function& function, const Examples&... examples) {
  const std::tuple<StandInFor<Examples>...> stand_ins{expr::stand_in(trace, examples)...};
  const PlanScope scope;
  return std::apply(function, stand_ins);
}

struct PlanAccess {
  static const CompiledFunction& function(const auto& plan) { return plan.function(); }
};

}  // namespace expr

/// A function that `compile` has made ready to run, such as `Plan<Tensor<float>(Tensor<float>, float)>`.
///
/// Its tensor arguments must have the shapes and the device of the examples, and its vectors their lengths. Other
/// strides are compiled for when they are first met. Copies share their code, and threads may run a plan at once.
template <class Result, class... Arguments>
class Plan<Result(Arguments...)> {
 public:
  /// An undefined plan, which can only be assigned to.
  Plan() = default;
  explicit Plan(std::shared_ptr<const expr::CompiledFunction> function) : function_(std::move(function)) {}

  /// Returns new tensors, or for an assignment its destination.
  Result operator()(const Arguments&... arguments) const {
    const expr::CompiledFunction& compiled = function();
    expr::Items<expr::Argument> items(compiled.argument_layout(), arguments...);
    expr::ResultReader results(compiled.result_layout());
    compiled.call(items.span(), results.span());
    Result result;
    results.read(result);
    return result;
  }

  /// Writes into `outputs`, which may share memory with the inputs. Once warm, it allocates nothing.
  void run(const std::tuple<expr::RunArgument<Arguments>...>& inputs, const Result& outputs,
           const RunOptions& options = {}) const {
    const expr::CompiledFunction& compiled = function();
    expr::Items<expr::Argument> items(compiled.argument_layout(), inputs);
    expr::Items<const core::Array*> arrays(compiled.result_layout(), outputs);
    compiled.run(items.span(), arrays.span(), options);
  }

  /// The workspace that a run on tensors like the examples needs, if its outputs are apart from its inputs.
  std::int64_t workspace_bytes() const { return function().workspace_bytes(); }

 private:
  template <class Signature>
  friend Explanation explain(const Plan<Signature>& plan);
  friend expr::PlanAccess;

  const expr::CompiledFunction& function() const {
    if (function_ == nullptr) core::fail("the plan is undefined: it was default-constructed or moved from");
    return *function_;
  }

  std::shared_ptr<const expr::CompiledFunction> function_;
};

/// The kernels of a run on tensors like the examples.
template <class Signature>
Explanation explain(const Plan<Signature>& plan) {
  return plan.function().explain();
}

/// Calls `function` once, with a `Lazy` in place of each example (a tensor or a number) and a std::vector of them for
/// a std::vector of tensors. It compiles what that returns: an expression, an assignment, a std::vector of either, or a
/// tuple of those. Tensors that it captures are read anew in each run.
template <class Function, expr::PlanArgument... Examples>
  requires expr::Traceable<Function, Examples...>
auto compile(Function&& function, const Examples&... examples) {
  expr::Trace trace;
  using Returned = decltype(expr::call_traced(trace, function, examples...));
  const auto returned = std::make_shared<const Returned>(expr::call_traced(trace, function, examples...));
  using Result = decltype(expr::record_result(trace, *returned));
  expr::record_result(trace, *returned);
  return Plan<Result(Examples...)>(trace.finish(returned));
}

/// The same at a precision of the plan's own.
template <std::same_as<Precision> Setting, class Function, expr::PlanArgument... Examples>
  requires expr::Traceable<Function, Examples...>
auto compile(Setting precision, Function&& function, const Examples&... examples) {
  const PrecisionScope scope(precision);
  return smelt::compile(std::forward<Function>(function), examples...);
}
SMELT_MISUSE(compile,
             "each example must be a Tensor, a vector of them or a number, and the function must take a Lazy for each "
             "and return expressions or assignments, alone or in vectors and tuples",
             expr::AnyArgument, ...);

}  // namespace smelt
