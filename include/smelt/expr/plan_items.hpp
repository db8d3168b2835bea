// Between a plan's typed arguments and results, and the flat sequences of a `CompiledFunction`.
#pragma once

#include "smelt/core/small_array.hpp"
#include "smelt/expr/compiled_function.hpp"
#include "smelt/expr/leaves.hpp"

namespace smelt::expr {

template <class A>
inline constexpr bool is_tensor = false;
template <class T>
inline constexpr bool is_tensor<Tensor<T>> = true;

template <class A>
inline constexpr bool is_tensor_list = false;
template <class T>
inline constexpr bool is_tensor_list<std::vector<Tensor<T>>> = true;

/// The items of a run's arguments or outputs. It throws if their lists are unlike those that were traced.
template <class Item>
class Items {
 public:
  template <class... Parts>
  explicit Items(const ItemLayout& layout, const Parts&... parts) : layout_(layout), items_(layout.items()) {
    (add(parts), ...);
  }

  std::span<const Item> span() { return items_.span(); }

 private:
  template <Element T>
  void add(T number) {
    items_[count_++] = Item{nullptr, number_as<T>(number)};
  }

  template <Element T>
  void add(const Tensor<T>& tensor) {
    items_[count_++] = Item{core::Access::array(tensor).get()};
  }

  template <Element T>
  void add(const std::vector<Tensor<T>>& list) {
    const ItemLayout::List& traced = layout_.list(lists_++);
    layout_.require_length(traced, list.size());
    for (std::size_t i = 0; i < list.size(); ++i) {
      layout_.require_defined_alike(traced, i, list[i].defined());
      if (list[i].defined()) add(list[i]);
    }
  }

  template <class... Parts>
  void add(const std::tuple<Parts...>& parts) {
    std::apply([this](const auto&... each) { (this->add(each), ...); }, parts);
  }

  const ItemLayout& layout_;
  core::SmallArray<Item> items_;
  std::size_t count_ = 0;
  std::size_t lists_ = 0;
};

/// Room for the arrays that a call gives, which it then hands out in order.
class ResultReader {
 public:
  explicit ResultReader(const ItemLayout& layout) : layout_(layout), arrays_(layout.items()) {}

  std::span<core::ArrayHandle> span() { return arrays_; }

  template <Element T>
  void read(Tensor<T>& tensor) {
    tensor = core::Access::make<Tensor<T>>(std::move(arrays_[count_++]));
  }

  template <Element T>
  void read(std::vector<Tensor<T>>& list) {
    const std::vector<bool>& is_defined = layout_.list(lists_++).is_defined;
    list.resize(is_defined.size());
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (is_defined[i]) read(list[i]);
    }
  }

  template <class... Parts>
  void read(std::tuple<Parts...>& parts) {
    std::apply([this](auto&... each) { (this->read(each), ...); }, parts);
  }

 private:
  const ItemLayout& layout_;
  core::Vector<core::ArrayHandle> arrays_;
  std::size_t count_ = 0;
  std::size_t lists_ = 0;
};

}  // namespace smelt::expr
