// Finds the fastest of some entrants from noisy timings. They take turns, so that a slow spell of the machine falls on
// all alike, and each is judged by its ratio to entrant 0 in the same round.
#pragma once

#include <algorithm>

#include "smelt/core/function_ref.hpp"
#include "smelt/core/sort.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::runtime {

class Race {
 public:
  /// With fewer rounds than this, no entrant is dropped and none beats entrant 0.
  static constexpr int fewest_to_judge = 2;
  /// With fewer rounds than this, only a wide lead counts.
  static constexpr int fewest_rounds = 5;

  explicit Race(std::size_t entrants) : times_(entrants) {}

  /// Times each entrant that has not fallen far behind.
  void run_round(core::FunctionRef<double(std::size_t)> time) {
    core::Vector<std::size_t> field;
    for (std::size_t entrant = 0; entrant < times_.size(); ++entrant) {
      if (is_in_contention(entrant)) field.push_back(entrant);
    }
    // The order alternates, since an entrant finds the caches as the one before left them.
    if (rounds_ % 2 == 1) std::reverse(field.begin(), field.end());
    for (const std::size_t entrant : field) times_[entrant].push_back(time(entrant));
    ++rounds_;
  }

  int rounds() const { return rounds_; }
  bool was_dropped(std::size_t entrant) const { return std::ssize(times_[entrant]) < rounds_; }

  bool is_decided() const {
    for (std::size_t entrant = 1; entrant < times_.size(); ++entrant) {
      if (is_in_contention(entrant)) return false;
    }
    return true;
  }

  /// 0 before the first round.
  double best_time(std::size_t entrant) const {
    return times_[entrant].empty() ? 0 : *std::min_element(times_[entrant].begin(), times_[entrant].end());
  }

  /// To displace entrant 0, another must be faster in three rounds of four, and by a margin in most and at its best.
  std::size_t winner() const {
    const double margin = rounds_ >= fewest_rounds ? 0.97 : 0.8;
    std::size_t winner = 0;
    double least = margin;
    for (std::size_t entrant = 1; entrant < times_.size() && rounds_ >= fewest_to_judge; ++entrant) {
      if (was_dropped(entrant)) continue;
      core::Vector<double> ratios;
      for (int round = 0; round < rounds_; ++round) ratios.push_back(times_[entrant][round] / times_[0][round]);
      core::sort_by(ratios, [](double ratio) { return ratio; });
      const double median = ratios[rounds_ / 2];
      if (median < least && ratios[3 * rounds_ / 4] < 1 && best_time(entrant) < margin * best_time(0)) {
        least = median;
        winner = entrant;
      }
    }
    return winner;
  }

  bool is_in_contention(std::size_t entrant) const {
    if (entrant == 0 || rounds_ < fewest_to_judge) return true;
    if (was_dropped(entrant)) return false;
    const double allowed = rounds_ < fewest_rounds ? 1.3 : 1.1;
    for (std::size_t other = 0; other < times_.size(); ++other) {
      if (best_time(entrant) > allowed * best_time(other)) return false;
    }
    return true;
  }

 private:
  core::Vector<core::Vector<double>> times_;
  int rounds_ = 0;
};

}  // namespace smelt::runtime
