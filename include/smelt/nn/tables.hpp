// Torch7's branching containers, and its stages for lists. A table is a std::vector.
#pragma once

#include "smelt/nn/sequential.hpp"
#include "smelt/ops/arrangement.hpp"
#include "smelt/ops/padding.hpp"

namespace smelt::nn {
namespace internal {

template <Element T>
class Branches : public List<AnyModule<T>> {
 protected:
  Branches(const char* name, std::initializer_list<AnyModule<T>> branches) : Branches::List(name, branches) {}

  std::vector<Lazy<T>> results(const Lazy<T>& x) const {
    std::vector<Lazy<T>> list;
    list.reserve(this->size());
    for (const AnyModule<T>& branch : *this) list.push_back(branch(x));
    return list;
  }
};

}  // namespace internal

/// Gives its input to each branch, and lists the results.
template <Element T = float>
class ConcatTable : public internal::Branches<T> {
 public:
  template <class... Stages>
  explicit ConcatTable(Stages... branches) : internal::Branches<T>("ConcatTable", {std::move(branches)...}) {}

  std::vector<Lazy<T>> operator()(const Lazy<T>& x) const { return this->results(x); }
};

/// Gives its input to each branch, and joins the results along `axis`.
template <Element T = float>
class Concat : public internal::Branches<T> {
 public:
  template <class... Stages>
  explicit Concat(std::int64_t axis, Stages... branches)
      : internal::Branches<T>("Concat", {std::move(branches)...}), axis_(axis) {}

  Lazy<T> operator()(const Lazy<T>& x) const { return concat(this->results(x), axis_); }

 private:
  std::int64_t axis_;
};

/// The sum of a list.
class CAddTable : public Module {
 public:
  CAddTable() : Module("CAddTable") {}

  template <NumericOperand E>
  Lazy<typename E::value_type> operator()(const std::vector<E>& table) const {
    if (table.empty()) core::fail("CAddTable: the list is empty");
    Lazy<typename E::value_type> total = table[0];
    for (const E& term : std::span(table).subspan(1)) total = total + term;
    return total;
  }
};

/// The list of the slices along `axis`.
class SplitTable : public Module {
 public:
  explicit SplitTable(std::int64_t axis) : Module("SplitTable", std::to_string(axis)), axis_(axis) {}

  auto operator()(Operand auto x) const { return unbind(std::move(x), axis_); }

 private:
  std::int64_t axis_;
};

/// One item of a list. A negative position counts from the end.
class SelectTable : public Module {
 public:
  explicit SelectTable(std::int64_t position) : Module("SelectTable", std::to_string(position)), position_(position) {}

  template <class Item>
  Item operator()(const std::vector<Item>& table) const {
    return internal::item_at(*this, table, position_);
  }

 private:
  std::int64_t position_;
};

/// One list of all the operands in nested vectors and tuples.
class FlattenTable : public Module {
 public:
  FlattenTable() : Module("FlattenTable") {}

  template <class Table>
  auto operator()(const Table& table) const {
    if constexpr (Operand<Table>) {
      return std::vector<Lazy<typename Table::value_type>>{table};
    } else if constexpr (requires { table.begin(); }) {
      decltype((*this)(*table.begin())) flat;
      for (const auto& item : table) append(flat, item);
      return flat;
    } else {
      decltype((*this)(std::get<0>(table))) flat;
      std::apply([&](const auto&... items) { (this->append(flat, items), ...); }, table);
      return flat;
    }
  }

 private:
  void append(auto& flat, const auto& item) const {
    for (auto& operand : (*this)(item)) flat.push_back(std::move(operand));
  }
};

}  // namespace smelt::nn
