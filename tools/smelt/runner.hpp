// A plan for expressions whose number and types are known only at run time.
#pragma once

#include <algorithm>
#include <smelt/any.hpp>

namespace smelt::command {

/// Fuses, tunes and compiles. The stand-ins among the roots' leaves must be arguments of `trace`.
inline std::shared_ptr<const expr::CompiledFunction> compile_roots(expr::Trace& trace,
                                                                   const std::vector<AnyExpression>& roots) {
  for (const AnyExpression& root : roots) {
    expr::record(trace.recording(), root);
    trace.add_result(nullptr);
  }
  return trace.finish(std::make_shared<const std::vector<AnyExpression>>(roots));
}

/// Evaluates expressions again and again, into the same contiguous tensors.
class Runner {
 public:
  /// Compiles them, and queues the first run.
  explicit Runner(const std::vector<AnyExpression>& roots) : results_(roots.size()) {
    expr::Trace trace;
    function_ = compile_roots(trace, roots);
    function_->call({}, results_);
    for (const core::ArrayHandle& result : results_) outputs_.push_back(result.get());
  }

  void run() const { function_->run({}, outputs_, {}); }

  /// Copies of the last run's results, in host memory.
  std::vector<AnyTensor> results() const {
    std::vector<AnyTensor> copies;
    copies.reserve(outputs_.size());
    for (const core::Array* output : outputs_) {
      copies.push_back(core::Access::make<AnyTensor>(core::copy_array(*output, Device::cpu())));
    }
    return copies;
  }

 private:
  std::shared_ptr<const expr::CompiledFunction> function_;
  core::Vector<core::ArrayHandle> results_;
  core::Vector<const core::Array*> outputs_;
};

inline double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace smelt::command
