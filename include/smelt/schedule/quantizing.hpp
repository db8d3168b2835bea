// Quantisation on a CPU, with the results of its plain form in about half the instructions:
//
//   cast to a byte (round(x) + zero)      =>      the low bits of (clamp(x, lowest - zero, highest - zero) + 1.5 *
//   2^23),
//                                                 plus zero
//
// Where the byte is widened again, as before a residual sum, it never leaves the floats.
#pragma once

#include <cmath>

#include "smelt/ir/math/floats.hpp"
#include "smelt/schedule/language.hpp"
#include "smelt/schedule/terms.hpp"

namespace smelt::schedule {

/// The terms from which a byte is quantised. The zero point is a whole number that fits the byte, or -1 for none.
struct Quantizing {
  DType dtype = DType::u8;
  fuse::TermId steps = 0;
  fuse::TermId zero_point = -1;
};

inline bool fits_byte(const fuse::Kernel& kernel, const fuse::Term& term, DType dtype) {
  if (is_map(term, MapOp::cast)) return kernel.terms[term.operands[0]].dtype == dtype;
  return term.kind == fuse::Term::Kind::literal &&
         static_cast<double>(core::Number::of(dtype, term.number.real).integer) == term.number.real;
}

inline std::optional<Quantizing> as_quantizing(const fuse::Kernel& kernel, const fuse::Term& byte) {
  if (!is_map(byte, MapOp::cast) || !core::is_byte(byte.dtype)) return std::nullopt;
  const fuse::Term& whole = kernel.terms[byte.operands[0]];
  const bool is_shifted = is_map(whole, MapOp::add) && fits_byte(kernel, kernel.terms[whole.operands[1]], byte.dtype);
  const fuse::Term& rounding = is_shifted ? kernel.terms[whole.operands[0]] : whole;
  if (!is_map(rounding, MapOp::round) || rounding.dtype != DType::f32) return std::nullopt;
  return Quantizing{byte.dtype, rounding.operands[0], is_shifted ? whole.operands[1] : -1};
}

/// A bound on a float that is made in a few steps from bytes and literals. For any other it is infinite.
inline double largest_magnitude(const fuse::Kernel& kernel, fuse::TermId id, int steps = 12) {
  const fuse::Term& term = kernel.terms[id];
  if (term.kind == fuse::Term::Kind::literal)
    return std::abs(term.number.real + static_cast<double>(term.number.integer));
  if (core::is_byte(term.dtype)) return 255;
  if (term.kind != fuse::Term::Kind::map || term.dtype != DType::f32 || steps == 0) return ir::math::infinity;
  const fuse::Term& last = kernel.terms[term.operands.back()];
  const double a = largest_magnitude(kernel, term.operands.front(), steps - 1);
  const double b = term.operands.size() == 1 ? 0 : largest_magnitude(kernel, term.operands.back(), steps - 1);
  double bound = ir::math::infinity;
  switch (term.op) {
    case MapOp::cast:
    case MapOp::add:
    case MapOp::subtract:
    case MapOp::minimum:
    case MapOp::maximum: bound = a + b; break;
    case MapOp::multiply: bound = a * b; break;
    case MapOp::divide: bound = last.kind == fuse::Term::Kind::literal ? a / b : bound; break;
    default: break;
  }
  return bound < 0x1p100 ? bound : ir::math::infinity;
}

/// The value of a cast that quantises, or that widens what was just quantised; nothing for any other.
inline std::optional<Register> evaluate_quantizing(const fuse::Kernel& kernel, const fuse::Term& term,
                                                   const core::Vector<Register>& values) {
  const bool widens = term.dtype == DType::f32;
  const std::optional<Quantizing> form = as_quantizing(kernel, widens ? kernel.terms[term.operands[0]] : term);
  // A term that was given has no values for its operands.
  const auto is_missing = [&](fuse::TermId id) { return id >= 0 && values[id].builder == nullptr; };
  if (!form || is_missing(form->steps) || is_missing(form->zero_point)) return std::nullopt;
  const Register x = values[form->steps];
  const Register zero_point = form->zero_point >= 0 ? values[form->zero_point] : ir::math::constant(x, 0);
  const Register low = core::Number::lowest(form->dtype).integer - zero_point;
  const Register high = core::Number::highest(form->dtype).integer - zero_point;
  // A NaN becomes the byte 0, which for u8 is the lowest.
  Register bounded = select(x > low, x, low);
  bounded = select(bounded < high, bounded, high);
  const bool may_be_nan = !(largest_magnitude(kernel, form->steps) < ir::math::infinity);
  if (form->dtype == DType::i8 && may_be_nan) bounded = select(equal(x, x), bounded, -zero_point);
  const double shifter = ir::math::integer_shifter(x);
  if (widens) return bounded + shifter - (shifter - zero_point);
  return cast(ir::math::to_bits(bounded + shifter), form->dtype) +
         cast(cast_in_range(zero_point, DType::i32), form->dtype);
}

}  // namespace smelt::schedule
