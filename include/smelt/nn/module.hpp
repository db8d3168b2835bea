#pragma once

#include "smelt/core/tensor_dict.hpp"
#include "smelt/nn/registry.hpp"

namespace smelt::nn {

struct BufferOptions {
  /// Whether it is in the state dict.
  bool persistent = true;
};

struct LoadOptions {
  /// Whether a mismatch throws and changes nothing. Otherwise all that fits is loaded.
  bool strict = true;
};

/// The names of the entries that were not loaded.
struct LoadResult {
  std::vector<std::string> missing = {};
  std::vector<std::string> extra = {};
  /// These have another shape, or a type that does not convert.
  std::vector<std::string> misshapen = {};
};

/// The base of layers and models: a tree of named parameters, buffers and children, with a mode. It is a shared handle,
/// as a tensor is, so its copies are the same module.
///
///     struct Block : nn::Module {
///       nn::Linear<float> fc = add("fc", nn::Linear(8, 8));
///       Lazy<float> operator()(const Lazy<float>& x) const { return x + relu(fc(x)); }
///     };
class Module {
 public:
  Module() : Module("") {}
  /// It prints as `name(settings)`. Without a name it takes its class's.
  explicit Module(std::string name, std::string settings = "");
  // There is no move, so a module is never empty.
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

  /// These register their argument under a name that is new and has no dot, and return it. An undefined parameter or
  /// buffer is only returned.
  template <std::derived_from<Module> M>
  M add(std::string name, const M& child) const {
    internal::add_child(*state_, std::move(name), internal::named_state(child));
    return child;
  }
  template <FloatElement T>
  Parameter<T> add(std::string name, Parameter<T> parameter) const {
    internal::add_entry(*state_, {std::move(name), internal::Role::parameter, internal::Access::slot(parameter)});
    return parameter;
  }
  template <Element T>
  Buffer<T> add(std::string name, Buffer<T> buffer, const BufferOptions& options = {}) const {
    internal::add_entry(*state_,
                        {std::move(name), internal::Role::buffer, internal::Access::slot(buffer), options.persistent});
    return buffer;
  }

  /// Sets the mode here and below. A module starts in training, and looks at its mode when it is called.
  void train(bool mode = true) const;
  void eval() const { train(false); }
  bool is_training() const { return *state_->is_training; }

  /// All of them, here and below, in PyTorch's order. One that has several names is listed under the first. Those of
  /// other types are read as floats, and an optimiser trains each in the type that it holds.
  std::vector<std::pair<std::string, Parameter<>>> named_parameters() const {
    return named<Parameter<>>(internal::Role::parameter, true);
  }
  std::vector<Parameter<>> parameters() const { return without_names(named_parameters()); }
  /// Only those of type `T`.
  template <FloatElement T = float>
  std::vector<std::pair<std::string, Parameter<T>>> named_parameters() const {
    return named<Parameter<T>>(internal::Role::parameter);
  }
  template <FloatElement T = float>
  std::vector<Parameter<T>> parameters() const {
    return without_names(named_parameters<T>());
  }
  template <Element T = float>
  std::vector<std::pair<std::string, Buffer<T>>> named_buffers() const {
    return named<Buffer<T>>(internal::Role::buffer);
  }
  template <Element T = float>
  std::vector<Buffer<T>> buffers() const {
    return without_names(named_buffers<T>());
  }
  std::vector<std::pair<std::string, Module>> named_children() const;
  std::vector<Module> children() const { return without_names(named_children()); }

  /// These find one by a path such as "encoder.0.weight".
  template <FloatElement T = float>
  Parameter<T> get_parameter(std::string_view path) const {
    return handle_to<Parameter<T>>(internal::find_entry(*state_, path, internal::Role::parameter, dtype_of<T>));
  }
  template <Element T = float>
  Buffer<T> get_buffer(std::string_view path) const {
    return handle_to<Buffer<T>>(internal::find_entry(*state_, path, internal::Role::buffer, dtype_of<T>));
  }
  Module get_submodule(std::string_view path) const;

  /// With false, freezes all parameters here and below.
  void set_requires_grad(bool requires_grad) const;

  /// Moves all parameters and buffers, or none if that fails. Tensors and plans that were made before keep the old
  /// memory.
  void to(Device device) const;

  /// The parameters and persistent buffers under all their paths. It shares their memory.
  TensorDict state_dict() const;
  /// Copies into the existing memory, so plans see the new values. It converts between devices and float types.
  LoadResult load_state_dict(const TensorDict& tensors, const LoadOptions& options = {}) const;

 private:
  friend internal::Access;

  explicit Module(std::shared_ptr<internal::Registry> state) : state_(std::move(state)) {}

  template <class Handle>
  static Handle handle_to(const internal::Entry& entry) {
    Handle handle;
    internal::Access::slot(handle) = entry.slot;
    return handle;
  }

  template <class Handle>
  std::vector<std::pair<std::string, Handle>> named(internal::Role role, bool takes_any_type = false) const {
    std::vector<std::pair<std::string, Handle>> list;
    for (const internal::Entry& entry : internal::distinct_entries(*state_)) {
      if (entry.role != role) continue;
      if (!takes_any_type && entry.array()->dtype != dtype_of<typename Handle::value_type>) continue;
      list.emplace_back(entry.name, handle_to<Handle>(entry));
    }
    return list;
  }

  template <class Handle>
  static std::vector<Handle> without_names(const std::vector<std::pair<std::string, Handle>>& pairs) {
    std::vector<Handle> list;
    list.reserve(pairs.size());
    for (const auto& pair : pairs) list.push_back(pair.second);
    return list;
  }

  std::shared_ptr<internal::Registry> state_;
};

/// The tree of modules, as PyTorch prints it.
template <std::derived_from<Module> M>
std::string to_string(const M& module) {
  return internal::print(*internal::Access::state(module), internal::class_name<M>());
}

}  // namespace smelt::nn

template <std::derived_from<smelt::nn::Module> M>
struct fmt::formatter<M> : smelt::core::ToStringFormatter {};

// Otherwise a list of modules would also match the formatter in <fmt/ranges.h>.
FMT_BEGIN_NAMESPACE
template <class T, class Char>
struct is_range;
template <std::derived_from<smelt::nn::Module> M, class Char>
struct is_range<M, Char> : std::false_type {};
FMT_END_NAMESPACE

#ifndef SMELT_COMPILED
#include "smelt/nn/module.ipp"
#endif
