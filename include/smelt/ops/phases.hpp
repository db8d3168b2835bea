// A sliding window seen from its input: which windows cover a position, and with which taps.
//
// The positions that are equal modulo the stride are a phase, and meet the same taps. With 3 taps and a stride of 2:
//
//   position 2*m:      tap 0 of window m, and tap 2 of window m - 1
//   position 2*m + 1:  tap 1 of window m
#pragma once

#include <numeric>

#include "smelt/graph/window.hpp"

namespace smelt::ops {

class Phases {
 public:
  /// A tap of a window. It is there only where `mask` holds, and the window may be out of range.
  struct Cover {
    graph::Index window;
    graph::Index tap;
    graph::Mask mask;
  };

  explicit Phases(const graph::Window& window)
      : window_(window),
        common_(std::gcd(window.stride, window.dilation)),
        period_(window.stride / common_),
        inverse_(inverse_modulo(window.dilation / common_, period_)) {}

  /// The most taps that a phase meets.
  std::int64_t most_taps() const { return core::ceil_div(window_.kernel, period_); }

  std::int64_t taps_of(std::int64_t phase) const {
    if ((phase + window_.pad_before) % common_ != 0) return 0;
    return core::ceil_div(window_.kernel - first_tap(phase).constant(), period_);
  }

  /// The cover number `nth` of the position `cycle * stride + phase`.
  Cover cover(const graph::Index& cycle, const graph::Index& phase, const graph::Index& nth) const {
    const graph::Index padded = phase + window_.pad_before;
    const graph::Index first = first_tap(phase);
    Cover cover{cycle + padded / window_.stride - first * window_.dilation / window_.stride -
                    nth * (window_.dilation / common_),
                first + nth * period_,
                {}};
    cover.mask.require_nonnegative(0 - padded % common_).require_within(cover.tap, window_.kernel);
    return cover;
  }

 private:
  /// The least positive x with a * x = 1 modulo `modulus`, to which `a` is prime.
  static std::int64_t inverse_modulo(std::int64_t a, std::int64_t modulus) {
    a %= modulus;
    return a <= 1 ? 1 : modulus - modulus * inverse_modulo(modulus, a) / a;
  }

  graph::Index first_tap(const graph::Index& phase) const {
    return (phase + window_.pad_before) / common_ * inverse_ % period_;
  }

  graph::Window window_;
  std::int64_t common_;   // of the stride and the dilation; only its multiples are covered
  std::int64_t period_;   // between the taps of a phase
  std::int64_t inverse_;  // of dilation / common_, modulo the period
};

}  // namespace smelt::ops
