// Nested kernels: attention whose scores stay on chip, against plain loops.
#include "support/attention.hpp"
#include "support/catch.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/kernels.hpp"
#include "support/scheduled.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;
using sm::BFloat16, sm::Float16;

namespace {

struct Sizes {
  std::int64_t heads = 1;
  std::int64_t shared_heads = 1;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t features = 0;
  std::int64_t outputs = 0;
};

template <class T>
struct Problem {
  Problem(sm::Device device, const Sizes& given) : sizes(given), inputs(device) {}

  /// The result and all four gradients in one plan. Elements are at most 1, and each result is a mean of them.
  void check(const Values& added, bool is_causal = false) const {
    const auto bias = inputs.from<float>(added);
    const auto y = sm::scaled_dot_product_attention(q, k, v, bias, {.is_causal = is_causal, .enable_gqa = true});
    const auto [dq, dk, dv] = sm::grad(sm::sum(y * dy), q, k, v);
    const auto [found_y, found_dq, found_dk, found_dv] = sm::eval(y, dq, dk, dv);
    CHECK(std::ranges::count(families(y, dq, dk, dv), "nested") == 2);
    const PlainAttention expected(q, k, v, is_causal ? causal(bias) : Values(bias), dy);
    CHECK(near(found_y, expected.y, tolerance(1)));
    CHECK(near(found_dq, expected.dq, tolerance(2)));
    const double readers =
        std::sqrt(static_cast<double>(sizes.queries * sizes.heads) / static_cast<double>(sizes.shared_heads));
    CHECK(near(found_dk, expected.dk, tolerance(readers)));
    CHECK(near(found_dv, expected.dv, tolerance(readers)));
  }

  Values causal(const Values& bias) const {
    return tabulate({sizes.heads, sizes.queries, sizes.keys},
                    [&](const Point& p) { return p[2] <= p[1] ? at(bias, p) : -infinity; });
  }

  static Tolerance tolerance(double size) {
    const double error = 2 * roundoff<T> + 16 * arithmetic_roundoff<T>;
    return {size * error, error};
  }

  Sizes sizes;
  Inputs inputs;
  sm::Tensor<T> q = inputs.reals<T>({sizes.heads, sizes.queries, sizes.features});
  sm::Tensor<T> k = inputs.reals<T>({sizes.shared_heads, sizes.keys, sizes.features});
  sm::Tensor<T> v = inputs.reals<T>({sizes.shared_heads, sizes.keys, sizes.outputs});
  sm::Tensor<T> dy = inputs.reals<T>({sizes.heads, sizes.queries, sizes.outputs});
};

const Values no_bias({1, 1, 1}, {0});

sm::Lazy<std::int64_t> positions(std::int64_t count) {
  return sm::compute({count}, [](sm::Index position) { return sm::cast<std::int64_t>(position); });
}

/// Fails if the expression's only kernel is not nested, or differs from the interpreter.
void check_as_one_kernel(const sm::Lazy<float>& expression) {
  CHECK(families(expression) == Families{"nested"});
  CHECK(near(expression, interpreted(expression), {32 * roundoff<float>, 32 * roundoff<float>}));
}

/// Sets to zero the weights that are NaN, or those whose scores are hidden. Its numbers are literals, as a file's are.
struct Cleaned {
  static constexpr std::string_view name = "cleaned";
  bool by_nan;

  sm::graph::Value lower(sm::graph::Value weights, sm::graph::Value scores) const {
    using sm::graph::MapOp;
    return where(by_nan ? map(MapOp::not_equal, weights, weights) : map(MapOp::equal, scores, -infinity), 0, weights);
  }
};

}  // namespace

TEMPLATE_TEST_CASE("attention and its gradients follow their definitions", "", float, Float16) {
  const auto device = GENERATE(from_range(test_devices()));
  Problem<TestType>(device, {2, 2, 128, 128, 32, 32}).check(no_bias, true);
  Problem<TestType>(device, {4, 2, 75, 131, 20, 9}).check(no_bias);
  Problem<TestType>(device, {1, 1, 9, 8, 2, 3}).check(no_bias, true);
}

TEMPLATE_TEST_CASE("attention takes the other types", "", double, BFloat16) {
  Problem<TestType>(GENERATE(from_range(test_devices())), {2, 1, 70, 67, 24, 40}).check(no_bias, true);
}

TEMPLATE_TEST_CASE("the widest heads stay on chip", "", double, Float16) {
  Problem<TestType>(GENERATE(from_range(test_devices())), {1, 1, 20, 18, 256, 250}).check(no_bias);
}

TEST_CASE("masks of data hide whole tiles, parts of them and whole rows") {
  const Problem<float> problem(GENERATE(from_range(test_devices())), {2, 2, 140, 200, 8, 8});
  problem.check(tabulate({2, 1, 200}, [](const Point& p) { return p[2] < 70 * p[0] ? 0.01 * p[2] : -infinity; }));
  // The first tile is hidden in its corners and all but one of its scores.
  problem.check(tabulate({1, 140, 200}, [](const Point& p) {
    return (p[1] == 30 && p[2] == 40) || (p[2] > 128 && p[1] != 77) ? 0.5 : -infinity;
  }));
  // Minus the largest float is a number, so a row of it has equal weights.
  problem.check(
      tabulate({1, 140, 1}, [](const Point& p) { return p[1] % 3 == 0 ? std::numeric_limits<float>::lowest() : 0; }));
}

TEST_CASE("a maximum that keeps growing rescales the sums") {
  const Problem<double> problem(GENERATE(from_range(test_devices())), {1, 1, 16, 300, 4, 4});
  const auto bias = problem.inputs.from<double>(tabulate({1, 1, 300}, [](const Point& p) { return 3.0 * p[2]; }));
  const auto y = sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, bias);
  const auto [dbias] = sm::grad(sm::sum(y * problem.dy), bias);
  const PlainAttention expected(problem.q, problem.k, problem.v, bias, problem.dy);
  CHECK(near(y, expected.y, {1e-12, 0}));
  CHECK(near(dbias, expected.dbias, {1e-12, 0}));
  CHECK(std::ranges::count(families(dbias), "contraction") == 0);
}

TEST_CASE("dropout drops the same weights in both passes") {
  const Problem<float> problem(GENERATE(from_range(test_devices())), {2, 2, 70, 68, 8, 8});
  const auto y = sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, {.dropout_p = 0.3, .seed = 5});
  const auto [dq, dk, dv] = sm::grad(sm::sum(y * problem.dy), problem.q, problem.k, problem.v);
  const auto [found_y, found_dq, found_dk, found_dv] = sm::eval(y, dq, dk, dv);
  CHECK(std::ranges::count(families(y, dq, dk, dv), "nested") == 2);
  // With the identity for values the result is the weights, which shows what is kept.
  const auto identity = problem.inputs.from(tabulate({68, 68}, [](const Point& p) { return p[0] == p[1] ? 1 : 0; }));
  const auto is_kept =
      sm::eval(sm::scaled_dot_product_attention(problem.q, problem.k, identity, {.dropout_p = 0.3, .seed = 5}) > 0.0F);
  const auto weights = sm::softmax(sm::matmul(problem.q, sm::transpose(problem.k, 1, 2)) / std::sqrt(8.0F), -1);
  const auto plain = sm::matmul(sm::where(is_kept, weights / 0.7F, 0.0F), problem.v);
  const auto [plain_dq, plain_dk, plain_dv] = sm::grad(sm::sum(plain * problem.dy), problem.q, problem.k, problem.v);
  CHECK(near(found_y, interpreted(plain), problem.tolerance(1)));
  CHECK(near(found_dq, interpreted(plain_dq), problem.tolerance(2)));
  CHECK(near(found_dk, interpreted(plain_dk), problem.tolerance(8)));
  CHECK(near(found_dv, interpreted(plain_dv), problem.tolerance(8)));
}

TEST_CASE("attention that a user writes is one kernel") {
  Problem<float> problem(GENERATE(from_range(test_devices())), {2, 2, 70, 150, 12, 10});
  const sm::Lazy<float> scores = sm::matmul(problem.q, sm::transpose(problem.k, 1, 2));
  const auto attend = [&](const sm::Lazy<float>& x) { return sm::matmul(sm::softmax(x, -1), problem.v); };
  const sm::Lazy<std::int64_t> ahead = positions(150) - sm::unsqueeze(positions(70), 1);
  const float hidden = -HUGE_VALF;

  check_as_one_kernel(attend(scores + problem.inputs.reals({70, 150})));
  check_as_one_kernel(attend(scores - problem.inputs.reals({2, 1, 1}, 0, 0.1) * sm::cast<float>(sm::abs(ahead))));
  check_as_one_kernel(attend(3.0F * sm::tanh(scores / 3.0F)));
  check_as_one_kernel(attend(sm::where((ahead > 9) | (ahead < -5), hidden, scores)));
  check_as_one_kernel(sm::reshape(sm::transpose(attend(scores), 0, 1), {70, 20}) + problem.inputs.reals({20}));
  const sm::Lazy<float> top = sm::unsqueeze(sm::max(scores, {-1}), -1);
  const sm::Lazy<float> log_of_total = sm::log(sm::unsqueeze(sm::sum(sm::exp(scores - top), {-1}), -1));
  check_as_one_kernel(sm::matmul(sm::exp(scores - top - log_of_total), problem.v));
  // Down the columns, and through a reshape of the scores.
  check_as_one_kernel(sm::matmul(sm::transpose(problem.dy, 1, 2), sm::softmax(scores, 1)));
  check_as_one_kernel(
      sm::matmul(sm::reshape(sm::softmax(sm::reshape(scores, {140, 150}), 1), {2, 70, 150}), problem.v));

  // The first rows have no key, and are NaN.
  check_as_one_kernel(attend(sm::where(ahead > -20, hidden, scores)));
}

TEST_CASE("the gradient of attention that a user writes stores no scores if they are very many") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto gradients = [](const sm::Lazy<float>& q, const sm::Lazy<float>& k, const sm::Lazy<float>& v,
                            const sm::Lazy<float>& dy) {
    const auto y = sm::matmul(sm::softmax(sm::matmul(q, sm::transpose(k, 1, 2)) / 4.0F, -1), v);
    const auto [dq, dk, dv] = sm::vjp(y, dy, q, k, v);
    return sm::stack<float>({dq, dk, dv});
  };
  const auto x = [&] { return sm::empty<float>({2, 1 << 14, 16}, {device}); };
  CHECK(sm::compile(gradients, x(), x(), x(), x()).workspace_bytes() < 8 * x().numel() * std::int64_t{sizeof(float)});

  const Problem<float> problem(device, {2, 2, 140, 140, 16, 16});
  const PlainAttention expected(problem.q, problem.k, problem.v, no_bias, problem.dy);
  const sm::target::FusionCosts costs{.most_stored_scores = 0};
  Scheduled<float> scheduled(gradients(problem.q, problem.k, problem.v, problem.dy), device, 0, &costs);
  CHECK(scheduled.contractions() == 0);
  const auto stored = [&](const Values& values) { return problem.inputs.from(values); };
  CHECK(near(scheduled.run(), sm::stack<float>({stored(expected.dq), stored(expected.dk), stored(expected.dv)}),
             problem.tolerance(8)));
}

TEST_CASE("attention as ONNX files spell it is one kernel, in which a row with no key gives zeros") {
  const Problem<float> problem(GENERATE(from_range(test_devices())), {2, 2, 70, 150, 12, 10});
  const Values added = tabulate({70, 150}, [](const Point& p) { return p[1] < p[0] - 20 ? 0.0 : -infinity; });
  const sm::Lazy<float> scores = sm::matmul(problem.q, sm::transpose(problem.k, 1, 2)) / std::sqrt(12.0F);
  const sm::Lazy<float> masked = scores + problem.inputs.from(added);
  const PlainAttention expected(problem.q, problem.k, problem.v, added, problem.dy);
  const sm::Lazy<float> weights = sm::softmax(masked, -1);
  for (const bool by_nan : {true, false}) {
    const auto y = sm::matmul(sm::expr::make_expr(Cleaned{by_nan}, weights, masked), problem.v);
    CHECK(families(y) == Families{"nested"});
    CHECK(near(y, expected.y, problem.tolerance(1)));
  }
}

TEST_CASE("narrow weights are not rounded at a scale at which they vanish or overflow") {
  const Inputs inputs(GENERATE(from_range(test_devices())));
  const auto keys = inputs.from(tabulate({2, 8}, [](const Point& p) { return p[1] == 7 ? 10 : 0; }));
  const auto ones = [&]<class T>(T) { return inputs.from<T>(tabulate({8, 2}, [](const Point&) { return 1; })); };
  const sm::Lazy<float> weights = sm::softmax(sm::matmul(ones(0.0F), keys), -1);
  const sm::Lazy<float> kept = weights * inputs.list({1, 1, 1, 1, 1, 1, 1, 0});
  const auto mixed = [&](const sm::Lazy<float>& x) { return sm::matmul(sm::cast<Float16>(x), ones(Float16())); };
  CHECK(near(mixed(kept / sm::unsqueeze(sm::sum(kept, {1}), 1)), ones(0.0F), {0, 2 * roundoff<Float16>}));
  const sm::Lazy<float> even = sm::softmax(sm::matmul(ones(0.0F), keys * 0.0F), -1);
  const auto alternate = inputs.list({1, -1, 1, -1, 1, -1, 1, -1});
  CHECK(same(mixed(even * (alternate * 1e5F)), ones(0.0F) * 0.0F));
}

TEST_CASE("attention's memory stays linear in programs that read its scores in other ways") {
  using Floats = const sm::Lazy<float>&;
  constexpr std::int64_t length = 1 << 15;
  const auto x = [] { return sm::empty<float>({2, length, 8}); };
  const auto is_linear = [&](const auto& program) {
    return sm::compile(program, x(), x(), x()).workspace_bytes() < length * length / 2;
  };
  CHECK(is_linear([](Floats q, Floats k, Floats v) {
    const auto [dq] = sm::grad(sm::sum(sm::scaled_dot_product_attention(q, k, v)), q);
    return sm::grad(sm::sum(dq * dq), k);
  }));
  CHECK(is_linear([](Floats q, Floats k, Floats v) {
    const sm::Lazy<float> slope = sm::select(sm::flatten(v), 0, 0);
    const auto distance = sm::cast<float>(positions(length) - sm::unsqueeze(positions(length), 1));
    return sm::grad(sm::sum(sm::scaled_dot_product_attention(q, k, k, slope * distance)), v);
  }));
  CHECK(is_linear([](Floats q, Floats other, Floats v) {
    const auto y = sm::scaled_dot_product_attention(q, v, v) + sm::scaled_dot_product_attention(other, v, v);
    const auto [dq, dother, dv] = sm::grad(sm::sum(y * y), q, other, v);
    return std::tuple(2.0F * dq, 2.0F * dother, dv);
  }));
  // The nests of a dual softmax wait for each other.
  CHECK(is_linear([](Floats q, Floats k, Floats v) {
    const sm::Lazy<float> few = sm::slice(v, 1, {0, 16});
    const auto scores = sm::matmul(few, sm::transpose(few * 2.0F, 1, 2));
    const sm::Lazy<float> both = sm::softmax(scores, 2) * sm::softmax(scores, 1);
    return std::tuple(sm::scaled_dot_product_attention(q, k, v), sm::matmul(both, few),
                      sm::matmul(sm::transpose(both, 1, 2), few));
  }));
}

TEST_CASE("scores that something else needs are stored") {
  const Problem<float> problem(sm::Device::cpu(), {2, 2, 32, 32, 8, 8});
  const sm::Lazy<float> scores = sm::matmul(problem.q, sm::transpose(problem.k, 1, 2));
  const sm::Lazy<float> weights = sm::softmax(scores, -1);
  const auto nests = [](const Families& all) { return std::ranges::count(all, "nested"); };
  CHECK(nests(families(sm::matmul(weights, problem.v), weights)) == 0);
  CHECK(nests(families(sm::matmul(sm::softmax(scores + sm::transpose(scores, 1, 2), -1), problem.v))) == 0);
  CHECK(nests(families(sm::matmul(sm::softmax(sm::materialize(scores), -1), problem.v))) == 0);
  CHECK(nests(families(sm::matmul(weights, weights))) == 0);
  // One task would have all the work.
  CHECK(nests(families(sm::scaled_dot_product_attention(unset({16, 8}), unset({4096, 8}), unset({4096, 8})))) == 0);
}

TEST_CASE("attention may be assigned to its own operands") {
  const Problem<float> problem(GENERATE(from_range(test_devices())), {1, 1, 300, 300, 8, 8});
  sm::Tensor<float> x = problem.q;
  const PlainAttention expected(x, x, x, no_bias, problem.dy);
  x.assign(sm::scaled_dot_product_attention(x, x, x));
  CHECK(near(x, expected.y, problem.tolerance(1)));
}

TEST_CASE("the gradients do not depend on how many threads share them") {
  const Problem<float> problem(sm::Device::cpu(), {2, 2, 150, 150, 8, 8});
  const auto y = sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, {.is_causal = true});
  const auto [dq, dk, dv] = sm::grad(sm::sum(y * problem.dy), problem.q, problem.k, problem.v);
  Scheduled<float> scheduled(sm::stack<float>({dq, dk, dv}), sm::Device::cpu());
  scheduled.target.processors = 1;
  const Values in_one_launch = scheduled.run();
  const std::string summary = scheduled.summary;
  scheduled.target.processors = 16;
  CHECK(same(scheduled.run(), in_one_launch));
  CHECK(std::ranges::count(scheduled.summary, ';') == std::ranges::count(summary, ';') + 1);
}

TEST_CASE("dynamic shapes and TF32 give the same attention") {
  const auto device = GENERATE(from_range(test_devices()));
  const Problem<float> problem(device, {2, 2, 100, 77, 16, 24});
  const PlainAttention expected(problem.q, problem.k, problem.v, problem.causal(no_bias), problem.dy);
  Scheduled<float> scheduled(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, {.is_causal = true}),
                             device);
  scheduled.target.is_dynamic = true;
  CHECK(near(scheduled.run(), expected.y, problem.tolerance(1)));
  if (!scheduled.target.has(sm::target::Feature::mma_sync)) return;
  scheduled.target.allows.tf32 = true;
  CHECK(near(scheduled.run(), expected.y, Problem<Float16>::tolerance(1)));
  CHECK(scheduled.summary.find("tensor cores") != std::string::npos);
}

TEMPLATE_TEST_CASE("each of a GPU's candidates gives attention and its gradients", "", Float16, BFloat16) {
  using T = TestType;
  // Heads share keys, sides and features are ragged, and 20 features are too few bytes for TMA.
  const auto [sizes, is_causal, window] =
      GENERATE(table<Sizes, bool, std::int64_t>({{{2, 1, 200, 330, 72, 72}, true, 0},
                                                 {{3, 3, 70, 400, 20, 16}, false, 0},
                                                 {{1, 1, 530, 530, 16, 16}, true, 390},
                                                 {{1, 1, 70, 140, 256, 136}, false, 0}}));
  if (std::is_same_v<T, BFloat16> && sizes.features != 72) return;
  const Problem<T> problem(sm::Device::cuda(), sizes);
  const auto is_seen = [&, farthest = window](const Point& p) { return farthest == 0 || p[1] - p[2] < farthest; };
  const Values bias =
      tabulate({1, sizes.queries, sizes.keys}, [&](const Point& p) { return is_seen(p) ? 0 : -infinity; });
  const PlainAttention expected(problem.q, problem.k, problem.v, is_causal ? problem.causal(bias) : bias, problem.dy);
  const sm::AttentionOptions options{.is_causal = is_causal, .enable_gqa = true};
  const auto is_near = sm::unsqueeze(positions(sizes.queries), 1) - positions(sizes.keys) < window;
  const sm::Lazy<T> y =
      window > 0 ? sm::Lazy<T>(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, is_near, options))
                 : sm::Lazy<T>(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, options));
  const auto [dq, dk, dv] = sm::vjp(y, problem.dy, problem.q, problem.k, problem.v);
  Scheduled<T> scheduled(sm::concat<T>({sm::flatten(y), sm::flatten(dq), sm::flatten(dk), sm::flatten(dv)}, 0),
                         sm::Device::cuda());
  if (!scheduled.target.has(sm::target::Feature::wgmma)) return skip("the GPU is no Hopper");
  // A block then takes several tasks.
  scheduled.target.processors = 2;
  scheduled.target.takes_unproven = false;
  const double readers =
      std::sqrt(static_cast<double>(sizes.queries * sizes.heads) / static_cast<double>(sizes.shared_heads));
  for (std::size_t candidate = 1; candidate < 5; ++candidate) {
    scheduled.target.is_dynamic = candidate == 4;
    const Values found = scheduled.run_with([&](const sm::fuse::Kernel& kernel) {
      const auto configs = sm::schedule::candidates(kernel, scheduled.target);
      return configs[kernel.family == sm::fuse::Family::nested ? candidate : 0];
    });
    INFO(scheduled.summary);
    CHECK_THAT(scheduled.summary, mentions("by wgmma") && !mentions(" warps"));
    auto next = found.elements.begin();
    const auto check = [&](const Values& part, double size) {
      const auto first = std::exchange(next, next + std::ssize(part.elements));
      CHECK(near(Values(part.shape, {first, next}), part, problem.tolerance(size)));
    };
    check(expected.y, 1);
    check(expected.dq, 2);
    check(expected.dk, readers);
    check(expected.dv, readers);
  }
}

TEST_CASE("narrow attention is one launch on tensor cores, which skips what a mask hides") {
  if (!sm::runtime::target_of(sm::Device::cuda()).has(sm::target::Feature::mma_sync)) skip("it has no tensor cores");
  const TuneModeScope untuned(sm::TuneMode::off);
  constexpr std::int64_t length = 512;
  const Problem<Float16> problem(sm::Device::cuda(), {1, 1, length, length, 64, 64});
  const auto counted = [&](const sm::Lazy<Float16>& expression) {
    CHECK(families(expression) == Families{"nested"});
    CHECK(sm::explain(expression).kernels[0].launches == 1);
    return count([&] { return Values(expression); });
  };
  const auto under = [&](const sm::Lazy<bool>& mask) {
    return counted(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, mask));
  };
  const auto all = counted(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v));
  const auto causal = counted(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v, {.is_causal = true}));
  const sm::Lazy<std::int64_t> ahead = positions(length) - sm::unsqueeze(positions(length), 1);
  const auto windowed = under((ahead <= 0) & (ahead > -64));
  const auto scores = sm::matmul(problem.q, sm::transpose(problem.k, 1, 2));
  const auto own = counted(sm::matmul(sm::softmax(sm::where(ahead > 0, Float16(-HUGE_VALF), scores), -1), problem.v));
  const auto padded = under(problem.inputs.from<bool>(tabulate({length}, [](const Point& p) { return p[0] < 100; })));
  if (!all || !causal || !windowed || !own || !padded) return;
  // There are 8 by 8 tiles of 64 rows and columns. Each of wgmma's has twice the columns, and counts in four warps.
  const bool by_wgmma = sm::explain(sm::scaled_dot_product_attention(problem.q, problem.k, problem.v))
                            .kernels[0]
                            .schedule.find("wgmma") != std::string::npos;
  const std::int64_t tile = by_wgmma ? 4 * (64 + 128) / 16 : 2 * 64 * 64 * 64 / (16 * 8 * 16);
  CHECK(all->matrix_instructions == (by_wgmma ? 32 : 64) * tile);
  CHECK(causal->matrix_instructions == (by_wgmma ? 20 : 36) * tile);
  CHECK(own->matrix_instructions == causal->matrix_instructions);
  CHECK(windowed->matrix_instructions == (by_wgmma ? 11 : 15) * tile);
  CHECK(padded->matrix_instructions == (by_wgmma ? 8 : 16) * tile);
  CHECK(all->bank_conflicts == 0);
}
