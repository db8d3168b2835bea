// Tests that draw their cases at random, the same ones in every run.
#pragma once

#include <numeric>
#include <random>
#include <smelt/core/settings.hpp>
#include <sstream>
#include <vector>

/// 0, 1 and so on, unless SMELT_TEST_SEEDS is "first count".
inline std::vector<int> test_seeds(int count) {
  int first = 0;
  if (const auto text = smelt::core::environment("SMELT_TEST_SEEDS")) std::istringstream(*text) >> first >> count;
  std::vector<int> seeds(count);
  std::iota(seeds.begin(), seeds.end(), first);
  return seeds;
}

class Draws {
 public:
  explicit Draws(int seed) : random_(seed) {}

  std::uint64_t bits() { return random_(); }
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % (high - low + 1));
  }
  bool coin() { return between(0, 1) == 1; }
  std::int64_t pick(const std::vector<std::int64_t>& options) { return options[between(0, std::ssize(options) - 1)]; }

  std::vector<std::int64_t> shuffled_axes(int rank) {
    std::vector<std::int64_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int axis = 1; axis < rank; ++axis) std::swap(order[axis], order[between(0, axis)]);
    return order;
  }

 private:
  std::mt19937_64 random_;
};
