#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "smelt/core/tensor.hpp"

namespace smelt {
namespace core {
struct DictAccess;
}  // namespace core

/// Tensors of any element types, by name, such as a model's weights. It holds handles, so it copies no elements.
class TensorDict {
 public:
  /// In sorted order.
  std::vector<std::string> names() const {
    std::vector<std::string> list;
    list.reserve(size());
    for (const auto& [name, array] : arrays_) list.push_back(name);
    return list;
  }

  std::size_t size() const { return arrays_.size(); }
  bool contains(std::string_view name) const { return arrays_.contains(name); }
  DType dtype(std::string_view name) const { return find(name)->dtype; }
  Shape shape(std::string_view name) const { return find(name)->shape; }

  /// The tensor of that name, whose element type must be `T`.
  template <Element T>
  Tensor<T> get(std::string_view name) const {
    const core::ArrayHandle& array = find(name);
    if (array->dtype != dtype_of<T>) {
      core::fail("the tensor '{}' in {} holds {}, but {} was asked for", name, origin_, array->dtype, dtype_of<T>);
    }
    return core::Access::make<Tensor<T>>(array);
  }

  /// Adds a tensor, or replaces the one of that name.
  template <Element T>
  void set(std::string name, const Tensor<T>& tensor) {
    arrays_.insert_or_assign(std::move(name), core::Access::array(tensor));
  }

  /// Removes a tensor, and tells whether there was one.
  bool erase(const std::string& name) { return arrays_.erase(name) > 0; }

  /// Gives a tensor another name, which no other may have.
  void rename(const std::string& name, std::string new_name) {
    core::ArrayHandle array = find(name);
    if (new_name != name && contains(new_name))
      core::fail("rename: {} has a tensor named '{}' already", origin_, new_name);
    erase(name);
    arrays_.emplace(std::move(new_name), std::move(array));
  }

  /// Free text that is saved and loaded with the tensors.
  std::map<std::string, std::string>& metadata() { return metadata_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }

 private:
  friend core::DictAccess;

  const core::ArrayHandle& find(std::string_view name) const {
    const auto found = arrays_.find(name);
    if (found == arrays_.end()) core::fail("there is no tensor named '{}' in {}", name, origin_);
    return found->second;
  }

  std::map<std::string, core::ArrayHandle, std::less<>> arrays_;
  std::map<std::string, std::string> metadata_;
  std::string origin_ = "the TensorDict";
};

/// The way in for readers, writers and modules, which know element types only at run time.
struct core::DictAccess {
  static auto& arrays(auto& tensors) { return tensors.arrays_; }
  static void set_path(TensorDict& tensors, const std::string& path) { tensors.origin_ = "'" + path + "'"; }
};

}  // namespace smelt
