#pragma once

#include <array>

#include "smelt/backend/cpu/object_loader.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/core/small_array.hpp"
#include "smelt/runtime/cache/kernel_cache.hpp"
#include "smelt/runtime/plan/executable.hpp"
#include "smelt/runtime/plan/placement.hpp"
#include "smelt/runtime/plan/plan.hpp"
#include "smelt/runtime/report/explainer.hpp"
#include "smelt/runtime/report/profile_builder.hpp"
#include "smelt/runtime/runtime.hpp"
#include "smelt/runtime/stats.hpp"

namespace smelt::runtime {

SMELT_INLINE Device device_of(const Arguments& arguments) {
  const core::Array* first = nullptr;
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const core::Array* array = arguments[position];
    if (first == nullptr) first = array;
    if (array == nullptr || array->device == first->device) continue;
    core::fail("an expression mixes devices: a tensor {} is on {}, and a tensor {} is on {}; move one with to()",
               first->shape, first->device, array->shape, array->device);
  }
  return first != nullptr ? first->device : Device::by_default();
}

SMELT_INLINE bool is_capturing(Device device) { return backend::backend_of(device).is_capturing(); }

/// Every run does this for each of a network's weights, so it tests for room once and not for each word.
inline void encode_arrays(std::span<const core::Array* const> arrays, core::Words& key) {
  std::size_t count = 0;
  for (const core::Array* array : arrays) count += 2 + 2 * array->strides.size();
  key.resize(key.size() + count);
  std::int64_t* word = key.end() - count;
  for (const core::Array* array : arrays) {
    const int rank = array->shape.rank();
    const int alignment = alignment_of(array->data, array->dtype, array->device.is_cuda());
    *word++ = std::int64_t{rank} << 16 | alignment << 8 | static_cast<int>(array->dtype);
    *word++ = static_cast<std::int64_t>(array->constant_id);
    const std::int64_t* extent = array->shape.extents().data();
    for (const std::int64_t stride : array->strides) {
      *word++ = *extent++;
      *word++ = stride;
    }
  }
}

SMELT_INLINE void encode_preconditions(const Arguments& arguments, core::Words& key) {
  const Device device = device_of(arguments);
  key.push_back(core::number_of(device));
  encode_arrays(arguments.inputs, key);
  for (const core::Array* output : arguments.outputs) {
    key.push_back(output != nullptr ? 1 : 0);
    if (output == nullptr) continue;
    core::require_writable(*output);
    encode_arrays({&output, 1}, key);
  }
  for_each_overlap(arguments, [&](int output, int other, Overlap overlap) {
    key.push_back(std::int64_t{output} << 32 | other);
    key.push_back(static_cast<int>(overlap));
  });
  key.push_back(-1);  // which ends that list
}

/// The arguments' addresses, in the order of a program's buffers.
class Addresses : public core::SmallArray<std::byte*> {
 public:
  explicit Addresses(const Arguments& arguments) : SmallArray(arguments.size()) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      (*this)[i] = arguments[i] != nullptr ? arguments[i]->data : nullptr;
    }
  }
};

inline ExecutionPlan plan_to_run(const Computation& computation, const Arguments& arguments) {
  const Device device = device_of(arguments);
  backend::Backend& backend = backend::backend_of(device);
  backend.refuse_capture("compile for a new expression, shape, layout or overlap");
  for (const core::Array* input : arguments.inputs) {
    if (input->constant_id != 0) backend.submit(std::array{backend::use_of(*input, false)}, [](Stream) {});
  }
  const bool is_exported = is_export(cache_folder());
  ExecutionPlan plan =
      make_plan(computation, arguments, target_of(device), is_exported ? Selection::exported : Selection::tuned);
  if (!is_exported) {
    for (const target::Target& other : targets_to_warm()) warm(computation, arguments, other.name(), other.processors);
  }
  ++counters.plans_built;
  return plan;
}

SMELT_INLINE std::shared_ptr<const Executable> build(const Computation& computation, const Arguments& arguments) {
  ExecutionPlan plan = plan_to_run(computation, arguments);
  return std::make_shared<const Executable>(device_of(arguments), plan.target, plan.lowered, std::move(plan.commands),
                                            Addresses(arguments).span(), arguments.inputs);
}

SMELT_INLINE Profile profile(const Computation& computation, const Arguments& arguments,
                             const ProfileOptions& options) {
  if (options.runs < 0)
    core::fail("profile: runs is {}, but must be positive, or 0 for the usual number", options.runs);
  const Device device = device_of(arguments);
  backend::backend_of(device).refuse_capture("profile");
  const ExecutionPlan plan = plan_to_run(computation, arguments);
  const Executable executable(device, plan.target, plan.lowered, plan.commands, Addresses(arguments).span(),
                              arguments.inputs);
  core::Vector<core::Array> forms(arguments.outputs.size());
  core::Vector<const core::Array*> outputs;
  for (std::size_t i = 0; i < forms.size(); ++i) {
    const graph::Node& node = computation.graph[computation.outputs[i]];
    forms[i] = {nullptr, nullptr, node.dtype, device, node.shape, core::contiguous_strides(node.shape)};
    outputs.push_back(arguments.outputs[i] != nullptr ? arguments.outputs[i] : &forms[i]);
  }
  const PrivateArguments copies({arguments.inputs, outputs, arguments.scalars});
  const RunTimes times = Executable::StepTimer(executable, copies, arguments.scalars, options.runs).time();
  return ProfileBuilder(plan, device).build(times);
}

SMELT_INLINE core::Vector<Holding> holdings(const Executable& executable) { return executable.holdings(); }

SMELT_INLINE std::int64_t workspace_bytes(const Executable& executable) { return executable.workspace_bytes(); }

SMELT_INLINE core::ArrayHandle allocate_result(const core::Array& form, Device device) {
  core::ArrayHandle result = core::allocate_array(form.dtype, form.shape, device);
  result->owner->is_blank = device.is_cuda();
  return result;
}

SMELT_INLINE void run(const Executable& executable, const Arguments& arguments, std::byte* workspace) {
  const core::Vector<int>& used = executable.used_arguments();
  if (executable.device().is_cpu()) {
    for (const int position : used) core::await_elements(*arguments[position]);
  }
  core::SmallArray<backend::Use> uses(executable.device().is_cpu() ? 0 : used.size());
  for (std::size_t i = 0; i < uses.span().size(); ++i) {
    uses[i] = backend::use_of(*arguments[used[i]], used[i] >= std::ssize(arguments.inputs));
  }
  executable.run(Addresses(arguments).span(), arguments.scalars, uses.span(), workspace,
                 {arguments.inputs, arguments.outputs});
}

SMELT_INLINE Explanation explain(const Computation& computation, const Arguments& arguments) {
  const Device device = device_of(arguments);
  return explain_plan(make_plan(computation, arguments, likeliest_target(device), Selection::stored), device);
}

SMELT_INLINE void warm(const Computation& computation, const Arguments& arguments, const std::string& architecture,
                       int processors) {
  target::Target target = target::named_target(architecture);
  if (processors < 0 || processors > most_processors) {
    core::fail("warm_cache: the number of processors is {}, but must be from 0 to {}", processors, most_processors);
  }
  if (processors > 0) target.processors = processors;
  const std::string root = cache_folder();
  if (is_export(root)) core::fail("warm_cache: {} is an export, which Smelt never changes", root);
  const ExecutionPlan plan = make_plan(computation, arguments, target, Selection::defaults);
  const Functions functions = functions_of(plan.lowered);
  const core::Vector<std::string> codes = code_for(functions, target);
  for (std::size_t i = 0; i < functions.size(); ++i) {
    // A machine that runs from an export could do nothing about code that does not link.
    if (!target.is_gpu) backend::cpu::check_object(codes[i], functions[i]->name);
    if (is_stored(*functions[i], target)) continue;
    core::fail(
        "warm_cache: the cache '{}' did not keep the code: it cannot be written, other users can write to it, or "
        "its limit of {} bytes is too low",
        root, cache_limits().disk_bytes);
  }
}

SMELT_INLINE std::vector<std::string> emit_ptx(const Computation& computation, const Arguments& arguments,
                                               const std::string& architecture) {
  const ExecutionPlan plan = make_plan(computation, arguments, target::gpu_target(architecture), Selection::defaults);
  const core::Vector<std::string> modules = code_for(functions_of(plan.lowered), plan.target);
  return {modules.begin(), modules.end()};
}

}  // namespace smelt::runtime
