// Counts the floating-point operations of kernels, and the bytes that they must move.
#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// The work of one run of a kernel, or of several that run as one and pass their results on without storing them.
///
/// It is what the kernel says, whatever its schedule does: a multiply-add is two operations even under Winograd's
/// algorithm, any other function is one, and an element that is read again costs nothing more.
class Work {
 public:
  void add(const Kernel& kernel) {
    core::Vector<double> loaded(kernel.parameters.size(), 0.0);
    core::Vector<double> stored(kernel.parameters.size(), 0.0);
    for (const Stage& stage : kernel.stages) {
      const core::Vector<TermId> needed = kernel.needed_by(stage);
      const double points = points_of(kernel, stage, [](Variable) { return true; });
      flops_ += points * operations_of(kernel, stage, needed);
      for (const Store& store : stage.stores) {
        const bool is_nested = kernel.family == Family::nested;
        stored[store.parameter] += is_nested ? static_cast<double>(store.offset.range().size()) : points;
      }
      for (const TermId id : needed) {
        if (kernel.terms[id].reads_memory()) loaded[kernel.terms[id].parameter] += elements_read(kernel, stage, id);
      }
    }
    const std::size_t earlier = stores_.size();
    for (std::size_t position = 0; position < kernel.parameters.size(); ++position) {
      const Parameter& parameter = kernel.parameters[position];
      const auto bytes = [&](double elements) {
        return std::min<double>(elements, parameter.offsets.size()) * size_of(parameter.dtype);
      };
      if (stored[position] > 0) stores_.push_back({parameter.buffer, bytes(stored[position])});
      if (loaded[position] > 0 && !take_passed(parameter.buffer, earlier)) loaded_bytes_ += bytes(loaded[position]);
    }
  }

  double flops() const { return flops_; }

  double bytes() const {
    double sum = loaded_bytes_;
    for (const Stored& store : stores_) sum += store.bytes;
    return sum;
  }

 private:
  struct Stored {
    int buffer = -1;
    double bytes = 0;
  };

  static double points_of(const Kernel& kernel, const Stage& stage, core::FunctionRef<bool(Variable)> counts) {
    double points = 1;
    for (const Variables* axes : {&kernel.tiles, &kernel.outer, &stage.tile, &stage.axes}) {
      for (const Variable axis : *axes) points *= counts(axis) ? static_cast<double>(axis.extent) : 1;
    }
    return points;
  }

  static double elements_read(const Kernel& kernel, const Stage& stage, TermId load) {
    const Term& term = kernel.terms[load];
    if (term.kind == Term::Kind::gather) {
      const core::Vector<TermId> needed = kernel.needed_by(core::Vector<TermId>{load});
      return points_of(kernel, stage, [&](Variable axis) { return kernel.depends_on(needed, axis); });
    }
    const double points = points_of(kernel, stage, [&](Variable axis) { return term.index.depends_on(axis); });
    return std::min<double>(points, term.index.range().size());
  }

  static bool is_arithmetic(const Term& term) {
    return term.kind == Term::Kind::map && core::is_float(term.dtype) && term.op != MapOp::cast &&
           term.op != MapOp::select && term.op != MapOp::bits;
  }

  /// At each point. A contraction computes its operands once for a whole tile, so they are left out.
  static int operations_of(const Kernel& kernel, const Stage& stage, const core::Vector<TermId>& needed) {
    if (kernel.family == Family::contraction && stage.stores.empty()) return 2;
    if (stage.tile.size() > 1) return 2;
    const TermId folded = kernel.family == Family::scatter ? stage.stores[0].value : stage.value;
    int count = folded >= 0 && core::is_float(kernel.terms[folded].dtype) ? 1 : 0;
    for (const TermId id : needed) count += is_arithmetic(kernel.terms[id]) ? 1 : 0;
    return count;
  }

  /// Whether one of the first `count` stores wrote `buffer`, which then never reaches memory.
  bool take_passed(int buffer, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      if (stores_[i].buffer != buffer) continue;
      stores_[i].bytes = 0;
      return true;
    }
    return false;
  }

  double flops_ = 0;
  double loaded_bytes_ = 0;
  core::Vector<Stored> stores_;
};

}  // namespace smelt::fuse
