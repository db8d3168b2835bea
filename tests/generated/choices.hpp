// A generated program is a function of a few lists of small numbers. Zero is always the simplest choice, so a program
// shrinks by losing lists and by lowering numbers, whatever its operators are.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "support/seeds.hpp"

namespace generated {

using Extents = std::vector<std::int64_t>;

/// The numbers behind one step. Any that are missing count as zero.
using Numbers = std::vector<std::int64_t>;

struct Recipe {
  Numbers machine = {};
  Numbers start = {};
  std::vector<Numbers> steps = {};
  Numbers ending = {};
};

/// More than any step reads.
inline Numbers random_numbers(Draws& draws) {
  Numbers numbers(160);
  for (std::int64_t& number : numbers) number = draws.between(0, 1 << 30);
  return numbers;
}

class Choices {
 public:
  /// Starts to read `numbers`.
  void read(Numbers numbers) {
    numbers_ = std::move(numbers);
    next_ = 0;
  }

  /// The least numbers that make the same choices.
  Numbers made() const { return {numbers_.begin(), numbers_.begin() + next_}; }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    if (next_ == std::ssize(numbers_)) numbers_.push_back(0);
    return low + (numbers_[next_++] %= std::max<std::int64_t>(high - low + 1, 1));
  }

  bool one_in(std::int64_t count) { return between(1, count) == count; }
  bool coin() { return one_in(2); }

  template <class T = std::int64_t>
  T pick(const std::type_identity_t<std::vector<T>>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }

  /// The position of a weight, with a chance in proportion to it.
  std::size_t weighted(const Extents& weights) {
    std::int64_t left = between(0, std::accumulate(weights.begin(), weights.end(), std::int64_t{-1}));
    std::size_t position = 0;
    while (left >= weights[position]) left -= weights[position++];
    return position;
  }

  /// A size around the width of a vector, a warp or a tile.
  std::int64_t extent(std::int64_t most) {
    Extents sizes{1,  2,  3,  4,  5,   6,   7,   8,   9,   12,  15,  16,  17,   24,   31,   32,    33,    48,
                  63, 64, 65, 96, 127, 128, 129, 160, 255, 256, 257, 515, 1024, 1031, 4100, 16385, 33000, 66000};
    std::erase_if(sizes, [&](std::int64_t size) { return size > std::max<std::int64_t>(most, 1); });
    return pick(sizes);
  }

  Extents shuffled_axes(int rank) {
    Extents order(rank);
    std::iota(order.begin(), order.end(), 0);
    for (int axis = 1; axis < rank; ++axis) std::swap(order[axis], order[axis - between(0, axis)]);
    return order;
  }

  Extents several(int count, const Extents& options) {
    Extents values(count);
    for (std::int64_t& value : values) value = pick(options);
    return values;
  }

 private:
  Numbers numbers_;
  std::ptrdiff_t next_ = 0;
};

}  // namespace generated
