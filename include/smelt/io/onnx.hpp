// ONNX models and operators as expressions.
#pragma once

// clang-format off
#include "smelt/any.hpp"
// clang-format on

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace smelt {

namespace io::onnx {
class Model;
}

/// An axis as a model declares it: a size, a symbol such as "batch", or neither.
struct OnnxExtent {
  std::optional<std::int64_t> size = std::nullopt;
  std::string symbol = {};
};

/// An input or an output as a model declares it.
struct OnnxTensorInfo {
  std::string name = {};
  DType dtype = DType::f32;
  /// Absent if not even the rank is declared.
  std::optional<std::vector<OnnxExtent>> shape = std::nullopt;
};

/// A loaded model, with its weights as constants on one device. Copies share them, and threads may call it at once.
///
/// A call computes nothing: it gives an expression for each output. The first call with new input shapes imports the
/// graph for them, and later ones find that import. An input whose values decide a shape, an axis or a branch is read
/// by the call itself.
class OnnxModel {
 public:
  /// An undefined model, which can only be assigned to.
  OnnxModel() = default;
  explicit OnnxModel(std::shared_ptr<const io::onnx::Model> model) : model_(std::move(model)) {}

  bool defined() const { return model_ != nullptr; }
  Device device() const;
  /// The inputs that a call needs. Those for which the file has a default are not among them.
  const std::vector<OnnxTensorInfo>& inputs() const;
  const std::vector<OnnxTensorInfo>& outputs() const;
  /// The position of an output in `outputs()`, and in what a call returns.
  std::size_t output_index(const std::string& name) const;

  /// Takes tensors or expressions, in the order of `inputs()`.
  std::vector<AnyExpression> operator()(const std::vector<AnyExpression>& inputs) const;
  template <std::convertible_to<AnyExpression>... Inputs>
  std::vector<AnyExpression> operator()(const Inputs&... inputs) const {
    return (*this)(std::vector<AnyExpression>{AnyExpression(inputs)...});
  }
  /// Takes them by name, which may also replace an input's default.
  std::vector<AnyExpression> call_by_name(const std::map<std::string, AnyExpression>& inputs) const;

 private:
  const io::onnx::Model& model() const;

  std::shared_ptr<const io::onnx::Model> model_;
};

struct OnnxOptions {
  Device device = Device::by_default();
  /// On the CPU, reads each large weight only when a plan needs it, and keeps only the packed copy of one that is
  /// packed. The files stay open, and compiling throws once they have been written to.
  bool weights_stay_on_disk = false;
};

/// Reads a model and its external data. One error names all the operators and types in it that are not supported.
OnnxModel load_onnx(const std::string& path, const OnnxOptions& options = {});

namespace io::onnx {

/// The most work that one import may take, in numbers handled on the host.
inline constexpr std::int64_t usual_work = 1 << 29;

/// `load_onnx` with another such limit, under which a test or a fuzzer reaches it quickly.
OnnxModel load_within(const std::string& path, const OnnxOptions& options, std::int64_t most_work);

}  // namespace io::onnx

/// Integers also serve where an operator takes floats.
using OnnxAttribute = std::variant<std::int64_t, double, std::string, std::vector<std::int64_t>, std::vector<double>,
                                   std::vector<std::string>, AnyTensor>;

struct OnnxOperatorOptions {
  std::map<std::string, OnnxAttribute> attributes = {};
  /// How many of the operator's outputs to give.
  int outputs = 1;
  /// The version of `ai.onnx`; if absent, the newest that Smelt knows.
  std::optional<int> opset = std::nullopt;
};

/// Applies one operator, such as "Conv" or "com.microsoft.QGemm". An undefined input stands for an optional one that is
/// left out. Each call imports anew, so keep the expressions to evaluate them again.
std::vector<AnyExpression> apply_onnx(const std::string& name, const std::vector<AnyExpression>& inputs,
                                      const OnnxOperatorOptions& options = {});

/// The names of the operators that Smelt imports, in order. Those outside `ai.onnx` start with their domain.
std::vector<std::string> onnx_operators();

/// Does nothing. If the importer's definitions are missing, the linker prints this name among its errors.
void link_smelt_onnx_or_build_smelt_implementation_hpp_with_SMELT_COMPILED_ONNX();
#ifdef SMELT_COMPILED_ONNX
[[gnu::used]] constexpr auto needs_onnx_definitions =
    &link_smelt_onnx_or_build_smelt_implementation_hpp_with_SMELT_COMPILED_ONNX;
#endif

}  // namespace smelt

// smelt::onnx or smelt/implementation.hpp builds the definitions once.
#ifndef SMELT_COMPILED_ONNX
#include "smelt/io/onnx.ipp"
#endif
