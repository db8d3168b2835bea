// The tensors that a case has beside its inputs.
#pragma once

#include <map>
#include <smelt/smelt.hpp>
#include <string>
#include <variant>

namespace suite {

namespace sm = smelt;

using AnyTensor = std::variant<sm::Tensor<float>, sm::Tensor<sm::Float16>, sm::Tensor<sm::BFloat16>,
                               sm::Tensor<std::int8_t>, sm::Tensor<std::uint8_t>>;

struct Weights {
  std::map<std::string, AnyTensor> tensors;

  bool has(const std::string& name) const { return tensors.contains(name); }

  template <class T>
  sm::Tensor<T> tensor(const std::string& name) const {
    return std::get<sm::Tensor<T>>(tensors.at(name));
  }

  template <class T>
  sm::Constant<T> constant(const std::string& name) const {
    return sm::constant(tensor<T>(name));
  }
};

}  // namespace suite
