#pragma once

#include "smelt/core/mutex.hpp"
#include "smelt/expr/compiled_function.hpp"
#include "smelt/expr/lowering.hpp"
#include "smelt/expr/tracing.hpp"

namespace smelt::expr {

class TracedFunction final : public CompiledFunction {
 public:
  struct Parameter {
    core::ArrayHandle tensor;  // it has no memory; null for a number
    std::uint64_t scalar_id = 0;
    int argument = -1;  // in the recording, if the function uses it
  };

  void compile() {
    if (destinations.empty()) core::fail("compile: the function returns no expression and no assignment");
    recording.finish();
    find_arguments();
    give_back_seeds();
    Call call(recording, destinations);
    lowering_.emplace(recording, call.outputs.span());
    forms_ = lowering_->forms();
    possible_seeds_ = lowering_->possible_seeds();
    // A function that ignores its arguments still runs where they are.
    device_ = recording.tensors.empty() && home ? *home : runtime::device_of(call.arguments());
    for (core::Array& form : forms_) {
      form.device = device_;
      form.strides = core::contiguous_strides(form.shape);
    }
    use_example_outputs(call);
    workspace_bytes_ = runtime::workspace_bytes(executable_for(call.arguments()));
  }

  void call(std::span<const Argument> arguments, std::span<core::ArrayHandle> results) const override {
    core::SmallArray<const core::Array*> outputs(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = destinations[i] != nullptr ? destinations[i] : runtime::allocate_result(forms_[i], device_);
      outputs[i] = results[i].get();
    }
    run(arguments, outputs.span(), {});
  }

  void run(std::span<const Argument> arguments, std::span<const core::Array* const> outputs,
           const RunOptions& options) const override {
    Call call(recording, destinations);
    bind(arguments, call);
    recording.check_guards();
    for (std::size_t argument = 0; argument < recording.scalars.size(); ++argument) {
      if (recording.scalars[argument]->is_drawn)
        call.scalars[argument].integer = static_cast<std::int64_t>(core::next_seed());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      require_like(result_items, i, *outputs[i], forms_[i]);
      if (destinations[i] != nullptr &&
          (outputs[i]->data != destinations[i]->data || outputs[i]->strides != destinations[i]->strides)) {
        core::fail("plan: {} must be the destination of its assignment", result_items.name_of(i));
      }
      call.outputs[i] = outputs[i];
    }
    std::optional<StreamScope> scope;
    if (options.stream != nullptr) scope.emplace(device_, options.stream);
    if (draws(recording, possible_seeds_)) {
      refuse_single_draw(device_, "plan", "call the function that this plan was compiled from");
    }
    const runtime::Executable& executable = executable_for(call.arguments());
    runtime::run(executable, call.arguments(), checked(options.workspace, executable));
  }

  std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  Explanation explain() const override {
    Call call(recording, destinations);
    use_example_outputs(call);
    return runtime::explain(lowering_->computation(), call.arguments());
  }

  void inspect(std::span<const Argument> arguments, Inspector inspector) const override {
    Call call(recording, destinations);
    bind(arguments, call);
    use_example_outputs(call);
    inspector(lowering_->computation(), call.arguments());
  }

  const ItemLayout& argument_layout() const override { return argument_items; }
  const ItemLayout& result_layout() const override { return result_items; }

  Recording recording;
  std::shared_ptr<const void> trees;
  core::Vector<Parameter> parameters;
  core::Vector<core::ArrayHandle> destinations;
  ItemLayout argument_items{"argument"};
  ItemLayout result_items{"output"};
  std::optional<Device> home;
  std::uint64_t first_seed = core::coming_seed;

 private:
  struct Variant {
    core::Words preconditions;
    std::shared_ptr<const runtime::Executable> executable;
  };

  void find_arguments() {
    const auto claim = [&](int argument, const core::Array* tensor, std::uint64_t scalar_id) {
      for (Parameter& parameter : parameters) {
        if (parameter.tensor.get() != tensor || parameter.scalar_id != scalar_id) continue;
        parameter.argument = argument;
        return true;
      }
      return false;
    };
    for (int argument = 0; argument < std::ssize(recording.tensors); ++argument) {
      if (!claim(argument, recording.tensors[argument], 0)) require_values({&recording.tensors[argument], 1});
      if (recording.tensors[argument]->constant_id == 0) keyed_inputs_.push_back(argument);
    }
    for (int argument = 0; argument < std::ssize(recording.scalars); ++argument) {
      if (recording.scalars[argument]->is_placeholder && !claim(argument, nullptr, recording.scalars[argument]->id)) {
        reject_placeholder();
      }
    }
  }

  /// Each run draws its own, so a run that is resumed draws the same whether it compiles before or after loading.
  void give_back_seeds() const {
    std::uint64_t end = first_seed;
    for (const ScalarLeaf* scalar : recording.scalars) {
      if (scalar->is_drawn && static_cast<std::uint64_t>(scalar->number.integer) >= first_seed) ++end;
    }
    core::coming_seed.compare_exchange_strong(end, first_seed);
  }

  void bind(std::span<const Argument> arguments, Call& call) const {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto& [example, scalar_id, argument] = parameters[i];
      if (example != nullptr) require_like(argument_items, i, *arguments[i].tensor, *example);
      if (argument >= 0 && example != nullptr) call.inputs[argument] = arguments[i].tensor;
      if (argument >= 0 && example == nullptr) call.scalars[argument] = arguments[i].number;
    }
  }

  void use_example_outputs(Call& call) const {
    for (std::size_t i = 0; i < forms_.size(); ++i) {
      if (call.outputs[i] == nullptr) call.outputs[i] = &forms_[i];
    }
  }

  static void require_like(const ItemLayout& layout, std::size_t item, const core::Array& given,
                           const core::Array& example) {
    if (given.shape == example.shape && given.device == example.device) return;
    core::fail(
        "plan: {} is {} on {}, but the plan was compiled for {} on {}; compile another plan, or use eval, which "
        "takes any shape",
        layout.name_of(item), given.shape, given.device, example.shape, example.device);
  }

  static std::byte* checked(std::span<std::uint8_t> workspace, const runtime::Executable& executable) {
    if (workspace.empty()) return nullptr;
    if (const std::int64_t needed = runtime::workspace_bytes(executable); std::ssize(workspace) < needed) {
      core::fail("plan: the workspace has {} bytes, but this run needs {}", workspace.size(), needed);
    }
    if (reinterpret_cast<std::uintptr_t>(workspace.data()) % core::buffer_alignment != 0) {
      core::fail("plan: the workspace is not aligned to {} bytes", core::buffer_alignment);
    }
    return reinterpret_cast<std::byte*>(workspace.data());
  }

  const runtime::Executable& executable_for(const runtime::Arguments& arguments) const {
    core::SmallArray<const core::Array*> inputs(keyed_inputs_.size());
    for (std::size_t i = 0; i < keyed_inputs_.size(); ++i) inputs[i] = arguments.inputs[keyed_inputs_[i]];
    const std::lock_guard lock(mutex_);
    key_.clear();
    runtime::encode_preconditions({inputs.span(), arguments.outputs, arguments.scalars}, key_);
    for (const Variant& variant : variants_) {
      if (variant.preconditions == key_) return *variant.executable;
    }
    variants_.push_back({key_, runtime::build(lowering_->computation(), arguments)});
    return *variants_.back().executable;
  }

  std::optional<Lowering> lowering_;
  core::Vector<core::Array> forms_;
  core::Vector<int> possible_seeds_;
  core::Vector<int> keyed_inputs_;  // all but the captured constants, which are the same in every run
  Device device_ = Device::cpu();
  std::int64_t workspace_bytes_ = 0;
  mutable core::Mutex mutex_;
  mutable core::Words key_;
  mutable core::Vector<Variant> variants_;
};

SMELT_INLINE Trace::Trace() : function_(std::make_shared<TracedFunction>()) {}

SMELT_INLINE core::ArrayHandle Trace::add_tensor(const core::Array& example) {
  function_->home = example.device;
  function_->argument_items.add_item();
  function_->parameters.push_back({std::make_shared<const core::Array>(
      core::Array{nullptr, nullptr, example.dtype, example.device, example.shape, example.strides})});
  return function_->parameters.back().tensor;
}

SMELT_INLINE ScalarLeaf Trace::add_scalar(DType dtype) {
  ScalarLeaf leaf = make_scalar(dtype, {});
  leaf.is_placeholder = true;
  function_->argument_items.add_item();
  function_->parameters.push_back({nullptr, leaf.id});
  return leaf;
}

SMELT_INLINE Recording& Trace::recording() { return function_->recording; }

SMELT_INLINE void Trace::add_result(core::ArrayHandle destination) {
  if (destination != nullptr) function_->home = destination->device;
  function_->destinations.push_back(std::move(destination));
  function_->result_items.add_item();
}

SMELT_INLINE void Trace::add_argument_list(std::vector<bool> is_defined) {
  function_->argument_items.add_list(std::move(is_defined));
}

SMELT_INLINE void Trace::add_result_list(std::vector<bool> is_defined) {
  function_->result_items.add_list(std::move(is_defined));
}

SMELT_INLINE std::span<const core::ArrayHandle> Trace::results() const { return function_->destinations; }

SMELT_INLINE std::shared_ptr<const CompiledFunction> Trace::finish(std::shared_ptr<const void> trees) {
  function_->trees = std::move(trees);
  function_->compile();
  return function_;
}

}  // namespace smelt::expr
