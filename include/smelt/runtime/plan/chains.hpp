// Joins the launches of a chain into one step, in which a thread takes each tile through all of them.
//
//   conv, pack, pool      =>      pack, for each tile { conv, pool }
#pragma once

#include <algorithm>

#include "smelt/runtime/plan/commands.hpp"

namespace smelt::runtime {

/// Whether so many threads should each take whole tiles through the last launches of both. If not, the two run one
/// after the other, with all their tiles in memory.
inline bool runs_by_tiles(const schedule::Lowered& producer, const schedule::Lowered& consumer, int threads) {
  const bool keeps_threads_busy = 4 * core::round_up(producer.tiles, threads) <= 5 * producer.tiles;
  if (producer.passed < 0 || !keeps_threads_busy) return false;
  for (const schedule::Launch& launch : std::span(consumer.launches).first(consumer.launches.size() - 1)) {
    for (const int parameter : launch.parameters) {
      if (consumer.parameters[parameter].buffer == producer.parameters[producer.passed].buffer) return false;
    }
  }
  return true;
}

/// `chain` is the producer's last launch, or the chain that ends with it.
inline void extend_chain(Commands& commands, Step& chain, const schedule::Lowered& producer, Step consumer) {
  const auto add_link = [&](Step link) {
    chain.grid.work += link.grid.work;
    chain.grid.may_fault |= link.grid.may_fault;
    chain.enclose(std::move(link));
  };
  if (!chain.is_chain()) add_link(std::exchange(chain, {.grid = {.tasks = producer.tiles}}));
  add_link(std::move(consumer));
  const fuse::Parameter& passed = producer.parameters[producer.passed];
  commands.places[passed.buffer] = {Place::Kind::tile, chain.tile_bytes, bytes_of(passed) / producer.tiles};
  chain.tile_bytes += commands.places[passed.buffer].tile_bytes;
  for (const Step& link : chain.body) {
    chain.grid.scratch_bytes = std::max(chain.grid.scratch_bytes, chain.tile_bytes + link.grid.scratch_bytes);
  }
}

/// A consumer's other launches, which pack its operands, go before the chain.
inline void join_chains(Commands& commands, const core::Vector<schedule::Lowered>& kernels, int threads) {
  core::Vector<Step>& steps = commands.steps;
  core::Vector<Step> listed = std::exchange(steps, {});
  const schedule::Lowered* producer = nullptr;
  for (Step* next = listed.begin(); next != listed.end();) {
    const int kernel = next->kernel;
    const std::size_t first = steps.size();
    while (next != listed.end() && next->kernel == kernel) steps.push_back(std::move(*next++));
    if (producer != nullptr && runs_by_tiles(*producer, kernels[kernel], threads)) {
      Step consumer = std::move(steps.back());
      steps.pop_back();
      std::rotate(steps.begin() + first - 1, steps.begin() + first, steps.end());
      extend_chain(commands, steps.back(), *producer, std::move(consumer));
    }
    producer = &kernels[kernel];
  }
}

}  // namespace smelt::runtime
