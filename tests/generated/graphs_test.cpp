// Generated programs, held against the interpreter. SMELT_TEST_SEEDS="first count" runs others; see docs/testing.md.
#include "generated/campaign.hpp"
#include "support/catch.hpp"

TEST_CASE("generated programs agree with the interpreter, fused and not, under every candidate schedule") {
  using namespace generated;
  const std::vector<int> seeds = test_seeds(60);
  Campaign campaign;
  campaign.run(seeds, [](const std::string& failure) { fmt::print(stderr, "{}\n", failure); FAIL_CHECK("failed"); });

  const Progress& progress = campaign.progress();
  fmt::print("{} programs, {} runs, {} kernels compiled, {} elements compared, {} unspecified\n", seeds.size(), progress.runs,
             progress.kernels_compiled, progress.elements, progress.unspecified);
  for (std::size_t i = 0; i < std::size(rare_schedules); ++i) fmt::print("{}: {} runs\n", rare_schedules[i], progress.runs_with[i]);
}
