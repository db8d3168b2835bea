#include "execute/launch.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <thread>

#include "execute/block.hpp"
#include "execute/report.hpp"

namespace ptxsim {
namespace {

/// Keeps the caller's rounding mode and flushing of subnormals out of the kernel, and the kernel's from the caller.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

struct Outcome {
  std::exception_ptr fault;
  U64 last_block = 0;
  std::optional<Counter> counter;
  Touches touches;
};

/// Blocks are handed out in order and none is abandoned, so the first that can fault always does.
Outcome run_blocks(const Launch& launch, bool is_counted, GlobalRaces::Ledger& ledger, std::atomic<U64>& next_block) {
  const DefaultFloatEnvironment environment;
  const U64 blocks = launch.grid_shape.volume();
  Outcome outcome;
  try {
    Block block(launch, ledger, is_counted ? &outcome.counter.emplace(launch.kernel) : nullptr);
    while ((outcome.last_block = next_block++) < blocks) block.run(outcome.last_block);
    outcome.touches = block.touches();
  } catch (...) {
    outcome.fault = std::current_exception();
    next_block = blocks;
  }
  return outcome;
}

}  // namespace

std::vector<Touch> run(const Launch& launch) {
  static const U64 cores = std::max(1U, std::thread::hardware_concurrency());
  const bool is_counted = is_reporting();
  GlobalRaces::Ledger ledger;
  std::atomic<U64> next_block = 0;
  std::vector<Outcome> outcomes(std::min(cores, launch.grid_shape.volume()));
  {
    std::vector<std::jthread> workers;
    workers.reserve(outcomes.size());
    for (Outcome& outcome : std::span(outcomes).subspan(1)) {
      workers.emplace_back([&] { outcome = run_blocks(launch, is_counted, ledger, next_block); });
    }
    outcomes[0] = run_blocks(launch, is_counted, ledger, next_block);
  }
  // A worker that did not fault stopped past the last block.
  const Outcome& first = *std::ranges::min_element(outcomes, {}, &Outcome::last_block);
  if (first.fault) std::rethrow_exception(first.fault);
  if (is_counted) {
    Counts counts(launch.kernel);
    for (const Outcome& outcome : outcomes) counts += outcome.counter->counts();
    report_launch(launch, counts);
  }
  Touches touches;
  for (const Outcome& outcome : outcomes) {
    for (const Touch& touch : outcome.touches.all()) touches.add(touch);
  }
  return touches.all();
}

}  // namespace ptxsim
