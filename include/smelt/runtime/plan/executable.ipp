// Loads and runs an executable.
#pragma once

#include <unordered_set>

#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/core/small_array.hpp"
#include "smelt/runtime/plan/executable.hpp"
#include "smelt/runtime/plan/setup.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

SMELT_INLINE Functions functions_of(const core::Vector<schedule::Lowered>& kernels) {
  Functions functions;
  for (const schedule::Lowered& kernel : kernels) {
    for (const schedule::Launch& launch : kernel.launches) functions.push_back(&launch.function);
  }
  return functions;
}

SMELT_INLINE void Executable::load(const core::Vector<schedule::Lowered>& kernels, const target::Target& target) {
  std::unordered_set<std::uint64_t> held;
  for (const std::shared_ptr<Code>& code : load_code(functions_of(kernels), device_, target)) {
    code_of_.push_back(code.get());
    if (held.insert(code->id).second) codes_.push_back(code);
  }
  prepare(commands_.setup);
  prepare(commands_.steps);
}

SMELT_INLINE void Executable::prepare(const core::Vector<Step>& steps) const {
  for (const Step& step : steps) {
    if (step.function >= 0) backend_.prepare(code_of(step).module.entry, step.grid);
    prepare(step.body);
  }
}

SMELT_INLINE Executable::Executable(Device device, const target::Target& target,
                                    const core::Vector<schedule::Lowered>& kernels, Commands commands,
                                    std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs)
    : device_(device),
      backend_(backend::backend_of(device)),
      commands_(std::move(commands)),
      kept_(commands_.kept_count) {
  load(kernels, target);
  Setup setup(*this, supplied, inputs);
  setup.provide();
  commands_.setup = {};
  pins_ = setup.pin(commands_.used);
  for (const int buffer : commands_.used) {
    if (commands_.places[buffer].kind == Place::Kind::supplied) used_arguments_.push_back(buffer);
  }
  launches_ = count_launches(commands_.steps);
  if (can_replay() && launches_ >= Replay::fewest_launches) replay_ = std::make_unique<Replay>(backend_, launches_);
}

SMELT_INLINE std::int64_t Executable::count_launches(const core::Vector<Step>& steps) const {
  std::int64_t count = 0;
  for (const Step& step : steps)
    count += step.loop >= 0 ? commands_.loops[step.loop].steps * count_launches(step.body) : 1;
  return count;
}

SMELT_INLINE core::Vector<Holding> Executable::holdings() const {
  const auto address = [](const void* pointer) { return std::uint64_t{reinterpret_cast<std::uintptr_t>(pointer)}; };
  const std::size_t own =
      sizeof *this + commands_.steps.size() * sizeof(Step) + commands_.places.size() * sizeof(Place);
  core::Vector<Holding> all{{address(this), static_cast<std::int64_t>(own)}};
  for (const auto& code : codes_) all.push_back({code->id, code->bytes});
  for (const auto& buffer : kept_) {
    if (buffer == nullptr || buffer->block() == nullptr) continue;
    all.push_back({address(buffer.get()), static_cast<std::int64_t>(buffer->block()->bytes)});
  }
  return all;
}

SMELT_INLINE std::byte* Executable::address_of(int buffer, const Frame& frame) const {
  const auto [kind, position, tile_bytes] = commands_.places[buffer];
  if (kind == Place::Kind::supplied) return frame.supplied[position];
  if (kind == Place::Kind::kept) return kept_[position]->data();
  if (kind == Place::Kind::guarded) return (*frame.guarded)[position].data();
  if (kind == Place::Kind::fault_flag) return reinterpret_cast<std::byte*>(frame.fault_flags) + position;
  // The kernels add the tile's offset, so every tile lands in the same memory.
  if (kind == Place::Kind::tile)
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::intptr_t>(frame.scratch) + position -
                                        frame.tile * tile_bytes);
  return kind == Place::Kind::moving ? frame.moving[position] : frame.workspace + position;
}

SMELT_INLINE void Executable::pass_arguments(const Step& step, const Frame& frame,
                                             std::span<std::uint64_t> arguments) const {
  std::size_t count = 0;
  for (const int buffer : step.buffers)
    arguments[count++] = reinterpret_cast<std::uintptr_t>(address_of(buffer, frame));
  const auto pass = [&](core::Number number) {
    const bool is_single = step.scalar_types[count - step.buffers.size()] == DType::f32;
    arguments[count++] = is_single ? std::bit_cast<std::uint32_t>(static_cast<float>(number.real)) : number.bits();
  };
  const int first_step_scalar = commands_.loops.empty() ? INT32_MAX : commands_.loops[0].step_scalar;
  for (const int scalar : step.scalars)
    pass(scalar < first_step_scalar ? frame.scalars[scalar] : frame.step_numbers[scalar - first_step_scalar]);
  for (const core::Number size : step.sizes) pass(size);
}

SMELT_INLINE void Executable::launch(const Step& step, const Frame& frame) const {
  if (step.loop >= 0) return repeat(step, frame);
  if (frame.interceptor != nullptr) return (*frame.interceptor)(step, frame);
  if (step.host_call >= 0) return call_host(commands_.host_calls[step.host_call], frame);
  if (frame.visitor == nullptr) counters.kernels_launched.fetch_add(1, std::memory_order_relaxed);
  if (!step.body.empty()) return launch_chain(step, frame);
  core::SmallArray<std::uint64_t> arguments(step.buffers.size() + step.scalar_types.size());
  pass_arguments(step, frame, arguments.span());
  if (frame.visitor != nullptr) return (*frame.visitor)(code_of(step).module.entry, step.grid, arguments.span());
  backend_.launch(code_of(step).module.entry, step.grid, arguments.span(), frame.stream);
  if (step.grid.may_fault && device_.is_cpu()) report_faults(frame);
}

/// On a GPU, it waits.
SMELT_INLINE void Executable::report_faults(const Frame& frame) const {
  if (commands_.suspects == nullptr) return;
  core::Array on_device;
  on_device.data = reinterpret_cast<std::byte*>(frame.fault_flags);
  std::uint64_t flags = 0;
  backend_.inspect(&flags, on_device, sizeof flags);
  commands_.suspects->report(flags);
}

SMELT_INLINE void Executable::launch_chain(const Step& chain, const Frame& frame) const {
  backend::cpu::share_out(chain.grid, [&](std::int64_t first, std::int64_t end, std::byte* scratch) {
    Frame own = frame;
    own.scratch = scratch;
    for (own.tile = first; own.tile < end; ++own.tile) {
      for (const Step& link : chain.body) {
        core::SmallArray<std::uint64_t> arguments(link.buffers.size() + link.scalar_types.size());
        pass_arguments(link, own, arguments.span());
        const std::int64_t tasks = link.grid.tasks / chain.grid.tasks;
        backend::cpu::run_tasks(code_of(link).module.entry, arguments.span(), own.tile * tasks, (own.tile + 1) * tasks,
                                scratch + chain.tile_bytes);
      }
    }
  });
  if (chain.grid.may_fault) report_faults(frame);
}

SMELT_INLINE void Executable::call_host(const fuse::HostCall& call, const Frame& frame) const {
  // Other processes would take what a failed run sends for good data.
  report_faults(frame);
  const auto on_device = [&](const fuse::Parameter& parameter) {
    core::Array array;
    array.data = address_of(parameter.buffer, frame);
    return array;
  };
  const std::size_t bytes = bytes_of(call.message);
  const core::Buffer staged(Device::cpu(), device_.is_cpu() ? 0 : bytes);
  std::byte* const message = device_.is_cpu() ? address_of(call.message.buffer, frame) : staged.data();
  std::byte* next = message;
  for (const fuse::Parameter& part : call.parts) {
    backend_.inspect(next, on_device(part), bytes_of(part));
    next += bytes_of(part);
  }
  call.function({message, bytes}, call.message.dtype, frame.scalars[call.context_scalar].integer);
  if (!device_.is_cpu()) backend_.upload(on_device(call.message), message, bytes);
}

SMELT_INLINE void Executable::repeat(const Step& step, const Frame& frame) const {
  const fuse::Repetition& loop = commands_.loops[step.loop];
  for (std::int64_t taken = 0; taken < loop.steps; ++taken) {
    const std::int64_t number = loop.is_reversed ? loop.steps - 1 - taken : taken;
    frame.step_numbers[step.loop] = {0, number};
    for (const auto& [buffer, even, odd, start, stride] : loop.moving) {
      std::byte* const base = address_of((number % 2 == 0 ? even : odd).buffer, frame);
      frame.moving[commands_.places[buffer].position] = base + (start + number * stride);
    }
    for (const Step& inner : step.body) launch(inner, frame);
  }
}

SMELT_INLINE void Executable::launch_all(Frame frame) const {
  core::SmallArray<core::Number> step_numbers(commands_.loops.size());
  core::SmallArray<std::byte*> moving(commands_.moving_count);
  frame.step_numbers = step_numbers.span().data();
  frame.moving = moving.span().data();
  core::FaultFlags flags;
  if (device_.is_cpu()) frame.fault_flags = &flags;
  for (const Step& step : commands_.steps) launch(step, frame);
}

/// Adds what the executable itself holds to `uses`.
SMELT_INLINE void Executable::submit(std::span<const backend::Use> uses, const backend::SeparateBuffers& guarded,
                                     std::size_t workspace_bytes, core::FunctionRef<void(backend::Queue)> work) const {
  if (device_.is_cpu()) return backend_.submit_run({}, workspace_bytes, work);
  core::SmallArray<backend::Use> all(uses.size() + kept_.size() + codes_.size() + commands_.guarded_bytes.size());
  std::size_t count = 0;
  for (const backend::Use& use : uses) all[count++] = use;
  for (const auto& buffer : kept_) {
    if (buffer != nullptr) all[count++] = {buffer->block(), false};
  }
  for (const auto& code : codes_) all[count++] = {&code->uses, false};
  for (std::size_t i = 0; i < commands_.guarded_bytes.size(); ++i) all[count++] = {guarded[i].block(), true};
  backend_.submit_run(all.span().first(count), workspace_bytes, work);
}

SMELT_INLINE void Executable::launch_or_replay(const backend::Queue& queue, const Frame& frame) const {
  const auto launches = [&](backend::LaunchVisitor visitor) {
    Frame visited = frame;
    visited.visitor = &visitor;
    launch_all(visited);
  };
  if (replay_ != nullptr && !queue.is_captured && replay_->launch({queue, frame.supplied, frame.scalars}, launches)) {
    counters.kernels_launched.fetch_add(launches_, std::memory_order_relaxed);
    return;
  }
  launch_all(frame);
}

SMELT_INLINE void Executable::run(std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
                                  std::span<const backend::Use> uses, std::byte* workspace,
                                  const backend::Flow& flow) const {
  if (!commands_.host_calls.empty()) {
    backend_.refuse_capture("exchange values through the host");
    for (const core::Array* input : flow.inputs) core::report_doubts(*input);
  }
  const backend::SeparateBuffers guarded(backend_, commands_.guarded_bytes);
  submit(uses, guarded, workspace == nullptr ? commands_.workspace_bytes : 0, [&](backend::Queue queue) {
    if (workspace != nullptr) queue.workspace = workspace;
    const auto launch_with = [&](core::FaultFlags* flags) {
      launch_or_replay(queue, {.supplied = supplied,
                               .scalars = scalars,
                               .stream = queue.stream,
                               .workspace = queue.workspace,
                               .fault_flags = flags,
                               .guarded = &guarded});
    };
    if (device_.is_cpu()) return launch_with(nullptr);
    backend::run_in_doubt(flow, !queue.is_captured, [&]() -> std::shared_ptr<backend::Verdict> {
      if (commands_.suspects == nullptr) {
        launch_with(nullptr);
        return nullptr;
      }
      // In the workspace, the flags have the same address whenever a replayed graph's other buffers do.
      auto* const flags = reinterpret_cast<core::FaultFlags*>(queue.workspace + commands_.fault_flags_start);
      return backend_.run_checked(queue, flags, commands_.suspects, launch_with);
    });
  });
}

}  // namespace smelt::runtime
