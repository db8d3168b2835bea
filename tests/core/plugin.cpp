#include "core/plugin.hpp"

namespace sm = smelt;
using Floats = Plugin::Floats;

extern "C" const Plugin plugin{
    .doubled = [](const sm::Lazy<float>& x) -> Floats { return x * 2; },
    .shifted = [](const sm::Lazy<float>& x, float shift) -> sm::Lazy<float> { return x + shift; },
    .compile_negation = [](const Floats& x) { return sm::compile([](const sm::Lazy<float>& a) { return -a; }, x); },
    .run = [](const sm::Plan<Floats(Floats)>& plan, const Floats& x) { return plan(x); },
    .row_sum = [](const Floats& matrix, const sm::Index& row) -> sm::Lazy<float> {
      return sm::sum_over(matrix.shape()[1], [&](const sm::Index& column) { return matrix(row, column); });
    },
    .dropped = [](const sm::Lazy<float>& x) -> sm::Lazy<float> { return sm::dropout(x); },
    .catch_error = [](void (*work)()) -> std::string {
      try {
        work();
        return "nothing was thrown";
      } catch (const sm::Error& error) {
        return error.what();
      }
    },
    .plans_built = [] { return sm::stats().plans_built; }};
