// What offsets and masks are across the lanes of one vector.
#pragma once

#include <algorithm>

#include "smelt/graph/bends.hpp"
#include "smelt/ir/builder.hpp"

namespace smelt::ir {

inline int lanes_of(const Index& index) {
  std::int64_t lanes = 1;
  index.for_each_atom([&](const graph::Atom& atom) {
    if (atom.variable.id == lane(1).id) lanes = std::max(lanes, atom.variable.extent);
  });
  return static_cast<int>(lanes);
}

/// What makes `mask` hold in all lanes. It never holds if that is not known.
inline Mask in_all_lanes(const Mask& mask) {
  Mask all;
  for (const Index& condition : mask.conditions()) {
    const std::optional<std::int64_t> step = condition.stride(lane(1));
    all.require_nonnegative(step ? condition.substitute({lane(1), *step < 0 ? lanes_of(condition) - 1 : 0})
                                 : Index(-1));
  }
  return all;
}

inline bool is_affine_in_lanes(const Mask& mask) {
  return std::ranges::all_of(mask.conditions(), [](const Index& each) { return each.stride(lane(1)).has_value(); });
}

/// What makes `mask` hold in some lane. It leaves out the conditions that are not affine in the lane.
inline Mask in_any_lane(const Mask& mask) {
  Index first = 0;  // at which all the rising conditions hold
  Mask any;
  for (const Index& condition : mask.conditions()) {
    const std::int64_t step = condition.stride(lane(1)).value_or(0);
    if (step <= 0) continue;
    first = max(first, (step - 1 - condition.substitute({lane(1), 0})) / step);
    any.require_nonnegative(condition.substitute({lane(1), lanes_of(condition) - 1}));
  }
  for (const Index& condition : mask.conditions()) {
    const std::optional<std::int64_t> step = condition.stride(lane(1));
    if (step && *step <= 0) any.require_nonnegative(condition.substitute({lane(1), first}));
  }
  return any;
}

/// The widest stride at which lanes are picked from one wide load, and not gathered.
inline constexpr std::int64_t widest_stride = 4;

/// Each lane's offset from that of lane 0, if those are constants that one wide load spans. Or else nothing.
inline std::vector<std::int64_t> lane_pattern(const Index& offset, int lanes) {
  Index moving;
  bool is_fixed = true;
  for (const Index::Summand& summand : offset.summands()) {
    if (Index(summand).depends_on(lane(1))) moving = moving + Index(summand);
  }
  moving.for_each_atom([&](const graph::Atom& atom) {
    is_fixed &= atom.kind != graph::Atom::Kind::variable || atom.variable.id == lane(1).id;
  });
  if (!is_fixed || moving.range().size() > widest_stride * (lanes - 1) + 1) return {};
  std::vector<std::int64_t> pattern(lanes);
  for (int position = lanes - 1; position >= 0; --position) {
    pattern[position] = (moving.substitute({lane(1), position}) - moving.substitute({lane(1), 0})).constant();
  }
  return pattern;
}

/// The lanes that are equal modulo `period` form a phase.
inline Bindings phase_of(int lanes, int period, int phase) { return {lane(1), lane(lanes / period) * period + phase}; }

/// The least period, if there is a short one, in whose phases an offset that divides the lane runs on or stands still.
inline std::optional<int> period_of(const Index& offset, int lanes) {
  for (int period = 2; period <= widest_stride && period < lanes && lanes % period == 0; period *= 2) {
    const Index in_phase = offset.substitute(phase_of(lanes, period, 0));
    const std::int64_t step = interior_of(in_phase, lane(1), lanes / period).stride(lane(1)).value_or(-1);
    if (step == 0 || step == 1) return period;
  }
  return std::nullopt;
}

/// The lanes of a load in which its offset is affine.
struct Piece {
  Index offset;
  Mask mask;        // the load's own
  Mask where = {};  // the lanes of this piece
};

/// The two pieces on either side of a bend.
inline std::array<Piece, 2> split_at(const Piece& piece, const graph::Atom& bend) {
  const auto side = [&](const Index& value, const Index& condition) {
    Piece part{with_atom(piece.offset, bend, value), {}, piece.where};
    for (const Index& each : piece.mask.conditions()) part.mask.require_nonnegative(with_atom(each, bend, value));
    part.where.require_nonnegative(condition);
    return part;
  };
  if (bend.kind == graph::Atom::Kind::minimum) {
    return {side(bend.left, bend.right - bend.left), side(bend.right, bend.left - bend.right - 1)};
  }
  const std::int64_t divisor = bend.right.constant();
  const std::int64_t direction = bend.left.stride(lane(1)) > 0 ? 1 : -1;
  const Index first = bend.left.substitute({lane(1), 0});
  const Index unwrapped = first % divisor + (bend.left - first);
  const Index room = direction > 0 ? divisor - 1 - unwrapped : unwrapped;
  const bool is_quotient = bend.kind == graph::Atom::Kind::quotient;
  return {side(is_quotient ? first / divisor : unwrapped, room),
          side(is_quotient ? first / divisor + direction : unwrapped - direction * divisor, -1 - room)};
}

/// Whether two of a mask's conditions exclude each other.
inline bool is_contradictory(const Mask& mask) {
  for (const Index& one : mask.conditions()) {
    for (const Index& other : mask.conditions()) {
      if ((one + other).range().high < 0) return true;
    }
  }
  return false;
}

/// The pieces of a load, with the interior first. There are none unless they are few, and none needs a gather.
inline core::Vector<Piece> pieces_of(const Index& offset, const Mask& mask, int lanes) {
  constexpr std::size_t most_pieces = 6;
  core::Vector<Piece> pieces{{offset, mask}};
  for (std::size_t next = 0; next < pieces.size();) {
    if (pieces.size() > most_pieces) return {};
    const std::optional<graph::Atom> bend = find_bend(pieces[next].offset, lane(1), lanes);
    if (!bend) {
      const std::optional<std::int64_t> stride = pieces[next].offset.stride(lane(1));
      if (!stride || std::abs(*stride) > widest_stride) return {};
      ++next;
      continue;
    }
    const std::array<Piece, 2> sides = split_at(pieces[next], *bend);
    auto place = pieces.erase(pieces.begin() + next);
    for (const Piece& side : sides) {
      if (!is_contradictory(side.where)) place = pieces.insert(place, side) + 1;
    }
  }
  // A border stands still or runs backwards. Of a wrapped one's pieces, the first has lane 0.
  const auto is_slower = [](const Piece& a, const Piece& b) {
    const std::int64_t one = *a.offset.stride(lane(1));
    const std::int64_t other = *b.offset.stride(lane(1));
    return std::pair(one != 0, one) < std::pair(other != 0, other);
  };
  if (!pieces.empty()) std::swap(pieces[0], *std::max_element(pieces.begin(), pieces.end(), is_slower));
  return pieces;
}

}  // namespace smelt::ir
