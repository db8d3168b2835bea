// Producers and consumers that run tile by tile. A small cache makes small tensors form chains.
#include <functional>

#include "support/catch.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

using Expression = sm::Lazy<float>;

const sm::Device cpu = sm::Device::cpu();
const sm::MaxPoolOptions overlapping{.kernel = 3, .stride = 2, .padding = 1};

/// With the smallest cache from `cache` on, and so the most tiles, under which at least so many kernels are chained.
template <class T>
Scheduled<T> in_tiles(const sm::Lazy<T>& expression, int kernels = 2, std::int64_t cache = 512) {
  for (; cache < 1 << 17; cache += cache / 4) {
    Scheduled<T> scheduled(expression, cpu, cache);
    if (scheduled.chained() >= kernels) return scheduled;
  }
  FAIL_CHECK("no cache makes a chain of " << kernels);
  return {expression, cpu};
}

template <class T>
Verdict agrees_in_tiles(const sm::Lazy<T>& expression, int kernels = 2) {
  Scheduled<T> scheduled = in_tiles(expression, kernels);
  Verdict verdict = near(scheduled.run(), interpreted(expression), {.absolute = 1e-4, .relative = 4 * roundoff<T>});
  if (!verdict) verdict.complaint += " after " + scheduled.summary;
  return verdict;
}

/// Layers whose weights are small whole numbers.
class Layers : public Inputs {
 public:
  using Inputs::Inputs;

  Expression conv(const Expression& x, std::int64_t channels, std::int64_t kernel, sm::ConvOptions options = {}) {
    return sm::conv2d(x, sm::constant(integers({channels, x.shape()[1] / options.groups, kernel, kernel})), options);
  }

  /// A convolution with a bias, so that a position outside the result does not come out as zero.
  Expression features(const sm::Shape& image, std::int64_t channels = 8) {
    const Expression sums = conv(integers(image), channels, 3, {.padding = 1});
    return sums + integers({channels, 1, 1}, 1, 5);
  }
};

std::int64_t launches_of(const std::function<void()>& work) {
  work();
  const std::int64_t before = sm::stats().kernels_launched;
  work();
  return sm::stats().kernels_launched - before;
}

}  // namespace

TEST_CASE("a pooling reads a convolution's tiles, with their halos and ragged ends") {
  Layers make(cpu);
  const Expression x = make.features({1, 2, 47, 13});
  CHECK(agrees_in_tiles<float>(sm::max_pool2d(x, overlapping)));
  CHECK(agrees_in_tiles<float>(sm::max_pool2d(-sm::abs(x), {.kernel = 2, .stride = 3, .ceil_mode = true})));
  CHECK(agrees_in_tiles<float>(sm::avg_pool2d(x, {3, 2, 1, true, false})));
  CHECK(agrees_in_tiles<float>(sm::max_pool2d(sm::flip(x, {2}), {.kernel = 2, .stride = 1, .dilation = 2})));
  CHECK(agrees_in_tiles<float>(sm::max_pool2d(make.features({3, 2, 5, 101}), overlapping)));
}

TEST_CASE("chains form in one and in three dimensions, and in f16") {
  Layers make(cpu);
  const auto line = make.integers({1, 2, 701});
  CHECK(agrees_in_tiles<float>(sm::max_pool1d(sm::conv1d(line, make.integers({8, 2, 5}), {.stride = 2}), overlapping)));
  const auto volume = make.integers({1, 1, 25, 6, 7});
  CHECK(agrees_in_tiles<float>(sm::avg_pool3d(sm::conv3d(volume, make.integers({8, 1, 2, 2, 2})), {.kernel = 2})));
  const auto image = make.integers<sm::Float16>({2, 2, 33, 15});
  const auto halves = sm::conv2d(image, make.integers<sm::Float16>({8, 2, 3, 3}));
  CHECK(agrees_in_tiles<sm::Float16>(sm::max_pool2d(halves, overlapping)));
}

TEST_CASE("an inverted residual block is one chain") {
  Layers make(cpu);
  const Expression x = make.integers({1, 4, 61, 9});
  const Expression wide = sm::relu(make.conv(x, 16, 1) + 1);
  CHECK(agrees_in_tiles<float>(x + make.conv(sm::relu(make.conv(wide, 16, 3, {.padding = 1, .groups = 16})), 4, 1), 3));
  CHECK(agrees_in_tiles<float>(make.conv(make.conv(wide, 16, 3, {.stride = 2, .padding = 1, .groups = 16}), 8, 1), 3));
}

TEST_CASE("every candidate of a chain's kernels is right, for fixed and for varying sizes") {
  Layers make(cpu);
  const Expression first = sm::max_pool2d(make.features({1, 32, 75, 22}, 16), {.kernel = 2, .ceil_mode = true});
  const Expression last = make.conv(make.conv(make.integers({1, 2, 75, 22}), 32, 1), 16, 3, {.padding = 1});
  for (const Expression& y : {first, last}) {
    const Values expected = Scheduled<float>(y, cpu).run();
    Scheduled<float> scheduled = in_tiles(y, 2, 48 << 10);
    scheduled.target.allows.winograd = true;
    std::string summaries;
    for (std::size_t config = 0; config < scheduled.configs(); ++config) {
      scheduled.target.is_dynamic = config % 3 == 2;
      CHECK(near(scheduled.run(config), expected, {.absolute = 0.02}));
      summaries += scheduled.summary;
    }
    CHECK_THAT(summaries, mentions("inograd"));
  }
}

TEST_CASE("reflected, grouped and transposed convolutions stay contractions in a chain") {
  Layers make(cpu);
  const Expression x = make.integers({3, 4, 14, 9});
  const Expression layers[] = {
      make.conv(sm::pad(x, {2, 2, 2, 2}, {.mode = sm::PadMode::reflect}), 8, 3),
      make.conv(x, 24, 3, {.padding = 1, .groups = 2}),
      make.conv(make.integers({1, 4, 30, 9}), 24, 3, {.padding = 1, .groups = 2}),
      sm::conv_transpose2d(x, sm::constant(make.integers({4, 8, 2, 2})), {.stride = 2}),
      sm::conv_transpose2d(make.integers({1, 4, 30, 5}), sm::constant(make.integers({4, 8, 4, 4})), {2, 1})};
  for (const Expression& layer : layers) {
    const Expression y = sm::max_pool2d(sm::relu(layer), overlapping);
    INFO("layer " << &layer - layers);
    bool has_run = false;
    for (std::int64_t cache = 1 << 10; cache < 1 << 16; cache *= 2) {
      Scheduled<float> scheduled(y, cpu, cache);
      CHECK(scheduled.contractions() == 1);
      if (scheduled.chained() > 0 && !std::exchange(has_run, true)) CHECK(same(scheduled.run(), interpreted(y)));
    }
  }
}

TEST_CASE("no chain cuts a depthwise filter's channels, which its lanes read from a repacked copy") {
  Layers make(cpu);
  // The first convolution's weight is larger than its image.
  const Expression wide = make.conv(make.integers({1, 16, 7, 7}), 256, 1);
  const Expression y = make.conv(wide, 256, 5, {.padding = 2, .groups = 256});
  for (std::int64_t cache = 4 << 10; cache < 64 << 10; cache += cache / 2) {
    Scheduled<float> scheduled(y, cpu, cache);
    CHECK(scheduled.kernel().outer.back().extent == 256);
  }
}

TEST_CASE("matrix products form chains with each other, with norms and with softmax") {
  Layers make(cpu);
  const auto x = make.reals({203, 4});
  const Expression hidden = sm::matmul(x, make.reals({4, 24}));
  CHECK(agrees_in_tiles<float>(sm::layer_norm(hidden, {24})));
  // Here both operands move with the tile, so what is repacked must hold all tiles.
  const auto queries = make.reals({6, 30, 4});
  const Expression scores = sm::matmul(queries, make.reals({6, 4, 20}));
  CHECK(agrees_in_tiles<float>(sm::softmax(sm::matmul(sm::relu(scores), make.reals({6, 20, 24})), -1), 3));
  // And here it is the tiles themselves that are repacked, so they all go through memory.
  const Expression columns = sm::matmul(make.reals({8, 24, 2}), make.reals({8, 2, 16}));
  CHECK(agrees_in_tiles<float>(sm::matmul(make.reals({8, 20, 24}), columns)));
}

TEST_CASE("a norm between two products is in their chain, and so is a residual that passes it") {
  Layers make(cpu);
  const Expression x = sm::matmul(make.reals({406, 4}), make.reals({4, 24}));
  const Expression normed = sm::layer_norm(x, {24});
  const auto whole_chain = [&](const Expression& y) { return agrees_in_tiles<float>(y, Scheduled(y, cpu).kernels()); };
  CHECK(whole_chain(sm::matmul(normed, make.reals({24, 8}))));
  CHECK(whole_chain(x + sm::matmul(sm::relu(sm::matmul(normed, make.reals({24, 32}))), make.reals({32, 24}))));
  // The two readers of the first result want different parts of it.
  const Expression image = make.features({1, 2, 61, 9});
  CHECK(whole_chain(image + make.conv(sm::relu(make.conv(image, 16, 3, {.padding = 1})), 8, 1)));
}

TEST_CASE("tiles divide their axis where they can, and a ragged one's reader loads it without a mask") {
  Layers make(cpu);
  const auto masked_loads = [&](std::int64_t rows) {
    const Expression hidden = sm::log(sm::matmul(make.reals({rows, 16}, 1, 2), make.reals({16, 64}, 1, 2)));
    const Expression y = sm::matmul(hidden, make.reals({64, 16}));
    Scheduled<float> scheduled(y, cpu, 48 << 10);
    REQUIRE(scheduled.chained() == 2);
    CHECK(near(scheduled.run(), interpreted(y), {.absolute = 1e-3}));
    const sm::fuse::Kernel& kernel = scheduled.kernel();
    CHECK(kernel.stages.back().stores[0].mask.always() == (rows == 2002));
    return std::ranges::count_if(kernel.terms, [](const sm::fuse::Term& term) { return !term.mask.always(); });
  };
  CHECK(masked_loads(2002) == 0);
  CHECK(masked_loads(2003) == 0);
}

TEST_CASE("a random mask is the same where tiles overlap") {
  Layers make(cpu);
  const Expression dropped = sm::dropout(make.features({1, 2, 47, 13}), 0.5, {.seed = 7});
  CHECK(agrees_in_tiles<float>(sm::avg_pool2d(dropped, {.kernel = 3, .stride = 2, .padding = 1})));
}

TEST_CASE("a chain throws for a bad index that it needs, and not for one beside its tiles") {
  Layers make(cpu);
  const auto with_bad_index_at = [&](std::int64_t row) {
    std::vector<std::int64_t> rows(60, 3);
    rows[row] = 9;
    const auto picked = sm::index_select(make.integers({8, 9, 13}), 1, sm::tensor({60}, rows, {cpu}));
    const Expression x = make.features({1, 2, 47, 13}) + sm::slice(picked, 1, {.start = 5, .stop = 52});
    return Expression(sm::max_pool2d(x, overlapping));
  };
  for (const std::int64_t needed : {5, 51}) {
    CHECK(refused([&] { in_tiles(with_bad_index_at(needed)).run(); }, "index_select: an index is out of range"));
  }
  for (const std::int64_t beside : {4, 52}) CHECK_NOTHROW(in_tiles(with_bad_index_at(beside)).run());

  const auto columns = make.integers<std::int64_t>({7}, 0, 12);
  CHECK(agrees_in_tiles<float>(sm::index_select(make.features({1, 2, 47, 13}), 3, columns)));
}

TEST_CASE("a large convolution and its pooling are one launch, with no workspace between them") {
  Layers make(cpu);
  const auto image = make.integers({2, 2, 256, 256});
  const auto weight = sm::constant(make.integers({8, 2, 3, 3}));
  const auto convolve = [&](const Expression& x) { return sm::relu(sm::conv2d(x, weight, {.padding = 1})); };
  const auto block = [&](const Expression& x) { return sm::max_pool2d(convolve(x), overlapping); };
  const Values expected = sm::max_pool2d(sm::eval(convolve(image)), overlapping);

  const sm::Explanation explanation = sm::explain(block(image));
  REQUIRE(explanation.kernels.size() == 1);
  CHECK(explanation.kernels[0].family == "contraction");
  CHECK(explanation.kernels[0].operators == std::vector<std::string>{"conv2d", "relu", "max_pool2d"});
  CHECK(explanation.kernels[0].shape == expected.shape);
  CHECK(explanation.kernels[0].launches == 1);
  const auto plan = sm::compile(block, image);
  CHECK(plan.workspace_bytes() == 0);
  CHECK(launches_of([&] { plan(image); }) == 1);
  CHECK(same(plan(image), expected));

  // The last kernel may have several results, but the first must be read by nothing else.
  const auto [pooled, negated] = sm::eval(block(image), -block(image));
  CHECK(same(pooled, expected));
  CHECK(same(-negated, expected));
  const auto [whole, shrunk] = sm::eval(convolve(image), block(image));
  CHECK(same(sm::max_pool2d(whole, overlapping), expected));
  CHECK(same(shrunk, expected));

  // In place, an early tile's results would overwrite what a later one reads.
  image.view({1, 16, 128, 128}).assign(sm::reshape(block(image), {1, 16, 128, 128}));
  CHECK(same(image.view(expected.shape), expected));
}

TEST_CASE("a chain writes in place where each tile reads only what it will overwrite") {
  Layers make(cpu);
  const auto up = sm::constant(make.integers({16, 64}));
  const auto down = sm::constant(make.integers({64, 16}));
  const auto widen = [&](const Expression& x) { return sm::relu(sm::matmul(x, up)); };
  const auto run_in_place = [&](const std::function<Expression(const Expression&)>& view) {
    const auto x = make.integers({8190, 16});
    const Values expected = x + sm::matmul(sm::eval(widen(view(x))), down);
    const auto before = x.clone();
    const std::int64_t launches = launches_of([&] {
      x.assign(before);
      x.assign(x + sm::matmul(widen(view(x)), down));
    });
    CHECK(same(x, expected));
    return launches - launches_of([&] { x.assign(before); });
  };
  CHECK(run_in_place([](const Expression& x) { return x; }) == 1);
  CHECK(run_in_place([](const Expression& x) { return sm::flip(x, {0}); }) == 2);
}

TEST_CASE("chains form before a loop, in its body and after it") {
  Layers make(cpu);
  const auto up = sm::constant(make.integers({16, 64}));
  const auto down = make.integers({64, 16});
  const auto widen = [&](const Expression& x) { return sm::relu(sm::matmul(x, up)); };
  const auto narrow = [&](const Expression& x) { return sm::clamp(sm::matmul(x, down), -3, 3); };
  const auto block = [&](const Expression& x) { return Expression(narrow(widen(x))); };
  const auto apart = [&](const Expression& x) { return sm::eval(narrow(sm::eval(widen(x)))); };
  const auto x = make.integers({8190, 16});
  const auto items = make.integers({3, 8190, 16});
  const auto step = [&](const Expression& state, const Expression& item) {
    return std::pair(block(state + item), state);
  };
  const Expression y = block(sm::scan(step, block(x), items).state);

  auto expected = apart(x);
  for (std::int64_t i = 0; i < 3; ++i) expected = apart(expected + sm::select(items, 0, i));
  CHECK(same(y, apart(expected)));
  const auto is_chain = [](const sm::KernelInfo& kernel) {
    return std::ranges::count(kernel.operators, "matmul") == 2;
  };
  CHECK(std::ranges::count_if(sm::explain(y).kernels, is_chain) == 3);
}

TEST_CASE("tiles that would leave threads idle run one kernel after the other") {
  Layers make(cpu);
  Scheduled<float> scheduled = in_tiles<float>(sm::max_pool2d(make.features({4, 2, 6, 13}), overlapping));
  const auto lowered = scheduled.lowered();
  const auto steps_on = [&](std::int64_t threads) {
    scheduled.target.processors = static_cast<int>(threads);
    return sm::runtime::make_commands(lowered, {}, {}, 4, scheduled.target).steps.size();
  };
  CHECK(steps_on(lowered.back().tiles) == 1);
  CHECK(steps_on(2 * lowered.back().tiles) == 2);
}
