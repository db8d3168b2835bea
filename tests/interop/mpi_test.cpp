// Each of two ranks runs all of this.
#include <smelt/interop/mpi.hpp>

#include "support/cases.hpp"
#include "support/devices.hpp"

namespace {

namespace sm = smelt;
namespace mpi = smelt::mpi;
namespace nn = smelt::nn;

using Floats = sm::Lazy<float>;

mpi::Communicator two_ranks() {
  static const mpi::Environment environment;
  REQUIRE(mpi::Communicator::world().size() == 2);
  return mpi::Communicator::world();
}

/// Its two norms send messages of one size, so only their order tells those apart.
template <class Norm>
struct Net : nn::Module {
  Net(const Norm& first, const Norm& second) : norm1(add("norm1", first)), norm2(add("norm2", second)) {}

  Floats loss(const Floats& x) const { return sm::mean(sm::exp(norm2(sm::tanh(norm1(conv(x)))))); }

  nn::Conv2d<float> conv = add("conv", nn::Conv2d<float>(2, 3, 1));
  nn::Parameter<float> unused = add("unused", nn::Parameter(sm::ones<float>({1})));
  Norm norm1;
  Norm norm2;
};

/// This rank's part of a batch that is split into `shares`.
sm::Tensor<float> share_of(const sm::Tensor<float>& batch, std::array<std::int64_t, 2> shares, int rank) {
  return batch.slice(0, {rank * shares[0], shares[0] + rank * shares[1]}).clone();
}

}  // namespace

TEST_CASE("gradients of several types are averaged together") {
  const mpi::Communicator world = two_ranks();
  const sm::TensorOptions where{GENERATE(from_range(test_devices()))};
  const nn::Parameter narrow(sm::ones<sm::BFloat16>({1}, where));
  const nn::Parameter wide(sm::ones<float>({1}, where));
  const nn::SGD optimizer({narrow, wide}, {.lr = 0.125});
  const Floats loss = sm::sum(sm::cast<float>(narrow) + 2 * wide) * (1 + 2 * world.rank());
  sm::eval(optimizer.step(loss, mpi::average_gradients(world, optimizer.gradients(loss))));
  CHECK(same(narrow, {{1}, {0.75}}));
  CHECK(same(wide, {{1}, {0.5}}));
}

TEST_CASE("two ranks train as one process does on the joined batch") {
  const mpi::Communicator world = two_ranks();
  const auto device = GENERATE(from_range(test_devices()));
  const auto shares =
      GENERATE(std::array<std::int64_t, 2>{3, 3}, std::array<std::int64_t, 2>{3, 1}, std::array<std::int64_t, 2>{0, 3});
  // Each share is another set of kernels, and which calls are made does not depend on the device.
  if (device.is_cuda() && shares[1] != 1) return;
  INFO("rank " << world.rank() << " on " << to_string(device) << " with shares " << shares[0] << ", " << shares[1]);
  const auto batch = [&](int step) { return sm::randn<float>({shares[0] + shares[1], 2, 2, 2}, {.seed = step}); };

  sm::manual_seed(1);
  const Net single(nn::BatchNorm2d(3), nn::BatchNorm2d(3));
  sm::manual_seed(world.rank());
  const std::int64_t channels = 3;
  const Net parallel(MODULE_CASE(mpi::SyncBatchNorm(world, channels)), mpi::SyncBatchNorm(world, channels));
  parallel.to(device);
  mpi::broadcast(world, parallel, 1);

  const nn::SGD single_optimizer(single.parameters(), {.lr = 0.5});
  const nn::SGD optimizer(parallel.parameters(), {.lr = 0.5});
  const auto take_step = sm::compile(
      [&](const Floats& x) {
        const Floats loss = mpi::average(world, parallel.loss(x), x.shape()[0]);
        return optimizer.step(loss, mpi::average_gradients(world, optimizer.gradients(loss)));
      },
      share_of(batch(0), shares, world.rank()).to(device));
  for (int step = 0; step < 3; ++step) {
    CHECK(near(take_step(share_of(batch(step), shares, world.rank()).to(device)),
               single_optimizer.step(single.loss(batch(step))), {1e-5}));
  }
  for (const std::string& name : single.state_dict().names()) {
    INFO(name);
    if (name.ends_with("num_batches_tracked")) {
      CHECK(parallel.get_buffer<std::int64_t>(name).tensor().item() == 3);
    } else {
      CHECK(near(parallel.state_dict().get<float>(name), single.state_dict().get<float>(name), {1e-5}));
    }
  }
}

TEST_CASE("SyncBatchNorm loses nothing to a large mean, and sends nothing in evaluation") {
  const mpi::Communicator world = two_ranks();
  const mpi::SyncBatchNorm norm(world, 1, {.eps = 0, .momentum = 1});
  const auto batch = sm::tensor<float>({4, 1}, {40000, 40001, 40002, 40003});
  const auto standard = sm::tensor<float>({4, 1}, {-1.3416408, -0.4472136, 0.4472136, 1.3416408});
  CHECK(near(norm(share_of(batch, {3, 1}, world.rank())), share_of(standard, {3, 1}, world.rank()), {1e-6}));
  CHECK(sm::eval(norm(sm::zeros<float>({0, 1}))).shape() == sm::Shape{0, 1});
  CHECK(same(norm.running_mean, {{1}, {40001.5}}));
  CHECK(near(norm.running_var, {{1}, {5.0 / 3}}, {1e-6}));

  norm.eval();
  if (world.rank() == 0) CHECK(near(norm(batch), standard * std::sqrt(0.75), {1e-6}));
}

TEST_CASE("all_reduce sums, and has the gradients of the sum of the ranks' losses") {
  const mpi::Communicator world = two_ranks();
  const float own = world.rank() == 0 ? 1 : 10;
  const auto x = sm::tensor<float>({2}, {own, 2 * own});
  const Floats total = mpi::all_reduce(world, x);
  const auto [dx] = sm::grad(sm::sum(total * total) * own, x);
  const auto [ddx] = sm::grad(sm::sum(dx), x);
  CHECK(same(total, {{2}, {11, 22}}));
  CHECK(same(dx, {{2}, {242, 484}}));
  CHECK(same(ddx, {{2}, {44, 44}}));
  CHECK(same(mpi::all_reduce(world, sm::cast<std::int32_t>(x)), {{2}, {11, 22}}));
  CHECK(same(mpi::average(world, sm::cast<sm::Float16>(x)), {{2}, {5.5, 11}}));
  CHECK(same(mpi::all_reduce(mpi::Communicator(MPI_COMM_SELF), x), x));
}

TEST_CASE("a rank whose share is empty makes the exchanges that lie behind a loop or a pooling") {
  const mpi::Communicator world = two_ranks();
  const auto x = sm::ones<float>({2, world.rank(), 1});
  const auto scale = sm::full<float>({1, 1}, 0.25);
  const auto loss_with = [&](const Floats& factor) -> Floats {
    const Floats pooled = sm::max_pool1d(sm::rnn(x * factor, {{scale, scale}}).output, {.kernel = 1});
    return sm::sum(pooled * sm::stop_gradient(x * mpi::all_reduce(world, scale)));
  };
  const auto gradient_with = [&](const Floats& factor) { return std::get<0>(sm::grad(loss_with(factor), scale)); };
  CHECK(near(mpi::all_reduce(world, gradient_with(mpi::all_reduce(world, scale))),
             mpi::all_reduce(world, gradient_with(2 * scale)), {1e-6}));
}

TEST_CASE("a recomputed block keeps the order of the exchanges, also on a rank whose share is empty") {
  const mpi::Communicator world = two_ranks();
  const auto x = sm::ones<float>({world.rank(), 2});
  const auto a = sm::full<float>({2}, 0.25);
  const auto b = sm::full<float>({2}, 0.5);
  const auto block = [&](const Floats& input) { return sm::square(input * mpi::all_reduce(world, b)); };
  const auto [da, db] = sm::grad(sm::sum(x * mpi::all_reduce(world, a)) + sm::sum(sm::recompute(block, x)), a, b);
  CHECK(same(sm::concat(std::vector{da, db}), {{4}, {1, 1, 2, 2}}));
}

TEST_CASE("compiling exchanges nothing, not even constants") {
  const mpi::Communicator world = two_ranks();
  const auto one = sm::constant(sm::ones<float>({2}));
  const auto sum_of_ones = [&] { return mpi::all_reduce(world, one * one); };
  if (world.rank() == 0) sm::compile(sum_of_ones);
  world.barrier();
  CHECK(same(sm::compile(sum_of_ones)(), {{2}, {2, 2}}));
}

TEST_CASE("mistakes throw on every rank") {
  const mpi::Communicator world = two_ranks();
  const nn::Linear uneven(2, 2 + world.rank());
  CHECK(refused([&] { mpi::broadcast(world, uneven); }, "the ranks' tensors differ"));
  CHECK(refused([&] { mpi::broadcast(world, uneven, 2); }, "the root is 2, but there are 2 ranks"));
  CHECK(refused([&] { return mpi::SyncBatchNorm(world, 2)(uneven.bias); }, "must be [batch, channels, ...]"));
  CHECK(refused(mpi::average(world, uneven.bias, uneven.bias), "the weight must be one number"));
}
