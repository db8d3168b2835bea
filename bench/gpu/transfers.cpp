// Times copies between the host and a GPU, for transfers.py. It returns JSON, as the functions of library.cpp do.
#include <algorithm>
#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>
#include <smelt/smelt.hpp>

namespace {

/// The median of the copies that fit in the time, after one that allocates.
double gigabytes_per_second(std::int64_t bytes, double budget_seconds, const std::function<void()>& copy) {
  using Clock = std::chrono::steady_clock;
  copy();
  std::vector<double> seconds;
  for (double spent = 0; seconds.empty() || spent < budget_seconds; spent += seconds.back()) {
    const Clock::time_point start = Clock::now();
    copy();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return 1e-9 * static_cast<double>(bytes) / seconds[seconds.size() / 2];
}

nlohmann::json transfer_rates(std::int64_t bytes, double budget_seconds, smelt::Stream stream) {
  const smelt::Device cpu = smelt::Device::cpu();
  const smelt::Device gpu = smelt::Device::cuda();
  const smelt::StreamScope scope(gpu, stream);
  const auto device = smelt::ones<std::uint8_t>({bytes}, {gpu});
  const auto pageable = device.to(cpu);
  const auto pinned = pageable.pin_memory();
  const auto rate = [&](const smelt::Tensor<std::uint8_t>& source, smelt::Device target, bool non_blocking) {
    return gigabytes_per_second(bytes, budget_seconds, [&] {
      const auto copy = source.to(target, {non_blocking});
      if (non_blocking) (target.is_cpu() ? copy : source).data();
    });
  };
  return {{"upload_pageable", rate(pageable, gpu, false)},
          {"upload_pinned", rate(pinned, gpu, true)},
          {"download_pageable", rate(device, cpu, false)},
          {"download_pinned", rate(device, cpu, true)}};
}

}  // namespace

/// GB/s for each direction and kind of host memory, up to the end of the copy.
extern "C" const char* time_transfers(std::int64_t bytes, double budget_seconds, smelt::Stream stream) {
  static std::string text;
  try {
    text = transfer_rates(bytes, budget_seconds, stream).dump();
  } catch (const std::exception& error) {
    text = nlohmann::json{{"error", error.what()}}.dump();
  }
  return text.c_str();
}
