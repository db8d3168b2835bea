// The runtime's front door: a graph and the tensors at its ends go in, and something that runs comes out.
#pragma once

#include <span>

#include "smelt/core/array.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/number.hpp"
#include "smelt/core/precision.hpp"
#include "smelt/runtime/cache/settings.hpp"
#include "smelt/runtime/report/explanation.hpp"
#include "smelt/runtime/report/profile.hpp"

namespace smelt::graph {
class Graph;
}

namespace smelt::runtime {

class Executable;

/// The tensors and numbers of one run. A null output stands for a new contiguous tensor.
struct Arguments {
  std::span<const core::Array* const> inputs;
  std::span<const core::Array* const> outputs;
  std::span<const core::Number> scalars;

  /// The inputs and then the outputs.
  std::size_t size() const { return inputs.size() + outputs.size(); }
  const core::Array* operator[](std::size_t i) const {
    return i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
  }
};

/// A graph whose inputs are numbered by the arguments' positions, and its node for each output.
struct Computation {
  const graph::Graph& graph;
  core::Vector<int> outputs;
  core::Shortcuts allows = {};
  /// Equal for one expression at any sizes. Empty if the kernels are to be made for these sizes alone.
  core::Words outline = {};
};

/// The device that all the tensors are on. Throws if they are on several.
Device device_of(const Arguments& arguments);

/// Whether the application is capturing the current stream into a CUDA graph.
bool is_capturing(Device device);

/// Appends everything about the tensors that an executable relies on: it runs any arguments that append the same.
void encode_preconditions(const Arguments& arguments, core::Words& key);

/// Fuses, tunes, compiles and loads. It reads the constants among the inputs, and no other memory.
std::shared_ptr<const Executable> build(const Computation& computation, const Arguments& arguments);

std::int64_t workspace_bytes(const Executable& executable);

/// Memory that an executable keeps alive. Others that share it give it the same `id`.
struct Holding {
  std::uint64_t id = 0;
  std::int64_t bytes = 0;
};
core::Vector<Holding> holdings(const Executable& executable);

/// A new tensor for an output of the next `run`. If that meets a bad index on a GPU, every read of the tensor throws.
core::ArrayHandle allocate_result(const core::Array& form, Device device);

/// Queues it on the current stream. No output may be null here.
void run(const Executable& executable, const Arguments& arguments, std::byte* workspace = nullptr);

/// Builds it and times it, on copies of what it writes. An argument that has no memory stands for zeros.
Profile profile(const Computation& computation, const Arguments& arguments, const ProfileOptions& options);

Explanation explain(const Computation& computation, const Arguments& arguments);
/// Puts the code for a machine that need not be present in the cache on disk. With no `processors`, it is a typical
/// one.
void warm(const Computation& computation, const Arguments& arguments, const std::string& architecture, int processors);
std::vector<std::string> emit_ptx(const Computation& computation, const Arguments& arguments,
                                  const std::string& architecture);

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/runtime.ipp"
#endif
