#pragma once

#include "smelt/backend/devices.hpp"
#include "smelt/core/small_array.hpp"
#include "smelt/fuse/memory_plan.hpp"
#include "smelt/runtime/executable.hpp"
#include "smelt/runtime/kernel_cache.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

SMELT_INLINE Executable::Executable(Device device, const std::vector<schedule::Lowered>& kernels,
                                    std::span<std::byte* const> supplied)
    : device_(device), backend_(backend::backend_of(device)) {
  int buffer_count = static_cast<int>(supplied.size());
  for (const schedule::Lowered& kernel : kernels) {
    for (const fuse::Parameter& parameter : kernel.parameters) {
      buffer_count = std::max(buffer_count, parameter.buffer + 1);
    }
  }
  places_.resize(buffer_count);
  for (int buffer = 0; buffer < std::ssize(supplied); ++buffer) places_[buffer] = {Place::Kind::supplied, buffer};

  std::vector<std::int64_t> bytes(buffer_count);
  for (const schedule::Lowered& kernel : kernels) {
    std::vector<int> buffers;
    for (const fuse::Parameter& parameter : kernel.parameters) {
      const int buffer = parameter.buffer >= 0 ? parameter.buffer : buffer_count++;
      buffers.push_back(buffer);
      places_.resize(buffer_count);
      bytes.resize(buffer_count);
      bytes[buffer] = (parameter.offsets.high + 1) * size_of(parameter.dtype);
      if (places_[buffer].kind != Place::Kind::unplaced || !parameter.is_constant) continue;
      places_[buffer] = {Place::Kind::kept, std::ssize(kept_)};
      kept_.push_back(std::make_unique<core::Buffer>(device, bytes[buffer]));
    }
    for (const schedule::Launch& scheduled : kernel.launches) {
      Step step = load(scheduled);
      for (const int parameter : scheduled.parameters) step.buffers.push_back(buffers[parameter]);
      if (scheduled.is_setup) {
        launch(step, supplied, {}, nullptr, nullptr);
      } else {
        steps_.push_back(std::move(step));
      }
    }
  }
  // A run may be on any stream, and must find the constants ready.
  if (!kept_.empty()) backend_.synchronize(nullptr);
  place_temporaries(bytes);
}

SMELT_INLINE Executable::Step Executable::load(const schedule::Launch& launch) const {
  const schedule::Function& function = launch.function;
  backend::Grid grid{.tasks = function.tasks, .threads = function.threads, .work = launch.work};
  for (const schedule::Memory& memory : function.memories) grid.scratch_bytes += scratch_bytes(memory);
  return {entry_for(function, device_), grid, {}, launch.scalars, function.scalars};
}

SMELT_INLINE void Executable::place_temporaries(const std::vector<std::int64_t>& bytes) {
  std::vector<int> last_use(places_.size(), -1);
  for (int step = 0; step < std::ssize(steps_); ++step) {
    for (const int buffer : steps_[step].buffers) last_use[buffer] = step;
  }
  std::vector<fuse::Lifetime> lifetimes;
  for (int step = 0; step < std::ssize(steps_); ++step) {
    for (const int buffer : steps_[step].buffers) {
      if (places_[buffer].kind != Place::Kind::unplaced) continue;
      places_[buffer] = {Place::Kind::workspace, std::ssize(lifetimes)};
      lifetimes.push_back({bytes[buffer], step, last_use[buffer]});
    }
  }
  const fuse::MemoryPlan plan = fuse::plan_memory(lifetimes);
  workspace_bytes_ = plan.bytes;
  for (std::size_t buffer = 0; buffer < places_.size(); ++buffer) {
    Place& place = places_[buffer];
    if (place.kind == Place::Kind::workspace) place.position = plan.offsets[place.position];
    if (place.kind == Place::Kind::kept && last_use[buffer] < 0) kept_[place.position].reset();
  }
}

SMELT_INLINE void Executable::launch(const Step& step, std::span<std::byte* const> supplied,
                                     std::span<const core::Number> scalars, Stream stream, std::byte* workspace) const {
  core::SmallArray<std::uint64_t> arguments(step.buffers.size() + step.scalars.size());
  std::size_t count = 0;
  for (const int buffer : step.buffers) {
    const auto [kind, position] = places_[buffer];
    const std::byte* data = kind == Place::Kind::supplied ? supplied[position]
                            : kind == Place::Kind::kept   ? kept_[position]->data()
                                                          : workspace + position;
    arguments[count++] = reinterpret_cast<std::uintptr_t>(data);
  }
  for (std::size_t i = 0; i < step.scalars.size(); ++i) {
    const core::Number number = scalars[step.scalars[i]];
    const bool is_single = step.scalar_types[i] == DType::f32;
    arguments[count++] = is_single ? std::bit_cast<std::uint32_t>(static_cast<float>(number.real)) : number.bits();
  }
  backend_.launch(step.entry, step.grid, arguments.span(), stream);
  counters.kernels_launched.fetch_add(1, std::memory_order_relaxed);
}

SMELT_INLINE void Executable::run(std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
                                  Stream stream, std::byte* workspace) const {
  const backend::MemoryPool::Lease borrowed(backend_.pool(), workspace == nullptr ? workspace_bytes_ : 0, stream);
  for (const Step& step : steps_) {
    launch(step, supplied, scalars, stream, workspace != nullptr ? workspace : borrowed.data());
  }
}

}  // namespace smelt::runtime
