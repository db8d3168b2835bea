// Which elements of a matrix each thread holds in its registers.
//
// As in CuTe, a thread's number and a value's number are each read as digits, the fastest first, and each digit moves
// along one axis of the matrix. The accumulators of `mma.sync.m16n8k16`, for one:
//
//   threads: 4 across by 2, 8 down by 1      values: 2 across by 1, 2 down by 8
//
// So value 3 of thread 5 is in row 1 + 8 and column 2 + 1.
#pragma once

#include <array>

namespace smelt::target {

/// One digit.
struct Mode {
  int size = 1;
  int row_step = 0;
  int column_step = 0;
};

constexpr Mode down(int size, int step) { return {size, step, 0}; }
constexpr Mode across(int size, int step) { return {size, 0, step}; }

template <class Integer>
struct Coordinate {
  Integer row = 0;
  Integer column = 0;
};

/// The accumulators are M by N. Both operands have K across: A is M by K, and B is N by K.
struct FragmentLayout {
  std::array<Mode, 3> threads = {};
  std::array<Mode, 5> values = {};

  constexpr int thread_count() const { return size_of(threads); }
  constexpr int value_count() const { return size_of(values); }

  /// So many values in a row are neighbours in a row of the matrix.
  constexpr int run() const { return values[0].column_step == 1 ? values[0].size : 1; }

  /// The layout of several such fragments, whose values follow each other.
  constexpr FragmentLayout repeated(Mode mode) const {
    FragmentLayout whole = *this;
    auto spare = whole.values.begin();
    while (spare->size > 1) ++spare;
    *spare = mode;
    return whole;
  }

  /// For plain integers, or for the indices of a schedule.
  template <class Integer>
  constexpr Coordinate<Integer> at(const Integer& thread, const Integer& value) const {
    Coordinate<Integer> place;
    move(place, threads, thread);
    move(place, values, value);
    return place;
  }

 private:
  static constexpr int size_of(const auto& modes) {
    int size = 1;
    for (const Mode& mode : modes) size *= mode.size;
    return size;
  }

  template <class Integer>
  static constexpr void move(Coordinate<Integer>& place, const auto& modes, const Integer& number) {
    int finer = 1;
    for (const Mode& mode : modes) {
      if (mode.size == 1) continue;
      const Integer digit = number / finer % mode.size;
      place = {place.row + digit * mode.row_step, place.column + digit * mode.column_step};
      finer *= mode.size;
    }
  }
};

}  // namespace smelt::target
