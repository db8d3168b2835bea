// Pinned host memory, and the copies from and to it that the host has not waited for.
#pragma once

#include "driver/state.hpp"

namespace ptxsim {

/// The access, if the bytes are pinned. Throws if only the first are.
std::optional<Touch> pinned_touch(const void* host, std::size_t bytes, bool is_write);

/// Before a copy uses these bytes, ends the watch on those before it. Their order is then the history's to check.
void hand_over(const void* host, std::size_t bytes);

/// After a copy has run on the stream. Until the host waits for it, pinned bytes that it wrote are poison, and those
/// that it read must not change.
void watch_upload(const void* host, std::size_t bytes, const Stream& stream);
void watch_download(void* host, std::size_t bytes, const Stream& stream);

/// Makes the host wait for all in `clock`, which ends the watch on those copies.
void host_waits_for(const Clock& clock);

}  // namespace ptxsim
