#pragma once

#include <atomic>

#include "smelt/core/precision.hpp"
#include "smelt/core/settings.hpp"

namespace smelt {
namespace core {

inline Precision precision_named(std::string_view name, const char* subject) {
  if (name == "exact") return Precision::exact;
  if (name == "fast") return Precision::fast;
  if (name == "bf16") return Precision::bf16;
  fail("{} is '{}', but must be exact, fast or bf16", subject, name);
}

SMELT_INLINE Shortcuts shortcuts_of(Precision precision) {
  if (precision > Precision::bf16) fail("{} is not a Precision", static_cast<int>(precision));
  const bool is_fast = precision >= Precision::fast;
  return {.tf32 = is_fast, .winograd = is_fast, .bf16 = precision == Precision::bf16};
}

/// The process' setting.
struct Switches {
  static Switches& instance() {
    static Switches switches(
        shortcuts_of(precision_named(environment("SMELT_PRECISION").value_or("exact"), "SMELT_PRECISION")));
    return switches;
  }

  explicit Switches(Shortcuts first) : tf32(first.tf32), winograd(first.winograd), bf16(first.bf16) {}

  std::atomic<bool> tf32;
  std::atomic<bool> winograd;
  std::atomic<bool> bf16;
};

SMELT_INLINE Shortcuts allowed_shortcuts() {
  if (const PrecisionScope* scope = PrecisionScope::innermost()) return scope->allows_;
  return {Switches::instance().tf32, Switches::instance().winograd, Switches::instance().bf16};
}

}  // namespace core

SMELT_INLINE Precision parse_precision(std::string_view name) { return core::precision_named(name, "the precision"); }

SMELT_INLINE void set_precision(Precision precision) {
  const core::Shortcuts shortcuts = core::shortcuts_of(precision);
  allow_tf32(shortcuts.tf32);
  allow_winograd(shortcuts.winograd);
  core::Switches::instance().bf16 = shortcuts.bf16;
}

SMELT_INLINE Precision precision() {
  const core::Shortcuts allows = core::allowed_shortcuts();
  return allows.bf16 ? Precision::bf16 : allows.tf32 || allows.winograd ? Precision::fast : Precision::exact;
}

SMELT_INLINE void allow_tf32(bool is_allowed) { core::Switches::instance().tf32 = is_allowed; }
SMELT_INLINE bool tf32_allowed() { return core::allowed_shortcuts().tf32; }

SMELT_INLINE void allow_winograd(bool is_allowed) { core::Switches::instance().winograd = is_allowed; }
SMELT_INLINE bool winograd_allowed() { return core::allowed_shortcuts().winograd; }

}  // namespace smelt
