#include "execute/launch.hpp"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <thread>

#include "execute/cluster.hpp"
#include "execute/report.hpp"
#include "execute/sample.hpp"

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
  U64 last_cluster = 0;
  std::vector<Counts> counts;
  Touches touches;
};

U64 count_clusters(const Launch& launch) { return (launch.grid_shape / launch.kernel.cluster_shape).volume(); }

/// Clusters are handed out in order and none is abandoned, so the first that can fault always does.
Outcome run_clusters(const Launch& launch, bool is_counted, GlobalRaces::Ledger& ledger, std::atomic<U64>& next) {
  const DefaultFloatEnvironment environment;
  const U64 clusters = count_clusters(launch);
  Outcome outcome;
  try {
    Cluster cluster(launch, ledger, is_counted);
    while ((outcome.last_cluster = next++) < clusters) {
      if (is_sampled(outcome.last_cluster, clusters, launch.sample)) cluster.run(outcome.last_cluster);
    }
    for (const Counter& counter : cluster.counters()) outcome.counts.push_back(counter.counts());
    for (Block& block : cluster.blocks()) {
      for (const Touch& touch : block.touches().all()) outcome.touches.add(touch);
    }
  } catch (...) {
    outcome.fault = std::current_exception();
    next = clusters;
  }
  return outcome;
}

}  // namespace

std::vector<Touch> run(const Launch& launch) {
  static const U64 cores = std::max(1U, std::thread::hardware_concurrency());
  const bool is_counted = is_reporting();
  GlobalRaces::Ledger ledger;
  std::atomic<U64> next_cluster = 0;
  std::vector<Outcome> outcomes(std::min(cores, count_clusters(launch)));
  {
    std::vector<std::jthread> workers;
    workers.reserve(outcomes.size());
    for (Outcome& outcome : std::span(outcomes).subspan(1)) {
      workers.emplace_back([&] { outcome = run_clusters(launch, is_counted, ledger, next_cluster); });
    }
    outcomes[0] = run_clusters(launch, is_counted, ledger, next_cluster);
  }
  // A worker that did not fault stopped past the last cluster.
  const Outcome& first = *std::ranges::min_element(outcomes, {}, &Outcome::last_cluster);
  if (first.fault) std::rethrow_exception(first.fault);
  if (is_counted) {
    Counts counts(launch.kernel);
    for (const Outcome& outcome : outcomes) {
      for (const Counts& more : outcome.counts) counts += more;
    }
    report_launch(launch, counts);
  }
  Touches touches;
  for (const Outcome& outcome : outcomes) {
    for (const Touch& touch : outcome.touches.all()) touches.add(touch);
  }
  return touches.all();
}

}  // namespace ptxsim
