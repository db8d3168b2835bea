#include "support/cases.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/reference.hpp"

namespace sm = smelt;

namespace {

constexpr std::int64_t input = 3;
constexpr std::int64_t hidden = 5;

struct Stack {
  std::int64_t gates = 1;
  int layers = 1;
  int directions = 1;
  bool has_bias = true;
  std::int64_t projected = 0;
};

/// The cells whose parameters lie end to end in `w`, as the stored cases have them.
template <class T>
std::vector<sm::RecurrentWeights<T>> cells_in(const sm::Lazy<T>& w, const Stack& stack) {
  std::int64_t end = 0;
  const auto take = [&](const sm::Shape& shape) -> sm::Lazy<T> {
    const std::int64_t start = std::exchange(end, end + shape.numel());
    return sm::reshape(sm::slice(w, 0, {start, end}), shape);
  };
  const std::int64_t rows = stack.gates * hidden;
  const std::int64_t width = stack.projected > 0 ? stack.projected : hidden;
  std::vector<sm::RecurrentWeights<T>> cells(stack.layers * stack.directions);
  for (int number = 0; number < std::ssize(cells); ++number) {
    sm::RecurrentWeights<T>& cell = cells[number];
    cell = {take({rows, number < stack.directions ? input : stack.directions * width}), take({rows, width})};
    if (stack.has_bias) cell.bias_ih = take({rows});
    if (stack.has_bias) cell.bias_hh = take({rows});
    if (stack.projected > 0) cell.weight_hr = take({width, hidden});
  }
  return cells;
}

template <class T>
sm::RecurrentWeights<T> cell_in(const sm::Lazy<T>& w, std::int64_t gates) {
  return cells_in(w, {gates})[0];
}

template <class T = float>
sm::RecurrentWeights<T> constant_cell(Inputs& inputs, std::int64_t gates, std::int64_t size) {
  const double reach = 1 / static_cast<double>(size);
  const auto draw = [&](const sm::Shape& shape) { return sm::constant(inputs.reals<T>(shape, -reach, reach)); };
  return {draw({gates * size, size}), draw({gates * size, size}), draw({gates * size}), draw({gates * size})};
}

/// GCC 12 is prone to crash on braces like these within a template.
template <class T>
sm::Lazy<T> unbiased_gru(const sm::Tensor<T>& x, const sm::Tensor<T>& weight) {
  return sm::gru(x, {{weight, weight}}, {.batch_first = true}).output;
}

}  // namespace

TEST_CASE("recurrent cells give PyTorch's values") {
  CHECK_CASE("torch/rnn_cell", f32 | f64, (Real x, Real h, Real w), rnn_cell(x, h, cell_in(w, 1)));
  CHECK_CASE("torch/rnn_cell relu unbatched", f32, (Real x, Real h, Real w),
             rnn_cell(x, h, cells_in(w, {.has_bias = false})[0], {.nonlinearity = RnnNonlinearity::relu}));
  CHECK_CASE("torch/gru_cell", f32 | f64 | bf16, (Real x, Real h, Real w), gru_cell(x, h, cell_in(w, 3)));
  CHECK_CASE("torch/lstm_cell", f32 | f64 | f16, (Real x, Real h, Real c, Real w), lstm_cell(x, h, c, cell_in(w, 4)));
}

TEST_CASE("recurrent sequences give PyTorch's values") {
  CHECK_CASE("torch/rnn", f32 | f64, (Real x, Real h, Real w), rnn(x, cells_in(w, {.layers = 2}), {.h_0 = h}));
  CHECK_CASE("torch/gru", f32 | f64, (Real x, Real w), gru(x, {cell_in(w, 3)}));
  CHECK_CASE("torch/gru unbatched", f32, (Real x, Real h, Real w), gru(x, {cell_in(w, 3)}, {.h_0 = h}));
  CHECK_CASE("torch/lstm one step", f32, (Real x, Real w), lstm(x, cells_in(w, {.gates = 4, .has_bias = false})));
  CHECK_CASE("torch/lstm no batch", f32, (Real x, Real w), lstm(x, {cell_in(w, 4)}));
  CHECK_CASE("torch/lstm projected", f32, (Real x, Real w), lstm(x, cells_in(w, {.gates = 4, .projected = 2})));
  CHECK_CASE("torch/lstm packed", f32 | f64, (Real x, Real h, Real c, I64 lengths, Real w),
             lstm(x, cells_in(w, {4, 2, 2}),
                  {.batch_first = true, .bidirectional = true, .h_0 = h, .c_0 = c, .lengths = lengths}));
}

TEST_CASE("recurrent layers give Paddle's values") {
  CHECK_CASE("paddle/SimpleRNNCell", f32, (Real x, Real h, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             rnn_cell(x, h, {w_ih, w_hh, b_ih, b_hh}));
  CHECK_CASE("paddle/GRUCell", f32, (Real x, Real h, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             gru_cell(x, h, {w_ih, w_hh, b_ih, b_hh}));
  CHECK_CASE("paddle/LSTMCell", f32, (Real x, Real h, Real c, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             lstm_cell(x, h, c, {w_ih, w_hh, b_ih, b_hh}));
  CHECK_CASE("paddle/SimpleRNN", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             rnn(x, {{w_ih, w_hh, b_ih, b_hh}}, {.batch_first = true}));
  CHECK_CASE("paddle/GRU", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             gru(x, {{w_ih, w_hh, b_ih, b_hh}}, {.batch_first = true}));
  CHECK_CASE("paddle/LSTM", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             lstm(x, {{w_ih, w_hh, b_ih, b_hh}}, {.batch_first = true}));
  CHECK_CASE(
      "paddle/GRU lengths", f32,
      (Real x, I64 lengths, Real w_ih, Real w_hh, Real b_ih, Real b_hh, Real w_ih2, Real w_hh2, Real b_ih2, Real b_hh2),
      gru(x, {{w_ih, w_hh, b_ih, b_hh}, {w_ih2, w_hh2, b_ih2, b_hh2}},
          {.batch_first = true, .bidirectional = true, .lengths = lengths}));
  CHECK_CASE("paddle/RNN", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             gru(x, {{w_ih, w_hh, b_ih, b_hh}}, {.batch_first = true}).output);
  CHECK_CASE(
      "paddle/BiRNN", f32,
      (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh, Real w_ih2, Real w_hh2, Real b_ih2, Real b_hh2),
      gru(x, {{w_ih, w_hh, b_ih, b_hh}, {w_ih2, w_hh2, b_ih2, b_hh2}}, {.batch_first = true, .bidirectional = true})
          .output);
}

TEST_CASE("recurrent layers give Torch7's values") {
  CHECK_CASE("torch/cudnn.RNN", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             rnn(x, {{w_ih, w_hh, b_ih, b_hh}}, {.nonlinearity = RnnNonlinearity::relu}).output);
  CHECK_CASE("torch/cudnn.BLSTM", f32,
             (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh, Real w_ih2, Real w_hh2, Real b_ih2, Real b_hh2),
             lstm(x, {{w_ih, w_hh, b_ih, b_hh}, {w_ih2, w_hh2, b_ih2, b_hh2}}, {.bidirectional = true}).output);
  CHECK_CASE("torch/nn.Sequencer", f32, (Real x, Real w_ih, Real w_hh, Real b_ih, Real b_hh),
             lstm(x, {{w_ih, w_hh, b_ih, b_hh}}).output);
  CHECK_CASE("numpy/cudnn.BatchBRNNReLU", f32,
             (Real x, Real w_ih, Real w_hh, Real w_hh2, Real b, Real b2, Real gain, Real shift),
             batch_brnn_relu(x, {w_ih, w_hh, w_hh2, b, b2, gain, shift}));
  CHECK_CASE(
      "numpy/cudnn.BatchBRNNReLU inference", f64,
      (Real x, Real w_ih, Real w_hh, Real w_hh2, Real b, Real b2, Real gain, Real shift, Real mean, Real variance),
      batch_brnn_relu(x, {w_ih, w_hh, w_hh2, b, b2, gain, shift, mean, variance}));
}

TEST_CASE("a longer sequence runs the same two kernels more often", "[counts]") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto cell = constant_cell(inputs, 4, 8);
  const auto lengths = inputs.list<std::int64_t>({2, 3, 1, 3});
  const auto work_for = [&](std::int64_t time) {
    const auto x = inputs.reals({4, time, 8});
    const auto last = sm::lstm(x, {cell}, {.batch_first = true, .lengths = lengths}).h_n;
    const sm::Stats before = sm::stats();
    sm::eval(last);
    const sm::Stats after = sm::stats();
    return std::pair(after.kernels_compiled + after.kernels_loaded - before.kernels_compiled - before.kernels_loaded,
                     after.kernels_launched - before.kernels_launched);
  };
  work_for(3);
  work_for(4);  // from the second length on, kernels take it as an argument
  const auto [kernels, launches] = work_for(6);
  const auto [long_kernels, long_launches] = work_for(60);
  // Only the input's projection and the check of the lengths know how long it is.
  CHECK(kernels <= 2);
  CHECK(long_kernels <= 2);
  CHECK(long_launches - launches == 2 * (60 - 6));
}

// Each step rounds h once, and weights this small forget old errors, so a few roundings bound the difference.
TEMPLATE_TEST_CASE("a narrow LSTM follows the f32 one, on tensor cores", "", sm::Float16, sm::BFloat16) {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto narrow = constant_cell<TestType>(inputs, 4, 32);
  const sm::RecurrentWeights<float> wide{sm::cast<float>(narrow.weight_ih), sm::cast<float>(narrow.weight_hh),
                                         sm::cast<float>(narrow.bias_ih), sm::cast<float>(narrow.bias_hh)};
  const auto x = inputs.reals<TestType>({5, 16, 32}, -8, 8);
  const auto output = sm::lstm(x, {narrow}).output;
  CHECK(near(output, sm::lstm(sm::cast<float>(x), {wide}).output, {2 * roundoff<TestType>}));
  CHECK(kernels_on_tensor_cores(output) == 2);
}

TEST_CASE("a sequence of no steps leaves its state as it was") {
  Inputs inputs(GENERATE(from_range(test_devices())));
  const auto cell = constant_cell(inputs, 3, 4);
  const auto h = inputs.reals({1, 2, 4});
  const auto none = sm::gru(inputs.reals({0, 2, 4}), {cell}, {.h_0 = h});
  CHECK(sm::eval(none.output).shape() == sm::Shape{0, 2, 4});
  CHECK(same(none.h_n, h));

  const auto cut = sm::gru(inputs.reals({3, 2, 4}), {cell}, {.h_0 = h, .lengths = inputs.list<std::int64_t>({0, 0})});
  const auto [output, h_n] = sm::eval(cut.output, cut.h_n);
  CHECK(same(output, inputs.integers({3, 2, 4}, 0, 0)));
  CHECK(same(h_n, h));

  for (const double length : {-1, 4}) {
    const auto bad = sm::gru(inputs.reals({3, 2, 4}), {cell}, {.lengths = inputs.list<std::int64_t>({1, length})});
    CHECK(refused([&] { return Values(bad.h_n); }, "gru: an index"));
  }
}

TEST_CASE("a recurrent layer's mistakes are named") {
  Inputs inputs(sm::Device::cpu());
  const auto cell = constant_cell(inputs, 4, 2);
  const auto x = inputs.reals({3, 7, 2});
  const auto h = inputs.reals({7, 2});
  CHECK(refused(sm::lstm(x, {}).output, "lstm: got weights for 0 cells"));
  CHECK(refused(sm::lstm(x, {cell}, {.bidirectional = true}).output, "1 cells, but needs 2 for each layer"));
  CHECK(refused(sm::lstm(inputs.reals({2}), {cell}).output, "the input [2] must be [time, batch, input]"));
  CHECK(refused(sm::lstm(inputs.reals({3, 7, 5}), {cell}).output,
                "weight_ih has the shape [8, 2], but must have [8, 5]"));
  CHECK(refused(sm::lstm(x, {cell}, {.c_0 = h}).output, "c_0 has the shape [7, 2], but must have [1, 7, 2]"));
  CHECK(refused(sm::lstm(x, {cell}, {.lengths = inputs.list<std::int64_t>({1})}).output, "lengths has the shape [1]"));
  CHECK(refused(sm::lstm(x, {{.weight_ih = cell.weight_ih}}).output, "lstm: the weight_hh is undefined"));
  CHECK(refused(sm::gru(x, {cell}).output, "gru: the weight_hh [8, 2] must be [3 * hidden, hidden]"));
  CHECK(refused(unbiased_gru(inputs.reals<double>({2}), inputs.reals<double>({6, 2})), "[batch, time, input]"));
  CHECK(refused(sm::rnn_cell(h, h, cell), "rnn_cell: the weight_hh has the shape [8, 2], but must have [8, 8]"));
  CHECK(refused(sm::rnn_cell(h, h, {h, h, {}, {}, h}), "only an LSTM takes a weight_hr"));
  CHECK(refused(sm::lstm_cell(x, h, h, cell).h, "lstm_cell: the input [3, 7, 2] must be [batch, input]"));
  CHECK(refused(sm::lstm_cell(h, h, x, cell).h, "state c has the shape [3, 7, 2], but must have [7, 2]"));

  const auto square = inputs.reals({2, 2});
  const sm::BatchBrnnWeights<float> weights{
      .weight_ih = square, .weight_hh = square, .weight_hh_reverse = square, .running_mean = inputs.reals({2})};
  CHECK(refused(sm::batch_brnn_relu(x, weights), "both running_mean and running_var"));
  CHECK(refused(sm::batch_brnn_relu(x, weights, {.eps = -1}), "eps is -1"));
}
