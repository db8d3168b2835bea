// Tunes one kernel: compiles as many of its candidates as there is time for, checks them, and races them.
#pragma once

#include <algorithm>

#include "smelt/core/clock.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/runtime/kernel_cache.hpp"
#include "smelt/runtime/race.hpp"
#include "smelt/runtime/scratch.hpp"
#include "smelt/runtime/stats.hpp"
#include "smelt/runtime/tuning.hpp"

namespace smelt::runtime {

class Trial {
 public:
  /// Schedules the kernel by the candidate in some position.
  using Lowerer = core::FunctionRef<schedule::Lowered(const fuse::Kernel&, std::size_t)>;

  /// `tuning` has a mode and the candidates' names, and gets the results.
  Trial(Tuning& tuning, fuse::Kernel kernel, Device device, const schedule::Target& target, Lowerer lower)
      : tuning_(tuning), kernel_(std::move(kernel)), device_(device), target_(target), lower_(lower) {}

  /// False if the time ran out before any two candidates were compared.
  bool run() {
    for (Wave wave = next_wave(); !wave.kernels.empty(); wave = next_wave()) enter(wave);
    Race race(entrants_.size());
    core::Vector<Executable::Stopwatch> stopwatches;
    for (const Entrant& entrant : entrants_) stopwatches.push_back(scratch_.stopwatch(*entrant.executable, runs_));
    const int most_rounds = tuning_.mode == TuneMode::full ? 31 : 15;
    for (double round = 0; race.rounds() < most_rounds && !race.is_decided() && has_time_for(round);) {
      const double start = core::now();
      race.run_round([&](std::size_t entrant) { return scratch_.time(stopwatches[entrant]); });
      round = core::now() - start;
    }
    for (std::size_t entrant = 0; entrant < entrants_.size() && race.rounds() > 0; ++entrant) {
      TuningCandidate& candidate = tuning_.candidates[entrants_[entrant].position];
      candidate.outcome = race.was_dropped(entrant) ? Outcome::dropped : Outcome::timed;
      candidate.seconds = race.best_time(entrant);
    }
    tuning_.winner = entrants_.empty() ? 0 : entrants_[race.winner()].position;
    tuning_.seconds = core::now() - start_;
    const bool has_checked_all = next_ == tuning_.candidates.size() && checked_ == signatures_.size();
    return race.rounds() >= Race::fewest_to_judge || (has_checked_all && race.is_decided());
  }

 private:
  using Outcome = TuningCandidate::Outcome;

  struct Entrant {
    std::size_t position = 0;
    std::unique_ptr<Executable> executable = nullptr;
  };

  /// Candidates that are compiled side by side, one to a thread.
  struct Wave {
    core::Vector<std::size_t> positions;
    core::Vector<schedule::Lowered> kernels;
    double longest = 0;  // in instructions
  };

  /// A compilation cannot be stopped, so `quick` aims below its quarter of a second.
  bool has_time_for(double seconds) const {
    return core::now() + seconds < start_ + (tuning_.mode == TuneMode::full ? 60 : 0.22);
  }

  /// Whether there is time to compile and check so many more, and then to race them all.
  bool has_time_to_enter(std::size_t count, double instructions) const {
    const auto turns = static_cast<double>(Race::fewest_rounds * (entrants_.size() + count));
    return has_time_for(instructions * seconds_an_instruction_ + static_cast<double>(count) * checking_seconds_ +
                        turns * turn_seconds_);
  }

  static double instructions_in(const schedule::Lowered& lowered) {
    constexpr double overhead = 200;
    double instructions = 0;
    for (const schedule::Launch& launch : lowered.launches) {
      instructions += overhead + static_cast<double>(launch.function.body.size());
    }
    return instructions;
  }

  /// Tilings are bounds, and different ones may come to the same schedule.
  static std::string signature_of(const schedule::Lowered& lowered) {
    std::string signature;
    for (const schedule::Launch& launch : lowered.launches) {
      const schedule::Function& function = launch.function;
      signature += core::format("{} {} {} {};", launch.summary, function.tasks, function.threads, function.body.size());
    }
    return signature;
  }

  Wave next_wave() {
    const std::size_t threads = backend::backend_of(Device::cpu()).description().processors;
    Wave wave;
    for (; next_ < tuning_.candidates.size() && wave.kernels.size() < threads && has_time_for(0); ++next_) {
      schedule::Lowered lowered = lower_(kernel_, next_);
      std::string signature = signature_of(lowered);
      if (std::count(signatures_.begin(), signatures_.end(), signature) > 0) continue;
      const double longest = std::max(wave.longest, instructions_in(lowered));
      if (!has_time_to_enter(wave.kernels.size() + 1, longest)) break;
      signatures_.push_back(std::move(signature));
      wave.positions.push_back(next_);
      wave.kernels.push_back(std::move(lowered));
      wave.longest = longest;
    }
    return wave;
  }

  void enter(Wave& wave) {
    const double start = core::now();
    core::Vector<std::shared_ptr<Code>> held;
    try {
      held = load_code(functions_of(wave.kernels), device_, target_);
    } catch (const Error& error) {
      core::log(core::LogLevel::debug, "loading the candidates one by one, after: {}", error.what());
    }
    // Code that was cached says nothing of how fast this machine compiles, so the estimate only rises.
    seconds_an_instruction_ = std::max(seconds_an_instruction_, (core::now() - start) / wave.longest);
    for (std::size_t i = 0; i < wave.kernels.size() && has_time_for(checking_seconds_); ++i) {
      admit(wave.positions[i], std::move(wave.kernels[i]));
    }
  }

  void admit(std::size_t position, schedule::Lowered lowered) {
    ++checked_;
    TuningCandidate& candidate = tuning_.candidates[position];
    const bool mixes_neighbours = lowered.launches.back().mixes_neighbours;
    core::Vector<schedule::Lowered> kernels;
    kernels.push_back(std::move(lowered));
    Entrant entrant{position};
    try {
      entrant.executable = std::make_unique<Executable>(device_, kernels, scratch_.pointers());
    } catch (const Error& error) {
      if (position == 0) throw;
      candidate.outcome = Outcome::failed;
      return core::log(core::LogLevel::info, "cannot try {}: {}", candidate.schedule, error.what());
    }
    const double start = core::now();
    if (!scratch_.check(*entrant.executable, mixes_neighbours)) {
      candidate.outcome = Outcome::rejected;
      ++counters.candidates_rejected;
      return core::log(core::LogLevel::info, "rejected {}, whose output differs from the default's, for {}",
                       candidate.schedule, to_string(tuning_.key));
    }
    checking_seconds_ = core::now() - start;
    if (position == 0 && has_time_for(checking_seconds_)) gauge(*entrant.executable);
    entrants_.push_back(std::move(entrant));
  }

  /// A short kernel runs several times in each turn, so that the clock's own noise is small beside it.
  void gauge(const Executable& executable) {
    constexpr double shortest_turn = 3e-4;
    constexpr double most_runs = 32;
    Executable::Stopwatch stopwatch = scratch_.stopwatch(executable, 1);
    const double start = core::now();
    const double on_device = scratch_.time(stopwatch);
    const double seconds = std::min(device_.is_cpu() ? core::now() - start : on_device, checking_seconds_);
    runs_ = static_cast<int>(std::clamp(shortest_turn / seconds, 1.0, most_runs));
    turn_seconds_ = runs_ * seconds;
  }

  const double start_ = core::now();
  Tuning& tuning_;
  fuse::Kernel kernel_;
  Device device_;
  const schedule::Target& target_;
  Lowerer lower_;
  Scratch scratch_{kernel_, device_};
  std::size_t next_ = 0;  // among the candidates
  std::size_t checked_ = 0;
  core::Vector<std::string> signatures_;
  core::Vector<Entrant> entrants_;
  int runs_ = 1;  // in a turn

  // Guesses, until they have been measured.
  double seconds_an_instruction_ = 4e-5;
  double checking_seconds_ = 4e-3;
  double turn_seconds_ = 2e-3;
};

}  // namespace smelt::runtime
