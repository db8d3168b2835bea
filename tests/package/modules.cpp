// A program that uses modules, one of which is also a range.
#include <fmt/ranges.h>

#include <smelt/nn.hpp>

int main() {
  const smelt::nn::Linear<> layer(3, 2);
  const smelt::nn::ModuleList<smelt::nn::Linear<>> layers{layer};
  const smelt::Tensor<float> y = layers[0](smelt::ones<float>({4, 3}));
  fmt::print("{:.10} gives {}\n", layers, y.shape());
}
