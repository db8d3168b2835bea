// Tensors and expressions whose element type is known only at run time, as those from files are.
#pragma once

// clang-format off
#include "smelt/cache.hpp"

#include "smelt/core/any_tensor.hpp"
// clang-format on

namespace smelt {

/// An expression, a tensor or a constant of any element type. Copying one is cheap, and fusion sees through it.
class AnyExpression {
 public:
  /// An undefined expression, which can only be assigned to, or stand for an input that is left out.
  AnyExpression() = default;
  template <Operand E>
  AnyExpression(const E& operand) : AnyExpression(dtype_of<typename E::value_type>, expr::erase(operand)) {}
  AnyExpression(const AnyTensor& tensor)
      : AnyExpression(tensor.dtype(), expr::ErasedTree::share(new expr::TensorTree(core::Access::array(tensor)))) {}
  /// For the library's own use.
  explicit AnyExpression(DType dtype, expr::AnyTree tree) : dtype_(dtype), tree_(std::move(tree)) {}

  bool defined() const { return tree_ != nullptr; }
  DType dtype() const { return checked().dtype_; }
  /// Throws if the operands do not fit together.
  Shape shape() const {
    expr::Recording recording;
    record_into(recording);
    return recording.result_shape();
  }

  /// The same expression with a static type. It converts nothing, so `T` must be the element type.
  template <Element T>
  Lazy<T> as() const {
    if (dtype() != dtype_of<T>) core::fail("as: the expression is of {}, but {} was asked for", dtype(), dtype_of<T>);
    return expr::Walker::make_lazy<Lazy<T>>(tree_);
  }

 private:
  friend expr::Walker;
  const AnyExpression& checked() const {
    if (!defined()) core::fail("the expression is undefined: it was default-constructed or moved from");
    return *this;
  }
  void record_into(expr::Recording& recording) const { recording.erased(*checked().tree_); }

  DType dtype_ = DType::f32;
  expr::AnyTree tree_;
};

namespace expr {

/// Gives a null result for each, which stands for a new tensor.
inline core::Vector<core::ArrayHandle> record_list(Recording& recording, const std::vector<AnyExpression>& roots) {
  for (const AnyExpression& root : roots) record(recording, root);
  return core::Vector<core::ArrayHandle>(roots.size());
}

}  // namespace expr

/// Evaluates several at once into new contiguous tensors, sharing what they have in common.
inline std::vector<AnyTensor> eval(const std::vector<AnyExpression>& roots) {
  expr::Recording recording;
  core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  if (!roots.empty()) expr::evaluate(recording, results);
  return expr::as_list<AnyTensor>(results);
}

inline AnyTensor eval(const AnyExpression& root) { return eval(std::vector<AnyExpression>(1, root))[0]; }

/// A snapshot of a tensor, or of an expression's value.
inline AnyExpression constant(const AnyExpression& source) {
  return core::Access::make<AnyTensor>(expr::freeze(*core::Access::array(eval(source))));
}

inline AnyExpression constant(const AnyTensor& source) {
  return core::Access::make<AnyTensor>(expr::freeze(*core::Access::array(source.clone())));
}

/// The kernels that `eval` would run. It compiles and runs nothing.
inline Explanation explain(const std::vector<AnyExpression>& roots) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  return expr::explain_recording(recording, results);
}

inline Explanation explain(const AnyExpression& root) { return explain(std::vector<AnyExpression>(1, root)); }

namespace functions {

/// Times the kernels that `eval` would run.
inline Profile profile(const ProfileOptions& options, const std::vector<AnyExpression>& roots) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  return expr::profile_recording(recording, results, options);
}

inline Profile profile(const std::vector<AnyExpression>& roots) { return profile(ProfileOptions{}, roots); }

inline Profile profile(const AnyExpression& root) { return profile(std::vector<AnyExpression>(1, root)); }

}  // namespace functions

/// The PTX of each launch that `eval` would make on a GPU of `architecture`, such as "sm_80". It needs no GPU.
inline std::vector<std::string> emit_ptx(const std::vector<AnyExpression>& roots, const std::string& architecture) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  return expr::emit_recording(recording, results, architecture);
}

/// Puts the code that `eval(roots)` would need on another machine in the cache.
inline void warm_cache(const WarmOptions& options, const std::vector<AnyExpression>& roots) {
  expr::Recording recording;
  const core::Vector<core::ArrayHandle> results = expr::record_list(recording, roots);
  if (!roots.empty()) expr::warm_recording(recording, results, options.architecture, options.processors);
}

}  // namespace smelt
