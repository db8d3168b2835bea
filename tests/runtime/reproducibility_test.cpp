// What a cache or an export promises to later processes: the same schedules, and code for all that was met.
#include <sys/wait.h>
#include <unistd.h>

#include <smelt/runtime/tune/tuning_store.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/own_cache.hpp"
#include "support/reference.hpp"
#include "support/sandbox.hpp"
#include "support/tune_mode_scope.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;
using sm::TuneMode;
using sm::runtime::TuningStore;

const auto tuning_shelf = sm::runtime::DiskCache::shelf(sm::runtime::tuning_shelf);

struct QuickTuning : OwnCache {
  const TuneModeScope quick{TuneMode::quick};
};

sm::Tuning tuning_of(const sm::Lazy<float>& expression) { return sm::explain(expression).kernels.at(0).tuning.value(); }

/// What the tuner would store if the candidate in that position had won.
sm::Tuning won_by(sm::Tuning tuning, std::size_t winner, TuneMode mode = TuneMode::quick) {
  tuning.mode = mode;
  tuning.winner = winner;
  return tuning;
}

sm::Lazy<float> sums_of(const sm::Shape& shape, sm::Device device) {
  return sm::sum(sm::empty<float>(shape, {device}), 1);
}

std::string bits_in(const std::string& output) { return output.substr(output.find("bits "), 21); }

}  // namespace

TEST_CASE_METHOD(QuickTuning, "a stored result never lapses") {
  const auto sums = sums_of({1024, 4096}, GENERATE(from_range(test_devices())));
  const sm::Tuning tuning = won_by(tuning_of(sums), 1);
  tuning_shelf.store(to_string(tuning.key), sm::runtime::encode_tuning(tuning) + "lapses 1000000000\n");
  CHECK(tuning_of(sums).winner == 1);
}

TEST_CASE_METHOD(QuickTuning, "a CPU's result serves any number of threads") {
  const auto sums = sums_of({1024, 4096}, sm::Device::cpu());
  TuningStore::instance().store(won_by(tuning_of(sums), 1));
  for (const int threads : {1, 3}) {
    CHECK_THAT(
        Sandbox().run(fmt::format("SMELT_TUNE=quick SMELT_CACHE_DIR={} SMELT_THREADS={}", root.string(), threads),
                      "winner"),
        mentions("winner 1"));
  }
}

TEST_CASE_METHOD(QuickTuning, "a kernel that is too small to tune keeps its schedule when a larger one tunes its key") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto small = sums_of({768, 4096}, device);
  const auto large = sums_of({1024, 4096}, device);
  REQUIRE(tuning_of(small).key == tuning_of(large).key);
  TuningStore::instance().store(won_by(tuning_of(large), 1));
  CHECK((tuning_of(large).winner == 1 && tuning_of(small).winner == 0));
  TuningStore::instance().store(won_by(tuning_of(large), 2, TuneMode::full));
  CHECK((tuning_of(large).winner == 2 && tuning_of(small).winner == 2));
}

TEST_CASE_METHOD(QuickTuning, "a key that is left untuned keeps the default") {
  // No part of one long sum is brief.
  const auto total = sm::sum(sm::ones<float>({1 << 24}));
  const std::int64_t tuned = sm::stats().kernels_tuned;
  CHECK(same(total, {{}, {1 << 24}}));
  REQUIRE(sm::stats().kernels_tuned == tuned);
  sm::runtime::begin_cache_epoch();
  TuningStore::instance().store(won_by(tuning_of(total), 1));
  CHECK((tuning_of(total).mode == TuneMode::quick && tuning_of(total).winner == 0));
}

TEST_CASE_METHOD(QuickTuning, "processes that tune one key at once all use the result that is stored") {
  const auto sums = sums_of({1024, 4096}, sm::Device::cpu());
  const sm::Tuning untuned = tuning_of(sums);
  for (const TuneMode mode : {TuneMode::quick, TuneMode::full}) {
    std::vector<pid_t> children(8);
    for (std::size_t child = 0; child < children.size(); ++child) {
      children[child] = fork();
      if (children[child] != 0) continue;
      TuningStore::instance().store(won_by(untuned, child % untuned.candidates.size(), mode));
      _exit(static_cast<int>(tuning_of(sums).winner));
    }
    std::vector<std::size_t> winners;
    winners.reserve(children.size());
    for (const pid_t child : children) {
      int status = 0;
      waitpid(child, &status, 0);
      winners.push_back(WIFEXITED(status) ? WEXITSTATUS(status) : -1);
    }
    sm::runtime::begin_cache_epoch();
    CHECK(tuning_of(sums).mode == mode);
    CHECK(winners == std::vector(children.size(), tuning_of(sums).winner));
  }
}

TEST_CASE_METHOD(QuickTuning,
                 "a result outlasts any limit, is not used unless it is stored, and goes with clear_cache") {
  const auto device = GENERATE(from_range(test_devices()));
  const auto first = sums_of({1024, 4096}, device);
  const auto second = sums_of({2048, 4096}, device);
  const auto third = sums_of({4096, 4096}, device);
  sm::set_cache_limits({.disk_bytes = 4096});
  for (const auto& sums : {first, second}) TuningStore::instance().store(won_by(tuning_of(sums), 1));
  sm::runtime::begin_cache_epoch();
  CHECK((tuning_of(first).winner == 1 && tuning_of(second).winner == 1));

  sm::set_cache_limits({.disk_bytes = 0});
  TuningStore::instance().store(won_by(tuning_of(third), 1));
  TuningStore::instance().store(won_by(tuning_of(first), 2, TuneMode::full));
  CHECK((tuning_of(third).winner == 0 && tuning_of(first).winner == 1));

  sm::clear_cache();
  CHECK(tuning_of(first).mode == TuneMode::off);
}

TEST_CASE_METHOD(OwnCache,
                 "an export serves the sizes and layouts that were met, in any order and with the same bits") {
  const std::string device = GENERATE(from_range(test_devices())).is_cpu() ? "SMELT_DEVICE=cpu" : "SMELT_DEVICE=cuda";
  const Sandbox sandbox;
  const std::string warmed = sandbox.run(device + " SIZES='32 20 7 9 33'", "sizes");
  REQUIRE_THAT(warmed, mentions("compiled "));
  sm::set_cache_folder(sandbox.cache());
  sm::export_cache(exported);
  for (const char* sizes : {"32 20 7 9 33", "33 9 7 20 32", "7 32 33 20 9"}) {
    CHECK_THAT(
        sandbox.run(fmt::format("{} {} SMELT_CACHE_DIR={} SIZES='{}'", device, no_llvm, exported, sizes), "sizes"),
        mentions("compiled 0,") && mentions(bits_in(warmed)));
  }
}

TEST_CASE("with one cache, a size has the same bits whichever sizes come before it") {
  const std::string device = GENERATE(from_range(test_devices())).is_cpu() ? "SMELT_DEVICE=cpu" : "SMELT_DEVICE=cuda";
  const Sandbox sandbox;
  const std::string first = bits_in(sandbox.run(device + " SMELT_TUNE=quick SIZES='21 50'", "sizes"));
  CHECK(bits_in(sandbox.run(device + " SMELT_TUNE=quick SIZES='50 21'", "sizes")) == first);
}

TEST_CASE_METHOD(OwnCache,
                 "an export has the code that the process had loaded before its cache was emptied or changed") {
  const auto device = GENERATE(from_range(test_devices()));
  const bool is_emptied = GENERATE(false, true);
  const auto x = sm::full<float>({5}, 3, {device});
  const auto evaluate = [&] { CHECK(same(x * x - x, {{5}, {6, 6, 6, 6, 6}})); };
  evaluate();
  is_emptied ? sm::clear_cache() : sm::set_cache_folder(scratch.folder() + "/another");
  evaluate();
  sm::export_cache(exported);
  sm::set_cache_folder(exported);
  evaluate();
}

TEST_CASE("child: expressions at several sizes", "[.][sizes]") {
  report([] {
    const auto weight = sm::constant(sm::randn<float>({24, 100}, {.seed = 1}));
    const auto filter = sm::constant(sm::randn<float>({16, 1, 2, 2}, {.seed = 2}));
    std::istringstream sizes(sm::core::environment("SIZES").value());
    std::uint64_t hash = 0;
    for (std::int64_t size = 0; sizes >> size;) {
      const Floats rows = sm::randn<float>({size, 100}, {.seed = 3});
      const Floats columns = sm::randn<float>({100, size}, {.seed = 3}).transpose(0, 1);
      // From a size of 32 on, a GPU pools this in the convolution's launch, unless the sizes vary.
      const Floats image = sm::randn<float>({4, 1, 64, 80 + size}, {.seed = 4});
      for (const Floats& x : {rows, columns}) {
        if (Verdict verdict = same(sm::relu(x), mapped(x, [](double y) { return std::max(y, 0.0); })); !verdict) {
          return verdict;
        }
      }
      for (const Floats& y :
           std::vector<Floats>{sm::softmax(sm::linear(rows, weight), 1), sm::sum(columns, 0),
                               sm::sum(sm::randn<float>({31 * size, 40}, {.seed = 5}), 0),
                               sm::max_pool2d(sm::conv2d(image, filter, {.padding = 1}), {.kernel = 4})}) {
        for (const float element : y.to_vector())
          hash += sm::core::hash_combine(size, std::bit_cast<std::uint32_t>(element));
      }
    }
    fmt::print("bits {:016x}\n", hash);
    return Verdict{};
  });
}

TEST_CASE("child: a stored winner", "[.][winner]") {
  fmt::print("winner {}\n", tuning_of(sums_of({1024, 4096}, sm::Device::cpu())).winner);
}
