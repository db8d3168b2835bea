// What libraries_test.cpp gets from each shared library that is built from plugin.cpp.
#pragma once

#include <smelt/smelt.hpp>

struct Plugin {
  using Floats = smelt::Tensor<float>;

  Floats (*doubled)(const smelt::Lazy<float>& x);
  smelt::Lazy<float> (*shifted)(const smelt::Lazy<float>& x, float shift);
  smelt::Plan<Floats(Floats)> (*compile_negation)(const Floats& example);
  Floats (*run)(const smelt::Plan<Floats(Floats)>& plan, const Floats& x);
  smelt::Lazy<float> (*row_sum)(const Floats& matrix, const smelt::Index& row);
  smelt::Lazy<float> (*dropped)(const smelt::Lazy<float>& x);
  /// The message of the `smelt::Error` that `work` throws.
  std::string (*catch_error)(void (*work)());
  std::int64_t (*plans_built)();
};
