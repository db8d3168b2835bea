// Tells fusion how a computation's tensors lie in memory.
#pragma once

#include "smelt/fuse/program.hpp"
#include "smelt/runtime/plan/placement.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/schedule/price.hpp"
#include "smelt/target/target.hpp"

namespace smelt::runtime {

inline fuse::Output describe_output(const Computation& computation, const Arguments& arguments, std::size_t position,
                                    bool is_gpu) {
  const graph::Node& node = computation.graph[computation.outputs[position]];
  const core::Array* array = arguments.outputs[position];
  fuse::Output output{.node = computation.outputs[position], .must_survive = array != nullptr};
  output.placement = {array != nullptr ? array->strides : core::contiguous_strides(node.shape),
                      alignment_of(array != nullptr ? array->data : nullptr, node.dtype, is_gpu)};
  if (array == nullptr || has_distinct_elements(*array)) return output;
  core::fail("assign: the destination {} with strides {} may hold one element at several indices", array->shape,
             Shape(array->strides));
}

/// The signs go by the kind of machine and not by its extensions, so that one export serves CPUs with and without
/// those.
inline fuse::Products products_for(const target::Target& target) {
  using enum target::MatrixInstruction::Kind;
  using enum fuse::ByteSigns;
  return {.signs = target.is_gpu     ? any
                   : target.is_arm() ? equal
                                     : mixed,
          .rounds_to_bf16 =
              target.allows.bf16 && target.matrix_instruction(target.is_gpu ? mma_sync : dot, DType::bf16) != nullptr};
}

inline fuse::Request request_for(const Computation& computation, const Arguments& arguments,
                                 const target::Target& target) {
  const bool is_gpu = target.is_gpu;
  fuse::Request request{computation.graph, {}, {}, is_gpu ? 0 : target.cpu_costs->cache_bytes, &target.fusion_costs()};
  request.price = schedule::price_of;
  request.products = products_for(target);
  for (const core::Array* input : arguments.inputs) {
    request.inputs.push_back(
        {{input->strides, alignment_of(input->data, input->dtype, is_gpu)}, input->constant_id != 0});
  }
  for (std::size_t output = 0; output < arguments.outputs.size(); ++output) {
    request.outputs.push_back(describe_output(computation, arguments, output, is_gpu));
  }
  const auto inputs = static_cast<int>(arguments.inputs.size());
  for_each_overlap(arguments, [&](int position, int other, Overlap overlap) {
    fuse::Output& output = request.outputs[position - inputs];
    if (other >= inputs) {
      output.overlaps_output = true;
    } else {
      (overlap == Overlap::other ? output.overlaps : output.same_as).push_back(other);
    }
  });
  return request;
}

}  // namespace smelt::runtime
