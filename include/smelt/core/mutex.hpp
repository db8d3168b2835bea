#pragma once

#include <mutex>

#include "smelt/core/config.hpp"

namespace smelt::core {

/// A mutex that a forked child never inherits locked, because `fork` waits until it can take them all.
class Mutex : public std::mutex {
 public:
  Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

 private:
  struct Registry;
  static Registry& registry();

  Mutex* next_ = nullptr;
};

}  // namespace smelt::core

#ifndef SMELT_COMPILED
#include "smelt/core/mutex.ipp"
#endif
