// What all modules share, the containers and the initialisers.
#include <sstream>

#include <smelt/io/safetensors.hpp>
#include <smelt/nn.hpp>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"
#include "support/statistics.hpp"

namespace sm = smelt;
namespace nn = smelt::nn;
using Real = sm::Lazy<float>;
using Names = std::vector<std::string>;

namespace {

struct Block : nn::Module {
  nn::Linear<float> fc = add("fc", nn::Linear(2, 2));
  nn::BatchNorm1d<float> norm = add("norm", nn::BatchNorm1d(2));
  nn::Parameter<float> gain = add("gain", nn::Parameter(sm::ones<float>({1})));
  nn::Buffer<float> scratch = add("scratch", nn::Buffer(sm::zeros<float>({1})), {.persistent = false});

  Real operator()(const Real& x) const { return sm::relu(norm(fc(x))) * (gain * 2); }
};

Names names_of(const auto& pairs) {
  Names names;
  names.reserve(pairs.size());
  for (const auto& pair : pairs) names.push_back(pair.first);
  return names;
}

nn::Linear<> scaling(float factor) {
  const nn::Linear layer(2, 2, {.bias = false});
  layer.weight.assign(sm::tensor<float>({2, 2}, {factor, 0, 0, factor}));
  return layer;
}

bool is_uniform(const Values& values, double low, double high) {
  const auto [least, most] = std::ranges::minmax(values.elements);
  return least >= low - 1e-7 && most <= high + 1e-7 &&
         follows(values, [&](double x) { return (x - low) / (high - low); });
}

bool is_normal(const Values& values, double mean, double deviation, double low = -1e9, double high = 1e9) {
  const auto tail = [&](double x) { return std::erfc((x - mean) / deviation / std::numbers::sqrt2); };
  return follows(values, [&](double x) { return (tail(low) - tail(x)) / (tail(low) - tail(high)); });
}

}  // namespace

TEST_CASE("a module lists what it registered, in PyTorch's order") {
  const Block block;
  CHECK(names_of(block.named_parameters()) == Names{"gain", "fc.weight", "fc.bias", "norm.weight", "norm.bias"});
  CHECK(names_of(block.named_buffers()) == Names{"scratch", "norm.running_mean", "norm.running_var"});
  CHECK(names_of(block.named_buffers<std::int64_t>()) == Names{"norm.num_batches_tracked"});
  CHECK(names_of(block.named_children()) == Names{"fc", "norm"});
  CHECK(block.parameters<double>().empty());
  CHECK(block.parameters()[1].is(block.fc.weight));
  CHECK(block.get_parameter("norm.bias").is(block.norm.bias));
  CHECK(block.get_submodule("norm").get_buffer("running_var").is(block.norm.running_var));
  CHECK(fmt::format("{}", block.gain) == to_string(block.gain.tensor()));
  CHECK(fmt::format("{}", nn::Sequential(block, [](const auto& x) { return -x; })) ==
        "Sequential(\n  (0): Block(\n    (fc): Linear(2, 2)\n    (norm): BatchNorm1d(2, eps=1e-05)\n  )\n"
        "  (1): Function()\n)");
}

TEST_CASE("names must be new and simple") {
  const auto module = MODULE_CASE(nn::Module());
  const auto tensor = sm::ones<float>({2});
  const auto parameter = MODULE_CASE(module.add("weight", nn::Parameter(tensor)));
  CHECK(parameter.tensor().data() == tensor.data());
  const Block block = module.add("block", Block());
  CHECK(refused([&] { module.add("weight", nn::Identity()); }, "already a parameter, buffer or child named 'weight'"));
  CHECK(refused([&] { module.add("block", nn::Buffer(tensor)); }, "named 'block'"));
  CHECK(refused([&] { module.add("a.b", parameter); }, "'a.b' must not be empty or have a dot"));
  CHECK(refused([&] { block.fc.add("parent", module); }, "would contain itself"));
  CHECK(refused([&] { return module.get_parameter("block.scratch"); }, "there is no parameter 'block.scratch'"));
  CHECK(refused([&] { return module.get_parameter<double>("weight"); }, "holds f32, but f64 was asked for"));
  CHECK(refused([&] { return module.get_submodule("block.fc.x"); }, "there is no child 'block.fc.x'"));
  CHECK(refused(scaling(1).bias + 1, "its layer was made without it"));
}

TEST_CASE("copies share their mode and what is frozen") {
  const Block block;
  const nn::Sequential outer(block, nn::Dropout());
  outer.eval();
  CHECK(!block.norm.is_training());
  block.train();
  CHECK((block.norm.is_training() && !outer.is_training()));
  outer.get_submodule("0.fc").set_requires_grad(false);
  CHECK((!block.fc.weight.requires_grad() && !block.fc.bias.requires_grad() && block.gain.requires_grad()));
}

TEST_CASE("a tied parameter is listed once, saved under each name, and loaded from either") {
  const nn::Sequential pair(scaling(2), scaling(3));
  pair.get_parameter("1.weight").tie_to(pair.get_parameter("0.weight"));
  pair.get_parameter("0.weight").tie_to(pair.get_parameter("1.weight"));
  CHECK(names_of(pair.named_parameters()) == Names{"0.weight"});
  CHECK(pair.state_dict().names() == Names{"0.weight", "1.weight"});
  sm::TensorDict half;
  half.set("1.weight", scaling(5).weight.tensor());
  pair.load_state_dict(half);
  CHECK(same(pair(sm::ones<float>({2})), {{2}, {25, 25}}));
  CHECK(refused([&] { Block().gain.tie_to(scaling(1).weight); }, "the shapes [1] and [2, 2] differ"));
}

TEST_CASE("parameters follow a move to another device, and plans keep what they had") {
  const Block block;
  const auto x = sm::randn<float>({3, 2}, {.seed = 1});
  const auto plan = sm::compile(block, x);
  const Values before = plan(x);
  const nn::Parameter gain = block.parameters()[0];

  block.to(sm::Device::cuda());
  CHECK(gain.device() == sm::Device::cuda());
  CHECK(near(block(x.to(sm::Device::cuda())), before, {1e-5}));
  nn::init::zeros(gain);
  CHECK(same(plan(x), before));
  CHECK(same(block.norm.num_batches_tracked, {{}, {2}}));

  CHECK_THROWS_AS(block.to(sm::Device::cuda(99)), sm::Error);
  CHECK(gain.device() == sm::Device::cuda());
}

TEST_CASE("a state dict passes through a file into the memory that a plan reads") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::randn<float>({3, 2}, {.seed = 1});
  const Block trained;
  sm::eval(trained(x));
  trained.eval();
  const ScratchFile file;
  sm::save_safetensors(file.path(), trained.state_dict());
  const sm::TensorDict saved = sm::load_safetensors(file.path());
  CHECK(saved.names() == Names{"fc.bias", "fc.weight", "gain", "norm.bias", "norm.num_batches_tracked",
                               "norm.running_mean", "norm.running_var", "norm.weight"});

  const Block fresh;
  fresh.to(device);
  fresh.eval();
  const auto plan = sm::compile(fresh, x.to(device));
  const sm::Stats before = sm::stats();
  fresh.load_state_dict(saved);
  CHECK(sm::stats().plans_built == before.plans_built);
  CHECK(near(plan(x.to(device)), trained(x), {1e-5}));
}

TEST_CASE("loading reads everything first, and takes strided tensors on both sides") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto memory = sm::tensor<float>({2, 2}, {1, 2, 3, 4}, {device});
  const nn::ParameterList columns{nn::Parameter(memory.select(1, 0)), nn::Parameter(memory.select(1, 1))};
  sm::TensorDict swapped;
  swapped.set("0", columns[1].tensor());
  swapped.set("1", columns[0].tensor());
  columns.load_state_dict(swapped);
  CHECK(same(memory, {{2, 2}, {2, 1, 4, 3}}));
}

TEST_CASE("a mismatch lists every entry and changes nothing, unless it is allowed") {
  const Block block;
  sm::TensorDict state = nn::Sequential(nn::named("norm", nn::BatchNorm1d(2))).state_dict();
  state.set("gain", sm::full<sm::BFloat16>({1}, sm::BFloat16(7)));
  state.set("scratch", sm::ones<float>({1}));
  state.set("norm.bias", sm::ones<float>({3}));
  state.set("norm.weight", sm::ones<std::int32_t>({2}));
  CHECK(refused([&] { block.load_state_dict(state); },
                "\n  misshapen: norm.bias is f32 [3], but the module has f32 [2]"
                "\n  misshapen: norm.weight is i32 [2], but the module has f32 [2]"
                "\n  extra: scratch\n  missing: fc.bias\n  missing: fc.weight"));
  CHECK(same(block.gain, {{1}, {1}}));

  const nn::LoadResult result = block.load_state_dict(state, {.strict = false});
  CHECK(result.missing == Names{"fc.bias", "fc.weight"});
  CHECK(result.extra == Names{"scratch"});
  CHECK(result.misshapen == Names{"norm.bias", "norm.weight"});
  CHECK(same(block.gain, {{1}, {7}}));
}

TEST_CASE("a batch norm loads weights that have no counter") {
  sm::TensorDict state;
  for (const char* name : {"running_mean", "running_var"}) state.set(name, sm::full<float>({1}, 3));
  const nn::BatchNorm2d norm(1, {.affine = false});
  CHECK(norm.load_state_dict(state).missing.empty());
  CHECK(same(norm.running_mean, {{1}, {3}}));
}

TEST_CASE("fusion crosses modules") {
  const auto device = GENERATE(from_range(test_devices()));
  const nn::Sequential model(nn::Conv2d(8, 8, 3), nn::BatchNorm2d(8), nn::PReLU(), nn::Dropout(),
                             [](const auto& x) { return sm::tanh(x); });
  model.to(device);
  model.eval();
  CHECK(sm::explain(model(sm::empty<float>({2, 8, 9, 9}, {device}))).kernels.size() == 1);
}

TEST_CASE("lists and dicts register what they hold") {
  const auto a = scaling(2), b = scaling(3);
  const auto x = sm::ones<float>({2});

  const auto list = MODULE_CASE(nn::ModuleList{a, b});
  nn::ModuleList(list).push_back(scaling(5));
  CHECK(list.state_dict().names() == Names{"0.weight", "1.weight", "2.weight"});
  CHECK(list[-2].weight.is(b.weight));
  CHECK(refused([&] { return list[3]; }, "ModuleList: there is no item 3 in a list of 3"));

  const auto dict = MODULE_CASE(nn::ModuleDict<nn::AnyModule<>>{{"b", b}, {"a", a}});
  dict.insert("minus", [](const auto& y) { return -y; });
  CHECK(names_of(dict) == Names{"b", "a", "minus"});
  CHECK(dict.state_dict().names() == Names{"a.weight", "b.weight"});
  CHECK(same(dict["minus"](dict["b"](x)), {{2}, {-3, -3}}));
  CHECK((dict.contains("a") && !dict.contains("c")));
  CHECK(refused([&] { return dict["c"]; }, "ModuleDict: there is no item 'c'"));

  const nn::Parameter p = a.weight, q = b.weight;
  CHECK(MODULE_CASE(nn::ParameterList{p, q}).get_parameter("1").is(q));
  CHECK(MODULE_CASE(nn::ParameterDict<>{{"p", p}, {"q", q}}).get_parameter("q").is(q));

  const auto chain = MODULE_CASE(nn::Sequential(a, b));
  chain.push_back([](const auto& y) { return y + 1; });
  chain.push_back(scaling(10));
  CHECK(chain.state_dict().names() == Names{"0.weight", "1.weight", "3.weight"});
  CHECK(same(chain(x), {{2}, {70, 70}}));
  CHECK(same(nn::Sequential()(x), x));
}

TEST_CASE("Torch7's tables branch and join") {
  const auto a = scaling(2), b = scaling(3);
  const auto x = sm::tensor<float>({2}, {1, 10});
  const std::int64_t axis = 0, index = -1;
  const nn::Sequential residual(MODULE_CASE(nn::ConcatTable(a, b)), MODULE_CASE(nn::CAddTable()));
  CHECK(same(residual(x), {{2}, {5, 50}}));
  CHECK(residual.state_dict().names() == Names{"0.0.weight", "0.1.weight"});
  CHECK(same(MODULE_CASE(nn::Concat(axis, a, b))(x), {{4}, {2, 20, 3, 30}}));
  CHECK(same(nn::Sequential(MODULE_CASE(nn::SplitTable(axis)), MODULE_CASE(nn::SelectTable(index)))(x), {{}, {10}}));

  const auto flatten = MODULE_CASE(nn::FlattenTable());
  const auto flat = flatten(std::tuple(-x, std::vector(2, nn::ConcatTable(a, nn::Identity())(x))));
  CHECK(same(sm::concat(flat), {{10}, {-1, -10, 2, 20, 1, 10, 2, 20, 1, 10}}));
  CHECK(refused([] { return nn::CAddTable()(std::vector<Real>()); }, "the list is empty"));
}

TEST_CASE("parameters become one vector, and come back from one") {
  const nn::Sequential model(scaling(2), nn::PReLU());
  model.to(GENERATE(from_range(test_devices())));
  const Real all = MODULE_CASE(nn::parameters_to_vector(model.parameters()));
  CHECK(same(all, {{5}, {2, 0, 0, 2, 0.25}}));
  const auto vector = sm::flip(all, 0);
  MODULE_CASE(nn::vector_to_parameters(vector, model.parameters()));
  CHECK(same(all, {{5}, {0.25, 2, 0, 0, 2}}));
  CHECK(refused([&] { nn::vector_to_parameters(sm::ones<float>({4}), model.parameters()); }, "need [5]"));
}

TEST_CASE("layers start as PyTorch's do") {
  sm::manual_seed(1);
  const nn::Linear linear(25, 2000);
  CHECK((is_uniform(linear.weight, -0.2, 0.2) && is_uniform(linear.bias, -0.2, 0.2)));
  CHECK(is_uniform(nn::Bilinear(25, 9, 20).weight, -0.2, 0.2));
  CHECK(is_uniform(nn::Conv2d(8, 200, {5, 5}, {.groups = 2}).weight, -0.1, 0.1));
  CHECK(is_uniform(nn::ConvTranspose2d(200, 8, 5, {.groups = 2}).weight, -0.1, 0.1));
  CHECK(is_normal(nn::Embedding(100, 50).weight, 0, 1));
  CHECK(same(nn::Embedding(3, 2, {.padding_idx = -1}).weight.tensor().select(0, 2), {{2}, {0, 0}}));
  const nn::BatchNorm1d norm(1);
  CHECK(same(sm::concat<float>({norm.weight, norm.bias, norm.running_mean, norm.running_var}), {{4}, {1, 0, 0, 1}}));
  sm::manual_seed(1);
  CHECK(same(nn::Linear(25, 2000).weight, linear.weight));
}

TEST_CASE("random initialisers have their distributions") {
  using namespace nn::init;
  sm::manual_seed(2);
  const nn::Parameter weight(sm::empty<float>({60, 40, 5}, {GENERATE(from_range(test_devices()))}));
  uniform(weight, {.a = -3, .b = 1});
  CHECK(is_uniform(weight, -3, 1));
  normal(weight, {.mean = 2, .std = 3});
  CHECK(is_normal(weight, 2, 3));
  for (const auto& [a, b] : {std::pair(-2.0, 2.0), {0.75, 1.5}, {1.25, 9.0}, {5.0, 5.0625}, {6.0, 1e9}, {-9.0, 0.5}}) {
    trunc_normal(weight, {.mean = 1, .std = 0.5, .a = a, .b = b});
    CHECK(is_normal(weight, 1, 0.5, a, b));
  }
  xavier_uniform(weight, {.gain = 2});
  CHECK(is_uniform(weight, -2 * std::sqrt(6.0 / 500), 2 * std::sqrt(6.0 / 500)));
  xavier_normal(weight);
  CHECK(is_normal(weight, 0, std::sqrt(2.0 / 500)));
  MODULE_CASE(nn::init::kaiming_uniform(weight));
  CHECK(is_uniform(weight, -std::sqrt(6.0 / 200), std::sqrt(6.0 / 200)));
  kaiming_normal(weight, {.mode = FanMode::fan_out, .nonlinearity = Nonlinearity::tanh, .seed = 7});
  CHECK(is_normal(weight, 0, 5.0 / 3 / std::sqrt(300)));

  const auto wide = sm::empty<double>(weight.shape());
  kaiming_normal(wide, {.mode = FanMode::fan_out, .nonlinearity = Nonlinearity::tanh, .seed = 7});
  CHECK(near(weight, wide, {0, 1e-7}));
  CHECK(calculate_gain(Nonlinearity::leaky_relu, 0.2) == Approx(1.3867504905630728));
}

TEST_CASE("an orthogonal weight has orthogonal rows or columns") {
  const auto flat = sm::empty<double>({2, 3, 2}), tall = sm::empty<double>({6, 2});
  nn::init::orthogonal(flat, {.gain = 3});
  nn::init::orthogonal(tall, {.gain = 3});
  for (const auto& rows : {flat.view({2, 6}), tall.transpose(0, 1).clone()}) {
    CHECK(near(sm::linear(rows, rows), {{2, 2}, {9, 0, 0, 9}}, {1e-13}));
  }
}

TEST_CASE("the other initialisers give their patterns") {
  const auto made = [](const sm::Shape& shape, const auto& initialize) {
    const auto tensor = sm::full<float>(shape, 7);
    initialize(tensor);
    return Values(tensor).elements;
  };
  using List = std::vector<double>;
  CHECK(made({2}, [](const auto& x) { nn::init::constant(x, 3); }) == List{3, 3});
  CHECK(made({2}, nn::init::ones) == List{1, 1});
  CHECK(made({2, 3}, nn::init::eye) == List{1, 0, 0, 0, 1, 0});
  CHECK(made({4, 1, 2}, [](const auto& x) { nn::init::dirac(x, {.groups = 2}); }) == List{0, 1, 0, 0, 0, 1, 0, 0});
  CHECK(made({2, 2, 1, 3}, [](const auto& x) { nn::init::dirac(x); }) == List{0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0});
  CHECK(made({2, 1, 1, 4}, nn::init::bilinear) == List{0.25, 0.75, 0.75, 0.25, 0.25, 0.75, 0.75, 0.25});
  CHECK(made({1, 1, 3, 2}, nn::init::bilinear) == List{0.25, 0.25, 0.5, 0.5, 0.25, 0.25});
  CHECK(made({0, 3}, [](const auto& x) { nn::init::orthogonal(x); }).empty());

  const auto x = sm::zeros<float>({3});
  CHECK(refused([&] { nn::init::xavier_normal(x); }, "xavier_normal: the weight [3] must be [out, in, ...]"));
  CHECK(refused([&] { nn::init::eye(x); }, "must be a matrix"));
  CHECK(refused([&] { nn::init::uniform(x, {.a = 2}); }, "a=2 and b=1 must be finite and in order"));
  CHECK(refused([&] { nn::init::normal(x, {.std = -1}); }, "normal: std is -1, but must not be negative"));
  CHECK(refused([&] { nn::init::trunc_normal(x, {.a = 3}); }, "a=3 less than b=2"));
  CHECK(refused([&] { nn::init::dirac(x.view({3, 1, 1}), {.groups = 2}); }, "groups=2 must be positive and divide"));
}

TEST_CASE("a layer without state computes the operator of its name") {
  const Real x = sm::randn<float>({2, 3, 4, 4}, {.device = GENERATE(from_range(test_devices()))});
  CHECK(same(nn::ReLU()(x), sm::relu(x)));
  CHECK(same(nn::LeakyReLU({.negative_slope = 0.5})(x), sm::leaky_relu(x, {.negative_slope = 0.5})));
  CHECK(same(nn::GELU()(x), sm::gelu(x)));
  CHECK(same(nn::SiLU()(x), sm::silu(x)));
  CHECK(same(nn::Sigmoid()(x), sm::sigmoid(x)));
  CHECK(same(nn::Tanh()(x), sm::tanh(x)));
  CHECK(same(nn::Softmax(1)(x), sm::softmax(x, 1)));
  CHECK(same(nn::LogSoftmax(1)(x), sm::log_softmax(x, 1)));
  CHECK(same(nn::AvgPool2d({.kernel = 2})(x), sm::avg_pool2d(x, {.kernel = 2})));
  CHECK(same(nn::AdaptiveAvgPool2d(1)(x), sm::adaptive_avg_pool2d(x, 1)));
  const nn::Sequential both(nn::MaxPool2d({.kernel = 2}), nn::Flatten());
  CHECK(same(both(x), sm::reshape(sm::max_pool2d(x, {.kernel = 2}), {2, 12})));
  CHECK(fmt::format("{}", both) == "Sequential(\n  (0): MaxPool2d()\n  (1): Flatten()\n)");
}

TEST_CASE("a convolution prints the settings that are not its defaults") {
  const auto printed = [](const nn::ConvOptions& options) { return fmt::format("{}", nn::Conv2d(1, 8, 3, options)); };
  CHECK(printed({}) == "Conv2d(1, 8, kernel_size=[3, 3], stride=[1, 1])");
  CHECK_THAT(printed({.padding = 2, .dilation = {1, 2}}), mentions("padding=2, dilation=[1, 2])"));
  CHECK_THAT(printed({.padding = {{0, 1}, {2, 2}}}), mentions("padding=[[0, 1], 2])"));
  CHECK_THAT(printed({.padding = sm::Padding::same()}), mentions("padding=same)"));
}

TEST_CASE("a parameter goes to a stream as its tensor does") {
  std::ostringstream stream;
  stream << nn::Parameter(sm::ones<float>({2}, {sm::Device::cpu()}));
  CHECK(stream.str() == "[1, 1] (f32 [2] on cpu)");
}
