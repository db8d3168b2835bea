// Casts of trees whose element types are known only at run time.
#pragma once

#include "smelt/expr/expr.hpp"

namespace smelt::expr {

struct Conversion {
  static constexpr std::string_view name = "cast";
  DType dtype = DType::f32;

  graph::Value lower(graph::Value x) const { return graph::cast(x, dtype); }

  /// Applies it to the last value. It must outlive the recording.
  void record_into(Recording& recording) const {
    recording.apply(operation_of<Conversion, 0>, this, 1);
    recording.option(static_cast<int>(dtype));
  }
};

class ConvertedTree final : public ErasedTree {
 public:
  ConvertedTree(AnyTree source, DType dtype) : source_(std::move(source)), conversion_{dtype} {}

  void record_into(Recording& recording) const override {
    recording.erased(*source_);
    conversion_.record_into(recording);
  }

 private:
  AnyTree source_;
  Conversion conversion_;
};

/// A tree of `from` as one of `to`. A null one stays so.
inline AnyTree converted(const AnyTree& tree, DType from, DType to) {
  if (tree == nullptr || from == to) return tree;
  return ErasedTree::share(new ConvertedTree(tree, to));
}

template <Element T>
Lazy<T> converted(const AnyTree& tree, DType from) {
  return Walker::make_lazy<Lazy<T>>(converted(tree, from, dtype_of<T>));
}

}  // namespace smelt::expr
