// Generated programs, held against the interpreter. SMELT_TEST_SEEDS="first count" runs others; see docs/testing.md.
// No case here may use a GPU itself, since a child of this process could then not.
#include "generated/campaign.hpp"
#include "generated/differences.hpp"
#include "support/catch.hpp"

using namespace generated;

TEST_CASE("generated programs agree with the interpreter, fused and not, under every candidate schedule") {
  const bool is_quick = !sm::core::environment("SMELT_TEST_SEEDS");
  std::vector<int> seeds = test_seeds(100);
  // These reach the rare schedules, but for 399, whose products overflow. A longer run names others that do.
  if (is_quick) seeds.insert(seeds.end(), {147, 156, 345, 399, 649, 850, 875, 944, 989, 998, 1120, 4063});
  Campaign campaign;
  campaign.run(seeds, [](const std::string& failure) {
    fmt::print(stderr, "{}\n", failure);  // at once, and with its lines whole
    FAIL_CHECK(failure.substr(0, failure.find('\n')));
  });

  const Progress& progress = campaign.progress();
  // One program may be all cancellation, but many may not.
  if (seeds.size() >= 40) CHECK(progress.unspecified * 100 <= progress.elements);
  if (!is_quick) {
    fmt::print("{} programs, {} runs, {} kernels compiled, {} elements compared, of which {} were unspecified\n",
               seeds.size(), progress.runs, progress.kernels_compiled, progress.elements, progress.unspecified);
  }
  for (std::size_t i = 0; i < std::size(rare_schedules); ++i) {
    const Progress::Sightings& seen = progress.rare[i];
    if (!is_quick)
      fmt::print("{}: {} runs, the last for seed {}\n", rare_schedules[i].words, seen.runs, seen.last_seed);
    INFO(rare_schedules[i].words);
    CHECK((!is_quick || seen.runs > 0 || !is_offered(rare_schedules[i], progress.has_met_hopper)));
  }
}

TEST_CASE("the gradients of generated programs are their slopes") {
  const std::vector<int> seeds = test_seeds(200);
  std::size_t checked = 0;
  for (const int seed : seeds) {
    INFO("seed " << seed);
    const std::optional<Verdict> verdict = SlopeCheck(recipe_of(seed, true)).run();
    if (verdict) CHECK(*verdict);
    checked += verdict ? 1 : 0;
  }
  CHECK(checked >= seeds.size() / 2);
}

TEST_CASE("the oracle allows rounding, and nothing else") {
  const auto [content, error, is_right] = GENERATE(table<Content, double, bool>({{Content::quarters, 0, true},
                                                                                 {Content::quarters, 1e-6, false},
                                                                                 {Content::spread, 1e-6, true},
                                                                                 {Content::spread, 1e-2, false}}));
  Program program(sm::Device::cpu());
  program.most_work = 1000;
  const View x = program.storage(sm::DType::f32, {50}, content);
  program.outputs.push_back({CALL((x), sm::sum(x * x)), program.storage(sm::DType::f32, {}, Content::unset)});
  double total = error;
  for (const double element : x.to_vector()) total += element * element;
  CHECK(bool(Oracle(program).judge(0, {{total, 0}}, {})) == is_right);
}

TEST_CASE("at bf16 the oracle allows a product to lose only what its operands can") {
  const auto [content, error, is_right] = GENERATE(table<Content, double, bool>(
      {{Content::quarters, 1e-4, false}, {Content::spread, 1e-2, true}, {Content::spread, 4, false}}));
  Program program(sm::Device::cpu());
  program.most_work = 1000;
  const View x = program.storage(sm::DType::f32, {4, 20}, content);
  program.outputs.push_back({CALL((x), sm::linear(x, x)), program.storage(sm::DType::f32, {4, 4}, Content::unset)});
  Oracle oracle(program);
  auto results = oracle.expected()[0];
  results[5].real += error;
  CHECK(bool(oracle.judge(0, results, {.bf16 = true})) == is_right);
  CHECK(!oracle.judge(0, results, {}));
}

TEST_CASE("the oracle allows all the sums that a result reads to skip their padding") {
  Program program(sm::Device::cpu());
  program.most_work = 1000;
  const View x = program.storage(sm::DType::f32, {1, 2, 1, 40}, Content::quarters);
  const View nan = program.storage(sm::DType::f32, {1, 2, 1, 1}, Content::unset);
  const Term top = CALL((x, nan), sm::max(sm::select(sm::conv2d(x, nan, {.padding = {1, 0}}), 2, 0)));
  program.outputs.push_back({top, program.storage(sm::DType::f32, {}, Content::unset)});
  CHECK(bool(Oracle(program).judge(0, {{0, 0}}, {})));
}

TEST_CASE("the oracle allows a sum to be zero only if rounding can cancel it") {
  const bool cancels = GENERATE(false, true);
  Program program(sm::Device::cpu());
  program.most_work = 1000;
  const View x = program.storage(sm::DType::f32, {50}, Content::spread);
  const Term sum = cancels ? CALL((x), sm::sum(x - sm::mean(x))) : CALL((x), sm::sum(x * x));
  program.outputs.push_back({CALL((sum), sum / sum), program.storage(sm::DType::f32, {}, Content::unset)});
  Oracle oracle(program);
  REQUIRE(oracle.expected()[0][0].real == 1);
  CHECK(bool(oracle.judge(0, {{NAN, 0}}, {})) == cancels);
}

TEST_CASE("the oracle lets any of the values that only rounding tells apart be the greatest") {
  Program program(sm::Device::cpu());
  program.most_work = 1000;
  const View x = program.storage(sm::DType::f32, {12}, Content::spread);
  // These are zeros but for rounding, which moves the third far less than the others.
  const Term scaled = CALL((x), (x * x + 1) * (sm::square(sm::arange<float>(12) - 2) * 100 + 0.1));
  const Term noise = CALL((scaled), sm::square(sm::sqrt(scaled)) - scaled);
  const Term third_wins = CALL((noise), sm::cast<float>(sm::argmax(noise, 0) == 2));
  program.outputs.push_back({third_wins, program.storage(sm::DType::f32, {}, Content::unset)});
  for (const double answer : {0, 1}) CHECK(bool(Oracle(program).judge(0, {{answer, 0}}, {})));
}

TEST_CASE("a failure shrinks to a few lines") {
  const auto has_softmax = [](const Recipe& recipe) {
    // Attention is one step of several lines, and so is a quantised layer.
    const std::string source = program_of(recipe, sm::Device::cpu()).source();
    return source.find("sm::softmax") != std::string::npos && source.find("sm::matmul") == std::string::npos &&
           source.find("quantize") == std::string::npos;
  };
  int seed = 0;
  while (recipe_of(seed).steps.size() < 4 || !has_softmax(recipe_of(seed))) ++seed;
  const Recipe least = Shrinker(recipe_of(seed), has_softmax).run();
  const std::string source = program_of(least, sm::Device::cpu()).source();
  INFO(source);
  CHECK(has_softmax(least));
  CHECK(std::count(source.begin(), source.end(), '\n') == 5);
}
