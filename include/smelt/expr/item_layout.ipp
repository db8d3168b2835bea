#pragma once

#include <algorithm>

#include "smelt/core/error.hpp"
#include "smelt/expr/item_layout.hpp"

namespace smelt::expr {

SMELT_INLINE void ItemLayout::add_list(std::vector<bool> is_defined) {
  const auto defined = static_cast<std::size_t>(std::count(is_defined.begin(), is_defined.end(), true));
  lists_.push_back({position_of(items_, lists_.size()), items_, items_ + defined, std::move(is_defined)});
}

SMELT_INLINE std::size_t ItemLayout::position_of(std::size_t item, std::size_t lists) const {
  return lists == 0 ? item : lists_[lists - 1].position + 1 + item - lists_[lists - 1].end;
}

SMELT_INLINE std::string ItemLayout::name_of(std::size_t item) const {
  std::size_t before = 0;
  while (before < lists_.size() && lists_[before].end <= item) ++before;
  if (before == lists_.size() || item < lists_[before].first) {
    return core::format("{} {}", role_, position_of(item, before));
  }
  const List& own = lists_[before];
  std::size_t element = 0;
  for (std::size_t next = own.first; next < item || !own.is_defined[element]; ++element) {
    if (own.is_defined[element]) ++next;
  }
  return core::format("{} {}[{}]", role_, own.position, element);
}

SMELT_INLINE void ItemLayout::require_length(const List& traced, std::size_t length) const {
  if (length == traced.is_defined.size()) return;
  core::fail("plan: {} {} has {} tensors, but the plan was compiled for {}", role_, traced.position, length,
             traced.is_defined.size());
}

SMELT_INLINE void ItemLayout::require_defined_alike(const List& traced, std::size_t element, bool is_defined) const {
  if (is_defined == traced.is_defined[element]) return;
  core::fail("plan: {} {}[{}] is {}, but the plan was compiled for one that is not", role_, traced.position, element,
             is_defined ? "defined" : "undefined");
}

}  // namespace smelt::expr
