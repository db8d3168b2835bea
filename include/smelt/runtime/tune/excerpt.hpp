// A part of a kernel, to time where the whole would take too long.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "smelt/fuse/contraction.hpp"
#include "smelt/fuse/family.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

/// The terms that a kernel folds, in its longest stage.
inline double terms_of(const fuse::Kernel& kernel) {
  std::int64_t longest = 1;
  for (const fuse::Stage& stage : kernel.stages) longest = std::max(longest, volume(stage.tile) * volume(stage.axes));
  return static_cast<double>(volume(kernel.tiles) * volume(kernel.outer)) * static_cast<double>(longest);
}

/// Whether those terms are the multiply-adds of tiles, which are far cheaper than other terms.
inline bool multiplies_tiles(const fuse::Kernel& kernel) {
  return kernel.family == fuse::Family::contraction || kernel.family == fuse::Family::nested;
}

/// Whether a run takes a few milliseconds at most, and so does filling and comparing its memory.
inline bool is_brief(const fuse::Kernel& kernel, const target::Target& target) {
  const bool is_contraction = multiplies_tiles(kernel);
  const double terms_a_processor = target.is_gpu ? 1 << 28 : (is_contraction ? 1 << 21 : 1 << 17) * target.vector_bytes;
  const std::int64_t most_bytes = target.is_gpu ? 256 << 20 : 32 << 20;
  std::int64_t bytes = 0;
  for (const fuse::Parameter& parameter : kernel.parameters)
    bytes += parameter.offsets.size() * size_of(parameter.dtype);
  // An output is copied to the host as well.
  bytes += 2 * kernel.result().offsets.size() * size_of(kernel.result().dtype);
  return bytes <= most_bytes && terms_of(kernel) <= terms_a_processor * target.processors;
}

/// A chain's tiles, or else the outer axis that is slowest in the main input, which is the batch where there is one.
inline graph::Variable* axis_to_halve(fuse::Kernel& kernel) {
  constexpr std::int64_t fewest_results = 1 << 9;
  for (graph::Variable& tile : kernel.tiles) {
    if (tile.extent > 1) return &tile;
  }
  const fuse::Term* source = kernel.largest_load(kernel.needed_by(kernel.stages[0]));
  if (source == nullptr || volume(kernel.outer) < 2 * fewest_results) return nullptr;
  const auto step = [&](graph::Variable axis) { return std::abs(fuse::first_step(source->index, axis)); };
  graph::Variable* slowest = kernel.outer.begin();
  for (graph::Variable& axis : kernel.outer) slowest = step(axis) > step(*slowest) ? &axis : slowest;
  return step(*slowest) == 0 ? nullptr : slowest;
}

inline bool halve(fuse::Kernel& kernel) {
  graph::Variable* const axis = axis_to_halve(kernel);
  if (axis == nullptr) return false;
  const graph::Variable half = kernel.new_variable(core::ceil_div(axis->extent, 2));
  kernel.substitute({std::exchange(*axis, half), half});

  core::Vector<std::int64_t> highest(kernel.parameters.size(), 0);
  const auto reach = [&](int position, const graph::Index& index) {
    highest[position] = std::max(highest[position], index.range().high);
  };
  for (const fuse::Store& store : kernel.stages.back().stores) reach(store.parameter, store.offset);
  for (const fuse::Term& term : kernel.terms) {
    if (term.reads_memory()) reach(term.parameter, term.index);
  }
  for (std::size_t position = 0; position < highest.size(); ++position) {
    kernel.parameters[position].offsets.high = std::min(kernel.parameters[position].offsets.high, highest[position]);
  }
  return true;
}

/// Empty if no brief part of it is the same kind of work.
inline std::optional<fuse::Kernel> brief_excerpt(const fuse::Kernel& kernel, const target::Target& target) {
  fuse::Kernel part = kernel;
  while (!is_brief(part, target)) {
    if (!halve(part)) return std::nullopt;
    core::erase_if(part.outer, [](graph::Variable axis) { return axis.extent == 1; });
  }
  if (kernel.family != fuse::Family::contraction) return part;
  part.contraction = fuse::find_contraction(part);
  const bool is_alike = part.contraction && part.contraction->a == kernel.contraction->a &&
                        schedule::uses_tensor_cores(part, target) == schedule::uses_tensor_cores(kernel, target);
  return is_alike ? std::optional(std::move(part)) : std::nullopt;
}

}  // namespace smelt::runtime
