// A merge sort as gathers. Each element becomes an i64 with its order in the high half and its position in the low
// one, so no two are equal and the sort is stable. Short runs are sorted by counting. Then each pass merges pairs of
// runs, and each of its results finds its own source by a binary search: O(n log^2 n) work, all of it parallel.
#pragma once

#include <algorithm>

#include "smelt/graph/indexing.hpp"
#include "smelt/graph/runs.hpp"

namespace smelt::graph {

/// Integers of 32 or 64 bits that are ordered as `x` is.
inline Value sort_keys(Value x) {
  const DType dtype = size_of(x.dtype()) == 8 ? DType::i64 : DType::i32;
  if (!core::is_float(x.dtype())) return cast(x, dtype);
  const Value number = widen(x);
  const Value bits = bits_of(number);
  const Value highest = literal(x.graph(), dtype, core::Number::highest(dtype));
  // Negating the magnitude also makes the two zeros equal.
  return where(map(MapOp::not_equal, number, number), highest, where(bits < 0, -(bits & highest), bits));
}

/// Sorts each `run` of elements, and keeps the first `kept` of it.
inline Value sort_runs(Value items, int axis, std::int64_t run, std::int64_t kept) {
  const std::int64_t length = items.shape()[axis];
  const Variable step{items.rank(), run};
  const Value neighbours =
      read_runs(items, axis, length, run, Variable{axis, length} / run * run + step, core::Number::highest(DType::i64));
  const Value ranks = fold_runs(MapOp::add, cast(neighbours < unsqueeze(items, -1), DType::i32));

  const Variable place{axis, length / run * kept + std::min(length % run, kept)};
  const Index source = place / kept * run + step;
  const Value their_ranks = read_runs(ranks, axis, place.extent, run, source, {0, -1});
  const Value wanted = cast(iota(items.graph(), their_ranks.shape(), place % kept), DType::i32);
  const Value candidates = read_runs(items, axis, place.extent, run, source, {});
  return fold_runs(MapOp::add, where(map(MapOp::equal, their_ranks, wanted), candidates, 0));
}

/// Merges each pair of sorted runs, and keeps the first `kept` of it.
inline Value merge_runs(Value items, int axis, std::int64_t run, std::int64_t kept) {
  const std::int64_t length = items.shape()[axis];
  const Variable place{axis, length / (2 * run) * kept + std::min(length % (2 * run), kept)};
  const Shape shape = with_extent(items.shape(), axis, place.extent);
  // Of the items' whole shape, so that all of the search stays in one kernel.
  const auto number = [&](const Index& index) {
    return broadcast_to(cast(iota(items.graph(), shape, index), DType::i32), shape);
  };
  const auto item = [&](Value position) { return gather(items, axis, position, OutOfRange::zero); };

  const Index first = place / kept * (2 * run);
  const Index before = place % kept;
  const Index left_end = min(first + run, length);
  const Index right_end = min(first + 2 * run, length);
  // The results before this one use up the left run as far as `left`, and the right one as far as `both - left`.
  const Value both = number(first + left_end + before);
  const Value limit = number(min(first + before, left_end));
  Value left = number(first + max(0, before - (right_end - left_end)));
  for (auto step = std::bit_floor<std::uint64_t>(std::min({run, length - run, kept - 1})); step > 0; step /= 2) {
    const Value further = minimum(left + static_cast<double>(step), limit);
    left = where(item(further - 1) < item(both - further), further, left);
  }
  const Value none = literal(items.graph(), DType::i64, core::Number::highest(DType::i64));
  return minimum(where(left < number(left_end), item(left), none),
                 where(both - left < number(right_end), item(both - left), none));
}

inline Value as_items(Value keys, Value positions) { return (cast(keys, DType::i64) << 32) | positions; }

/// The positions in the `count` least of `items`, in order.
inline Value least_of(Value items, int axis, std::int64_t count) {
  constexpr std::int64_t usual_run = 32;
  const std::int64_t length = items.shape()[axis];
  const std::int64_t most_kept = core::round_up_to_power_of_two(count);
  const std::int64_t first_run = length <= 2 * usual_run ? length : usual_run;
  std::int64_t run = std::min(first_run, most_kept);
  items = sort_runs(items, axis, first_run, run);
  while (run < items.shape()[axis]) {
    const std::int64_t kept = std::min(2 * run, most_kept);
    items = merge_runs(items, axis, std::exchange(run, kept), kept);
  }
  return read_along(items, axis, count, Variable{axis, count}) & UINT32_MAX;
}

/// The first `count` positions in the order of i32 keys. Where they are few, the row is dealt into piles, and only the
/// `count` piles with the least minima are sorted, since no other can hold a result.
inline Value order_of(Value keys, int axis, std::int64_t count) {
  constexpr std::int64_t least_pile = 8;
  Graph& graph = keys.graph();
  const std::int64_t length = keys.shape()[axis];
  const Value items = as_items(keys, iota(graph, keys.shape(), Variable{axis, length}));
  std::int64_t size = 1;
  while (4 * size * size * count <= length) size *= 2;
  if (size < least_pile) return least_of(items, axis, count);

  const Variable pile{axis, core::ceil_div(length, size)};
  const Value piles = read_runs(items, axis, pile.extent, size, Variable{keys.rank(), size} * pile.extent + pile,
                                core::Number::highest(DType::i64));
  const Value chosen = least_of(fold_runs(MapOp::minimum, piles), axis, count) % static_cast<double>(pile.extent);
  const Variable candidate{axis, count * size};
  const Value first = read_along(chosen, axis, candidate.extent, candidate / size);
  const Value positions = first + iota(graph, first.shape(), candidate % size * pile.extent);
  const Value their_keys = gather(keys, axis, positions, OutOfRange::zero);
  return least_of(as_items(where(positions < static_cast<double>(length), their_keys, INT32_MAX), positions), axis,
                  count);
}

SMELT_INLINE Value argsort(Value x, int axis, bool descending, std::optional<std::int64_t> count) {
  // Sums of two positions must fit in an i32.
  constexpr std::int64_t longest = 1 << 29;
  const std::int64_t length = x.shape()[axis];
  const Shape shape = with_extent(x.shape(), axis, count.value_or(length));
  core::ensure(shape[axis] <= length, "a sort gives no more positions than there are");
  if (length > longest) core::fail("{}: axis {} of {} is longer than {}", x.caller(), axis, x.shape(), longest);
  if (length == 1 || shape.numel() == 0) return broadcast_to(literal(x.graph(), DType::i64, {}), shape);
  const Value keys = descending ? sort_keys(x) ^ -1 : sort_keys(x);
  if (shape[axis] == 1) return arg_reduce(MapOp::minimum, keys, axis);
  if (keys.dtype() == DType::i32) return order_of(keys, axis, shape[axis]);

  // The sort is stable, so wide keys can be sorted by their low halves and then by their high ones.
  const Value by_low = order_of(cast(keys, DType::i32) ^ INT32_MIN, axis, length);
  const Value high = gather(cast(keys >> 32, DType::i32), axis, by_low, OutOfRange::zero);
  return gather(by_low, axis, order_of(high, axis, shape[axis]), OutOfRange::zero);
}

}  // namespace smelt::graph
