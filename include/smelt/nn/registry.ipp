#pragma once

#include <algorithm>

#include "smelt/nn/registry.hpp"

namespace smelt::nn::internal {

SMELT_INLINE void require_new_name(const Registry& module, const std::string& name) {
  if (name.empty() || name.find('.') != std::string::npos) {
    core::fail("Module: the name '{}' must not be empty or have a dot", name);
  }
  const bool is_taken = std::ranges::any_of(module.entries, [&](const Entry& entry) { return entry.name == name; }) ||
                        std::ranges::any_of(module.children, [&](const auto& child) { return child.first == name; });
  if (is_taken) core::fail("Module: there is already a parameter, buffer or child named '{}'", name);
}

SMELT_INLINE void add_entry(Registry& owner, Entry entry) {
  require_new_name(owner, entry.name);
  if (entry.slot == nullptr) return;
  if (entry.slot->module == nullptr) entry.slot->module = owner.path;
  owner.entries.push_back(std::move(entry));
}

inline bool reaches(const Registry& module, const Registry& target) {
  for (const auto& child : module.children) {
    if (reaches(*child.second, target)) return true;
  }
  return &module == &target;
}

SMELT_INLINE void add_child(Registry& parent, std::string name, const std::shared_ptr<Registry>& child) {
  require_new_name(parent, name);
  if (reaches(*child, parent)) core::fail("Module: with the child '{}' the module would contain itself", name);
  if (child->path->parent == nullptr) *child->path = {name, std::shared_ptr<const expr::ModulePath>(parent.path)};
  parent.children.push_back({std::move(name), child});
}

inline void collect_entries(const Registry& module, const std::string& prefix, core::Vector<Entry>& entries) {
  for (const Entry& entry : module.entries) {
    if (resolve(entry.slot).formula != nullptr) continue;
    entries.push_back(entry);
    entries.back().name.insert(0, prefix);
  }
  for (const auto& [name, child] : module.children) collect_entries(*child, prefix + name + '.', entries);
}

SMELT_INLINE core::Vector<Entry> all_entries(const Registry& module) {
  core::Vector<Entry> entries;
  collect_entries(module, "", entries);
  return entries;
}

SMELT_INLINE core::Vector<Entry> distinct_entries(const Registry& module) {
  core::Vector<Entry> entries;
  expr::Numbering slots;
  for (const Entry& entry : all_entries(module)) {
    const int number = slots.number_of(reinterpret_cast<std::uintptr_t>(&resolve(entry.slot)));
    if (number == std::ssize(entries)) entries.push_back(entry);
  }
  return entries;
}

inline const Entry* entry_at(const Registry& module, std::string_view path) {
  for (const Entry& entry : module.entries) {
    if (entry.name == path) return &entry;
  }
  for (const auto& [name, child] : module.children) {
    if (path.starts_with(name + '.')) return entry_at(*child, path.substr(name.size() + 1));
  }
  return nullptr;
}

SMELT_INLINE const Entry& find_entry(const Registry& module, std::string_view path, Role role,
                                     std::optional<DType> dtype) {
  const char* const kind = role == Role::parameter ? "parameter" : "buffer";
  const Entry* const entry = entry_at(module, path);
  if (entry == nullptr || entry->role != role) core::fail("Module: there is no {} '{}'", kind, path);
  if (const DType held = form_of(resolve(entry->slot)).dtype; dtype && held != dtype) {
    core::fail("Module: the {} '{}' holds {}, but {} was asked for", kind, path, held, *dtype);
  }
  return *entry;
}

inline std::string print_indented(const Registry& module, const std::string& class_name, const std::string& newline) {
  const std::string head = (module.name.empty() ? class_name : module.name) + '(';
  if (module.children.empty()) return head + module.settings + ')';
  const std::string inner = newline + "  ";
  std::string text = module.settings.empty() ? head : head + inner + module.settings;
  for (const auto& [name, child] : module.children) {
    text += core::format("{}({}): {}", inner, name, print_indented(*child, "", inner));
  }
  return text + newline + ')';
}

SMELT_INLINE std::string print(const Registry& module, const std::string& class_name) {
  return print_indented(module, class_name, "\n");
}

SMELT_INLINE std::string class_name_in(std::string_view signature) {
  std::string name;
  int depth = 0;
  for (const char c : signature.substr(signature.find("M = ") + 4)) {
    if (depth == 0 && (c == ';' || c == ']')) break;
    if (c == '<') ++depth;
    if (depth == 0) name += c;
    if (c == '>') --depth;
  }
  return name.substr(name.rfind(':') + 1);
}

}  // namespace smelt::nn::internal
