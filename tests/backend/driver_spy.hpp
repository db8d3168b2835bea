// Counts and replaces the driver's functions in Smelt's own table of them, which works on a GPU too.
#pragma once

#include <map>
#include <mutex>
#include <smelt/backend/cuda/driver.hpp>

using smelt::backend::cuda::Driver;
using Calls = std::map<std::string, int>;

/// While it lives, Smelt's calls of the driver pass through here.
class Spy {
 public:
  Spy() {
    real = table();
    calls.clear();
#define WATCH(name, ...) \
  if (real.name != nullptr) table().name = [](auto... arguments) { return note(#name), real.name(arguments...); };
    SMELT_CUDA_FUNCTIONS(WATCH)
    SMELT_CUDA_GRAPH_FUNCTIONS(WATCH)
    SMELT_CUDA_REPLAY_FUNCTIONS(WATCH)
    SMELT_CUDA_OPTIONAL_FUNCTIONS(WATCH)
#undef WATCH
  }
  Spy(const Spy&) = delete;
  Spy& operator=(const Spy&) = delete;
  ~Spy() { table() = real; }

  static Driver& table() { return const_cast<Driver&>(smelt::backend::cuda::driver()); }

  static inline Calls calls;

 private:
  static void note(const char* name) {
    const std::lock_guard lock(mutex);
    ++calls[name];
  }

  static inline Driver real;
  static inline std::mutex mutex;
};

template <class Work>
Calls calls_of(const Work& work) {
  const Spy spy;
  work();
  return Spy::calls;
}
