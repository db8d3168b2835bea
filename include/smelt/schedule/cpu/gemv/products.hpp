// Recognises a kernel whose time goes to reading narrow weights: each reduction multiplies a few rows by a matrix.
//
//   y[m, n] = f(sum over k of a(m, k) * b(n, k), ...)
#pragma once

#include "smelt/fuse/axes.hpp"
#include "smelt/schedule/cpu/gemm/interleaving.hpp"
#include "smelt/schedule/cpu/gemv/expansion.hpp"

namespace smelt::schedule::cpu {

struct Product {
  fuse::TermId a = -1;
  fuse::TermId b = -1;
  Variable k = {};
  std::optional<Expansion> expansion = {};  // if B is to be packed
};

/// A kernel with one axis for each of M and N, and one for each reduction.
struct Gemv {
  fuse::Kernel kernel;
  Variable m = {};
  Variable n = {};
  core::Vector<Product> products = {};  // for each member of each reduction
};

/// Makes one axis of several, the first of them outermost.
inline Variable flatten_axes(fuse::Kernel& kernel, const Variables& axes) {
  const Variable flat = kernel.new_variable(volume(axes));
  kernel.substitute(Bindings().bind_digits(axes, flat));
  return flat;
}

/// Empty unless a member sums products of f32 that can be computed in any order. B is the factor with more elements.
inline std::optional<Product> as_product(const fuse::Kernel& kernel, const fuse::Member& member) {
  using Kind = fuse::Term::Kind;
  const fuse::Term& term = kernel.terms[member.value];
  const bool is_plain_sum = member.op == MapOp::add && member.combiner == fuse::Combiner::plain;
  if (!is_plain_sum || !is_map(term, MapOp::multiply) || term.dtype != DType::f32) return std::nullopt;
  const auto count_lines = [&](fuse::TermId factor) {
    const core::Vector<fuse::TermId> needed = kernel.needed_by({factor});
    std::int64_t lines = 1;
    for (const Variable axis : kernel.outer) lines *= kernel.depends_on(needed, axis) ? axis.extent : 1;
    return lines;
  };
  Product product{term.operands[0], term.operands[1]};
  if (count_lines(product.a) > count_lines(product.b)) std::swap(product.a, product.b);
  for (const fuse::TermId id : kernel.needed_by({product.a})) {
    if (kernel.terms[id].kind == Kind::stage) return std::nullopt;
  }
  for (const fuse::TermId id : kernel.needed_by({product.b})) {
    const Kind kind = kernel.terms[id].kind;
    if (kind == Kind::stage || kind == Kind::check || kind == Kind::gather || kind == Kind::random) return std::nullopt;
  }
  if (source_of(kernel, product.a) == nullptr || source_of(kernel, product.b) == nullptr) return std::nullopt;
  return product;
}

/// Whether B can be read where it is, in vectors along an axis.
inline bool runs_along(const fuse::Kernel& kernel, const Product& product, Variable axis) {
  const fuse::Term& source = *source_of(kernel, product.b);
  return source.index.stride(axis) == 1 && !source.mask.depends_on(product.k);
}

inline bool has_narrow_weight(const Gemv& gemv, const Product& product) {
  const fuse::Term& source = *source_of(gemv.kernel, product.b);
  // A byte may hold several levels, but a window reads far fewer elements than it has.
  const bool is_matrix = 4 * source.index.range().size() >= gemv.n.extent * product.k.extent;
  const bool is_contiguous = runs_along(gemv.kernel, product, product.k) || runs_along(gemv.kernel, product, gemv.n);
  // A row kernel reads floats in place as fast, if there is one row.
  const int widest = gemv.m.extent == 1 && gemv.kernel.family == fuse::Family::row ? 1 : 2;
  return product.expansion || (size_of(source.dtype) <= widest && is_matrix && is_contiguous);
}

/// Sorts the outer axes into M and N. It fails if both factors of a product have one of them.
inline bool flatten_outer_axes(Gemv& gemv) {
  fuse::Kernel& kernel = gemv.kernel;
  core::Vector<fuse::TermId> as;
  core::Vector<fuse::TermId> bs;
  for (const Product& product : gemv.products) {
    as.push_back(product.a);
    bs.push_back(product.b);
  }
  fuse::sort_by_step(kernel.outer, kernel.stages.back().stores[0].offset);
  Variables m;
  Variables n;
  for (const Variable axis : kernel.outer) {
    const bool in_b = kernel.depends_on(kernel.needed_by(bs), axis);
    if (in_b && kernel.depends_on(kernel.needed_by(as), axis)) return false;
    (in_b ? n : m).push_back(axis);
  }
  gemv.m = flatten_axes(kernel, m);
  gemv.n = flatten_axes(kernel, n);
  kernel.outer = {gemv.m, gemv.n};
  return true;
}

/// With more rows, a GEMM's tiles repay the copy that they read. That is late for bytes, which it expands slowly, and
/// early for constant floats that it multiplies in dot products.
inline std::int64_t most_rows(const fuse::Kernel& kernel, const Product& product, const Target& target) {
  if (size_of(source_of(kernel, product.b)->dtype) == 1) return 32;
  const bool takes_dots =
      kernel.contraction && kernel.contraction->b_is_constant && instruction_for_words(kernel, target) != nullptr;
  return takes_dots ? 4 : 8;
}

/// With few columns, there would be too few tasks.
inline std::optional<Gemv> as_gemv(const fuse::Kernel& kernel, const Target& target) {
  constexpr std::int64_t fewest_columns = 64;
  constexpr std::int64_t shortest_k = 32;
  const auto is_narrow = [](const fuse::Term& term) { return term.reads_memory() && size_of(term.dtype) <= 2; };
  if (kernel.reductions() == 0 || kernel.family == fuse::Family::nested || !kernel.tiles.empty() ||
      kernel.result().is_constant || std::ranges::none_of(kernel.terms, is_narrow)) {
    return std::nullopt;
  }
  Gemv gemv{kernel};
  for (int position = 0; position < kernel.reductions(); ++position) {
    fuse::Stage& stage = gemv.kernel.stages[position];
    if (volume(stage.axes) > 2 * fuse::longest_chain) return std::nullopt;
    for (const fuse::Member& member : stage.members()) {
      const std::optional<Product> product = as_product(gemv.kernel, member);
      if (!product) return std::nullopt;
      if (member.value == stage.value) {
        fuse::sort_by_step(stage.axes, source_of(gemv.kernel, product->a)->index);
        stage.axes = {flatten_axes(gemv.kernel, stage.axes)};
      }
      gemv.products.push_back({product->a, product->b, stage.axes[0]});
    }
  }
  if (!flatten_outer_axes(gemv) || gemv.n.extent < fewest_columns ||
      gemv.m.extent > most_rows(kernel, gemv.products[0], target))
    return std::nullopt;

  // A small product of another kind may ride along, as a low-rank adapter's does.
  std::int64_t narrow = 0;
  std::int64_t others = 0;
  for (Product& product : gemv.products) {
    product.expansion = find_expansion(gemv.kernel, product.b, gemv.n, product.k);
    (has_narrow_weight(gemv, product) ? narrow : others) += product.k.extent;
  }
  return narrow >= std::max(shortest_k, 4 * others) ? std::optional(std::move(gemv)) : std::nullopt;
}

}  // namespace smelt::schedule::cpu
