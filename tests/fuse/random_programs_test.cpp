// Chains of operators drawn at random, compiled and held against the interpreter. What fusion and the schedules get
// wrong shows in combinations that nobody would write by hand. SMELT_TEST_SEEDS="first count" runs other programs.
#include <algorithm>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/scheduled.hpp"
#include "support/seeds.hpp"

namespace sm = smelt;

namespace {

using Expression = sm::Lazy<float>;
using Extents = std::vector<std::int64_t>;

class Generator : public Draws {
 public:
  Generator(int seed, sm::Device device) : Draws(seed), device_(device) {}

  /// Each step's result, of which the last depends on the most.
  std::vector<Expression> program() {
    Extents extents(between(1, 4));
    do {
      for (std::int64_t& extent : extents) extent = pick({1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 33, 64, 130});
    } while (sm::Shape(extents).numel() > most_elements / 2);
    steps_.push_back(leaf(extents));
    return extend(between(3, 7));
  }

  /// The same, starting from an image and a convolution, which is what chains form around.
  std::vector<Expression> layers() {
    const std::int64_t channels = pick({1, 2, 3});
    const Expression image = leaf({between(1, 3), channels, between(12, 24), between(9, 16)});
    const sm::ConvOptions options{.padding = between(0, 1)};
    steps_.push_back(sm::conv2d(image, leaf({pick({4, 8, 10}), channels, 3, between(1, 3)}), options) / 4);
    return extend(between(2, 4));
  }

  const std::string& story() const { return story_; }

 private:
  static constexpr std::int64_t most_elements = 12000;

  std::vector<Expression> extend(std::int64_t length) {
    while (std::ssize(steps_) < length) {
      const std::string before = story_;
      try {
        const Expression next = step(steps_.back());
        if (next.shape().rank() <= 5 && next.shape().numel() > 0 && next.shape().numel() <= most_elements) {
          steps_.push_back(next);
          story_ += fmt::format(" -> {}\n", next.shape());
          continue;
        }
      } catch (const sm::InternalError&) {
        throw;
      } catch (const sm::Error&) {
        story_ = before;
        continue;
      }
      story_ = before;
    }
    return steps_;
  }

  void tell(const char* operation) { story_ += operation; }

  /// A plain tensor, a constant, or a view that is transposed, reversed, strided or off its alignment.
  Expression leaf(Extents extents) {
    const auto fresh = [&] { return sm::randn<float>(extents, {.seed = bits(), .device = device_}); };
    const std::int64_t kind = extents.empty() ? 0 : between(0, 6);
    story_ += fmt::format("(leaf {} of kind {})", sm::Shape(extents), kind);
    if (kind <= 1) return fresh();
    if (kind <= 3) return sm::constant(fresh());
    const std::int64_t axis = between(0, std::ssize(extents) - 1);
    if (kind == 4) {
      std::swap(extents[axis], extents.back());
      return fresh().transpose(axis, -1);
    }
    if (kind == 5) return fresh().slice(axis, {.step = -1});
    const std::int64_t stride = between(1, 3);
    extents[axis] = extents[axis] * stride + 1;
    return fresh().slice(axis, {.start = 1, .step = stride});
  }

  Expression step(const Expression& x) {
    const sm::Shape shape = x.shape();
    if (shape.rank() == 0) return tell("unsqueeze"), sm::unsqueeze(x, 0);
    const std::int64_t axis = between(0, shape.rank() - 1);
    story_ += fmt::format("axis {} ", axis);
    switch (between(0, 5)) {
      case 0: return pointwise(x, shape);
      case 1: return rearrangement(x, shape, axis);
      case 2: return reduction(x, shape, axis);
      case 3: return contraction(x, shape);
      case 4: return indexing(x, shape, axis);
      default: return pooling(x, shape);
    }
  }

  Expression pointwise(const Expression& x, const sm::Shape& shape) {
    Extents broadcast = shape.extents();
    for (std::int64_t& extent : broadcast) extent = coin() ? extent : 1;
    switch (between(0, 4)) {
      case 0: return tell("relu"), sm::relu(x * 1.5F + 0.25F);
      case 1: return tell("sigmoid"), x * sm::sigmoid(x);
      case 2: return tell("scale"), x * leaf(broadcast) + leaf(broadcast);
      case 3: return tell("maximum"), sm::maximum(x, leaf(broadcast));
      default: return tell("residual"), x + steps_[between(0, std::ssize(steps_) - 1)];
    }
  }

  Expression rearrangement(const Expression& x, const sm::Shape& shape, std::int64_t axis) {
    Extents other = shape.extents();
    other[axis] = between(1, 5);
    switch (between(0, 5)) {
      case 0: return tell("permute"), sm::permute(x, shuffled_axes(shape.rank()));
      case 1: return tell("reshape"), sm::reshape(x, {pick({1, 2, 3}), pick({1, 2, 4, 7}), -1, pick({1, 2, 4, 5})});
      case 2: return tell("flatten"), sm::flatten(x, axis);
      case 3: return tell("slice"), sm::slice(x, axis, {.start = between(-3, 2), .step = pick({1, 2, 3, -1, -2})});
      case 4: return tell("concat"), sm::concat<float>({leaf(other), x}, axis);
      default: {
        const sm::PadOptions options{.mode = static_cast<sm::PadMode>(between(0, 3)), .value = coin() ? 0 : 0.5};
        return tell("pad"), sm::pad(x, {between(-1, 2), between(0, 3), between(0, 1), between(0, 1)}, options);
      }
    }
  }

  Expression reduction(const Expression& x, const sm::Shape& shape, std::int64_t axis) {
    switch (between(0, 6)) {
      case 0: return tell("mean"), sm::mean(x, axis, {.keepdim = coin()});
      case 1: return tell("max"), sm::max(x, {axis, between(0, shape.rank() - 1)}, {.keepdim = coin()});
      case 2: return tell("centre"), x - sm::mean(x, axis, {.keepdim = true});
      case 3: return tell("softmax"), sm::softmax(x, axis);
      case 4: return tell("var"), sm::var(x, axis, {.correction = 0});
      case 5: return tell("layer_norm"), sm::layer_norm(x, Extents(shape.begin() + axis, shape.end()), {.eps = 0.1});
      default: return tell("group_norm"), sm::group_norm(x, pick({1, 2, 4}), {.eps = 0.1});
    }
  }

  Expression contraction(const Expression& x, const sm::Shape& shape) {
    const std::int64_t outputs = pick({1, 3, 4, 8, 16, 20, 35, 70});
    const auto shrink = [](std::int64_t depth) { return 1 / std::sqrt(static_cast<float>(depth)); };
    switch (between(0, 5)) {
      case 0: return tell("matmul"), sm::matmul(x, leaf({shape[-1], outputs})) * shrink(shape[-1]);
      case 1: return tell("matmul on the left"), sm::matmul(leaf({outputs, shape[-2]}), x) * shrink(shape[-2]);
      case 2: return tell("gram"), sm::tanh(sm::matmul(x, sm::transpose(x, -1, -2)) / shape[-1]);
      default: break;
    }
    const std::int64_t groups = pick({1, 1, 1, 2, shape[-3]});
    const sm::ConvOptions options{.stride = {between(1, 2), between(1, 3)},
                                  .padding = {{between(0, 2), between(0, 1)}, between(0, 2)},
                                  .dilation = {between(1, 2), pick({1, 1, 2, 3})},
                                  .groups = groups};
    const Expression weight = leaf({groups * outputs, shape[-3] / groups, between(1, 3), between(1, 4)});
    return tell("conv2d"), sm::conv2d(x, weight, options) * shrink(shape[-3] * 4);
  }

  /// Indices that are stored as one more than they are, so that the zero of a masked load would be out of range.
  sm::Lazy<std::int64_t> indices(const Extents& extents, std::int64_t limit) {
    std::vector<std::int64_t> elements(sm::Shape(extents).numel());
    for (std::int64_t& element : elements) element = between(1, limit);
    const auto stored = sm::tensor(extents, elements, {device_});
    return coin() ? sm::Lazy(stored - 1) : sm::Lazy(sm::constant(stored) - 1);
  }

  Expression indexing(const Expression& x, const sm::Shape& shape, std::int64_t axis) {
    const std::int64_t extent = shape.extents()[axis];
    Extents picks = shape.extents();
    picks[axis] = pick({1, 3, 8, 21});
    switch (between(0, 6)) {
      case 0: return tell("gather"), sm::gather(x, axis, indices(picks, extent));
      case 1: return tell("index_select"), sm::index_select(x, axis, indices({picks[axis]}, extent));
      case 2: {
        const Expression table = leaf({9, shape[-1]});
        return tell("embedding"), x + sm::embedding(indices({shape.begin(), shape.end() - 1}, 9), table);
      }
      case 3: {
        const auto index = indices(picks, extent);
        return tell("scatter_add"), sm::scatter_add(x, axis, index, leaf(picks));
      }
      case 4: {
        const Expression base = leaf(picks);
        return tell("index_copy"), sm::index_copy(base, axis, indices({extent}, picks[axis]), x);
      }
      case 5: return tell("cumsum"), sm::cumsum(x, axis);
      default: return tell("dropout"), sm::dropout(x, 0.25, {.seed = bits()});
    }
  }

  Expression pooling(const Expression& x, const sm::Shape& shape) {
    const sm::PerAxis kernel{between(2, 3), between(2, 4)};
    const sm::PerAxis stride{between(1, 2), between(1, 3)};
    switch (between(0, 2)) {
      case 0: return tell("max_pool2d"), sm::max_pool2d(x, {kernel, stride, between(0, 1), 1, coin()});
      case 1: return tell("avg_pool2d"), sm::avg_pool2d(x, {kernel, stride, between(0, 1), coin(), coin()});
      default: return tell("adaptive"), sm::adaptive_avg_pool2d(x, {between(1, shape[-2] + 1), between(1, 9)});
    }
  }

  sm::Device device_;
  std::vector<Expression> steps_;
  std::string story_;
};

Verdict agrees(const Values& result, const Expression& expression) {
  const Values expected = interpreted(expression);
  double largest = 1;
  for (const double element : expected.elements) largest = std::max(largest, std::abs(element));
  return near(result, expected, {.absolute = 1e-4 * largest});
}

}  // namespace

TEST_CASE("compiled programs agree with the interpreter") {
  const auto device = GENERATE(from_range(test_devices()));
  const int seed = GENERATE(from_range(test_seeds(60)));
  Generator generator(seed, device);
  const std::vector<Expression> steps = generator.program();
  const Expression& other = steps[generator.between(0, std::ssize(steps) - 1)];
  INFO(fmt::format("seed {} on {}\n{}", seed, device, generator.story()));

  if (seed % 3 == 0) {
    const auto [last, earlier] = sm::eval(steps.back(), other);
    CHECK(agrees(last, steps.back()));
    CHECK(agrees(earlier, other));
  } else if (seed % 3 == 1) {
    // On one processor, small tensors get the schedules of large ones.
    Scheduled<float> scheduled(steps.back(), device);
    scheduled.target.processors = 1;
    scheduled.target.is_flexible = seed % 2 == 0;
    CHECK(agrees(scheduled.run(generator.between(0, 6)), steps.back()));
  } else {
    CHECK(agrees(steps.back(), steps.back()));
  }
}

TEST_CASE("programs that are cut into tiles for a small cache agree with the interpreter") {
  const int seed = GENERATE(from_range(test_seeds(24)));
  Generator generator(seed, sm::Device::cpu());
  const Expression last = generator.layers().back();
  INFO(fmt::format("seed {}\n{}", seed, generator.story()));
  for (std::int64_t cache = generator.between(1, 6) << 10; cache < 32 << 10; cache *= 2) {
    Scheduled<float> scheduled(last, sm::Device::cpu(), cache);
    if (scheduled.chained() == 0) continue;
    scheduled.target.is_flexible = seed % 4 == 0;
    CHECK(agrees(scheduled.run(generator.between(0, 6)), last));
    break;
  }
}
