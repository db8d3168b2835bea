// How much accuracy a program gives up for speed.
#pragma once

#include <cstdint>
#include <string_view>

#include "smelt/core/config.hpp"
#include "smelt/core/thread_scope.hpp"

namespace smelt {

enum class Precision : std::uint8_t {
  exact,  ///< Each result is a sum of its own terms, in some order.
  fast,   ///< Also Winograd's algorithm on a CPU, and TF32 on a GPU.
  bf16,   ///< Also f32 contractions with operands rounded to bf16, where the device has instructions for those.
};

namespace core {

/// The ways in which a kernel may give up precision for speed.
struct Shortcuts {
  bool tf32 = false;
  bool winograd = false;
  bool bf16 = false;
};

Shortcuts shortcuts_of(Precision precision);

/// Those that hold for this thread.
Shortcuts allowed_shortcuts();

}  // namespace core

/// Reads "exact", "fast" or "bf16".
Precision parse_precision(std::string_view name);

/// Holds for all threads, for expressions that are evaluated and plans that are compiled from then on. It starts as
/// SMELT_PRECISION, or `exact`.
void set_precision(Precision precision);

/// What holds for this thread: `exact` unless some shortcut is allowed.
Precision precision();

/// While it lives, this thread has `precision`, whatever the process is set to. Scopes nest.
class PrecisionScope : public core::ThreadScope<PrecisionScope> {
 public:
  [[nodiscard]] explicit PrecisionScope(Precision precision) : allows_(core::shortcuts_of(precision)) {}

 private:
  friend core::Shortcuts core::allowed_shortcuts();

  core::Shortcuts allows_;
};

/// Changes one part of the process' precision: whether f32 convolutions and matrix products use the tensor cores of
/// sm_80 and newer, which round both factors to ten bits of fraction and sum in f32.
void allow_tf32(bool is_allowed);
bool tf32_allowed();

/// Changes the other: whether the tuner may choose Winograd's algorithm for a convolution on the CPU. That rounds more
/// than a plain sum, and spreads a NaN or an infinity to neighbouring results.
void allow_winograd(bool is_allowed);
bool winograd_allowed();

}  // namespace smelt

#ifndef SMELT_COMPILED
#include "smelt/core/precision.ipp"
#endif
