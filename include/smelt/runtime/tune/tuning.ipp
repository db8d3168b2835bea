#pragma once

#include <atomic>
#include <bit>

#include "smelt/core/mutex.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/runtime/tune/tuning.hpp"

namespace smelt {
namespace runtime {

// Each is negative until it has been set, or read from its variable.
inline std::atomic<int> chosen_tune_mode = -1;
inline std::atomic<int> chosen_anchoring = -1;

inline int setting_or(std::atomic<int>& setting, int (*from_environment)()) {
  if (int unset = -1; setting == unset) setting.compare_exchange_strong(unset, from_environment());
  return setting;
}

inline int tune_mode_in_environment() {
  const std::string name = core::environment("SMELT_TUNE").value_or("quick");
  for (const TuneMode mode : {TuneMode::off, TuneMode::quick, TuneMode::full}) {
    if (name == to_string(mode)) return static_cast<int>(mode);
  }
  core::fail("SMELT_TUNE is '{}', but must be off, quick or full", name);
}

inline bool is_anchoring(int steps) { return steps >= 0 && std::popcount(static_cast<unsigned>(steps)) <= 1; }

inline int anchoring_in_environment() {
  const std::string text = core::environment("SMELT_TUNE_ANCHORING").value_or("1");
  const int steps = text == "off" ? 0 : core::parse_count(text).value_or(-1);
  if (!is_anchoring(steps)) core::fail("SMELT_TUNE_ANCHORING is '{}', but must be off or a power of two", text);
  return steps;
}

struct SharedListener {
  static SharedListener& instance() {
    static auto* const shared = new SharedListener;
    return *shared;
  }

  core::Mutex mutex;
  std::shared_ptr<TuningListener> listener;
};

SMELT_INLINE void set_tuning_listener(std::shared_ptr<TuningListener> listener) {
  const std::lock_guard lock(SharedListener::instance().mutex);
  SharedListener::instance().listener.swap(listener);
}

SMELT_INLINE void report_progress(const TuningProgress& progress) {
  std::shared_ptr<TuningListener> listener;
  {
    const std::lock_guard lock(SharedListener::instance().mutex);
    listener = SharedListener::instance().listener;
  }
  if (listener != nullptr) listener->hear(progress);
}

}  // namespace runtime

SMELT_INLINE void set_tune_mode(TuneMode mode) {
  if (mode > TuneMode::full) core::fail("set_tune_mode: {} is not a TuneMode", static_cast<int>(mode));
  runtime::chosen_tune_mode = static_cast<int>(mode);
}

SMELT_INLINE TuneMode tune_mode() {
  return static_cast<TuneMode>(runtime::setting_or(runtime::chosen_tune_mode, runtime::tune_mode_in_environment));
}

SMELT_INLINE void set_anchoring(int steps) {
  if (!runtime::is_anchoring(steps)) core::fail("set_anchoring: {} is neither 0 nor a power of two", steps);
  runtime::chosen_anchoring = steps;
}

SMELT_INLINE int anchoring() {
  return runtime::setting_or(runtime::chosen_anchoring, runtime::anchoring_in_environment);
}

SMELT_INLINE std::string to_string(TuneMode mode) {
  constexpr const char* names[] = {"off", "quick", "full"};
  return names[static_cast<int>(mode)];
}

SMELT_INLINE std::string to_string(TuningCandidate::Outcome outcome) {
  constexpr const char* names[] = {"untried", "timed", "dropped", "rejected", "failed"};
  return names[static_cast<int>(outcome)];
}

SMELT_INLINE std::string to_string(const Tuning& tuning) {
  std::string text = "key: " + to_string(tuning.key);
  if (tuning.candidates.size() < 2) return text;
  if (tuning.mode == TuneMode::off) {
    text += "\nnot tuned; the candidates are:";
  } else {
    text += core::format("\n{} tuning took {:.0f} ms:", to_string(tuning.mode), 1e3 * tuning.seconds);
  }
  for (std::size_t i = 0; i < tuning.candidates.size(); ++i) {
    const auto& [schedule, outcome, seconds] = tuning.candidates[i];
    text += core::format("\n{} {}", i == tuning.winner ? "*" : " ", schedule);
    if (seconds > 0) text += core::format(", {:.3f} ms", 1e3 * seconds);
    if (tuning.mode != TuneMode::off && outcome != TuningCandidate::Outcome::timed) text += ", " + to_string(outcome);
  }
  return text;
}

}  // namespace smelt
