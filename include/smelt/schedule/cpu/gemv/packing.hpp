// Packs a constant weight into panels of columns, in the order in which they are read and in the bits that it has.
//
//   levels        [panel, k / fields, column]: i32 words whose fields follow K, lowest first; or narrow floats
//   group terms   [panel, group, column], each in its own type
//
// The layout does not depend on the number of rows, so plans for different numbers share one copy.
#pragma once

#include "smelt/core/buffer.hpp"
#include "smelt/schedule/cpu/gemv/products.hpp"

namespace smelt::schedule::cpu {

/// A parameter [panel, line, column].
struct Panels {
  int parameter = -1;
  std::int64_t lines = 0;
  std::int64_t columns = 0;

  /// Where a line starts. With only one, it serves for all.
  Index offset(const Index& panel, const Index& line) const {
    return (lines == 1 ? panel : panel * lines + line) * columns;
  }
};

struct PackedWeight {
  Panels levels;
  core::Vector<std::pair<fuse::TermId, Panels>> group_terms = {};  // those that are constant and differ along N
};

/// Adds the packed parameters to a GEMV's kernel, and gathers the kernels that fill them.
class WeightPacker {
 public:
  WeightPacker(Gemv& gemv, std::int64_t columns) : gemv_(gemv), columns_(columns) {}

  PackedWeight pack(const Product& product) {
    const Expansion& expansion = product.expansion.value();
    const std::int64_t groups = core::ceil_div(product.k.extent, expansion.group);
    PackedWeight packed{pack_levels(product, groups * expansion.group / expansion.fields())};
    for (const fuse::TermId term : expansion.group_terms) {
      const core::Vector<fuse::TermId> needed = gemv_.kernel.needed_by({term});
      if (!gemv_.kernel.is_constant(needed) || !gemv_.kernel.depends_on(needed, gemv_.n)) continue;
      fuse::Kernel& packing = start(gemv_.kernel.depends_on(needed, product.k) ? groups : 1);
      packing.substitute({product.k, packing.outer[1] * expansion.group});
      packed.group_terms.emplace_back(term, finish(term, packing.terms[term].dtype));
    }
    return packed;
  }

  core::Vector<fuse::Kernel> packings;

 private:
  Panels pack_levels(const Product& product, std::int64_t lines) {
    const Expansion& expansion = product.expansion.value();
    fuse::Kernel& packing = start(lines);
    if (expansion.fields() == 1) {
      packing.substitute_guarded(product.k, packing.outer[1]);
      const Mask exists = Mask().require_within(packing.outer[1], product.k.extent);
      return finish(packing.guard(expansion.level, exists, {}), expansion.dtype);
    }
    using Kind = fuse::Term::Kind;
    const Variable field = packing.new_variable(expansion.fields());
    packing.substitute_guarded(product.k, packing.outer[1] * field.extent + field);
    const auto as_word = [&](fuse::TermId id) { return packing.add_map(MapOp::cast, DType::i32, {id}); };
    const fuse::TermId lowest =
        packing.add({.kind = Kind::literal, .dtype = DType::i32, .number = {0, expansion.lowest}});
    const fuse::TermId place = packing.add({.kind = Kind::index, .dtype = DType::i64, .index = field * expansion.bits});
    const fuse::TermId level = packing.add_map(MapOp::subtract, DType::i32, {as_word(expansion.level), lowest});
    const fuse::TermId placed = packing.add_map(MapOp::shift_left, DType::i32, {level, as_word(place)});
    packing.stages.insert(packing.stages.begin(), fuse::Stage{.axes = Variables(1, field), .value = placed});
    return finish(packing.add_result(0, 0), DType::i32);
  }

  /// A kernel with the GEMV's terms, which as yet stores nothing, over the axes of some panels.
  fuse::Kernel& start(std::int64_t lines) {
    fuse::Kernel& packing = packings.emplace_back(gemv_.kernel);
    packing.outer = {packing.new_variable(core::ceil_div(gemv_.n.extent, columns_)), packing.new_variable(lines),
                     packing.new_variable(columns_)};
    packing.substitute_guarded(gemv_.n, packing.outer[0] * columns_ + packing.outer[2]);
    packing.writes_large_output = false;
    packing.stages = core::Vector<fuse::Stage>(1);
    return packing;
  }

  Panels finish(fuse::TermId value, DType dtype) {
    fuse::Kernel& packing = packings.back();
    const Index offset = flatten(packing.outer);
    const Panels panels{static_cast<int>(packing.parameters.size()), packing.outer[1].extent, columns_};
    packing.parameters.push_back({-1, dtype, offset.range(), core::buffer_alignment, true});
    gemv_.kernel.parameters = packing.parameters;
    packing.stages.back().stores = {{panels.parameter, offset, value}};
    // With the lanes along a word's fields, the kernel is small and so quick to compile.
    packing.family = fuse::Family::row;
    packing.contraction.reset();
    if (packing.reductions() == 0) fuse::arrange_axes(packing);
    return panels;
  }

  Gemv& gemv_;
  std::int64_t columns_;
};

}  // namespace smelt::schedule::cpu
