#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>
#include <smelt/core/files.hpp>
#include <smelt/nn.hpp>
#include <smelt/runtime/report/peak.hpp>

#include "support/catch.hpp"
#include "support/devices.hpp"

namespace sm = smelt;
namespace nn = smelt::nn;

namespace {

using Strings = std::vector<std::string>;
using Floats = sm::Tensor<float>;
using Expression = sm::Lazy<float>;

constexpr sm::ProfileOptions once{.runs = 1};

Floats random_on(sm::Device device, const sm::Shape& shape) { return Floats(sm::rand<float>(shape)).to(device); }

const sm::KernelProfile& row_with(const sm::Profile& profile, const std::string& label) {
  const auto found = std::ranges::find_if(
      profile.kernels, [&](const sm::KernelProfile& kernel) { return std::ranges::count(kernel.labels, label) > 0; });
  INFO(label << " in " << to_string(profile));
  REQUIRE(found != profile.kernels.end());
  return *found;
}

}  // namespace

TEST_CASE("a profile counts each kernel's operations and bytes, and puts the slowest first") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats a = random_on(device, {16, 32});
  const Floats b = random_on(device, {32, 24});
  const auto product = sm::label("product", sm::matmul(a, b));
  const sm::Profile profile = sm::profile(once, product, sm::label("sums", sm::sum(a, 1)));

  REQUIRE(profile.kernels.size() == 2);
  CHECK(profile.device == device);
  CHECK(profile.kernels[0].ms >= profile.kernels[1].ms);
  CHECK(profile.kernels[1].ms > 0);
  CHECK(profile.run_ms > 0);
  const sm::KernelProfile& row = row_with(profile, "product");
  CHECK(row.name == "contraction: matmul -> f32 [16, 24]");
  CHECK(row.flops == 2 * 16 * 32 * 24);
  CHECK(row.bytes == 4 * (16 * 32 + 32 * 24 + 16 * 24));
  CHECK(row_with(profile, "sums").flops == 16 * 32);
  CHECK(row_with(profile, "sums").bytes == 4 * (16 * 32 + 16));
  CHECK_THAT(row.symbols.back(), mentions("smelt_contraction_matmul_"));
  for (const sm::ProfileEvent& event : profile.timeline) CHECK(profile.kernels[event.kernel].labels == event.labels);
  if (device.is_cuda()) return;
  CHECK_THAT(to_string(profile), mentions("measured on") && mentions("from product"));
  CHECK(std::abs(row.compute_share * profile.peak.flops_per_s * row.ms / 1e3 - row.flops) < 1);
  CHECK(std::abs(row.memory_share * profile.peak.bytes_per_s * row.ms / 1e3 - row.bytes) < 1);
}

TEST_CASE("a gather's bytes are those of the rows that it picks") {
  const auto rows = sm::tensor<std::int64_t>({2}, {5, 900});
  CHECK(sm::explain(sm::index_select(Floats(sm::rand<float>({1000, 8})), 0, rows)).kernels[0].bytes == 16 + 2 * 64);
}

TEST_CASE("equal kernels share a row and their code, and keep their labels") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats weight = random_on(device, {8, 8});
  Expression x = random_on(device, {8, 8});
  for (const char* name : {"a", "b", "c", "d"}) x = sm::label(name, sm::tanh(sm::matmul(x, weight)));
  const sm::Profile profile = sm::profile(once, x);
  REQUIRE(profile.timeline.size() == 4);
  CHECK(profile.timeline[2].labels == Strings{"c"});
  const sm::KernelProfile& row = row_with(profile, "b");
  CHECK(&row == &row_with(profile, "c"));
  CHECK(row.calls == std::ssize(row.labels));
  CHECK(row.flops == row.calls * (2 * 8 * 8 * 8 + 8 * 8));
}

TEST_CASE("neither a label nor an operator's name makes equal code compile again") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats x = random_on(device, {37});
  const Floats expected = x * x;
  const std::int64_t known = sm::stats().kernels_compiled + sm::stats().kernels_loaded;
  CHECK(sm::eval(sm::label("squares", sm::square(x))).to_vector() == expected.to_vector());
  CHECK(sm::stats().kernels_compiled + sm::stats().kernels_loaded == known);
}

TEST_CASE("a loop's kernel counts once for each step") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats weight = random_on(device, {8, 8});
  const auto step = [&](const Expression& state, const Expression& x) {
    const Expression next = sm::matmul(state, weight) + x;
    return std::pair(next, next);
  };
  const Expression last = sm::scan(step, random_on(device, {4, 8}), random_on(device, {7, 4, 8})).state;
  const sm::Profile profile = sm::profile(once, sm::label("recurrence", last));
  const auto body = std::ranges::find(profile.kernels, "contraction", &sm::KernelProfile::family);
  REQUIRE(body != profile.kernels.end());
  CHECK(body->calls == 7);
  CHECK(body->flops == 7 * (2 * 4 * 8 * 8 + 4 * 8));
  CHECK(body->labels == Strings{"recurrence"});
}

TEST_CASE("a chain is one kernel, and what passes along it is no traffic") {
  const Floats image = sm::rand<float>({2, 2, 256, 256});
  const auto weight = sm::constant(sm::rand<float>({8, 2, 3, 3}));
  const auto block = sm::max_pool2d(sm::relu(sm::conv2d(image, weight, {.padding = 1})), {.kernel = 2});
  const sm::Profile profile = sm::profile(once, block);
  REQUIRE(profile.kernels.size() == 1);
  CHECK(profile.kernels[0].name == "contraction: conv2d + relu + max_pool2d -> f32 [2, 8, 128, 128]");
  CHECK(profile.kernels[0].symbols.size() == 2);
  CHECK(profile.kernels[0].bytes == 4 * (image.numel() + weight.numel() + block.numel()));
}

TEST_CASE("profiling a training step names its modules, and changes neither weights nor seeds") {
  const auto device = GENERATE(from_range(test_devices()));
  const nn::Sequential<> model(nn::named("body", nn::Sequential<>(nn::Linear<>(8, 8), nn::Dropout(0.5))),
                               nn::named("head", nn::Linear<>(8, 4)));
  model.to(device);
  const nn::SGD optimizer(model.parameters(), {.lr = 0.5, .momentum = 0.9});
  const Floats x = random_on(device, {8, 8});
  const auto step =
      sm::compile([&](const Expression& in) { return optimizer.step(sm::mean(sm::square(model(in)))); }, x);
  const std::vector<float> before = model.parameters()[0].to_vector();

  sm::manual_seed(1);
  const std::vector<float> drawn = Floats(sm::rand<float>({4})).to_vector();
  sm::manual_seed(1);
  const sm::Profile profile = sm::profile(once, step, x);
  CHECK(Floats(sm::rand<float>({4})).to_vector() == drawn);
  CHECK(model.parameters()[0].to_vector() == before);
  std::set<std::string> labels;
  for (const sm::KernelProfile& kernel : profile.kernels) labels.insert(kernel.labels.begin(), kernel.labels.end());
  CHECK(labels == std::set<std::string>{"body.0", "head", "body.0 (gradient)", "head (gradient)"});
  CHECK(profile.timeline.size() == sm::explain(step).kernels.size());
  CHECK(sm::profile(once, step).timeline.size() == profile.timeline.size());
  step(x);
  CHECK(model.parameters()[0].to_vector() != before);
}

TEST_CASE("every timed run starts from the user's values, and a bad index among those is reported") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats table = random_on(device, {2, 4});
  const auto position = sm::tensor<std::int64_t>({1}, {1}).to(device);
  const auto row = sm::index_select(table, 0, position);
  const auto advance = sm::assign(position, position + 1);
  sm::profile({.runs = 2}, row, advance);
  sm::synchronize(device);
  CHECK(position.item() == 1);
  sm::eval(advance);
  CHECK_THROWS_WITH(sm::profile(once, row, advance), mentions("index"));
}

TEST_CASE("a destination that overlaps its source is left alone") {
  const auto device = GENERATE(from_range(test_devices()));
  const Floats x = random_on(device, {40});
  const std::vector<float> before = x.to_vector();
  sm::profile(once, sm::assign(x.slice(0, {3, 33}), x.slice(0, {1, 31}) * 2));
  CHECK(x.to_vector() == before);
}

TEST_CASE("a label stays text in the table, the JSON and the trace") {
  const std::string text = "\"}]\\\n\x1b[2J</script> {} \u00e9\U0001F600";
  const Floats x = sm::rand<float>({4, 4});
  const auto y = sm::label(text + "\xff\xe2\x82", sm::exp(x));
  const sm::Profile profile = sm::profile(once, y, sm::sum(x));
  const std::string repaired = text + "\uFFFD\uFFFD\uFFFD";

  const nlohmann::json events = nlohmann::json::parse(to_chrome_trace(profile)).at("traceEvents");
  REQUIRE(events.size() == 3);
  CHECK(events[2].at("ts") == events[1].at("dur"));
  const auto is_labelled = [&](const nlohmann::json& item) {
    return item.value("labels", Strings()) == Strings{repaired};
  };
  CHECK(is_labelled(events[1].at("args")) != is_labelled(events[2].at("args")));
  const nlohmann::json rows = nlohmann::json::parse(to_json(profile));
  CHECK(std::count_if(rows.begin(), rows.end(), is_labelled) == 1);
  CHECK_THAT(to_chrome_trace(profile), !mentions("<"));
  for (const std::string& printed : {to_string(profile), to_string(sm::explain(y))}) {
    CHECK_THAT(printed, mentions("\\u000a\\u001b[2J") && mentions("\u00e9") && !mentions("\x1b"));
  }
}

TEST_CASE("explain opens with a summary") {
  const Floats x = sm::rand<float>({10, 100});
  CHECK_THAT(to_string(sm::explain(sm::sum(sm::matmul(x, sm::transpose(x, 0, 1))))),
             mentions("2 kernels on cpu\n  families    1 contraction, 1 ") &&
                 mentions("arithmetic  20.1 kFLOP: 100% in kernel 1, 0% in kernel 2\n"));
}

TEST_CASE("an H100's clocks give the rates of its data sheet") {
  const sm::PeakRates peak =
      sm::runtime::derive_gpu_peak({.model = "", .processors = 132, .major = 9}, {1'980'000, 2'619'000, 5120});
  CHECK(std::round(peak.flops_per_s / 1e12) == 67);
  CHECK(std::round(peak.bytes_per_s / 1e10) == 335);
  CHECK(sm::runtime::derive_gpu_peak({}, {}).flops_per_s == 0);
}

TEST_CASE("perf's map is written only when asked for") {
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const Floats x = sm::rand<float>({53});
  const std::optional<std::string> before = sm::core::read_file(path);
  sm::eval(sm::sin(x) + x);
  CHECK(sm::core::read_file(path) == before);
  setenv("SMELT_PERF_MAP", "on", 1);
  const sm::Profile profile = sm::profile(once, sm::cos(x) + x);
  setenv("SMELT_PERF_MAP", "yes", 1);
  CHECK_THROWS_WITH(sm::eval(sm::erf(x) + x), mentions("must be on or off"));
  unsetenv("SMELT_PERF_MAP");
  CHECK_THAT(sm::core::read_file(path).value_or(""), mentions(" " + profile.kernels[0].symbols[0] + "\n"));
  unlink(path.c_str());
}

TEST_CASE("profile and label refuse what makes no sense") {
  const Floats x = sm::rand<float>({3});
  const auto plan = sm::compile([](const Expression& in) { return in + 1; }, x);
  CHECK_THROWS_WITH(sm::profile({.runs = -1}, x + 1), mentions("runs is -1"));
  CHECK_THROWS_WITH(sm::profile(plan, sm::zeros<float>({4})), mentions("compiled for [3]"));
  CHECK_THROWS_WITH(sm::profile(std::vector<Expression>()), mentions("empty"));
  CHECK_THROWS_WITH(sm::eval(sm::label("", x)), mentions("label: the text is empty"));
  CHECK(sm::profile(sm::zeros<float>({0}) + 1).kernels.empty());
}
