// The index fault: which operators the flags of core/fault_flags.hpp stand for, and the error that names them.
#pragma once

#include <string>
#include <string_view>

#include "smelt/core/config.hpp"
#include "smelt/core/fault_flags.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend {

/// Operators, each once.
class Culprits {
 public:
  /// Gives its flag.
  int add(std::string_view name);
  /// Adds those of `suspects` whose flags are set.
  void add(const Culprits& suspects, std::uint64_t flags);

  bool empty() const { return names_.empty(); }
  std::string message() const;
  /// Throws unless it is empty.
  void report() const;
  /// Throws if any of its operators' flags is set.
  void report(std::uint64_t flags) const;

 private:
  core::Vector<std::string> names_;
};

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/faults.ipp"
#endif
