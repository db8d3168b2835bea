// A plan without its static types.
#pragma once

#include "smelt/core/function_ref.hpp"
#include "smelt/core/stream.hpp"
#include "smelt/expr/item_layout.hpp"
#include "smelt/expr/recording.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt {

struct RunOptions {
  /// Where a GPU queues the work. If null, on the current stream: see `StreamScope`.
  Stream stream = nullptr;
  /// Memory on the plan's device for intermediate results, aligned to 64 bytes. If empty, Smelt's pool lends it.
  std::span<std::uint8_t> workspace = {};
};

namespace expr {

/// A tensor, or else a number.
struct Argument {
  const core::Array* tensor = nullptr;
  core::Number number = {};
};

/// Its members are virtual so that a plan which passes to another shared library still runs on the copy of Smelt that
/// made it.
class CompiledFunction {
 public:
  virtual ~CompiledFunction() = default;
  /// Fills in `results` with new tensors, or with the destinations of assignments.
  virtual void call(std::span<const Argument> arguments, std::span<core::ArrayHandle> results) const = 0;
  virtual void run(std::span<const Argument> arguments, std::span<const core::Array* const> outputs,
                   const RunOptions& options) const = 0;
  virtual std::int64_t workspace_bytes() const = 0;
  virtual Explanation explain() const = 0;

  using Inspector = core::FunctionRef<void(const runtime::Computation&, const runtime::Arguments&)>;
  /// Shows what a call would hand to the runtime. New results have no memory, nor have the arguments if none are given.
  virtual void inspect(std::span<const Argument> arguments, Inspector inspector) const = 0;

  virtual const ItemLayout& argument_layout() const = 0;
  virtual const ItemLayout& result_layout() const = 0;
};

class TracedFunction;

/// Collects a function's arguments and results while it is called.
class Trace {
 public:
  Trace();

  core::ArrayHandle add_tensor(const core::Array& example);
  ScalarLeaf add_scalar(DType dtype);
  Recording& recording();
  void add_result(core::ArrayHandle destination);
  /// These say that the next tensors, or results, are those of a std::vector that are defined.
  void add_argument_list(std::vector<bool> is_defined);
  void add_result_list(std::vector<bool> is_defined);
  std::span<const core::ArrayHandle> results() const;
  /// Compiles. `trees` owns what was recorded.
  std::shared_ptr<const CompiledFunction> finish(std::shared_ptr<const void> trees);

 private:
  std::shared_ptr<TracedFunction> function_;
};

}  // namespace expr
}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/expr/compiled_function.ipp"
#endif
