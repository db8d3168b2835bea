// Which kernels an expression becomes, found without running it.
#pragma once

#include <algorithm>
#include <smelt/smelt.hpp>
#include <string>
#include <vector>

/// An input whose elements do not matter.
template <class T = float>
smelt::Lazy<T> unset(const smelt::Shape& shape, smelt::Device device = smelt::Device::cpu()) {
  return smelt::empty<T>(shape, {device});
}

using Families = std::vector<std::string>;

template <class... Roots>
Families families(const Roots&... roots) {
  Families all;
  for (const smelt::KernelInfo& kernel : smelt::explain(roots...).kernels) all.push_back(kernel.family);
  return all;
}

template <class Root>
std::ptrdiff_t kernels_on_tensor_cores(const Root& root) {
  return std::ranges::count_if(smelt::emit_ptx(root, "sm_80"),
                               [](const std::string& ptx) { return ptx.find("mma.sync") != std::string::npos; });
}
