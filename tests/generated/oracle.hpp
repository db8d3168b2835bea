// Decides whether compiled code gave a right answer, with no tolerance to choose. An element must equal the
// interpreter's, or lie within a few times the distance that rounding is seen to move it. That also serves an argmax or
// a comparison, which rounding moves either not at all or far.
#pragma once

#include <smelt/graph/interpreter.hpp>

#include "generated/program.hpp"
#include "generated/rounding.hpp"
#include "support/checks.hpp"

namespace generated {

/// A program as the runtime gets it.
class Recorded {
 public:
  explicit Recorded(const Program& program)
      : recording_(recording_of(program)),
        destinations_(destinations_of(program)),
        call_(*recording_, destinations_),
        lowering_(*recording_, call_.outputs.span()) {}

  sm::runtime::Computation computation() const { return lowering_.computation(); }
  sm::runtime::Arguments arguments() { return call_.arguments(); }

 private:
  static std::unique_ptr<sm::expr::Recording> recording_of(const Program& program) {
    auto recording = std::make_unique<sm::expr::Recording>();
    for (const Program::Output& output : program.outputs) sm::expr::record(*recording, output.value);
    recording->finish();
    return recording;
  }

  static std::vector<sm::core::ArrayHandle> destinations_of(const Program& program) {
    std::vector<sm::core::ArrayHandle> arrays;
    arrays.reserve(program.outputs.size());
    for (const Program::Output& output : program.outputs) arrays.push_back(sm::core::Access::array(output.destination));
    return arrays;
  }

  std::unique_ptr<sm::expr::Recording> recording_;
  std::vector<sm::core::ArrayHandle> destinations_;
  sm::expr::Call call_;
  sm::expr::Lowering lowering_;
};

class Oracle {
 public:
  /// Nothing may write the program's tensors.
  explicit Oracle(Program program) : program_(std::move(program)), recorded_(program_) {
    expected_ = interpret([&](const sm::graph::Graph& graph, sm::graph::Tensors& values) {
      const int id = static_cast<int>(values.size()) - 1;
      const sm::DType dtype = graph[id].dtype;
      gaps_.push_back(Rounding::gaps_of(graph, values));
      has_f32_matrix_product_ = has_f32_matrix_product_ || multiplies_matrix(graph, id);
      has_narrow_floats_ = has_narrow_floats_ || size_of(dtype) == 2;
      const double most = has_narrow_floats_ ? 6e4 : 1e15;
      for (const sm::core::Number number : values.back()) is_finite_ = is_finite_ && std::abs(number.real) < most;
    });
  }

  /// Whether no value comes near to being infinite.
  bool is_finite() const { return is_finite_; }
  bool has_f32_matrix_product() const { return has_f32_matrix_product_; }
  const sm::graph::Tensors& expected() const { return expected_; }

  /// How many elements have been compared, and how many of those could have had any value.
  std::int64_t elements = 0;
  std::int64_t unspecified = 0;

  Verdict judge(std::size_t output, const sm::core::Vector<sm::core::Number>& actual, Shortcuts shortcuts) {
    constexpr double margin = 4;
    Spread& spread = spread_of(shortcuts);
    elements += std::ssize(actual);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const sm::core::Number wanted = expected_[output][i];
      const double error = distance(actual[i], wanted);
      if (error == 0) continue;
      while (spread.runs == 0 || (error > margin * spread.reach[output][i] && !spread.is_complete()))
        widen(spread, shortcuts);
      unspecified += std::isinf(spread.reach[output][i]) ? 1 : 0;
      if (error <= margin * spread.reach[output][i]) continue;
      const bool is_float = program_.is_float(program_.outputs[output].value);
      const auto text = [&](sm::core::Number x) {
        return is_float ? fmt::format("{}", x.real) : fmt::format("{}", x.integer);
      };
      return {fmt::format("element {} of output {}, {}, is {} and not {}; rounding moves it by {:.3g}", i, output,
                          program_.outputs[output].destination.shape(), text(actual[i]), text(wanted),
                          spread.reach[output][i])};
    }
    return {};
  }

  /// Whether rounding alone decides if an element is finite.
  bool is_unspecified(std::size_t output, std::size_t element) {
    Spread& spread = spread_of({});
    while (spread.runs == 0 || (!std::isinf(spread.reach[output][element]) && !spread.is_complete())) widen(spread, {});
    return std::isinf(spread.reach[output][element]);
  }

 private:
  /// How far each element has moved in so many disturbed runs.
  struct Spread {
    std::vector<std::vector<double>> reach;
    int runs = 0;
    bool has_ties = false;

    /// It takes longer for each of many values that tie to have won.
    bool is_complete() const { return runs >= (has_ties ? 10 : 2) * Rounding::early_runs; }
  };

  Spread& spread_of(Shortcuts taken) {
    return spreads_[taken.tf32 ? 1 : 0][taken.winograd ? 1 : 0][taken.bf16 ? 1 : 0];
  }

  static double distance(sm::core::Number a, sm::core::Number b) {
    if (a.integer != b.integer || std::isnan(a.real) != std::isnan(b.real)) return INFINITY;
    return a.real == b.real || std::isnan(a.real) ? 0 : std::abs(a.real - b.real);
  }

  sm::graph::Tensors interpret(sm::core::FunctionRef<void(const sm::graph::Graph&, sm::graph::Tensors&)> visit) {
    const sm::runtime::Computation computation = recorded_.computation();
    const sm::runtime::Arguments arguments = recorded_.arguments();
    sm::core::Vector<sm::core::ArrayHandle> inputs;
    for (const sm::core::Array* input : arguments.inputs)
      inputs.push_back(std::make_shared<const sm::core::Array>(*input));
    const sm::graph::Tensors all =
        interpret_all(computation.graph, inputs,
                      {arguments.scalars.data(), arguments.scalars.data() + arguments.scalars.size()}, visit);
    sm::graph::Tensors outputs;
    for (const int id : computation.outputs) outputs.push_back(all[id]);
    return outputs;
  }

  void widen(Spread& spread, Shortcuts shortcuts) {
    Rounding rounding(gaps_, spread.runs++, shortcuts, has_narrow_floats_);
    const sm::graph::Tensors disturbed =
        interpret([&](const sm::graph::Graph& graph, sm::graph::Tensors& values) { rounding.disturb(graph, values); });
    spread.has_ties = spread.has_ties || rounding.has_tied();
    spread.reach.resize(expected_.size());
    for (std::size_t output = 0; output < expected_.size(); ++output) {
      std::vector<double>& reach = spread.reach[output];
      reach.resize(expected_[output].size());
      for (std::size_t i = 0; i < reach.size(); ++i)
        reach[i] = std::max(reach[i], distance(disturbed[output][i], expected_[output][i]));
    }
  }

  Program program_;
  Recorded recorded_;
  std::vector<Rounding::Gaps> gaps_;
  sm::graph::Tensors expected_;
  Spread spreads_[2][2][2];
  bool has_narrow_floats_ = false;
  bool has_f32_matrix_product_ = false;
  bool is_finite_ = true;
};

}  // namespace generated
