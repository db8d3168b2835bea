#pragma once

#include <algorithm>

#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/core/small_array.hpp"
#include "smelt/fuse/memory_plan.hpp"
#include "smelt/runtime/executable.hpp"
#include "smelt/runtime/setup.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

inline std::int64_t bytes_of(const fuse::Parameter& parameter) {
  return (parameter.offsets.high + 1) * size_of(parameter.dtype);
}

SMELT_INLINE Functions functions_of(const core::Vector<schedule::Lowered>& kernels) {
  Functions functions;
  for (const schedule::Lowered& kernel : kernels) {
    for (const schedule::Launch& launch : kernel.launches) functions.push_back(&launch.function);
  }
  return functions;
}

/// When each buffer is first and last used, on a clock that passes through a loop's body once.
struct Executable::Uses {
  explicit Uses(std::size_t buffers) : first(buffers, -1), last(buffers, -1) {}

  void note(int buffer) {
    if (first[buffer] < 0) {
      first[buffer] = now;
      order.push_back(buffer);
    }
    last[buffer] = now;
  }

  core::Vector<int> first;
  core::Vector<int> last;
  core::Vector<int> order;  // of first use
  int now = 0;
};

SMELT_INLINE Executable::Executable(Device device, const schedule::Target& target,
                                    const core::Vector<schedule::Lowered>& kernels,
                                    std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs,
                                    core::Vector<fuse::Repetition> loops, core::Vector<fuse::HostCall> host_calls)
    : device_(device),
      backend_(backend::backend_of(device)),
      loops_(std::move(loops)),
      host_calls_(std::move(host_calls)) {
  int buffer_count = static_cast<int>(supplied.size());
  for (const schedule::Lowered& kernel : kernels) {
    for (const fuse::Parameter& parameter : kernel.parameters) {
      buffer_count = std::max(buffer_count, parameter.buffer + 1);
    }
  }
  for (const fuse::HostCall& call : host_calls_) buffer_count = std::max(buffer_count, call.message.buffer + 1);
  places_.resize(buffer_count);
  for (int buffer = 0; buffer < std::ssize(supplied); ++buffer) places_[buffer] = {Place::Kind::supplied, buffer};

  std::vector<std::int64_t> bytes(buffer_count);
  for (const fuse::Repetition& loop : loops_) {
    for (const fuse::MovingBuffer& moving : loop.moving) {
      place(moving.even, moving.even.buffer, bytes);
      place(moving.odd, moving.odd.buffer, bytes);
      place({}, moving.buffer, bytes);
      places_[moving.buffer] = {Place::Kind::moving, moving_count_++};
    }
  }

  const core::Vector<std::shared_ptr<Code>> codes = load_code(functions_of(kernels), device, target);
  const std::shared_ptr<Code>* code = codes.begin();
  Setup setup(*this, supplied, inputs);
  core::Vector<std::pair<int, std::size_t>> open_loops;  // each with its first step
  int next_loop = 0;
  int next_call = 0;
  const schedule::Lowered* previous = nullptr;
  for (int position = 0; position < std::ssize(kernels); ++position) {
    while (next_loop < std::ssize(loops_) && loops_[next_loop].first_kernel == position) {
      open_loops.emplace_back(next_loop++, steps_.size());
    }
    core::Vector<int> buffers;
    for (const fuse::Parameter& parameter : kernels[position].parameters) {
      buffers.push_back(parameter.buffer >= 0 ? parameter.buffer : static_cast<int>(places_.size()));
      place(parameter, buffers.back(), bytes);
    }
    const std::size_t first_step = steps_.size();
    for (const schedule::Launch& scheduled : kernels[position].launches) {
      (scheduled.is_setup ? setup.steps : steps_).push_back(make_step(scheduled, *code++, buffers));
    }
    if (steps_.size() > first_step) {
      const schedule::Lowered* producer = std::exchange(previous, &kernels[position]);
      if (producer != nullptr && runs_by_tiles(*producer, *previous, backend_.description().processors))
        join_chain(first_step, *producer);
    }
    if (next_call < std::ssize(host_calls_) && host_calls_[next_call].after_kernel == position) {
      add_host_call(next_call++, bytes);
    }
    for (; !open_loops.empty() && loops_[open_loops.back().first].end_kernel == position + 1; open_loops.pop_back()) {
      close_loop(open_loops.back().first, open_loops.back().second);
    }
  }
  Uses uses(places_.size());
  find_uses(steps_, uses);
  place_temporaries(bytes, uses);
  setup.provide(uses.order, bytes);
  pins_ = setup.pin(uses.order);
}

SMELT_INLINE core::Vector<Holding> Executable::holdings() const {
  const auto address = [](const void* pointer) { return std::uint64_t{reinterpret_cast<std::uintptr_t>(pointer)}; };
  const std::size_t own = sizeof *this + steps_.size() * sizeof(Step) + places_.size() * sizeof(Place);
  core::Vector<Holding> all{{address(this), static_cast<std::int64_t>(own)}};
  for (const auto& code : codes_) all.push_back({code->id, code->bytes});
  for (const auto& buffer : kept_) {
    if (buffer == nullptr || buffer->block() == nullptr) continue;
    all.push_back({address(buffer.get()), static_cast<std::int64_t>(buffer->block()->bytes)});
  }
  return all;
}

/// Notes a buffer's size, and whether it is to hold a constant.
SMELT_INLINE void Executable::place(const fuse::Parameter& parameter, int buffer, std::vector<std::int64_t>& bytes) {
  places_.resize(std::max<std::size_t>(places_.size(), buffer + 1));
  bytes.resize(places_.size());
  if (places_[buffer].kind != Place::Kind::kept) bytes[buffer] = bytes_of(parameter);
  // A tuning trial, which runs on made-up values, supplies a flag of its own.
  if (!parameter.fault_of.empty() && places_[buffer].kind == Place::Kind::unplaced) {
    places_[buffer] = {Place::Kind::fault_flag, backend::fault_number(parameter.fault_of)};
  }
  if (places_[buffer].kind != Place::Kind::unplaced || !parameter.is_constant) return;
  places_[buffer] = {Place::Kind::kept, std::ssize(kept_)};
  kept_.emplace_back();
}

SMELT_INLINE Executable::Step Executable::make_step(const schedule::Launch& launch, const std::shared_ptr<Code>& code,
                                                    const core::Vector<int>& buffers) {
  core::erase(codes_, code);
  codes_.push_back(code);
  const schedule::Function& function = launch.function;
  const backend::Grid grid{
      function.tasks,  function.threads, function.scratch_bytes, launch.work, dynamic_shared_bytes(function),
      launch.may_fault};
  Step step{code.get(), grid, {}, launch.scalars, function.scalars, launch.sizes};
  backend_.prepare(code->module.entry, grid);
  for (const schedule::Memory& memory : function.memories) {
    if (memory.space != schedule::Space::argument) continue;
    step.buffers.push_back(buffers[launch.parameters[step.buffers.size()]]);
    if (memory.writable) step.written.push_back(step.buffers.back());
  }
  return step;
}

SMELT_INLINE void Executable::add_host_call(int number, std::vector<std::int64_t>& bytes) {
  const fuse::HostCall& call = host_calls_[number];
  place(call.message, call.message.buffer, bytes);
  Step step{.buffers = {call.message.buffer}, .written = {call.message.buffer}, .host_call = number};
  for (const fuse::Parameter& part : call.parts) step.buffers.push_back(part.buffer);
  steps_.push_back(std::move(step));
}

/// Adds the last step to the chain that ends before `first_step`. Those between, which repack its factors, go first.
SMELT_INLINE void Executable::join_chain(std::size_t first_step, const schedule::Lowered& producer) {
  std::rotate(steps_.begin() + first_step - 1, steps_.begin() + first_step, steps_.end() - 1);
  Step consumer = std::move(steps_.back());
  steps_.pop_back();
  Step& chain = steps_.back();
  const auto append = [&](Step link) {
    chain.grid.work += link.grid.work;
    chain.grid.may_fault = chain.grid.may_fault || link.grid.may_fault;
    chain.buffers.insert(chain.buffers.end(), link.buffers.begin(), link.buffers.end());
    chain.body.push_back(std::move(link));
  };
  if (chain.body.empty()) append(std::exchange(chain, {.grid = {.tasks = producer.tiles}}));
  append(std::move(consumer));
  const fuse::Parameter& passed = producer.parameters[producer.passed];
  places_[passed.buffer] = {Place::Kind::tile, chain.tile_bytes, bytes_of(passed) / producer.tiles};
  chain.tile_bytes += places_[passed.buffer].tile_bytes;
  for (const Step& link : chain.body) {
    chain.grid.scratch_bytes = std::max(chain.grid.scratch_bytes, chain.tile_bytes + link.grid.scratch_bytes);
  }
}

/// Makes the steps from `first_step` on into a loop. Those that would do the same each time, as repacking a weight
/// would, stay before it.
SMELT_INLINE void Executable::close_loop(int loop, std::size_t first_step) {
  const auto append = [](core::Vector<int>& all, const core::Vector<int>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  Step whole{.loop = loop};
  core::Vector<int> changing;
  for (const fuse::MovingBuffer& moving : loops_[loop].moving) {
    changing.push_back(moving.buffer);
    append(whole.buffers, {moving.even.buffer, moving.odd.buffer});
  }
  core::Vector<int> repeats(steps_.size(), 0);
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (std::size_t i = first_step; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const bool counts = std::count(step.scalars.begin(), step.scalars.end(), loops_[loop].step_slot) > 0;
      const auto changed =
          std::find_first_of(step.buffers.begin(), step.buffers.end(), changing.begin(), changing.end());
      if (repeats[i] != 0 || (!counts && step.host_call < 0 && changed == step.buffers.end())) continue;
      repeats[i] = 1;
      has_grown = true;
      append(changing, step.written);
    }
  }

  std::size_t end = first_step;
  for (std::size_t i = first_step; i < steps_.size(); ++i) {
    if (repeats[i] == 0) {
      std::swap(steps_[end++], steps_[i]);
      continue;
    }
    append(whole.buffers, steps_[i].buffers);
    append(whole.scalars, steps_[i].scalars);
    append(whole.written, steps_[i].written);
    whole.body.push_back(std::move(steps_[i]));
  }
  for (const fuse::MovingBuffer& moving : loops_[loop].moving) {
    if (std::count(whole.written.begin(), whole.written.end(), moving.buffer) == 0) continue;
    append(whole.written, {moving.even.buffer, moving.odd.buffer});
  }
  steps_.resize(end);
  steps_.push_back(std::move(whole));
}

SMELT_INLINE void Executable::find_uses(const core::Vector<Step>& steps, Uses& uses) const {
  for (const Step& step : steps) {
    const int start = ++uses.now;
    if (step.loop < 0) {
      for (const int buffer : step.buffers) uses.note(buffer);
      continue;
    }
    for (const fuse::MovingBuffer& moving : loops_[step.loop].moving) {
      uses.note(moving.even.buffer);
      uses.note(moving.odd.buffer);
    }
    find_uses(step.body, uses);
    // What the body finds in place, its next step must find too.
    for (const int buffer : step.buffers) {
      if (uses.first[buffer] <= start) uses.note(buffer);
    }
  }
}

SMELT_INLINE void Executable::place_temporaries(const std::vector<std::int64_t>& bytes, const Uses& uses) {
  core::Vector<fuse::Lifetime> lifetimes;
  for (const int buffer : uses.order) {
    if (places_[buffer].kind != Place::Kind::unplaced) continue;
    if (backend::guard() != backend::Guard::off) {
      places_[buffer] = {Place::Kind::guarded, std::ssize(guarded_bytes_)};
      guarded_bytes_.push_back(bytes[buffer]);
      continue;
    }
    places_[buffer] = {Place::Kind::workspace, std::ssize(lifetimes)};
    lifetimes.push_back({bytes[buffer], uses.first[buffer], uses.last[buffer]});
  }
  const fuse::MemoryPlan plan = fuse::plan_memory(lifetimes);
  workspace_bytes_ = plan.bytes;
  for (Place& place : places_) {
    if (place.kind == Place::Kind::workspace) place.position = plan.offsets[place.position];
  }
}

SMELT_INLINE std::byte* Executable::address_of(int buffer, const Frame& frame) const {
  const auto [kind, position, tile_bytes] = places_[buffer];
  if (kind == Place::Kind::supplied) return frame.supplied[position];
  if (kind == Place::Kind::kept) return kept_[position]->data();
  if (kind == Place::Kind::guarded) return (*frame.guarded)[position].data();
  if (kind == Place::Kind::fault_flag)
    return reinterpret_cast<std::byte*>((frame.fault_flags != nullptr ? frame.fault_flags : backend_.fault_flags()) +
                                        position);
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
  const int first_step_slot = loops_.empty() ? INT32_MAX : loops_[0].step_slot;
  for (const int slot : step.scalars)
    pass(slot < first_step_slot ? frame.scalars[slot] : frame.step_numbers[slot - first_step_slot]);
  for (const core::Number size : step.sizes) pass(size);
}

SMELT_INLINE void Executable::launch(const Step& step, const Frame& frame) const {
  if (step.loop >= 0) return repeat(step, frame);
  if (step.host_call >= 0) return call_host(host_calls_[step.host_call], frame);
  counters.kernels_launched.fetch_add(1, std::memory_order_relaxed);
  if (!step.body.empty()) return launch_chain(step, frame);
  core::SmallArray<std::uint64_t> arguments(step.buffers.size() + step.scalar_types.size());
  pass_arguments(step, frame, arguments.span());
  backend_.launch(step.code->module.entry, step.grid, arguments.span(), frame.stream);
}

SMELT_INLINE void Executable::launch_chain(const Step& chain, Frame frame) const {
  frame.fault_flags = backend_.fault_flags();
  backend::cpu::share_out(chain.grid, [&](std::int64_t first, std::int64_t end, std::byte* scratch) {
    Frame own = frame;
    own.scratch = scratch;
    for (own.tile = first; own.tile < end; ++own.tile) {
      for (const Step& link : chain.body) {
        core::SmallArray<std::uint64_t> arguments(link.buffers.size() + link.scalar_types.size());
        pass_arguments(link, own, arguments.span());
        const std::int64_t tasks = link.grid.tasks / chain.grid.tasks;
        backend::cpu::run_tasks(link.code->module.entry, arguments.span(), own.tile * tasks, (own.tile + 1) * tasks,
                                scratch + chain.tile_bytes);
      }
    }
  });
}

SMELT_INLINE void Executable::call_host(const fuse::HostCall& call, const Frame& frame) const {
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
    backend_.download(next, on_device(part), 0, bytes_of(part));
    next += bytes_of(part);
  }
  call.function({message, bytes}, call.message.dtype, frame.scalars[call.context_slot].integer);
  if (!device_.is_cpu()) backend_.upload(on_device(call.message), message, bytes);
}

SMELT_INLINE void Executable::repeat(const Step& step, const Frame& frame) const {
  const fuse::Repetition& loop = loops_[step.loop];
  for (std::int64_t taken = 0; taken < loop.steps; ++taken) {
    const std::int64_t number = loop.is_reversed ? loop.steps - 1 - taken : taken;
    frame.step_numbers[step.loop] = {0, number};
    for (const auto& [buffer, even, odd, start, stride] : loop.moving) {
      std::byte* const base = address_of((number % 2 == 0 ? even : odd).buffer, frame);
      frame.moving[places_[buffer].position] = base + (start + number * stride);
    }
    for (const Step& inner : step.body) launch(inner, frame);
  }
}

SMELT_INLINE void Executable::run(std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
                                  std::span<const backend::Use> uses, std::byte* workspace) const {
  if (!host_calls_.empty()) backend_.refuse_capture("exchange values through the host");
  const core::Buffer borrowed(backend_, workspace == nullptr ? workspace_bytes_ : 0);
  core::SmallArray<core::Number> step_numbers(loops_.size());
  core::SmallArray<std::byte*> moving(moving_count_);
  Frame frame{supplied,
              scalars,
              nullptr,
              workspace != nullptr ? workspace : borrowed.data(),
              step_numbers.span().data(),
              moving.span().data()};
  const backend::SeparateBuffers guarded(backend_, guarded_bytes_);
  frame.guarded = &guarded;
  const auto launch_all = [&](Stream stream) {
    frame.stream = stream;
    for (const Step& step : steps_) launch(step, frame);
  };
  if (device_.is_cpu()) return launch_all(nullptr);
  core::SmallArray<backend::Use> all(uses.size() + kept_.size() + codes_.size() + guarded_bytes_.size() + 1);
  std::size_t count = 0;
  for (const backend::Use& use : uses) all[count++] = use;
  for (const auto& buffer : kept_) all[count++] = {buffer != nullptr ? buffer->block() : nullptr, false};
  for (const auto& code : codes_) all[count++] = {&code->uses, false};
  for (std::size_t i = 0; i < guarded_bytes_.size(); ++i) all[count++] = {guarded[i].block(), true};
  all[count] = {borrowed.block(), true};
  backend_.submit(all.span(), launch_all);
}

}  // namespace smelt::runtime
