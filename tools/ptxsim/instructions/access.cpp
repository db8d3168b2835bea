// Loads, stores and atomics. Each step has the address as its first operand and the data after it.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "error.hpp"
#include "execute/addressing.hpp"
#include "instructions/families.hpp"
#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

/// These move `Count` values of up to 32 bits, a row each. A 64-bit element counts as two.
template <class T, int Count>
void load_values(Warp& warp, const Step& step, Mask active) {
  LanePointers pointers;
  locate(warp, step, active, Access::load, Count * sizeof(T), pointers);
  std::array<Lanes*, Count> rows;
  for (int index = 0; index < Count; ++index) rows[index] = &warp[step.operands[index + 1]];
  for_each_lane(active, [&](int lane) {
    const std::byte* const memory = pointers[lane];
#pragma GCC unroll 4
    for (int index = 0; index < Count; ++index) {
      T value;
      std::memcpy(&value, memory + index * sizeof(T), sizeof(T));
      write_lane(rows[index], lane, value);
    }
  });
}

template <class T, int Count>
void store_values(Warp& warp, const Step& step, Mask active) {
  LaneValues values;
  for (int index = 0; index < Count; ++index) {
    const Lanes* const row = &warp[step.operands[index + 1]];
    for (int lane = 0; lane < warp_size; ++lane) {
      const T value = read_lane<T>(row, lane);
      std::memcpy(&values[lane][index * sizeof(T)], &value, sizeof(T));
    }
  }
  store_lanes(warp, step, active, Count * sizeof(T), values);
}

Handler load_handler(Type type, std::size_t count) {
  return dispatch(Types<S8, U8, S16, U16, U32>{}, type, [count]<class T>() -> Handler {
    if (count == 1) return load_values<T, 1>;
    return count == 2 ? load_values<T, 2> : load_values<T, 4>;
  });
}

/// A fence stands in for each of these: the warps of a block take turns, and atomics are sequentially consistent.
void accept_ordering(Decoder& decoder) {
  if (!decoder.accept("weak") && decoder.accept({"volatile", "relaxed", "acquire", "release", "acq_rel"})) {
    emit_fence(decoder);
  }
  decoder.accept({"cta", "gpu", "sys"});
}

void accept_cache_hints(Decoder& decoder) {
  decoder.accept({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.accept({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.accept({"L2::64B", "L2::128B", "L2::256B"});
}

struct Reach {
  Space space;
  bool spans_cluster;
};

Reach accept_space(Decoder& decoder) {
  if (decoder.accept("shared::cluster")) {
    decoder.require_hopper(78);
    return {Space::shared, true};
  }
  const Space space = decoder.space();
  return {space, space == Space::generic};
}

struct Transfer {
  Space space;
  bool spans_cluster;
  Type type;
  std::size_t elements;
};

Transfer transfer_modifiers(Decoder& decoder) {
  accept_ordering(decoder);
  accept_cache_hints(decoder);
  const auto [space, spans_cluster] = accept_space(decoder);
  const Type type = decoder.type({b8, b16, b32, b64, u8, u16, u32, u64, s8, s16, s32, s64, f32, f64});
  const std::size_t elements = decoder.accept("v2") ? 2 : decoder.accept("v4") ? 4 : 1;
  if (elements * bits_of(type) > 128) decoder.refuse("an access has at most 128 bits");
  return {space, spans_cluster, type, elements};
}

void append_rows(std::vector<Row>& rows, Row value, Type type) {
  rows.push_back(value);
  if (bits_of(type) == 64) rows.push_back(value + 1);
}

void load(Decoder& decoder) {
  const auto [space, spans_cluster, type, count] = transfer_modifiers(decoder);
  if (space == Space::global) decoder.accept("nc");
  const auto destinations = decoder.elements(0, count);
  std::vector<Row> rows;
  for (const auto& element : destinations) append_rows(rows, decoder.destination(element, type, Fit::or_wider), type);
  emit_access(decoder, load_handler(type, rows.size()), space, 1, rows).spans_cluster = spans_cluster;

  // This emits a step only where a 64-bit register has yet to receive its high half.
  for (std::size_t index = 0; index < count; ++index) {
    decoder.assign(destinations[index], type, rows[index * rows.size() / count], Fit::or_wider);
  }
}

void store(Decoder& decoder) {
  const auto [space, spans_cluster, type, count] = transfer_modifiers(decoder);
  if (space == Space::constant || space == Space::parameter) decoder.refuse("the space is read-only");
  std::vector<Row> rows;
  for (const auto& element : decoder.elements(1, count)) {
    append_rows(rows, decoder.source(element, type, Fit::or_wider), type);
  }
  emit_access(decoder, store_handler(type, rows.size()), space, 0, rows).spans_cluster = spans_cluster;
}

/// Operands: the address, d, b and c. Memory becomes `Update{}(old, b, c)`, and d receives the old value.
template <class T, class Update>
void update_atomically(Warp& warp, const Step& step, Mask active) {
  LanePointers pointers;
  locate(warp, step, active, Access::atomic, sizeof(T), pointers);
  for_each_lane(active, [&](int lane) {
    const std::atomic_ref cell(*reinterpret_cast<T*>(pointers[lane]));
    const T b = read_lane<T>(&warp[step.operands[2]], lane);
    const T c = read_lane<T>(&warp[step.operands[3]], lane);
    T old = cell.load();
    while (!cell.compare_exchange_weak(old, static_cast<T>(Update{}(old, b, c)))) {
    }
    write_lane(&warp[step.operands[1]], lane, old);
  });
}

template <class... Ts, class Update>
Handler atomically(Types<Ts...> types, Type type, Update /*update*/) {
  return dispatch(types, type, []<class T>() -> Handler { return update_atomically<T, Update>; });
}

template <class Format>
Handler add_halves(Type type) {
  return atomically(Types<U16, U32>{}, type, [](U32 a, U32 b, U32) {
    const auto add = [](U32 x, U32 y) -> U32 { return Format::encode(double{Format::decode(x)} + Format::decode(y)); };
    return add(a, b) | add(a >> 16, b >> 16) << 16;
  });
}

Handler atomic_add_handler(Decoder& decoder, Space space) {
  const Type type = decoder.peek_type();
  if (is_half(type)) {
    decoder.expect("noftz");
    return element_of(type) == f16 ? add_halves<Float16>(type) : add_halves<BFloat16>(type);
  }
  if (type == f32 && space != Space::shared) {
    // Unlike add.f32, this flushes subnormals in global memory.
    return atomically(Types<float>{}, type, [](float a, float b, float) {
      const auto flush = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; };
      return canonical(flush(flush(a) + flush(b)));
    });
  }
  const auto add = [](auto a, auto b, auto) { return a + b; };
  return is_float(type) ? atomically(Floats{}, type, add) : atomically(Words{}, type, add);
}

struct Atomic {
  Handler handler;
  Type type;
  bool has_second_value = false;
};

Atomic atomic_operation(Decoder& decoder, Space space) {
  const auto on = [&](auto host_types, std::initializer_list<Type> allowed, auto update) {
    const Type type = decoder.type(allowed);
    return Atomic{atomically(host_types, type, update), type};
  };
  if (decoder.accept("add")) {
    return {atomic_add_handler(decoder, space), decoder.type({u32, s32, u64, f16, f16x2, bf16, bf16x2, f32, f64})};
  }
  if (decoder.accept("and")) return on(Words{}, {b32, b64}, [](auto a, auto b, auto) { return a & b; });
  if (decoder.accept("or")) return on(Words{}, {b32, b64}, [](auto a, auto b, auto) { return a | b; });
  if (decoder.accept("xor")) return on(Words{}, {b32, b64}, [](auto a, auto b, auto) { return a ^ b; });
  if (decoder.accept("exch")) return on(Words{}, {b32, b64}, [](auto, auto b, auto) { return b; });
  if (decoder.accept("min")) {
    return on(LongIntegers{}, {u32, s32, u64, s64}, [](auto a, auto b, auto) { return std::min(a, b); });
  }
  if (decoder.accept("max")) {
    return on(LongIntegers{}, {u32, s32, u64, s64}, [](auto a, auto b, auto) { return std::max(a, b); });
  }
  if (decoder.accept("inc")) return on(Types<U32>{}, {u32}, [](U32 a, U32 b, U32) { return a >= b ? 0 : a + 1; });
  if (decoder.accept("dec")) {
    return on(Types<U32>{}, {u32}, [](U32 a, U32 b, U32) { return a == 0 || a > b ? b : a - 1; });
  }
  if (!decoder.accept("cas")) decoder.refuse("expected an atomic operation");
  Atomic swap = on(Types<U16, U32, U64>{}, {b16, b32, b64}, [](auto a, auto b, auto c) { return a == b ? c : a; });
  swap.has_second_value = true;
  return swap;
}

/// atom returns the old value and red does not.
template <bool HasResult>
void atomic(Decoder& decoder) {
  constexpr std::size_t address_index = HasResult ? 1 : 0;
  accept_ordering(decoder);
  const auto [space, spans_cluster] = accept_space(decoder);
  const auto [handler, type, has_second_value] = atomic_operation(decoder, space);
  const Row old = HasResult ? decoder.destination(decoder.operand(0), type) : decoder.temporary();
  const Row first = decoder.source(address_index + 1, type);
  const Row second = has_second_value ? decoder.source(address_index + 2, type) : first;
  emit_access(decoder, handler, space, address_index, std::array{old, first, second}).spans_cluster = spans_cluster;
}

/// A prefetch never faults, whatever its address.
void prefetch(Decoder& decoder) {
  const Space space = decoder.space();
  const bool is_tensor_map = decoder.choose({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"}) == 0;
  if (is_tensor_map) decoder.require_hopper(80);
  const bool is_read_only = space == Space::constant || space == Space::parameter;
  if (space == Space::shared || (space != Space::generic && is_read_only != is_tensor_map)) {
    decoder.refuse(fmt::format("the space cannot be .{}", name_of(space)));
  }
  decoder.address(0, space);
  emit_hint(decoder);
}

}  // namespace

Handler store_handler(Type type, std::size_t count) {
  return dispatch(Types<U8, U16, U32>{}, type, [count]<class T>() -> Handler {
    if (count == 1) return store_values<T, 1>;
    return count == 2 ? store_values<T, 2> : store_values<T, 4>;
  });
}

Step& emit_access(Decoder& decoder, Handler handler, Space space, std::size_t address_index,
                  std::span<const Row> data) {
  const Decoder::Address address = decoder.address(address_index, space);
  Step& step = decoder.emit(handler, {address.base});
  std::ranges::copy(data, step.operands.begin() + 1);
  step.immediate = address.offset;
  step.space = space;
  step.has_short_address = address.is_short;
  return step;
}

std::span<const Opcode> access_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"ld", load},
      {"ldu", load},
      {"st", store},
      {"prefetch", prefetch},
      {"atom", atomic<true>},
      {"red", atomic<false>},
  });
  return opcodes;
}

}  // namespace ptxsim
