#pragma once

#include "smelt/expr/compiled_function.hpp"
#include "smelt/expr/eval.hpp"
#include "smelt/expr/tracing.hpp"

namespace smelt {

template <class Signature>
class Plan;

namespace expr {

template <class A>
inline constexpr bool is_tensor = false;
template <class T>
inline constexpr bool is_tensor<Tensor<T>> = true;

template <class A>
concept PlanArgument = is_tensor<A> || Element<A>;

template <PlanArgument A>
Argument argument_of(const A& value) {
  if constexpr (is_tensor<A>) {
    return {core::Access::array(value).get()};
  } else {
    return {nullptr, number_as<A>(value)};
  }
}

/// What the function sees in place of an argument.
template <PlanArgument A>
auto stand_in(Trace& trace, const A& example) {
  if constexpr (is_tensor<A>) {
    return Lazy(core::Access::make<A>(trace.add_tensor(*core::Access::array(example))));
  } else {
    return Lazy<A>(Scalar<A>{trace.add_scalar(dtype_of<A>)});
  }
}

template <class Result>
struct Results {
  static constexpr std::size_t count = 1;
  static Result make(std::span<core::ArrayHandle> arrays) { return core::Access::make<Result>(std::move(arrays[0])); }
  static std::array<const core::Array*, 1> arrays(const Result& result) { return {core::Access::array(result).get()}; }
};

template <class... Tensors>
struct Results<std::tuple<Tensors...>> {
  static constexpr std::size_t count = sizeof...(Tensors);
  static std::tuple<Tensors...> make(std::span<core::ArrayHandle> arrays) { return as_tensors<Tensors...>(arrays); }
  static std::array<const core::Array*, count> arrays(const std::tuple<Tensors...>& results) {
    return std::apply([](const auto&... each) { return std::array{core::Access::array(each).get()...}; }, results);
  }
};

/// Records what the function returned. The result only carries the type that the plan returns.
template <Root R>
TensorFor<R> record_result(Trace& trace, const R& root) {
  record(trace.recording(), source_of(root));
  trace.add_result(destination_of(root));
  return {};
}

template <Root... Roots>
std::tuple<TensorFor<Roots>...> record_result(Trace& trace, const std::tuple<Roots...>& roots) {
  return std::apply([&](const auto&... each) { return std::tuple<TensorFor<Roots>...>{record_result(trace, each)...}; },
                    roots);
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
  const std::tuple stand_ins{expr::stand_in(trace, examples)...};
  const PlanScope scope;
  return std::apply(function, stand_ins);
}

struct PlanAccess {
  static const CompiledFunction& function(const auto& plan) { return plan.function(); }
};

}  // namespace expr

/// A function that `compile` has made ready to run, such as `Plan<Tensor<float>(Tensor<float>, float)>`.
///
/// Its tensor arguments must have the shapes and the device of the examples. Other strides are compiled for when they
/// are first met. Copies share their code, and threads may run a plan at once.
template <class Result, class... Arguments>
class Plan<Result(Arguments...)> {
 public:
  /// An undefined plan, which can only be assigned to.
  Plan() = default;
  explicit Plan(std::shared_ptr<const expr::CompiledFunction> function) : function_(std::move(function)) {}

  /// Returns new tensors, or for an assignment its destination.
  Result operator()(const Arguments&... arguments) const {
    const std::array<expr::Argument, sizeof...(Arguments)> erased{expr::argument_of(arguments)...};
    std::array<core::ArrayHandle, expr::Results<Result>::count> results;
    function().call(erased, results);
    return expr::Results<Result>::make(results);
  }

  /// Writes into `outputs`, which may share memory with the inputs. Once warm, it allocates nothing.
  void run(const std::tuple<Arguments...>& inputs, const Result& outputs, const RunOptions& options = {}) const {
    const auto erased = std::apply(
        [](const auto&... each) {
          return std::array<expr::Argument, sizeof...(Arguments)>{expr::argument_of(each)...};
        },
        inputs);
    function().run(erased, expr::Results<Result>::arrays(outputs), options);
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

/// Calls `function` once, with a `Lazy` in place of each example (a tensor or a number), and compiles what it returns:
/// an expression, an assignment, or a tuple of them. Tensors that it captures are read anew in each run.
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
             "each example must be a Tensor or a number, and the function must take a Lazy for each and return an "
             "expression, an assignment or a tuple of them",
             expr::AnyArgument, ...);

}  // namespace smelt
