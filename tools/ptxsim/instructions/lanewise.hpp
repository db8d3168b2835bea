// Makes a handler for a whole warp out of a function of one lane:
//
//   lanewise([](float a, U32 b) -> U64 { ... })
//   lanewise(Integers{}, type, []<class T>(T a, T b) -> T { ... })
//
// The step's first operand receives the result and the rest supply the arguments. The function runs in inactive
// lanes too, so that the loop vectorises, and must therefore be safe for any bits.
#pragma once

#include <bit>
#include <type_traits>
#include <utility>

#include "execute/warp.hpp"

namespace ptxsim {

template <class T>
inline constexpr U32 width_of = 8 * sizeof(T);

template <class T>
T read_lane(const Lanes* rows, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(U64{rows[1][lane]} << 32 | rows[0][lane]);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(rows[0][lane]);
  } else {
    return static_cast<T>(rows[0][lane]);
  }
}

/// A narrow integer is extended to fill its row, as ld and cvt must do for a wider register.
template <class T>
void write_lane(Lanes* rows, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0][lane] = static_cast<U32>(std::bit_cast<U64>(value));
    rows[1][lane] = static_cast<U32>(std::bit_cast<U64>(value) >> 32);
  } else if constexpr (sizeof(T) == 4) {
    rows[0][lane] = std::bit_cast<U32>(value);
  } else {
    rows[0][lane] = static_cast<U32>(+value);
  }
}

template <Handler Portable>
#ifdef __x86_64__
[[gnu::target("avx2,fma"), gnu::flatten]]
#endif
void with_wide_vectors(Warp& warp, const Step& step, Mask active) {
  Portable(warp, step, active);
}

/// The handler itself, or a copy compiled for AVX2 and FMA if the host has them.
template <Handler Portable>
Handler fastest() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_wide_vectors<Portable>;
#endif
  return Portable;
}

template <auto Method>
struct Lanewise;

template <class Function, class Result, class... Arguments, Result (Function::*Method)(Arguments...) const>
struct Lanewise<Method> {
  [[gnu::always_inline]] static void run(Warp& warp, const Step& step, Mask active) {
    Lanes* const destination = &warp[step.operands[0]];
    std::array<Lanes, 2> staged;
    compute(active == all_lanes ? destination : staged.data(), warp, step, std::index_sequence_for<Arguments...>{});
    if (active == all_lanes) return;
    blend(destination[0], staged[0], active);
    if constexpr (sizeof(Result) == 8) blend(destination[1], staged[1], active);
  }

  template <std::size_t... Index>
  [[gnu::always_inline]] static void compute(Lanes* results, Warp& warp, const Step& step,
                                             std::index_sequence<Index...> /*indices*/) {
    const std::array<const Lanes*, sizeof...(Index)> sources{&warp[step.operands[Index + 1]]...};
    const Function function;
#pragma omp simd
    for (int lane = 0; lane < warp_size; ++lane) {
      write_lane(results, lane, (function.*Method)(read_lane<Arguments>(sources[Index], lane)...));
    }
  }
};

template <class Function>
Handler lanewise(Function /*function*/) {
  return fastest<Lanewise<&Function::operator()>::run>();
}

/// The host types for which a generic function is compiled, narrowest first and signed before unsigned.
template <class... Ts>
struct Types {};

/// For operations that need no sign, and whose low bits do not depend on the high ones.
using Words = Types<U32, U64>;
using LongIntegers = Types<S32, U32, S64, U64>;
using Integers = Types<S16, U16, S32, U32, S64, U64>;
using AllIntegers = Types<S8, U8, S16, U16, S32, U32, S64, U64>;
using Floats = Types<float, double>;

template <class T>
constexpr bool can_hold(Type type) {
  if (std::cmp_less(width_of<T>, bits_of(type))) return false;
  if (std::is_floating_point_v<T>) return is_float(type);
  return std::is_unsigned_v<T> || is_signed(type);
}

/// Calls `make<T>()` for the first `T` that can hold `type`. The last must.
template <class T, class... Rest, class Make>
Handler dispatch(Types<T, Rest...> /*types*/, [[maybe_unused]] Type type, Make make) {
  if constexpr (sizeof...(Rest) > 0) {
    if (!can_hold<T>(type)) return dispatch(Types<Rest...>{}, type, make);
  }
  return make.template operator()<T>();
}

template <class... Ts, class Function>
Handler lanewise(Types<Ts...> types, Type type, Function /*function*/) {
  return dispatch(types, type, []<class T>() { return fastest<Lanewise<&Function::template operator()<T>>::run>(); });
}

}  // namespace ptxsim
