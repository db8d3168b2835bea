#pragma once

#include <map>

#include "smelt/nn/module.hpp"
#include "smelt/nn/overwrite.hpp"

namespace smelt::nn {
namespace internal {

/// How a state dict fits a module.
struct Match {
  Match(const Registry& module, const TensorDict& tensors) {
    const auto& arrays = core::DictAccess::arrays(tensors);
    const core::Vector<Entry> entries = all_entries(module);
    std::map<std::string_view, const Entry*> expected;
    for (const Entry& entry : entries) {
      if (entry.is_persistent) expected.emplace(entry.name, &entry);
    }
    std::map<const Slot*, bool> is_given;
    for (const auto& [name, source] : arrays) {
      if (const auto found = expected.find(name); found != expected.end()) {
        is_given[&resolve(found->second->slot)] = true;
        pair_up(name, found->second->array(), source);
      } else {
        complain(result.extra, name, core::format("extra: {}", name));
      }
    }
    // Savers that refuse shared memory keep one name of a tied parameter.
    for (const auto& [name, entry] : expected) {
      if (entry->may_be_missing || is_given[&resolve(entry->slot)]) continue;
      complain(result.missing, entry->name, core::format("missing: {}", name));
    }
  }

  void pair_up(const std::string& name, const core::ArrayHandle& destination, const core::ArrayHandle& source) {
    const bool converts =
        source->dtype == destination->dtype || (core::is_float(source->dtype) && core::is_float(destination->dtype));
    if (converts && source->shape == destination->shape) return copies.push_back({destination, source});
    complain(result.misshapen, name,
             core::format("misshapen: {} is {} {}, but the module has {} {}", name, source->dtype, source->shape,
                          destination->dtype, destination->shape));
  }

  void complain(std::vector<std::string>& names, const std::string& name, const std::string& line) {
    names.push_back(name);
    complaints += "\n  " + line;
  }

  struct Copy {
    core::ArrayHandle destination;
    core::ArrayHandle source;
  };

  core::Vector<Copy> copies;
  LoadResult result;
  std::string complaints;
};

/// Reads everything before it writes anything, since a state dict may share the module's memory under other names.
inline void copy_all(core::Vector<Match::Copy>& copies) {
  std::map<const core::Buffer*, bool> is_written;
  for (const auto& [destination, source] : copies) is_written[destination->owner.get()] = true;
  for (auto& [destination, source] : copies) {
    if (is_written.contains(source->owner.get())) source = core::copy_array(*source, Device::cpu());
  }
  for (const auto& [destination, source] : copies) overwrite(destination, source);
}

}  // namespace internal

SMELT_INLINE Module::Module(std::string name, std::string settings)
    : state_(std::make_shared<internal::Registry>(internal::Registry{std::move(name), std::move(settings)})) {}

SMELT_INLINE void Module::train(bool mode) const {
  *state_->is_training = mode;
  for (const Module& child : children()) child.train(mode);
}

SMELT_INLINE std::vector<std::pair<std::string, Module>> Module::named_children() const {
  std::vector<std::pair<std::string, Module>> list;
  list.reserve(state_->children.size());
  for (const auto& [name, child] : state_->children) list.emplace_back(name, Module(child));
  return list;
}

SMELT_INLINE Module Module::get_submodule(std::string_view path) const {
  const std::size_t dot = path.rfind('.');
  const Module parent = dot == std::string_view::npos ? *this : get_submodule(path.substr(0, dot));
  for (const auto& [name, child] : parent.state_->children) {
    if (name == path.substr(dot + 1)) return Module(child);
  }
  core::fail("Module: there is no child '{}'", path);
}

SMELT_INLINE void Module::set_requires_grad(bool requires_grad) const {
  for (const internal::Entry& entry : internal::all_entries(*state_)) {
    if (entry.role == internal::Role::parameter) internal::resolve(entry.slot).requires_grad = requires_grad;
  }
}

SMELT_INLINE void Module::to(Device device) const {
  const core::Vector<internal::Entry> entries = internal::distinct_entries(*state_);
  core::Vector<core::ArrayHandle> moved;
  for (const internal::Entry& entry : entries) {
    moved.push_back(entry.array()->device == device ? entry.array() : core::copy_array(*entry.array(), device));
  }
  for (std::size_t i = 0; i < entries.size(); ++i) internal::resolve(entries[i].slot).array = moved[i];
}

SMELT_INLINE TensorDict Module::state_dict() const {
  TensorDict tensors;
  for (const internal::Entry& entry : internal::all_entries(*state_)) {
    if (entry.is_persistent) core::DictAccess::arrays(tensors).emplace(entry.name, entry.array());
  }
  return tensors;
}

SMELT_INLINE LoadResult Module::load_state_dict(const TensorDict& tensors, const LoadOptions& options) const {
  internal::Match match(*state_, tensors);
  if (options.strict && !match.complaints.empty()) {
    core::fail("load_state_dict: nothing was loaded, since these entries do not fit the module:{}", match.complaints);
  }
  internal::copy_all(match.copies);
  return std::move(match.result);
}

}  // namespace smelt::nn
