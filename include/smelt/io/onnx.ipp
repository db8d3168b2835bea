#pragma once

#include "smelt/io/onnx.hpp"
#include "smelt/io/onnx/model.hpp"

#if defined(SMELT_COMPILED_ONNX) && defined(SMELT_EMIT_DEFINITIONS)
#define SMELT_ONNX_INLINE SMELT_INLINE
#elif defined(SMELT_COMPILED_ONNX)
#define SMELT_ONNX_INLINE
#else
#define SMELT_ONNX_INLINE inline
#endif

namespace smelt {

namespace io::onnx {

inline Attribute attribute_of(const std::string& name, const OnnxAttribute& value) {
  Attribute attribute;
  attribute.name = name;
  if (const auto* integer = std::get_if<std::int64_t>(&value)) attribute.integers = {*integer};
  if (const auto* real = std::get_if<double>(&value)) attribute.reals = {*real};
  if (const auto* text = std::get_if<std::string>(&value)) attribute.texts = {*text};
  if (const auto* integers = std::get_if<Integers>(&value)) attribute.integers = *integers;
  if (const auto* reals = std::get_if<Reals>(&value)) attribute.reals = *reals;
  if (const auto* texts = std::get_if<Names>(&value)) attribute.texts = *texts;
  if (const auto* tensor = std::get_if<AnyTensor>(&value)) {
    attribute.tensor = std::make_shared<Weight>();
    attribute.tensor->array = core::copy_array(*core::Access::array(*tensor), Device::cpu());
  }
  return attribute;
}

inline Syntax model_of_one_node(const std::string& type, std::size_t inputs, const OnnxOperatorOptions& options) {
  Syntax model;
  model.opset = options.opset.value_or(newest_opset);
  if (model.opset < 1 || model.opset > newest_opset) {
    core::fail("the opset is {}, but the newest that Smelt knows is {}", model.opset, newest_opset);
  }
  if (options.outputs < 1) core::fail("outputs is {}, but must be positive", options.outputs);
  Node& node = model.graph.nodes.emplace_back();
  node.type = type;
  for (std::size_t input = 0; input < inputs; ++input) {
    model.graph.inputs.push_back({{node.inputs.emplace_back(core::format("input {}", input))}, ""});
  }
  for (int output = 0; output < options.outputs; ++output) node.outputs.push_back(core::format("output {}", output));
  for (const auto& [name, value] : options.attributes) node.attributes.push_back(attribute_of(name, value));
  const Names outputs = node.outputs;
  Linker::link(model);
  // They come after the check, since they declare no type.
  for (const std::string& output : outputs) model.graph.outputs.push_back({{output}});
  return model;
}

/// Where the first tensor in them is.
inline Device home_of(const std::vector<AnyExpression>& expressions) {
  for (const AnyExpression& expression : expressions) {
    expr::Recording recording;
    if (expression.defined()) expr::record(recording, expression);
    recording.finish();
    if (!recording.tensors.empty()) return recording.tensors[0]->device;
  }
  return Device::by_default();
}

}  // namespace io::onnx

SMELT_ONNX_INLINE const io::onnx::Model& OnnxModel::model() const {
  if (!defined()) core::fail("the model is undefined: it was default-constructed or moved from");
  return *model_;
}

SMELT_ONNX_INLINE Device OnnxModel::device() const { return model().device(); }
SMELT_ONNX_INLINE const std::vector<OnnxTensorInfo>& OnnxModel::inputs() const { return model().inputs; }
SMELT_ONNX_INLINE const std::vector<OnnxTensorInfo>& OnnxModel::outputs() const { return model().outputs; }
SMELT_ONNX_INLINE std::size_t OnnxModel::output_index(const std::string& name) const {
  return model().output_index(name);
}

SMELT_ONNX_INLINE std::vector<AnyExpression> OnnxModel::operator()(const std::vector<AnyExpression>& inputs) const {
  return model().call(inputs);
}

SMELT_ONNX_INLINE std::vector<AnyExpression> OnnxModel::call_by_name(
    const std::map<std::string, AnyExpression>& inputs) const {
  return model().call(inputs);
}

SMELT_ONNX_INLINE OnnxModel io::onnx::load_within(const std::string& path, const OnnxOptions& options,
                                                  std::int64_t most_work) {
  return OnnxModel(std::make_shared<const Model>(path, options, most_work));
}

SMELT_ONNX_INLINE OnnxModel load_onnx(const std::string& path, const OnnxOptions& options) {
  return io::onnx::load_within(path, options, io::onnx::usual_work);
}

SMELT_ONNX_INLINE std::vector<AnyExpression> apply_onnx(const std::string& name,
                                                        const std::vector<AnyExpression>& inputs,
                                                        const OnnxOperatorOptions& options) {
  namespace onnx = io::onnx;
  std::vector<AnyExpression> results;
  io::in_context("cannot apply " + name, [&] {
    const onnx::Syntax model = onnx::model_of_one_node(name, inputs.size(), options);
    onnx::ConstantPool pool(onnx::home_of(inputs));
    results = onnx::Import(model, pool, inputs, onnx::Import::shapes_of(inputs), onnx::usual_work).apply(inputs);
  });
  return results;
}

SMELT_ONNX_INLINE std::vector<std::string> onnx_operators() {
  std::vector<std::string> names;
  for (const auto& entry : io::onnx::operator_table()) names.emplace_back(entry.first);
  return names;
}

SMELT_ONNX_INLINE void link_smelt_onnx_or_build_smelt_implementation_hpp_with_SMELT_COMPILED_ONNX() {}

}  // namespace smelt

#undef SMELT_ONNX_INLINE
