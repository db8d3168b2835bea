#include "driver/state.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "execute/report.hpp"

namespace ptxsim {
namespace {

CUresult remember(CUresult code, std::string_view message) {
  copy_text(this_thread().last_message, message);
  return this_thread().last_error = code;
}

/// A user object's destructor is the client's code, so it runs outside the lock.
void run_due_destructors(std::unique_lock<std::mutex> lock) {
  std::erase_if(driver().flights, [](const Driver::Flight& flight) { return driver().host.covers(flight.clock); });
  const auto due = std::exchange(driver().due_destructors, {});
  lock.unlock();
  for (const auto& [destructor, data] : due) destructor(data);
}

}  // namespace

// Never destroyed, since the destructors of a client's statics may still call in.
Driver& driver() {
  static auto* const instance = [] {
    auto* const made = new Driver;
    for (int device = 0; device < most_devices; ++device) made->contexts.emplace_back(device);
    return made;
  }();
  return *instance;
}

ThreadState& this_thread() {
  static std::atomic<U64> threads = 0;
  thread_local ThreadState state{++threads, CU_STREAM_CAPTURE_MODE_GLOBAL, {}, 0, CUDA_SUCCESS, {}};
  return state;
}

CUresult guarded(const std::function<void()>& body, const char* entry_point) noexcept {
  static const pid_t process = getpid();
  if (getpid() != process) return remember(CUDA_ERROR_NOT_INITIALIZED, "the driver was started before a fork");
  if (driver().has_shut_down) return CUDA_ERROR_DEINITIALIZED;
  try {
    std::unique_lock lock(driver().mutex);
    report_call(entry_point);
    body();
    run_due_destructors(std::move(lock));
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    return remember(error.code, error.what());
  } catch (const std::bad_alloc&) {
    return remember(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return remember(CUDA_ERROR_UNKNOWN, error.what());
  }
}

std::size_t copy_text(std::span<char> buffer, std::string_view text) {
  if (buffer.empty()) return 0;
  const std::size_t length = text.copy(buffer.data(), buffer.size() - 1);
  buffer[length] = '\0';
  return length;
}

const Settings& settings() {
  const std::optional<Settings>& chosen = driver().settings;
  if (!chosen) fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return *chosen;
}

Context* top_of_stack() {
  settings();
  const ThreadState& thread = this_thread();
  return thread.stack_depth == 0 ? nullptr : thread.context_stack[thread.stack_depth - 1];
}

Context& usable(Context& context) {
  if (context.retain_count == 0) fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been released");
  if (context.fault) throw Error(*context.fault);
  return context;
}

Context& current() {
  Context* context = top_of_stack();
  if (context == nullptr) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  return usable(*context);
}

Context* valid_context(Context* handle) {
  settings();
  if (std::ranges::none_of(driver().contexts, [&](const Context& context) { return &context == handle; })) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "the handle is not a context");
  }
  return handle;
}

}  // namespace ptxsim
