// The library's own list, for all that its public interface does not hand to the user.
//
// For each element type std::vector brings some eighty functions, which push_options.hpp cannot reach. This has the
// same interface in about a dozen, and the difference is about a fifth of a user's build.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>

#include "smelt/core/error.hpp"

namespace smelt::core {

/// What does not depend on the type of the elements.
class VectorStorage {
 public:
  VectorStorage() = default;
  VectorStorage(VectorStorage&& other) noexcept : memory_(other.memory_), size_(other.size_), room_(other.room_) {
    other.memory_ = nullptr;
    other.size_ = other.room_ = 0;
  }
  ~VectorStorage() {
    if (memory_ != nullptr) ::operator delete(memory_);
  }

  std::size_t size() const { return size_; }
  std::size_t capacity() const { return room_; }
  bool empty() const { return size_ == 0; }

 protected:
  void swap_storage(VectorStorage& other) noexcept {
    std::swap(memory_, other.memory_);
    std::swap(size_, other.size_);
    std::swap(room_, other.room_);
  }

  /// Takes new memory for at least `count` elements, and gives back the old with its contents.
  [[gnu::noinline]] VectorStorage reallocate(std::size_t count, std::size_t element_size) {
    if (count > PTRDIFF_MAX / element_size) fail("a list of {} elements is too long", count);
    VectorStorage other;
    other.room_ = count > 2 * room_ ? count : 2 * room_;
    other.memory_ = ::operator new(other.room_ * element_size);
    other.size_ = size_;
    swap_storage(other);
    return other;
  }

  [[gnu::noinline]] void grow_bytes(std::size_t count, std::size_t element_size) {
    const VectorStorage old = reallocate(count, element_size);
    if (size_ > 0) __builtin_memcpy(memory_, old.memory_, size_ * element_size);
  }

  static void* memory_of(const VectorStorage& storage) { return storage.memory_; }

  void* memory_ = nullptr;
  std::size_t size_ = 0;
  std::size_t room_ = 0;
};

/// Moving a `T` must not throw.
template <class T>
class Vector : public VectorStorage {
 public:
  using value_type = T;

  // The others delegate to this one, so that the destructor runs if an element's constructor throws.
  Vector() = default;
  explicit Vector(std::size_t count) : Vector() { resize(count); }
  Vector(std::size_t count, const T& value) : Vector() { resize(count, value); }
  Vector(std::initializer_list<T> values) : Vector() { append(values.begin(), values.end()); }
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  Vector(const Iterator& first, const Iterator& last) : Vector() {
    append(first, last);
  }
  Vector(const Vector& other) : Vector() { append(other.begin(), other.end()); }
  Vector(Vector&&) noexcept = default;
  ~Vector() {
    if constexpr (!std::is_trivially_destructible_v<T>) truncate(0);
  }

  Vector& operator=(Vector other) noexcept {
    swap_storage(other);
    return *this;
  }

  void swap(Vector& other) noexcept { swap_storage(other); }

  T* data() { return static_cast<T*>(memory_); }
  const T* data() const { return static_cast<const T*>(memory_); }
  T* begin() { return static_cast<T*>(memory_); }
  const T* begin() const { return static_cast<const T*>(memory_); }
  T* end() { return static_cast<T*>(memory_) + size_; }
  const T* end() const { return static_cast<const T*>(memory_) + size_; }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto rend() const { return std::reverse_iterator(begin()); }

  T& operator[](std::size_t position) { return static_cast<T*>(memory_)[position]; }
  const T& operator[](std::size_t position) const { return static_cast<const T*>(memory_)[position]; }
  T& at(std::size_t position) { return const_cast<T&>(std::as_const(*this).at(position)); }
  const T& at(std::size_t position) const {
    ensure(position < size_, "a position is within its list");
    return (*this)[position];
  }
  T& front() { return *begin(); }
  const T& front() const { return *begin(); }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  [[gnu::noinline]] void reserve(std::size_t count) {
    if (count <= room_) return;
    if constexpr (std::is_trivially_copyable_v<T>) {
      grow_bytes(count, element_size);
    } else {
      const VectorStorage old = reallocate(count, element_size);
      T* source = static_cast<T*>(memory_of(old));
      for (T* target = begin(); target != end(); ++target, ++source) {
        ::new (static_cast<void*>(target)) T(std::move(*source));
        source->~T();
      }
    }
  }

  /// By value, since `value` may be an element that growing would move.
  void push_back(T value) {
    if (size_ == room_) reserve(size_ + 1);
    ::new (static_cast<void*>(end())) T(std::move(value));
    ++size_;
  }

  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    push_back(T(std::forward<Arguments>(arguments)...));
    return back();
  }

  void pop_back() { truncate(size_ - 1); }
  void clear() { truncate(0); }

  void resize(std::size_t count) {
    reserve(count);
    for (truncate(count); size_ < count; ++size_) ::new (static_cast<void*>(end())) T();
  }
  void resize(std::size_t count, T value) {  // NOLINT(performance-unnecessary-value-param): it may be an element
    reserve(count);
    for (truncate(count); size_ < count; ++size_) ::new (static_cast<void*>(end())) T(value);
  }

  void assign(std::size_t count, const T& value) { *this = Vector(count, value); }
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  void assign(Iterator first, Iterator last) {
    *this = Vector(first, last);
  }

  T* insert(const T* place, T value) {
    const std::size_t position = place - begin();
    push_back(std::move(value));
    return bring_forward(position, 1);
  }
  /// The range must not be part of this list.
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  T* insert(const T* place, Iterator first, Iterator last) {
    const std::size_t position = place - begin();
    append(first, last);
    return bring_forward(position, last - first);
  }
  T* insert(const T* place, std::initializer_list<T> values) { return insert(place, values.begin(), values.end()); }
  T* insert(const T* place, std::size_t count, const T& value) {
    const std::size_t position = place - begin();
    resize(size_ + count, value);
    return bring_forward(position, count);
  }

  T* erase(const T* first, const T* last) {
    T* const place = begin() + (first - begin());
    const std::size_t count = last - first;
    for (T* target = place; count > 0 && target + count != end(); ++target) *target = std::move(target[count]);
    truncate(size_ - count);
    return place;
  }
  T* erase(const T* place) { return erase(place, place + 1); }

  bool operator==(const Vector& other) const {
    if (size_ != other.size_) return false;
    if constexpr (std::is_integral_v<T>) {
      return empty() || __builtin_memcmp(memory_, other.memory_, size_ * element_size) == 0;
    } else {
      std::size_t same = 0;
      while (same < size_ && (*this)[same] == other[same]) ++same;
      return same == size_;
    }
  }

 private:
  template <class Iterator>
  void append(Iterator first, const Iterator& last) {
    reserve(size_ + (last - first));
    for (; first != last; ++first, ++size_) ::new (static_cast<void*>(end())) T(*first);
  }

  void truncate(std::size_t count) {
    while (size_ > count) static_cast<T*>(memory_)[--size_].~T();
  }

  /// Moves the last `count` elements to `position`, ahead of those that are there.
  T* bring_forward(std::size_t position, std::size_t count) {
    if (count > 0 && position + count < size_) {
      reverse(begin() + position, end() - count);
      reverse(end() - count, end());
      reverse(begin() + position, end());
    }
    return begin() + position;
  }

  static void reverse(T* first, T* last) {
    for (; last - first > 1; ++first) std::swap(*first, *--last);
  }

  static constexpr std::size_t element_size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer
};

/// As std::erase_if, for either kind of vector.
template <class List, class Predicate>
std::size_t erase_if(List& list, const Predicate& unwanted) {
  const std::size_t size = list.size();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < size; ++i) {
    if (unwanted(list[i])) continue;
    if (kept++ != i) list[kept - 1] = std::move(list[i]);
  }
  while (list.size() > kept) list.pop_back();
  return size - kept;
}

template <class List>
std::size_t erase(List& list, typename List::value_type value) {
  return core::erase_if(list, [&](const auto& element) { return element == value; });
}

}  // namespace smelt::core
