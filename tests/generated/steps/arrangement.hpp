// Steps that move elements: views, padding, joins, gathers and scatters.
#pragma once

#include "generated/program.hpp"

namespace generated {

inline std::int64_t some_axis(Program& program, const Term& x) {
  const int rank = x.shape().rank();
  if (rank == 0) reject();
  return rank - program.between(1, rank);
}

/// Another shape with as many elements.
inline Extents regrouped(Program& program, const sm::Shape& shape) {
  Extents extents(program.between(1, 4), 1);
  std::int64_t left = shape.numel();
  if (left == 0) reject();
  for (std::int64_t prime = 2; left > 1; ++prime) {
    for (; left % prime == 0; left /= prime) extents[program.between(0, std::ssize(extents) - 1)] *= prime;
  }
  return extents;
}

inline Term view(Program& program, const Term& x) {
  const sm::Shape shape = x.shape();
  const std::int64_t kind = shape.rank() == 0 ? 0 : program.between(0, 9);
  if (kind == 0) {
    const std::int64_t axis = program.between(0, shape.rank());
    Extents extents = shape.extents();
    extents.insert(extents.begin() + axis, program.extent(17));
    return CALL((x, axis, extents), sm::expand(sm::unsqueeze(x, axis), extents));
  }
  if (kind <= 2) {
    const Extents order = program.shuffled_axes(shape.rank());
    return CALL((x, order), sm::permute(x, order));
  }
  if (kind <= 4) {
    const Extents extents = regrouped(program, shape);
    return CALL((x, extents), sm::reshape(x, extents));
  }
  const std::int64_t axis = some_axis(program, x);
  if (kind == 5) return CALL((x, axis), sm::flatten(x, axis));
  if (kind == 6) return CALL((x, axis), sm::flip(x, axis));
  const std::int64_t start = program.pick({0, 1, 2, -1, -2, -3});
  if (kind == 7) return CALL((x, axis, start), sm::select(x, axis, start));
  const std::int64_t step = program.pick({1, 2, 3, -1, -2});
  return CALL((x, axis, start, step), sm::slice(x, axis, {.start = start, .step = step}));
}

inline Term rearrangement(Program& program, const Term& x) {
  const sm::Shape shape = x.shape();
  const std::int64_t axis = some_axis(program, x);
  const std::int64_t count = program.between(2, 3);
  switch (program.between(0, 11)) {
    case 0: return CALL((x, count, axis), sm::roll(x, count, axis));
    case 1: return CALL((x, count, axis), sm::repeat_interleave(x, count, axis));
    case 2: return CALL((x, count), sm::tile(x, {count, 2}));
    case 3: return CALL((x, count), sm::tril(x, count - 3));
    case 4: return program.coin() ? CALL((x), sm::pixel_shuffle(x, 2)) : CALL((x), sm::pixel_unshuffle(x, 2));
    case 5: return CALL((x, count), sm::channel_shuffle(x, count));
    case 6:
    case 7: {
      Extents extents = shape.extents();
      extents[axis] = program.extent(17);
      const Term y = program.one_in(4) ? x : program.leaf(program.dtype(x), extents);
      return program.coin() ? CALL((x, y, axis), sm::concat({y, x}, axis))
                            : CALL((x, y, axis), sm::concat({x, y}, axis));
    }
    default: break;
  }
  const Extents widths = program.several(2 * static_cast<int>(shape.rank() - axis), {0, 0, 1, 1, 2, 3, -1});
  const std::int64_t mode = program.pick({0, 0, 0, 1, 2, 3});
  const std::int64_t value = mode == 0 ? program.between(0, 1) : 0;
  return CALL((x, widths, mode, value), sm::pad(x, widths, {static_cast<sm::PadMode>(mode), 1.0 * value}));
}

inline Term gathering(Program& program, const Term& x) {
  const std::int64_t axis = some_axis(program, x);
  const std::int64_t extent = x.shape()[axis];
  Extents picks = x.shape().extents();
  picks[axis] = program.extent(65);
  switch (program.between(0, 3)) {
    case 0: {
      const auto index = program.indices({picks[axis]}, extent);
      return CALL((x, axis, index), sm::index_select(x, axis, index));
    }
    case 1: {
      const auto index = program.indices(picks, extent);
      return CALL((x, axis, index), sm::gather(x, axis, index));
    }
    case 2: {
      const auto index = program.indices({program.extent(9), picks[axis]}, x.shape()[0]);
      return CALL((x, index), sm::embedding(index, x));
    }
    default: return CALL((x, axis), sm::gather(x, axis, sm::argmax(x, axis, {.keepdim = true})));
  }
}

/// `x` is the base or the updates.
inline Term scattering(Program& program, const Term& operand) {
  const Term x = program.as_numbers(operand);
  const std::int64_t axis = some_axis(program, x);
  Extents extents = x.shape().extents();
  extents[axis] = program.extent(65);
  Term base = x;
  Term source = program.leaf(program.dtype(x), extents);
  if (program.coin()) std::swap(base, source);
  const std::int64_t kind = program.between(0, 4);
  const auto index = program.indices(kind < 2 ? sm::Shape{source.shape()[axis]} : source.shape(), base.shape()[axis]);
  switch (kind) {
    case 0: return CALL((base, axis, index, source), sm::index_copy(base, axis, index, source));
    case 1: return CALL((base, axis, index, source), sm::index_add(base, axis, index, source));
    case 2: return CALL((base, axis, index, source), sm::scatter(base, axis, index, source));
    case 3: return CALL((base, axis, index, source), sm::scatter_add(base, axis, index, source));
    default:
      return CALL((base, axis, index, source),
                  sm::scatter_reduce(base, axis, index, source, sm::ScatterReduction::amax));
  }
}

}  // namespace generated
