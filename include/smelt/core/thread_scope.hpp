#pragma once

namespace smelt::core {

/// A setting that holds for one thread while an object lives. `Scope` derives from this.
template <class Scope>
class ThreadScope {
 public:
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 protected:
  /// This thread's innermost scope, and the one around this one. Either may be null.
  static const Scope* innermost() { return static_cast<const Scope*>(innermost_); }
  const Scope* outer() const { return static_cast<const Scope*>(outer_); }

 private:
  friend Scope;

  ThreadScope() : outer_(innermost_) { innermost_ = this; }
  ~ThreadScope() {
    // A scope that is a member of something may end before one that began later.
    ThreadScope** link = &innermost_;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link == this) *link = outer_;
  }

  static inline thread_local ThreadScope* innermost_ = nullptr;

  ThreadScope* outer_;
};

}  // namespace smelt::core
