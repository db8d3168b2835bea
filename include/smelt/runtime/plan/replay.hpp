// The graphs that stand in for an executable's launches once it has run before.
//
// Launches of one graph never overlap, so each belongs to one stream. A run whose addresses have come before gets a
// graph of its own, and a caller who alternates among a few buffers soon updates nothing. Any other run takes over the
// stream's least recently used graph, and updates the nodes that differ.
#pragma once

#include <algorithm>

#include "smelt/backend/backend.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/core/number.hpp"
#include "smelt/core/settings.hpp"

namespace smelt::runtime {

class Replay {
 public:
  /// Two launches cost the host no more than a graph's launch and its updates.
  static constexpr std::int64_t fewest_launches = 3;
  /// In all of an executable's graphs, since each node takes the driver's memory.
  static constexpr std::int64_t most_nodes = 1 << 14;

  /// All that decides the launches' arguments, and where they go.
  struct Run {
    const backend::Queue& queue;
    std::span<std::byte* const> supplied;
    std::span<const core::Number> scalars;
  };

  Replay(backend::Backend& backend, std::int64_t launches)
      : backend_(backend), room_(std::min(most_graphs, most_nodes / launches)) {}

  /// False if the caller is to launch the kernels one by one. Threads may call it at once.
  bool launch(const Run& run, backend::Launches launches) {
    const std::lock_guard lock(mutex_);
    if (room_ == 0) return false;
    ++clock_;
    Instance* instance = nullptr;
    try {
      instance = instance_for(run, launches);
    } catch (const Error& error) {
      // The driver may lack the memory. Any other cause will stop the launches too.
      core::log(core::LogLevel::info, "launching a plan without a graph, after: {}", error.what());
      give_up();
    }
    if (instance == nullptr) return false;
    instance->last_use = clock_;
    instance->graph->launch(run.queue.stream);
    return true;
  }

 private:
  static constexpr std::int64_t most_graphs = 16;
  static constexpr std::size_t remembered_runs = 8;
  /// A graph that so many runs have passed over gives its place to a new one.
  static constexpr std::int64_t stale_after = 256;

  struct Instance {
    std::unique_ptr<backend::LaunchGraph> graph = nullptr;
    const void* stream = nullptr;
    std::byte* workspace = nullptr;
    core::Vector<std::byte*> supplied = {};
    core::Vector<core::Number> scalars = {};
    std::int64_t last_use = 0;

    bool has_addresses_of(const Run& run) const {
      return workspace == run.queue.workspace && std::equal(supplied.begin(), supplied.end(), run.supplied.begin());
    }

    bool has_scalars_of(const Run& run) const {
      return std::equal(scalars.begin(), scalars.end(), run.scalars.begin(),
                        [](core::Number a, core::Number b) { return a.bits() == b.bits(); });
    }

    void remember(const Run& run) {
      workspace = run.queue.workspace;
      std::copy(run.supplied.begin(), run.supplied.end(), supplied.begin());
      std::copy(run.scalars.begin(), run.scalars.end(), scalars.begin());
    }

    Instance* update(const Run& run, backend::Launches launches) {
      graph->update(launches);
      remember(run);
      return this;
    }
  };

  /// A run that found no graph with its addresses.
  struct Miss {
    const void* stream = nullptr;
    std::uint64_t addresses = 0;  // a hash
  };

  Instance* instance_for(const Run& run, backend::Launches launches) {
    Instance* oldest = nullptr;
    for (Instance& instance : instances_) {
      if (instance.stream != run.queue.identity) continue;
      if (instance.has_addresses_of(run))
        return instance.has_scalars_of(run) ? &instance : instance.update(run, launches);
      if (oldest == nullptr || instance.last_use < oldest->last_use) oldest = &instance;
    }
    Miss miss{run.queue.identity, reinterpret_cast<std::uintptr_t>(run.queue.workspace)};
    for (std::byte* address : run.supplied) {
      miss.addresses = miss.addresses * 0x9e3779b97f4a7c15 + reinterpret_cast<std::uintptr_t>(address);
    }
    const bool deserves_graph = std::any_of(std::begin(misses_), std::end(misses_), [&](const Miss& earlier) {
      return earlier.stream == miss.stream && (oldest == nullptr || earlier.addresses == miss.addresses);
    });
    misses_[miss_count_++ % remembered_runs] = miss;
    if (deserves_graph && make_room()) return add(run, launches);
    return oldest != nullptr ? oldest->update(run, launches) : nullptr;
  }

  bool make_room() {
    if (std::ssize(instances_) < room_) return true;
    Instance* const oldest = std::min_element(instances_.begin(), instances_.end(),
                                              [](const auto& a, const auto& b) { return a.last_use < b.last_use; });
    if (clock_ - oldest->last_use < stale_after) return false;
    instances_.erase(oldest);
    return true;
  }

  Instance* add(const Run& run, backend::Launches launches) {
    Instance instance{backend_.make_graph(launches), run.queue.identity};
    if (instance.graph == nullptr) {
      give_up();
      return nullptr;
    }
    instance.supplied.resize(run.supplied.size());
    instance.scalars.resize(run.scalars.size());
    instance.remember(run);
    return &instances_.emplace_back(std::move(instance));
  }

  void give_up() {
    instances_.clear();
    room_ = 0;
  }

  backend::Backend& backend_;
  core::Mutex mutex_;  // the driver's graphs have no lock of their own
  std::int64_t room_;
  core::Vector<Instance> instances_;
  Miss misses_[remembered_runs];
  std::size_t miss_count_ = 0;
  std::int64_t clock_ = 0;
};

}  // namespace smelt::runtime
