#pragma once

#include <algorithm>

#include "smelt/schedule/evaluator.hpp"
#include "smelt/schedule/math.hpp"

namespace smelt::schedule {

SMELT_INLINE Point Point::at(Variable axis, const Index& position) const { return at(Variables(1, axis), position); }

SMELT_INLINE Point Point::at(const Variables& axes, const Index& position) const {
  Point moved = *this;
  moved.positions.bind_digits(axes, position);
  const Index room = volume(axes) - 1 - position;
  if (!axes.empty() && room.range().low < 0) moved.guards.push_back({axes[0], room});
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
    : kernel(scheduled),
      builder(target, core::format("smelt_{}", name_of(scheduled.family))),
      memories_(scheduled.parameters.size(), -1),
      scalars_(scheduled.terms.size()) {
  for (const fuse::Stage& stage : kernel.stages) {
    std::int64_t cost = 1;
    for (const fuse::TermId id : kernel.needed_by(stage)) {
      const fuse::Term& term = kernel.terms[id];
      cost += term.kind == fuse::Term::Kind::map ? cost_of(term.op) : 1;
      if (term.kind != fuse::Term::Kind::scalar || scalars_[id].builder != nullptr) continue;
      scalars_[id] = builder.scalar(term.dtype);
      launch_.scalars.push_back(term.slot);
    }
    launch_.work += cost * volume(kernel.outer) * volume(stage.axes);
  }
}

SMELT_INLINE int Evaluator::memory_of(int parameter) {
  if (memories_[parameter] >= 0) return memories_[parameter];
  bool is_written = false;
  for (const fuse::Store& store : kernel.stages.back().stores) is_written = is_written || store.parameter == parameter;
  const fuse::Parameter& buffer = kernel.parameters[parameter];
  if (is_written) launch_.is_setup = buffer.is_constant;
  launch_.parameters.push_back(parameter);
  return memories_[parameter] = builder.argument(buffer.dtype, buffer.alignment, is_written);
}

SMELT_INLINE Register Evaluator::load(const fuse::Term& term, const Point& point) {
  Mask mask = mask_at(term.mask, point);
  for (const Point::Guard& guard : point.guards) {
    if (term.index.depends_on(guard.axis)) mask.require_nonnegative(guard.room);
  }
  return builder.load(memory_of(term.slot), term.index.substitute(point.positions), mask);
}

SMELT_INLINE Register Evaluator::evaluate_map(const fuse::Term& term, const std::vector<Register>& values) {
  const Register first = values[term.operands.front()];
  const Register last = values[term.operands.back()];
  // A cast to a narrow float rounds, and goes on in f32.
  if (term.op == MapOp::cast) return cast(cast(first, term.dtype), core::arithmetic_type(term.dtype));
  if (term.op == MapOp::select) return select(first, values[term.operands[1]], last);
  if (is_transcendental(term.op)) return transcendental(term.op, first, last);
  // A product is never fused into a subtraction: in softmax(x * s), x * s - max(x * s) must be exactly 0 at the
  // maximum.
  for (int side = 0; side < 2 && term.op == MapOp::add; ++side) {
    const fuse::Term& product = kernel.terms[term.operands[side]];
    if (product.kind != fuse::Term::Kind::map || product.op != MapOp::multiply) continue;
    return fma(values[product.operands[0]], values[product.operands[1]], side == 0 ? last : first);
  }
  return term.operands.size() == 1 ? apply(term.op, first) : apply(term.op, first, last);
}

SMELT_INLINE std::vector<Register> Evaluator::evaluate(const std::vector<fuse::TermId>& needed, const Point& point) {
  using Kind = fuse::Term::Kind;
  std::vector<Register> values(kernel.terms.size());
  for (const fuse::TermId id : needed) {
    const fuse::Term& term = kernel.terms[id];
    switch (term.kind) {
      case Kind::load: values[id] = load(term, point); break;
      case Kind::scalar: values[id] = scalars_[id]; break;
      case Kind::literal: values[id] = literal(builder, {core::arithmetic_type(term.dtype)}, term.number); break;
      case Kind::test: values[id] = builder.holds(mask_at(term.mask, point)); break;
      case Kind::map: values[id] = evaluate_map(term, values); break;
      case Kind::stage: values[id] = point.results[term.slot]; break;
      case Kind::index: {
        const Index index = term.index.substitute(point.positions);
        values[id] = cast(builder.value_of(index, index.magnitude() < INT32_MAX ? DType::i32 : DType::i64), DType::i64);
      }
    }
  }
  return values;
}

SMELT_INLINE Register Evaluator::value(fuse::TermId term, const Point& point) {
  return evaluate(kernel.needed_by({term}), point)[term];
}

SMELT_INLINE Local Evaluator::start(const fuse::Stage& stage, int lanes) {
  return builder.local(literal(builder, {dtype_of(stage), lanes}, identity_of(stage.op, dtype_of(stage))));
}

SMELT_INLINE void Evaluator::accumulate(const fuse::Stage& stage, const Point& point, const Local& total) {
  const std::vector<Register> values = evaluate(kernel.needed_by(stage), point);
  const fuse::Term& term = kernel.terms[stage.value];
  const Register before = total.get();
  const bool adds_product = stage.op == MapOp::add && term.kind == fuse::Term::Kind::map && term.op == MapOp::multiply;
  const Register after = adds_product ? fma(values[term.operands[0]], values[term.operands[1]], before)
                                      : apply(stage.op, before, values[stage.value]);
  const Mask counts = point.within(stage.axes);
  total.set(counts.always() ? after : select(builder.holds(counts), after, before));
}

SMELT_INLINE std::vector<Register> Evaluator::outputs(const Point& point) {
  const std::vector<Register> values = evaluate(kernel.needed_by(kernel.stages.back()), point);
  std::vector<Register> stored;
  for (const fuse::Store& target : kernel.stages.back().stores) stored.push_back(values[target.value]);
  return stored;
}

SMELT_INLINE void Evaluator::store(const fuse::Store& target, const Point& point, Register value) {
  const Mask in_range = point.within(kernel.outer).require(point.within(kernel.stages.back().axes));
  builder.store(memory_of(target.parameter), target.offset.substitute(point.positions), value, in_range);
}

SMELT_INLINE void Evaluator::store(const Point& point) {
  const std::vector<Register> values = outputs(point);
  for (std::size_t i = 0; i < values.size(); ++i) store(kernel.stages.back().stores[i], point, values[i]);
}

SMELT_INLINE void Evaluator::for_each_point(const fuse::Stage& stage, const Variables& axes, const Point& point,
                                            Visitor visit) {
  constexpr std::int64_t most_unrolled_terms = 128;
  if (axes.empty()) return visit(point);
  const Variables inner(axes.begin() + 1, axes.end());
  const auto step = [&](const Index& position) { for_each_point(stage, inner, point.at(axes[0], position), visit); };
  const bool is_window = kernel.family == fuse::Family::window;
  if (!is_window || volume(axes) * std::ssize(kernel.needed_by(stage)) > most_unrolled_terms) {
    return builder.loop(axes[0].extent, step);
  }
  for (std::int64_t position = 0; position < axes[0].extent; ++position) step(position);
}

SMELT_INLINE Point Evaluator::run_reductions(Point point, int lanes) {
  for (int position = 0; position < kernel.reductions(); ++position) {
    const fuse::Stage& stage = kernel.stages[position];
    const Local total = start(stage, lanes);
    for_each_point(stage, stage.axes, point, [&](const Point& inner) { accumulate(stage, inner, total); });
    point.results.push_back(total.get());
  }
  return point;
}

SMELT_INLINE void Evaluator::run_stages(const Point& point, int lanes) {
  const fuse::Stage& last = kernel.stages.back();
  for_each_point(last, last.axes, run_reductions(point, lanes), [&](const Point& inner) { store(inner); });
}

SMELT_INLINE Launch Evaluator::finish(std::string summary) {
  launch_.function = builder.finish();
  launch_.summary = std::move(summary);
  return std::move(launch_);
}

}  // namespace smelt::schedule
