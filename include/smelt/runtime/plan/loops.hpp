// Nests the steps of each loop's body under one step, and hoists those that would do the same each time.
//
//   pack a weight, multiply a slice      =>      pack a weight, repeat { multiply a slice }
#pragma once

#include <algorithm>
#include <unordered_set>

#include "smelt/runtime/plan/commands.hpp"

namespace smelt::runtime {

/// For each of `body`, whether it may do something else in each step of a loop.
inline core::Vector<bool> find_repeating(const fuse::Repetition& loop, std::span<const Step> body) {
  std::unordered_set<std::uint64_t> changing;
  for (const fuse::MovingBuffer& moving : loop.moving) changing.insert(moving.buffer);
  const auto varies = [&](const Step& step) {
    return step.host_call >= 0 || std::ranges::count(step.scalars, loop.step_scalar) > 0 ||
           std::ranges::any_of(step.buffers, [&](int buffer) { return changing.contains(buffer); });
  };
  core::Vector<bool> repeats(body.size(), false);
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (repeats[i] || !varies(body[i])) continue;
      repeats[i] = has_grown = true;
      for (const int buffer : body[i].written) changing.insert(buffer);
    }
  }
  return repeats;
}

/// Makes the steps from `first` on into a loop, and the invariant ones before it.
inline void close_loop(Commands& commands, int loop, std::size_t first) {
  core::Vector<Step>& steps = commands.steps;
  const core::Vector<bool> repeats = find_repeating(commands.loops[loop], std::span(steps).subspan(first));
  Step whole{.loop = loop};
  std::size_t end = first;
  for (std::size_t i = first; i < steps.size(); ++i) {
    repeats[i - first] ? whole.enclose(std::move(steps[i])) : std::swap(steps[end++], steps[i]);
  }
  std::unordered_set<std::uint64_t> written;
  for (const int buffer : whole.written) written.insert(buffer);
  for (const fuse::MovingBuffer& moving : commands.loops[loop].moving) {
    for (const int buffer : {moving.even.buffer, moving.odd.buffer}) {
      whole.buffers.push_back(buffer);
      if (written.contains(moving.buffer)) whole.written.push_back(buffer);
    }
  }
  steps.resize(end);
  steps.push_back(std::move(whole));
}

inline void nest_loops(Commands& commands, int kernels) {
  const core::Vector<fuse::Repetition>& loops = commands.loops;
  if (loops.empty()) return;
  core::Vector<Step> listed = std::exchange(commands.steps, {});
  Step* next = listed.begin();
  core::Vector<std::pair<int, std::size_t>> open;  // loops, each with its first step
  int next_loop = 0;
  for (int kernel = 0; kernel < kernels; ++kernel) {
    while (next_loop < std::ssize(loops) && loops[next_loop].first_kernel == kernel) {
      open.emplace_back(next_loop++, commands.steps.size());
    }
    while (next != listed.end() && next->kernel == kernel) commands.steps.push_back(std::move(*next++));
    for (; !open.empty() && loops[open.back().first].end_kernel == kernel + 1; open.pop_back()) {
      close_loop(commands, open.back().first, open.back().second);
    }
  }
}

}  // namespace smelt::runtime
