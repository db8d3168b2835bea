// What the scripts hold of Smelt's side of a workload.
#pragma once

#include <functional>
#include <smelt/smelt.hpp>
#include <string>

struct Prepared {
  std::function<void()> run;
  std::function<std::string()> explain;
  std::string explanation = {};
};

/// Compiles a function without arguments, whose runs write into `outputs`.
Prepared* prepare_plan(const char* precision, const auto& function, const auto& outputs) {
  const auto plan = smelt::compile(smelt::parse_precision(precision), function);
  return new Prepared{[=] { plan.run({}, outputs); }, [=] { return fmt::format("{}", smelt::explain(plan)); }};
}
