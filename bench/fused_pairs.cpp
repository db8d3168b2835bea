// Times generated producer-consumer pairs as Smelt fuses them, and with the value between them stored. A third of the
// pairs are gradients. It fails if a pair is too slow fused, or if the two forms disagree.
#include <CLI/CLI.hpp>
#include <chrono>
#include <numeric>

#include "pair_steps.hpp"
#include "statistics.hpp"

namespace {

using namespace pairs;
using Tensor = sm::Tensor<float>;
using Tensors = std::vector<Tensor>;

constexpr Size least_elements = 1 << 17;
constexpr Size most_elements = 1 << 22;
constexpr double most_flops = 2e9;

struct Options {
  std::uint64_t seed = 1;
  std::vector<int> chosen;
  int count = 300;
  int rounds = 7;
  double limit = 1.3;
  bool explains = false;
};

/// Normal numbers, cut from one supply so that they are drawn once.
Tensor numbers(const sm::Shape& shape, int which) {
  constexpr Size apart = most_elements + 1040;
  static const Tensor supply = sm::randn<float>({4 * apart}, {.seed = 1});
  return supply.slice(0, {.start = which * apart, .stop = which * apart + shape.numel()}).view(shape);
}

sm::Shape draw_input(Dice& dice, bool is_image) {
  for (;;) {
    const Size batch = dice.among({1, 1, 2, 4, 8, 16});
    const Size side = dice.among({14, 28, 32, 56, 64, 75, 112, 128, 224, 480});
    const Size channels = dice.among({3, 16, 24, 32, 48, 64, 96, 128, 256, 512});
    const Size tokens = dice.among({64, 128, 197, 256, 384, 512, 1500});
    const sm::Shape shape = is_image          ? sm::Shape{batch, channels, side, side}
                            : dice.once_in(3) ? sm::Shape{batch, dice.among({6, 8, 12}), tokens, 64}
                                              : sm::Shape{batch, tokens, dice.among({128, 256, 384, 768, 1024})};
    if (shape.numel() >= least_elements && shape.numel() <= most_elements / 2) return shape;
  }
}

/// A step, with the tensor that it takes beside its input.
struct Layer {
  Value operator()(const Value& x) const { return step.apply(x, other); }
  bool is_trained() const { return step.other == Step::Other::weight || step.other == Step::Other::activation; }

  Step step;
  Value other;
};

/// Weights are constants, unless their gradients are wanted.
Value operand_for(const Step& step, int which, bool is_gradient) {
  if (step.other == Step::Other::positions)
    return sm::eval(sm::cast<float>(sm::randperm(step.other_shape[0], {.seed = 1})));
  const Tensor other = numbers(step.other_shape, which);
  return step.other == Step::Other::weight && !is_gradient ? Value(sm::constant(other)) : Value(other);
}

struct Pair {
  std::string text() const {
    return fmt::format("{}{} {} -> {}", is_gradient ? "gradient of " : "", input.shape(), producer.step.text,
                       consumer.step.text);
  }

  Value input;
  Layer producer;
  Layer consumer;
  bool is_gradient = false;
};

/// Draws until a step takes the input, and neither its tensors nor its work are too large or too small.
std::optional<Layer> draw_layer(Dice& dice, std::span<const StepMaker> makers, const sm::Shape& input, int which,
                                bool is_gradient) {
  const Step step = makers[dice.below(std::ssize(makers))](dice, input);
  if (step.other_shape.numel() > most_elements) return std::nullopt;
  try {
    Layer layer{step, operand_for(step, which, is_gradient)};
    const Value y = layer(numbers(input, 0));
    if (y.numel() > most_elements || y.numel() < (which == 1 ? least_elements / 2 : 1)) return std::nullopt;
    const Size terms = step.other_shape.rank() < 2 ? 1 : step.other_shape.numel() / step.other_shape[0];
    const Size depth = step.other == Step::Other::weight ? terms : std::max(input[-1], input[-2]);
    if (2 * static_cast<double>(y.numel() * depth) > most_flops) return std::nullopt;
    return layer;
  } catch (const sm::InternalError&) {
    throw;
  } catch (const sm::Error&) {
    return std::nullopt;
  }
}

/// A pair depends only on the seed and its number.
Pair draw_pair(std::uint64_t seed, int number) {
  Dice dice(seed << 32 | static_cast<std::uint64_t>(number));
  const bool is_gradient = number % 3 == 2;
  const bool is_image = dice.below(5) < 3;
  const auto makers = is_image ? std::span<const StepMaker>(steps_on_images) : steps_on_sequences;
  for (;;) {
    const Tensor input = numbers(draw_input(dice, is_image), 0);
    const std::optional<Layer> producer = draw_layer(dice, makers, input.shape(), 1, is_gradient);
    if (!producer) continue;
    const std::optional<Layer> consumer = draw_layer(dice, makers, (*producer)(input).shape(), 2, is_gradient);
    if (consumer) return {input, *producer, *consumer, is_gradient};
  }
}

/// A compiled form of a pair.
struct Form {
  std::function<Tensors()> run;
  sm::Explanation explanation;
  double fastest = INFINITY;  // in milliseconds
};

Form compile_roots(const std::vector<Value>& roots) {
  const auto compile = [](const auto&... each) {
    const auto plan = sm::compile([&] { return std::tuple(each...); });
    const auto run = [=] { return std::apply([](const auto&... results) { return Tensors{results...}; }, plan()); };
    return Form{run, sm::explain(plan)};
  };
  if (roots.size() == 1) return compile(roots[0]);
  return roots.size() == 2 ? compile(roots[0], roots[1]) : compile(roots[0], roots[1], roots[2]);
}

Form compile_pair(const Pair& pair, bool stores) {
  const Value between = pair.producer(pair.input);
  const Value y = pair.consumer(stores ? Value(sm::materialize(between)) : between);
  if (!pair.is_gradient) return compile_roots({y});
  std::vector<Value> variables{pair.input};
  for (const Layer* layer : {&pair.producer, &pair.consumer}) {
    if (layer->is_trained()) variables.push_back(layer->other);
  }
  return compile_roots(sm::vjp(y, numbers(y.shape(), 3), variables));
}

/// Rounding may tip a maximum or a ReLU, which moves a few gradients far. So this takes the root of the mean square.
bool agree(const Tensor& fused, const Tensor& stored) {
  constexpr double tolerance = 0.01;
  constexpr Size most_samples = 1 << 15;
  double error = 0;
  double size = 0;
  const Size step = fused.numel() / most_samples | 1;
  for (Size i = 0; i < fused.numel(); i += step) {
    error += std::pow(fused.data()[i] - stored.data()[i], 2);
    size += std::pow(stored.data()[i], 2) + tolerance;
  }
  return error <= tolerance * tolerance * size;
}

/// The forms take turns, and each is timed in its second run, when its own data is in the caches.
void race(Form& fused, Form& stored, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (Form* form : {&fused, &stored}) {
      form->run();
      const auto start = std::chrono::steady_clock::now();
      form->run();
      const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
      form->fastest = std::min(form->fastest, time.count());
    }
  }
}

/// Gives how many times as long the pair takes fused.
double measure(int number, const Options& options) {
  const Pair pair = draw_pair(options.seed, number);
  Form fused = compile_pair(pair, false);
  Form stored = compile_pair(pair, true);
  if (!std::ranges::equal(fused.run(), stored.run(), agree)) {
    throw sm::Error(fmt::format("the two forms of pair {} disagree: {}", number, pair.text()));
  }
  race(fused, stored, options.rounds);
  // The fastest run of a few may still have been disturbed.
  if (fused.fastest > options.limit * stored.fastest) race(fused, stored, 2 * options.rounds);
  const double ratio = fused.fastest / stored.fastest;
  fmt::print("{:4} {:8.3f} {:8.3f} {:6.2f}  {}\n", number, fused.fastest, stored.fastest, ratio, pair.text());
  if (options.explains) fmt::print("Fused: {}\nStored: {}\n", fused.explanation, stored.explanation);
  std::fflush(stdout);
  return ratio;
}

bool sweep(Options options) {
  if (options.chosen.empty()) {
    options.chosen.resize(options.count);
    std::iota(options.chosen.begin(), options.chosen.end(), 0);
  }
  fmt::print("Pair    Fused   Stored  Ratio  (ms)\n");
  std::vector<double> ratios;
  ratios.reserve(options.chosen.size());
  for (const int number : options.chosen) ratios.push_back(measure(number, options));
  const auto slow = std::ranges::count_if(ratios, [&](double ratio) { return ratio > options.limit; });
  fmt::print("{} of {} pairs are over {} times as slow fused. The geometric mean is {:.2f}, and the worst {:.2f}.\n",
             slow, ratios.size(), options.limit, geometric_mean(ratios), std::ranges::max(ratios));
  return slow == 0;
}

}  // namespace

int main(int count, char** arguments) try {
  Options options;
  CLI::App app("Times generated producer-consumer pairs, fused and with the value between them stored.");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.seed, "Chooses the pairs");
  app.add_option("--count", options.count, "How many pairs")->check(CLI::PositiveNumber);
  app.add_option("--rounds", options.rounds, "Timed runs of each form")->check(CLI::PositiveNumber);
  app.add_option("--limit", options.limit, "The greatest ratio that passes")->check(CLI::PositiveNumber);
  app.add_flag("--explain", options.explains, "Show both forms' kernels");
  app.add_option("pairs", options.chosen, "The numbers of the only pairs to time")->check(CLI::NonNegativeNumber);
  CLI11_PARSE(app, count, arguments);
  return sweep(options) ? 0 : 1;
} catch (const std::exception& error) {
  fmt::print(stderr, "fused_pairs: {}\n", error.what());
  return 1;
}
