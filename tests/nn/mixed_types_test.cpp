// Models whose parameters are of several types.
#include <smelt/io/checkpoint.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/scratch.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;

using Floats = sm::Lazy<float>;
using Narrow = sm::BFloat16;
using Names = std::vector<std::string>;

/// Its loss has the gradients 2, 4, 4 and 8, whose norm is 10.
struct Mixed : nn::Module {
  explicit Mixed(sm::Device device) { to(device); }

  Floats loss() const {
    return sm::sum(2 * sm::cast<float>(a) + 4 * b + 4 * sm::cast<float>(c) + 8 * sm::cast<float>(d));
  }

  Values weights() const { return {{4}, {a.to_vector()[0], b.to_vector()[0], c.to_vector()[0], d.to_vector()[0]}}; }

  nn::Parameter<Narrow> a = add("a", nn::Parameter(sm::ones<Narrow>({1})));
  nn::Parameter<float> b = add("b", nn::Parameter(sm::ones<float>({1})));
  nn::Parameter<sm::Float16> c = add("c", nn::Parameter(sm::ones<sm::Float16>({1})));
  nn::Parameter<double> d = add("d", nn::Parameter(sm::ones<double>({1})));
};

Values all(double value) { return {{4}, std::vector<double>(4, value)}; }

}  // namespace

TEST_CASE("one optimiser trains parameters of all types") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const auto step_of = [&](const nn::Optimizer<float>& optimizer) {
    CHECK(optimizer.parameters().size() == 4);
    sm::compile([&](const Floats& rate) { return optimizer.step(model.loss(), rate); }, 0.0F)(0.125);
    return model.weights();
  };
  SECTION("SGD") { CHECK(same(step_of(nn::SGD(model.parameters())), {{4}, {0.75, 0.5, 0.5, 0}})); }
  // Adam's first step is the rate.
  SECTION("Adam") { CHECK(near(step_of(nn::Adam(model.parameters())), all(0.875), {1e-6})); }
  SECTION("AdamW") { CHECK(near(step_of(nn::AdamW(model.parameters(), {.weight_decay = 2})), all(0.625), {1e-6})); }
  SECTION("groups") {
    const nn::SGD optimizer({model.a, model.b});
    optimizer.add_param_group(model.parameters<double>(), {.lr_scale = 0.5});
    optimizer.add_param_group({model.named_parameters()[2].second}, {.weight_decay = 2});
    CHECK(same(step_of(optimizer), {{4}, {0.75, 0.5, 0.25, 0.5}}));
    CHECK(refused([&] { optimizer.add_param_group({model.c}); }, "is listed twice"));
  }
}

TEST_CASE("each parameter keeps the precision of its own type") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const nn::SGD optimizer(model.parameters());
  sm::eval(optimizer.step(model.loss(), 0x1p-40));
  CHECK(model.d.to_vector()[0] == 1 - 0x1p-37);
  for (int time = 0; time < 8; ++time) sm::eval(optimizer.step(model.loss(), 0x1p-11));
  CHECK(same(model.a, {{1}, {1 - 0x1p-7}}));
}

TEST_CASE("gradients of all types are clipped together") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const nn::SGD optimizer(model.parameters(), {.lr = 0.125});
  const std::vector<Floats> gradients = optimizer.gradients(model.loss());
  CHECK(same(sm::concat(gradients), {{4}, {2, 4, 4, 8}}));
  CHECK(same(sm::concat(sm::grad(model.loss(), model.parameters())), {{4}, {2, 4, 4, 8}}));
  sm::eval(optimizer.step(model.loss(), nn::clip_grad_by_global_norm(gradients, 5)));
  CHECK(same(model.weights(), {{4}, {0.875, 0.75, 0.75, 0.5}}));
  CHECK(refused([&] { return nn::SGD<Narrow>(model.parameters()).gradients(model.loss()); }, "make it a SGD<float>"));
}

TEST_CASE("gradients of all types are accumulated in at least f32, with or without loss scaling") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const nn::SGD optimizer(model.parameters());
  if (GENERATE(false, true)) optimizer.enable_loss_scaling({.init_scale = 1024});
  // Neither f16 nor bf16 could hold the sums.
  for (const double gain : {1.0, 0x1p-14}) sm::eval(optimizer.accumulate(model.loss() * gain));
  const double mean = (1 + 0x1p-14) / 2;
  CHECK(same(sm::concat(optimizer.take_accumulated().gradients), {{4}, {2 * mean, 4 * mean, 4 * mean, 8 * mean}}));
}

TEST_CASE("loss scaling keeps gradients that f16 would round to zero") {
  using Half = sm::Float16;
  const auto device = GENERATE(from_range(test_devices()));
  const bool is_scaled = GENERATE(false, true);
  const nn::Parameter weight(sm::zeros<Half>({1, 1}, {device}));
  const nn::SGD optimizer({weight}, {.lr = 0x1p30});
  if (is_scaled) optimizer.enable_loss_scaling();
  sm::eval(optimizer.step(sm::sum(sm::matmul(sm::ones<Half>({1, 1}, {device}), weight)) * 0x1p-30));
  CHECK(weight.to_vector()[0] == (is_scaled ? -1 : 0));
}

TEST_CASE("an overflow in one parameter's gradient skips the step of all, even if clipping would hide it") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const nn::SGD optimizer(model.parameters(), {.lr = 0.125, .momentum = 0.5});
  // The f16 gradient of 4 overflows at any scale from 16,384.
  optimizer.enable_loss_scaling({.init_scale = 32768});
  const auto take_step = sm::compile(
      [&] { return optimizer.step(model.loss(), nn::clip_grad_by_value(optimizer.gradients(model.loss()), 4)); });
  for (const double scale : {16384, 8192}) {
    CHECK(take_step().item() == 18);
    CHECK(optimizer.loss_scale() == scale);
    CHECK(same(model.weights(), all(1)));
  }
  take_step();
  CHECK(optimizer.loss_scale() == 8192);
  CHECK(same(model.weights(), {{4}, {0.75, 0.5, 0.5, 0.5}}));
}

TEST_CASE("a module lists all its parameters as floats, which may be read and written") {
  const Mixed model(GENERATE(from_range(test_devices())));
  const std::vector<nn::Parameter<float>> parameters = model.parameters();
  CHECK((model.parameters<float>().size() == 1 && parameters[0].is(model.a)));
  for (const nn::Parameter<float>& parameter : parameters) parameter.assign(parameter * 3);
  CHECK(same(model.weights(), all(3)));
  nn::vector_to_parameters(nn::parameters_to_vector(parameters) + 1, parameters);
  CHECK(same(model.weights(), all(4)));
  for (const nn::Parameter<float>& parameter : parameters) nn::init::constant(parameter, 2);
  CHECK(same(model.weights(), all(2)));
  CHECK(parameters[0].as<Narrow>().tensor().data() == model.a.tensor().data());
  CHECK(refused([&] { return parameters[0].tensor(); }, "holds bf16, and is only read as f32"));
  CHECK(refused([&] { model.b.tie_to(parameters[0]); }, "the types f32 and bf16 differ"));
}

TEST_CASE("a checkpoint restores the state of every type") {
  const auto device = GENERATE(from_range(test_devices()));
  const ScratchFile file;
  const Mixed model(device);
  const nn::SGD optimizer(model.parameters(), {.lr = 0x1p-5, .momentum = 0.5});
  sm::eval(optimizer.step(model.loss()));
  sm::save_checkpoint(file.path(), model, optimizer);
  const Mixed resumed(device);
  const nn::SGD new_optimizer(resumed.parameters(), {.lr = 0x1p-5, .momentum = 0.5});
  sm::load_checkpoint(file.path(), resumed, new_optimizer);
  sm::eval(new_optimizer.step(resumed.loss()));
  // The steps were 1 and 1.5 times the gradient.
  CHECK(same(resumed.weights(), {{4}, {1 - 5.0 / 32, 1 - 10.0 / 32, 1 - 10.0 / 32, 1 - 20.0 / 32}}));

  // The state of an optimiser that had only the floats.
  sm::TensorDict floats;
  floats.set("0.momentum_buffer", sm::full<float>({1}, 7));
  new_optimizer.load_state_dict(floats);
  CHECK(same(new_optimizer.state_dict().get<float>("0.momentum_buffer"), {{1}, {7}}));
  CHECK(same(new_optimizer.state_dict().get<double>("3.momentum_buffer"), {{1}, {0}}));
  sm::TensorDict part = optimizer.state_dict();
  part.erase("3.momentum_buffer");
  CHECK(refused([&] { new_optimizer.load_state_dict(part); }, "missing: 3.momentum_buffer"));
}

TEST_CASE("a type that has an optimiser of its own is stepped once, and is never left out") {
  const Mixed model(GENERATE(from_range(test_devices())));
  model.c.set_requires_grad(false);
  model.d.set_requires_grad(false);
  const nn::SGD wide(model.parameters(), {.lr = 0.125, .momentum = 0.5});
  {
    const nn::SGD narrow(model.parameters<Narrow>(), {.lr = 0.25});
    const bool is_narrow_outside = GENERATE(false, true);
    sm::eval(is_narrow_outside ? narrow.step(wide.step(model.loss())) : wide.step(narrow.step(model.loss())));
    CHECK(same(model.weights(), {{4}, {0.5, 0.5, 1, 1}}));
    CHECK(refused(wide.step(model.loss()), "some parameters would not be trained"));

    const ScratchFile file;
    sm::save_checkpoint(file.path(), model, {narrow, wide});
    CHECK(sm::load_safetensors(file.path()).names() == Names{"model.a", "model.b", "model.c", "model.d",
                                                             "optimizers.0.0.master_weight",
                                                             "optimizers.1.0.momentum_buffer"});
    sm::load_checkpoint(file.path(), model, {narrow, wide});
  }
  sm::eval(wide.step(model.loss()));
  CHECK(same(model.weights(), {{4}, {0.25, -0.25, 1, 1}}));
}

TEST_CASE("a converted copy of a parameter cannot be written") {
  const nn::Linear<sm::BFloat16> layer(2, 2);
  const sm::Tensor<float> copy = layer.parameters().at(0);
  CHECK(refused([&] { copy.assign(0); }, "read-only"));
}
