#pragma once

#include <algorithm>

#include "smelt/core/fault_flags.hpp"
#include "smelt/fuse/printer.hpp"
#include "smelt/ir/lanes.hpp"
#include "smelt/ir/math.hpp"
#include "smelt/ir/random.hpp"
#include "smelt/schedule/branches.hpp"
#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/folding.hpp"
#include "smelt/schedule/nests.hpp"
#include "smelt/schedule/quantizing.hpp"

namespace smelt::schedule {

SMELT_INLINE Point Point::at(Variable axis, const Index& position) const { return at(Variables(1, axis), position); }

SMELT_INLINE Point Point::at(const Variables& axes, const Index& position) const {
  Point moved = *this;
  moved.positions.bind_digits(axes, position);
  const Index room = volume(axes) - 1 - position;
  if (!axes.empty() && room.range().low < 0) moved.guards.push_back({axes[0], room});
  return moved;
}

SMELT_INLINE Point Point::at(Variable axis, const Index& position, const Index& room) const {
  Point moved = *this;
  moved.positions.bind(axis, position);
  if (room.range().low < 0) moved.guards.push_back({axis, room});
  return moved;
}

SMELT_INLINE Point Point::with(const Variables& axes, const Bindings& values) const {
  Point moved = *this;
  for (const Variable axis : axes) moved.positions.bind(axis, *values.find(axis));
  return moved;
}

SMELT_INLINE Mask Point::within(const Variables& axes) const {
  Mask mask;
  for (const Guard& guard : guards) {
    if (contains(axes, guard.axis)) mask.require_nonnegative(guard.room);
  }
  return mask;
}

inline Mask mask_at(const Mask& mask, const Point& point) {
  Mask result;
  for (const Index& condition : mask.conditions()) {
    if (std::find(point.assumed.begin(), point.assumed.end(), condition) != point.assumed.end()) continue;
    result.require_nonnegative(condition.substitute(point.positions));
  }
  return result;
}

SMELT_INLINE Evaluator::Evaluator(const fuse::Kernel& scheduled, const Target& target)
    : Evaluator(scheduled, std::make_shared<Draft>(Draft{{target, core::format("smelt_{}", name_of(scheduled.family))},
                                                         core::Vector<int>(scheduled.parameters.size(), -1)})) {}

SMELT_INLINE Evaluator::Evaluator(const fuse::Kernel& scheduled, const Evaluator& first)
    : Evaluator(scheduled, first.draft_) {}

SMELT_INLINE Evaluator::Evaluator(const fuse::Kernel& scheduled, std::shared_ptr<Draft> draft)
    : kernel(scheduled),
      builder(draft->builder),
      draft_(std::move(draft)),
      copies_(memories_.size(), -1),
      origins_(memories_.size()),
      lanes_an_element_(memories_.size(), 1),
      scalars_(scheduled.terms.size()),
      slack_(find_slack(scheduled, builder.target())) {
  draft_->kernels.push_back(&kernel);
  for (const fuse::Stage& stage : kernel.stages) {
    core::ensure(!stage.stores.empty() || !stage.axes.empty() || !stage.tile.empty(), "a reduction has an axis");
    const core::Vector<fuse::TermId> needed = kernel.needed_by(stage);
    for (const fuse::TermId id : needed) {
      const fuse::Term& term = kernel.terms[id];
      if (term.kind != fuse::Term::Kind::scalar || scalars_[id].builder != nullptr) continue;
      scalars_[id] = builder.scalar(term.dtype);
      launch_.scalars.push_back(term.scalar);
    }
    const std::int64_t points = volume(kernel.tiles) * volume(kernel.outer) * volume(stage.tile) * volume(stage.axes);
    launch_.work += (1 + kernel.cost_of(needed)) * points;
  }
}

SMELT_INLINE int Evaluator::memory_of(int parameter) {
  if (memories_[parameter] >= 0) return memories_[parameter];
  const bool is_written = std::ranges::count(kernel.stages.back().stores, parameter, &fuse::Store::parameter) > 0;
  const fuse::Parameter& buffer = kernel.parameters[parameter];
  if (is_written) launch_.is_setup = buffer.is_constant;
  launch_.may_fault |= !buffer.fault_of.empty();
  launch_.parameters.push_back(parameter);
  return memories_[parameter] =
             builder.argument(buffer.dtype, buffer.alignment, is_written || !buffer.fault_of.empty());
}

SMELT_INLINE int Evaluator::feed(fuse::Kernel reader) {
  launch_.reader_of_runs = std::make_shared<const fuse::Kernel>(std::move(reader));
  launch_.parameters.push_back(-1);
  const fuse::Parameter& buffer = launch_.reader_of_runs->parameters.back();
  return builder.argument(buffer.dtype, buffer.alignment, true);
}

SMELT_INLINE void Evaluator::redirect(int parameter, int scratch, const Index& origin) {
  copies_[parameter] = scratch;
  origins_[parameter] = origin;
}

SMELT_INLINE void Evaluator::keep(fuse::TermId term, const fuse::Term& load, int outer_lanes) {
  const std::int64_t elements = load.index.range().size();
  const std::int64_t room = builder.target().is_dynamic ? core::round_up_to_power_of_two(elements) : elements;
  redirect(load.parameter, builder.scratch(load.dtype, room * outer_lanes), 0);
  lanes_an_element_[load.parameter] = outer_lanes;
  kept_.emplace_back(term, load);
}

SMELT_INLINE Request Evaluator::locate(const fuse::Term& load, const Point& point) const {
  Mask mask = mask_at(load.mask, point);
  for (const Point::Guard& guard : point.guards) {
    if (load.index.depends_on(guard.axis)) mask.require_nonnegative(guard.room);
  }
  const Index offset = load.index.substitute(point.positions) - origins_[load.parameter];
  const int lanes = lanes_an_element_[load.parameter];
  return {lanes == 1 ? offset : offset * lanes + lane(lanes), mask};
}

SMELT_INLINE Register Evaluator::load(const fuse::Term& term, const Point& point) {
  const Request request = locate(term, point);
  if (is_row_sample(kernel, term))
    return builder.load(memory_of(term.parameter), request.offset + origins_[term.parameter], request.mask);
  return builder.load(home_of(term.parameter), request.offset, request.mask);
}

/// Lanes and threads past the end of any axis hold values that are no element's, so they raise nothing.
SMELT_INLINE void Evaluator::check(const fuse::Term& term, const Point& point, Register condition) {
  Mask exists = mask_at(term.mask, point);
  for (const Point::Guard& guard : point.guards) exists.require_nonnegative(guard.room);
  builder.when(fold_lanes(MapOp::logical_or, builder.holds(exists) & !condition), [&] {
    for (const int word : {0, core::fault_flag_count}) {
      builder.store(memory_of(term.parameter), word, literal(builder, {DType::u8}, {0, 1}));
    }
  });
}

SMELT_INLINE void Evaluator::preload(const fuse::Stage& stage, const core::Vector<Point>& points) {
  for (const fuse::Term* term : kernel.loads_of(kernel.needed_by(stage))) {
    core::Vector<Request> requests;
    requests.reserve(points.size());
    for (const Point& point : points) requests.push_back(locate(*term, point));
    builder.load_together(home_of(term->parameter), requests);
  }
}

SMELT_INLINE Register Evaluator::evaluate_map(fuse::TermId id, const core::Vector<Register>& values) {
  const fuse::Term& term = kernel.terms[id];
  const Register first = values[term.operands.front()];
  const Register last = values[term.operands.back()];
  const bool is_gpu = builder.target().is_gpu;
  if (term.op == MapOp::cast) {
    const std::optional<Register> quantized = is_gpu ? std::nullopt : evaluate_quantizing(kernel, term, values);
    // A cast to a narrow float rounds, and goes on in f32.
    return quantized ? *quantized : cast(cast(first, term.dtype), core::arithmetic_type(term.dtype));
  }
  if (term.op == MapOp::select) {
    const Register chosen = values[term.operands[1]];
    return is_gpu && fills_in_vain(kernel, term) ? chosen : select(first, chosen, last);
  }
  if (is_gpu && term.op == MapOp::divide && first.type.dtype == DType::f32 && is_count(kernel, term.operands[1])) {
    if (first.type.lanes <= last.type.lanes) return first / last;
    return slack_[id] == Slack::none ? divide_by_count(first, last) : quick_divide_by_count(first, last);
  }
  if (slack_[id] != Slack::none) return approximate(term.op, slack_[id], first, last);
  if (is_transcendental(term.op)) return transcendental(term.op, first, last);
  if (const auto raised = lone_raised_exponential(kernel, term); raised && slack_[*raised] == Slack::none) {
    return ir::exp_plus(values[kernel.terms[*raised].operands[0]], *raised == term.operands[0] ? last : first);
  }
  // A product is never fused into a subtraction: in softmax(x * s), x * s - max(x * s) must be exactly 0 at the
  // maximum.
  for (int side = 0; side < 2 && term.op == MapOp::add; ++side) {
    const fuse::Term& product = kernel.terms[term.operands[side]];
    if (!is_map(product, MapOp::multiply)) continue;
    return fma(values[product.operands[0]], values[product.operands[1]], side == 0 ? last : first);
  }
  return term.operands.size() == 1 ? apply(term.op, first) : apply(term.op, first, last);
}

inline Register result_at(const fuse::Kernel& kernel, const fuse::Term& term, const Point& point) {
  return point.results[kernel.members_before(term.stage) + term.member];
}

/// The most lanes that any of some terms has at a point.
inline int lanes_at(const fuse::Kernel& kernel, const core::Vector<fuse::TermId>& needed, const Point& point) {
  int lanes = 1;
  const auto widen = [&](const graph::Atom& atom) {
    const Index* position = atom.kind == graph::Atom::Kind::variable ? point.positions.find(atom.variable) : nullptr;
    if (position != nullptr) lanes = std::max(lanes, ir::lanes_of(*position));
  };
  for (const fuse::TermId id : needed) {
    const fuse::Term& term = kernel.terms[id];
    if (term.kind == fuse::Term::Kind::stage) lanes = std::max(lanes, result_at(kernel, term, point).type.lanes);
    term.index.for_each_atom(widen);
    for (const Index& condition : term.mask.conditions()) condition.for_each_atom(widen);
  }
  for (const Point::Guard& guard : point.guards) {
    if (kernel.depends_on(needed, guard.axis)) lanes = std::max(lanes, ir::lanes_of(guard.room));
  }
  return lanes;
}

SMELT_INLINE core::Vector<Register> Evaluator::evaluate(const core::Vector<fuse::TermId>& needed, const Point& point) {
  core::Vector<Register> values(kernel.terms.size());
  const auto is_needed = [&](const auto& kept) { return std::ranges::binary_search(needed, kept.first); };
  // A window's neighbouring points share their terms, which they could not across branches. A term that is kept may be
  // wanted where a branch is not taken.
  const bool may_branch =
      !builder.target().is_gpu && kernel.family != fuse::Family::window && std::ranges::none_of(kept_, is_needed);
  if (may_branch && std::ranges::any_of(needed, [&](fuse::TermId id) {
        return where_taken(kernel, kernel.terms[id], 1).has_value();
      })) {
    const Branches branches(kernel, needed);
    evaluate_branch(branches, branches.trunk().terms, point, values);
  } else {
    evaluate_each(needed, point, values);
  }
  for (const auto& kept : kept_) {
    if (!is_needed(kept)) continue;
    const Request request = locate(kept.second, point);
    builder.store(home_of(kept.second.parameter), request.offset, values[kept.first], request.mask);
  }
  return values;
}

SMELT_INLINE void Evaluator::evaluate_branch(const Branches& branches, std::span<const fuse::TermId> terms,
                                             const Point& point, core::Vector<Register>& values) {
  for (const fuse::TermId& id : terms) {
    for (const int side : {1, 2}) {
      const Branches::Branch* branch = branches.of(id, side);
      if (branch == nullptr) continue;
      const Mask taken = *where_taken(kernel, kernel.terms[id], side);
      Point inside = point;
      for (const Index& condition : taken.conditions()) {
        if (!condition.substitute(point.positions).depends_on(lane(1))) inside.assumed.push_back(condition);
      }
      const fuse::TermId operand = kernel.terms[id].operands[side];
      const Local result = builder.local(
          zero(builder, {computed_as(kernel, operand), lanes_at(kernel, kernel.needed_by({operand}), point)}));
      builder.when(ir::in_any_lane(mask_at(taken, point)), [&] {
        evaluate_branch(branches, branch->terms, inside, values);
        result.set(values[operand]);
      });
      values[operand] = result.get();
    }
    evaluate_each({&id, 1}, point, values);
  }
}

SMELT_INLINE void Evaluator::evaluate_each(std::span<const fuse::TermId> terms, const Point& point,
                                           core::Vector<Register>& values) {
  using Kind = fuse::Term::Kind;
  for (const fuse::TermId id : terms) {
    const fuse::Term& term = kernel.terms[id];
    const auto* const known = std::ranges::find(point.known, id, &std::pair<fuse::TermId, Register>::first);
    if (known != point.known.end()) {
      values[id] = known->second;
      continue;
    }
    switch (term.kind) {
      case Kind::load: values[id] = load(term, point); break;
      case Kind::scalar: values[id] = scalars_[id]; break;
      case Kind::literal: values[id] = literal(builder, {core::arithmetic_type(term.dtype)}, term.number); break;
      case Kind::test: values[id] = builder.holds(mask_at(term.mask, point)); break;
      case Kind::map: {
        // A GPU compares in 32 bits, where the positions' ranges allow.
        const std::optional<Mask> order = builder.target().is_gpu ? order_of_positions(kernel, term) : std::nullopt;
        values[id] = order ? builder.holds(mask_at(*order, point)) : evaluate_map(id, values);
        break;
      }
      case Kind::stage: values[id] = result_at(kernel, term, point); break;
      case Kind::random:
        values[id] = random_uniform(values[term.operands[0]], term.index.substitute(point.positions), term.stream);
        break;
      case Kind::check:
        check(term, point, values[term.operands[1]]);
        values[id] = values[term.operands[0]];
        break;
      case Kind::gather: {
        const Request request = locate(term, point);
        values[id] = builder.gather(home_of(term.parameter), request.offset, request.mask, values[term.operands[0]],
                                    term.number.integer);
        break;
      }
      case Kind::index: values[id] = cast(builder.value_of(term.index.substitute(point.positions)), DType::i64); break;
    }
  }
}

SMELT_INLINE Register Evaluator::value(fuse::TermId term, const Point& point) {
  core::Vector<fuse::TermId> given;
  for (const auto& [id, known] : point.known) given.push_back(id);
  return evaluate(kernel.needed_by({term}, given), point)[term];
}

SMELT_INLINE void Evaluator::start(const fuse::Stage& stage, int lanes, Accumulators& totals) const {
  for (const fuse::Member& member : stage.members())
    totals.add(member.op, {computed_as(kernel, member.value), lanes}, member.combiner);
}

SMELT_INLINE void Evaluator::accumulate(const fuse::Stage& stage, const Point& point, Accumulators& totals,
                                        std::size_t first) {
  PointFolder(kernel, stage, evaluate(kernel.needed_by(stage), point), point.within(stage.axes)).fold(totals, first);
}

SMELT_INLINE void Evaluator::accumulate(const fuse::Stage& stage, const Point& point, const Local& total) {
  core::ensure(!stage.carries_tuple(), "a window folds one value");
  PointFolder(kernel, stage, evaluate(kernel.needed_by(stage), point), point.within(stage.axes)).fold_plainly(0, total);
}

SMELT_INLINE core::Vector<Register> Evaluator::outputs(const Point& point) {
  const core::Vector<Register> values = evaluate(kernel.needed_by(kernel.stages.back()), point);
  core::Vector<Register> stored;
  for (const fuse::Store& target : kernel.stages.back().stores) stored.push_back(values[target.value]);
  return stored;
}

SMELT_INLINE Request Evaluator::locate(const fuse::Store& target, const Point& point, Register value) const {
  Mask mask = point.within(kernel.outer).require(point.within(kernel.stages.back().axes));
  for (const fuse::Stage& stage : kernel.stages) mask.require(point.within(stage.tile));
  return {target.offset.substitute(point.positions) - origins_[target.parameter],
          mask.require(mask_at(target.mask, point)), value};
}

SMELT_INLINE void Evaluator::store(const fuse::Store& target, const Point& point, Register value) {
  const Request request = locate(target, point, value);
  if (point.streams_at > 0 && &target == kernel.stages.back().stores.data() && request.mask.always()) {
    return builder.stream(home_of(target.parameter), request.offset, value, point.streams_at);
  }
  builder.store(home_of(target.parameter), request.offset, value, request.mask);
}

SMELT_INLINE void Evaluator::store(const Point& point) {
  const core::Vector<Register> values = outputs(point);
  for (std::size_t i = 0; i < values.size(); ++i) store(kernel.stages.back().stores[i], point, values[i]);
}

SMELT_INLINE core::Vector<Tuple> Evaluator::store(const core::Vector<Point>& points) {
  const core::Vector<fuse::Store>& targets = kernel.stages.back().stores;
  core::Vector<Tuple> values;
  for (const Point& point : points) values.push_back(outputs(point));
  for (std::size_t target = 0; target < targets.size(); ++target) {
    core::Vector<Request> requests;
    requests.reserve(points.size());
    for (std::size_t i = 0; i < points.size(); ++i) {
      requests.push_back(locate(targets[target], points[i], values[i][target]));
    }
    builder.store_together(home_of(targets[target].parameter), requests);
  }
  return values;
}

SMELT_INLINE void Evaluator::for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point,
                                            Visitor visit) {
  Accumulators none(builder);
  for_each_point(stage, axes, point, none, 1, visit);
}

SMELT_INLINE void Evaluator::for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point,
                                            Accumulators& totals, std::int64_t terms_each, Visitor visit) {
  constexpr std::int64_t most_unrolled_terms = 128;
  // Neighbouring points that share a window's result share many of their loads too.
  const bool shares_loads =
      kernel.family == fuse::Family::window || (kernel.family == fuse::Family::column && !stage.stores.empty());
  const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
    const std::int64_t points = graph::volume({axes.begin() + level, axes.end()});
    if (!shares_loads || points * std::ssize(kernel.needed_by(stage)) > most_unrolled_terms) {
      const std::int64_t extent = axes[level].extent;
      return totals.loop({builder.size(extent), extent, points / extent * terms_each}, take);
    }
    for (std::int64_t position = 0; position < axes[level].extent; ++position) take(position);
  };
  walk_nest(axes, {}, walk, [&](const Bindings& positions) { visit(point.with(axes, positions)); });
}

SMELT_INLINE void Evaluator::reduce(const fuse::Stage& stage, core::Vector<Point>& points, int lanes,
                                    core::FunctionRef<void(Accumulators& totals)> fold) {
  Accumulators totals(builder, window_block);
  for (std::size_t i = 0; i < points.size(); ++i) start(stage, lanes, totals);
  fold(totals);
  for (std::size_t i = 0; i < points.size(); ++i) points[i].results.push_back(totals.result(i));
}

SMELT_INLINE Point Evaluator::run_reductions(Point point, int lanes) {
  for (int position = 0; position < kernel.reductions(); ++position) {
    const fuse::Stage& stage = kernel.stages[position];
    Accumulators totals(builder, kernel.family == fuse::Family::window ? window_block : reduction_block);
    start(stage, lanes, totals);
    for_each_point(stage, stage.axes, point, totals, 1, [&](const Point& inner) { accumulate(stage, inner, totals); });
    for (const Register result : totals.results(0, stage.width())) point.results.push_back(result);
  }
  return point;
}

SMELT_INLINE void Evaluator::run_last_stage(const Point& point) {
  const fuse::Stage& last = kernel.stages.back();
  for_each_point(last, last.axes, point, [&](const Point& inner) { store(inner); });
}

/// Of floats, counting each lane.
inline int divisions_in(const Function& function) {
  int count = 0;
  for (const Instruction& each : function.body) {
    const bool divides = each.opcode == Opcode::map && each.op == MapOp::divide && core::is_float(each.type.dtype);
    count += divides ? each.type.lanes : 0;
  }
  return count;
}

SMELT_INLINE Launch Evaluator::finish(std::string summary) {
  launch_.function = builder.finish();
  for (const fuse::Kernel* written : draft_->kernels) {
    // f64's division and root are calls on a GPU, around which ptxas is quick to spill. It does so in the long
    // formulas of a power, a sine and a cosine too, and between the many f32 divisions of a pointwise kernel.
    launch_.function.takes_all_registers |= written->reductions() == 0 && divisions_in(launch_.function) > 4;
    for (const fuse::Term& term : written->terms) {
      launch_.function.takes_all_registers |=
          term.dtype == DType::f64 || is_map(term, MapOp::pow) || is_map(term, MapOp::sin) || is_map(term, MapOp::cos);
    }
    for (const std::string_view name : written->operators) launch_.function.operators.push_back(name);
  }
  launch_.summary = std::move(summary);
  for (const fuse::Stage& stage : kernel.stages) {
    if (stage.carries_tuple()) launch_.summary += core::format(", carrying ({})", combiners_text(stage.members()));
  }
  if (!kept_.empty()) launch_.summary += ", keeping terms";
  if (launch_.reader_of_runs) launch_.summary += ", taking a norm's statistics";
  return std::move(launch_);
}

}  // namespace smelt::schedule
