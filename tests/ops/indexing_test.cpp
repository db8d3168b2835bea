// Indexing, embedding, scans and sorting.
#include "support/cases.hpp"
#include "support/devices.hpp"

namespace sm = smelt;

TEST_CASE("reading at indices gives the peers' values") {
  CHECK_CASE("torch/gather", floats, (Real x, I64 index), gather(x, 1, index));
  CHECK_CASE("torch/gather last", f32, (Real x, I32 index), gather(x, -1, index));
  CHECK_CASE("torch/gather none", f32, (Real x, I64 index), gather(x, 1, index));
  CHECK_CASE("numpy/take_along_dim", f32 | f64, (Real x, I8 index), take_along_dim(x, index, 1));
  CHECK_CASE("torch/index_select", f32 | f64, (Real x, I64 index), index_select(x, 1, index));
  CHECK_CASE("torch/index_select one", f32, (Real x, I64 index), index_select(x, 2, index));
}

TEST_CASE("embeddings and masks give the peers' values") {
  const int num_classes = 7;
  const int maxlen = 4;
  CHECK_CASE("torch/embedding", floats, (I64 x, Real weight), embedding(x, weight, {.padding_idx = 2}));
  CHECK_CASE("torch/embedding none", f32, (I64 input, Real weight), embedding(input, weight));
  CHECK_CASE("paddle/Embedding", f32, (I64 x, Real weight), embedding(x, weight));
  CHECK_CASE("paddle/Embedding padded", f32, (I32 x, Real weight),
             embedding(x, weight, {.padding_idx = -4, .zero_padding = true}));
  CHECK_CASE("torch/one_hot single", i64, (Real x), one_hot(x, 1));
  CHECK_CASE("paddle/functional.one_hot", f32, (I64 x), cast<float>(one_hot(x, num_classes)));
  CHECK_CASE("paddle/functional.sequence_mask", f32, (I64 lengths), cast<int64_t>(sequence_mask(lengths, maxlen)));
}

TEST_CASE("writing at indices gives PyTorch's values") {
  CHECK_CASE("torch/scatter", f32 | f64 | f16, (Real x, I64 index, Real source), scatter(x, 1, index, source));
  CHECK_CASE("torch/scatter number", f32, (Real x, I32 index), scatter(x, -1, index, 1.5));
  CHECK_CASE("torch/scatter none", f32, (Real x, I64 index), scatter(x, 1, index, 1.5));
  CHECK_CASE("torch/scatter_add", floats, (Real x, I64 index, Real source), scatter_add(x, 1, index, source));
  CHECK_CASE("torch/scatter_reduce prod", f32, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::prod));
  CHECK_CASE("torch/scatter_reduce mean", f32, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::mean));
  CHECK_CASE("torch/scatter_reduce mean alone", f64, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::mean, {.include_self = false}));
  CHECK_CASE("torch/scatter_reduce amax alone", f32, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::amax, {.include_self = false}));
  CHECK_CASE("torch/scatter_reduce amin", f32, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::amin));
  CHECK_CASE("torch/scatter_reduce integers", i32, (Real x, I64 index, Real source),
             scatter_reduce(x, 1, index, source, ScatterReduction::mean));
  CHECK_CASE("torch/index_add", f32 | f64, (Real x, I64 index, Real source), index_add(x, 1, index, source));
  CHECK_CASE("torch/index_copy", f32 | bf16, (Real x, I64 index, Real source), index_copy(x, 1, index, source));
}

TEST_CASE("scans, extremes and sorts give PyTorch's values") {
  CHECK_CASE("torch/cumsum", f32 | f64, (Real x), cumsum(x, 1));
  CHECK_CASE("torch/cumsum long", f32 | f16, (Real x), cumsum(x, -1));
  CHECK_CASE("torch/cumsum integers", i32, (Real x), cumsum(x, 1));
  CHECK_CASE("torch/cumsum none", f32, (Real x), cumsum(x, 1));
  CHECK_CASE("torch/cumprod", f32 | f64, (Real x), cumprod(x, -1));
  CHECK_CASE("torch/argmax", floats, (Real x), argmax(x, 1));
  CHECK_CASE("torch/argmax all", i64, (Real x), argmax(x));
  CHECK_CASE("torch/argmin", f32 | f64, (Real x), argmin(x, -1, {.keepdim = true}));
  CHECK_CASE("torch/argmin single", f32, (Real x), argmin(x, 1));
  CHECK_CASE("torch/sort", f32 | f64 | f16, (Real x), sort(x, 1));
  CHECK_CASE("torch/sort ties", f32 | f64, (Real x), sort(x, -1, {.descending = true}));
  CHECK_CASE("torch/sort none", f32, (Real x), sort(x));
  CHECK_CASE("torch/argsort", i32, (Real x), argsort(x));
  CHECK_CASE("torch/topk", f32 | bf16, (Real x), topk(x, 3));
  CHECK_CASE("torch/topk smallest", f32, (Real x), topk(x, 1, 0, {.largest = false}));
  CHECK_CASE("torch/topk none", f32, (Real x), topk(x, 0));
}

TEST_CASE("an index out of range throws by the next synchronisation, and later work goes on") {
  const auto device = GENERATE(from_range(test_devices()));
  const std::int64_t bad = GENERATE(as<std::int64_t>(), -4, 3, std::int64_t{1} << 40);
  const auto x = sm::ones<float>({3, 3}, {device});
  const auto list = sm::tensor<std::int64_t>({3}, {0, bad, 2}, {device});
  const auto column = list.unsqueeze(1);
  const auto faults = [&](const auto& expression, const std::string& name) {
    return refused([&] { sm::eval(expression), sm::synchronize(device); }, name + ": an index is out of range");
  };
  CHECK(faults(sm::gather(x, 1, column), "gather"));
  CHECK(faults(sm::take_along_dim(x, column, 1), "take_along_dim"));
  CHECK(faults(sm::index_select(x, 0, list), "index_select"));
  CHECK(faults(sm::sum(sm::embedding(list, x), 1), "embedding"));
  CHECK(faults(sm::one_hot(list, 3), "one_hot"));
  CHECK(faults(sm::scatter(x, 0, column, 2), "scatter"));
  CHECK(faults(sm::scatter_add(x, 1, column, x), "scatter_add"));
  CHECK(faults(sm::index_add(x, 0, list, x), "index_add"));
  CHECK(same(sm::sum(sm::embedding(list * 0, x), 1), {{3}, {3, 3, 3}}));
}

TEST_CASE("a scatter at a bad index leaves its destination and the memory around it alone") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto memory = sm::zeros<float>({7}, {device});
  const auto middle = memory.slice(0, {.start = 2, .stop = 5});
  const auto index = sm::tensor<std::int64_t>({4}, {-1, 1, 3, 4}, {device});
  CHECK(refused([&] { middle.assign(sm::scatter(middle, 0, index, 5)), sm::synchronize(device); }, "scatter: "));
  CHECK(same(memory, {{7}, {0, 0, 0, 0, 0, 0, 0}}));
}

TEST_CASE("indexing and sorting name what does not fit") {
  const auto x = sm::zeros<float>({2, 3});
  const auto index = sm::zeros<std::int64_t>({3, 2});
  const auto list = sm::zeros<std::int64_t>({2});
  CHECK(refused(sm::gather(x, 1, index), "gather: the index [3, 2] must have the rank of the input [2, 3]"));
  CHECK(refused(sm::gather(x, 2, index), "gather: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::take_along_dim(x, index, 1), "take_along_dim: the indices [3, 2] must have the rank of the input"));
  CHECK(refused(sm::index_select(x, 0, index), "index_select: the index [3, 2] must have at most one axis"));
  CHECK(refused(sm::scatter(x, 0, index, x), "scatter: the index [3, 2] must have the rank of the source [2, 3]"));
  CHECK(refused(sm::index_add(x, 1, list, x), "index_add: the source has the shape [2, 3]"));
  CHECK(refused(sm::embedding(list, sm::zeros<float>({3})), "embedding: the weight [3]"));
  CHECK(refused(sm::embedding(list, x, {.padding_idx = 2}), "embedding: padding_idx=2"));
  CHECK(refused(sm::one_hot(list, 0), "one_hot: num_classes is 0"));
  CHECK(refused(sm::sequence_mask(list, -1), "sequence_mask: max_length is -1"));
  CHECK(refused(sm::cumsum(x, 2), "cumsum: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::argmax(sm::zeros<float>({2, 0}), 1), "argmax: axis 1 of [2, 0] has no elements"));
  CHECK(refused(sm::topk(x, 4).values, "topk: k=4"));
}

TEST_CASE("an embedding and an argmax fuse with what surrounds them") {
  const auto tokens = sm::zeros<std::int64_t>({4, 50});
  const auto table = sm::empty<float>({1000, 256});
  const auto places = sm::empty<float>({50, 256});
  CHECK(sm::explain(sm::layer_norm(sm::embedding(tokens, table) + places, {256})).kernels.size() == 1);
  CHECK(sm::explain(sm::mean(sm::embedding(tokens, table), 1)).kernels.size() == 1);
  CHECK(sm::explain(sm::argmax(table * 2, 1)).kernels.size() == 1);
  const auto [values, indices] = sm::sort(table);
  CHECK(sm::explain(values, indices).kernels.size() <= sm::explain(indices).kernels.size() + 1);
}
