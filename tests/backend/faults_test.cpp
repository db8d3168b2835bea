// An evaluation that meets a bad index changes nothing, and its error goes to whoever uses its results.
#include <smelt/nn.hpp>
#include <thread>

#include "backend/driver_spy.hpp"
#include "support/application.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/sandbox.hpp"

namespace sm = smelt;
namespace nn = smelt::nn;

namespace {

using Floats = sm::Tensor<float>;
using Indices = sm::Tensor<std::int64_t>;
using Positions = sm::Lazy<std::int64_t>;

/// Whether `work` throws for a bad index, or else `synchronize` does.
Verdict fails(sm::Device device, const auto& work) {
  return refused([&] { work(), sm::synchronize(device); }, "an index is out of range");
}

Verdict unreadable(const Floats& tensor) {
  return refused([&] { return tensor.to_vector(); }, "index_select: an index is out of range");
}

Values all(double value) { return {{4, 4}, std::vector<double>(16, value)}; }

struct Lookup {
  explicit Lookup(sm::Device place) : device(place) {}

  Floats filled(float value) const { return sm::full<float>({4, 4}, value, {device}); }
  sm::Lazy<float> rows(const Positions& positions) const { return sm::index_select(table, 0, positions); }
  sm::Plan<Floats(Indices)> make_plan() const {
    return sm::compile([&](const Positions& positions) { return rows(positions); }, good);
  }

  sm::Device device;
  Floats table = filled(2);
  Indices good = sm::tensor<std::int64_t>({4}, {3, 0, 1, 2}, {device});
  Indices bad = sm::tensor<std::int64_t>({4}, {3, 0, 1, 4}, {device});
};

struct OnGpu : Lookup {
  OnGpu() : Lookup(sm::Device::cuda()) {}
};

/// While it lives, the host learns of no run's end without waiting, as when it is far ahead of a GPU.
struct FarAhead : Spy {
  FarAhead() {
    table().cuEventQuery = [](void*) { return Driver::error_not_ready; };
  }
};

std::vector<std::vector<double>> contents_of(const sm::TensorDict& tensors) {
  std::vector<std::vector<double>> contents;
  for (const std::string& name : tensors.names()) {
    const bool is_float = tensors.dtype(name) == sm::DType::f32;
    contents.push_back(is_float                                ? Values(tensors.get<float>(name)).elements
                       : tensors.dtype(name) == sm::DType::f64 ? Values(tensors.get<double>(name)).elements
                                                               : Values(tensors.get<std::int64_t>(name)).elements);
  }
  return contents;
}

}  // namespace

TEST_CASE("a failed training step changes no weight, statistic or state of the optimiser") {
  const auto device = GENERATE(from_range(test_devices()));
  nn::Sequential model(nn::Linear(4, 4), nn::BatchNorm1d(4), nn::Linear(4, 4));
  model.to(device);
  const nn::Adam optimizer(model.parameters(), {.lr = 0.1});
  const Lookup lookup(device);
  const Floats x = sm::randn<float>({4, 4}, {.seed = 1, .device = device});
  const auto train = [&](const Positions& y) { return optimizer.step(sm::cross_entropy(model(x), y)); };
  const auto step = sm::compile(train, lookup.good);
  const auto state = [&] { return std::pair(contents_of(model.state_dict()), contents_of(optimizer.state_dict())); };
  // A GPU replays a graph from the second run on.
  for (int round = 0; round < 3; ++round) {
    const auto before = state();
    CHECK(refused([&] { return step(lookup.bad).item(); }, "cross_entropy: an index is out of range"));
    CHECK(refused([&] { return sm::eval(train(lookup.bad)).item(); }, "cross_entropy: an index is out of range"));
    CHECK(state() == before);
    CHECK(step(lookup.good).item() > 0);
    CHECK((state().first != before.first && state().second != before.second));
  }
}

TEST_CASE("checking first costs one kernel, and leaves an update in place") {
  const Lookup lookup(GENERATE(from_range(test_devices())));
  const Floats weight = sm::ones<float>({256, 64}, {lookup.device});
  const Floats g = sm::ones<float>({4, 64}, {lookup.device});
  const auto plan = sm::compile(
      [&](const Positions& positions) { return sm::assign(weight, sm::index_add(weight, 0, positions, g)); },
      lookup.good);
  CHECK(sm::explain(plan).kernels.size() == 2);
  CHECK(plan.workspace_bytes() <= 64);
  // A new tensor has nothing to lose, so its check stays in its kernel.
  CHECK(sm::explain(lookup.rows(lookup.good)).kernels.size() == 1);
  CHECK(sm::profile(lookup.rows(lookup.good)).kernels.size() == 1);
  CHECK(fails(lookup.device, [&] { plan(Indices(lookup.good - 1)); }));
  CHECK(same(sm::sum(weight), {{}, {256 * 64}}));
  plan(lookup.good);
  CHECK(same(sm::sum(weight), {{}, {260 * 64}}));
}

TEST_CASE("no destination changes, wherever the check is") {
  const Lookup lookup(GENERATE(from_range(test_devices())));
  Floats y = lookup.filled(7);
  const Floats other = lookup.filled(1);
  const auto plan = lookup.make_plan();
  const auto summed = [&](const Indices& positions) {
    const auto add_row = [&](const sm::Lazy<float>& total, const Positions& position) {
      return std::pair(sm::Lazy<float>(total + lookup.rows(sm::reshape(position, {1}))), total);
    };
    return sm::scan(add_row, other, positions).state;
  };
  // These positions come from one of the new values, which is thus ready before its check.
  const sm::Lazy<float> product = sm::matmul(other, other);
  const Positions late = sm::cast<std::int64_t>(sm::max(product, 1));

  CHECK(fails(lookup.device, [&] { y.assign(lookup.rows(lookup.bad)); }));
  CHECK(fails(lookup.device, [&] { plan.run(lookup.bad, y); }));
  CHECK(fails(lookup.device, [&] { sm::eval(sm::assign(y, y + 1), lookup.rows(lookup.bad)); }));
  CHECK(fails(lookup.device, [&] { sm::eval(sm::with_update(lookup.rows(lookup.bad), sm::assign(y, y + 1))); }));
  CHECK(fails(lookup.device, [&] { sm::eval(sm::assign(y, product), sm::assign(other, lookup.rows(late))); }));
  CHECK(fails(lookup.device, [&] { sm::eval(sm::assign(y, summed(lookup.bad)), sm::assign(other, other + 1)); }));
  CHECK(fails(lookup.device, [&] { y.assign(sm::matmul(sm::softmax(y, 1), lookup.rows(lookup.bad))); }));
  CHECK(same(y, all(7)));
  CHECK(same(other, all(1)));

  y.assign(summed(lookup.good));
  CHECK(same(y, all(9)));
  sm::eval(sm::assign(y, product), sm::assign(other, lookup.rows(late - 1)));
  CHECK(same(y, all(4)));
  CHECK(same(other, all(2)));
}

TEST_CASE("kernels with barriers, clusters and tensor cores leave their outputs too") {
  const Lookup lookup(GENERATE(from_range(test_devices())));
  const auto halves = [&](const sm::Shape& shape) { return sm::ones<sm::Float16>(shape, {lookup.device}); };
  const auto a = halves({256, 512});
  const auto image = halves({1, 16, 24, 24});
  const auto filters = halves({32, 16, 3, 3});
  const Floats long_rows = sm::ones<float>({2, 1 << 15}, {lookup.device});
  const auto product = halves({256, 256});
  const Floats sums = sm::ones<float>({2}, {lookup.device});
  const auto pooled = halves({1, 32, 11, 11});
  const auto run = [&](const Indices& positions) {
    sm::eval(lookup.rows(positions), sm::assign(product, sm::matmul(a, sm::transpose(a, 0, 1))),
             sm::assign(pooled, sm::max_pool2d(sm::conv2d(image, filters), {.kernel = 2})),
             sm::assign(sums, sm::sum(long_rows, 1)));
  };
  const auto have = [&](double first, double second, double third) {
    return same(product, sm::full<double>(product.shape(), first)) &&
           same(pooled, sm::full<double>(pooled.shape(), second)) && same(sums, {{2}, {third, third}});
  };
  CHECK(fails(lookup.device, [&] { run(lookup.bad); }));
  CHECK(have(1, 1, 1));
  run(lookup.good);
  CHECK(have(512, 144, 1 << 15));
}

TEST_CASE("another thread hears nothing of a bad index") {
  const Lookup lookup(GENERATE(from_range(test_devices())));
  Floats y = lookup.filled(7);
  const auto other_thread_works = [&] {
    bool works = false;
    std::thread([&] { works = !fails(lookup.device, [&] { Floats(lookup.rows(lookup.good)).to_vector(); }); }).join();
    return works;
  };
  bool works = true;
  CHECK(fails(lookup.device, [&] {
    const Floats kept = lookup.rows(lookup.bad);
    sm::eval(lookup.rows(lookup.bad));
    y.assign(lookup.rows(lookup.bad));
    works = other_thread_works();
  }));
  CHECK((works && other_thread_works()));
}

TEST_CASE_METHOD(OnGpu, "every read of a failed result throws, on any thread, and no read of another does") {
  const auto plan = make_plan();
  const Floats failed = GENERATE(true, false) ? plan(bad) : Floats(rows(bad));
  CHECK(same(plan(good), all(2)));
  Verdict elsewhere;
  std::thread([&] { elsewhere = unreadable(failed); }).join();
  CHECK(elsewhere);
  CHECK_NOTHROW(sm::synchronize(device));
  for (const Floats& made :
       {failed, failed.select(0, 1), failed.clone(), failed.transpose(0, 1).clone(), Floats(failed + 1),
        Floats(sm::constant(failed) + table), failed.to(sm::Device::cpu(), {.non_blocking = true})}) {
    CHECK(unreadable(made));
  }
  CHECK(refused([&] { return failed.to(sm::Device::cpu(), {.non_blocking = true}).data(); }, "out of range"));
  CHECK(refused([&] { table.assign(failed); }, "out of range"));
  CHECK(same(table, all(2)));

  plan.run(bad, failed);
  CHECK((unreadable(failed) && unreadable(failed)));
  plan.run(good, failed);
  CHECK(same(failed, all(2)));
}

TEST_CASE_METHOD(OnGpu, "what is made from a failed result before the host knows stays unreadable until overwritten") {
  Floats y = filled(7);
  std::optional<FarAhead> ahead(std::in_place);
  const Floats derived = Floats(Floats(rows(bad)) + 1) * 2;
  const Floats sound = Floats(rows(good)) + 1;
  y.assign(y + derived);
  ahead.reset();
  CHECK(same(sound, all(3)));
  CHECK((unreadable(derived) && unreadable(y) && unreadable(y)));
  y.select(0, 0).assign(5);
  CHECK(unreadable(y));
  y.assign(5);
  CHECK(same(y, all(5)));
}

TEST_CASE_METHOD(OnGpu, "a destination that was left as it was tells of that once") {
  Floats y = filled(7);
  y.assign(rows(bad));
  CHECK(same(table + 1, all(3)));
  CHECK(unreadable(GENERATE(true, false) ? y : Floats(y + 1)));
  CHECK(same(y, all(7)));
  CHECK_NOTHROW(sm::synchronize(device));
}

TEST_CASE_METHOD(OnGpu, "a later step tells of an earlier one's fault only if that one's result is gone") {
  const Floats total = filled(0);
  const auto step = sm::compile(
      [&](const Positions& positions) {
        return sm::with_update(total + 1, sm::assign(total, total + rows(positions)));
      },
      good);
  const Floats failed = step(bad);
  CHECK(same(step(good), all(1)));
  CHECK(unreadable(failed));
  step(bad);
  CHECK(unreadable(step(good)));
  CHECK(same(total, all(4)));
}

TEST_CASE_METHOD(OnGpu, "a fault that no tensor holds is thrown by its thread's next read") {
  sm::eval(rows(bad));
  CHECK(unreadable(table));
  CHECK(same(table, all(2)));
}

TEST_CASE_METHOD(OnGpu, "runs that are never read do not wait, and do not take more and more memory") {
  const auto plan = make_plan();
  const Floats y = filled(0);
  for (int run = 0; run < 3; ++run) plan.run(good, y);
  Calls calls = calls_of([&] {
    for (int run = 0; run < 2500; ++run) plan.run(good, y);
  });
  for (const char* slow : {"cuStreamSynchronize", "cuEventSynchronize", "cuMemAlloc_v2", "cuMemHostAlloc"}) {
    CHECK(calls[slow] == 0);
  }
  CHECK(calls["cuEventCreate"] < 2048);
  CHECK(same(y, all(2)));
}

TEST_CASE_METHOD(OnGpu, "a captured step that fails changes nothing, and a good replay does not hide it") {
  const Floats total = filled(0);
  const auto plan =
      sm::compile([&](const Positions& positions) { return sm::assign(total, total + rows(positions)); }, good);
  Indices positions = good.clone();
  const sm::Stream stream = application::make_stream();
  const sm::StreamScope scope(device, stream);
  std::optional<application::Graph> graph(std::in_place, stream, [&] { plan(positions); });
  const application::Graph other(stream, [&] { plan(good); });
  const auto replay = [&](const Indices& values) { positions.assign(values), graph->launch(stream); };
  replay(bad);
  replay(good);
  other.launch(stream);
  std::thread([&] {
    const sm::StreamScope same_stream(device, stream);
    CHECK(!fails(device, [&] { table.to_vector(); }));
  }).join();
  CHECK(unreadable(total));
  CHECK(same(total, all(4)));
  replay(bad);
  graph.reset();
  CHECK(fails(device, [] {}));
  CHECK(same(total, all(4)));
}

TEST_CASE_METHOD(OnGpu, "a graph that is gone gives its flags back") {
  const auto plan = make_plan();
  const Floats y = filled(0);
  const sm::Stream stream = application::make_stream();
  for (int graph = 0; graph < 17; ++graph) {
    const application::Graph captured(stream, [&] {
      for (int run = 0; run < 1000; ++run) plan.run(good, y, {stream});
    });
  }
  CHECK(same(y, all(0)));
}

TEST_CASE("a fault on a thread that reads nothing", "[.][unread]") {
  const Lookup lookup(sm::Device::cuda());
  std::thread([&] { sm::eval(lookup.rows(lookup.bad)); }).join();
  sm::synchronize(lookup.device);
}

TEST_CASE_METHOD(OnGpu, "a fault that no one was told of is logged at exit") {
  CHECK_THAT(Sandbox().run("SMELT_LOG=info", "unread"), mentions("nothing read its results: index_select: an index"));
  CHECK_THAT(Sandbox().run("", "unread"), !mentions("index_select"));
}
