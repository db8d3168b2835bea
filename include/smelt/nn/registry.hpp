// What the copies of a module share.
#pragma once

#include "smelt/nn/parameter.hpp"

namespace smelt::nn::internal {

enum class Role { parameter, buffer };

struct Entry {
  std::string name;
  Role role = Role::parameter;
  std::shared_ptr<Slot> slot;
  bool is_persistent = true;
  bool may_be_missing = false;

  const core::ArrayHandle& array() const { return array_in(resolve(slot)); }
};

struct Registry {
  std::string name;
  std::string settings;
  // Apart from the rest, so that a parameter's formula can hold it without holding the parameter.
  std::shared_ptr<bool> is_training = std::make_shared<bool>(true);
  core::Vector<Entry> entries = {};
  core::Vector<std::pair<std::string, std::shared_ptr<Registry>>> children = {};
  // Under the first parent that it was added to.
  std::shared_ptr<expr::ModulePath> path = std::make_shared<expr::ModulePath>();
};

void add_entry(Registry& owner, Entry entry);
void add_child(Registry& parent, std::string name, const std::shared_ptr<Registry>& child);
/// Throws unless `name` can be added.
void require_new_name(const Registry& module, const std::string& name);

/// Those that have memory, here and below, under each of their paths.
core::Vector<Entry> all_entries(const Registry& module);
/// The same, under the first path alone.
core::Vector<Entry> distinct_entries(const Registry& module);
/// With a type, it must hold that.
const Entry& find_entry(const Registry& module, std::string_view path, Role role, std::optional<DType> dtype);

std::string print(const Registry& module, const std::string& class_name);

/// From "... [with M = app::Net<float>; ...]" it takes "Net".
std::string class_name_in(std::string_view signature);

template <class M>
std::string class_name() {
  return class_name_in(__PRETTY_FUNCTION__);
}

/// A module that has no name takes its class's, before its type is erased.
template <class M>
const std::shared_ptr<Registry>& named_state(const M& module) {
  const std::shared_ptr<Registry>& state = Access::state(module);
  if (state->name.empty()) state->name = class_name<M>();
  return state;
}

}  // namespace smelt::nn::internal

#ifndef SMELT_COMPILED
#include "smelt/nn/registry.ipp"
#endif
