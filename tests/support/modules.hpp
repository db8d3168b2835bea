// Checks a module, on every device, against a peer's that the references' family `modules` has stored:
//
//   CHECK_MODULE("torch/Linear", nn::Linear(3, 4));
//
// It loads the peer's state dict, strictly, and compares what one step of training gives: the outputs, the parameters'
// gradients if the case has them, and the buffers. A module with buffers is then compared in evaluation too.
#pragma once

#include <functional>
#include <smelt/nn.hpp>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace cases {

using Outputs = std::vector<smelt::Lazy<float>>;

/// A case's inputs, on one device.
struct Given {
  const Stored& stored;
  smelt::Device device;

  template <class T>
  smelt::Tensor<T> of(const std::string& name) const {
    return Inputs(device).from<T>(stored.inputs.at(name));
  }
  smelt::Tensor<float> operator()(const std::string& name) const { return of<float>(name); }
  /// For an output of another type.
  smelt::Tensor<float> as_floats(const Values& values) const { return Inputs(device).from(values); }
};

class ModuleCase {
 public:
  explicit ModuleCase(const std::string& name) : stored_(stored(name)) {}

  /// The inputs are "x", and "y" if the module takes two.
  template <class M>
  Verdict run(const M& module) const {
    using Real = smelt::Lazy<float>;
    using Ids = smelt::Lazy<std::int64_t>;
    return run_on_devices(module, [&](smelt::Device device) -> Outputs {
      if constexpr (std::invocable<M, Real>) {
        return {module(input<float>("x", device))};
      } else if constexpr (std::invocable<M, Ids>) {
        return {module(input<std::int64_t>("x", device))};
      } else if constexpr (std::invocable<M, Real, Real>) {
        return {module(input<float>("x", device), input<float>("y", device))};
      } else {
        return listed(module(input<float>("x", device), input<std::int64_t>("y", device)));
      }
    });
  }

  /// For any other call: `call(module, given)` gives the outputs.
  template <class M, class Call>
  Verdict run(const M& module, const Call& call) const {
    return run_on_devices(module, [&](smelt::Device device) { return call(module, Given{stored_, device}); });
  }

 private:
  static Outputs listed(const smelt::Lazy<float>& output) { return {output}; }
  static Outputs listed(const smelt::AdaptiveSoftmaxResult<float>& result) { return {result.output, result.loss}; }

  template <class T>
  smelt::Tensor<T> input(const std::string& name, smelt::Device device) const {
    return Given{stored_, device}.of<T>(name);
  }

  smelt::TensorDict state_dict() const {
    smelt::TensorDict state;
    for (const auto& [name, values] : stored_.inputs) {
      if (!name.starts_with(':')) continue;
      if (name.ends_with("num_batches_tracked")) {
        state.set(name.substr(1), input<std::int64_t>(name, smelt::Device::cpu()));
      } else {
        state.set(name.substr(1), input<double>(name, smelt::Device::cpu()));
      }
    }
    return state;
  }

  std::vector<Values> step(const smelt::nn::Module& module, const std::function<Outputs(smelt::Device)>& call,
                           smelt::Device device) const {
    module.to(device);
    module.load_state_dict(state_dict());
    module.train();
    Outputs outputs = call(device);
    if (stored_.inputs.contains("cotangent")) {
      const Outputs gradients = smelt::vjp(outputs[0], input<float>("cotangent", device), module.parameters());
      outputs.insert(outputs.end(), gradients.begin(), gradients.end());
    }
    std::vector<Values> results;
    for (const auto& tensor : smelt::eval(outputs)) results.emplace_back(tensor);
    if (module.buffers().empty()) return results;
    module.eval();
    results.emplace_back(call(device)[0]);
    for (const auto& buffer : module.buffers()) results.emplace_back(buffer);
    for (const auto& counter : module.buffers<std::int64_t>()) results.emplace_back(counter);
    return results;
  }

  Verdict run_on_devices(const smelt::nn::Module& module, const std::function<Outputs(smelt::Device)>& call) const {
    constexpr double error = 32 * 0x1p-23;
    for (const smelt::Device device : test_devices()) {
      const std::vector<Values> results = step(module, call, device);
      if (results.size() != stored_.results.size()) {
        return {fmt::format("{} results, not {}", results.size(), stored_.results.size())};
      }
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Verdict verdict = near(results[i], stored_.results[i], {error, error});
        if (!verdict) return {fmt::format("in result {} on {}, {}", i, device, verdict.complaint)};
      }
    }
    return {};
  }

  Stored stored_;
};

}  // namespace cases

#define CHECK_MODULE(name, ...) cases::report(__FILE__, __LINE__, cases::ModuleCase(name).run(__VA_ARGS__))
