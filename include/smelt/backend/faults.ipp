#pragma once

#include <algorithm>

#include "smelt/backend/faults.hpp"
#include "smelt/core/error.hpp"
#include "smelt/core/join.hpp"

namespace smelt::backend {

inline int flag_at(std::ptrdiff_t position) {
  return static_cast<int>(std::min<std::ptrdiff_t>(position, core::fault_flag_count - 1));
}

SMELT_INLINE int Culprits::add(std::string_view name) {
  const std::ptrdiff_t position = std::find(names_.begin(), names_.end(), name) - names_.begin();
  if (position == std::ssize(names_)) names_.emplace_back(name);
  return flag_at(position);
}

SMELT_INLINE void Culprits::add(const Culprits& suspects, std::uint64_t flags) {
  for (std::ptrdiff_t position = 0; position < std::ssize(suspects.names_); ++position) {
    if ((flags >> 8 * flag_at(position) & 0xFF) != 0) add(suspects.names_[position]);
  }
}

SMELT_INLINE std::string Culprits::message() const {
  core::Vector<std::string> indexers;
  core::Vector<std::string> complaints;
  for (const std::string& name : names_) {
    // A check of something other than an index says after its name what is wrong.
    (name.find(':') == std::string::npos ? indexers : complaints).push_back(name);
  }
  if (indexers.empty()) return core::format("{}", fmt::join(complaints, ", "));
  return core::format("{}: an index is out of range (indices and labels count from 0){}{}", fmt::join(indexers, ", "),
                      complaints.empty() ? "" : "; ", fmt::join(complaints, ", "));
}

SMELT_INLINE void Culprits::report() const {
  if (!empty()) core::fail("{}", message());
}

SMELT_INLINE void Culprits::report(std::uint64_t flags) const {
  Culprits guilty;
  guilty.add(*this, flags);
  guilty.report();
}

}  // namespace smelt::backend
