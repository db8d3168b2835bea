// Chooses the instructions for a load or a store from the form of its offset and mask.
//
//   the lanes' offsets     CPU                               GPU
//   adjacent               one access, masked if need be     one access if aligned and unmasked, or else one a lane
//   a few elements apart   one wide access and a shuffle     one access a lane
//   anything else          a gather or a scatter             one access a lane
//
// The part of a mask that is the same in all lanes becomes a branch. A CPU that has no masked accesses takes another
// for each register: to one access where the rest holds in all lanes, and otherwise to one a lane.
#pragma once

#include <algorithm>
#include <numeric>

#include "smelt/schedule/builder.hpp"

namespace smelt::schedule {

struct Builder::Access {
  int memory = 0;
  int lanes = 1;
  Index offset = {};
  Index first = {};  // the offset of lane zero
  std::optional<std::int64_t> stride = {};
  Mask uniform = {};
  Mask varying = {};
  bool by_lane = false;

  Access unmasked() const { return {memory, lanes, offset, first, stride}; }

  /// What makes `varying` hold in all lanes. It never holds if that is not known.
  Mask in_all_lanes() const {
    Mask mask;
    for (const Index& condition : varying.conditions()) {
      const std::optional<std::int64_t> step = condition.stride(lane(1));
      mask.require_nonnegative(step ? condition.substitute({lane(1), *step < 0 ? lanes - 1 : 0}) : Index(-1));
    }
    return mask;
  }

  /// Narrows an index of these lanes to the first or the second half of them.
  Bindings half(int which) const { return {lane(1), lane(lanes / 2) + which * (lanes / 2)}; }
};

/// Booleans are bytes in memory.
constexpr DType stored_as(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

inline int lanes_of(const Index& index) {
  std::int64_t lanes = 1;
  index.for_each_atom([&](const graph::Atom& atom) {
    if (atom.variable.id == lane(1).id) lanes = std::max(lanes, atom.variable.extent);
  });
  return static_cast<int>(lanes);
}

/// The same mask with no common factor in a condition, so that neighbours which are masked alike have equal masks.
inline Mask in_lowest_terms(const Mask& mask) {
  Mask result;
  for (const Index& condition : mask.conditions()) {
    std::int64_t common = 0;
    for (const Index::Summand& summand : condition.summands()) common = std::gcd(common, summand.factor);
    result.require_nonnegative(condition / std::max<std::int64_t>(common, 1));
  }
  return result;
}

/// What a load is remembered by.
inline core::Words key_of_load(int memory, const Index& offset, const Mask& mask) {
  core::Words key{static_cast<int>(Opcode::load), memory};
  offset.encode(key);
  in_lowest_terms(mask).encode(key);
  return key;
}

SMELT_INLINE Builder::Access Builder::analyze(int memory, const Index& offset, const Mask& mask) const {
  Access access{memory, lanes_of(offset), offset, offset.substitute({lane(1), 0}), offset.stride(lane(1))};
  for (const Index& condition : mask.conditions()) {
    // Division keeps the sign, and drops the lane from a bound that falls between two vectors.
    const Index coarse = condition / lanes_of(condition);
    if ((target_.is_flexible && !target_.is_gpu ? condition : coarse).depends_on(lane(1))) {
      access.varying.require_nonnegative(condition);
      access.lanes = lanes_of(condition);
    } else {
      access.uniform.require_nonnegative(coarse);
    }
  }
  if (target_.is_gpu && access.lanes > 1) {
    const Memory& place = function_.memories[memory];
    const bool aligned =
        access.first.is_multiple_of(access.lanes) &&
        place.alignment >= std::min<std::int64_t>(access.lanes * size_of(place.dtype), target_.vector_bytes);
    access.by_lane = access.stride != 1 || !access.varying.always() || !aligned;
  }
  return access;
}

SMELT_INLINE Instruction Builder::address(Opcode opcode, int memory, const Index& offset, int lanes) {
  const Memory& place = function_.memories[memory];
  const std::int64_t size = size_of(place.dtype);
  std::int64_t alignment = size;
  const std::int64_t useful = target_.is_flexible && !target_.is_gpu ? size : lanes * size;
  while (alignment < std::min<std::int64_t>(place.alignment, useful) && offset.is_multiple_of(2 * alignment / size)) {
    alignment *= 2;
  }
  const Type type{stored_as(place.dtype), lanes};
  const Index moving = offset - offset.constant();
  return {.opcode = opcode,
          .type = type,
          .operands = {value_of(moving, index_type(moving)).id},
          .slot = memory,
          .number = {0, offset.constant()},
          .alignment = static_cast<int>(alignment)};
}

/// Every second element, from two vectors that overlap by one so as to end at the last that is wanted.
SMELT_INLINE Register Builder::load_alternate_lanes(const Access& access) {
  const Register low = emit(address(Opcode::load, access.memory, access.first, access.lanes));
  const Register high = emit(address(Opcode::load, access.memory, access.first + (access.lanes - 1), access.lanes));
  core::Vector<int> wanted(access.lanes);
  for (int at = 0; at < access.lanes; ++at) wanted[at] = 2 * at + (2 * at < access.lanes ? 0 : 1);
  return pick_lanes(low, high, wanted);
}

SMELT_INLINE Register Builder::load_lanes(const Access& access) {
  constexpr std::int64_t widest_stride = 4;
  const std::int64_t stride = access.lanes == 1 ? 1 : access.stride.value_or(0);
  if (stride == 2 && access.varying.always() && !target_.has_masked_accesses()) return load_alternate_lanes(access);
  if (stride > 1 && stride <= widest_stride) {
    // The mask keeps the wide load off the elements between the wanted ones, and off those past the last.
    core::Vector<int> spread(core::round_up_to_power_of_two(access.lanes * stride), access.lanes);
    core::Vector<int> wanted;
    for (int position = 0; position < access.lanes; ++position) {
      wanted.push_back(static_cast<int>(position * stride));
      spread[wanted.back()] = position;
    }
    const Register mask = broadcast(holds(access.varying), access.lanes);
    Instruction load = address(Opcode::load, access.memory, access.first, static_cast<int>(spread.size()));
    load.operands.push_back(pick_lanes(mask, zero(*this, mask.type), spread).id);
    const Register wide = emit(std::move(load));
    return pick_lanes(wide, wide, wanted);
  }
  Instruction load = address(Opcode::load, access.memory, stride == 1 ? access.first : access.offset, access.lanes);
  if (stride != 1) {
    load.operands[0] = broadcast(result_of(load.operands[0]), access.lanes).id;
  }
  if (!access.varying.always()) load.operands.push_back(holds(access.varying).id);
  return emit(std::move(load));
}

SMELT_INLINE Register Builder::load_stored(const Access& access) {
  if (access.uniform.always()) return load_lanes(access);
  const Local loaded = local(zero(*this, {stored_as(function_.memories[access.memory].dtype), access.lanes}));
  when(access.uniform, [&] { loaded.set(load_lanes(access)); });
  return loaded.get();
}

SMELT_INLINE Register Builder::load_by_lane(const Access& access, const Mask& mask) {
  core::Vector<Register> elements;
  for (int position = 0; position < access.lanes; ++position) {
    const Bindings here(lane(1), position);
    elements.push_back(load(access.memory, access.offset.substitute(here), mask.substitute(here)));
  }
  return make_vector(elements);
}

SMELT_INLINE Register Builder::load_without_masks(const Access& access, const Mask& mask) {
  if (access.lanes > target_.lanes(DType::f32) && access.lanes % 2 == 0) {
    const auto load_half = [&](int which) {
      const Bindings half = access.half(which);
      return broadcast(load(access.memory, access.offset.substitute(half), mask.substitute(half)), access.lanes / 2);
    };
    const Register low = load_half(0);
    return join_lanes(low, load_half(1));
  }
  const DType dtype = core::arithmetic_type(function_.memories[access.memory].dtype);
  const Local loaded = local(zero(*this, {dtype, access.lanes}));
  when(access.uniform, [&] {
    when(
        access.in_all_lanes(), [&] { loaded.set(cast(load_lanes(access.unmasked()), dtype)); },
        [&] { loaded.set(load_by_lane(access, access.varying)); });
  });
  return loaded.get();
}

SMELT_INLINE Register Builder::load(int memory, const Index& offset, const Mask& mask) {
  const auto make = [&] {
    const Access access = analyze(memory, offset, mask);
    if (access.by_lane) return load_by_lane(access, mask);
    if (!access.varying.always() && !target_.has_masked_accesses()) return load_without_masks(access, mask);
    return cast(load_stored(access), core::arithmetic_type(function_.memories[memory].dtype));
  };
  return function_.memories[memory].writable ? make() : remembered(key_of_load(memory, offset, mask), make);
}

/// A position that all lanes share leaves an ordinary load, which may be contiguous.
SMELT_INLINE Register Builder::load_picked(int memory, const Index& offset, const Mask& mask, Register position,
                                           Variable picked) {
  const int lanes = position.type.lanes;
  if (!offset.depends_on(picked)) return load(memory, offset, mask);
  if (lanes > 1 && target_.is_gpu) {
    core::Vector<Register> elements(lanes);
    for (int each = 0; each < lanes; ++each) {
      const Bindings here(lane(1), each);
      elements[each] =
          load_picked(memory, offset.substitute(here), mask.substitute(here), extract(position, each), picked);
    }
    return make_vector(elements);
  }
  core::Words key{static_cast<int>(Opcode::load), -1 - memory, position.id};
  offset.encode(key);
  mask.encode(key);
  const auto make = [&] {
    const Index named = offset.substitute({picked, name(position, picked.extent)});
    if (lanes == 1) return load(memory, named, mask);
    const DType dtype = function_.memories[memory].dtype;
    const Register offsets = value_of(named, named.magnitude() < INT32_MAX ? DType::i32 : DType::i64);
    return cast(emit({.opcode = Opcode::load,
                      .type = {stored_as(dtype), lanes},
                      .operands = {offsets.id, broadcast(holds(mask), lanes).id},
                      .slot = memory}),
                core::arithmetic_type(dtype));
  };
  return function_.memories[memory].writable ? make() : remembered(key, make);
}

// A bad position reads the first one instead, which takes no branch.
SMELT_INLINE Register Builder::gather(int memory, const Index& offset, const Mask& mask, Register position,
                                      std::int64_t extent) {
  const Register is_valid = less_unsigned(position, extent);
  const Register safe = select(is_valid, position, 0);
  return select(is_valid, load_picked(memory, offset, mask, safe, graph::picked(extent)), 0);
}

SMELT_INLINE void Builder::store_lanes(const Access& access, Register value) {
  if (access.by_lane) {
    for (int position = 0; position < access.lanes; ++position) {
      const Bindings here(lane(1), position);
      const Access element = analyze(access.memory, access.offset.substitute(here), access.varying.substitute(here));
      when(element.uniform, [&] { store_lanes(element, extract(value, position)); });
    }
    return;
  }
  core::ensure(access.lanes == lanes_of(access.offset), "each lane stores to a place of its own");
  if (access.stride == 2 && target_.has_masked_accesses()) {
    core::Vector<int> spread(2 * access.lanes, access.lanes);
    for (int position = 0; position < access.lanes; ++position) spread[2 * position] = position;
    Instruction wide = address(Opcode::store, access.memory, access.first, 2 * access.lanes);
    for (const Register narrow : {value, holds(access.varying)}) {
      const Register vector = broadcast(narrow, access.lanes);
      wide.operands.push_back(pick_lanes(vector, zero(*this, vector.type), spread).id);
    }
    emit(std::move(wide));
    return;
  }
  Instruction store =
      address(Opcode::store, access.memory, access.stride == 1 ? access.first : access.offset, access.lanes);
  store.operands.push_back(broadcast(value, access.lanes).id);
  if (!access.varying.always()) store.operands.push_back(holds(access.varying).id);
  emit(std::move(store));
}

SMELT_INLINE void Builder::store_without_masks(const Access& access, Register value) {
  if (access.lanes > target_.lanes(DType::f32) && access.lanes % 2 == 0) {
    for (const int which : {0, 1}) {
      store(access.memory, access.offset.substitute(access.half(which)), half_of(broadcast(value, access.lanes), which),
            access.varying.substitute(access.half(which)));
    }
    return;
  }
  Access in_parts = access;
  in_parts.by_lane = true;
  when(access.in_all_lanes(), [&] { store_lanes(access.unmasked(), value); }, [&] { store_lanes(in_parts, value); });
}

SMELT_INLINE void Builder::store(int memory, const Index& offset, Register value, const Mask& mask) {
  const Access access = analyze(memory, offset, mask);
  const bool needs_masks = !access.by_lane && !access.varying.always();
  when(access.uniform, [&] {
    const Register stored = cast(value, stored_as(function_.memories[memory].dtype));
    needs_masks && !target_.has_masked_accesses() ? store_without_masks(access, stored) : store_lanes(access, stored);
  });
}

SMELT_INLINE void Builder::stream(int memory, const Index& offset, Register value, int alignment) {
  const DType dtype = stored_as(function_.memories[memory].dtype);
  const int lanes = lanes_of(offset);
  Instruction store = address(Opcode::stream, memory, offset.substitute({lane(1), 0}), lanes);
  store.operands.push_back(broadcast(cast(value, dtype), lanes).id);
  store.alignment = alignment * static_cast<int>(size_of(dtype));
  emit(std::move(store));
}

SMELT_INLINE Register Builder::position_in_address_space(int memory) {
  const Register bytes = emit({.opcode = Opcode::address, .type = {DType::i64}, .slot = memory});
  return binary(Opcode::divide_unsigned, bytes, size_of(function_.memories[memory].dtype));
}

/// Visits each request that is a vector already, and the elements of the others in the widest vectors that they fill.
SMELT_INLINE void Builder::merge_requests(int memory, const core::Vector<Request>& requests,
                                          core::FunctionRef<void(const Request&)> visit) {
  core::Vector<Request> elements;
  Registers unvisited;
  for (const Request& request : requests) {
    const Access access = analyze(memory, request.offset, request.mask);
    const bool is_whole = access.lanes > 1 && !access.by_lane;
    if (is_whole) visit(request);
    for (int position = 0; position < access.lanes && !is_whole; ++position) {
      const Bindings here(lane(1), position);
      elements.push_back({request.offset.substitute(here), in_lowest_terms(request.mask.substitute(here))});
      unvisited.emplace(key_of_load(memory, elements.back().offset, elements.back().mask),
                        extract(request.value, position));
    }
  }
  const std::int64_t widest = std::min(function_.memories[memory].alignment, target_.vector_bytes);
  for (int lanes = static_cast<int>(widest / size_of(function_.memories[memory].dtype)); lanes > 0; lanes /= 2) {
    for (const Request& first : elements) {
      if (!first.offset.is_multiple_of(lanes)) continue;
      const auto key = [&](int position) { return key_of_load(memory, first.offset + position, first.mask); };
      core::Vector<Register> values;
      for (int position = 0; position < lanes && unvisited.contains(key(position)); ++position) {
        values.push_back(unvisited.at(key(position)));
      }
      if (std::ssize(values) < lanes) continue;
      for (int position = 0; position < lanes; ++position) unvisited.erase(unvisited.find(key(position)));
      visit({first.offset + lane(lanes), first.mask, values[0].builder != nullptr ? make_vector(values) : Register()});
    }
  }
}

SMELT_INLINE void Builder::load_together(int memory, const core::Vector<Request>& requests) {
  if (function_.memories[memory].writable) return;
  merge_requests(memory, requests, [&](const Request& request) {
    const Register vector = load(memory, request.offset, request.mask);
    for (int position = 0; position < vector.type.lanes; ++position) {
      const Bindings here(lane(1), position);
      remembered(key_of_load(memory, request.offset.substitute(here), request.mask.substitute(here)),
                 [&] { return extract(vector, position); });
    }
  });
}

SMELT_INLINE void Builder::store_together(int memory, const core::Vector<Request>& requests) {
  merge_requests(memory, requests,
                 [&](const Request& request) { store(memory, request.offset, request.value, request.mask); });
}

SMELT_INLINE Register Builder::lookup(int memory, Register offsets) {
  const DType dtype = function_.memories[memory].dtype;
  core::Vector<Register> elements;
  elements.reserve(offsets.type.lanes);
  for (int position = 0; position < offsets.type.lanes; ++position) {
    elements.push_back(emit({.opcode = Opcode::load,
                             .type = {dtype},
                             .operands = {extract(offsets, position).id},
                             .slot = memory,
                             .alignment = static_cast<int>(size_of(dtype))}));
  }
  return make_vector(elements);
}

SMELT_INLINE void Builder::prefetch(int memory, const Index& offset) {
  emit(address(Opcode::prefetch, memory, offset, 1));
}

}  // namespace smelt::schedule
