// Autotune keys and the tuner. No test depends on which candidate is fastest.
#include <smelt/cache.hpp>
#include <smelt/runtime/tune/excerpt.hpp>
#include <smelt/runtime/tune/kernel_key.hpp>
#include <smelt/runtime/tune/trial.hpp>
#include <smelt/runtime/tune/tuning_store.hpp>
#include <thread>
#include <unordered_set>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/scheduled.hpp"
#include "support/scratch.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;
using Kind = sm::AutotuneKey::Kind;
using Numbers = std::vector<std::int64_t>;
using Outcome = sm::TuningCandidate::Outcome;

/// Starts a test with full tuning and no stored results.
struct Tuner {
  Tuner() {
    sm::set_cache_folder(cache.folder());
    sm::set_tune_mode(sm::TuneMode::full);
    sm::set_anchoring(1);
    sm::on_tuning(nullptr);
  }

  std::int64_t keys_tuned() const { return sm::stats().kernels_tuned - before.kernels_tuned; }

  ScratchFile cache;
  sm::Stats before = sm::stats();
};

Floats blank(const sm::Shape& shape) { return sm::empty<float>(shape); }
sm::AutotuneKey key_of(const sm::Lazy<float>& expression) { return sm::autotune_keys(expression).at(0); }
sm::Tuning tuning_of(const sm::Lazy<float>& expression) { return sm::explain(expression).kernels.at(0).tuning.value(); }

/// Small integers, whose sums are exact in any order.
Floats integers(const sm::Shape& shape, sm::Device device) {
  std::vector<float> elements(shape.numel());
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<float>(i * 7 % 11) - 5;
  return sm::tensor(shape, elements, {device});
}

Values product_of(const Values& a, const Values& b) {
  const std::int64_t depth = b.shape[0];
  const std::int64_t columns = b.shape[1];
  std::vector<double> sums(a.shape[0] * columns);
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    for (std::int64_t k = 0; k < depth; ++k)
      sums[i] += a.elements[i / columns * depth + k] * b.elements[k * columns + i % columns];
  }
  return {{a.shape[0], columns}, sums};
}

/// Leaves only this result, as another process might have stored it.
void plant_winner(const sm::AutotuneKey& key, const std::string& schedule) {
  sm::clear_cache();
  sm::runtime::TuningStore::instance().store({key, sm::TuneMode::full, {{"default"}, {schedule}}, 1});
}

/// So many rounds between entrants whose times go round their lists.
sm::runtime::Race race_of(const std::vector<std::vector<double>>& times, int rounds) {
  sm::runtime::Race race(times.size());
  while (race.rounds() < rounds) {
    race.run_round([&](std::size_t entrant) { return times[entrant][race.rounds() % times[entrant].size()]; });
  }
  return race;
}

}  // namespace

TEST_CASE_METHOD(Tuner, "a convolution's key has its options exactly and its sizes anchored") {
  const auto y = sm::relu(sm::conv2d(blank({3, 6, 20, 36}), blank({10, 3, 3, 5}), blank({10}),
                                     {.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}, .groups = 2}));
  const sm::AutotuneKey key = key_of(y);
  CHECK_THAT(to_string(key),
             mentions("convolution; dtype=f32; kernel_size=3,5; stride=2,1; padding=1,1,3,3; dilation=1,2; groups=2; "
                      "bias=true; in_channels=8; out_channels=16; batch=4; spatial=32,64; input_innermost_axis=3; "
                      "input_shape_alignment=2; input_stride_alignment=2; weight_innermost_axis=3; "
                      "weight_shape_alignment=0; weight_stride_alignment=0; fused=conv2d,relu; "));
  CHECK(!key.device.empty());
  CHECK(key.version == sm::schedule::candidates_version);
  CHECK_THAT(to_string(sm::explain(y)), mentions(to_string(key)));

  const auto plain = [](const Floats& x) { return key_of(sm::conv2d(x, blank({8, 8, 1, 1}), {.dilation = 3})); };
  const sm::AutotuneKey aligned = plain(blank({3, 8, 33, 64}));
  CHECK(aligned.dilation == Numbers{3, 3});
  CHECK(aligned.input == sm::AutotuneKey::Layout{3, 4, 4});
  CHECK(plain(blank({4, 8, 64, 48})) == aligned);
  CHECK(plain(blank({5, 8, 64, 48})) != aligned);
  CHECK(plain(blank({3, 8, 33, 66}).slice(3, {.stop = 64})).input == sm::AutotuneKey::Layout{3, 4, 1});
  CHECK(plain(blank({3, 33, 64, 8}).permute({0, 3, 1, 2})).input == sm::AutotuneKey::Layout{1, 3, 3});
}

TEST_CASE_METHOD(Tuner, "a user's own convolution has the key of ours, but for its name") {
  const Floats x = blank({3, 6, 20, 36});
  const Floats weight = blank({16, 3, 3, 3});
  const Floats bias = blank({16});
  const sm::Lazy<float> padded = sm::pad(x, {2, 2, 1, 1});
  const auto own = sm::compute({3, 16, 10, 36}, [=](sm::Index n, sm::Index o, sm::Index i, sm::Index j) {
    return bias(o) + sm::sum_over({3, 3, 3}, [=](sm::Index c, sm::Index r, sm::Index s) {
             return weight(o, c, r, s) * padded(n, o / 8 * 3 + c, i * 2 + r, j + s * 2);
           });
  });
  sm::AutotuneKey key = key_of(own);
  key.fused = {"conv2d"};
  CHECK(to_string(key) ==
        to_string(key_of(
            sm::conv2d(x, weight, bias, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2}))));
}

TEST_CASE_METHOD(Tuner, "each kind of kernel has a key of its kind, which parses back") {
  const Floats x = blank({3, 6, 20, 36});
  const auto [expression, text] = GENERATE_COPY(table<sm::Lazy<float>, std::string>({
      {sm::conv_transpose2d(x, blank({6, 5, 4, 4}), {.stride = 2, .padding = 1, .output_padding = {1, 0}}),
       "transposed_convolution; dtype=f32; kernel_size=4,4; stride=2,2; padding=1,1,1,1; output_padding=1,0; "
       "dilation=1,1; groups=1; bias=false; in_channels=8; out_channels=8; batch=4; spatial=32,64; "},
      {sm::matmul(blank({3, 100, 40}), blank({3, 40, 9})),
       "matmul; dtype=f32; bias=false; batch=4; rows=128; columns=16; depth=64; "},
      {sm::linear(blank({1, 40}), blank({9, 40}), blank({9})),
       "matmul; dtype=f32; bias=true; batch=1; rows=1; columns=16; depth=64; "},
      {sm::sum(x * x, {2, 3}), "reduction; dtype=f32; rows=32; depth=1024; input_innermost_axis=3; "},
      {sm::softmax(x, -1), "reduction; dtype=f32; rows=512; depth=64; "},
      {sm::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1}),
       "window; dtype=f32; kernel_size=3,3; stride=2,2; padding=1,1,1,1; dilation=1,1; in_channels=8; batch=4; "
       "spatial=32,64; "},
  }));
  const sm::AutotuneKey key = key_of(expression);
  CHECK(to_string(key).substr(0, text.size()) == text);
  CHECK(sm::AutotuneKey::parse(fmt::format("{}", key)) == key);
  CHECK(sm::autotune_keys(x + 1).empty());
}

TEST_CASE("keys hash, hold any name, and say what is wrong with their text") {
  const sm::AutotuneKey key{
      .kind = Kind::window, .dtype = sm::DType::boolean, .fused = {"a,b", "c; d=%\n"}, .device = "é 1"};
  CHECK(sm::AutotuneKey::parse(to_string(key)) == key);
  CHECK(std::unordered_set<sm::AutotuneKey>{key, {}, key}.size() == 2);
  const auto parsing = [](const char* text) { return [=] { return sm::AutotuneKey::parse(text); }; };
  CHECK(refused(parsing("pooling; dtype=f32"), "'pooling' is not a kind of key"));
  CHECK(refused(parsing("matmul; colour=red"), "no field 'colour'"));
  CHECK(refused(parsing("matmul; stride=1,x"), "'1,x' is not a value of stride"));
  CHECK(refused(parsing("matmul; device=%4"), "'%4' is not a value of device"));
}

TEST_CASE_METHOD(Tuner, "anchoring is exact for any size, and can be finer or off") {
  constexpr std::int64_t huge = std::int64_t{1} << 55;
  CHECK(sm::runtime::anchored(huge, 1) == huge);
  CHECK(sm::runtime::anchored(huge + 1, 1) == 2 * huge);
  const auto [steps, rows] = GENERATE(table<int, std::int64_t>({{1, 256}, {2, 192}, {4, 160}, {1024, 131}, {0, 131}}));
  sm::set_anchoring(steps);
  CHECK(key_of(sm::matmul(blank({131, 8}), blank({8, 8}))).rows == rows);
  CHECK(refused([] { sm::set_anchoring(3); }, "3 is neither 0 nor a power of two"));
}

TEST_CASE("a result in version 1 of the format opens, and nothing else does") {
  const std::string candidates =
      "candidate timed 2000000 tile 256x1024x128 registers 14x2\ncandidate timed 1000000 task x4\n"
      "candidate rejected 0 split /4\n";
  const std::string text = "smelt-tuning 1\nmode full\nspent 500000000\nwinner 1\n" + candidates;
  sm::Tuning tuning;
  REQUIRE(sm::runtime::decode_tuning(text + "a line from a later release\n", tuning));
  CHECK_THAT(to_string(tuning), mentions("full tuning took 500 ms:\n  tile 256x1024x128 registers 14x2, 2.000 ms\n"
                                         "* task x4, 1.000 ms\n  split /4, rejected"));
  CHECK(sm::runtime::encode_tuning(tuning) == text);
  for (const char* start : {"", "smelt-tuning 2\nmode full\n", "smelt-tuning 1\nmode full\nwinner 3\n"}) {
    CHECK(!sm::runtime::decode_tuning(start + candidates, tuning));
  }
}

TEST_CASE("a winner beats the default by more than noise, and slow entrants are dropped") {
  CHECK(race_of({{100}, {90}, {85}}, 9).winner() == 2);
  CHECK(race_of({{100}, {99}}, 9).winner() == 0);
  // Few rounds take a wide lead, and one is never enough.
  CHECK(race_of({{100}, {85}}, 2).winner() == 0);
  CHECK(race_of({{100}, {60}}, 2).winner() == 1);
  CHECK(race_of({{100}, {60}}, 1).winner() == 0);
  CHECK(race_of({{100}, {80, 120, 90}}, 9).winner() == 0);
  // A slow spell falls on both.
  CHECK(race_of({{100, 300}, {90, 270}}, 9).winner() == 1);
  const sm::runtime::Race race = race_of({{100}, {200, 200, 1}, {500, 50}}, 3);
  CHECK(race.was_dropped(1));
  CHECK(race.best_time(1) == 200);
  CHECK(!race.was_dropped(0));
  CHECK(!race.was_dropped(2));
}

TEST_CASE_METHOD(Tuner, "a winner is revalidated for other sizes") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats a = integers({512, 128}, device);
  const Floats eight = integers({128, 8}, device);
  const Floats seven = integers({128, 7}, device);
  CHECK(same(sm::matmul(a, eight), product_of(a, eight)));
  CHECK(keys_tuned() == 1);
  const sm::Tuning tuning = tuning_of(sm::matmul(a, eight));
  CHECK(tuning.mode == sm::TuneMode::full);
  CHECK(sm::stats().candidates_rejected == before.candidates_rejected);

  // The alignments differ, and so do the keys. The least likely candidate must do even so, and one that is none is not
  // used.
  plant_winner(key_of(sm::matmul(a, seven)), tuning.candidates.back().schedule);
  CHECK(tuning_of(sm::matmul(a, seven)).winner == 1);
  CHECK(same(sm::matmul(a, seven), product_of(a, seven)));
  plant_winner(key_of(sm::matmul(a, eight)), "tile 1x1x1 registers 4096x4096");
  CHECK(tuning_of(sm::matmul(a, eight)).winner == 0);
  sm::set_tune_mode(sm::TuneMode::quick);
  CHECK(same(sm::matmul(a, eight), product_of(a, eight)));
  CHECK(keys_tuned() == 1);
}

TEST_CASE_METHOD(Tuner, "an accumulating kernel is right on the first call, and its tuning shows") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats a = integers({64, 64}, device);
  const Floats b = integers({64, 16}, device);
  const Floats y = sm::full<float>({64, 16}, 3, {device});
  std::vector<std::string> heard;
  sm::on_tuning([&](const sm::TuningProgress& progress) {
    heard.push_back(fmt::format("{}/{} {} {}", progress.keys_done, progress.keys_in_all, progress.is_finished,
                                progress.tuning.mode));
  });
  const auto accumulate = sm::assign(y, y + sm::matmul(a, b));
  CHECK_THAT(to_string(sm::explain(accumulate)), mentions("not tuned") && mentions("* tile "));
  sm::eval(accumulate);
  Values expected = product_of(a, b);
  for (double& element : expected.elements) element += 3;
  CHECK(same(y, expected));
  CHECK(heard == std::vector<std::string>{"0/1 false off", "1/1 true full"});
  CHECK(sm::stats().candidates_rejected == before.candidates_rejected);
  CHECK_THAT(to_string(sm::explain(accumulate)), mentions("full tuning took"));
}

TEST_CASE_METHOD(Tuner, "a candidate whose output differs is rejected") {
  const auto device = GENERATE(from_range(test_devices()));
  const Scheduled<float> product(sm::relu(sm::matmul(integers({20, 40}, device), integers({40, 8}, device))), device);
  // The first fault leaves out a term of each sum, the second a row of results. The third only sums in another order.
  const auto lower = [&](sm::fuse::Kernel kernel, std::size_t position) {
    const auto shorten = [&](sm::graph::Variable& axis) {
      const sm::graph::Variable shorter = kernel.new_variable(axis.extent - 1);
      kernel.substitute({std::exchange(axis, shorter), shorter});
    };
    if (position == 1) shorten(kernel.stages[0].axes[0]);
    if (position == 2) shorten(kernel.outer[0]);
    kernel.contraction = position == 3 ? std::nullopt : find_contraction(kernel);
    if (position == 3) kernel.family = sm::fuse::Family::column;
    sm::schedule::Lowered lowered = sm::schedule::lower(kernel, product.target, {});
    lowered.launches.back().summary += std::to_string(position);
    return lowered;
  };
  sm::Tuning tuning{.mode = sm::TuneMode::full, .candidates = {{"default"}, {"shallow"}, {"short"}, {"plain"}}};
  CHECK(sm::runtime::Trial(tuning, product.kernel(), device, product.target, lower).run());
  CHECK_THAT(to_string(tuning), mentions("  shallow, rejected\n  short, rejected\n"));
  CHECK((tuning.candidates[3].outcome == Outcome::timed || tuning.candidates[3].outcome == Outcome::dropped));
  CHECK(sm::stats().candidates_rejected == before.candidates_rejected + 2);
}

TEST_CASE_METHOD(Tuner, "a tuning that has no time to compare anything keeps the default") {
  const Floats x = blank({64, 64});
  const Scheduled<float> product(sm::matmul(x, x), x.device());
  const auto stall = [&](const sm::fuse::Kernel& kernel, std::size_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
    return sm::schedule::lower(kernel, product.target, {});
  };
  sm::Tuning tuning{key_of(sm::matmul(x, x)), sm::TuneMode::quick, {{"default"}, {"other"}}};
  CHECK(!sm::runtime::Trial(tuning, product.kernel(), x.device(), product.target, stall).run());
  CHECK(tuning.winner == 0);
}

TEST_CASE_METHOD(Tuner, "quick compares two candidates of a contraction on a GPU, however slow the driver's compiler") {
  if (test_devices().size() == 1) return;
  const auto [milliseconds, depth] = GENERATE(table<const char*, std::int64_t>({{"86", 256}, {"1000", 320}}));
  const Floats a = integers({256, depth}, sm::Device::cuda());
  const Floats b = integers({depth, 256}, sm::Device::cuda());
  sm::set_tune_mode(sm::TuneMode::quick);
  setenv("PTXSIM_JIT_MILLISECONDS", milliseconds, 1);
  sm::eval(sm::matmul(a, b));
  unsetenv("PTXSIM_JIT_MILLISECONDS");
  const sm::Tuning tuning = tuning_of(sm::matmul(a, b));
  INFO(to_string(tuning));
  CHECK(std::ranges::count_if(tuning.candidates, [](const auto& candidate) { return candidate.seconds > 0; }) >= 2);
}

TEST_CASE_METHOD(Tuner, "candidates race after each wave, so one that overruns loses nothing") {
  const auto device = sm::Device::cpu();
  const Scheduled<float> product(sm::matmul(integers({20, 40}, device), integers({40, 8}, device)), device);
  const std::size_t wave = std::max(2, sm::backend::backend_of(device).description().processors);
  sm::Tuning tuning{.mode = sm::TuneMode::full, .candidates = std::vector<sm::TuningCandidate>(wave + 1)};
  double known_by_then = 0;
  const auto lower = [&](const sm::fuse::Kernel& kernel, std::size_t position) {
    if (position == wave) known_by_then = tuning.candidates[1].seconds;
    sm::schedule::Lowered lowered = sm::schedule::lower(kernel, product.target, {});
    lowered.launches.back().summary += std::to_string(position);
    return lowered;
  };
  CHECK(sm::runtime::Trial(tuning, product.kernel(), device, product.target, lower).run());
  CHECK(known_by_then > 0);
  CHECK(tuning.candidates[wave].seconds > 0);
}

TEST_CASE_METHOD(Tuner, "off ignores winners, and quick leaves small kernels alone") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats x = sm::randn<float>({2, 1 << 16}, {.device = device});
  sm::set_tune_mode(sm::TuneMode::quick);
  const Floats untuned = sm::sum(x, 1);
  CHECK(keys_tuned() == 0);
  const std::string usual = sm::explain(sm::sum(x, 1)).kernels.at(0).schedule;

  plant_winner(key_of(sm::sum(x, 1)), tuning_of(sm::sum(x, 1)).candidates.at(1).schedule);
  sm::set_tune_mode(sm::TuneMode::full);
  CHECK(sm::explain(sm::sum(x, 1)).kernels.at(0).schedule != usual);
  CHECK(near(sm::sum(x, 1), untuned, {.absolute = 1e-2}));
  sm::set_tune_mode(sm::TuneMode::off);
  CHECK(sm::explain(sm::sum(x, 1)).kernels.at(0).schedule == usual);
  CHECK(same(sm::sum(x, 1), untuned));
}

TEST_CASE_METHOD(Tuner, "tuning neither raises an index fault nor takes away the user's") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats ones = sm::ones<float>({256, 256}, {device});
  const auto picked = [&](std::int64_t position) {
    return sm::index_select(ones, 0, sm::full<std::int64_t>({256}, position, {device}) - 100);
  };
  CHECK(same(sm::sum(picked(101), 1), {{256}, std::vector<double>(256, 256)}));
  CHECK(keys_tuned() == 1);
  if (device.is_cpu()) return;
  sm::eval(sm::sum(picked(0), 1));
  sm::eval(sm::sum(ones, 1));
  CHECK(keys_tuned() == 2);
  CHECK(refused([&] { sm::synchronize(device); }, "out of range"));
}

TEST_CASE("a kernel that would take too long is timed in part") {
  const Scheduled<float> whole(sm::conv2d(blank({256, 64, 28, 28}), blank({64, 64, 3, 3})), sm::Device::cpu());
  sm::target::Target target = whole.target;
  target.processors = 2;
  const sm::fuse::Kernel part = sm::runtime::brief_excerpt(whole.kernel(), target).value();
  CHECK(sm::runtime::terms_of(part) <= 1 << 28);
  CHECK(volume(part.stages[0].axes) == 64 * 3 * 3);
  CHECK(part.result().offsets.size() == volume(part.outer));
  CHECK(!sm::runtime::brief_excerpt(Scheduled<float>(sm::sum(blank({1 << 26})), sm::Device::cpu()).kernel(), target));
}
