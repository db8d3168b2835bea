// The tuner's settings and its reports. See docs/tuning.md.
#pragma once

#include <concepts>
#include <memory>

#include "smelt/runtime/tune/autotune_key.hpp"

namespace smelt {

enum class TuneMode : std::uint8_t { off, quick, full };

std::string to_string(TuneMode mode);

/// Overrides SMELT_TUNE, in all threads, for expressions that are evaluated and plans that are compiled from then on.
void set_tune_mode(TuneMode mode);
TuneMode tune_mode();

/// Overrides SMELT_TUNE_ANCHORING likewise. Keys round sizes up to one of `steps` values in each doubling: 1 gives
/// powers of two, 2 gives 2, 3, 4, 6, 8, 12 and so on. It must be a power of two, or 0 for exact sizes.
void set_anchoring(int steps);
int anchoring();

/// One schedule that a kernel could have.
struct TuningCandidate {
  enum class Outcome : std::uint8_t {
    untried,   ///< There was no time for it, or it makes the same code as an earlier one.
    timed,     ///< It was timed to the end.
    dropped,   ///< It was clearly slower than another.
    rejected,  ///< Its output differed from the default's: a bug in Smelt, or Winograd's rounding magnified.
    failed,    ///< It could not be compiled or loaded.
  };

  std::string schedule = {};
  Outcome outcome = Outcome::untried;
  double seconds = 0;  ///< Of its fastest run.
};

std::string to_string(TuningCandidate::Outcome outcome);

/// What is known under one key.
struct Tuning {
  AutotuneKey key = {};
  TuneMode mode = TuneMode::off;                 ///< That in which the candidates were timed; `off` if they were not.
  std::vector<TuningCandidate> candidates = {};  ///< The default, and then the others, likeliest first.
  std::size_t winner = 0;                        ///< Among the candidates.
  double seconds = 0;                            ///< Spent on finding it, compiling included.
};

std::string to_string(const Tuning& tuning);

/// Reported twice for each key that is tuned: at the start, and with the result.
struct TuningProgress {
  const Tuning& tuning;
  bool is_finished = false;
  int keys_done = 0;  ///< Of those that this expression or plan needs.
  int keys_in_all = 0;
};

namespace runtime {

struct TuningListener {
  virtual ~TuningListener() = default;
  virtual void hear(const TuningProgress& progress) = 0;
};

void set_tuning_listener(std::shared_ptr<TuningListener> listener);
void report_progress(const TuningProgress& progress);

}  // namespace runtime

/// Has `callback(progress)` called, in place of any earlier one, on whichever thread tunes. It may use Smelt. If it
/// throws, so does the evaluation, and the keys that are done stay stored.
template <std::invocable<const TuningProgress&> Callback>
void on_tuning(Callback callback) {
  struct Listener final : runtime::TuningListener {
    explicit Listener(Callback given) : call(std::move(given)) {}
    void hear(const TuningProgress& progress) override { call(progress); }
    Callback call;
  };
  runtime::set_tuning_listener(std::make_shared<Listener>(std::move(callback)));
}

/// Removes the callback.
inline void on_tuning(std::nullptr_t) { runtime::set_tuning_listener(nullptr); }

}  // namespace smelt

template <>
struct fmt::formatter<smelt::TuneMode> : smelt::core::ToStringFormatter {};
template <>
struct fmt::formatter<smelt::TuningCandidate::Outcome> : smelt::core::ToStringFormatter {};
template <>
struct fmt::formatter<smelt::Tuning> : smelt::core::ToStringFormatter {};

#ifndef SMELT_COMPILED
#include "smelt/runtime/tune/tuning.ipp"
#endif
