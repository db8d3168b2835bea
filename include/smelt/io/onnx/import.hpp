#pragma once

#include "smelt/io/onnx/translation.hpp"

namespace smelt::io::onnx {

/// A graph translated for some arguments.
struct Import {
  using Shapes = core::Vector<std::optional<Shape>>;  // absent for an argument that is left out

  static Shapes shapes_of(const std::vector<AnyExpression>& arguments) {
    Shapes shapes;
    for (const AnyExpression& each : arguments)
      shapes.push_back(each.defined() ? std::optional(each.shape()) : std::nullopt);
    return shapes;
  }

  Import(const Syntax& model, ConstantPool& pool, const std::vector<AnyExpression>& arguments, Shapes argument_shapes,
         std::int64_t most_work)
      : shapes(std::move(argument_shapes)) {
    Builder builder(pool, arguments, most_work);
    Data inputs(arguments.size());
    for (int position = 0; position < std::ssize(arguments); ++position) {
      if (shapes[position]) inputs[position] = builder.argument(position, *shapes[position]);
    }
    const Data results = translate(model.graph, {builder, model.opset}, inputs);
    for (std::size_t position = 0; position < results.size(); ++position) {
      const Port& port = model.graph.outputs[position];
      const std::optional<Value>& result = results[position].tensor;
      if (!result) core::fail("the output '{}' is not a tensor", port.info.name);
      if (port.unsupported_type.empty() && result->dtype() != port.info.dtype) {
        core::fail("the output '{}' is declared as {}, but is of {}", port.info.name, port.info.dtype, result->dtype());
      }
      outputs.push_back(builder.formula(*result));
      builder.allowance.spend_numbers(outputs.back()->excerpt.size());
    }
    readings = builder.readings();
    takes_seed = builder.takes_seed();
  }

  std::vector<AnyExpression> apply(std::vector<AnyExpression> arguments) const {
    if (takes_seed) arguments.emplace_back(Seed().draw());
    std::vector<AnyExpression> results;
    results.reserve(outputs.size());
    for (const auto& output : outputs) results.push_back(FormulaTree::apply(output, arguments));
    return results;
  }

  Shapes shapes;
  Builder::Readings readings;
  bool takes_seed = false;
  core::Vector<std::shared_ptr<const Formula>> outputs;
};

}  // namespace smelt::io::onnx
