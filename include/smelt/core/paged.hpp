// Elements that are in memory only while something reads them. A weight that has been repacked then takes no room
// twice.
#pragma once

#include <memory>

namespace smelt::core {

class Paged {
 public:
  virtual ~Paged() = default;
  /// Brings the elements to their address, or throws. They stay until as many calls of `unpin`.
  virtual void pin() = 0;
  virtual void unpin() noexcept = 0;
};

/// Pins elements while it lives, unless they go first. With null it does nothing.
class Pin {
 public:
  explicit Pin(const std::shared_ptr<Paged>& paged) : paged_(paged) {
    if (paged != nullptr) paged->pin();
  }
  Pin(Pin&&) noexcept = default;
  Pin& operator=(Pin&&) = delete;
  ~Pin() {
    if (const std::shared_ptr<Paged> paged = paged_.lock()) paged->unpin();
  }

 private:
  std::weak_ptr<Paged> paged_;
};

}  // namespace smelt::core
