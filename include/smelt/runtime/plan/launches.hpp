// Makes a step of each launch and host call, in order, and places the buffers that are no temporaries.
#pragma once

#include <algorithm>

#include "smelt/runtime/plan/commands.hpp"

namespace smelt::runtime {

class LaunchLister {
 public:
  LaunchLister(Commands& commands, int supplied) : commands_(commands) {
    for (int buffer = 0; buffer < supplied; ++buffer) places_.push_back({Place::Kind::supplied, buffer});
  }

  void list(const core::Vector<schedule::Lowered>& kernels) {
    place_program_buffers(kernels);
    int next_call = 0;
    for (int position = 0; position < std::ssize(kernels); ++position) {
      const core::Vector<int> buffers = buffers_for(kernels[position]);
      for (const schedule::Launch& launch : kernels[position].launches) {
        (launch.is_setup ? commands_.setup : commands_.steps).push_back(step_for(launch, buffers, position));
      }
      const core::Vector<fuse::HostCall>& calls = commands_.host_calls;
      if (next_call < std::ssize(calls) && calls[next_call].after_kernel == position) add_host_call(next_call++);
    }
  }

 private:
  /// Notes a buffer's size, and whether it is to hold a constant.
  void place(const fuse::Parameter& parameter, int buffer) {
    places_.resize(std::max<std::size_t>(places_.size(), buffer + 1));
    commands_.bytes.resize(places_.size());
    if (places_[buffer].kind != Place::Kind::kept) commands_.bytes[buffer] = bytes_of(parameter);
    // A tuning trial, which runs on made-up values, supplies a fault flag too.
    if (places_[buffer].kind != Place::Kind::unplaced) return;
    if (parameter.is_gate || !parameter.fault_of.empty()) {
      if (commands_.suspects == nullptr) commands_.suspects = std::make_shared<backend::Culprits>();
      places_[buffer] = {Place::Kind::fault_flag, parameter.is_gate ? 0 : commands_.suspects->add(parameter.fault_of)};
    } else if (parameter.is_constant) {
      places_[buffer] = {Place::Kind::kept, commands_.kept_count++};
    }
  }

  /// Those that schedules add are numbered after all of these.
  void place_program_buffers(const core::Vector<schedule::Lowered>& kernels) {
    for (const fuse::Repetition& loop : commands_.loops) {
      for (const fuse::MovingBuffer& moving : loop.moving) {
        place(moving.even, moving.even.buffer);
        place(moving.odd, moving.odd.buffer);
        place({}, moving.buffer);
        places_[moving.buffer] = {Place::Kind::moving, commands_.moving_count++};
      }
    }
    for (const fuse::HostCall& call : commands_.host_calls) place(call.message, call.message.buffer);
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

  Step step_for(const schedule::Launch& launch, const core::Vector<int>& buffers, int kernel) {
    const ir::Function& function = launch.function;
    Step step{.function = functions_++,
              .grid = {function.tasks, function.threads, function.scratch_bytes, launch.work,
                       dynamic_shared_bytes(function), launch.may_fault, function.starts_early, function.tensor_maps},
              .scalars = launch.scalars,
              .scalar_types = function.scalars,
              .sizes = launch.sizes,
              .kernel = kernel};
    for (const ir::Memory& memory : function.memories) {
      if (memory.space != ir::Space::argument) continue;
      step.buffers.push_back(buffers[launch.parameters[step.buffers.size()]]);
      if (memory.writable) step.written.push_back(step.buffers.back());
    }
    return step;
  }

  void add_host_call(int number) {
    const fuse::HostCall& call = commands_.host_calls[number];
    Step step{.buffers = {call.message.buffer},
              .written = {call.message.buffer},
              .kernel = call.after_kernel,
              .host_call = number};
    for (const fuse::Parameter& part : call.parts) step.buffers.push_back(part.buffer);
    commands_.steps.push_back(std::move(step));
  }

  Commands& commands_;
  core::Vector<Place>& places_ = commands_.places;
  int functions_ = 0;
};

inline void list_launches(Commands& commands, const core::Vector<schedule::Lowered>& kernels, int supplied) {
  LaunchLister(commands, supplied).list(kernels);
}

}  // namespace smelt::runtime
