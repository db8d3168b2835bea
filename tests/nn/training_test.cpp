// Optimisers, clips and checkpoints, and the example that uses them.
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <smelt/io/checkpoint.hpp>

#include "fashion_mnist/cnn.hpp"
#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/folders.hpp"
#include "support/scratch.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;

using Floats = sm::Lazy<float>;
using Gradients = std::vector<Floats>;

constexpr double rates[] = {0.125, 0.0625, 0.03125, 0.0625};

template <class T = float>
struct Pair : nn::Module {
  Pair(const sm::Tensor<T>& first, const sm::Tensor<T>& second)
      : a(add("a", nn::Parameter(first))), b(add("b", nn::Parameter(second))) {}
  explicit Pair(sm::Device device = sm::Device::cpu())
      : Pair(sm::randn<T>({7}, {1, device}), sm::randn<T>({7}, {2, device})) {}

  sm::Lazy<T> loss() const { return sm::mean(sm::square(a * b - 1)); }

  nn::Parameter<T> a;
  nn::Parameter<T> b;
};

/// The parameters after a step at each of the rates.
template <class T, class Make>
auto trained(const sm::Lazy<T>& a, const sm::Lazy<T>& b, const Make& make_optimizer) {
  const Pair<T> model(a, b);
  const nn::Optimizer<T> optimizer = make_optimizer(model);
  for (const double rate : rates) sm::eval(optimizer.step(model.loss(), rate));
  return std::tuple(model.a.tensor(), model.b.tensor());
}

template <class Optimizer, class Options, class T>
auto trained_by(const sm::Lazy<T>& a, const sm::Lazy<T>& b, const Options& options) {
  return trained(a, b, [&](const Pair<T>& model) { return Optimizer({model.a, model.b}, options); });
}

nn::AdamW<float> with_two_groups(const Pair<float>& model) {
  const nn::AdamW<float> optimizer({model.a}, {.weight_decay = 0.3});
  optimizer.add_param_group({model.b}, {.lr_scale = 0.5, .weight_decay = 0});
  return optimizer;
}

std::int64_t compilations() { return sm::stats().plans_built + sm::stats().kernels_compiled; }

/// The numbers of `scattered` in tools/references/families/training.py.
sm::Tensor<float> scattered(const sm::Shape& shape, std::int64_t salt, double scale, sm::Device device) {
  return sm::ops::generate<float>(shape, device, [&](std::int64_t i) {
    return scale * (static_cast<double>((i * i * 7919 + i * 104729 + salt * 1299709) % 65537 % 2048) / 1024 - 1);
  });
}

/// An IDX file of bytes, which the example's zlib reads without compression too.
void write_idx(const std::string& path, const sm::Shape& shape, int limit) {
  std::ofstream file(path, std::ios::binary);
  file << hex("000008") << static_cast<char>(shape.rank());
  for (const std::int64_t extent : shape) file << hex("000000") << static_cast<char>(extent);
  for (std::int64_t i = 0; i < shape.numel(); ++i) file << static_cast<char>((i * i + i / 5) % limit);
}

}  // namespace

TEST_CASE("the optimisers take PyTorch's and Paddle's steps") {
  using nn::AdamOptions, nn::AdamWOptions, nn::SGDOptions;
  CHECK_CASE("torch/SGD", f32, (Real a, Real b), trained_by<nn::SGD<T>>(a, b, SGDOptions{}));
  CHECK_CASE("torch/SGD damped", f32, (Real a, Real b),
             trained_by<nn::SGD<T>>(a, b, SGDOptions{.momentum = 0.8, .dampening = 0.3, .weight_decay = 0.1}));
  CHECK_CASE("paddle/optimizer.Momentum", f32, (Real a, Real b),
             trained_by<nn::SGD<T>>(a, b, SGDOptions{.momentum = 0.8, .nesterov = true}));
  CHECK_CASE("torch/Adam", f32, (Real a, Real b), trained_by<nn::Adam<T>>(a, b, AdamOptions{}));
  CHECK_CASE("torch/Adam amsgrad", f64, (Real a, Real b),
             trained_by<nn::Adam<T>>(
                 a, b, AdamOptions{.betas = {0.7, 0.2}, .eps = 0.01, .weight_decay = 0.1, .amsgrad = true}));
  CHECK_CASE("torch/AdamW groups", f32, (Real a, Real b), trained(a, b, with_two_groups));
  CHECK_CASE("paddle/optimizer.AdamW", f32, (Real a, Real b),
             trained_by<nn::AdamW<T>>(a, b, AdamWOptions{.betas = {0.75, 0.875}}));
}

TEST_CASE("the clips are Paddle's, and pass over undefined gradients") {
  const double limit = 1.5;
  CHECK_CASE("paddle/ClipGradByValue", f32, (Real a), nn::clip_grad_by_value<T>({a}, limit));
  CHECK_CASE("paddle/utils.clip_grad_value_", f32, (Real a), nn::clip_grad_by_value<T>({a}, limit));
  CHECK_CASE("paddle/ClipGradByNorm", f32, (Real a), nn::clip_grad_by_norm<T>({a}, limit));
  CHECK_CASE("paddle/ClipGradByGlobalNorm", f32, (Real a, Real b), nn::clip_grad_by_global_norm<T>({a, b}, limit));

  const Gradients gradients{sm::tensor<float>({2}, {3, -4}), Floats(), sm::tensor<float>({2}, {0, 12})};
  const Gradients each = nn::clip_grad_by_norm(gradients, 10);
  const Gradients all = nn::clip_grad_by_global_norm(gradients, 6.5);
  const Gradients clamped = nn::clip_grad_by_value(gradients, -1, 2);
  CHECK(same(each[0], {{2}, {3, -4}}));
  CHECK(near(each[2], {{2}, {0, 10}}, {1e-6}));
  CHECK(same(all[0], {{2}, {1.5, -2}}));
  CHECK(same(clamped[0], {{2}, {2, -1}}));
  CHECK(!(each[1].defined() || all[1].defined() || clamped[1].defined()));
  CHECK(refused([&] { return nn::clip_grad_by_value(gradients, -1); }, "the range [1, -1] is empty"));
  CHECK(refused([&] { return nn::clip_grad_by_norm(gradients, -1); }, "clip_grad_by_norm: max_norm is -1"));
}

TEST_CASE("steps after the first compile nothing, and a plan takes the same ones as evaluation") {
  const auto device = GENERATE(from_range(test_devices()));
  const Pair eager(device);
  const Pair planned(device);
  const nn::Adam eager_optimizer(eager.parameters());
  const nn::Adam optimizer(planned.parameters());
  const auto plan = sm::compile([&](const Floats& rate) { return optimizer.step(planned.loss(), rate); }, 0.0F);
  std::int64_t after_first = 0;
  for (const double rate : rates) {
    CHECK(same(plan(static_cast<float>(rate)), eager_optimizer.step(eager.loss(), rate)));
    if (after_first == 0) after_first = compilations();
  }
  CHECK(compilations() == after_first);
  CHECK(same(planned.a, eager.a));
  CHECK(optimizer.state_dict().get<std::int64_t>("1.step").item() == 4);
}

TEST_CASE("the schedulers give PyTorch's rates") {
  const auto follows = [](const nn::LRScheduler& scheduler, const Values& expected) {
    Values given{expected.shape, {}};
    for (; scheduler.steps() < expected.shape[0]; scheduler.step()) given.elements.push_back(scheduler.rate());
    return near(given, expected, {1e-16, 1e-13});
  };
  const double lr = 0.5;
  const auto inverse_root = [](std::int64_t step) { return 1 / std::sqrt(step + 1); };
  CHECK(follows(nn::LambdaLR(lr, inverse_root), STORED_RESULT("torch/LambdaLR")));
  CHECK(follows(nn::StepLR(lr, 6), STORED_RESULT("torch/StepLR")));
  CHECK(follows(nn::MultiStepLR(lr, {11, 3, 11}, {.gamma = 0.5}), STORED_RESULT("torch/MultiStepLR")));
  CHECK(follows(nn::ExponentialLR(lr, 0.9), STORED_RESULT("torch/ExponentialLR")));
  CHECK(follows(nn::LinearLR(lr), STORED_RESULT("torch/LinearLR")));
  CHECK(follows(nn::PolynomialLR(lr, {.total_iters = 15, .power = 2}), STORED_RESULT("torch/PolynomialLR")));
  CHECK(follows(nn::CosineAnnealingLR(lr, 14, {.eta_min = 0.01}), STORED_RESULT("torch/CosineAnnealingLR")));
  CHECK(follows(nn::CosineAnnealingWarmRestarts(lr, 6), STORED_RESULT("torch/CosineAnnealingWarmRestarts")));
  CHECK(follows(nn::CosineAnnealingWarmRestarts(lr, 3, {.t_mult = 2, .eta_min = 0.01}),
                STORED_RESULT("torch/CosineAnnealingWarmRestarts growing")));
  CHECK(follows(nn::OneCycleLR(lr, 20), STORED_RESULT("torch/OneCycleLR")));
  CHECK(follows(nn::OneCycleLR(lr, 20, {0.33, nn::AnnealStrategy::linear, 10, 50, true}),
                STORED_RESULT("torch/OneCycleLR three phases")));
  const nn::CosineAnnealingLR cosine(lr, 16);
  const Values warmed = STORED_RESULT("torch/SequentialLR");
  CHECK(follows(nn::SequentialLR({nn::LinearLR(lr, {0.125, 1, 4}), cosine}, {4}), warmed));
  CHECK(follows(nn::LinearWarmup(cosine, 4, {.start_factor = 0.125}), warmed));

  CHECK(nn::LinearWarmup(cosine, 0).rate() == lr);
  CHECK(nn::OneCycleLR(lr, 10, {.pct_start = 0.1}).rate() == lr);
  CHECK(nn::OneCycleLR(lr, 20).rate_at(99) == lr / 25 / 1e4);
}

TEST_CASE("schedulers refuse what makes no sense") {
  const nn::LRScheduler falling([](std::int64_t step) { return 1.0 - static_cast<double>(step); });
  CHECK(refused([&] { return falling.rate_at(2); }, "the rate at step 2 is -1"));
  CHECK(refused([&] { falling.set_steps(-1); }, "the count is -1"));
  CHECK(refused([] { return nn::LRScheduler(nullptr); }, "the function is empty"));
  CHECK(refused([] { return nn::ExponentialLR(-1, 0.5); }, "ExponentialLR: lr is -1"));
  CHECK(refused([] { return nn::StepLR(1, 0); }, "StepLR: step_size is 0"));
  CHECK(refused([] { return nn::CosineAnnealingLR(1, 0); }, "t_max is 0"));
  CHECK(refused([] { return nn::CosineAnnealingWarmRestarts(1, 1, {.t_mult = 0}); }, "t_mult is 0"));
  CHECK(refused([] { return nn::OneCycleLR(1, 9, {.pct_start = 30}); }, "pct_start is 30"));
  CHECK(refused([&] { return nn::SequentialLR({falling}, {1}); }, "1 milestones for 1 schedulers"));
  CHECK(refused([&] { return nn::SequentialLR({falling, falling, falling}, {2, 1}); }, "must rise"));
}

TEST_CASE("loss scaling skips, backs off and grows as PyTorch's GradScaler does, within one plan") {
  const auto device = GENERATE(from_range(test_devices()));
  const nn::Parameter weight(sm::tensor<float>({2}, {0.5, -2}, {device}));
  const nn::AdamW optimizer({weight}, {.lr = 0.125});
  optimizer.enable_loss_scaling({.init_scale = 1024, .growth_factor = 4, .growth_interval = 2});
  const auto take_step =
      sm::compile([&](const Floats& gain) { return optimizer.step(sm::sum(sm::square(weight - 1)) * gain); }, 0.0F);
  const std::int64_t before = compilations();
  CHECK(take_step(1).item() == 9.25);
  Values rows{{11, 3}, {}};
  const auto note_row = [&] {
    rows.elements.insert(rows.elements.end(), {optimizer.loss_scale(), weight.to_vector()[0], weight.to_vector()[1]});
  };
  note_row();
  for (const float gain : {1.0F, 1.0F, INFINITY, 1.0F, NAN, INFINITY, 1.0F, 1.0F, 1.0F, 1.0F}) {
    take_step(gain);
    note_row();
  }
  CHECK(near(rows, STORED_RESULT("torch/GradScaler"), {1e-6}));
  CHECK(compilations() == before);
}

TEST_CASE("accumulated micro-batches take the steps of one large batch") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto x = sm::randn<float>({6, 3}, {1, device});
  // The last two are ignored, so their mean is NaN.
  const auto labels = sm::tensor<std::int64_t>({6}, {0, 1, -100, 1, -100, -100}, {device});
  const nn::Linear whole(3, 2);
  const nn::Linear model(3, 2);
  model.load_state_dict(whole.state_dict());
  whole.to(device);
  model.to(device);
  const nn::SGD whole_optimizer(whole.parameters(), {.lr = 0.5, .momentum = 0.5});
  const nn::SGD optimizer(model.parameters(), {.lr = 0.5, .momentum = 0.5});
  const auto add_batch = sm::compile(
      [&](const Floats& part, const sm::Lazy<std::int64_t>& y) {
        return optimizer.accumulate(sm::cross_entropy(model(part), y), sm::sum(sm::cast<std::int64_t>(y >= 0)));
      },
      x.slice(0, {0, 2}), labels.slice(0, {0, 2}));
  const auto take_step = sm::compile([&] {
    const auto [loss, gradients] = optimizer.take_accumulated();
    return optimizer.step(loss, gradients);
  });
  for (int step = 0; step < 3; ++step) {
    for (const int first : {0, 2, 4}) add_batch(x.slice(0, {first, first + 2}), labels.slice(0, {first, first + 2}));
    CHECK(near(take_step(), whole_optimizer.step(sm::cross_entropy(whole(x), labels)), {1e-6}));
    CHECK(near(model.weight, whole.weight, {1e-6}));
  }
}

TEST_CASE("accumulation loses no micro-batch and no parameter in silence") {
  const Pair model;
  const Values a = model.a;
  const nn::SGD optimizer(model.parameters());
  const auto step = [&] {
    const auto [loss, gradients] = optimizer.take_accumulated();
    return optimizer.step(loss, gradients);
  };
  CHECK(refused(step, "call accumulate before take_accumulated"));
  const Floats first = optimizer.accumulate(sm::sum(model.a));
  CHECK(!optimizer.take_accumulated().gradients[1].defined());
  const auto plan = sm::compile(step);
  CHECK(std::isnan(plan().item()));
  CHECK(same(model.a, a));
  CHECK(refused(first + step(), "Evaluate accumulate first"));
  CHECK(refused(step() + first, "Evaluate accumulate first"));

  sm::eval(first, optimizer.accumulate(3 * sm::sum(model.a + model.b)));
  CHECK(refused(plan, "more parameters have accumulated gradients"));
  CHECK(same(sm::concat(optimizer.take_accumulated().gradients),
             sm::concat(Gradients{sm::full<float>({7}, 2), sm::full<float>({7}, 1.5)})));
  CHECK(refused([&] { return optimizer.accumulate(model.loss(), -1); }, "the weight is -1"));
  CHECK(refused(optimizer.accumulate(model.loss(), model.a), "the weight must be one number"));
  model.a.tie_to(model.b);
  CHECK(refused(first, "has been moved, tied or replaced"));
}

TEST_CASE("a step leaves unused and frozen parameters, and their state, alone") {
  const Pair model;
  const Values a = model.a;
  const Values b = model.b;
  model.b.set_requires_grad(false);
  const nn::AdamW optimizer(model.parameters(), {.lr = 0.5});
  CHECK(optimizer.state_dict().names() == std::vector<std::string>{"0.exp_avg", "0.exp_avg_sq", "0.step"});
  CHECK(refused([&] { return optimizer.step(sm::sum(model.b)); }, "AdamW: the loss reads no parameter"));

  model.b.set_requires_grad(true);
  sm::eval(optimizer.step(sm::sum(model.b)));
  CHECK(same(model.a, a));
  CHECK(near(model.b, sm::randn<float>({7}, {2}) * (1 - 0.5 * 0.01) - 0.5, {1e-6}));
  CHECK(optimizer.state_dict().get<std::int64_t>("0.step").item() == 0);

  const Pair other;
  other.b.set_requires_grad(false);
  const nn::AdamW resumed(other.parameters());
  resumed.load_state_dict(optimizer.state_dict());
  CHECK(resumed.state_dict().get<std::int64_t>("1.step").item() == 1);
  sm::eval(resumed.step(other.loss()));
  CHECK(same(other.b, b));
}

TEST_CASE("steps that are too small for a bf16 parameter add up") {
  using Narrow = sm::BFloat16;
  const auto device = GENERATE(from_range(test_devices()));
  const nn::Parameter weight(sm::ones<Narrow>({1}, {device}));
  const nn::SGD<Narrow> optimizer({weight}, {.lr = 0x1p-10});
  const auto step = optimizer.step(sm::sum(weight));
  for (int time = 0; time < 8; ++time) sm::eval(step);
  CHECK(same(weight, {{1}, {1 - 0x1p-7}}));

  weight.assign(3);
  sm::eval(step);
  CHECK(same(optimizer.state_dict().get<float>("0.master_weight"), {{1}, {3 - 0x1p-10}}));
}

TEST_CASE("a step refuses to train memory that its parameters have left") {
  const auto devices = test_devices();
  const Pair model(devices.back());
  const nn::SGD optimizer(model.parameters());
  const Floats step = optimizer.step(model.loss());
  const auto plan = sm::compile([&] { return Floats(step); });
  model.to(devices.back());
  plan();
  if (GENERATE(false, true) && devices.size() > 1) {
    model.to(devices.front());
    model.to(devices.back());
  } else {
    model.a.tie_to(model.b);
  }
  CHECK(refused(plan, "has been moved, tied or replaced since the step was made"));
  CHECK(refused(step, "has been moved, tied or replaced since the step was made"));
}

TEST_CASE("parameters that are tied later take one step, and a weight whose norm is removed is not passed over") {
  const auto device = GENERATE(from_range(test_devices()));
  const Pair pair(sm::ones<float>({1}, {device}), sm::ones<float>({1}, {device}));
  const nn::SGD optimizer(pair.parameters(), {.lr = 0.25});
  pair.a.tie_to(pair.b);
  sm::eval(optimizer.step(sm::sum(pair.a)));
  CHECK(same(pair.b, {{1}, {0.75}}));

  const nn::Linear layer = nn::weight_norm(nn::Linear(1, 2));
  layer.to(device);
  const nn::SGD layer_optimizer(layer.parameters());
  const auto step = [&] { return layer_optimizer.step(sm::sum(layer(pair.a))); };
  const auto plan = sm::compile(step);
  nn::remove_weight_norm(layer, "weight");
  CHECK(refused(step, "make the optimiser again"));
  CHECK(refused(plan, "replaced since the step was made"));
}

TEST_CASE("optimisers refuse what makes no sense") {
  const Pair model;
  const auto both = model.parameters();
  const nn::SGD optimizer(both, {.momentum = 0.9});
  const Floats loss = model.loss();
  CHECK(refused([&] { return nn::SGD(model.parameters<double>()); }, "SGD: there are no parameters of the type f64"));
  CHECK(refused([&] { return nn::SGD(both, {.lr = -1}); }, "SGD: lr is -1"));
  CHECK(refused([&] { return nn::SGD(both, {.nesterov = true}); }, "nesterov needs a momentum"));
  CHECK(refused([&] { return nn::Adam(both, {.betas = {0.9, 1}}); }, "Adam: a beta is 1"));
  CHECK(refused([&] { optimizer.add_param_group({model.b}); }, "a parameter [7] is listed twice"));
  CHECK(refused([&] { return optimizer.step(loss, -1); }, "the rate is -1"));
  CHECK(refused([&] { return optimizer.step(loss, model.a); }, "the rate must be one number"));
  CHECK(refused([&] { return optimizer.step(loss, {loss}); }, "1 gradients for 2 parameters"));
  CHECK(refused(optimizer.step(loss, {model.a, loss}), "has the shape [], but must have [7]"));
  CHECK(refused([&] { optimizer.load_state_dict(nn::Adam(both).state_dict()); }, "missing: 0.momentum_buffer"));
  CHECK(refused([&] { optimizer.enable_loss_scaling({.init_scale = 0}); }, "init_scale is 0"));
  CHECK(refused([&] { optimizer.enable_loss_scaling({.growth_factor = 0.5}); }, "growth_factor is 0.5"));
  CHECK(refused([&] { optimizer.enable_loss_scaling({.backoff_factor = 2}); }, "backoff_factor is 2"));
  CHECK(refused([&] { optimizer.enable_loss_scaling({.growth_interval = 0}); }, "growth_interval is 0"));
  const auto unscaled = optimizer.step(loss);
  optimizer.enable_loss_scaling();
  CHECK(refused(unscaled, "made before enable_loss_scaling"));
  CHECK(refused([&] { optimizer.enable_loss_scaling(); }, "already enabled"));
}

TEST_CASE("the example's CNN follows PyTorch's losses") {
  const auto device = GENERATE(from_range(test_devices()));
  // The simulator is slow, and three steps use all that twenty do.
  const int steps = device.is_cpu() || std::getenv("SMELT_TEST_LONG") != nullptr ? 20 : 3;
  const fashion::Cnn model(0);
  sm::TensorDict start;
  std::int64_t salt = 0;
  for (const char* name : {"conv1.weight", "conv2.weight", "fc1.weight", "fc2.weight"}) {
    const sm::Shape shape = model.get_parameter(name).shape();
    const std::int64_t fan_in = shape.numel() / shape[0];
    start.set(name, scattered(shape, salt++, 1 / std::sqrt(fan_in), device));
  }
  start.set("fc1.bias", sm::zeros<float>({128}));
  start.set("fc2.bias", sm::zeros<float>({10}));
  model.load_state_dict(start, {.strict = false});
  model.to(device);

  const auto images = [&](int step) { return scattered({4, 1, 28, 28}, 10 + step % 5, 1, device); };
  const auto labels = [&](int step) {
    return sm::ops::generate<std::int64_t>({4}, device, [&](std::int64_t i) { return (3 * i + step % 5) % 10; });
  };
  const nn::SGD optimizer(model.parameters(), {.momentum = 0.9});
  const auto take_step =
      sm::compile([&](const Floats& x, const sm::Lazy<std::int64_t>& y,
                      const Floats& rate) { return optimizer.step(sm::cross_entropy(model(x), y), rate); },
                  images(0), labels(0), 0.0F);
  const std::int64_t before = compilations();
  const Values losses = STORED_RESULT("torch/CNN losses");
  for (int step = 0; step < steps; ++step) {
    INFO("step " << step << " on " << to_string(device));
    const float rate = 0.002F * (1 - static_cast<float>(step) / 40);
    CHECK(near(take_step(images(step), labels(step), rate), {{}, {losses.elements.at(step)}}, {1e-3}));
  }
  CHECK(compilations() == before);
}

TEST_CASE("a run that is resumed goes on exactly as the unbroken one") {
  const auto device = GENERATE(from_range(test_devices()));
  const bool compiles_first = GENERATE(false, true);
  const ScratchFile file;
  const auto plan_for = [](const Pair<float>& model, const nn::Optimizer<float>& optimizer) {
    return sm::compile([&] { return optimizer.step(sm::sum(sm::dropout(model.a * model.b, 0.5))); });
  };
  const Pair unbroken(device);
  const nn::Adam optimizer(unbroken.parameters());
  const auto step = plan_for(unbroken, optimizer);
  step();
  sm::save_checkpoint(file.path(), unbroken, optimizer, {{"epoch", "7"}});
  for (int time = 0; time < 3; ++time) step();

  const Pair resumed(sm::ones<float>({7}, {device}), sm::ones<float>({7}, {device}));
  const nn::Adam new_optimizer(resumed.parameters());
  auto new_step = compiles_first ? plan_for(resumed, new_optimizer) : step;
  CHECK(sm::load_checkpoint(file.path(), resumed, new_optimizer) == std::map<std::string, std::string>{{"epoch", "7"}});
  if (!compiles_first) new_step = plan_for(resumed, new_optimizer);
  for (int time = 0; time < 3; ++time) new_step();
  CHECK(same(resumed.a, unbroken.a));
  CHECK(same(resumed.b, unbroken.b));
}

TEST_CASE("a checkpoint holds the schedule, the loss scale and the micro-batches so far") {
  struct Run {
    explicit Run(sm::Device device) : model(device) { optimizer.enable_loss_scaling({.growth_interval = 2}); }

    void add_batch() const { sm::eval(optimizer.accumulate(model.loss(), 1 + scheduler.steps())); }
    void take_step() const {
      const auto [loss, gradients] = optimizer.take_accumulated();
      sm::eval(optimizer.step(loss, gradients, scheduler.rate()));
      scheduler.step();
    }

    Pair<float> model;
    nn::SGD<float> optimizer{model.parameters(), {.momentum = 0.5}};
    nn::ExponentialLR scheduler{0.25, 0.5};
  };
  const auto device = GENERATE(from_range(test_devices()));
  const ScratchFile file;
  const Run unbroken(device);
  for (int step = 0; step < 4; ++step) {
    unbroken.add_batch();
    if (step == 3) sm::save_checkpoint(file.path(), unbroken.model, {unbroken.optimizer, unbroken.scheduler});
    unbroken.take_step();
  }
  const Run resumed(device);
  sm::load_checkpoint(file.path(), resumed.model, {resumed.optimizer, resumed.scheduler});
  resumed.take_step();
  CHECK(same(resumed.model.a, unbroken.model.a));
  CHECK(resumed.optimizer.loss_scale() == 4 * 65536);
  check_error(file.path(), "extra: schedulers.0.step",
              [&] { sm::load_checkpoint(file.path(), resumed.model, resumed.optimizer); });

  // In one that was saved without them, the scale and the sums start anew.
  const Pair saved;
  const nn::SGD plain(saved.parameters(), {.momentum = 0.5});
  sm::eval(plain.step(sm::sum(saved.a)));
  sm::save_checkpoint(file.path(), saved, plain);
  resumed.add_batch();
  sm::load_checkpoint(file.path(), resumed.model, resumed.optimizer);
  const sm::TensorDict state = resumed.optimizer.state_dict();
  CHECK(resumed.optimizer.loss_scale() == 65536);
  CHECK(same(state.get<float>("0.momentum_buffer"), sm::ones<float>({7})));
  CHECK(same(state.get<float>("0.gradient_sum"), sm::zeros<float>({7})));
  CHECK(state.get<double>("accumulator.weight").item() == 0);
}

TEST_CASE("a checkpoint has a fixed format, and one that does not fit changes nothing") {
  const ScratchFile file;
  const Pair saved;
  const nn::SGD<float> first({saved.a}, {.momentum = 0.9});
  sm::save_checkpoint(file.path(), saved, {first, nn::Adam<float>({saved.b})});
  sm::TensorDict tensors = sm::load_safetensors(file.path());
  CHECK(tensors.names() == std::vector<std::string>{"model.a", "model.b", "optimizers.0.0.momentum_buffer",
                                                    "optimizers.1.0.exp_avg", "optimizers.1.0.exp_avg_sq",
                                                    "optimizers.1.0.step"});
  CHECK(tensors.metadata().at("smelt.checkpoint_version") == "1");

  const Pair model(sm::ones<float>({7}), sm::ones<float>({7}));
  check_error(file.path(), "extra: optimizers.1.0.step", [&] { sm::load_checkpoint(file.path(), model, first); });
  check_error(file.path(), "is reserved", [&] { sm::save_checkpoint(file.path(), model, {}, {{"smelt.x", ""}}); });
  CHECK(same(model.a, sm::ones<float>({7})));
  sm::load_checkpoint(file.path(), model);
  CHECK(same(model.a, saved.a));

  tensors.metadata()["smelt.checkpoint_version"] = "2";
  sm::save_safetensors(file.path(), tensors);
  check_error(file.path(), "of version 2, but this Smelt reads 1", [&] { sm::load_checkpoint(file.path(), model); });
  sm::save_safetensors(file.path(), model.state_dict());
  check_error(file.path(), "it is not a checkpoint", [&] { sm::load_checkpoint(file.path(), model); });
}

TEST_CASE("a writer that is killed leaves the previous checkpoint whole, and nothing else") {
  const ScratchFile file;
  const nn::Linear model(64, 64);
  sm::save_checkpoint(file.path(), model, {}, {{"step", "1"}});
  const std::string previous = file.contents();
  const rlim_t written = GENERATE(4, 9000);

  const pid_t writer = fork();
  if (writer == 0) {
    // The system signals a process when its file reaches the limit.
    const rlimit limit{written, written};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, [](int) { std::raise(SIGKILL); });
    sm::save_checkpoint(file.path(), model, {}, {{"step", "2"}});
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(writer, &status, 0) == writer);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  CHECK(file.contents() == previous);
  CHECK(file.files_in_folder() == 1);
}

TEST_CASE("the example ends with the same checkpoint whether or not it is stopped and resumed") {
  const std::string program = in_build("bin/fashion_mnist");
  const ScratchFile unbroken;
  const ScratchFile resumed;
  const auto status_of = [&](const ScratchFile& checkpoint, const char* flags) {
    const std::string command = fmt::format("'{}' --data '{}' --checkpoint '{}' --device cpu --batch 4 {}", program,
                                            unbroken.folder(), checkpoint.path(), flags);
    const int status = std::system(command.c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  };
  CHECK(status_of(unbroken, "") == 1);
  for (const char* part : {"/train", "/t10k"}) {
    write_idx(unbroken.folder() + part + "-images-idx3-ubyte.gz", {12, 28, 28}, 256);
    write_idx(unbroken.folder() + part + "-labels-idx1-ubyte.gz", {12}, 10);
  }
  CHECK(status_of(unbroken, "") == 0);
  CHECK(status_of(resumed, "--stop-after 4") == 0);
  CHECK((resumed.contents() != unbroken.contents()));
  CHECK(status_of(resumed, "--resume --seed 1") == 1);
  CHECK(status_of(resumed, "--resume") == 0);
  CHECK((resumed.contents() == unbroken.contents()));
  CHECK(status_of(resumed, "--epochs 0") == 2);
}
