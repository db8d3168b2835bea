#pragma once

#include <atomic>

namespace smelt {
namespace core {

inline std::atomic<bool> is_tf32_allowed = false;

}  // namespace core

/// Lets f32 convolutions and matrix products use the tensor cores of sm_80 and newer, which round both factors to ten
/// bits of fraction and sum in f32. It is off at first. It holds for all threads, for expressions that are evaluated
/// and plans that are compiled from then on.
inline void allow_tf32(bool is_allowed) { core::is_tf32_allowed = is_allowed; }

inline bool tf32_allowed() { return core::is_tf32_allowed; }

}  // namespace smelt
