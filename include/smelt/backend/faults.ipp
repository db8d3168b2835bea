#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "smelt/backend/faults.hpp"
#include "smelt/core/error.hpp"
#include "smelt/core/mutex.hpp"

namespace smelt::backend {

struct FaultNames {
  static FaultNames& instance() {
    static auto* const all = new FaultNames;
    return *all;
  }

  core::Mutex mutex;
  std::vector<std::string> names;
};

SMELT_INLINE int fault_number(std::string_view name) {
  auto& [mutex, names] = FaultNames::instance();
  const std::lock_guard lock(mutex);
  const auto number = static_cast<int>(std::find(names.begin(), names.end(), name) - names.begin());
  if (number == std::ssize(names) && number < fault_flag_count - 1) names.emplace_back(name);
  return number;
}

SMELT_INLINE void report_faults(std::span<std::int32_t> flags) {
  std::string culprits;
  for (std::size_t number = 0; number < flags.size(); ++number) {
    if (flags[number] == 0) continue;
    flags[number] = 0;
    auto& [mutex, names] = FaultNames::instance();
    const std::lock_guard lock(mutex);
    culprits += culprits.empty() ? "" : ", ";
    culprits += number < names.size() ? names[number] : "an operator";
  }
  if (!culprits.empty()) core::fail("{}: an index is out of range (indices and labels count from 0)", culprits);
}

}  // namespace smelt::backend
