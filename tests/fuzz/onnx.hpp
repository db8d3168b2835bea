// An input is an ONNX model. It is loaded, and imported for inputs of the shapes that it declares. No kernel is
// compiled.
#pragma once

#include <fstream>
#include <smelt/core/host_elements.hpp>
#include <smelt/io/onnx.hpp>

#include "fuzz/memory_folder.hpp"
#include "fuzz/onnx_samples.hpp"
#include "fuzz/protobuf_mutator.hpp"

namespace fuzz::onnx {

/// It holds external data, and is an export without code, from which Smelt refuses to compile.
struct ModelFolder : MemoryFolder {
  ModelFolder() {
    write("smelt-export", "");
    std::ofstream(path() + "/data") << std::string(1 << 16, '\1');
  }
};

/// A large one has no elements, like an argument of `compile`.
inline smelt::AnyTensor argument_for(const smelt::OnnxTensorInfo& input) {
  namespace core = smelt::core;
  std::vector<std::int64_t> extents;
  for (const auto& axis : input.shape.value_or(std::vector<smelt::OnnxExtent>()))
    extents.push_back(axis.size.value_or(2));
  const smelt::Shape shape(extents);
  core::ArrayHandle array;
  if (shape.numel() > 1024) {
    array = std::make_shared<const core::Array>(
        core::Array{nullptr, nullptr, input.dtype, smelt::Device::cpu(), shape, core::contiguous_strides(shape)});
  } else {
    array = smelt::core::generate_array(
        input.dtype, shape, [&](std::int64_t position) { return core::Number::of(input.dtype, (position + 1) % 3); });
  }
  return core::Access::make<smelt::AnyTensor>(array);
}

inline void read(std::string_view input) {
  // Any import that this stops would otherwise be stopped later, at the usual limit.
  constexpr std::int64_t most_work = 1 << 15;
  static ModelFolder folder;
  const CacheScope scope(folder);
  const smelt::OnnxModel model = smelt::io::onnx::load_within(
      folder.write("model", input), {.device = smelt::Device::cpu(), .weights_stay_on_disk = input.size() % 2 == 0},
      most_work);
  std::vector<smelt::AnyExpression> arguments;
  for (const smelt::OnnxTensorInfo& declared : model.inputs()) arguments.emplace_back(argument_for(declared));
  for (const smelt::AnyExpression& output : model(arguments)) output.shape();
}

/// A model whose output is `t` as floats.
inline std::string model_of(const std::string& graph, int opset = 25) {
  return onnx_writer::model(graph + use_of("Cast", "f:1 to=1", "y", "t") + onnx_writer::output("y"), opset);
}

/// What one operator cannot show: graphs within graphs, sequences, functions, and each way to store a weight.
inline Strings larger_seeds() {
  using namespace onnx_writer;
  const auto body = [](const std::string& nodes, const Names& inputs, const Names& outputs) {
    std::string graph = nodes;
    for (const std::string& name : inputs) graph += field(11, field(1, name));
    for (const std::string& name : outputs) graph += output(name);
    return subgraph("body", graph);
  };
  const std::string x = input("x", f32, {"n", "3", "2"});
  const std::string counts = integers("one", {}, {1}) + integers("three", {}, {3});
  const auto loop = [&](const std::string& nodes) {
    return model_of(
        node("Loop", {"three", "start", "x"}, {"last", "t"}, body(nodes, {"i", "go", "v"}, {"on", "w", "x"})) +
        operand_of("start", "b(1)") + x + counts);
  };
  const std::string goes_on = node("Identity", {"go"}, {"on"});
  const std::string scan =
      body(node("Add", {"s", "e"}, {"w"}), {"s", "e"}, {"w", "e"}) + attribute_of("num_scan_inputs=1");
  const std::string parts = node("SplitToSequence", {"x", "one"}, {"p"}, attribute_of("axis=1")) + x + counts;
  const std::string joined =
      node("ConcatFromSequence", {"q"}, {"t"}, attribute_of("axis=0") + attribute_of("new_axis=1"));
  const auto weight = [](Type type, std::int64_t count, const std::string& elements) {
    return model_of(initializer("t", type, {count}, elements));
  };
  return {
      loop(goes_on + node("Relu", {"v"}, {"w"})),
      loop(goes_on + node("Concat", {"v", "x"}, {"w"}, attribute_of("axis=0"))),
      loop(node("Less", {"i", "one"}, {"on"}) + node("Neg", {"v"}, {"w"})),
      model_of(node("If", {"c"}, {"t"}, subgraph("then_branch", output("x")) + subgraph("else_branch", output("one"))) +
               operand_of("c", "b(1)") + x + counts),
      model_of(node("Scan", {"z", "x"}, {"last", "t"},
                    scan + attribute_of("scan_input_axes=0") + attribute_of("scan_output_axes=1") +
                        attribute_of("scan_input_directions=1")) +
               operand_of("z", "f:3,2") + x),
      model_of(
          node("Scan", {"n", "z", "x"}, {"last", "t"}, scan) + operand_of("n", "l[3,1]") + operand_of("z", "f:2,2") + x,
          8),
      model_of(parts + node("SequenceErase", {"p", "one"}, {"q"}) + joined),
      model_of(parts + node("SequenceMap", {"p"}, {"q"}, body(node("Neg", {"e"}, {"w"}), {"e"}, {"w"})) + joined),
      model_of(node("SequenceEmpty", {}, {"p"}) + node("SequenceInsert", {"p", "x"}, {"q"}) + joined + x),
      model_of(node("SequenceConstruct", {"x", "x"}, {"p"}) + node("SequenceLength", {"p"}, {"n"}) +
               node("SequenceAt", {"p", "one"}, {"t"}) + x + counts),
      model_of(node("Shape", {"x"}, {"s"}) + use_of("Gather", "l:3 l[2,0,1]", "g", "s") +
               node("Reshape", {"x", "g"}, {"t"}) + x),
      model_of(node("own.F", {"x"}, {"t"}, attribute_of("along=1")) + x) +
          function("F", node("Softmax", {"x"}, {"y"}, reference("axis", "along"), 7) + field(9, field(2, 13)) +
                            field(11, field(1, "along") + field(3, 2) + field(20, 2))),
      model_of(node("Constant", {}, {"t"}, field(5, field(1, "value") + field(5, field(2, f16) + field(5, 15360))))),
      weight(f32, 2, field(9, bytes_of<float>({1, 2}))),
      weight(f32, 2, field(4, bytes_of<float>({1, 2}))),
      weight(int4, 3, field(9, "ab")),
      weight(boolean, 2, field(5, "\2\1")),
      weight(i32, 2, external("data", "4") + field(13, field(1, "length") + field(2, "8"))),
      weight(f32, 1 << 14, external("./data"))};
}

inline Strings seeds() {
  Strings all = larger_seeds();
  for (const auto& [operators, use, opset] : samples) {
    for (const std::string& type : words(operators)) all.push_back(model_of(use_of(type, use, "t"), opset));
  }
  return all;
}

/// The operators' names, and the values of attributes.
inline Strings dictionary() {
  Strings all = words(
      "NOTSET VALID SAME_UPPER SAME_LOWER constant reflect edge wrap nearest linear cubic half_pixel asymmetric "
      "half_pixel_symmetric pytorch_half_pixel align_corners tf_half_pixel_for_nn tf_crop_and_resize floor ceil "
      "round_prefer_ceil stretch not_smaller border zeros none add mul max min mean sum CRD RIGHT reverse gated delta "
      "Relu LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Softsign Softplus output_half_pixel ai.onnx ii-> ... "
      "i,j->ij value_int value_floats axis axes location offset length 65536 -1");
  for (const std::string& name : smelt::onnx_operators()) all.push_back(name);
  return all;
}

/// Now and then it adds an operator, which takes a value that the graph may have.
inline std::string mutate(std::string_view input, Engine& engine) {
  static const Strings known_words = dictionary();
  ProtobufMutator mutator(input, engine);
  if (engine.below(12) == 0) {
    constexpr int graph_field = 7;
    const Sample& sample = samples[engine.below(std::size(samples))];
    const Strings types = words(sample.operators);
    const std::string first = engine.below(2) == 0 ? "t" : mutator.any_text();
    mutator.extend(graph_field, use_of(types[engine.below(types.size())], sample.use,
                                       std::string(1, 'A' + engine.below(26)), first));
  } else {
    mutator.change_a_field(known_words);
  }
  return mutator.message();
}

inline constexpr Target target{read, seeds, dictionary, mutate};

}  // namespace fuzz::onnx
