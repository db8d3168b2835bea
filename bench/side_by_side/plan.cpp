// Smelt's side: an ONNX model, compiled to a plan over the caller's memory.
#include <smelt/io/onnx.hpp>
#include <smelt/smelt.hpp>

#include "guarded.hpp"
#include "prepared.hpp"

namespace {

smelt::AnyExpression wrap_input(const smelt::OnnxTensorInfo& input, const void* memory) {
  std::vector<std::int64_t> shape;
  for (const smelt::OnnxExtent& extent : input.shape.value()) shape.push_back(extent.size.value());
  if (input.dtype == smelt::DType::i64) return smelt::wrap(static_cast<const std::int64_t*>(memory), shape);
  return smelt::wrap(static_cast<const float*>(memory), shape);
}

}  // namespace

extern "C" {

/// The model has inputs of f32 or i64 with fixed shapes, and one output of f32.
const char* model_prepare(const char* path, const char* precision, const void* const* inputs, float* output,
                          void** handle) {
  return guarded([&] {
    const smelt::OnnxModel model =
        smelt::load_onnx(path, {.device = smelt::Device::cpu(), .weights_stay_on_disk = true});
    std::vector<smelt::AnyExpression> arguments;
    for (const smelt::OnnxTensorInfo& input : model.inputs()) arguments.push_back(wrap_input(input, *inputs++));
    const auto result = model(arguments).at(0).as<float>();
    *handle = prepare_plan(precision, [&] { return smelt::Lazy(result); }, smelt::wrap(output, result.shape()));
  });
}

const char* plan_run(void* handle) { return guarded(static_cast<Prepared*>(handle)->run); }

const char* plan_explain(void* handle, const char** text) {
  auto& prepared = *static_cast<Prepared*>(handle);
  return guarded([&] {
    prepared.explanation = prepared.explain();
    *text = prepared.explanation.c_str();
  });
}

const char* plan_release(void* handle) {
  return guarded([&] { delete static_cast<Prepared*>(handle); });
}

/// Builds and evaluates relu(a * 2 + b) on 16 elements, into a new tensor each time.
const char* evaluate_small(int times) {
  return guarded([&] {
    const auto a = smelt::rand<float>({16}, {.device = smelt::Device::cpu()});
    const auto b = smelt::rand<float>({16}, {.device = smelt::Device::cpu()});
    for (int time = 0; time < times; ++time) smelt::eval(smelt::relu(a * 2.0F + b));
  });
}
}
