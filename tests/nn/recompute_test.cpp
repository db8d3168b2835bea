// Recomputing a block changes the memory of a backward pass, and none of its results.
#include <smelt/nn.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;

using Floats = sm::Lazy<float>;
using Block = std::function<Floats(const Floats&)>;

Floats call(bool recomputes, const Block& block, const Floats& x) {
  return recomputes ? sm::recompute(block, x) : block(x);
}

/// `results(recomputes)` gives a vector of expressions, which must not depend on its argument.
template <class Results>
Verdict agrees(const Results& results, Tolerance tolerance = {1e-5, 1e-5}) {
  sm::manual_seed(1);
  const auto expected = sm::eval(results(false));
  sm::manual_seed(1);
  const auto actual = sm::eval(results(true));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Verdict verdict = near(actual.at(i), expected[i], tolerance);
    if (!verdict) return {fmt::format("result {}: {}", i, verdict.complaint)};
  }
  return {};
}

int contractions_in(const sm::Explanation& explanation) {
  return static_cast<int>(std::ranges::count(explanation.kernels, "contraction", &sm::KernelInfo::family));
}

template <class T = float>
struct Residual : nn::Module {
  nn::Conv2d<T> first = add("first", nn::Conv2d<T>(4, 16, 3, {.padding = 1}));
  nn::BatchNorm2d<T> norm = add("norm", nn::BatchNorm2d<T>(16));
  nn::Dropout dropout = add("dropout", nn::Dropout(0.25));
  nn::Conv2d<T> second = add("second", nn::Conv2d<T>(16, 4, 1));

  sm::Lazy<T> operator()(const sm::Lazy<T>& x) const { return x + second(dropout(sm::relu(norm(first(x))))); }
};

template <class T, class Make>
nn::Sequential<T> stack_of(int blocks, bool recomputes, const Make& make_block) {
  nn::Sequential<T> model;
  for (int block = 0; block < blocks; ++block) {
    if (recomputes) {
      model.push_back(nn::Recomputed(make_block()));
    } else {
      model.push_back(make_block());
    }
  }
  return model;
}

}  // namespace

TEST_CASE("recomputed blocks train alike: the same dropout masks, and running statistics that move once") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::randn<float>({2, 4, 3, 3}, {1, device});
  const auto trained = [&](bool recomputes) {
    sm::manual_seed(1);
    const auto model = stack_of<float>(2, recomputes, [] { return Residual(); });
    model.to(device);
    const nn::SGD optimizer(model.parameters(), {.lr = 0.125});
    const auto take_step = sm::compile([&] { return optimizer.step(sm::mean(sm::square(model(x)))); });
    take_step();
    take_step();
    return model.state_dict();
  };
  const sm::TensorDict plain = trained(false);
  const sm::TensorDict recomputed = trained(true);
  REQUIRE(recomputed.names() == plain.names());
  for (const std::string& name : plain.names()) {
    INFO(name);
    if (name.ends_with("num_batches_tracked")) {
      CHECK(recomputed.get<std::int64_t>(name).item() == 2);
    } else {
      CHECK(near(recomputed.get<float>(name), plain.get<float>(name), {1e-5}));
    }
  }
}

TEST_CASE("each further recomputed block takes only the memory of its input") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto check_growth = [&]<class T>(const sm::Tensor<T>& x, bool scales_loss, const auto& make_block) {
    const auto workspace = [&](int blocks, bool recomputes) {
      const auto model = stack_of<T>(blocks, recomputes, make_block);
      model.to(device);
      const nn::SGD optimizer(model.parameters());
      if (scales_loss) optimizer.enable_loss_scaling();
      return sm::compile([&] { return optimizer.step(sm::mean(sm::square(model(x)))); }).workspace_bytes();
    };
    // An input that is not rounded is stored in f32.
    const double input = static_cast<double>(x.numel()) * sizeof(float);
    const auto inputs_per_block = [&](bool recomputes) {
      return static_cast<double>(workspace(5, recomputes) - workspace(3, recomputes)) / 2 / input;
    };
    CHECK(inputs_per_block(false) > 4);
    CHECK(inputs_per_block(true) < 1.5);
  };
  SECTION("convolutions") {
    check_growth(sm::zeros<float>({16, 4, 32, 32}, {device}), false, [] { return Residual(); });
  }
  SECTION("in f16, where no update can start until all gradients are known") {
    check_growth(sm::zeros<sm::Float16>({16, 4, 32, 32}, {device}), true, [] { return Residual<sm::Float16>(); });
  }
  SECTION("a Transformer") {
    check_growth(sm::zeros<float>({128, 16, 32}, {device}), false,
                 [] { return nn::TransformerEncoderLayer<>(32, 2, {.dim_feedforward = 128}); });
  }
}

TEST_CASE("only what a backward pass needs is computed again") {
  const auto x = sm::zeros<float>({64, 64});
  const auto w = sm::zeros<float>({64, 64});
  const auto v = sm::zeros<float>({64, 64});
  const Block block = [&](const Floats& input) { return sm::matmul(sm::tanh(sm::matmul(input, w)), v); };
  const auto contractions = [&](bool recomputes) {
    const Floats loss = sm::sum(sm::square(call(recomputes, block, x)));
    const auto [dw, dv] = sm::grad(loss, w, v);
    return std::pair(contractions_in(sm::explain(loss)), contractions_in(sm::explain(loss, dw, dv)));
  };
  CHECK(contractions(false) == std::pair(2, 5));
  CHECK(contractions(true) == std::pair(2, 6));
}

TEST_CASE("a recomputed block has the gradients of a plain one, wherever it stands") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::randn<float>({3, 4}, {1, device});
  const auto w = sm::randn<float>({4, 4}, {2, device});
  const Block layer = [&](const Floats& input) { return sm::tanh(sm::matmul(input, w)); };
  const auto gradients_of = [&](const Floats& y) { return sm::grad(sm::sum(y * y), std::vector{x, w}); };

  SECTION("inside another") {
    CHECK(agrees([&](bool on) {
      return gradients_of(call(on, [&](const Floats& a) { return call(on, layer, call(on, layer, a) * a); }, x));
    }));
  }
  SECTION("around a loop, and in its step") {
    CHECK(agrees([&](bool on) {
      const auto step = [&](const Floats& state, const Floats& row) {
        return std::pair(call(on, layer, state + row), state);
      };
      return gradients_of(call(on, [&](const Floats& a) { return sm::scan(step, layer(a), a).state; }, x));
    }));
  }
  SECTION("with several inputs and results, some of which have no gradient") {
    const auto rows = sm::tensor<std::int64_t>({2}, {2, 0}, {device});
    const auto block = [&](const std::vector<Floats>& parts, const sm::Lazy<std::int64_t>& chosen) {
      const Floats hidden = layer(sm::embedding(chosen, parts[0]) * parts[1]);
      return std::tuple(sm::exp(hidden), sm::softmax(hidden, 1), hidden > 0);
    };
    const std::vector<Floats> parts{x, sm::expand(sm::max(x), {2, 4})};
    const auto joined = [&](const auto& results) {
      const auto& [a, b, is_positive] = results;
      return gradients_of(sm::where(is_positive, a, b));
    };
    CHECK(agrees([&](bool on) { return on ? joined(sm::recompute(block, parts, rows)) : joined(block(parts, rows)); }));
  }
  SECTION("to the second order, also by a value within it") {
    CHECK(agrees([&](bool on) {
      Floats hidden;
      const Floats y = call(on, [&](const Floats& a) { return layer(hidden = layer(a)); }, x);
      const Floats penalty = sm::sum(sm::square(gradients_of(y)[1]));
      const auto [dx, dw, dhidden] = sm::grad(penalty, x, w, hidden);
      return std::vector{dx, dw, dhidden};
    }));
  }
  SECTION("in f16, whose inputs it does not round") {
    const Floats one = sm::ones<float>({1}, {device});
    const sm::Lazy<sm::Float16> input = sm::cast<sm::Float16>(one) + 0x1p-12;
    const auto y = sm::recompute([](const auto& a) { return sm::square((a - 1) * 4096); }, input);
    CHECK(same(std::get<0>(sm::grad(y, input)), {{1}, {8192}}));
  }
  SECTION("with no elements") {
    CHECK(same(gradients_of(sm::recompute(layer, sm::slice(Floats(x), 0, {0, 0})))[1], sm::zeros<float>({4, 4})));
  }
}

TEST_CASE("a block that has no input is refused") {
  CHECK(refused([] { return sm::recompute([] { return sm::ones<float>({1}); }); }, "pass its tensors as arguments"));
}
