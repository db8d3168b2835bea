// Lists and dicts that register what they hold. They compute nothing.
#pragma once

#include "smelt/nn/module.hpp"

namespace smelt::nn {
namespace internal {

template <class Item>
const Item& item_at(const Module& owner, const std::vector<Item>& items, std::int64_t position) {
  const std::int64_t count = std::ssize(items);
  if (position < -count || position >= count) {
    core::fail("{}: there is no item {} in a list of {}", Access::state(owner)->name, position, count);
  }
  return items[position < 0 ? position + count : position];
}

template <class Item>
class Collection : public Module {
 public:
  std::size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  /// In the order in which they were added.
  auto begin() const { return items_->cbegin(); }
  auto end() const { return items_->cend(); }

 protected:
  explicit Collection(const char* name) : Module(name) {}
  Collection(const Collection&) = default;
  Collection& operator=(const Collection&) = default;

  std::vector<Item>& items() const { return *items_; }

 private:
  std::shared_ptr<std::vector<Item>> items_ = std::make_shared<std::vector<Item>>();
};

template <class Item>
class List : public Collection<Item> {
 public:
  /// Its name is its position.
  void push_back(const Item& item) const { this->items().push_back(this->add(std::to_string(this->size()), item)); }

  /// A negative position counts from the end.
  const Item& operator[](std::int64_t position) const { return item_at(*this, this->items(), position); }

 protected:
  List(const char* name, std::span<const Item> items) : Collection<Item>(name) {
    for (const Item& item : items) push_back(item);
  }
};

template <class Item>
class Dict : public Collection<std::pair<std::string, Item>> {
 public:
  /// The name must be new.
  void insert(const std::string& name, const Item& item) const {
    this->items().emplace_back(name, this->add(name, item));
  }

  bool contains(std::string_view name) const { return find(name) != nullptr; }

  const Item& operator[](std::string_view name) const {
    if (const Item* const item = find(name)) return *item;
    core::fail("{}: there is no item '{}'", Access::state(*this)->name, name);
  }

 protected:
  Dict(const char* name, std::initializer_list<std::pair<std::string, Item>> items) : Dict::Collection(name) {
    for (const auto& [key, item] : items) insert(key, item);
  }

 private:
  const Item* find(std::string_view name) const {
    for (const auto& [key, item] : *this) {
      if (key == name) return &item;
    }
    return nullptr;
  }
};

}  // namespace internal

/// Modules of one type. For several types, that is `AnyModule`.
template <std::derived_from<Module> M>
class ModuleList : public internal::List<M> {
 public:
  ModuleList(std::initializer_list<M> modules = {}) : internal::List<M>("ModuleList", modules) {}
  explicit ModuleList(const std::vector<M>& modules) : internal::List<M>("ModuleList", modules) {}
};

/// Parameters, each named by its position.
template <FloatElement T = float>
class ParameterList : public internal::List<Parameter<T>> {
 public:
  ParameterList(std::initializer_list<Parameter<T>> items = {}) : ParameterList::List("ParameterList", items) {}
  explicit ParameterList(const std::vector<Parameter<T>>& items) : ParameterList::List("ParameterList", items) {}
};

/// Modules of one type, by name.
template <std::derived_from<Module> M>
class ModuleDict : public internal::Dict<M> {
 public:
  ModuleDict(std::initializer_list<std::pair<std::string, M>> modules = {})
      : internal::Dict<M>("ModuleDict", modules) {}
};

/// Parameters, by name.
template <FloatElement T = float>
class ParameterDict : public internal::Dict<Parameter<T>> {
 public:
  ParameterDict(std::initializer_list<std::pair<std::string, Parameter<T>>> items = {})
      : ParameterDict::Dict("ParameterDict", items) {}
};

}  // namespace smelt::nn
