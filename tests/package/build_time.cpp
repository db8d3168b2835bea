// The program whose build docs/performance.md times.
#include <smelt/smelt.hpp>
namespace sm = smelt;

int main() {
  const auto x = sm::randn<float>({2, 3, 32, 32});
  const auto weight = sm::constant(sm::randn<float>({16, 3, 3, 3}));
  const auto mean = sm::zeros<float>({16}), variance = sm::ones<float>({16});
  const auto block = sm::relu(sm::batch_norm(sm::conv2d(x, weight, {.stride = 2, .padding = 1}), mean, variance));
  fmt::print("{}\n", sm::explain(block));
  const sm::Tensor<float> y = block;
  const sm::Tensor<float> pooled = sm::max_pool2d(y, {.kernel = 2});
  const sm::Tensor<float> flat = sm::reshape(pooled, {2, 1024});
  const auto w = sm::randn<float>({1024, 10});
  const sm::Tensor<float> logits = sm::matmul(flat, w) + 1;
  const sm::Tensor<float> p = sm::softmax(logits, 1);
  const sm::Tensor<float> total = sm::sum(p * p);
  const sm::Tensor<float> t = sm::tanh(sm::transpose(p, 0, 1)) * 2 - 1;
  const sm::Tensor<float> g = sm::gelu(t) / 3;
  const sm::Tensor<float> e = sm::exp(-g) + sm::sqrt(sm::abs(g));
  const sm::Tensor<float> m = sm::mean(e);
  const auto plan = sm::compile([](sm::Lazy<float> in) { return sm::sigmoid(in) * in; }, e);
  fmt::print("{}\n{}\n{}\n", total, m, plan(e));
}
