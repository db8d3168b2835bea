// Where a plan's arguments, or its results, lie in the flat sequence of tensors and numbers that the runtime takes.
#pragma once

#include <string>
#include <vector>

namespace smelt::expr {

/// An item is a tensor or a number. A std::vector of tensors has an item for each tensor that is defined.
class ItemLayout {
 public:
  struct List {
    std::size_t position = 0;  // among the arguments, or among the results
    std::size_t first = 0;     // its items are those from this one
    std::size_t end = 0;       // up to this one
    std::vector<bool> is_defined = {};
  };

  /// `role` is what errors call one of them.
  explicit ItemLayout(const char* role) : role_(role) {}

  void add_item() { ++items_; }
  /// Its items are added next.
  void add_list(std::vector<bool> is_defined);

  std::size_t items() const { return items_; }
  const List& list(std::size_t number) const { return lists_[number]; }

  /// Such as "argument 2", or "argument 1[4]" for a tensor of a list.
  std::string name_of(std::size_t item) const;
  /// These throw if a run's list is unlike the one that was traced.
  void require_length(const List& traced, std::size_t length) const;
  void require_defined_alike(const List& traced, std::size_t element, bool is_defined) const;

 private:
  /// For an item that follows the first so many lists, and is in none.
  std::size_t position_of(std::size_t item, std::size_t lists) const;

  const char* role_;
  std::size_t items_ = 0;
  std::vector<List> lists_;
};

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/item_layout.ipp"
#endif
