// What the schedules of nested kernels share: the running maximum, and tiles of scores that a mask hides.
#pragma once

#include "smelt/fuse/nests/roles.hpp"
#include "smelt/schedule/evaluator.hpp"

namespace smelt::schedule {

inline Point with_result(Point point, int stage, Register value) {
  if (stage >= std::ssize(point.results)) point.results.resize(stage + 1);
  point.results[stage] = value;
  return point;
}

inline Register shift_of(Register maximum) {
  return apply(MapOp::maximum, maximum, fuse::lowest_shift(maximum.type.dtype));
}

/// What the sums so far are scaled by when a row's maximum grows.
inline Register rescaling(Register before, Register after, Slack slack = Slack::none) {
  const Register gap = shift_of(before) - shift_of(after);
  return slack == Slack::none ? transcendental(MapOp::exp, gap, gap) : approximate(MapOp::exp, slack, gap, gap);
}

/// Shares a kernel's stores out among copies of it, by a number for the fold of each.
inline core::Vector<fuse::Kernel> split_stores(fuse::Kernel kernel, core::FunctionRef<int(int fold)> part_of) {
  core::Vector<fuse::Kernel> parts;
  for (core::Vector<fuse::Store>& left = kernel.stages.back().stores; !left.empty();) {
    const int first = part_of(stage_stored_by(kernel, left[0]));
    const auto is_taken = [&](const fuse::Store& store) { return part_of(stage_stored_by(kernel, store)) == first; };
    core::erase_if(parts.emplace_back(kernel).stages.back().stores,
                   [&](const auto& store) { return !is_taken(store); });
    core::erase_if(left, is_taken);
  }
  return parts;
}

inline core::Vector<fuse::Kernel> split_by_side(const fuse::Kernel& kernel) {
  return split_stores(kernel, [&](int fold) { return kernel.stages[fold].axes[0].id; });
}

/// Makes the stores of a fold's tile at one point of it.
inline void store_results(Evaluator& evaluator, int fold, const Point& point) {
  for (const fuse::Store& target : evaluator.kernel.stages.back().stores) {
    if (stage_stored_by(evaluator.kernel, target) != fold) continue;
    evaluator.store(target, point, evaluator.value(target.value, point));
  }
}

/// A condition under which a score has the weight 0 in every fold.
struct Hiding {
  fuse::TermId condition = -1;
  bool is_half_plane = false;  // so it holds in all of a tile if it does in the corners
};

/// Adds the conditions to a kernel's terms. A score is hidden where it is minus infinity by a selection or by what is
/// added to it, whatever the product of the operands is there.
class HidingFinder {
 public:
  HidingFinder(fuse::Kernel& kernel, const fuse::NestRoles& roles) : kernel_(kernel), roles_(roles) {}

  core::Vector<Hiding> run() {
    std::optional<Terms> common;
    const auto narrow = [&](const Terms& own) {
      if (!common) common = own;
      core::erase_if(*common, [&](fuse::TermId id) { return std::ranges::count(own, id) == 0; });
    };
    for (const int fold : roles_.folds) {
      const fuse::TermId weight = weight_of(kernel_, kernel_.stages[fold]);
      const MapOp op = kernel_.stages[fold].op;
      narrow(op == MapOp::add       ? where_zero(weight)
             : op == MapOp::maximum ? where_infinite(weight)
                                    : where_dropped(weight));
    }
    core::Vector<Hiding> found;
    for (const fuse::TermId id : common.value_or(Terms())) found.push_back({id, is_half_plane(id)});
    return found;
  }

 private:
  using Kind = fuse::Term::Kind;
  using Terms = core::Vector<fuse::TermId>;  // any of which is enough

  static constexpr int most_visits = 512;

  static Terms either(Terms first, const Terms& second) {
    for (const fuse::TermId id : second) {
      if (std::ranges::count(first, id) == 0) first.push_back(id);
    }
    return first;
  }

  bool reads_tiles(fuse::TermId id) const { return !stages_read_by(kernel_, {id}).empty(); }

  fuse::TermId test(MapOp op, core::Vector<fuse::TermId> operands) {
    return kernel_.find_or_add({.kind = Kind::map, .dtype = DType::boolean, .op = op, .operands = std::move(operands)});
  }

  Terms where_zero(fuse::TermId id) {
    const fuse::Term term = kernel_.terms[id];
    if (term.kind != Kind::map || ++visits_ > most_visits) return {};
    const fuse::Term first = kernel_.terms[term.operands[0]];
    switch (term.op) {
      case MapOp::exp: return is_map(first, MapOp::subtract) ? where_infinite(first.operands[0]) : Terms();
      case MapOp::cast:
      case MapOp::negate:
      case MapOp::divide: return where_zero(term.operands[0]);
      case MapOp::multiply: return either(where_zero(term.operands[0]), where_zero(term.operands[1]));
      case MapOp::select:
        for (const int taken : {1, 2}) {
          if (is_number(kernel_, term.operands[3 - taken], 0)) return where_zero(term.operands[taken]);
        }
        return {};
      default: return {};
    }
  }

  /// For the selection of 1 or 0 whose minimum tells whether a whole row is dropped.
  Terms where_dropped(fuse::TermId id) {
    const fuse::Term selection = kernel_.terms[id];
    const fuse::Term condition = kernel_.terms[selection.operands[0]];
    const bool drops_if = is_number(kernel_, selection.operands[1], 1);
    if (drops_if && is_map(condition, MapOp::equal) && is_number(kernel_, condition.operands[1], -__builtin_inf())) {
      return where_infinite(condition.operands[0]);
    }
    return where(selection.operands[0], drops_if);
  }

  /// Where a float is minus infinity.
  Terms where_infinite(fuse::TermId id) {
    const fuse::Term term = kernel_.terms[id];
    if (term.kind == Kind::literal || !core::is_float(term.dtype) || ++visits_ > most_visits) return {};
    if (is_map(term, MapOp::cast)) return where_infinite(term.operands[0]);
    if (is_map(term, MapOp::add)) return either(where_infinite(term.operands[0]), where_infinite(term.operands[1]));
    if (is_map(term, MapOp::select) && !reads_tiles(term.operands[0])) {
      for (const int taken : {1, 2}) {
        const fuse::TermId fill = term.operands[taken];
        if (!is_number(kernel_, fill, -__builtin_inf())) continue;
        return either(where(term.operands[0], taken == 1), where_infinite(term.operands[3 - taken]));
      }
      // A number that the user gives is known only in the run.
      Terms found;
      for (const int taken : {1, 2}) {
        const fuse::TermId fill = term.operands[taken];
        if (!is_uniform(fill) || kernel_.terms[fill].kind == Kind::literal) continue;
        for (const fuse::TermId picks : where(term.operands[0], taken == 1)) {
          found.push_back(test(MapOp::logical_and, {picks, is_infinite(fill)}));
        }
      }
      if (!found.empty()) return found;
    }
    return reads_tiles(id) ? Terms() : Terms{is_infinite(id)};
  }

  fuse::TermId is_infinite(fuse::TermId id) {
    const DType dtype = kernel_.terms[id].dtype;
    return test(MapOp::equal,
                {id, kernel_.find_or_add({.dtype = dtype, .number = core::Number::of(dtype, -__builtin_inf())})});
  }

  Terms where(fuse::TermId id, bool is_true) {
    const fuse::Term term = kernel_.terms[id];
    if (++visits_ > most_visits) return {};
    if (is_map(term, MapOp::logical_not)) return where(term.operands[0], !is_true);
    if (is_map(term, is_true ? MapOp::logical_or : MapOp::logical_and)) {
      return either(where(term.operands[0], is_true), where(term.operands[1], is_true));
    }
    if (is_true) return {id};
    if (term.kind != Kind::test) return {test(MapOp::logical_not, {id})};
    Terms failures;
    for (const Index& condition : term.mask.conditions()) {
      const Mask fails = Mask().require_nonnegative(Index(-1) - condition);
      failures.push_back(kernel_.find_or_add({.kind = Kind::test, .dtype = DType::boolean, .mask = fails}));
    }
    return failures;
  }

  bool is_uniform(fuse::TermId id) const {
    return !varies_along(kernel_, id, roles_.rows) && !varies_along(kernel_, id, roles_.columns);
  }

  bool is_affine(const Index& index) const { return index.stride(roles_.rows) && index.stride(roles_.columns); }

  bool is_affine(fuse::TermId id) {
    const fuse::Term& term = kernel_.terms[id];
    if (is_uniform(id)) return true;
    if ((term.dtype != DType::i64 && term.dtype != DType::i32) || ++visits_ > most_visits) return false;
    if (term.kind == Kind::index) return is_affine(term.index);
    const bool is_linear =
        is_map(term, MapOp::add) || is_map(term, MapOp::subtract) || is_map(term, MapOp::negate) ||
        is_map(term, MapOp::cast) ||
        (is_map(term, MapOp::multiply) && (is_uniform(term.operands[0]) || is_uniform(term.operands[1])));
    return is_linear && is_affine(term.operands.front()) && is_affine(term.operands.back());
  }

  bool is_half_plane(fuse::TermId id) {
    const fuse::Term& term = kernel_.terms[id];
    if (is_uniform(id)) return true;
    if (term.kind == Kind::test) return term.mask.conditions().size() == 1 && is_affine(term.mask.conditions()[0]);
    if (is_map(term, MapOp::logical_not)) return is_half_plane(term.operands[0]);
    if (is_map(term, MapOp::logical_and)) return is_uniform(term.operands[1]) && is_half_plane(term.operands[0]);
    return (is_map(term, MapOp::less) || is_map(term, MapOp::less_equal)) && is_affine(term.operands[0]) &&
           is_affine(term.operands[1]);
  }

  fuse::Kernel& kernel_;
  const fuse::NestRoles& roles_;
  int visits_ = 0;
};

/// Some consecutive positions of an axis, of which there is at least one.
struct Stretch {
  Variable axis;
  Index first;
  Index count;
  std::int64_t most = axis.extent;  // the count of all such but the last
};

/// The one of so many positions, or fewer at the end, that starts at `first`.
inline Stretch stretch_from(Builder& builder, Variable axis, const Index& first, std::int64_t length) {
  return {axis, first, graph::min(length, builder.size(axis.extent) - first), length};
}

inline core::Vector<Point> corners_of(Builder& builder, const Point& point, const Stretch& rows,
                                      const Stretch& columns) {
  const auto ends_of = [&](const Stretch& side) {
    return std::array{builder.place(side.first, side.axis.extent),
                      builder.place(side.first + side.count - 1, side.axis.extent)};
  };
  core::Vector<Point> corners;
  for (const Index& row : ends_of(rows)) {
    for (const Index& column : ends_of(columns))
      corners.push_back(point.at(rows.axis, row, 0).at(columns.axis, column, 0));
  }
  return corners;
}

inline Register holds_in_corners(Evaluator& evaluator, fuse::TermId condition, const Point& point, const Stretch& rows,
                                 const Stretch& columns) {
  Register all = evaluator.builder.holds({});
  for (const Point& corner : corners_of(evaluator.builder, point, rows, columns))
    all = all & evaluator.value(condition, corner);
  return all;
}

}  // namespace smelt::schedule
