// A CUDA file of an application's, with a kernel of its own beside Smelt's expressions.
#include <smelt/smelt.hpp>

#include "../expr/own_functions.hpp"

namespace sm = smelt;

__global__ void add_one(float* values) { values[threadIdx.x] += 1; }

int main() {
  const sm::Tensor<float> x = sm::rand<float>({4, 8}).to(sm::Device::best());
  if (x.device().is_cuda()) add_one<<<1, 32>>>(x.data());
  const auto plan =
      sm::compile([](sm::Lazy<float> in) { return sm::softmax(sm::matmul(in, sm::transpose(in, 0, 1)) * 2, 1); }, x);
  const auto image = sm::reshape(x, {1, 1, 4, 8});
  fmt::print("{}\n{}\n", plan(x), sm::max_pool2d(sm::relu(image), {.kernel = 2}));
}
