#pragma once

#include <memory>

namespace smelt::core {

/// A shared_ptr whose counting is not inlined. Expressions copy and drop handles everywhere, and inlining all that
/// would slow every user's build.
template <class T>
class Shared : public std::shared_ptr<const T> {
 public:
  Shared() = default;
  Shared(std::nullptr_t) {}
  Shared(std::shared_ptr<const T> pointer) : std::shared_ptr<const T>(std::move(pointer)) {}
  [[gnu::noinline]] Shared(const Shared& other) : std::shared_ptr<const T>(other) {}
  Shared(Shared&&) noexcept = default;
  [[gnu::noinline]] ~Shared() {}

  Shared& operator=(Shared other) noexcept {
    this->swap(other);
    return *this;
  }
};

}  // namespace smelt::core
