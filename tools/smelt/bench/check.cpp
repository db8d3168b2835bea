#include "bench/check.hpp"

#include <cmath>
#include <smelt/core/host_elements.hpp>
#include <smelt/expr/lowering.hpp>
#include <smelt/graph/sampler.hpp>

namespace smelt::command {
namespace {

constexpr std::int64_t most_samples = 4096;
constexpr graph::Effort effort_for_an_output{.enough = 1 << 22, .most = 1 << 26};

/// All of a small tensor. Of a large one the first, and then random ones that favour the borders, where faults gather.
std::vector<std::int64_t> choose_positions(const Shape& shape) {
  std::vector<std::int64_t> positions;
  if (shape.numel() <= most_samples) {
    while (std::ssize(positions) < shape.numel()) positions.push_back(std::ssize(positions));
    return positions;
  }
  std::int64_t draws = 0;
  const auto below = [&](std::int64_t end) {
    const double fraction = ops::random_value(ops::Distribution::uniform, DType::f64, 0, draws++);
    return static_cast<std::int64_t>(fraction * static_cast<double>(end));
  };
  for (positions.push_back(0); std::ssize(positions) < most_samples;) {
    std::int64_t& position = positions.emplace_back(0);
    for (const std::int64_t extent : shape) {
      const std::int64_t way = below(8);
      position = position * extent + (way == 0 ? 0 : way == 1 ? extent - 1 : below(extent));
    }
  }
  return positions;
}

/// What rounding may account for, relative to an element's size, or to a typical one's where terms cancel.
double tolerance_of(DType dtype) {
  if (!core::is_float(dtype)) return 0;
  return dtype == DType::f64 ? 1e-10 : dtype == DType::f32 ? 1e-4 : dtype == DType::f16 ? 4e-3 : 3e-2;
}

double root_mean_square(const core::Vector<core::Number>& numbers) {
  double squares = 0;
  for (const core::Number& number : numbers) squares += std::isfinite(number.real) ? number.real * number.real : 0;
  return std::sqrt(squares / static_cast<double>(numbers.size()));
}

bool agree(core::Number found, core::Number expected, DType dtype, double allowed) {
  if (!core::is_float(dtype)) return found.integer == expected.integer;
  // The interpreter holds an f16 as an f32, which neither overflows nor underflows so soon.
  if (dtype == DType::f16 && std::isinf(found.real)) expected.real = Float16(static_cast<float>(expected.real));
  if (dtype == DType::f16) allowed += 0x1p-24;
  if (std::isnan(expected.real)) return std::isnan(found.real);
  return std::isinf(expected.real) ? found.real == expected.real : std::abs(found.real - expected.real) <= allowed;
}

}  // namespace

std::int64_t check_results(const std::vector<AnyExpression>& roots, const std::vector<AnyTensor>& results) {
  expr::Recording recording;
  expr::record_list(recording, roots);
  recording.finish();
  graph::Graph graph;
  const core::Vector<graph::Value> values = recording.lower(graph);
  core::Vector<core::ArrayHandle> inputs;
  core::Vector<core::Number> scalars;
  for (const core::ArrayHandle* input : recording.handles) inputs.push_back(*input);
  for (const expr::ScalarLeaf* scalar : recording.scalars) {
    // Each run draws a seed of its own.
    if (scalar->is_drawn) return 0;
    scalars.push_back(scalar->number);
  }
  double least_tolerance = 0;
  for (graph::NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].primitive != graph::Primitive::map) continue;
    least_tolerance = std::max(least_tolerance, tolerance_of(graph[id].dtype));
  }

  std::int64_t checked = 0;
  for (std::size_t output = 0; output < results.size(); ++output) {
    const DType dtype = results[output].dtype();
    const std::vector<std::int64_t> positions = choose_positions(results[output].shape());
    const auto expected = interpret_at(graph, values[output].id(), positions, inputs, scalars, effort_for_an_output);
    const double tolerance = std::max(least_tolerance, tolerance_of(dtype));
    const double typical = root_mean_square(expected);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const core::Number found = core::element_of(*core::Access::array(results[output]), positions[i]);
      if (agree(found, expected[i], dtype, tolerance * (std::abs(expected[i].real) + typical))) continue;
      const auto show = [&](core::Number number) {
        return core::is_float(dtype) ? core::format("{:.9g}", number.real) : std::to_string(number.integer);
      };
      core::fail("element {} of output {} is {}, but the reference interpreter gives {}", positions[i], output,
                 show(found), show(expected[i]));
    }
    checked += std::ssize(expected);
  }
  return checked;
}

}  // namespace smelt::command
