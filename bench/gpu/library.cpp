// Smelt's side of the GPU suite, behind a C interface for library.py. It holds one case at a time, whose memory the
// caller owns. Each function returns JSON: an object, which after a failure has the message under "error".
#include <functional>
#include <nlohmann/json.hpp>

#include "operators.hpp"

namespace sm = smelt;
using nlohmann::json;

namespace {

std::function<void(void* x, void* y, void* result, sm::Stream stream)> current;

template <class Function>
auto with_type(const json& operand, const Function& function) {
  if (operand.at("dtype") == "f16") return function(sm::Float16{});
  if (operand.at("dtype") == "bf16") return function(sm::BFloat16{});
  return function(float{});
}

template <class T>
sm::Tensor<T> wrap(const json& operand) {
  using Extents = std::vector<std::int64_t>;
  return sm::wrap(std::bit_cast<T*>(operand.at("address").get<std::uintptr_t>()), operand.at("shape").get<Extents>(),
                  {.device = sm::Device::cuda(), .strides = operand.at("strides").get<Extents>()});
}

template <class T>
sm::Tensor<T> moved(const sm::Tensor<T>& example, void* address) {
  return sm::wrap(static_cast<T*>(address), example.shape(),
                  {.device = example.device(), .strides = example.strides()});
}

template <class T>
json prepare_as(const json& description) {
  suite::Operator<T> function{
      description.at("operator"), description.at("options"), {}, description.at("channels_last")};
  for (const json& operand : description.at("constants")) {
    function.constants[operand.at("name")] = with_type(
        operand, [&]<class Element>(Element) -> suite::AnyConstant { return sm::constant(wrap<Element>(operand)); });
  }
  const sm::Tensor<T> x = wrap<T>(description.at("inputs").front());
  const sm::Tensor<T> y = wrap<T>(description.at("inputs").back());
  const auto plan = sm::compile(function, x, y);
  const sm::Shape shape = function(x, y).shape();
  if (shape.numel() != description.at("result_count")) throw sm::Error(fmt::format("the result is {}", shape));

  // With a workspace of its own, a run allocates nothing and can be captured in a graph.
  const auto workspace = sm::empty<std::uint8_t>({plan.workspace_bytes()}, {.device = x.device()});
  current = [=](void* first, void* second, void* result, sm::Stream stream) {
    plan.run({moved(x, first), moved(y, second)}, sm::wrap(static_cast<T*>(result), shape, {.device = x.device()}),
             {.stream = stream, .workspace = {workspace.data(), static_cast<std::size_t>(workspace.numel())}});
  };
  sm::synchronize(x.device());

  json schedules = json::array();
  for (const sm::KernelInfo& kernel : sm::explain(plan).kernels)
    schedules.push_back(kernel.family + ": " + kernel.schedule);
  return {{"schedules", schedules}};
}

const char* answer(const std::function<json()>& work) {
  static std::string text;
  try {
    text = work().dump();
  } catch (const std::exception& error) {
    text = json{{"error", error.what()}}.dump();
  }
  return text.c_str();
}

}  // namespace

extern "C" {

/// Compiles a case, and does its work on constants.
const char* prepare(const char* case_text) {
  return answer([&] {
    current = nullptr;
    const json description = json::parse(case_text);
    sm::allow_tf32(description.at("options").contains("tf32"));
    return with_type(description.at("inputs").front(), [&]<class T>(T) { return prepare_as<T>(description); });
  });
}

const char* run(void* x, void* y, void* result, sm::Stream stream) {
  return answer([&] {
    current(x, y, result, stream);
    return json::object();
  });
}
}
