// Tunes one kernel: compiles as many of its candidates as there is time for, checks them, and races them.
//
// Those that remain race briefly after each wave, so a wave that overruns costs none of what is known by then.
#pragma once

#include <algorithm>

#include "smelt/core/clock.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/stats.hpp"
#include "smelt/runtime/tune/race.hpp"
#include "smelt/runtime/tune/scratch.hpp"
#include "smelt/runtime/tune/tuning.hpp"

namespace smelt::runtime {

class Trial {
 public:
  /// Schedules the kernel by the candidate in some position.
  using Lowerer = core::FunctionRef<schedule::Lowered(const fuse::Kernel&, std::size_t)>;

  /// `tuning` has a mode and the candidates' names, and gets the results.
  Trial(Tuning& tuning, fuse::Kernel kernel, Device device, const target::Target& target, Lowerer lower)
      : tuning_(tuning), kernel_(std::move(kernel)), device_(device), target_(target), lower_(lower) {}

  /// False if the time ran out before any two candidates were compared.
  bool run() {
    tuning_.winner = 0;
    for (Wave wave = next_wave(); !wave.kernels.empty(); wave = next_wave()) {
      enter(wave);
      start_race();
    }
    continue_race(tuning_.mode == TuneMode::full ? 31 : 15);
    tuning_.seconds = core::now() - start_;
    const bool has_checked_all = next_ == tuning_.candidates.size() && checked_ == signatures_.size();
    return has_compared_ || (has_checked_all && entrants_.size() <= 1);
  }

 private:
  using Outcome = TuningCandidate::Outcome;

  struct Entrant {
    std::size_t position = 0;
    std::unique_ptr<Executable> executable = nullptr;
    std::optional<Executable::Stopwatch> stopwatch = std::nullopt;
  };

  /// Candidates that are compiled side by side, one to a thread.
  struct Wave {
    core::Vector<std::size_t> positions;
    core::Vector<schedule::Lowered> kernels;
    double longest = 0;  // in instructions
  };

  /// A compilation cannot be stopped, so `quick` aims below its quarter of a second. On a GPU it has a second, since
  /// the driver compiles each candidate again.
  double budget() const { return tuning_.mode == TuneMode::full ? 60 : device_.is_cpu() ? 0.22 : 0.7; }

  /// On a GPU two candidates are compared however long they take to compile, unless they take as long to run.
  bool owes_comparison() const { return device_.is_cuda() && !has_compared_ && checking_seconds_ < 2; }

  bool has_time_for(double seconds) const { return core::now() + seconds < start_ + budget(); }

  /// Measuring is cheap on a GPU, so what has been compiled is not wasted for want of that time.
  void grant_grace(double seconds) { grace_end_ = device_.is_cuda() ? core::now() + seconds : 0; }

  bool has_time_to_measure(double seconds) const { return has_time_for(seconds) || core::now() + seconds < grace_end_; }

  /// Whether there is time to compile and check so many more, and then to race them all.
  bool has_time_to_enter(std::size_t count, double instructions) const {
    const auto turns = static_cast<double>(Race::fewest_rounds * (entrants_.size() + count));
    return has_time_for(instructions * seconds_an_instruction_ + static_cast<double>(count) * checking_seconds_ +
                        turns * turn_seconds_);
  }

  bool lacks_entrants() const { return owes_comparison() && entrants_.size() < 2; }

  static double instructions_in(const schedule::Lowered& lowered) {
    constexpr double overhead = 200;
    double instructions = 0;
    for (const schedule::Launch& launch : lowered.launches) {
      instructions += overhead + static_cast<double>(launch.function.body.size());
    }
    return instructions;
  }

  /// Configs are bounds, and different ones may come to the same schedule.
  static std::string signature_of(const schedule::Lowered& lowered) {
    std::string signature;
    for (const schedule::Launch& launch : lowered.launches) {
      const ir::Function& function = launch.function;
      signature += core::format("{} {} {} {};", launch.summary, function.tasks, function.threads, function.body.size());
    }
    return signature;
  }

  Wave next_wave() {
    const std::size_t threads = backend::backend_of(Device::cpu()).description().processors;
    // A wave takes as long as its longest candidate, so one that is needed is filled.
    const bool is_needed = lacks_entrants();
    Wave wave;
    for (; next_ < tuning_.candidates.size() && wave.kernels.size() < threads; ++next_) {
      if (!is_needed && !has_time_for(0)) break;
      schedule::Lowered lowered = lower_(kernel_, next_);
      std::string signature = signature_of(lowered);
      if (std::count(signatures_.begin(), signatures_.end(), signature) > 0) continue;
      const double longest = std::max(wave.longest, instructions_in(lowered));
      if (!is_needed && !has_time_to_enter(wave.kernels.size() + 1, longest)) break;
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
    grant_grace(0.2);
    for (std::size_t i = 0; i < wave.kernels.size() && (lacks_entrants() || has_time_to_measure(checking_seconds_));
         ++i) {
      admit(wave.positions[i], std::move(wave.kernels[i]));
    }
    grant_grace(0.1);
  }

  void admit(std::size_t position, schedule::Lowered lowered) {
    ++checked_;
    TuningCandidate& candidate = tuning_.candidates[position];
    const bool mixes_neighbours = lowered.launches.back().mixes_neighbours;
    core::Vector<schedule::Lowered> kernels;
    kernels.push_back(std::move(lowered));
    Entrant entrant{position};
    try {
      entrant.executable = std::make_unique<Executable>(device_, target_, kernels, scratch_.pointers());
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
    if (position == 0 && has_time_to_measure(checking_seconds_)) gauge(*entrant.executable);
    entrant.stopwatch.emplace(scratch_.stopwatch(*entrant.executable, runs_));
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

  /// The newcomers join those that are still in contention. Without the time for that, the last race stands.
  void start_race() {
    const double seconds = Race::fewest_to_judge * static_cast<double>(entrants_.size()) * turn_seconds_;
    if (entrants_.size() == racing_ || entrants_.size() < 2) return;
    if (!owes_comparison() && !has_time_to_measure(has_compared_ ? seconds : 0)) return;
    core::Vector<Entrant> field;
    for (std::size_t entrant = 0; entrant < entrants_.size(); ++entrant) {
      if (entrant >= racing_ || race_.is_in_contention(entrant)) {
        field.push_back(std::move(entrants_[entrant]));
      } else {
        tuning_.candidates[entrants_[entrant].position].outcome = Outcome::dropped;
      }
    }
    entrants_ = std::move(field);
    racing_ = entrants_.size();
    race_ = Race(racing_);
    continue_race(Race::fewest_to_judge);
  }

  void continue_race(int most_rounds) {
    for (double round = 0; race_.rounds() < most_rounds && !race_.is_decided();) {
      // A race that has displaced another goes on until it can be judged.
      const bool is_owed = race_.rounds() < Race::fewest_to_judge && (has_compared_ || owes_comparison());
      if (!is_owed && !has_time_to_measure(round)) break;
      const double start = core::now();
      race_.run_round([&](std::size_t entrant) { return scratch_.time(*entrants_[entrant].stopwatch); });
      round = core::now() - start;
    }
    if (race_.rounds() == 0) return;
    has_compared_ |= race_.rounds() >= Race::fewest_to_judge;
    for (std::size_t entrant = 0; entrant < racing_; ++entrant) {
      TuningCandidate& candidate = tuning_.candidates[entrants_[entrant].position];
      candidate.outcome = race_.was_dropped(entrant) ? Outcome::dropped : Outcome::timed;
      candidate.seconds = race_.best_time(entrant);
    }
    tuning_.winner = entrants_[race_.winner()].position;
  }

  const double start_ = core::now();
  Tuning& tuning_;
  fuse::Kernel kernel_;
  Device device_;
  const target::Target& target_;
  Lowerer lower_;
  Scratch scratch_{kernel_, device_};
  std::size_t next_ = 0;  // among the candidates
  std::size_t checked_ = 0;
  core::Vector<std::string> signatures_;
  core::Vector<Entrant> entrants_;
  Race race_{0};
  std::size_t racing_ = 0;  // the first so many entrants
  bool has_compared_ = false;
  double grace_end_ = 0;
  int runs_ = 1;  // in a turn

  // Guesses, until they have been measured.
  double seconds_an_instruction_ = device_.is_cpu() ? 4e-5 : 1e-4;
  double checking_seconds_ = 4e-3;
  double turn_seconds_ = 2e-3;
};

}  // namespace smelt::runtime
