#pragma once

#include <atomic>

namespace smelt {
namespace core {

/// The ways in which a kernel may give up precision for speed.
struct Shortcuts {
  bool tf32 = false;
  bool winograd = true;
};

inline std::atomic<bool> is_tf32_allowed = Shortcuts().tf32;
inline std::atomic<bool> is_winograd_allowed = Shortcuts().winograd;

inline Shortcuts allowed_shortcuts() { return {is_tf32_allowed, is_winograd_allowed}; }

}  // namespace core

/// Lets f32 convolutions and matrix products use the tensor cores of sm_80 and newer, which round both factors to ten
/// bits of fraction and sum in f32. It is off at first. It holds for all threads, for expressions that are evaluated
/// and plans that are compiled from then on.
inline void allow_tf32(bool is_allowed) { core::is_tf32_allowed = is_allowed; }

inline bool tf32_allowed() { return core::is_tf32_allowed; }

/// Lets the tuner choose Winograd's algorithm for a convolution on the CPU. That rounds more than a plain sum, and
/// spreads a NaN or an infinity to neighbouring results. It is on at first, and holds as `allow_tf32` does.
inline void allow_winograd(bool is_allowed) { core::is_winograd_allowed = is_allowed; }

inline bool winograd_allowed() { return core::is_winograd_allowed; }

}  // namespace smelt
