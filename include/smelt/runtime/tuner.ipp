#pragma once

#include "smelt/runtime/excerpt.hpp"
#include "smelt/runtime/kernel_key.hpp"
#include "smelt/runtime/trial.hpp"
#include "smelt/runtime/tuner.hpp"
#include "smelt/runtime/tuning_store.hpp"

namespace smelt::runtime {

/// A kernel's candidates, and what is known of them.
class Choice {
 public:
  Choice(const fuse::Kernel& kernel, const schedule::Target& target)
      : kernel_(kernel), target_(target), tilings_(schedule::candidates(kernel, target)) {}

  /// Whether a result may be stored for it that is to be used.
  bool is_open() const { return mode_ != TuneMode::off && is_worth_tuning(TuneMode::full); }

  /// Results are shared between sizes, so a stored winner may be none of this kernel's candidates. Then the default
  /// stands in for it.
  Tuning known() const {
    Tuning tuning = untried();
    if (is_open()) TuningStore::instance().recall(tuning);
    if (position_of_winner(tuning) == 0) tuning.winner = 0;
    return tuning;
  }

  const schedule::Tiling& tiling() const { return tilings_[is_open() ? position_of_winner(known()) : 0]; }

  /// What to time: the kernel, or a part of it. Empty if it needs no tuning, or is too large for the mode.
  std::optional<fuse::Kernel> subject() const {
    if (!is_open() || !is_worth_tuning(mode_) || known().mode >= mode_) return std::nullopt;
    return mode_ == TuneMode::full ? kernel_ : brief_excerpt(kernel_, target_);
  }

  Tuning untried() const {
    Tuning tuning{autotune_key(kernel_, target_)};
    for (const schedule::Tiling& tiling : tilings_) tuning.candidates.push_back({to_string(tiling)});
    return tuning;
  }

  /// One thread tunes at a time, so that timings do not disturb each other and no key is tuned twice.
  void tune(Tuning& tuning, Device device) const {
    static auto* const mutex = new core::Mutex;
    const std::lock_guard lock(*mutex);
    std::optional<fuse::Kernel> timed = subject();
    if (!timed) {
      tuning = known();
      return;
    }
    const auto lower = [&](const fuse::Kernel& kernel, std::size_t position) {
      return schedule::lower(kernel, target_, tilings_[position]);
    };
    tuning.mode = mode_;
    bool is_conclusive = false;
    try {
      is_conclusive = Trial(tuning, std::move(*timed), device, target_, lower).run();
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      // There may be no memory to spare. Any other cause will stop the evaluation itself.
      tuning = untried();
      return core::log(core::LogLevel::info, "cannot tune {}: {}", to_string(tuning.key), error.what());
    }
    ++counters.kernels_tuned;
    core::log(core::LogLevel::info, "tuned {}", to_string(tuning));
    TuningStore::instance().store(tuning, is_conclusive);
  }

 private:
  bool is_worth_tuning(TuneMode mode) const {
    const bool is_contraction = kernel_.family == fuse::Family::contraction;
    const double fewest_terms = mode == TuneMode::full ? 1 << 16
                                : is_contraction       ? 1 << (target_.is_gpu ? 23 : 24)
                                                       : 1 << 22;
    const bool runs_once = kernel_.result().is_constant;
    return kernel_.geometry != nullptr && tilings_.size() > 1 && !runs_once &&
           (terms_of(kernel_) >= fewest_terms || tilings_[1].streams);
  }

  /// Where the default won, each size keeps its own default.
  std::size_t position_of_winner(const Tuning& tuning) const {
    for (std::size_t position = 1; position < tilings_.size() && tuning.winner > 0; ++position) {
      if (to_string(tilings_[position]) == tuning.candidates[tuning.winner].schedule) return position;
    }
    return 0;
  }

  const fuse::Kernel& kernel_;
  const schedule::Target& target_;
  core::Vector<schedule::Tiling> tilings_;
  TuneMode mode_ = tune_mode();
};

SMELT_INLINE schedule::Tiling known_tiling(const fuse::Kernel& kernel, const schedule::Target& target) {
  return Choice(kernel, target).tiling();
}

SMELT_INLINE std::optional<Tuning> known_tuning(const fuse::Kernel& kernel, const schedule::Target& target) {
  if (kernel.geometry == nullptr) return std::nullopt;
  return Choice(kernel, target).known();
}

SMELT_INLINE core::Vector<schedule::Tiling> tuned_tilings(
    const core::Vector<fuse::Kernel>& kernels, Device device, const core::Vector<schedule::Target>& targets,
    const core::Vector<std::optional<schedule::Lowered>>& lowered) {
  core::Vector<std::unique_ptr<Choice>> choices;
  core::Vector<int> pending;
  core::Vector<std::string> pending_keys;
  for (const fuse::Kernel& kernel : kernels) {
    choices.push_back(std::make_unique<Choice>(kernel, targets[choices.size()]));
    if (lowered[choices.size() - 1] || !choices.back()->subject() || !can_compile()) continue;
    std::string key = to_string(choices.back()->untried().key);
    if (std::count(pending_keys.begin(), pending_keys.end(), key) > 0) continue;
    pending.push_back(static_cast<int>(choices.size()) - 1);
    pending_keys.push_back(std::move(key));
  }
  for (int done = 0, count = static_cast<int>(pending.size()); done < count; ++done) {
    const Choice& choice = *choices[pending[done]];
    Tuning tuning = choice.untried();
    report_progress({tuning, false, done, count});
    choice.tune(tuning, device);
    report_progress({tuning, true, done + 1, count});
  }
  core::Vector<schedule::Tiling> tilings;
  for (const auto& choice : choices) tilings.push_back(choice->tiling());
  return tilings;
}

}  // namespace smelt::runtime
