#pragma once

#include <cstddef>
#include <utility>

namespace smelt::core {

/// A stable sort by a key, for a handful of elements. It costs a user's build far less than
/// std::ranges::stable_sort, for which Clang also gives a deprecation warning with libstdc++ 12.
template <class Container, class Key>
void sort_by(Container& elements, const Key& key) {
  for (std::size_t sorted = 1; sorted < elements.size(); ++sorted) {
    for (std::size_t i = sorted; i > 0 && key(elements[i]) < key(elements[i - 1]); --i) {
      std::swap(elements[i], elements[i - 1]);
    }
  }
}

}  // namespace smelt::core
