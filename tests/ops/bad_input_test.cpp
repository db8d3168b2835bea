// Spoils a good call of each operator in many ways. It must then give a shape, or an error in the operator's name.
#include <limits>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

constexpr std::int64_t huge = std::int64_t{1} << 40;

/// Gives the arguments of a call as they are written, but for the one thing that it spoils.
class Spoiler {
 public:
  static constexpr int ways = 10;
  struct NoSuchOperand {};

  /// Changes the argument with this number, in one of the `ways`.
  static Spoiler of_argument(int argument, int way) { return {argument, way, -1, -1}; }
  /// Changes an extent in all operands at once, so that they still fit together.
  static Spoiler of_extent(std::int64_t from, std::int64_t to) { return {-1, 0, from, to}; }

  int arguments() const { return next_; }
  const std::string& story() const { return story_; }

  sm::Lazy<float> floats(const sm::Shape& good) { return operand<float>(good); }
  sm::Lazy<std::int64_t> integers(const sm::Shape& good) { return operand<std::int64_t>(good); }
  sm::Lazy<std::int8_t> bytes(const sm::Shape& good) { return operand<std::int8_t>(good); }

  std::int64_t whole(std::int64_t good) {
    constexpr std::int64_t bad[ways] = {0, -1, -7, 1, 7, INT32_MAX, huge, INT64_MAX, INT64_MIN, INT64_MIN + 1};
    return told(is_next() ? bad[way_] : good);
  }

  double real(double good) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr double bad[ways] = {0,   -1,    1,        7,         1e-300,
                                  1e9, 1e300, infinity, -infinity, std::numeric_limits<double>::quiet_NaN()};
    return told(is_next() ? bad[way_] : good);
  }

 private:
  Spoiler(int argument, int way, std::int64_t from, std::int64_t to)
      : argument_(argument), way_(way), from_(from), to_(to) {}

  bool is_next() { return next_++ == argument_; }

  template <class T>
  T told(T argument) {
    story_ += fmt::format(" {}", argument);
    return argument;
  }

  void spoil(std::vector<std::int64_t>& extents) const {
    if (way_ == 0 || extents.empty()) return extents.push_back(1);
    if (way_ == 1) return extents.clear();
    if (way_ == 2) return extents.pop_back();
    if (way_ == 3) return extents.resize(1);
    (way_ % 2 == 0 ? extents.front() : extents.back()) = way_ < 6 ? 0 : way_ < 8 ? 1 : huge;
  }

  /// It takes no memory, however large it is.
  template <class T>
  sm::Lazy<T> operand(const sm::Shape& good) {
    std::vector<std::int64_t> extents = good.extents();
    if (is_next()) spoil(extents);
    double elements = 1;
    for (std::int64_t& extent : extents) {
      if (extent == from_) extent = to_;
      elements *= extent > 0 ? static_cast<double>(extent) : 1;
    }
    if (elements > 0x1p59) throw NoSuchOperand();
    return sm::zeros<T>({}).expand(told(sm::Shape(extents)));
  }

  int argument_;
  int way_;
  std::int64_t from_;
  std::int64_t to_;
  int next_ = 0;
  std::string story_;
};

using Call = sm::Shape (*)(Spoiler&);

Verdict is_sound(const std::string& name, Call call, Spoiler spoiler) {
  try {
    call(spoiler).numel();
  } catch (const Spoiler::NoSuchOperand&) {
    return {};
  } catch (const std::exception& error) {
    const bool is_named = std::string_view(error.what()).starts_with(name + ": ");
    if (!is_named) return {fmt::format("{} of{} says: {}", name, spoiler.story(), error.what())};
  }
  return {};
}

void check_spoiled(const std::string& name, Call call) {
  Spoiler harmless = Spoiler::of_argument(-1, 0);
  INFO(name);
  REQUIRE_NOTHROW(call(harmless));
  for (int argument = 0; argument < harmless.arguments(); ++argument) {
    for (int way = 0; way < Spoiler::ways; ++way) CHECK(is_sound(name, call, Spoiler::of_argument(argument, way)));
  }
  for (std::int64_t from = 2; from <= 8; ++from) {
    for (const std::int64_t to : {0L, 1L, 1L << 28, huge, 1L << 53}) {
      CHECK(is_sound(name, call, Spoiler::of_extent(from, to)));
    }
  }
}

}  // namespace

/// The arguments take their values from `s`.
#define CHECK_SPOILED(name, ...) check_spoiled(#name, [](Spoiler& s) { return sm::name(__VA_ARGS__).shape(); })
#define CHECK_SPOILED_PART(name, part, ...) \
  check_spoiled(#name, [](Spoiler& s) { return sm::name(__VA_ARGS__).part.shape(); })

TEST_CASE("bad input to a view or a rearrangement is refused in its name") {
  CHECK_SPOILED(reshape, s.floats({2, 6}), {s.whole(3), s.whole(-1)});
  CHECK_SPOILED(flatten, s.floats({2, 3, 4}), s.whole(1), s.whole(2));
  CHECK_SPOILED(slice, s.floats({2, 6}), s.whole(1), {s.whole(1), s.whole(5), s.whole(2)});
  CHECK_SPOILED(expand, s.floats({2, 1}), {s.whole(4), s.whole(2), s.whole(3)});
  CHECK_SPOILED(unflatten, s.floats({2, 6}), s.whole(1), {s.whole(2), s.whole(3)});
  CHECK_SPOILED(roll, s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED(tile, s.floats({2, 6}), {s.whole(2), s.whole(3)});
  CHECK_SPOILED(repeat_interleave, s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED(tril, s.floats({2, 6}), s.whole(1));
  CHECK_SPOILED(concat, {s.floats({2, 6}), s.floats({2, 3})}, s.whole(1));
  CHECK_SPOILED(pad, s.floats({2, 6}), {s.whole(1), s.whole(2)}, {.value = s.real(1)});
  CHECK_SPOILED(pad, s.floats({2, 6}), {s.whole(1), s.whole(2)}, {sm::PadMode::reflect});
  CHECK_SPOILED(pad, s.floats({2, 6}), {s.whole(1), s.whole(2)}, {sm::PadMode::replicate});
  CHECK_SPOILED(pad, s.floats({2, 6}), {s.whole(1), s.whole(2)}, {sm::PadMode::circular});
  CHECK_SPOILED_PART(chunk, back(), s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED_PART(chunk, back(), s.floats({0}), s.whole(2));
  CHECK_SPOILED_PART(split, back(), s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED_PART(split, back(), s.floats({2, 6}), {s.whole(2), s.whole(-1)}, s.whole(1));
  CHECK_SPOILED(pixel_shuffle, s.floats({8, 3, 5}), s.whole(2));
  CHECK_SPOILED(pixel_unshuffle, s.floats({3, 4, 6}), s.whole(2));
  CHECK_SPOILED(channel_shuffle, s.floats({2, 6, 3}), s.whole(2));
  CHECK_SPOILED(temporal_shift, s.floats({6, 8, 3}), s.whole(2), {s.real(0.25)});
}

TEST_CASE("bad input to an operator with windows is refused in its name") {
  CHECK_SPOILED(conv2d, s.floats({2, 4, 7, 8}), s.floats({6, 2, 3, 3}), s.floats({6}),
                {s.whole(2), s.whole(1), s.whole(1), s.whole(2)});
  CHECK_SPOILED(conv2d, s.floats({4, 7, 8}), s.floats({6, 4, 3, 3}),
                {s.whole(2), sm::Padding::same(), s.whole(1), 1, sm::PadMode::reflect});
  CHECK_SPOILED(conv_transpose2d, s.floats({2, 4, 7, 8}), s.floats({4, 5, 3, 3}),
                {s.whole(2), s.whole(1), s.whole(1), s.whole(2), s.whole(2), s.whole(1 << 30)});
  CHECK_SPOILED(conv_transpose1d, s.floats({4, 2}), s.floats({4, 5, 3}), {.stride = s.whole(3), .dilation = 2});
  CHECK_SPOILED(max_pool2d, s.floats({2, 7, 8}), {s.whole(3), s.whole(2), s.whole(1), s.whole(1), true});
  CHECK_SPOILED(avg_pool2d, s.floats({2, 7, 8}), {s.whole(3), s.whole(2), s.whole(1), true, false});
  CHECK_SPOILED(lp_pool2d, s.floats({2, 7, 8}), s.real(2), {s.whole(3), s.whole(2), true});
  CHECK_SPOILED(adaptive_avg_pool2d, s.floats({2, 7, 8}), {s.whole(3), s.whole(5)});
  CHECK_SPOILED(fractional_max_pool2d, s.floats({3, 4, 7, 8}), s.floats({3, 4, 2}), {s.whole(2), s.whole(3)});
  CHECK_SPOILED(fractional_max_pool2d, s.floats({4, 7, 8}), s.floats({}), {.output_ratio = s.real(0.5)});
  CHECK_SPOILED(max_unpool2d, s.floats({2, 3, 4}), s.integers({2, 3, 4}), {s.whole(2), s.whole(2), s.whole(0)});
  CHECK_SPOILED(unfold, s.floats({2, 7, 8}), {s.whole(3), s.whole(1), s.whole(1), s.whole(2)});
  CHECK_SPOILED(fold, s.floats({3, 8, 6}), {s.whole(3), s.whole(4)}, {s.whole(2), s.whole(1), s.whole(0), s.whole(1)});
  CHECK_SPOILED(local_response_norm, s.floats({2, 6, 3}), s.whole(3), {s.real(1), s.real(1)});
  CHECK_SPOILED(subtractive_norm, s.floats({2, 7, 8}), s.floats({3}));
  CHECK_SPOILED(total_variation, s.floats({2, 7, 8}));
  CHECK_SPOILED(interpolate, s.floats({2, 3, 7, 8}), {.scale_factor = s.real(1.5)});
  CHECK_SPOILED(interpolate, s.floats({2, 3, 7, 8}), {{}, s.real(1.5), sm::InterpolateMode::bicubic});
  CHECK_SPOILED(interpolate, s.floats({2, 3, 7, 8}), {s.whole(5), {}, sm::InterpolateMode::linear, true});
  CHECK_SPOILED(grid_sample, s.floats({3, 4, 7, 8}), s.floats({3, 5, 6, 2}));
  CHECK_SPOILED(affine_grid, s.floats({4, 2, 3}), {s.whole(4), s.whole(1), s.whole(5), s.whole(6)});
}

TEST_CASE("bad input to a product, a reduction or a norm is refused in its name") {
  CHECK_SPOILED(matmul, s.floats({2, 3, 4}), s.floats({2, 4, 5}));
  CHECK_SPOILED(linear, s.floats({2, 3}), s.floats({2, 3}), s.floats({2}));
  CHECK_SPOILED(bilinear, s.floats({2, 3}), s.floats({2, 4}), s.floats({5, 3, 4}));
  CHECK_SPOILED(einsum, "...j,jk,k->...", s.floats({2, 3}), s.floats({3, 4}), s.floats({4}));
  CHECK_SPOILED(weight_only_linear, s.floats({2, 8}), s.bytes({3, 8}), s.floats({4, 6}), {4, s.whole(2)});
  CHECK_SPOILED(llm_int8_linear, s.floats({2, 8}), s.bytes({3, 8}), s.floats({3}), {s.real(6)});
  CHECK_SPOILED_PART(weight_quantize, weight, s.floats({3, 8}), {4, s.whole(2)});
  CHECK_SPOILED(quantize, s.floats({2, 8}), s.floats({2, 2}), s.bytes({2, 2}), {s.whole(1), s.whole(4)});
  CHECK_SPOILED(dequantize, s.bytes({2, 3}), s.floats({3}), s.bytes({3}), {s.whole(1)});
  CHECK_SPOILED_PART(quantization_parameters, scale, s.floats({2, 3}), {s.whole(1)});
  CHECK_SPOILED(var, s.floats({2, 3}), s.whole(1), {s.real(1)});
  CHECK_SPOILED(logsumexp, s.floats({2, 3}), s.whole(1));
  CHECK_SPOILED(cumsum, s.floats({2, 3}), s.whole(1));
  CHECK_SPOILED(argmax, s.floats({2, 3}), s.whole(1));
  CHECK_SPOILED_PART(topk, values, s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED(glu, s.floats({2, 6}), s.whole(1));
  CHECK_SPOILED(logit, s.floats({2, 6}), {s.real(0.1)});
  CHECK_SPOILED(maxout, s.floats({2, 6}), s.whole(2), s.whole(1));
  CHECK_SPOILED(prelu, s.floats({2, 6}), s.floats({6}), {s.whole(1)});
  CHECK_SPOILED(gumbel_softmax, s.floats({2, 6}), s.real(1), {true, s.whole(1)});
  CHECK_SPOILED(dropout2d, s.floats({2, 3, 4}), s.real(0.5));
  CHECK_SPOILED(layer_norm, s.floats({2, 6}), {s.whole(6)}, s.floats({6}), {s.real(1e-5)});
  CHECK_SPOILED(group_norm, s.floats({2, 6, 3}), s.whole(2));
  CHECK_SPOILED_PART(instance_norm_training, running_var, s.floats({2, 6, 3}), s.floats({6}), s.floats({6}));
  CHECK_SPOILED(cosine_similarity, s.floats({2, 6}), s.floats({6}), {s.whole(1), s.real(1e-8)});
  CHECK_SPOILED(cdist, s.floats({2, 3, 6}), s.floats({2, 3, 6}), s.real(2));
  CHECK_SPOILED(weight_norm, s.floats({2, 6}), s.floats({2}), s.whole(0));
  CHECK_SPOILED_PART(spectral_norm, weight, s.floats({2, 6}), s.floats({2}), s.floats({6}), {.axis = s.whole(0)});
}

TEST_CASE("bad input to an operator with indices or labels is refused in its name") {
  CHECK_SPOILED(gather, s.floats({2, 6}), s.whole(1), s.integers({2, 3}));
  CHECK_SPOILED(take_along_dim, s.floats({2, 6}), s.integers({2, 3}), s.whole(1));
  CHECK_SPOILED(scatter_reduce, s.floats({2, 6}), s.whole(1), s.integers({2, 3}), s.floats({2, 3}),
                sm::ScatterReduction::mean);
  CHECK_SPOILED(index_add, s.floats({2, 6}), s.whole(1), s.integers({3}), s.floats({2, 3}));
  CHECK_SPOILED(embedding, s.integers({2, 3}), s.floats({6, 4}), {s.whole(1)});
  CHECK_SPOILED(one_hot, s.integers({2, 3}), s.whole(4));
  CHECK_SPOILED(sequence_mask, s.integers({2}), s.whole(4));
  CHECK_SPOILED(cross_entropy, s.floats({2, 6}), s.integers({2}), s.floats({6}),
                {s.whole(-100), sm::Reduction::mean, s.real(0.1), s.whole(1)});
  CHECK_SPOILED(multi_margin_loss, s.floats({2, 6}), s.integers({2}), {s.whole(1)});
  CHECK_SPOILED(multilabel_margin_loss, s.floats({2, 6}), s.integers({2, 6}));
  CHECK_SPOILED(dice_loss, s.floats({2, 3, 6}), s.integers({2, 3}));
  CHECK_SPOILED(hsigmoid_loss, s.floats({2, 6}), s.integers({2}), s.whole(5), s.floats({4, 6}), s.floats({4}));
  CHECK_SPOILED(hsigmoid_loss, s.floats({2, 6}), s.integers({2, 3}), s.integers({2, 3}), s.floats({4, 6}));
  CHECK_SPOILED(adaptive_log_softmax, s.floats({2, 6}), {s.floats({4, 6}), {{s.floats({3, 6}), s.floats({5, 3})}}});
  CHECK_SPOILED(gaussian_nll_loss, s.floats({2, 6}), s.floats({2, 6}), s.floats({2}));
  CHECK_SPOILED(cosine_embedding_loss, s.floats({2, 6}), s.floats({2, 6}), s.floats({2}));
  CHECK_SPOILED(npair_loss, s.floats({2, 6}), s.floats({2, 6}), s.integers({2}));
}

TEST_CASE("bad input to an operator on sequences is refused in its name") {
  CHECK_SPOILED(scaled_dot_product_attention, s.floats({4, 5, 3}), s.floats({2, 6, 3}), s.floats({2, 6, 7}),
                s.floats({5, 6}), {s.real(0.5), true, s.real(1), true, false, s.whole(2)});
  CHECK_SPOILED(ctc_loss, s.floats({6, 2, 4}), s.integers({5}), s.integers({2}), s.integers({2}), {s.whole(0)});
  CHECK_SPOILED(rnnt_loss, s.floats({2, 6, 4, 5}), s.integers({2, 3}), s.integers({2}), s.integers({2}), {s.whole(0)});
  CHECK_SPOILED(gather_tree, s.integers({6, 2, 3}), s.integers({6, 2, 3}));
  CHECK_SPOILED(rnn_cell, s.floats({2, 3}), s.floats({2, 4}), {s.floats({4, 3}), s.floats({4, 4}), s.floats({4})});
  CHECK_SPOILED_PART(lstm, output, s.floats({5, 6, 3}), {{s.floats({8, 3}), s.floats({8, 2})}},
                     {.h_0 = s.floats({1, 6, 2}), .lengths = s.integers({6})});
  CHECK_SPOILED(batch_brnn_relu, s.floats({5, 2, 3}), {s.floats({4, 3}), s.floats({4, 4}), s.floats({4, 4})});
}
