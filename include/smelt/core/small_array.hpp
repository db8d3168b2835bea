#pragma once

#include <memory>
#include <span>

namespace smelt::core {

/// Room for `size` trivial values that is on the stack unless it is large, so that running a plan allocates nothing.
template <class T>
class SmallArray {
 public:
  explicit SmallArray(std::size_t size)
      : spilled_(size > capacity ? new T[size] : nullptr), elements_(spilled_ ? spilled_.get() : local_.values, size) {}
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;

  T& operator[](std::size_t position) { return elements_[position]; }
  std::span<T> span() { return elements_; }

 private:
  static constexpr std::size_t capacity = 1024;

  // A union leaves the values unset, even of a type that has default values.
  union Local {
    Local() {}
    T values[capacity];
  };

  Local local_;
  std::unique_ptr<T[]> spilled_;
  std::span<T> elements_;
};

}  // namespace smelt::core
