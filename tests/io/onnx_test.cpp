// The importer's own machinery. `tools/dev onnx-tests` holds each operator against ONNX's cases.
#include <numeric>
#include <smelt/core/files.hpp>
#include <smelt/io/npy.hpp>
#include <smelt/io/onnx.hpp>
#include <smelt/io/onnx/wire.hpp>
#include <smelt/io/safetensors.hpp>

#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/folders.hpp"
#include "support/interpret.hpp"
#include "support/onnx_writer.hpp"
#include "support/scratch.hpp"

namespace sm = smelt;
using namespace onnx_writer;

namespace {

sm::OnnxModel load(const std::string& bytes, sm::Device device = sm::Device::cpu()) {
  return sm::load_onnx(ScratchFile(bytes).path(), {.device = device});
}

void check_refused(const std::string& bytes, const std::string& cause) {
  const ScratchFile file(bytes);
  check_error(file.path(), cause, [&] { sm::load_onnx(file.path()); });
}

sm::Tensor<float> list(const std::vector<float>& values, sm::Device device = sm::Device::cpu()) {
  return sm::tensor<float>({std::ssize(values)}, values, {.device = device});
}

sm::Tensor<std::int64_t> whole(const sm::Shape& shape, const Integers& values, sm::Device device = sm::Device::cpu()) {
  return sm::tensor<std::int64_t>(shape, values, {.device = device});
}

sm::Lazy<float> first(const std::vector<sm::AnyExpression>& outputs) { return outputs.at(0).as<float>(); }

/// y = relu(x w + b) for x [batch, 2]. The bias is an input too, with a default.
std::string layer() {
  return model(node("Gemm", {"x", "w", "b"}, {"sum"}) + node("Relu", {"sum"}, {"y"}) +
               floats("w", {2, 3}, {1, 2, 3, 4, 5, -6}) + floats("b", {3}, {1, 0, 0}) +
               input("x", f32, {"batch", "2"}) + input("b", f32, {"3"}) + output("y"));
}

/// y = x + w, where w has two floats in `elements`.
std::string offset_by(const std::string& elements, const Integers& shape = {2}) {
  return model(node("Add", {"x", "w"}, {"y"}) + initializer("w", f32, shape, elements) + input("x") + output("y"));
}

/// A loop over the state `v`, which starts as x. `nodes` make `next`, `item` and `again` from `v` and the step `i`.
std::string loop_of(const std::string& nodes) {
  const std::string body = nodes + input("i", i64, {}) + input("go", boolean, {}) + input("v") +
                           output("again", boolean) + output("next") + output("item");
  return model(node("Loop", {"count", "start", "x"}, {"last", "items"}, subgraph("body", body)) +
               initializer("start", boolean, {}, field(5, 1)) + input("x") + input("count", i64, {}) + output("last") +
               output("items"));
}

sm::Lazy<double> as_doubles(const sm::AnyExpression& x) {
  sm::Lazy<double> result;
  sm::core::with_element_type(x.dtype(), [&]<class T>(T) { result = sm::cast<double>(x.as<T>()); });
  return result;
}

/// The tensors whose names are `prefix` and then 0, 1, ...
std::vector<sm::AnyExpression> numbered(const sm::TensorDict& file, const std::string& prefix, sm::Device device) {
  std::vector<sm::AnyExpression> all;
  for (std::string name; file.contains(name = prefix + std::to_string(all.size()));) {
    sm::core::with_element_type(file.dtype(name), [&]<class T>(T) { all.emplace_back(file.get<T>(name).to(device)); });
  }
  return all;
}

}  // namespace

TEST_CASE("values of a run-time type evaluate, and keep their type") {
  const sm::AnyTensor x = list({1, 2});
  CHECK((x.dtype() == sm::DType::f32 && x.shape() == sm::Shape{2}));
  CHECK(refused([&] { return x.as<double>(); }, "holds f32, but f64"));
  const sm::AnyExpression is_large = x.as<float>() > 1;
  CHECK(refused([&] { return is_large.as<float>(); }, "is of bool, but f32"));
  CHECK(refused([] { return sm::AnyExpression().shape(); }, "undefined"));

  const sm::AnyExpression before = sm::constant(x);
  x.as<float>().data()[0] = 5;
  const std::vector<sm::AnyTensor> results = sm::eval(std::vector{is_large, before});
  CHECK(same(results[0].as<bool>(), {{2}, {1, 1}}));
  CHECK(same(results[1].as<float>(), {{2}, {1, 2}}));

  const ScratchFile file;
  sm::save_npy(file.path(), results[0]);
  CHECK(same(sm::load_npy(file.path()).as<bool>(), {{2}, {1, 1}}));
}

TEST_CASE("a model fuses with the steps around it, and compiles once") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::OnnxModel network = load(layer(), device);
  const auto x = list({1, 2}, device).view({1, 2});
  const auto run = [&](float gain) { return first(network(x * gain)) + 1; };
  CHECK(sm::explain(run(1)).kernels.size() == 1);
  CHECK(same(run(1), {{1, 3}, {11, 13, 1}}));
  const std::int64_t plans = sm::stats().plans_built;
  CHECK(same(run(-1), {{1, 3}, {1, 1, 10}}));
  CHECK(sm::stats().plans_built == plans);

  const auto plan = sm::compile([&](const sm::Lazy<float>& input) { return first(network(input * 1)) + 1; }, x);
  CHECK(same(plan(list({0, 1}, device).view({1, 2})), {{1, 3}, {6, 6, 1}}));
}

TEST_CASE("a model declares its inputs, checks them, and takes them by name") {
  const sm::OnnxModel network = load(layer());
  REQUIRE(network.inputs().size() == 1);
  const std::vector<sm::OnnxExtent> shape = network.inputs()[0].shape.value();
  CHECK((shape[0].symbol == "batch" && !shape[0].size && shape[1].size == 2));
  CHECK((network.output_index("y") == 0 && !network.outputs()[0].shape));

  const auto x = list({1, 0, 0, 1}).view({2, 2});
  CHECK(same(first(network.call_by_name({{"x", x}, {"b", list({0, 0, 7})}})), {{2, 3}, {1, 2, 10, 4, 5, 1}}));
  CHECK(refused([&] { return network(x, x); }, "takes 1 inputs ('x'), but got 2"));
  CHECK(refused([&] { return network(x.view({1, 4})); }, "'x' has the shape [1, 4], but must have [batch, 2]"));
  CHECK(refused([&] { return network(sm::cast<double>(x)); }, "'x' is of f64, but must be of f32"));
  CHECK(refused([&] { return network.call_by_name({{"z", x}}); }, "has no input 'z'"));
  CHECK(refused([&] { return network.call_by_name({}); }, "'x' is missing"));
  CHECK(refused([&] { return network.output_index("z"); }, "has no output 'z'"));
}

TEST_CASE("expressions outlive their model, and have gradients") {
  const auto x = list({1, 2}).view({1, 2});
  const sm::Lazy<float> y = first(load(layer())(x));
  CHECK(same(std::get<0>(sm::grad(sm::sum(y), x)), {{1, 2}, {3, 9}}));
}

TEST_CASE("shape arithmetic folds away, for any sizes and in any order of the nodes") {
  // y = x.reshape(2, len(x) / 2) / sqrt(len(x))
  const sm::OnnxModel network = load(model(
      node("Div", {"halves", "root"}, {"y"}) + node("Shape", {"x"}, {"shape"}) +
      node("Div", {"shape", "two"}, {"half"}) + node("Concat", {"two", "half"}, {"extents"}, attribute("axis", {0})) +
      node("Reshape", {"x", "extents"}, {"halves"}) + node("Cast", {"shape"}, {"length"}, attribute("to", {f32})) +
      node("Sqrt", {"length"}, {"root"}) + integers("two", {1}, {2}) + input("x") + output("y")));
  const std::int64_t launched = sm::stats().kernels_launched;
  const sm::Lazy<float> y = first(network(list({2, 4, 6, 8})));
  CHECK(first(network(sm::zeros<float>({16}))).shape() == sm::Shape{2, 8});
  CHECK(sm::stats().kernels_launched == launched);
  CHECK((sm::explain(y).kernels.size() == 1 && sm::explain(y).setup_launches == 0));
  CHECK(same(y, {{2, 2}, {1, 2, 3, 4}}));
  CHECK(refused([&] { return network(list({1, 2, 3})); }, "Reshape for 'halves': the 3 elements of [3] do not fill"));
}

TEST_CASE("an input that gives a shape is read by each call") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::OnnxModel network =
      load(model(node("Reshape", {"x", "shape"}, {"y"}) + input("x") + input("shape", i64) + output("y")), device);
  const auto x = sm::zeros<float>({6}, {.device = device});
  const auto shape = whole({2}, {2, 3});
  CHECK(first(network(x, shape)).shape() == sm::Shape{2, 3});
  shape.data()[0] = -1;
  shape.data()[1] = 2;
  CHECK(first(network(x, shape)).shape() == sm::Shape{3, 2});
  CHECK(first(network(x, whole({2}, {5, 0}, device) + 1)).shape() == sm::Shape{6, 1});
  const auto reshaped = [&](const sm::Lazy<std::int64_t>& extents) { return first(network(x, extents)); };
  CHECK(refused([&] { return sm::compile(reshaped, shape); }, "needs the values of an input now"));
}

TEST_CASE("a condition that takes much work is computed by kernels") {
  const std::string branches = subgraph("then_branch", node("Shape", {"x"}, {"a"}) + output("a", i64)) +
                               subgraph("else_branch", output("none", i64));
  const sm::OnnxModel network =
      load(model(node("ReduceMax", {"x"}, {"top"}) + node("Cast", {"top"}, {"any"}, attribute("to", {boolean})) +
                 node("If", {"any"}, {"y"}, branches) + integers("none", {1}, {-1}) + input("x") + output("y", i64)));
  const auto x = sm::zeros<float>({50'000});
  CHECK(same(network(x)[0].as<std::int64_t>(), {{1}, {-1}}));
  x.data()[49'999] = 1;
  CHECK(same(network(x)[0].as<std::int64_t>(), {{1}, {50'000}}));
}

TEST_CASE("a loop of a fixed form stays a loop") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::OnnxModel network =
      load(loop_of(node("Add", {"v", "x"}, {"next"}) + node("CastLike", {"i", "x"}, {"item"}) +
                   node("Identity", {"go"}, {"again"})),
           device);
  const auto x = list({1, 2}, device);
  const auto outputs = network(x, whole({}, {3}));
  CHECK(same(first(outputs), {{2}, {4, 8}}));
  CHECK(same(outputs[1].as<float>(), {{3}, {0, 1, 2}}));
  CHECK(sm::explain(network(x, whole({}, {1'000'000}))[0]).kernels.size() == sm::explain(outputs[0]).kernels.size());
  CHECK(network(x, whole({}, {0}))[1].shape() == sm::Shape{0});
  if (device.is_cpu()) CHECK(same(std::get<0>(sm::grad(sm::sum(first(outputs)), x)), {{2}, {4, 4}}));
}

TEST_CASE("a loop is unrolled if its shapes change or it ends by itself") {
  const std::string total = node("ReduceSum", {"v"}, {"item"}, attribute("keepdims", {0}));
  const std::string growing = node("Concat", {"v", "x"}, {"next"}, attribute("axis", {0})) + total;
  CHECK(same(load(loop_of(growing + node("Identity", {"go"}, {"again"})))(list({1, 2}), whole({}, {3}))[1].as<float>(),
             {{3}, {3, 6, 9}}));

  const sm::OnnxModel doubling = load(loop_of(node("Add", {"v", "v"}, {"next"}) + total + floats("limit", {}, {20}) +
                                              node("Less", {"item", "limit"}, {"again"})));
  CHECK(same(doubling(list({3}), whole({}, {100}))[1].as<float>(), {{4}, {3, 6, 12, 24}}));
  CHECK(first(doubling(list({30}), whole({}, {100}))).shape() == sm::Shape{1});
  CHECK(refused([&] { return doubling(list({0}), whole({}, {INT64_MAX})); }, "has more than 10000 steps"));
}

TEST_CASE("functions are expanded, with their attributes and defaults") {
  const std::string total = function("Total", node("ReduceSum", {"x"}, {"y"}, reference("keepdims", "keep"), 7) +
                                                  field(11, field(1, "keep") + field(3, 0)));
  const std::string outer = function("Outer", node("own.Total", {"x"}, {"y"}, reference("keep", "asked"), 7));
  const auto outputs =
      load(model(node("own.Outer", {"x"}, {"kept"}, attribute("asked", {1})) + node("own.Outer", {"x"}, {"dropped"}) +
                 input("x") + output("kept") + output("dropped")) +
           total + outer)(list({1, 2}));
  CHECK(same(first(outputs), {{1}, {3}}));
  CHECK(outputs[1].shape() == sm::Shape{});
}

TEST_CASE("elements are read from each field that may hold them") {
  const std::string graph = initializer("a", f32, {2}, field(4, bytes_of(std::vector{1.5F, -2.0F}))) +
                            initializer("b", f64, {2}, field(10, bytes_of(std::vector{0.1, 3.0}))) +
                            initializer("c", f16, {2}, fields(5, Integers{0x3C00, 0xC100})) +
                            initializer("d", i32, {2}, field(5, hex("ffffffffffffffffff01 07"))) + output("a") +
                            output("b", f64) + output("c", f16) + output("d", i32);
  const std::vector<sm::AnyTensor> tensors = sm::eval(load(model(graph))());
  CHECK(same(tensors[0].as<float>(), {{2}, {1.5, -2}}));
  CHECK(same(tensors[1].as<double>(), {{2}, {0.1, 3}}));
  CHECK(same(tensors[2].as<sm::Float16>(), {{2}, {1, -2.5}}));
  CHECK(same(tensors[3].as<std::int32_t>(), {{2}, {-1, 7}}));
}

TEST_CASE("external data comes only from the model's folder") {
  namespace fs = std::filesystem;
  const std::string data = bytes_of(std::vector{9.0F, 10.0F, 20.0F});
  const ScratchFile outside(data);
  const ScratchFile inside(data);
  const std::string path = inside.folder() + "/model.onnx";
  const auto run = [&](const std::string& location, const std::string& offset = "4") {
    std::ofstream(path, std::ios::binary) << offset_by(external(location, offset));
    return first(sm::load_onnx(path)(list({1, 2})));
  };
  fs::create_symlink("tensors", inside.folder() + "/near");
  fs::create_symlink(outside.path(), inside.folder() + "/far");
  fs::create_directory_symlink(outside.folder(), inside.folder() + "/folder");
  CHECK(same(run("tensors"), {{2}, {11, 22}}));
  CHECK(same(run("./near", "0"), {{2}, {10, 12}}));

  const std::string upwards = "../" + fs::path(outside.folder()).filename().string() + "/tensors";
  for (const std::string& location : Names{outside.path(), upwards, "far", "folder/tensors"}) {
    check_error(path, "outside the model's folder", [&] { run(location); });
  }
  check_error(path, "No such file", [&] { run("absent"); });
  check_error(path, "not a regular file", [&] { run("."); });
  check_error(path, "8 bytes at offset 5 lie outside the file, which has 12", [&] { run("tensors", "5"); });
  check_error(path, "lie outside the file", [&] { run("tensors", "9223372036854775807"); });
  check_error(path, "is '-4', which is not from 0", [&] { run("tensors", "-4"); });
}

TEST_CASE("weights that stay on disk are read when a plan needs them") {
  constexpr std::int64_t side = 128;
  std::vector<float> weights(side * side);
  std::iota(weights.begin(), weights.end(), 0.0F);
  const std::string raw = field(9, bytes_of(weights));
  // One weight is packed, and the other is read in each run.
  const ScratchFile file(model(node("MatMul", {"x", "w"}, {"product"}) + node("Add", {"product", "b"}, {"y"}) +
                               initializer("w", f32, {side, side}, raw) + initializer("b", f32, {side, side}, raw) +
                               input("x", f32, {"rows", "128"}) + output("y")));
  const sm::OnnxModel network = sm::load_onnx(file.path(), {.device = sm::Device::cpu(), .weights_stay_on_disk = true});
  const sm::Tensor<float> x = sm::cast<float>(sm::arange<float>(side).unsqueeze(1) == sm::arange<float>(side));
  const auto twice = sm::eval(sm::tensor<float>({side, side}, weights) * 2);
  CHECK(same(first(network(x)), twice));

  std::ofstream(file.path(), std::ios::app) << "more";
  CHECK(same(first(network(x)), twice));
  CHECK(refused([&] { return sm::eval(first(network(x.slice(0, {.stop = 1})))); }, "has changed since it was loaded"));
}

TEST_CASE("a model's file that shrinks while it is parsed is an error") {
  const ScratchFile file(field(1, std::string(100000, 'x')) + field(2, std::string("last")));
  const sm::io::onnx::ModelFile opened(file.path());
  sm::io::onnx::Fields fields(opened.all());
  REQUIRE(fields.next());
  std::filesystem::resize_file(file.path(), 10);
  CHECK(refused([&] { return fields.next(); }, "the file shrank while it was being read"));
}

TEST_CASE("a model that is cut short anywhere is refused") {
  const std::string bytes = layer();
  check_refused("", "the file is empty");
  for (std::size_t size = 1; size < bytes.size(); ++size) check_refused(bytes.substr(0, size), "the file is truncated");
  check_refused("<html></html>", "is no ONNX model");
}

TEST_CASE("sizes are checked before anything is allocated") {
  const std::string two = field(9, bytes_of(std::vector{1.0F, 2.0F}));
  check_refused(offset_by(two, {1LL << 40}), "'w' of f32 [1099511627776] needs 4398046511104 bytes, but has 8");
  check_refused(offset_by("", {1LL << 40}), "needs 1099511627776 elements, but has 0");
  check_refused(offset_by(two, {1LL << 62, 4, 2}), "the size of the tensor 'w' overflows");
  check_refused(offset_by(two, {-2}), "negative extent");
  check_refused(offset_by(two, Integers(65, 1)), "more than 64 axes");
  check_refused(model(input("x", f32, {"4611686018427387904", "8"})), "the size of 'x' overflows");

  const sm::OnnxModel fill = load(model(node("ConstantOfShape", {"shape"}, {"y"}) + input("shape", i64) + output("y")));
  CHECK(refused([&] { return fill(whole({2}, {1LL << 40, 1LL << 40})); }, "too many elements"));
}

TEST_CASE("cycles and undefined values are refused") {
  check_refused(model(node("Add", {"x", "b"}, {"a"}) + node("Relu", {"a"}, {"b"}) + input("x") + output("b")),
                "the graph has a cycle: Add for 'a'");
  check_refused(
      model(node("If", {"x"}, {"y"}, subgraph("then_branch", output("y"))) + input("x", boolean) + output("y")),
      "the graph has a cycle: If for 'y'");
  check_refused(model(node("Relu", {"z"}, {"y"}) + output("y")), "the value 'z', which nothing defines");
  check_refused(model(node("Relu", {"x"}, {"x"}) + input("x")), "'x' is defined twice");
  check_refused(model(node("own.A", {"x"}, {"y"}) + input("x") + output("y")) +
                    function("A", node("own.B", {"x"}, {"y"}, "", 7)) +
                    function("B", node("own.A", {"x"}, {"y"}, "", 7)),
                "the function own.A is recursive");
}

TEST_CASE("nesting and expansion have limits, but a long chain has none") {
  std::string nested;
  for (int depth = 0; depth < 2000; ++depth) nested = node("If", {"x"}, {}, subgraph("then_branch", nested));
  check_refused(model(nested), "graphs are nested more than 32 deep");

  // Each function calls the one before it once or twice.
  const auto tower = [](int height, bool doubles) {
    std::string bytes = function("F0", node("Relu", {"x"}, {"y"}, "", 7));
    for (int level = 1; level <= height; ++level) {
      const std::string below = fmt::format("own.F{}", level - 1);
      bytes += function(fmt::format("F{}", level),
                        node(below, {"x"}, {"t"}, "", 7) + node(doubles ? below : "Relu", {"t"}, {"y"}, "", 7));
    }
    return model(node(fmt::format("own.F{}", height), {"x"}, {"y"}) + input("x") + output("y")) + bytes;
  };
  CHECK(first(load(tower(31, false))(list({1}))).shape() == sm::Shape{1});
  check_refused(tower(32, false), "calls of functions are nested more than 32 deep");
  check_refused(tower(30, true), "more than 1000000 nodes");

  std::string chain = input("0") + output("20000");
  for (int link = 20'000; link > 0; --link) chain += node("Relu", {std::to_string(link - 1)}, {std::to_string(link)});
  CHECK(first(load(model(chain))(list({1}))).shape() == sm::Shape{1});
}

TEST_CASE("an import's work is limited, however few bytes ask for it") {
  const auto stops = [](const std::string& graph) {
    const ScratchFile file(model(graph + integers("many", {}, {9000}) + integers("shape", {1}, {9000})));
    const sm::OnnxModel network = sm::io::onnx::load_within(file.path(), {.device = sm::Device::cpu()}, 1 << 13);
    return refused([&] { return network(); }, "more work than the limit of 8192");
  };
  const std::string zeros = node("ConstantOfShape", {"shape"}, {"zeros"});
  CHECK(stops(zeros + node("NonZero", {"zeros"}, {"y"})));
  CHECK(stops(zeros + node("SplitToSequence", {"zeros"}, {"y"})));
  CHECK(stops(floats("x", {1}, {1}) + node("Resize", {"x", "", "", "shape"}, {"y"})));
  CHECK(stops(floats("x", {9000, 0}, {}) + node("Unique", {"x"}, {"y"}, attribute("axis", {0}))));
  CHECK(stops(floats("boxes", {1, 200, 4}, std::vector(800, 0.0F)) +
              floats("scores", {1, 1, 200}, std::vector(200, 1.0F)) +
              node("NonMaxSuppression", {"boxes", "scores", "many"}, {"y"})));
  const std::string no_nodes = input("i") + input("go") + input("s") + output("go") + output("s");
  CHECK(stops(node("SequenceEmpty", {}, {"list"}) +
              node("Loop", {"many", "", "list"}, {"y"}, subgraph("body", no_nodes))));
}

TEST_CASE("work on the values of an input is not limited") {
  const auto shape_for = [](const std::string& graph, const sm::Shape& shape) {
    const ScratchFile file(model(graph + field(11, field(1, "x") + field(2, field(1, field(1, f32))))));
    const sm::OnnxModel network = sm::io::onnx::load_within(file.path(), {.device = sm::Device::cpu()}, 1 << 15);
    return network(sm::tensor<float>(shape, std::vector(shape.numel(), 1.0F), {.device = sm::Device::cpu()}))[0]
        .shape();
  };
  const std::string indices = output("y", i64);
  CHECK(shape_for(node("NonZero", {"x"}, {"y"}) + indices, {2, 20'000}) == sm::Shape{2, 40'000});
  CHECK(shape_for(node("Unique", {"x"}, {"y"}) + output("y"), {40'000}) == sm::Shape{1});
  const std::string suppression =
      node("NonMaxSuppression", {"boxes", "scores", "many"}, {"y"}) + indices + integers("many", {}, {9000});
  CHECK(shape_for(
            suppression + node("Identity", {"x"}, {"boxes"}) + floats("scores", {1, 1, 300}, std::vector(300, 1.0F)),
            {1, 300, 4}) == sm::Shape{300, 3});
  CHECK(shape_for(
            suppression + node("Identity", {"x"}, {"scores"}) + floats("boxes", {1, 300, 4}, std::vector(1200, 0.0F)),
            {1, 1, 300}) == sm::Shape{300, 3});

  // It adds 1 to a state of 2,000 elements until their sum reaches 40,000, so each of 19 steps reads that state.
  const std::string body = node("Add", {"v", "one"}, {"next"}) + node("ReduceSum", {"next"}, {"sum"}) +
                           node("Less", {"sum", "enough"}, {"again"}) + input("i", i64, {}) + input("go", boolean, {}) +
                           input("v") + output("again", boolean) + output("next") + output("sum");
  CHECK(shape_for(node("Loop", {"", "start", "x"}, {"last", "y"}, subgraph("body", body)) + floats("one", {}, {1}) +
                      floats("enough", {}, {40'000}) + initializer("start", boolean, {}, field(5, 1)) + output("y"),
                  {1000, 2}) == sm::Shape{19, 1, 1});
}

TEST_CASE("a transposed convolution is imported at once, whatever its stride") {
  const auto x = sm::tensor<float>({1, 1, 2}, {1, 2}, {.device = sm::Device::cpu()});
  const auto y = sm::apply_onnx("ConvTranspose", {x, x}, {.attributes = {{"strides", INT32_MAX}, {"dilations", 2}}});
  CHECK(y[0].shape() == sm::Shape{1, 1, std::int64_t{INT32_MAX} + 3});
}

TEST_CASE("one error names all that is not supported") {
  const std::string graph = node("StringConcat", {"s", "s"}, {"t"}) + node("com.example.Odd", {"x"}, {"a"}) +
                            node("Relu", {"x"}, {"b"}, attribute("slope", {1})) +
                            node("Cast", {"x"}, {"c"}, attribute("to", {u16})) +
                            node("If", {"x"}, {}, subgraph("then_branch", node("ImageDecoder", {"x"}, {"d"}))) +
                            input("x") + input("s", string);
  check_refused(model(graph),
                "the attribute slope of Relu; the operator ImageDecoder; the operator StringConcat; the operator "
                "com.example.Odd; the type string in StringConcat; the type uint16 in Cast");
  check_refused(model("", 99), "its opset is 99");
}

TEST_CASE("one operator is applied without a file") {
  const auto x = list({3, 1, 2});
  const auto top = sm::apply_onnx("TopK", {x, whole({1}, {2})}, {.attributes = {{"largest", 0}}, .outputs = 2});
  CHECK(same(top[1].as<std::int64_t>(), {{2}, {1, 2}}));
  CHECK(same(first(sm::apply_onnx("Clip", {x, {}, list({2})})), {{3}, {2, 1, 2}}));
  CHECK(same(first(sm::apply_onnx("Clip", {x}, {.attributes = {{"min", 2}}, .opset = 6})), {{3}, {3, 2, 2}}));
  CHECK(refused([&] { return sm::apply_onnx("Gelu", {x}, {.attributes = {{"approximate", "x"}}}); },
                "'x' is not supported"));
  CHECK(refused([&] { return sm::apply_onnx("Softmax", {x}, {.attributes = {{"axis", 0.5}}}); }, "must be an integer"));
  CHECK(refused([&] { return sm::apply_onnx("Exp", {whole({}, {1})}); }, "it takes floats, not i64"));
  CHECK(refused([&] { return sm::apply_onnx("Add", {x}); }, "input 1 is missing"));
  CHECK(refused([&] { return sm::apply_onnx("Relu", {x}, {.outputs = 2}); }, "has 2 outputs, but gives 1"));
}

TEST_CASE("ReduceLogSumExp takes large numbers, infinities, integers and no axes") {
  const auto x = sm::tensor<float>({3, 2}, {1000, 1000, -HUGE_VALF, -HUGE_VALF, HUGE_VALF, 0});
  const auto rows = sm::apply_onnx("ReduceLogSumExp", {x, whole({1}, {1})});
  CHECK(near(first(rows), {{3, 1}, {1000 + std::log(2), -HUGE_VAL, HUGE_VAL}}, {.relative = 0x1p-23}));
  CHECK(same(first(sm::apply_onnx("ReduceLogSumExp", {x}, {.attributes = {{"noop_with_empty_axes", 1}}})), x));
  CHECK(same(sm::apply_onnx("ReduceLogSumExp", {whole({3}, {5, 5, 5})})[0].as<std::int64_t>(), {{1}, {6}}));
}

TEST_CASE("the functions that kernels lack agree with the C library") {
  const std::vector<double> points{-1e300, -710.2, -3, -1, -0.3, 0, 1e-12, 0.7, 0.999999, 1, 1.5, 1e9, HUGE_VAL};
  const auto x = sm::tensor<double>({std::ssize(points)}, points);
  const auto check = [&](const char* name, const std::vector<sm::AnyExpression>& result, double (*expected)(double)) {
    INFO(name);
    std::vector<double> values(points.size());
    std::transform(points.begin(), points.end(), values.begin(), expected);
    CHECK(near(result[0].as<double>(), {x.shape(), values}, {.relative = 2e-15}));
  };
  const std::map<const char*, double (*)(double)> functions{
      {"Asin", std::asin}, {"Acos", std::acos},   {"Atan", std::atan},   {"Sinh", std::sinh},
      {"Cosh", std::cosh}, {"Asinh", std::asinh}, {"Acosh", std::acosh}, {"Atanh", std::atanh}};
  for (const auto& [name, expected] : functions) check(name, sm::apply_onnx(name, {x}), expected);
  check("Mod", sm::apply_onnx("Mod", {sm::maximum(x, -1e80), sm::full<double>({}, 0.1)}, {.attributes = {{"fmod", 1}}}),
        [](double a) { return std::fmod(std::max(a, -1e80), 0.1); });
}

TEST_CASE("random operators have their distributions, and draw anew in each call unless they have a seed") {
  constexpr int count = 40'000;
  const auto x = sm::full<float>({count}, 0.25F);
  const auto draw = [&](const char* name, const sm::OnnxOperatorOptions& options,
                        std::vector<sm::AnyExpression> more = {}) {
    more.insert(more.begin(), x);
    return Values(first(sm::apply_onnx(name, more, options))).elements;
  };
  const auto has_moments = [](const std::vector<double>& sample, double mean, double variance) {
    const double own = std::accumulate(sample.begin(), sample.end(), 0.0) / count;
    const double spread = std::inner_product(sample.begin(), sample.end(), sample.begin(), 0.0) / count - own * own;
    return near({{2}, {own, spread}}, {{2}, {mean, variance}}, {.relative = 0.05});
  };
  CHECK(has_moments(draw("RandomNormalLike", {.attributes = {{"mean", 3}, {"scale", 2}}}), 3, 4));
  CHECK(has_moments(draw("RandomUniformLike", {.attributes = {{"low", 1}, {"high", 7}}}), 4, 3));
  CHECK(has_moments(draw("Bernoulli", {}), 0.25, 0.1875));
  CHECK(has_moments(draw("Dropout", {}, {list({0.75}), sm::ones<bool>({})}), 0.25, 0.1875));
  const auto classes =
      sm::apply_onnx("Multinomial", {list({std::log(3.0F), 0}).view({1, 2})}, {.attributes = {{"sample_size", count}}});
  CHECK(has_moments(Values(classes[0].as<std::int32_t>()).elements, 0.25, 0.1875));
  CHECK((draw("Bernoulli", {}) != draw("Bernoulli", {})));
  CHECK((draw("Bernoulli", {.attributes = {{"seed", 1}}}) == draw("Bernoulli", {.attributes = {{"seed", 1}}})));
}

TEST_CASE("a zero point of zeros is left out, though its shape is checked") {
  const auto x = sm::tensor<std::uint8_t>({3}, {5, 6, 7});
  const auto dequantized = [&](const std::string& zeros) {
    return first(load(
        model(node("DequantizeLinear", {"x", "scale", zeros.empty() ? "" : "zero"}, {"y"}, attribute("axis", {0})) +
              floats("scale", {3}, {1, 2, 3}) + initializer("zero", u8, {std::ssize(zeros)}, field(9, zeros)) +
              input("x", u8) + output("y")))(x));
  };
  const auto bytes = [&](const std::string& zeros) { return sm::explain(dequantized(zeros)).kernels.at(0).bytes; };
  CHECK(bytes(hex("000000")) == bytes(""));
  CHECK(bytes(hex("000001")) > bytes(""));
  CHECK(same(dequantized(hex("000000")), {{3}, {5, 12, 21}}));
  CHECK(same(dequantized(hex("000001")), {{3}, {5, 12, 18}}));
  CHECK(refused([&] { return dequantized(hex("0000")); }, "scale or zero point"));
}

TEST_CASE("ONNX Runtime's operators and packed integers give what it gives") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::TensorDict file = sm::load_safetensors(in_repository("tests/io/onnx_runtime.safetensors"));
  int cases = 0;
  for (const std::string& entry : file.names()) {
    if (!entry.ends_with("/model")) continue;
    const std::string name = entry.substr(0, entry.find('/'));
    INFO(name);
    const sm::OnnxModel network = load(bytes_of(file.get<std::uint8_t>(entry).to_vector()), device);
    const auto results = sm::eval(network(numbered(file, name + "/input ", device)));
    const auto expected = numbered(file, name + "/output ", sm::Device::cpu());
    REQUIRE(results.size() == expected.size());
    for (std::size_t output = 0; output < results.size(); ++output) {
      INFO("output " << output);
      const double error = results[output].dtype() == sm::DType::f16 ? 0x1p-10 : 1e-5;
      CHECK(near(interpreted(as_doubles(results[output].to(sm::Device::cpu()))),
                 interpreted(as_doubles(expected[output])), {error, error}));
    }
    ++cases;
  }
  CHECK(cases > 70);
}

TEST_CASE("integers of 4 bits are read from a list too, and stay packed") {
  const auto table = [](const std::string& elements, const Integers& shape) {
    return model(node("Gather", {"w", "x"}, {"rows"}) + node("Cast", {"rows"}, {"y"}, attribute("to", {f32})) +
                 initializer("w", int4, shape, elements) + input("x", i64) + output("y"));
  };
  CHECK(same(first(load(table(fields(5, Integers{0x87, 0x0F}), {3}))(whole({3}, {2, 1, 0}))), {{3}, {-1, -8, 7}}));
  check_refused(table(field(9, "abc"), {3}), "needs 2 bytes, but has 3");
  check_refused(model(input("x", int4) + output("x", int4)), "the type int4 in 'x'");

  const auto rows = first(load(table(field(9, std::string(1 << 19, 'a')), {1024, 1024}))(whole({2}, {5, 7})));
  CHECK((sm::explain(rows).kernels.size() == 1 && sm::explain(rows).setup_launches == 0));
}

TEST_CASE("GroupQueryAttention refuses lengths that its cache does not have") {
  const auto attend = [](std::int32_t last, std::int32_t total) {
    const auto x = sm::zeros<float>({1, 1, 2});
    const auto past = sm::zeros<float>({1, 1, 2, 2});
    return first(
        sm::apply_onnx("com.microsoft.GroupQueryAttention",
                       {x, x, x, past, past, sm::full<std::int32_t>({1}, last), sm::full<std::int32_t>({}, total)},
                       {.attributes = {{"num_heads", 1}, {"kv_num_heads", 1}}}));
  };
  CHECK(same(attend(2, 3), {{1, 1, 2}, {0, 0}}));
  for (const auto& [last, total] : {std::pair{3, 3}, {-1, 3}, {3, 4}})
    CHECK(refused(attend(last, total), "seqlens_k does not fit"));
}

TEST_CASE("a model's own function comes before ONNX Runtime's operator of that name") {
  const std::string own = field(25, field(1, "Gelu") + field(4, "x") + field(5, "y") +
                                        node("Neg", {"x"}, {"y"}, "", 7) + field(10, "com.microsoft"));
  CHECK(
      same(first(load(model(node("com.microsoft.Gelu", {"x"}, {"y"}) + input("x") + output("y")) + own)(list({1, 2}))),
           {{2}, {-1, -2}}));
}

TEST_CASE("the manual lists each operator as imported or refused") {
  const std::string manual = sm::core::read_file(in_repository("docs/onnx.md")).value();
  const std::size_t refusals = manual.find("## What is refused");
  const std::string refused_part = manual.substr(refusals, manual.find("\n\n", manual.find('|', refusals)) - refusals);
  for (const std::string& whole_name : sm::onnx_operators()) {
    const std::string name = whole_name.substr(whole_name.rfind('.') + 1);
    INFO(name);
    CHECK(manual.find('`' + name + '`') < refusals);
    CHECK(refused_part.find('`' + name + '`') == std::string::npos);
  }
}
