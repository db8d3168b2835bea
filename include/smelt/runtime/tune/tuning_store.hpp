// Tuning results, in memory and on disk. docs/tuning.md describes the format, which later releases must open.
#pragma once

#include <unordered_map>

#include "smelt/core/mutex.hpp"
#include "smelt/core/text.hpp"
#include "smelt/runtime/cache/disk_cache.hpp"
#include "smelt/runtime/cache/disk_space.hpp"
#include "smelt/runtime/cache/settings.hpp"
#include "smelt/runtime/tune/tuning.hpp"

namespace smelt::runtime {

inline constexpr std::string_view tuning_header = "smelt-tuning 1";

inline std::string encode_tuning(const Tuning& tuning) {
  const auto nanoseconds = [](double seconds) { return static_cast<std::int64_t>(1e9 * seconds); };
  std::string text = core::format("{}\nmode {}\nspent {}\nwinner {}\n", tuning_header, to_string(tuning.mode),
                                  nanoseconds(tuning.seconds), tuning.winner);
  for (const auto& [schedule, outcome, seconds] : tuning.candidates) {
    text += core::format("candidate {} {} {}\n", to_string(outcome), nanoseconds(seconds), schedule);
  }
  return text;
}

/// Fills in all but the key, or leaves `tuning` alone if the text is no result. It skips lines that it does not know.
inline bool decode_tuning(std::string_view text, Tuning& tuning) {
  using Outcome = TuningCandidate::Outcome;
  const auto seconds = [](std::string_view word) {
    return 1e-9 * static_cast<double>(core::parse_integer(word).value_or(0));
  };
  if (core::take_until(text, "\n") != tuning_header) return false;
  Tuning read{tuning.key};
  while (!text.empty()) {
    std::string_view line = core::take_until(text, "\n");
    const std::string_view name = core::take_until(line, " ");
    if (name == "mode") read.mode = line == "full" ? TuneMode::full : TuneMode::quick;
    if (name == "spent") read.seconds = seconds(line);
    if (name == "winner") read.winner = core::parse_integer(line).value_or(-1);
    if (name != "candidate") continue;
    TuningCandidate& candidate = read.candidates.emplace_back();
    const std::string_view word = core::take_until(line, " ");
    for (const Outcome outcome : {Outcome::timed, Outcome::dropped, Outcome::rejected, Outcome::failed}) {
      if (word == to_string(outcome)) candidate.outcome = outcome;
    }
    candidate.seconds = seconds(core::take_until(line, " "));
    candidate.schedule = line;
  }
  if (read.mode == TuneMode::off || read.winner >= read.candidates.size()) return false;
  tuning = std::move(read);
  return true;
}

class TuningStore {
 public:
  static TuningStore& instance() {
    static auto* const store = new TuningStore;
    return *store;
  }

  /// Replaces `tuning` by the result under its key, if there is one.
  void recall(Tuning& tuning) {
    const std::string key = to_string(tuning.key);
    const std::lock_guard lock(mutex_);
    if (const auto known = known_.find(in_epoch(key)); known != known_.end()) {
      decode_tuning(known->second, tuning);
    } else if (const auto stored = disk_.find(key); stored && decode_tuning(*stored, tuning)) {
      remember(key, *stored);
    }
  }

  /// The first result of a mode stands, so that all processes agree on it. One that a cache cannot take gives way to
  /// what the next process will use.
  void store(Tuning tuning) {
    const std::string key = to_string(tuning.key);
    Tuning standing{tuning.key};
    const auto stands = [&](std::string_view text) {
      return decode_tuning(text, standing) && standing.mode >= tuning.mode;
    };
    const std::lock_guard lock(mutex_);
    std::optional<std::string> value = disk_.store_unless(key, encode_tuning(tuning), stands);
    if (!value && disk_.is_in_use()) {
      if (standing.mode != TuneMode::off) tuning.candidates = standing.candidates;
      tuning.winner = standing.winner;
    }
    remember(key, value.value_or(encode_tuning(tuning)));
  }

 private:
  static std::string in_epoch(const std::string& key) { return core::format("{} {}", cache_epoch(), key); }

  void remember(const std::string& key, const std::string& value) {
    constexpr std::size_t most_entries = 1 << 14;
    if (known_.size() >= most_entries) known_.clear();
    known_[in_epoch(key)] = value;
  }

  core::Mutex mutex_;
  std::unordered_map<std::string, std::string> known_;
  DiskCache disk_ = DiskCache::shelf(tuning_shelf);
};

}  // namespace smelt::runtime
