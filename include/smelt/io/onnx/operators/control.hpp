// If, Loop and Scan. A condition is decided at import. A loop becomes one of Smelt's if it can, and is else unrolled.
#pragma once

#include "smelt/expr/body_copier.hpp"
#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

inline constexpr std::int64_t most_unrolled_steps = 10'000;

/// Repeats a body, which gives the next carried values and then the values to stack.
class Repetition {
 public:
  struct Step {
    Data results;
    std::optional<Value> goes_on = {};
  };
  /// Takes the step's number, and the carried values followed by an element of each sequence.
  using Stepper = core::FunctionRef<Step(Value, const Data&)>;

  /// `stacked` declares the values to stack, which matters only if there is no step.
  Repetition(Builder& builder, Data carried, Values sequences, std::span<const Port> stacked, Stepper step)
      : builder_(builder),
        carried_(std::move(carried)),
        sequences_(std::move(sequences)),
        stacked_(stacked),
        step_(step) {}

  /// Gives the last carried values, and then the stacks.
  Data run(std::int64_t steps) {
    try {
      if (std::optional<Data> results = steps != 1 ? rolled(steps) : std::nullopt) return std::move(*results);
    } catch (const VariesByStep&) {
      return unrolled(steps);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      // A body that never runs need not fit its inputs.
      if (steps > 0) throw;
    }
    return unrolled(steps);
  }

 private:
  bool always_goes_on(const Step& step) {
    return !step.goes_on || builder_.known_number(*step.goes_on).value_or(core::Number{}).integer != 0;
  }

  /// Translates the body once, on stand-ins. That fails if shapes change, the loop may end early, or it draws numbers.
  std::optional<Data> rolled(std::int64_t steps) {
    Data stand_ins;
    for (const Datum& initial : carried_) {
      if (!initial.tensor) return std::nullopt;
      stand_ins.push_back(builder_.stand_in(initial.tensor->dtype(), initial.tensor->shape()));
    }
    for (const Value sequence : sequences_)
      stand_ins.push_back(builder_.stand_in(sequence.dtype(), extents_of(sequence, 1)));
    const Value number = builder_.stand_in(DType::i64, {});
    const int streams = builder_.streams();
    const Step step = step_(number, stand_ins);
    if (steps > 0 && (!always_goes_on(step) || builder_.streams() != streams)) return std::nullopt;
    Values given;
    for (const Datum& result : step.results) given.push_back(result.as_tensor());
    const std::size_t carried = carried_.size();
    for (std::size_t i = 0; i < carried; ++i) {
      const Value initial = *carried_[i].tensor;
      if (given[i].dtype() != initial.dtype() || given[i].shape() != initial.shape()) return std::nullopt;
    }

    graph::LoopBuilder loop(builder_.graph(), steps);
    expr::BodyCopier copier(builder_.graph(), loop);
    copier.bind(number, loop.step());
    for (std::size_t i = 0; i < stand_ins.size(); ++i) {
      copier.bind(*stand_ins[i].tensor,
                  i < carried ? loop.carry(*carried_[i].tensor) : loop.element(sequences_[i - carried]));
    }
    const Values inside = copier.copy(given);
    const auto [last, stacks] =
        loop.finish(Values(inside.begin(), inside.begin() + carried), Values(inside.begin() + carried, inside.end()));
    Data results(last.begin(), last.end());
    results.insert(results.end(), stacks.begin(), stacks.end());
    return results;
  }

  Data unrolled(std::int64_t steps) {
    core::Vector<Values> stacks(stacked_.size());
    for (std::int64_t number = 0; number < steps; ++number) {
      if (number == most_unrolled_steps) {
        core::fail("it must be unrolled, and has more than {} steps", most_unrolled_steps);
      }
      Data arguments = carried_;
      for (const Value sequence : sequences_) arguments.push_back(select(sequence, 0, number));
      const Step step = step_(builder_.integer(number), arguments);
      std::copy_n(step.results.begin(), carried_.size(), carried_.begin());
      for (std::size_t i = 0; i < stacks.size(); ++i)
        stacks[i].push_back(step.results[carried_.size() + i].as_tensor());
      if (!always_goes_on(step) && builder_.read_after(*step.goes_on, tensors_in(arguments))[0].integer == 0) break;
    }
    Data results = carried_;
    for (std::size_t i = 0; i < stacks.size(); ++i) results.push_back(stack_of(stacks[i], stacked_[i]));
    return results;
  }

  static Values tensors_in(const Data& data) {
    Values tensors;
    for (const Datum& value : data) {
      if (value.tensor) tensors.push_back(*value.tensor);
    }
    return tensors;
  }

  Value stack_of(const Values& parts, const Port& declared) const {
    if (!parts.empty()) return stack(parts, 0);
    Integers extents{0};
    for (const OnnxExtent& extent : declared.info.shape.value_or(std::vector<OnnxExtent>()))
      extents.push_back(extent.size.value_or(0));
    return builder_.constant(declared.info.dtype, extents, {});
  }

  Builder& builder_;
  Data carried_;
  Values sequences_;
  std::span<const Port> stacked_;
  Stepper step_;
};

/// The body's outputs from `first` on.
inline std::span<const Port> outputs_from(const Call& call, std::size_t first) {
  const std::span<const Port> outputs = call.body("body").outputs;
  if (outputs.size() < first) core::fail("its body gives {} outputs, but must give at least {}", outputs.size(), first);
  return outputs.subspan(first);
}

inline Data branch(const Call& call) { return call.run(call.read_integer(0) != 0 ? "then_branch" : "else_branch", {}); }

inline Data repeat(const Call& call) {
  if (!call.has(0) && !call.has(1)) core::fail("it has neither a trip count nor a condition, so it never ends");
  const Data carried = call.data_from(2);
  const auto step = [&](Value number, const Data& values) {
    Data arguments{number, literal(call.builder.graph(), DType::boolean, {0, 1})};
    arguments.insert(arguments.end(), values.begin(), values.end());
    const Data results = call.run("body", arguments);
    Repetition::Step taken{Data(results.begin() + 1, results.end())};
    if (call.has(1)) taken.goes_on = cast(reshape(results[0].as_tensor(), {}), DType::boolean);
    return taken;
  };
  const bool starts = !call.has(1) || call.read_integer(1) != 0;
  const std::int64_t steps = !starts ? 0 : call.has(0) ? std::max<std::int64_t>(call.read_integer(0), 0) : INT64_MAX;
  return Repetition(call.builder, carried, {}, outputs_from(call, 1 + carried.size()), step).run(steps);
}

/// A list of axes or directions, which are 0 if it is absent.
inline Integers scan_settings(const Call& call, const char* name, std::int64_t count) {
  return call.has(name) ? counted(call.integers(name), name, count) : Integers(count, 0);
}

/// Takes the state, and then the sequences.
inline Data scan_once(const Call& call, const Data& inputs) {
  const std::int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) core::fail("num_scan_inputs is {}, of {} inputs", count, inputs.size());
  const std::int64_t carried = std::ssize(inputs) - count;
  const Integers axes = scan_settings(call, "scan_input_axes", count);
  const Integers directions = scan_settings(call, call.opset < 9 ? "directions" : "scan_input_directions", count);
  Values sequences;
  for (int i = 0; i < count; ++i) {
    const Value given = inputs[carried + i].as_tensor();
    const Value sequence = move_axis(given, core::normalize_axis("Scan", axes[i], given.rank()), 0);
    sequences.push_back(directions[i] != 0 ? flip(sequence, 0) : sequence);
    if (sequence.shape()[0] != sequences[0].shape()[0]) core::fail("its sequences differ in length");
  }
  const std::span<const Port> stacked = outputs_from(call, carried);
  const auto step = [&](Value, const Data& values) { return Repetition::Step{call.run("body", values)}; };
  Data results = Repetition(call.builder, Data(inputs.begin(), inputs.begin() + carried), sequences, stacked, step)
                     .run(sequences[0].shape()[0]);
  const Integers output_axes = scan_settings(call, "scan_output_axes", std::ssize(stacked));
  const Integers output_directions = scan_settings(call, "scan_output_directions", std::ssize(stacked));
  for (std::size_t i = 0; i < stacked.size(); ++i) {
    const Value all = results[carried + i].as_tensor();
    results[carried + i] = move_axis(output_directions[i] != 0 ? flip(all, 0) : all, 0,
                                     core::normalize_axis("Scan", output_axes[i], all.rank()));
  }
  return results;
}

/// In opset 8 everything has a batch axis, whose samples may differ in length.
inline Data scan_batch(const Call& call) {
  const Value last = call.ranked(std::max(call.inputs() - 1, 1), 2);
  const std::int64_t batch = last.shape()[0];
  if (batch > most_unrolled_steps)
    core::fail("its batch is unrolled, and has more than {} samples", most_unrolled_steps);
  const Integers lengths =
      call.has(0) ? counted(call.read_integers(0), "sequence_lens", batch) : Integers(batch, last.shape()[1]);
  const std::int64_t carried =
      call.inputs() - 1 - ops::at_least(last, "num_scan_inputs", call.integer("num_scan_inputs"), 1);
  core::Vector<Values> samples(call.body("body").outputs.size());
  for (std::int64_t sample = 0; sample < batch; ++sample) {
    Data inputs;
    for (int i = 0; i + 1 < call.inputs(); ++i) {
      const Value own = select(call[i + 1], 0, sample);
      inputs.push_back(i < carried ? own : slice(own, 0, 0, lengths[sample]));
    }
    const Data results = scan_once(call, inputs);
    for (int i = 0; i < std::ssize(samples); ++i) {
      const Value own = results[i].as_tensor();
      samples[i].push_back(i < carried ? own : pad_axis(own, 0, 0, last.shape()[1] - own.shape()[0]));
    }
  }
  Data results;
  for (const Values& parts : samples) results.push_back(stack(parts, 0));
  return results;
}

inline constexpr Operator control_operators[] = {
    {"If", 1, Takes::booleans, "then_branch else_branch", branch},
    {"Loop", Operator::many, Takes::anything, "body", repeat},
    {"Scan", Operator::many, Takes::anything,
     "body num_scan_inputs directions scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     [](const Call& call) { return call.opset < 9 ? scan_batch(call) : scan_once(call, call.data_from(0)); }},
};

}  // namespace smelt::io::onnx
