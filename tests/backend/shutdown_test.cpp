// Tensors and plans in static storage are dropped after the driver has shut down.
#include <cstdlib>

#include "backend/driver_spy.hpp"
#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;

/// From here on, each call fails as it does once the driver's own handler has run at exit.
void shut_down() {
#define REFUSE(name, ...) Spy::table().name = [](auto...) { return Driver::error_deinitialized; };
  SMELT_CUDA_FUNCTIONS(REFUSE)
  SMELT_CUDA_GRAPH_FUNCTIONS(REFUSE)
  SMELT_CUDA_REPLAY_FUNCTIONS(REFUSE)
  SMELT_CUDA_OPTIONAL_FUNCTIONS(REFUSE)
#undef REFUSE
}

/// A tensor, wrapped memory that has an owner, and a plan with constants and a graph, all with work queued.
struct Belongings {
  Belongings() {
    for (int run = 0; run < 3; ++run) plan.run(x, wrapped);
  }

  const sm::Device gpu = sm::Device::cuda();
  Floats x = sm::ones<float>({8, 8}, {gpu});
  std::shared_ptr<Floats> lender = std::make_shared<Floats>(x.clone());
  Floats wrapped = sm::wrap(lender->data(), {8, 8}, {.device = gpu, .owner = lender});
  sm::Plan<Floats(Floats)> plan = sm::compile(
      [weight = sm::constant(x)](const sm::Lazy<float>& y) {
        return sm::matmul(sm::matmul(sm::matmul(y, weight + weight), weight), weight);
      },
      x);
};

// It is made before any static of Smelt's, and so is destroyed after them all.
std::optional<Belongings> survivors;

}  // namespace

TEST_CASE("once the driver has shut down, work throws and dropping does not") {
  std::optional<Belongings> belongings(std::in_place);
  const Spy spy;
  shut_down();
  CHECK(refused([&] { return belongings->plan(belongings->x); }, "tensors and plans can only be dropped"));
  CHECK_NOTHROW(belongings.reset());
}

// It is the program's exit status that can fail.
TEST_CASE("tensors and plans outlive main and the driver") {
  survivors.emplace();
  REQUIRE(std::atexit(shut_down) == 0);
}
