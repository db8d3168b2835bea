// Turns scheduled kernels into an executable's steps, and gives every buffer a place.
#pragma once

#include <algorithm>
#include <unordered_set>

#include "smelt/fuse/memory_plan.hpp"
#include "smelt/runtime/plan/executable.hpp"
#include "smelt/runtime/plan/setup.hpp"

namespace smelt::runtime {

class Executable::Builder {
 public:
  Builder(Executable& executable, std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs)
      : executable_(executable), setup_(executable, supplied, inputs) {
    for (int buffer = 0; buffer < std::ssize(supplied); ++buffer) places_.push_back({Place::Kind::supplied, buffer});
  }

  void build(const core::Vector<schedule::Lowered>& kernels, const target::Target& target) {
    place_program_buffers(kernels);
    add_steps(kernels, load_code(functions_of(kernels), executable_.device_, target));
    Uses uses(places_.size());
    find_uses(steps_, uses);
    place_temporaries(uses);
    setup_.provide(uses.order, bytes_);
    executable_.pins_ = setup_.pin(uses.order);
    for (const int buffer : uses.order) {
      if (places_[buffer].kind == Place::Kind::supplied) executable_.used_arguments_.push_back(buffer);
    }
  }

 private:
  /// When each buffer is first and last used, on a clock that passes through a loop's body once.
  struct Uses {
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

  static void append(core::Vector<int>& all, const core::Vector<int>& more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  /// Notes a buffer's size, and whether it is to hold a constant.
  void place(const fuse::Parameter& parameter, int buffer) {
    places_.resize(std::max<std::size_t>(places_.size(), buffer + 1));
    bytes_.resize(places_.size());
    if (places_[buffer].kind != Place::Kind::kept) bytes_[buffer] = bytes_of(parameter);
    // A tuning trial, which runs on made-up values, supplies a fault flag too.
    if (places_[buffer].kind != Place::Kind::unplaced) return;
    if (parameter.is_gate || !parameter.fault_of.empty()) {
      std::shared_ptr<backend::Culprits>& suspects = executable_.suspects_;
      if (suspects == nullptr) suspects = std::make_shared<backend::Culprits>();
      places_[buffer] = {Place::Kind::fault_flag, parameter.is_gate ? 0 : suspects->add(parameter.fault_of)};
    } else if (parameter.is_constant) {
      places_[buffer] = {Place::Kind::kept, std::ssize(executable_.kept_)};
      executable_.kept_.emplace_back();
    }
  }

  /// Those that schedules add are numbered after all of these.
  void place_program_buffers(const core::Vector<schedule::Lowered>& kernels) {
    for (const fuse::Repetition& loop : loops_) {
      for (const fuse::MovingBuffer& moving : loop.moving) {
        place(moving.even, moving.even.buffer);
        place(moving.odd, moving.odd.buffer);
        place({}, moving.buffer);
        places_[moving.buffer] = {Place::Kind::moving, executable_.moving_count_++};
      }
    }
    for (const fuse::HostCall& call : executable_.host_calls_) place(call.message, call.message.buffer);
    for (const schedule::Lowered& kernel : kernels) {
      for (const fuse::Parameter& parameter : kernel.parameters) {
        if (parameter.buffer >= 0) place(parameter, parameter.buffer);
      }
    }
  }

  /// The buffer of each of a kernel's parameters.
  core::Vector<int> buffers_for(const schedule::Lowered& kernel) {
    core::Vector<int> buffers;
    for (const fuse::Parameter& parameter : kernel.parameters) {
      buffers.push_back(parameter.buffer >= 0 ? parameter.buffer : static_cast<int>(places_.size()));
      if (parameter.buffer < 0) place(parameter, buffers.back());
    }
    return buffers;
  }

  void add_steps(const core::Vector<schedule::Lowered>& kernels, const core::Vector<std::shared_ptr<Code>>& codes) {
    const core::Vector<fuse::HostCall>& calls = executable_.host_calls_;
    const int threads = executable_.backend_.description().processors;
    const std::shared_ptr<Code>* code = codes.begin();
    const schedule::Lowered* previous = nullptr;
    core::Vector<std::pair<int, std::size_t>> open_loops;  // each with its first step
    int next_loop = 0;
    int next_call = 0;
    for (int position = 0; position < std::ssize(kernels); ++position) {
      while (next_loop < std::ssize(loops_) && loops_[next_loop].first_kernel == position) {
        open_loops.emplace_back(next_loop++, steps_.size());
      }
      const core::Vector<int> buffers = buffers_for(kernels[position]);
      const std::size_t first_step = steps_.size();
      for (const schedule::Launch& launch : kernels[position].launches) {
        (launch.is_setup ? setup_.steps : steps_).push_back(make_step(launch, *code++, buffers));
      }
      for (std::size_t step = first_step; step < steps_.size(); ++step) steps_[step].kernel = position;
      if (steps_.size() > first_step) {
        const schedule::Lowered* producer = std::exchange(previous, &kernels[position]);
        if (producer != nullptr && runs_by_tiles(*producer, *previous, threads)) join_chain(first_step, *producer);
      }
      if (next_call < std::ssize(calls) && calls[next_call].after_kernel == position) add_host_call(next_call++);
      for (; !open_loops.empty() && loops_[open_loops.back().first].end_kernel == position + 1; open_loops.pop_back()) {
        close_loop(open_loops.back().first, open_loops.back().second);
      }
    }
  }

  Step make_step(const schedule::Launch& launch, const std::shared_ptr<Code>& code, const core::Vector<int>& buffers) {
    if (held_codes_.insert(code->id).second) executable_.codes_.push_back(code);
    const ir::Function& function = launch.function;
    const backend::Grid grid{
        function.tasks,   function.threads,      function.scratch_bytes, launch.work, dynamic_shared_bytes(function),
        launch.may_fault, function.starts_early, function.tensor_maps};
    Step step{code.get(), grid, {}, launch.scalars, function.scalars, launch.sizes};
    executable_.backend_.prepare(code->module.entry, grid);
    for (const ir::Memory& memory : function.memories) {
      if (memory.space != ir::Space::argument) continue;
      step.buffers.push_back(buffers[launch.parameters[step.buffers.size()]]);
      if (memory.writable) step.written.push_back(step.buffers.back());
    }
    return step;
  }

  void add_host_call(int number) {
    const fuse::HostCall& call = executable_.host_calls_[number];
    Step step{.buffers = {call.message.buffer}, .written = {call.message.buffer}, .host_call = number};
    for (const fuse::Parameter& part : call.parts) step.buffers.push_back(part.buffer);
    steps_.push_back(std::move(step));
  }

  /// Adds the last step to the chain that ends before `first_step`. Those between, which repack its factors, go first.
  void join_chain(std::size_t first_step, const schedule::Lowered& producer) {
    std::rotate(steps_.begin() + first_step - 1, steps_.begin() + first_step, steps_.end() - 1);
    Step consumer = std::move(steps_.back());
    steps_.pop_back();
    Step& chain = steps_.back();
    const auto add_link = [&](Step link) {
      chain.grid.work += link.grid.work;
      chain.grid.may_fault = chain.grid.may_fault || link.grid.may_fault;
      append(chain.buffers, link.buffers);
      chain.body.push_back(std::move(link));
    };
    if (chain.body.empty()) add_link(std::exchange(chain, {.grid = {.tasks = producer.tiles}}));
    add_link(std::move(consumer));
    const fuse::Parameter& passed = producer.parameters[producer.passed];
    places_[passed.buffer] = {Place::Kind::tile, chain.tile_bytes, bytes_of(passed) / producer.tiles};
    chain.tile_bytes += places_[passed.buffer].tile_bytes;
    for (const Step& link : chain.body) {
      chain.grid.scratch_bytes = std::max(chain.grid.scratch_bytes, chain.tile_bytes + link.grid.scratch_bytes);
    }
  }

  /// For each of `body`, whether it may do something else in each step of a loop.
  core::Vector<int> find_repeating(const fuse::Repetition& loop, std::span<const Step> body) const {
    std::unordered_set<std::uint64_t> changing;
    for (const fuse::MovingBuffer& moving : loop.moving) changing.insert(moving.buffer);
    const auto varies = [&](const Step& step) {
      bool found = step.host_call >= 0;
      for (const int slot : step.scalars) found = found || slot == loop.step_slot;
      for (const int buffer : step.buffers) found = found || changing.contains(buffer);
      return found;
    };
    core::Vector<int> repeats(body.size(), 0);
    for (bool has_grown = true; std::exchange(has_grown, false);) {
      for (std::size_t i = 0; i < body.size(); ++i) {
        if (repeats[i] != 0 || !varies(body[i])) continue;
        repeats[i] = 1;
        has_grown = true;
        for (const int buffer : body[i].written) changing.insert(buffer);
      }
    }
    return repeats;
  }

  /// Makes the steps from `first_step` on into a loop. Those that would do the same each time, as repacking a weight
  /// would, stay before it.
  void close_loop(int loop, std::size_t first_step) {
    const core::Vector<int> repeats = find_repeating(loops_[loop], {steps_.begin() + first_step, steps_.end()});
    Step whole{.loop = loop};
    std::unordered_set<std::uint64_t> written;
    std::size_t end = first_step;
    for (std::size_t i = first_step; i < steps_.size(); ++i) {
      if (repeats[i - first_step] == 0) {
        std::swap(steps_[end++], steps_[i]);
        continue;
      }
      append(whole.buffers, steps_[i].buffers);
      append(whole.scalars, steps_[i].scalars);
      append(whole.written, steps_[i].written);
      whole.body.push_back(std::move(steps_[i]));
    }
    for (const int buffer : whole.written) written.insert(buffer);
    for (const fuse::MovingBuffer& moving : loops_[loop].moving) {
      append(whole.buffers, {moving.even.buffer, moving.odd.buffer});
      if (written.contains(moving.buffer)) append(whole.written, {moving.even.buffer, moving.odd.buffer});
    }
    steps_.resize(end);
    steps_.push_back(std::move(whole));
  }

  void find_uses(const core::Vector<Step>& steps, Uses& uses) const {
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

  void place_temporaries(const Uses& uses) {
    core::Vector<fuse::Lifetime> lifetimes;
    for (const int buffer : uses.order) {
      if (places_[buffer].kind != Place::Kind::unplaced) continue;
      if (backend::guard() != backend::Guard::off) {
        places_[buffer] = {Place::Kind::guarded, std::ssize(executable_.guarded_bytes_)};
        executable_.guarded_bytes_.push_back(bytes_[buffer]);
        continue;
      }
      places_[buffer] = {Place::Kind::workspace, std::ssize(lifetimes)};
      lifetimes.push_back({bytes_[buffer], uses.first[buffer], uses.last[buffer]});
    }
    const fuse::MemoryPlan plan = fuse::plan_memory(lifetimes);
    executable_.workspace_bytes_ = plan.bytes;
    if (executable_.suspects_ != nullptr && executable_.device_.is_cuda()) {
      executable_.fault_flags_start_ = core::round_up(plan.bytes, sizeof(core::FaultFlags));
      executable_.workspace_bytes_ = executable_.fault_flags_start_ + std::int64_t{sizeof(core::FaultFlags)};
    }
    for (Place& place : places_) {
      if (place.kind == Place::Kind::workspace) place.position = plan.offsets[place.position];
    }
  }

  Executable& executable_;
  core::Vector<Step>& steps_ = executable_.steps_;
  core::Vector<Place>& places_ = executable_.places_;
  const core::Vector<fuse::Repetition>& loops_ = executable_.loops_;
  Setup setup_;
  core::Words bytes_;  // of each buffer
  std::unordered_set<std::uint64_t> held_codes_;
};

}  // namespace smelt::runtime
