// The values and gradients of ONNX's operators at zero, at kinks and far into the tails.
#include <numbers>
#include <set>
#include <smelt/io/onnx.hpp>

#include "fuzz/onnx_samples.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/scratch.hpp"
#include "support/slopes.hpp"

namespace sm = smelt;

namespace {

using Attributes = std::map<std::string, sm::OnnxAttribute>;

template <class T>
Unary<T> onnx(const char* name, const Attributes& attributes = {}) {
  return [=](const sm::Lazy<T>& x) { return sm::apply_onnx(name, {x}, {attributes})[0].template as<T>(); };
}

/// One of the fuzzer's samples with its floats in f64, and its first output cast to that.
sm::OnnxModel model_in_f64(const std::string& name, std::string_view sample, int opset) {
  using namespace onnx_writer;
  std::string use;
  for (const std::string& word : fuzz::words(sample)) {
    use += (word[0] == 'f' && word.find('=') == std::string::npos ? "d" + word.substr(1) : word) + " ";
  }
  use.pop_back();
  const std::string graph = fuzz::onnx::use_of(name, use, "y") + node("Cast", {"y"}, {"z"}, attribute("to", {f64}));
  return sm::load_onnx(ScratchFile(model(graph + output("z", f64), opset)).path(), {.device = sm::Device::cpu()});
}

sm::AnyExpression zeros_of(sm::DType dtype, const sm::Shape& shape) {
  const sm::TensorOptions on_host{sm::Device::cpu()};
  if (dtype == sm::DType::f64) return sm::zeros<double>(shape, on_host);
  if (dtype == sm::DType::i64) return sm::zeros<std::int64_t>(shape, on_host);
  if (dtype == sm::DType::i32) return sm::zeros<std::int32_t>(shape, on_host);
  if (dtype == sm::DType::u8) return sm::zeros<std::uint8_t>(shape, on_host);
  return sm::zeros<bool>(shape, on_host);
}

/// Checks the gradient by each float input, at ordinary points from `least` on and at zeros, wherever the result is
/// finite. Gives the number of checks. It interprets, as there are hundreds of graphs.
int check_gradients(const sm::OnnxModel& model, double least) {
  using Arguments = std::vector<sm::AnyExpression>;
  Inputs inputs(sm::Device::cpu());
  Arguments ordinary;
  Arguments zeros;
  for (const sm::OnnxTensorInfo& input : model.inputs()) {
    std::vector<std::int64_t> extents;
    for (const sm::OnnxExtent& extent : *input.shape) extents.push_back(*extent.size);
    zeros.push_back(zeros_of(input.dtype, extents));
    ordinary.push_back(zeros.back());
    if (input.dtype == sm::DType::f64) ordinary.back() = inputs.reals<double>(extents, least, least + 0.8);
  }
  const auto weights = inputs.reals<double>(model(ordinary)[0].shape());
  const auto loss_at = [&](const Arguments& arguments) { return sm::sum(model(arguments)[0].as<double>() * weights); };
  const auto is_finite_at = [&](const Arguments& arguments) {
    return std::isfinite(interpreted(loss_at(arguments)).elements[0]);
  };
  int checked = 0;
  for (std::size_t position = 0; position < ordinary.size(); ++position) {
    if (ordinary[position].dtype() != sm::DType::f64) continue;
    INFO("input " << position);
    const auto slope_at = [&](Arguments arguments) {
      const sm::Lazy<double> x = arguments[position].as<double>() + 0;
      arguments[position] = x;
      return std::get<0>(sm::grad(loss_at(arguments) + 0 * sm::sum(x), x));
    };
    const auto direction = inputs.reals<double>(ordinary[position].shape());
    const auto moved_by = [&](double distance) {
      Arguments moved = ordinary;
      moved[position] = ordinary[position].as<double>() + distance * direction;
      return loss_at(moved);
    };
    if (is_finite_at(ordinary)) {
      constexpr double step = 1e-6;
      CHECK(near(interpreted(sm::sum(slope_at(ordinary) * direction)),
                 interpreted((moved_by(step) - moved_by(-step)) / (2 * step)), {1e-8, 1e-6}));
      ++checked;
    }
    if (is_finite_at(zeros)) {
      CHECK(same(interpreted(sm::any(sm::isnan(slope_at(zeros)))), {{}, {0}}));
      ++checked;
    }
  }
  return checked;
}

}  // namespace

TEMPLATE_TEST_CASE("circular and hyperbolic functions keep their digits everywhere", "", float, double) {
  using T = TestType;
  check_curves<T>(GENERATE(from_range(test_devices())),
                  {
                      {"Atan", onnx<T>("Atan"), atanl, [](Exact x) { return 1 / (1 + x * x); }},
                      {"Asin", onnx<T>("Asin"), asinl, [](Exact x) { return 1 / std::sqrt((1 - x) * (1 + x)); }},
                      {"Acos", onnx<T>("Acos"), acosl, [](Exact x) { return -1 / std::sqrt((1 - x) * (1 + x)); }},
                      {"Sinh", onnx<T>("Sinh"), sinhl, coshl},
                      {"Cosh", onnx<T>("Cosh"), coshl, sinhl},
                      {"Asinh", onnx<T>("Asinh"), asinhl, [](Exact x) { return 1 / std::sqrt(1 + x * x); }},
                      {"Acosh", onnx<T>("Acosh"), acoshl, [](Exact x) { return 1 / std::sqrt((x - 1) * (x + 1)); }},
                      {"Atanh", onnx<T>("Atanh"), atanhl, [](Exact x) { return 1 / ((1 - x) * (1 + x)); }},
                  });
}

TEST_CASE("imported activations have the slopes of Smelt's own, at kinks too") {
  using X = const sm::Lazy<float>&;
  const auto with_second = [](const char* name, float number) {
    return [=](X x) { return sm::apply_onnx(name, {x, sm::stop_gradient(x) * 0 + number})[0].as<float>(); };
  };
  check_curves<float>(
      GENERATE(from_range(test_devices())),
      {
          {"Sigmoid", onnx<float>("Sigmoid"), exact_logistic, exact_bell},
          {"Swish", onnx<float>("Swish"), exact_silu, exact_silu_slope},
          {"Softplus", onnx<float>("Softplus"), exact_softplus, exact_logistic},
          {"Elu", onnx<float>("Elu"), [](Exact x) { return x > 0 ? x : std::expm1(x); },
           [](Exact x) { return x > 0 ? 1 : std::exp(x); }},
          {"Relu", onnx<float>("Relu"), [](Exact x) { return std::max(x, 0.0L); },
           [](Exact x) { return x > 0 ? 1.0L : 0; }},
          {"PRelu", with_second("PRelu", 0.25F), [](Exact x) { return x > 0 ? x : x / 4; },
           [](Exact x) { return x > 0 ? 1 : 0.25L; }},
          {"Clip", onnx<float>("Clip", {{"min", 0.0}, {"max", 6.0}}), [](Exact x) { return std::clamp(x, 0.0L, 6.0L); },
           [](Exact x) { return x >= 0 && x <= 6 ? 1.0L : 0; }},
      });
}

TEST_CASE("imported operators of several elements have their gradients where a formula breaks down") {
  using X = const sm::Lazy<float>&;
  const auto at = [](X x, std::int64_t position) { return sm::select(x, 0, position); };
  const Exact ln2 = std::numbers::ln2_v<Exact>;
  const auto device = GENERATE(from_range(test_devices()));
  const auto mask = Inputs(device).from<bool>({{2, 1}, {1, 0}});
  check_surfaces<float>(
      device,
      {
          {"ReduceL2", onnx<float>("ReduceL2"), {{{0, 0}, 0, {0, 0}}, {{3e30, 4e30}, 5e30L, {0.6L, 0.8L}}}},
          {"LpNormalization", onnx<float>("LpNormalization"), {{{0, 0}, 0, {0, 0}}, {{2, 0}, 1, {0, 0.5}}}},
          {"MeanVarianceNormalization",
           [&](X x) {
             return at(onnx<float>("MeanVarianceNormalization", {{"axes", std::vector<std::int64_t>{0}}})(x), 0);
           },
           {{{7, 7}, 0, {0.5e9L, -0.5e9L}}}},
          {"LogCumSumExp",
           [&](X x) { return at(onnx<float>("LogCumSumExp")(x), 1); },
           {{{0, 0}, ln2, {0.5, 0.5}},
            {{0, -40}, exact_softplus(-40), {1, exact_logistic(-40)}},
            {{-infinity, 2}, 2, {0, 1}}}},
          {"Mod",
           [&](X x) {
             return sm::apply_onnx("Mod", {at(x, 0), at(x, 1)}, {{{"fmod", std::int64_t{1}}}})[0].as<float>();
           },
           {{{0, 2}, 0, {1, 0}}, {{-7, 2}, -1, {1, 3}}, {{0x1p100, 2}, 0, {1, -0x1p99}}}},
          {"Det",
           [](X x) { return onnx<float>("Det")(sm::reshape(x, {2, 2})); },
           {{{1, 2, 3, 4}, -2, {4, -3, -2, 1}},
            {{0, 1, 0, 2}, 0, {2, 0, -1, 0}},
            {{1, 2, 2, 4}, 0, {4, -2, -2, 1}},
            {{0, 0, 0, 0}, 0, {0, 0, 0, 0}}}},
          {"Attention with a query that sees no key",
           [&](X x) {
             const auto rows = sm::reshape(x, {1, 1, 2, 1});
             const auto seen = sm::expand(mask, {2, 2});
             return sm::apply_onnx("Attention", {rows * 0, rows, rows, seen}, {{{"softcap", 2.0}}})[0].as<float>();
           },
           {{{1, 3}, 2, {0.5, 0.5}}}},
      });
}

TEST_CASE("imported functions have their second derivatives at zero") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).list({0, 0});
  const auto bend = [&](const char* name) {
    const auto [dx] = sm::grad(sm::select(onnx<float>(name)(x), 0, 1), x);
    return std::get<0>(sm::grad(sm::select(dx, 0, 1), x));
  };
  CHECK(same(bend("Cosh"), {{2}, {0, 1}}));
  CHECK(same(bend("LogCumSumExp"), {{2}, {-0.25, 0.25}}));
}

TEST_CASE("each operator's gradient follows finite differences, and is a number at zero") {
  // These give no tensor, change their shape with their inputs' values, or draw anew in each call.
  const std::set<std::string> left_out{"Optional",          "NonZero",         "Unique",
                                       "NonMaxSuppression", "Bernoulli",       "Multinomial",
                                       "RandomUniformLike", "RandomNormalLike"};
  int checked = 0;
  for (const auto& [operators, use, opset] : fuzz::onnx::samples) {
    for (const std::string& name : fuzz::words(operators)) {
      if (!std::string_view(use).starts_with("f:") || left_out.contains(name)) continue;
      INFO(name << " " << use);
      checked += check_gradients(model_in_f64(name, use, opset), name == "Acosh" ? 1.1 : 0.1);
    }
  }
  CHECK(checked > 400);
}
