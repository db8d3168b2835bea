#pragma once

#include <unordered_map>

#include "smelt/backend/devices.hpp"
#include "smelt/core/clock.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/fuse/family.hpp"
#include "smelt/runtime/disk_cache.hpp"
#include "smelt/runtime/executable.hpp"
#include "smelt/runtime/kernel_cache.hpp"
#include "smelt/runtime/stats.hpp"
#include "smelt/runtime/tuner.hpp"

namespace smelt::runtime {

/// How hard to look, from SMELT_TUNE.
struct Effort {
  const char* name = "off";
  std::size_t candidates = 0;
  int rounds = 0;
  double seconds = 0;  // after which no new round of timings is started
};

inline Effort tuning_effort() {
  const std::string mode = core::environment("SMELT_TUNE").value_or("quick");
  if (mode == "off") return {};
  if (mode == "quick") return {"quick", 3, 7, 0.3};
  if (mode == "full") return {"full", 16, 15, 10};
  core::fail("SMELT_TUNE is '{}', but must be off, quick or full", mode);
}

inline std::string anchored(const graph::Variables& axes) {
  constexpr std::int64_t most_exact = 8;
  std::vector<std::int64_t> extents;
  for (const auto [id, extent] : axes) {
    extents.push_back(extent <= most_exact ? extent : core::round_up_to_power_of_two(extent));
  }
  return to_string(Shape(extents));
}

SMELT_INLINE std::string autotune_key(const fuse::Kernel& kernel, Device device, const schedule::Target& target) {
  const fuse::Contraction contraction = fuse::as_contraction(kernel).value();
  const graph::Index& stored = kernel.stages.back().stores[0].offset;
  return core::format("contraction {}{} batch {} rows {} columns {} depth {} right {} result by {} on {} {} x{}",
                      kernel.terms[contraction.left].dtype, uses_tensor_cores(kernel, target) ? " on tensor cores" : "",
                      anchored(contraction.batch), anchored(contraction.rows), anchored(contraction.columns),
                      anchored(contraction.depth), contraction.right_is_constant ? "constant" : "varying",
                      stored.stride(contraction.columns.back()) == 1 ? "columns" : "rows",
                      backend::backend_of(device).description().model, target.architecture, target.processors);
}

/// The winners that this process has found or read. Tuning holds the lock, so that timings do not disturb each other.
class Winners {
 public:
  static Winners& instance() {
    static auto* const winners = new Winners;
    return *winners;
  }

  std::optional<std::string> find(const std::string& key) {
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    return disk_.find(key);
  }

  void store(const std::string& key, const std::string& winner) {
    known_[key] = winner;
    disk_.store(key, winner);
  }

  core::Mutex mutex;

 private:
  std::unordered_map<std::string, std::string> known_;
  DiskCache disk_ = DiskCache::shelf("tuning");
};

/// Times a kernel, fused as it will run, on memory of its own.
class Trial {
 public:
  Trial(fuse::Kernel kernel, Device device) : kernel_(std::move(kernel)), device_(device) {
    for (fuse::Parameter& parameter : kernel_.parameters) {
      const std::int64_t size = size_of(parameter.dtype);
      const std::int64_t below = core::round_up(-parameter.offsets.low * size, core::buffer_alignment);
      const std::int64_t bytes = below + (parameter.offsets.high + 1) * size;
      buffers_.push_back(std::make_unique<core::Buffer>(device, bytes));
      backend::backend_of(device).clear(buffers_.back()->data(), bytes);
      parameter.buffer = static_cast<int>(pointers_.size());
      pointers_.push_back(buffers_.back()->data() + below);
    }
    for (const fuse::Term& term : kernel_.terms) {
      if (term.kind == fuse::Term::Kind::scalar && term.slot >= std::ssize(scalars_)) scalars_.resize(term.slot + 1);
    }
  }

  /// Candidates take turns, so that a slow spell of the machine falls on all alike.
  schedule::Tiling fastest(const core::Vector<schedule::Tiling>& candidates, const schedule::Target& target,
                           const Effort& effort) {
    constexpr double noise = 0.02;
    constexpr int fewest_rounds = 2;
    core::Vector<std::unique_ptr<Executable>> entrants;
    for (std::size_t i = 0; i < std::min(candidates.size(), effort.candidates); ++i) {
      const core::Vector<schedule::Lowered> kernels(1, schedule::lower(kernel_, target, candidates[i]));
      entrants.push_back(std::make_unique<Executable>(device_, kernels, pointers_));
    }
    const double deadline = core::now() + effort.seconds;
    std::vector<double> best(entrants.size(), __builtin_inf());
    for (int round = 0; round < effort.rounds && (round < fewest_rounds || core::now() < deadline); ++round) {
      for (std::size_t i = 0; i < entrants.size(); ++i) {
        best[i] = std::min(best[i], backend::backend_of(device_).time([&] { entrants[i]->run(pointers_, scalars_); }));
      }
    }
    std::size_t winner = 0;
    for (std::size_t i = 0; i < entrants.size(); ++i) {
      core::log(core::LogLevel::debug, "  {}: {:.3f} ms", to_string(candidates[i]), 1e3 * best[i]);
      if (best[i] < (1 - noise) * best[winner]) winner = i;
    }
    return candidates[winner];
  }

 private:
  fuse::Kernel kernel_;
  Device device_;
  core::Vector<std::unique_ptr<core::Buffer>> buffers_;
  core::Vector<std::byte*> pointers_;
  core::Vector<core::Number> scalars_;
};

inline bool is_worth_tuning(const fuse::Kernel& kernel) {
  constexpr double fewest_products = 1 << 24;
  const bool runs_once = kernel.result().is_constant;
  return !runs_once && static_cast<double>(volume(kernel.outer)) * static_cast<double>(volume(kernel.stages[0].axes)) >=
                           fewest_products;
}

inline schedule::Tiling choose_tiling(const fuse::Kernel& kernel, Device device, const schedule::Target& target,
                                      bool may_tune) {
  const Effort effort = tuning_effort();
  const core::Vector<schedule::Tiling> candidates = schedule::candidates(kernel, target);
  if (candidates.size() == 1 || effort.candidates == 0 || !is_worth_tuning(kernel)) return candidates[0];

  const std::string bucket = autotune_key(kernel, device, target);
  const std::string key = core::format("{} by {}", bucket, effort.name);
  Winners& winners = Winners::instance();
  const std::lock_guard lock(winners.mutex);
  std::optional<std::string> stored = winners.find(bucket + " by full");
  if (!stored) stored = winners.find(key);
  for (const schedule::Tiling& candidate : candidates) {
    if (to_string(candidate) == stored) return candidate;
  }
  if (stored || !may_tune) return candidates[0];

  const schedule::Tiling winner = Trial(kernel, device).fastest(candidates, target, effort);
  ++counters.kernels_tuned;
  core::log(core::LogLevel::info, "tuned {}: {}", key, to_string(winner));
  winners.store(key, to_string(winner));
  return winner;
}

SMELT_INLINE schedule::Tiling known_tiling(const fuse::Kernel& kernel, Device device, const schedule::Target& target) {
  return choose_tiling(kernel, device, target, false);
}

SMELT_INLINE schedule::Tiling tuned_tiling(const fuse::Kernel& kernel, Device device, const schedule::Target& target) {
  return choose_tiling(kernel, device, target, true);
}

}  // namespace smelt::runtime
