// What the simulator counts while something runs. A real driver counts nothing.
#pragma once

#include <nlohmann/json.hpp>
#include <smelt/core/settings.hpp>
#include <smelt/core/shared_library.hpp>

/// Sums over the launches. Traffic is in bytes.
struct Counts {
  double distinct = 0;   // within a block
  double requested = 0;  // by loads
  double wide_loads = 0;
  double wide_stores = 0;
  std::int64_t bank_conflicts = 0;
  std::int64_t matrix_instructions = 0;
};

/// Empty on a real GPU, where `work` runs all the same.
template <class Work>
std::optional<Counts> count(const Work& work) {
  const smelt::core::SharedLibrary driver(smelt::core::environment("SMELT_CUDA_DRIVER").value_or("libcuda.so.1"));
  const auto take_report = reinterpret_cast<const char* (*)()>(driver.find("ptxsimTakeReport"));
  if (take_report != nullptr) take_report();
  work();
  if (take_report == nullptr) return std::nullopt;
  Counts counts;
  const nlohmann::json report = nlohmann::json::parse(take_report());
  for (const nlohmann::json& launch : report.at("launches")) {
    counts.distinct += 32 * (launch.at("sectors_read").get<double>() + launch.at("sectors_written").get<double>());
    counts.requested += 32 * launch.at("sectors_read_requested").get<double>();
    counts.wide_loads += launch.at("global_load_bytes").at("16").get<double>();
    counts.wide_stores += launch.at("global_store_bytes").at("16").get<double>();
    counts.bank_conflicts += launch.at("bank_conflicts").get<std::int64_t>();
    counts.matrix_instructions += launch.at("matrix_instructions").get<std::int64_t>();
  }
  return counts;
}
