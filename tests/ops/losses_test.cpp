// The losses, but for those of sequences, against PyTorch, Paddle and formulas.
#include "support/cases.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

namespace {

constexpr sm::Reduction none = sm::Reduction::none;

template <class T = float>
sm::Lazy<T> zeros_of(const sm::Shape& shape) {
  return sm::zeros<T>(shape, {sm::Device::cpu()});
}

}  // namespace

TEST_CASE("losses of elements give PyTorch's values") {
  CHECK_CASE("torch/regression losses", floats, (Real x, Real y), l1_loss(x, y, {none}), mse_loss(x, y, {none}),
             smooth_l1_loss(x, y, {.reduction = none, .beta = 1.5}),
             smooth_l1_loss(x, y, {.reduction = none, .beta = 0}), huber_loss(x, y, {.reduction = none, .delta = 1.5}));
  CHECK_CASE("torch/reductions", f64 | f16, (Real x, Real y), smooth_l1_loss(x, y),
             huber_loss(x, y, {.reduction = Reduction::sum}), kl_div(x, y, {.reduction = Reduction::batchmean}));
  CHECK_CASE("torch/losses of nothing", f32, (Real x), l1_loss(x, x, {none}), l1_loss(x, x),
             l1_loss(x, x, {Reduction::sum}));
  CHECK_CASE("torch/binary_cross_entropy", f32 | f64, (Real x, Real y, Real weight),
             binary_cross_entropy(x, y, weight, {none}));
  CHECK_CASE("torch/binary_cross_entropy_with_logits", f32 | f64 | bf16, (Real x, Real y, Real weight, Real positive),
             binary_cross_entropy_with_logits(x, y, weight, {none}),
             binary_cross_entropy_with_logits(x, y, weight, positive, {none}),
             binary_cross_entropy_with_logits(x, y, 1, positive, {none}));
  CHECK_CASE("torch/logistic losses of infinities", f32, (Real x, Real y),
             binary_cross_entropy_with_logits(x, y, {none}));
  CHECK_CASE("numpy/logistic losses of an impossible class", f32, (Real x, Real y),
             binary_cross_entropy_with_logits(x, y, {none}));
  CHECK_CASE("torch/multilabel_soft_margin_loss", f64, (Real x, Real y, Real weight),
             multilabel_soft_margin_loss(x, y, weight, {none}));
  CHECK_CASE("torch/likelihoods", f32 | f64 | bf16, (Real x, Real p, Real counts), kl_div(x, counts, {none}),
             kl_div(x, p, {.reduction = none, .log_target = true}),
             poisson_nll_loss(x, counts, {.full = true, .reduction = none}),
             poisson_nll_loss(p, counts, {.log_input = false, .eps = 0.01, .reduction = none}),
             gaussian_nll_loss(x, counts, p, {.full = true, .eps = 0.3, .reduction = none}));
  CHECK_CASE("torch/gaussian_nll_loss by row", f32, (Real x, Real y, Real v), gaussian_nll_loss(x, y, v));
}

TEST_CASE("losses of pairs and triplets give PyTorch's values") {
  const auto angle = [](const auto& u, const auto& v) { return 1 - sm::cosine_similarity(u, v); };
  CHECK_CASE("torch/margins of elements", f32 | f64 | f16, (Real a, Real b, I64 y), soft_margin_loss(a, y, {none}),
             hinge_embedding_loss(a, y, {.margin = 0.5, .reduction = none}),
             margin_ranking_loss(a, b, y, {.margin = 0.5, .reduction = none}));
  CHECK_CASE("torch/margins of rows", f32 | f64, (Real a, Real b, Real c, I8 y),
             cosine_embedding_loss(a, b, y, {.margin = -0.25, .reduction = none}),
             triplet_margin_loss(a, b, c, {.margin = 0.5, .p = 1, .eps = 0.01, .swap = true, .reduction = none}),
             triplet_margin_with_distance_loss(a, b, c, angle, {.margin = 0.5, .swap = true, .reduction = none}));
  CHECK_CASE("torch/margins of one row", f16, (Real a, Real b, Real c, I32 y),
             cosine_embedding_loss(a, b, y, {.reduction = none}),
             triplet_margin_loss(a, b, c, {.margin = 3, .reduction = none}));
}

TEST_CASE("losses of classes give PyTorch's values") {
  CHECK_CASE("torch/nll_loss", f32 | f64, (Real x, I32 y, Real w), nll_loss(x, y, w, {.ignore_index = 3}),
             nll_loss(x, y, {.reduction = none}));
  CHECK_CASE("torch/cross_entropy", floats, (Real x, I64 y, Real w),
             cross_entropy(x, y, w, {.ignore_index = 3, .label_smoothing = 0.2}));
  CHECK_CASE("torch/cross_entropy of specials", f32 | f16, (Real x, I64 y), cross_entropy(x, y, {.reduction = none}));
  CHECK_CASE("torch/cross_entropy of a vector", f32, (Real x, U8 y), cross_entropy(x, y, {.label_smoothing = 0.5}));
  CHECK_CASE("torch/cross_entropy with no label that counts", f32, (Real x, I64 y), cross_entropy(x, y),
             cross_entropy(x, y, {.reduction = Reduction::sum}),
             cross_entropy(slice(x, 0, {.stop = 0}), slice(y, 0, {.stop = 0})));
  CHECK_CASE("torch/cross_entropy of soft targets", f64 | bf16, (Real x, Real y, Real w),
             cross_entropy(x, y, w, {.label_smoothing = 0.2}), cross_entropy(x, y, {.reduction = none}));
  CHECK_CASE("torch/multi_margin_loss", f32 | f64, (Real x, I64 y, Real w),
             multi_margin_loss(x, y, w, {.p = 2, .margin = 0.5, .reduction = none}),
             multi_margin_loss(select(x, 0, 0), select(y, 0, 0), {.reduction = none}));
  CHECK_CASE("torch/multilabel_margin_loss", f64, (Real x, I64 y), multilabel_margin_loss(x, y, {none}),
             multilabel_margin_loss(select(x, 0, 0), select(y, 0, 0)));
  CHECK_CASE("torch/adaptive_log_softmax", f64,
             (Real x, I64 y, Real head, Real bias, Real p0, Real w0, Real p1, Real w1),
             adaptive_log_softmax_with_loss(x, y, {head, {{p0, w0}, {p1, w1}}, bias}),
             adaptive_log_softmax(x, {.head_weight = head, .tail_weights = {{p0, w0}, {p1, w1}}, .head_bias = bias}));
  CHECK_CASE("numpy/hsigmoid_loss without padding", f64 | f16, (Real x, I32 y, Real weight),
             hsigmoid_loss(x, y, 37, weight, {.count_padding = false}));
}

TEST_CASE("losses give Paddle's values") {
  const int num_classes = 6;
  const auto distance = [](const auto& u, const auto& v) { return sm::pairwise_distance(u, v); };
  const auto t = [](const sm::Lazy<float>& matrix) { return sm::transpose(matrix, 0, 1); };
  CHECK_CASE("paddle/AdaptiveLogSoftmaxWithLoss", f32, (Real input, I64 label, Real head, Real projection, Real weight),
             adaptive_log_softmax_with_loss(input, label, {t(head), {{t(projection), t(weight)}}}));
  CHECK_CASE("paddle/BCELoss", f32, (Real input, Real label), binary_cross_entropy(input, label));
  CHECK_CASE("paddle/BCEWithLogitsLoss", f32, (Real input, Real label), binary_cross_entropy_with_logits(input, label));
  CHECK_CASE("paddle/CosineEmbeddingLoss", f32, (Real a, Real b, I64 label), cosine_embedding_loss(a, b, label));
  CHECK_CASE("paddle/CrossEntropyLoss", f32, (Real input, I64 label), cross_entropy(input, label, {.axis = -1}));
  CHECK_CASE("paddle/GaussianNLLLoss", f32, (Real input, Real label, Real variance),
             gaussian_nll_loss(input, label, variance));
  CHECK_CASE("paddle/HingeEmbeddingLoss", f32, (Real input, Real label), hinge_embedding_loss(input, label));
  CHECK_CASE("paddle/HSigmoidLoss", f32, (Real input, I64 label, Real weight, Real bias),
             hsigmoid_loss(input, label, num_classes, weight, bias));
  CHECK_CASE("paddle/HSigmoidLoss custom", f32, (Real input, I64 path_table, I64 path_code, Real weight, Real bias),
             hsigmoid_loss(input, path_table, path_code, weight, bias));
  CHECK_CASE("paddle/KLDivLoss", f32, (Real input, Real label), kl_div(input, label));
  CHECK_CASE("paddle/L1Loss", f32, (Real input, Real label), l1_loss(input, label));
  CHECK_CASE("paddle/MarginRankingLoss", f32, (Real input, Real other, Real label),
             margin_ranking_loss(input, other, label));
  CHECK_CASE("paddle/MSELoss", f32, (Real input, Real label), mse_loss(input, label));
  CHECK_CASE("paddle/MultiLabelMarginLoss", f32, (Real input, I64 label), multilabel_margin_loss(input, label));
  CHECK_CASE("paddle/MultiLabelSoftMarginLoss", f32, (Real input, Real label),
             multilabel_soft_margin_loss(input, label));
  CHECK_CASE("paddle/MultiMarginLoss", f32, (Real input, I64 label), multi_margin_loss(input, label));
  CHECK_CASE("paddle/NLLLoss", f32, (Real input, I64 label), nll_loss(input, label));
  CHECK_CASE("paddle/PoissonNLLLoss", f32, (Real input, Real label), poisson_nll_loss(input, label));
  CHECK_CASE("paddle/SmoothL1Loss", f32, (Real input, Real label), huber_loss(input, label));
  CHECK_CASE("paddle/SoftMarginLoss", f32, (Real input, Real label), soft_margin_loss(input, label));
  CHECK_CASE("paddle/TripletMarginLoss", f32, (Real input, Real positive, Real negative),
             triplet_margin_loss(input, positive, negative));
  CHECK_CASE("paddle/TripletMarginWithDistanceLoss", f32, (Real input, Real positive, Real negative),
             triplet_margin_with_distance_loss(input, positive, negative, distance));
  CHECK_CASE("paddle/functional.dice_loss", f32, (Real input, I64 label), dice_loss(input, label));
  CHECK_CASE("paddle/functional.label_smooth", f32, (Real label), label_smooth(label));
  CHECK_CASE("paddle/functional.log_loss", f32, (Real input, Real label), log_loss(input, label));
  CHECK_CASE("paddle/functional.npair_loss", f32, (Real anchor, Real positive, Real labels),
             npair_loss(anchor, positive, labels));
  CHECK_CASE("paddle/functional.sigmoid_focal_loss", f32, (Real input, Real label), sigmoid_focal_loss(input, label));
  CHECK_CASE("paddle/functional.square_error_cost", f32, (Real input, Real label), square(input - label));

  CHECK_CASE("paddle/SmoothL1Loss delta", f32, (Real x, Real y), huber_loss(x, y, {.delta = 2}));
  CHECK_CASE("paddle/focal loss and smoothing with options", f32 | f16, (Real x, Real y, Real normalizer, Real prior),
             sigmoid_focal_loss(x, y, normalizer, {.alpha = 0.4, .gamma = 1.5, .reduction = none}),
             label_smooth(y, prior, {.eps = 0.3}));
  CHECK_CASE("paddle/cross entropy with weighted samples", f32, (Real x, I64 y, Real soft, Real w),
             cross_entropy(x, soft, w, {.weigh_samples = true}),
             cross_entropy(x, y, w, {.label_smoothing = 0.2, .weigh_samples = true}));
  CHECK_CASE("paddle/cross entropy with ignored labels", f32, (Real x, I64 y, I64 negative),
             cross_entropy(x, y, {.ignore_index = 3, .axis = -1}),
             mean(cross_entropy(x, negative, {.reduction = none, .axis = -1})));
  CHECK_CASE("paddle/cross entropy of kept labels", f32, (Real x, I64 y), cross_entropy(x, y, {.reduction = none}));
}

TEST_CASE("cross_entropy combines an ignored label, weights and smoothing") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto loss = sm::cross_entropy(sm::tensor<float>({2, 2}, {1, 2, 3, 0.4F}, {device}),
                                      sm::tensor<std::int64_t>({2}, {-100, 1}, {device}),
                                      sm::tensor<float>({2}, {0.2F, 0.3F}, {device}), {.label_smoothing = 0.1});
  CHECK(near(loss, {{}, {2.5405}}, {5e-5}));
}

TEST_CASE("cross_entropy stores nothing of the size of its input") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto logits = sm::empty<sm::Float16>({64, 32000}, {device});
  const auto labels = sm::empty<std::int64_t>({64}, {device});
  for (const double smoothing : {0.0, 0.1}) {
    for (const sm::KernelInfo& kernel :
         sm::explain(sm::cross_entropy(logits, labels, {.label_smoothing = smoothing})).kernels) {
      CHECK(kernel.shape.numel() <= 64);
    }
  }
}

TEST_CASE("a label out of range throws by the next read, in the name of its loss") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t bad = GENERATE(as<std::int64_t>(), 4, -2, std::int64_t{1} << 32);
  const auto reals = [&](const sm::Shape& shape) { return sm::Lazy(sm::ones<float>(shape, {device})); };
  const auto x = reals({2, 4});
  const auto labels = sm::tensor<std::int64_t>({2}, {1, bad}, {device});
  const auto lists = sm::tensor<std::int64_t>({2, 4}, {0, -1, 0, 0, 1, bad, -1, 0}, {device});
  const auto faults = [](const sm::Lazy<float>& loss, const std::string& name) {
    return refused([&] { return sm::eval(loss).to_vector(); }, name + ": an index is out of range");
  };
  CHECK(faults(sm::cross_entropy(x, labels), "cross_entropy"));
  CHECK(faults(sm::nll_loss(x, labels, reals({4})), "nll_loss"));
  CHECK(faults(sm::multi_margin_loss(x, labels), "multi_margin_loss"));
  CHECK(faults(sm::multilabel_margin_loss(x, lists), "multilabel_margin_loss"));
  CHECK(faults(sm::dice_loss(x, labels), "dice_loss"));
  CHECK(faults(sm::hsigmoid_loss(x, labels, 4, reals({3, 4})), "hsigmoid_loss"));
  CHECK(faults(sm::hsigmoid_loss(x, sm::abs(lists), lists, reals({2, 4})), "hsigmoid_loss"));
  CHECK(faults(sm::adaptive_log_softmax_with_loss(x, labels, {reals({3, 4}), {{reals({1, 4}), reals({2, 1})}}}).loss,
               "adaptive_log_softmax"));
  CHECK(same(sm::nll_loss(x, labels, {.ignore_index = bad}), {{}, {-1}}));
}

TEST_CASE("losses refuse bad shapes and options") {
  const auto x = zeros_of({2, 5});
  const auto three = zeros_of({3});
  const auto labels = zeros_of<std::int64_t>({2});
  CHECK(refused(sm::mse_loss(x, three), "mse_loss: the shapes [2, 5] and [3] do not broadcast"));
  CHECK(refused(sm::smooth_l1_loss(x, x, {.beta = -1}), "smooth_l1_loss: beta is -1"));
  CHECK(refused(sm::huber_loss(x, x, {.delta = 0}), "huber_loss: delta is 0"));
  CHECK(refused(sm::binary_cross_entropy(x, x, three),
                "binary_cross_entropy: the weight [3] does not broadcast to [2, 5]"));
  CHECK(refused(sm::binary_cross_entropy_with_logits(x, x, 1, three), "the pos_weight [3] does not broadcast"));
  CHECK(refused(sm::sigmoid_focal_loss(x, x, three),
                "sigmoid_focal_loss: the normalizer must be one number, but is [3]"));
  CHECK(refused(sm::gaussian_nll_loss(x, x, three), "gaussian_nll_loss: the variance [3] does not broadcast"));
  CHECK(refused(sm::label_smooth(x, {.eps = 2}), "label_smooth: eps is 2"));
  CHECK(refused(sm::cosine_embedding_loss(x, x, x), "cosine_embedding_loss: the inputs [2, 5] and [2, 5]"));
  CHECK(refused(sm::triplet_margin_loss(x, x, three), "triplet_margin_loss: the operands [2, 5], [2, 5] and [3]"));
  CHECK(refused(sm::triplet_margin_loss(x, x, x, {.margin = -1}), "triplet_margin_loss: margin is -1"));
  CHECK(refused(sm::npair_loss(x, x, three), "npair_loss: the list of labels has the shape [3], but must have [2]"));
  CHECK(refused(sm::nll_loss(x, labels, {.axis = 0}),
                "nll_loss: the input [2, 5] has its classes on axis 0, so the target must be [5], but it is [2]"));
  CHECK(refused(sm::cross_entropy(x, labels, three), "cross_entropy: the weight has the shape [3], but must have [5]"));
  CHECK(refused(sm::cross_entropy(x, three), "cross_entropy: the soft target has the shape [3]"));
  CHECK(refused(sm::cross_entropy(x, labels, {.label_smoothing = 1.5}), "cross_entropy: label_smoothing is 1.5"));
  CHECK(refused(sm::cross_entropy(x, labels, {.axis = 2}), "cross_entropy: axis 2 is out of range"));
  CHECK(refused(sm::multi_margin_loss(x, labels, {.p = 3}), "multi_margin_loss: p is 3"));
  CHECK(refused(sm::multilabel_margin_loss(x, labels), "multilabel_margin_loss: the target has the shape [2]"));
  CHECK(refused(sm::dice_loss(three, labels), "dice_loss: the input [3]"));
  CHECK(refused(sm::hsigmoid_loss(x, labels, 4, x), "hsigmoid_loss: num_classes=4"));
  CHECK(refused(sm::hsigmoid_loss(x, labels, labels, x), "hsigmoid_loss: the path table [2]"));
  CHECK(refused(sm::adaptive_log_softmax(x, {x, {{x, x}}}),
                "adaptive_log_softmax: the weight [2, 5] must have a column for each feature of [2, 2]"));
  CHECK(refused(sm::adaptive_log_softmax(x, {x, {{x, x}, {x, x}}}), "must have more rows than the 2 clusters"));
}
