// Composes a block of a network inline, shows the kernels and the PTX that it becomes, and times it fused and unfused.
#include <algorithm>
#include <chrono>
#include <smelt/smelt.hpp>

namespace sm = smelt;

namespace {

/// The best of several runs, after one that compiles.
template <class Work>
double milliseconds(sm::Device device, const Work& work) {
  using Clock = std::chrono::steady_clock;
  work();
  sm::synchronize(device);
  auto best = Clock::duration::max();
  for (const auto deadline = Clock::now() + std::chrono::milliseconds(500); Clock::now() < deadline;) {
    const auto start = Clock::now();
    work();
    sm::synchronize(device);
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double, std::milli>(best).count();
}

/// The inner loop's first multiply-adds, from the load that feeds them.
std::string excerpt(const std::string& ptx) {
  const std::size_t start = ptx.rfind('\n', ptx.rfind("ld.shared", ptx.find("fma."))) + 1;
  std::size_t end = start;
  for (int line = 0; line < 10; ++line) end = ptx.find('\n', end) + 1;
  return ptx.substr(start, end - start);
}

void demonstrate() {
  const sm::Device device = sm::Device::best();
  const auto random = [&](const sm::Shape& shape) { return sm::rand<float>(shape, {.device = device}); };
  const sm::Tensor<float> x = random({4, 3, 224, 224});
  const auto weight = sm::constant(random({64, 3, 3, 3}) - 0.5F);
  const auto mean = sm::constant(random({64}));
  const auto variance = sm::constant(random({64}) + 1);

  // Nothing is computed here: `block` only describes the work.
  const auto conv = sm::conv2d(x, weight, {.stride = 2, .padding = 1});
  const auto activated = sm::relu(sm::batch_norm(conv, mean, variance));
  const auto block = sm::max_pool2d(activated, {.kernel = 3, .stride = 2, .padding = 1});

  const auto fused = [&] { return sm::eval(block); };
  const auto unfused = [&] {
    sm::Tensor<float> y = conv;
    y = sm::batch_norm(y, mean, variance);
    y = sm::relu(y);
    return sm::eval(sm::max_pool2d(y, {.kernel = 3, .stride = 2, .padding = 1}));
  };
  const double fused_time = milliseconds(device, fused);
  const double unfused_time = milliseconds(device, unfused);

  fmt::print("max_pool2d(relu(batch_norm(conv2d(x)))) for x {}\n\n{}\n\n", x.shape(), sm::explain(block));
  fmt::print("From the first kernel's PTX for sm_80:\n{}\n", excerpt(sm::emit_ptx(activated, "sm_80").back()));
  fmt::print("fused    {:8.2f} ms\n", fused_time);
  fmt::print("unfused  {:8.2f} ms  ({:.1f}x as long)\n", unfused_time, unfused_time / fused_time);
  fmt::print("largest difference between them: {:.1e}\n", sm::eval(sm::max(sm::abs(fused() - unfused()))).item());
}

}  // namespace

int main() {
  try {
    demonstrate();
  } catch (const sm::Error& error) {
    fmt::print(stderr, "fused_block: {}\n", error.what());
    return 1;
  }
}
