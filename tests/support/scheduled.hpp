// Runs an expression under schedules that the runtime would choose only for another machine, or after tuning.
#pragma once

#include <smelt/expr/lowering.hpp>
#include <smelt/fuse/loops.hpp>
#include <smelt/runtime/cache/kernel_cache.hpp>
#include <smelt/runtime/plan/executable.hpp>
#include <smelt/runtime/plan/request.hpp>
#include <smelt/schedule/patterns.hpp>

#include "support/checks.hpp"

template <class T>
class Scheduled {
 public:
  using Kernels = smelt::core::Vector<smelt::schedule::Lowered>;
  using Chooser = smelt::core::FunctionRef<smelt::schedule::Config(const smelt::fuse::Kernel&)>;

  /// With `cache_bytes`, kernels form chains as they would on a CPU with so small a cache. `costs` must outlive it.
  Scheduled(smelt::Lazy<T> expression, smelt::Device device, std::int64_t cache_bytes = 0,
            const smelt::target::FusionCosts* costs = nullptr)
      : target(smelt::runtime::target_of(device)),
        expression_(std::move(expression)),
        result_(smelt::empty<T>(expression_.shape(), {device})) {
    smelt::expr::Recording recording;
    smelt::expr::record(recording, expression_);
    recording.finish();
    smelt::graph::Graph graph;
    smelt::fuse::Request request{graph, {}, {{recording.lower(graph)[0].id(), {result_.strides(), 16}}}, cache_bytes};
    request.costs = costs != nullptr ? costs : &target.fusion_costs();
    smelt::target::Target allowing = target;
    allowing.allows = recording.allows;
    request.products = smelt::runtime::products_for(allowing);
    for (const smelt::core::Array* input : recording.tensors) {
      const int alignment = 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(input->data) | 16);
      request.inputs.push_back({{input->strides, alignment}, input->constant_id != 0});
      buffers_.push_back(input->data);
    }
    buffers_.push_back(reinterpret_cast<std::byte*>(result_.data()));
    for (const auto* scalar : recording.scalars) scalars_.push_back(scalar->number);
    program_ = make_looped_program(request);
  }

  const smelt::fuse::Kernel& kernel() const { return program_.kernels.back(); }

  /// How many kernels there are, other than those that work on constants alone.
  int kernels() const {
    int count = 0;
    for (const smelt::fuse::Kernel& kernel : program_.kernels) count += kernel.result().is_constant ? 0 : 1;
    return count;
  }

  /// How many kernels are cut into a chain's tiles.
  int chained() const {
    int count = 0;
    for (const smelt::fuse::Kernel& kernel : program_.kernels) count += kernel.tiles.empty() ? 0 : 1;
    return count;
  }

  int contractions() const {
    int count = 0;
    for (const auto& kernel : program_.kernels) count += kernel.family == smelt::fuse::Family::contraction ? 1 : 0;
    return count;
  }

  /// The most candidates that any of the kernels has.
  std::size_t configs() const {
    std::size_t most = 0;
    for (const smelt::fuse::Kernel& kernel : program_.kernels)
      most = std::max(most, smelt::schedule::candidates(kernel, target).size());
    return most;
  }

  /// The buffers, other than the inputs and the result, that the kernels use: the workspace's and those that are kept.
  smelt::core::Vector<smelt::fuse::Parameter> own_buffers(std::size_t config = 0) const {
    smelt::core::Vector<smelt::fuse::Parameter> own;
    for (const smelt::schedule::Lowered& kernel : lowered(config)) {
      for (const smelt::fuse::Parameter& parameter : kernel.parameters) {
        if (parameter.buffer < 0 || parameter.buffer >= std::ssize(buffers_)) own.push_back(parameter);
      }
    }
    return own;
  }

  /// Each kernel takes that one of its candidates, counting round.
  Kernels lowered(std::size_t config = 0) const {
    return lower_with([&](const smelt::fuse::Kernel& kernel) {
      const auto all = smelt::schedule::candidates(kernel, target);
      return all[config % all.size()];
    });
  }

  Values run(std::size_t config = 0) { return execute(lowered(config)); }
  Values run_with(Chooser choose) { return execute(lower_with(choose)); }

  smelt::target::Target target;
  std::string summary;  // of the last run's launches

 private:
  Kernels lower_with(Chooser choose) const {
    const smelt::core::Vector<smelt::target::Target> targets(program_.kernels.size(), target);
    Kernels kernels;
    auto fused = program_.kernels;
    for (const auto& chain : smelt::schedule::lower_chains(program_.kernels, program_.block_chains, targets)) {
      const smelt::fuse::Kernel& kernel = fused[kernels.size()];
      kernels.push_back(chain ? *chain : smelt::schedule::lower(kernel, target, choose(kernel)));
      smelt::schedule::hand_statistics_on(fused, kernels.size() - 1, kernels.back());
    }
    return kernels;
  }

  Values execute(Kernels kernels) {
    summary.clear();
    for (smelt::schedule::Lowered& kernel : kernels) {
      for (auto& launch : kernel.launches) {
        summary += launch.is_setup ? "" : launch.summary + "; ";
        if (target.is_dynamic) smelt::schedule::Patterns().generalize(launch);
      }
    }
    result_.assign(T(smelt::FloatElement<T> ? NAN : 77));
    smelt::runtime::Executable(result_.device(), target, kernels, buffers_).run(buffers_, scalars_);
    return result_;
  }

  smelt::Lazy<T> expression_;
  smelt::Tensor<T> result_;
  std::vector<std::byte*> buffers_;
  smelt::core::Vector<smelt::core::Number> scalars_;
  smelt::fuse::LoopedProgram program_;
};
