#pragma once

#include "smelt/runtime/tune/excerpt.hpp"
#include "smelt/runtime/tune/kernel_key.hpp"
#include "smelt/runtime/tune/trial.hpp"
#include "smelt/runtime/tune/tuner.hpp"
#include "smelt/runtime/tune/tuning_store.hpp"

namespace smelt::runtime {

/// A kernel's candidates, and what is known of them.
class Choice {
 public:
  Choice(const fuse::Kernel& kernel, const target::Target& target)
      : kernel_(kernel), target_(target), configs_(schedule::candidates(kernel, target)) {}

  /// Whether a result may be stored for it that is to be used.
  bool is_open() const { return mode_ != TuneMode::off && is_worth_tuning(TuneMode::full); }

  /// Results are shared between sizes, so a stored winner may be none of this kernel's candidates. Then the default
  /// stands in for it.
  Tuning known() const {
    Tuning tuning = untried();
    if (is_open()) TuningStore::instance().recall(tuning);
    // This kernel would not wait for such a result, so it would run with it only if a larger one had come first.
    if (tuning.mode == TuneMode::quick && !is_worth_tuning(TuneMode::quick)) return untried();
    if (position_of_winner(tuning) == 0) tuning.winner = 0;
    return tuning;
  }

  const schedule::Config& config() const { return configs_[is_open() ? position_of_winner(known()) : 0]; }

  /// Whether its key must get a result before it runs.
  bool is_pending() const { return is_open() && is_worth_tuning(mode_) && known().mode < mode_; }

  /// What to time: the kernel, or a part of it. Empty if it is too large for the mode.
  std::optional<fuse::Kernel> subject() const {
    // A candidate that takes no statistics would seem faster for leaving them to a later kernel.
    fuse::Kernel alone = kernel_;
    alone.statistics = nullptr;
    return mode_ == TuneMode::full ? alone : brief_excerpt(alone, target_);
  }

  Tuning untried() const {
    Tuning tuning{autotune_key(kernel_, target_)};
    // Such a result has another default, and must not reach a run that did not ask for those kernels.
    if (target_.takes_unproven && std::ranges::any_of(configs_, schedule::is_unproven))
      tuning.key.traits.emplace_back("unproven");
    for (const schedule::Config& config : configs_) tuning.candidates.push_back({schedule::to_string(config)});
    return tuning;
  }

  /// A quick tuning stores a result whatever happens, since the key's kernels must keep the schedule with which they
  /// first ran. A full one may be asked for again. One thread tunes at a time, so that timings do not disturb each
  /// other and no key is tuned twice.
  void settle(std::optional<fuse::Kernel> timed, Device device) const {
    static auto* const mutex = new core::Mutex;
    const std::lock_guard lock(*mutex);
    if (!is_pending()) return;
    Tuning tuning = untried();
    tuning.mode = mode_;
    if (!timed || !run_trial(tuning, std::move(*timed), device)) {
      if (mode_ == TuneMode::full) return;
      tuning = known();
      tuning.mode = mode_;
    }
    TuningStore::instance().store(std::move(tuning));
  }

 private:
  /// How many of the candidates a mode tries. Only `full` tries unproven ones, which it checks against a proven one.
  std::size_t tried_by(TuneMode mode) const {
    if (mode == TuneMode::full || target_.takes_unproven) return configs_.size();
    return std::ranges::find_if(configs_, schedule::is_unproven) - configs_.begin();
  }

  bool run_trial(Tuning& tuning, fuse::Kernel timed, Device device) const {
    tuning.candidates.resize(tried_by(mode_));
    const auto lower = [&](const fuse::Kernel& kernel, std::size_t position) {
      return schedule::lower(kernel, target_, configs_[position]);
    };
    try {
      const bool has_compared = Trial(tuning, std::move(timed), device, target_, lower).run();
      ++counters.kernels_tuned;
      core::log(core::LogLevel::info, "{} {}", has_compared ? "tuned" : "had no time to tune", to_string(tuning));
      return true;
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      // There may be no memory to spare. Any other cause will stop the evaluation itself.
      core::log(core::LogLevel::info, "cannot tune {}: {}", to_string(tuning.key), error.what());
      return false;
    }
  }

  bool is_worth_tuning(TuneMode mode) const {
    const bool is_contraction = multiplies_tiles(kernel_);
    const double fewest_terms = mode == TuneMode::full ? 1 << 16
                                : is_contraction       ? 1 << (target_.is_gpu ? 23 : 24)
                                                       : 1 << 22;
    const bool runs_once = kernel_.result().is_constant;
    return kernel_.geometry != nullptr && tried_by(mode) > 1 && !runs_once &&
           (terms_of(kernel_) >= fewest_terms || schedule::variation_of(configs_[1]).streams);
  }

  /// Where the default won, each size keeps its own default.
  std::size_t position_of_winner(const Tuning& tuning) const {
    for (std::size_t position = 1; position < configs_.size() && tuning.winner > 0; ++position) {
      if (schedule::to_string(configs_[position]) == tuning.candidates[tuning.winner].schedule) return position;
    }
    return 0;
  }

  const fuse::Kernel& kernel_;
  const target::Target& target_;
  core::Vector<schedule::Config> configs_;
  TuneMode mode_ = tune_mode();
};

SMELT_INLINE schedule::Config known_config(const fuse::Kernel& kernel, const target::Target& target) {
  return Choice(kernel, target).config();
}

SMELT_INLINE std::optional<Tuning> known_tuning(const fuse::Kernel& kernel, const target::Target& target) {
  if (kernel.geometry == nullptr) return std::nullopt;
  return Choice(kernel, target).known();
}

SMELT_INLINE core::Vector<schedule::Config> tuned_configs(
    const core::Vector<fuse::Kernel>& kernels, Device device, const core::Vector<target::Target>& targets,
    const core::Vector<std::optional<schedule::Lowered>>& lowered) {
  core::Vector<std::unique_ptr<Choice>> choices;
  core::Vector<std::pair<const Choice*, fuse::Kernel>> timed;
  core::Vector<const Choice*> untimed;
  core::Vector<std::string> timed_keys;
  for (const fuse::Kernel& kernel : kernels) {
    choices.push_back(std::make_unique<Choice>(kernel, targets[choices.size()]));
    const Choice& choice = *choices.back();
    if (lowered[choices.size() - 1] || !choice.is_pending()) continue;
    std::string key = to_string(choice.untried().key);
    if (std::count(timed_keys.begin(), timed_keys.end(), key) > 0) continue;
    if (std::optional<fuse::Kernel> subject = choice.subject(); subject && can_compile()) {
      timed.emplace_back(&choice, std::move(*subject));
      timed_keys.push_back(std::move(key));
    } else {
      untimed.push_back(&choice);
    }
  }
  for (int done = 0, count = static_cast<int>(timed.size()); done < count; ++done) {
    auto& [choice, subject] = timed[done];
    report_progress({choice->untried(), false, done, count});
    choice->settle(std::move(subject), device);
    report_progress({choice->known(), true, done + 1, count});
  }
  for (const Choice* choice : untimed) choice->settle(std::nullopt, device);
  core::Vector<schedule::Config> configs;
  for (const auto& choice : choices) configs.push_back(choice->config());
  return configs;
}

}  // namespace smelt::runtime
