// Cuts a graph at its loops and host calls into parts that are fused apart, and joins their kernels into one list.
//
//   y = f(loop(g(x)))      =>      kernels of g      kernels of the body, which repeat      kernels of f
//
// A body's kernels know nothing of the loop. They get the step's number as a scalar, and their slices and carried
// values as buffers whose addresses the runtime moves from step to step.
#pragma once

#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// In step i, `buffer` lies `start + i * stride` bytes into another one. A carried value takes turns between two.
struct MovingBuffer {
  int buffer = 0;
  Parameter even = {};
  Parameter odd = {};
  std::int64_t start = 0;
  std::int64_t stride = 0;
};

/// Kernels that run once for each step.
struct Repetition {
  int first_kernel = 0;
  int end_kernel = 0;
  std::int64_t steps = 1;
  bool is_reversed = false;
  int step_scalar = 0;  // the scalar that holds the step's number; those of the loops follow the request's, in order
  core::Vector<MovingBuffer> moving = {};
};

/// Joins the buffers `parts` into `message`, which `function` then changes on the host.
struct HostCall {
  int after_kernel = 0;
  graph::HostFunction function = nullptr;
  int context_scalar = 0;
  core::Vector<Parameter> parts = {};
  Parameter message = {};
};

struct LoopedProgram {
  core::Vector<Kernel> kernels;
  core::Vector<Repetition> loops;          // in order of their starts, and each before those within it
  core::Vector<HostCall> host_calls = {};  // in order
  core::Vector<BlockChain> block_chains = {};
  int buffer_count = 0;
};

/// `make_program` for a graph that may have loops and host calls. The buffers are numbered in the same way.
LoopedProgram make_looped_program(const Request& request);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/loops.ipp"
#endif
