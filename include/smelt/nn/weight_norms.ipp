#pragma once

#include <algorithm>

#include "smelt/nn/weight_norms.hpp"

namespace smelt::nn::internal {

/// What the formula gives outside training, where it changes nothing.
inline core::ArrayHandle value_in_inference(const Registry& registry, const Slot& slot) {
  expr::Recording recording;
  const bool was_training = std::exchange(*registry.is_training, false);
  record(recording, slot);
  *registry.is_training = was_training;
  core::ArrayHandle value;
  expr::evaluate(recording, {&value, 1});
  return value;
}

SMELT_INLINE void remove_formula(const char* caller, const Module& module, const std::string& name,
                                 std::initializer_list<const char*> suffixes) {
  Registry& registry = *Access::state(module);
  Slot& slot = resolve(find_entry(registry, name, Role::parameter, std::nullopt).slot);
  core::Vector<Entry> others;
  core::Vector<Entry> parts;
  for (const Entry& entry : registry.entries) {
    const bool is_part = std::ranges::any_of(suffixes, [&](const char* suffix) { return entry.name == name + suffix; });
    (is_part ? parts : others).push_back(entry);
  }
  if (slot.formula == nullptr || parts.size() != suffixes.size()) {
    core::fail("remove_{}: the parameter '{}' is not under {}", caller, name, caller);
  }
  slot = {value_in_inference(registry, slot), resolve(slot.origin).requires_grad};
  for (const Entry& part : parts) part.slot->is_retired = true;
  registry.entries = std::move(others);
}

}  // namespace smelt::nn::internal
