// Attention, and the operators that align sequences.
#include <numeric>
#include <set>

#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

TEST_CASE("attention gives PyTorch's values") {
  CHECK_CASE("torch/attention", f32 | f64, (Real q, Real k, Real v), scaled_dot_product_attention(q, k, v));
  CHECK_CASE("torch/attention causal", f32, (Real q, Real k, Real v),
             scaled_dot_product_attention(q, k, v, {.is_causal = true, .scale = 0.75}));
  CHECK_CASE("torch/attention broadcast", f32, (Real q, Real k, Real v), scaled_dot_product_attention(q, k, v));
  CHECK_CASE("torch/attention one key", f32 | f16, (Real q, Real k, Real v), scaled_dot_product_attention(q, k, v));
  CHECK_CASE("torch/attention no keys", f32, (Real q, Real k, Real v),
             scaled_dot_product_attention(q, k, v, {.query_block = 3}));
  CHECK_CASE("torch/attention no queries", f32, (Real q, Real k, Real v), scaled_dot_product_attention(q, k, v));
  CHECK_CASE("torch/attention specials", f32, (Real q, Real k, Real v), scaled_dot_product_attention(q, k, v));
}

TEST_CASE("a query with every key masked gives zeros") {
  for (const sm::Device device : test_devices()) {
    const auto x = sm::ones<float>({1, 2, 3}, {device});
    const auto none = sm::zeros<bool>({2, 2}, {device});
    CHECK(same(sm::scaled_dot_product_attention(x, x, x, none), {{1, 2, 3}, {0, 0, 0, 0, 0, 0}}));
  }
  CHECK_CASE("torch/attention bool mask", f32, (Real q, Real k, Real v, Bool mask),
             scaled_dot_product_attention(q, k, v, mask));
  CHECK_CASE("torch/attention float mask", f64, (Real q, Real k, Real v, F32 mask),
             scaled_dot_product_attention(q, k, v, mask));
}

TEST_CASE("attention in blocks of queries gives the same values") {
  CHECK_CASE("torch/attention causal", f32, (Real q, Real k, Real v),
             scaled_dot_product_attention(q, k, v, {.is_causal = true, .scale = 0.75, .query_block = 2}));
  CHECK_CASE("torch/attention grouped", f32, (Real q, Real k, Real v),
             scaled_dot_product_attention(q, k, v, {.enable_gqa = true, .query_block = 1}));
  CHECK_CASE("torch/attention float mask", f32, (Real q, Real k, Real v, Real mask),
             scaled_dot_product_attention(q, k, v, mask, {.query_block = 3}));
  CHECK_CASE("torch/attention padding mask", f32, (Real q, Real k, Real v, Bool mask),
             scaled_dot_product_attention(q, k, v, mask, {.query_block = 4}));
}

TEST_CASE("attention gives Paddle's values") {
  CHECK_CASE("paddle/functional.scaled_dot_product_attention", f32, (Real q, Real k, Real v),
             scaled_dot_product_attention(q, k, v, {.enable_gqa = true, .sequence_first = true}));

  const auto j = sm::compute({7}, [](sm::Index position) { return sm::cast<std::int64_t>(position); });
  const auto i = sm::unsqueeze(j, 1);
  CHECK_CASE(
      "paddle/attention", f32, (Real q, Real k, Real v),
      scaled_dot_product_attention(q, k, v, (j <= i) & (i - j < 3), {.enable_gqa = true, .sequence_first = true}));

  const sm::Shape heads{2, 5, 2, 3};
  CHECK_CASE("paddle/MultiHeadAttention", f32,
             (Real x, Real wq, Real bq, Real wk, Real bk, Real wv, Real bv, Real wo, Real bo),
             matmul(flatten(scaled_dot_product_attention(reshape(matmul(x, wq) + bq, heads),
                                                         reshape(matmul(x, wk) + bk, heads),
                                                         reshape(matmul(x, wv) + bv, heads), {.sequence_first = true}),
                            2),
                    wo) +
                 bo);
}

TEST_CASE("attention takes memory in proportion to the length, and small scores take no loop") {
  // A tuner could split the sums of one length and not of the other.
  const TuneModeScope untuned(sm::TuneMode::off);
  const auto device = GENERATE(from_range(test_devices()));
  const auto plan_for = [&](std::int64_t length) {
    const auto near_by = sm::compute({length, length}, [](sm::Index i, sm::Index j) { return i - j < 100; });
    return sm::compile(
        [&](const sm::Lazy<float>& x, const sm::Lazy<bool>& is_token, const sm::Lazy<std::int64_t>& seed) {
          return sm::scaled_dot_product_attention(x, x, x, near_by & is_token,
                                                  {.dropout_p = 0.1, .is_causal = true, .seed = seed});
        },
        sm::empty<float>({length, 1}, {device}), sm::empty<bool>({length}, {device}), std::int64_t{0});
  };
  constexpr std::int64_t length = 1 << 17;  // from which on a GPU splits the sums over the keys
  const std::int64_t bytes = plan_for(length).workspace_bytes();
  CHECK(bytes < length * length / 32);
  CHECK(plan_for(3 * length).workspace_bytes() <= 3 * bytes);

  const auto x = sm::empty<float>({2, 8, 256, 64}, {device});
  for (const sm::KernelInfo& kernel : sm::explain(sm::scaled_dot_product_attention(x, x, x)).kernels)
    CHECK(kernel.steps == 1);
}

// The weights and the result are each rounded once, and the values are at most 1. The scores would overflow f16.
TEMPLATE_TEST_CASE("narrow attention follows f32, on tensor cores", "", sm::Float16, sm::BFloat16) {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto q = inputs.integers<TestType>({2, 64, 32}, -200, 200);
  const auto k = inputs.integers<TestType>({1, 48, 32}, -200, 200);
  const auto v = inputs.reals<TestType>({1, 48, 32});
  const sm::AttentionOptions options{.is_causal = true, .scale = 0x1p-16, .enable_gqa = true};
  const auto narrow = sm::scaled_dot_product_attention(q, k, v, options);
  const auto wide =
      sm::scaled_dot_product_attention(sm::cast<float>(q), sm::cast<float>(k), sm::cast<float>(v), options);
  CHECK(near(narrow, wide, {roundoff<TestType>, roundoff<TestType>}));
  CHECK(kernels_on_tensor_cores(narrow) == 1);
  CHECK(families(narrow) == Families{"nested"});
}

TEST_CASE("attention drops weights by the seed alone") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  // With equal scores and the identity for values, the result is the weights.
  const auto q = inputs.integers({2, 41, 4}, 0, 0);
  const auto k = inputs.reals({32, 4});
  const auto v = inputs.from(tabulate({32, 32}, [](const Point& p) { return p[0] == p[1] ? 1 : 0; }));
  const auto weights = [&](double p, int seed, std::int64_t block = 0) {
    return sm::scaled_dot_product_attention(q, k, v, {.dropout_p = p, .query_block = block, .seed = seed});
  };
  const Values half = weights(0.5, 7);
  CHECK(same(half, interpreted(weights(0.5, 7))));
  CHECK(same(half, weights(0.5, 7, 8)));
  CHECK(std::ranges::count(half.elements, 0) + std::ranges::count(half.elements, 1.0 / 16) == 2 * 41 * 32);
  // Each of the 82 rows has a pattern of its own.
  const Values patterns = Fibres(half, {2}).fold([](const std::vector<double>& row) {
    return std::accumulate(row.begin(), row.end(), 0.0, [](double bits, double weight) { return 2 * bits + weight; });
  });
  CHECK(std::set(patterns.elements.begin(), patterns.elements.end()).size() == 82);

  const std::int64_t plans = sm::stats().plans_built;
  CHECK(!same(half, weights(0.5, 8)));
  // Five standard deviations of the count are 111.
  CHECK(std::abs(std::ranges::count(Values(weights(0.25, 7)).elements, 0) - 656) < 111);
  CHECK(same(weights(1, 7), inputs.integers({2, 41, 32}, 0, 0)));
  CHECK(sm::stats().plans_built == plans);
}

TEST_CASE("attention's mistakes are named") {
  Inputs inputs(sm::Device::cpu());
  const auto q = inputs.reals({4, 5, 3});
  const auto k = inputs.reals({3, 6, 3});
  const auto with = [&](const sm::AttentionOptions& options) {
    return [=] { return sm::eval(sm::scaled_dot_product_attention(q, k, k, options)); };
  };
  CHECK(refused(with({}), "scaled_dot_product_attention: the shapes [4] and [3] do not broadcast"));
  CHECK(refused(with({.enable_gqa = true}), "the key's 3 heads do not divide the query's 4"));
  CHECK(refused(with({.dropout_p = 1.5}), "dropout_p is 1.5, but must be from 0 to 1"));
  CHECK(refused(with({.query_block = -1}), "query_block is -1"));
  CHECK(refused(sm::scaled_dot_product_attention(q, q, k), "the length of the value [3, 6, 3]"));
  CHECK(refused(sm::scaled_dot_product_attention(q, q, q, k),
                "the mask [3, 6, 3] does not broadcast to the scores [4, 5, 5]"));
  CHECK(refused(sm::scaled_dot_product_attention(q, q, inputs.reals({3})), "must each be [..., sequence, features]"));
}

TEST_CASE("ctc_loss gives PyTorch's and Paddle's values") {
  CHECK_CASE("torch/ctc_loss none", f32 | f64 | f16, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss masked", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss specials", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss in a row", f32, (Real x, I32 targets, I32 input_lengths, I32 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss no labels", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss unbatched", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("torch/ctc_loss mean", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.zero_infinity = true}));
  CHECK_CASE("torch/ctc_loss sum", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths,
                      {.blank = 4, .reduction = Reduction::sum, .zero_infinity = true}));
  CHECK_CASE("torch/ctc_loss after log_softmax", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(log_softmax(x, 2), targets, input_lengths, target_lengths, {.zero_infinity = true}));
  CHECK_CASE("paddle/CTCLoss", f32, (Real x, I32 targets, I64 input_lengths, I64 target_lengths),
             ctc_loss(x, targets, input_lengths, target_lengths, {.zero_infinity = true, .from_logits = true}));
}

TEST_CASE("rnnt_loss sums over all alignments, as Paddle's does") {
  CHECK_CASE("numpy/rnnt_loss", f32 | f64 | bf16, (Real x, I32 targets, I32 input_lengths, I32 target_lengths),
             rnnt_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("numpy/rnnt_loss no labels", f32, (Real x, I32 targets, I32 input_lengths, I32 target_lengths),
             rnnt_loss(x, targets, input_lengths, target_lengths, {.reduction = Reduction::none}));
  CHECK_CASE("numpy/rnnt_loss logits", f32, (Real x, I64 targets, I64 input_lengths, I64 target_lengths),
             rnnt_loss(x, targets, input_lengths, target_lengths,
                       {.blank = 5, .reduction = Reduction::sum, .from_logits = true}));
  CHECK_CASE("paddle/RNNTLoss", f32, (Real x, I32 targets, I32 input_lengths, I32 target_lengths),
             rnnt_loss(x, targets, input_lengths, target_lengths, {.fastemit_lambda = 0.001}));
}

TEST_CASE("gather_tree gives Paddle's values") {
  CHECK_CASE("paddle/functional.gather_tree", i64 | i32, (Real ids, Real parents), gather_tree(ids, parents));
}

TEST_CASE("a label, a length or a parent out of range throws, but padding may hold anything") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto list = [&](const std::vector<double>& numbers) { return inputs.list<std::int64_t>(numbers); };
  const auto x = inputs.reals({3, 1, 4});
  const auto joint = inputs.reals({1, 3, 3, 4});
  const auto loss = [&](bool is_ctc, double second_label, double frames, double count) {
    const auto targets = list({1, second_label}).view({1, 2});
    return is_ctc ? Values(sm::ctc_loss(x, targets, list({frames}), list({count})))
                  : Values(sm::rnnt_loss(joint, targets, list({frames}), list({count})));
  };
  for (const bool is_ctc : {true, false}) {
    CHECK(same(loss(is_ctc, -1e12, 3, 1), loss(is_ctc, 2, 3, 1)));
    for (const auto& bad :
         std::vector<std::array<double, 3>>{{4, 3, 2}, {-1, 3, 2}, {2, 4, 2}, {2, -1, 2}, {2, 3, 3}, {2, 3, -1}}) {
      CHECK(refused([&] { return loss(is_ctc, bad[0], bad[1], bad[2]); },
                    is_ctc ? "ctc_loss: an index" : "rnnt_loss: an index"));
    }
  }
  const auto in_a_row = sm::ctc_loss(inputs.reals({3, 2, 4}), list({1, 2, 3}), list({3, 3}), list({2, 2}));
  CHECK(refused([&] { return Values(in_a_row); }, "ctc_loss: an index"));
  const auto parents = list({0, 0, 1, 2}).view({2, 1, 2});
  CHECK(refused([&] { return Values(sm::gather_tree(parents, parents)); }, "gather_tree: an index"));
}

TEST_CASE("the mistakes of the sequence losses are named") {
  Inputs inputs(sm::Device::cpu());
  const auto x = inputs.reals({3, 2, 4});
  const auto joint = inputs.reals({2, 3, 3, 4});
  const auto targets = inputs.counting<std::int64_t>({2, 2});
  const auto lengths = inputs.counting<std::int64_t>({2});
  CHECK(refused(sm::ctc_loss(joint, targets, lengths, lengths), "ctc_loss: the input [2, 3, 3, 4] must be"));
  CHECK(refused(sm::ctc_loss(x, targets.view({1, 4}), lengths, lengths), "the targets [1, 4] must be [2, longest]"));
  CHECK(refused(sm::ctc_loss(x, targets, targets, lengths), "input_lengths has the shape [2, 2], but must have [2]"));
  CHECK(refused(sm::ctc_loss(x, targets, lengths, lengths, {.blank = 4}), "blank is 4, but the input has 4 classes"));
  CHECK(refused(sm::rnnt_loss(x, targets, lengths, lengths), "rnnt_loss: the input [3, 2, 4] must be"));
  CHECK(refused(sm::rnnt_loss(joint, lengths, lengths, lengths), "targets has the shape [2], but must have [2, 2]"));
  CHECK(refused(sm::rnnt_loss(joint, targets, lengths, lengths, {.blank = -1}), "rnnt_loss: blank is -1"));
  CHECK(refused(sm::gather_tree(targets, lengths), "gather_tree: the ids [2, 2] and the parents [2]"));
}
