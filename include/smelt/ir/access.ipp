// Chooses the instructions for a load or a store from the form of its offset and mask.
//
//   the lanes' offsets     CPU                               GPU
//   adjacent               one access, masked if need be     one access if aligned and unmasked, or else one a lane
//   a few elements apart   one wide access and a shuffle     one access a lane
//   in a few phases        a load for each, and a shuffle    one access a lane
//   affine in pieces       a load for each piece             one access a lane
//   anything else          a gather or a scatter             one access a lane
//
// A load in pieces first tests whether the whole vector lies in the interior, where it is an ordinary one. That peels a
// clamped, reflected or wrapped border in every schedule.
//
// The part of a mask that is the same in all lanes becomes a branch. A CPU that has no masked accesses takes another
// for each register: to one access where the rest holds in all lanes, and otherwise to one a lane.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "smelt/ir/builder.hpp"
#include "smelt/ir/lanes.hpp"

namespace smelt::ir {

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

  bool spans_registers(const Target& target) const { return lanes > target.lanes(DType::f32) && lanes % 2 == 0; }

  /// Narrows an index of these lanes to the first or the second half of them.
  Bindings half(int which) const { return {lane(1), lane(lanes / 2) + which * (lanes / 2)}; }
};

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
    if ((target_.is_dynamic && !target_.is_gpu ? condition : coarse).depends_on(lane(1))) {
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
  has_accessed_arguments_ |= place.space == Space::argument;
  const std::int64_t size = size_of(place.dtype);
  std::int64_t alignment = size;
  const std::int64_t useful = target_.is_dynamic && !target_.is_gpu ? size : lanes * size;
  while (alignment < std::min<std::int64_t>(place.alignment, useful) && offset.is_multiple_of(2 * alignment / size)) {
    alignment *= 2;
  }
  const Type type{stored_as(place.dtype), lanes};
  const Index moving = offset - offset.constant();
  // The constant is added in 64 bits, unless patterns.hpp makes it an argument: then it is added in this type.
  const DType offset_type = index_type(target_.is_dynamic ? offset : moving);
  return {.opcode = opcode,
          .type = type,
          .operands = {value_of(moving, offset_type).id},
          .memory = memory,
          .offset = offset.constant(),
          .alignment = static_cast<int>(alignment)};
}

/// A vector of `width` with the lanes of `x` so far apart, and zeros between and after them.
inline Register spread_lanes(Register x, int stride, int width) {
  core::Vector<int> sources(width, x.type.lanes);
  for (int position = 0; position < x.type.lanes; ++position) sources[position * stride] = position;
  return pick_lanes(x, zero(*x.builder, x.type), sources);
}

/// Every second element, from two vectors that overlap by one so as to end at the last that is wanted.
SMELT_INLINE Register Builder::load_alternate_lanes(const Access& access) {
  const Register low = emit(address(Opcode::load, access.memory, access.first, access.lanes));
  const Register high = emit(address(Opcode::load, access.memory, access.first + (access.lanes - 1), access.lanes));
  core::Vector<int> wanted(access.lanes);
  for (int at = 0; at < access.lanes; ++at) wanted[at] = 2 * at + (2 * at < access.lanes ? 0 : 1);
  return pick_lanes(low, high, wanted);
}

/// One load spans the lanes' elements. Its mask keeps it off those that no lane wants.
SMELT_INLINE Register Builder::load_pattern(const Access& access, const std::vector<std::int64_t>& pattern) {
  const auto [lowest, highest] = std::ranges::minmax(pattern);
  const auto width = static_cast<int>(core::round_up_to_power_of_two(highest - lowest + 1));
  core::Vector<int> wanted;
  core::Vector<core::Vector<int>> readers;  // for each element, its first lane, its second, and so on
  for (const std::int64_t offset : pattern) {
    const auto element = static_cast<int>(offset - lowest);
    const auto nth = std::count(wanted.begin(), wanted.end(), element);
    if (nth == std::ssize(readers)) readers.emplace_back(width, access.lanes);
    readers[nth][element] = static_cast<int>(wanted.size());
    wanted.push_back(element);
  }
  Instruction load = address(Opcode::load, access.memory, access.first + lowest, width);
  const Register mask = broadcast(holds(access.varying), access.lanes);
  if (!access.varying.always() || std::ranges::count(readers[0], access.lanes) > 0) {
    Register is_read = pick_lanes(mask, zero(*this, mask.type), readers[0]);
    for (std::size_t nth = 1; nth < readers.size(); ++nth) {
      is_read = is_read | pick_lanes(mask, zero(*this, mask.type), readers[nth]);
    }
    load.operands.push_back(is_read.id);
  }
  const Register wide = emit(std::move(load));
  const Register picked = pick_lanes(wide, wide, wanted);
  if (readers.size() == 1 || access.varying.always()) return picked;
  return cast(select(mask, cast(picked, core::arithmetic_type(picked.type.dtype)), 0), picked.type.dtype);
}

SMELT_INLINE Register Builder::load_lanes(const Access& access) {
  const std::int64_t stride = access.lanes == 1 ? 1 : access.stride.value_or(0);
  if (stride == 2 && access.varying.always() && !target_.has_masked_accesses()) return load_alternate_lanes(access);
  if (stride != 1) {
    const std::vector<std::int64_t> pattern = lane_pattern(access.offset, access.lanes);
    if (std::ranges::count(pattern, 0) < std::ssize(pattern)) return load_pattern(access, pattern);
  }
  Instruction load = address(Opcode::load, access.memory, stride == 1 ? access.first : access.offset, access.lanes);
  if (stride != 1) load.operands[0] = broadcast(result_of(load.operands[0]), access.lanes).id;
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
  return map_lanes(access.lanes, [&](int position) {
    const Bindings here(lane(1), position);
    return load(access.memory, access.offset.substitute(here), mask.substitute(here));
  });
}

SMELT_INLINE Register Builder::load_halves(const Access& access, const Mask& mask) {
  const auto load_half = [&](int which) {
    const Bindings half = access.half(which);
    return broadcast(load(access.memory, access.offset.substitute(half), mask.substitute(half)), access.lanes / 2);
  };
  const Register low = load_half(0);
  return join_lanes(low, load_half(1));
}

SMELT_INLINE Register Builder::load_without_masks(const Access& access, const Mask& mask) {
  if (access.spans_registers(target_)) return load_halves(access, mask);
  const DType dtype = core::arithmetic_type(function_.memories[access.memory].dtype);
  const Local loaded = local(zero(*this, {dtype, access.lanes}));
  when(access.uniform, [&] {
    when(
        in_all_lanes(access.varying), [&] { loaded.set(cast(load_lanes(access.unmasked()), dtype)); },
        [&] { loaded.set(load_by_lane(access, access.varying)); });
  });
  return loaded.get();
}

/// All lanes that load anything load the same element.
SMELT_INLINE Register Builder::load_shared_element(const Access& access, const Mask& mask) {
  return select(holds(access.varying), load(access.memory, access.offset, in_any_lane(mask)), 0);
}

SMELT_INLINE Register Builder::load_in_phases(const Access& access, const Mask& mask, int period) {
  const int each = access.lanes / period;
  core::Vector<Register> phases;
  for (int phase = 0; phase < period; ++phase) {
    const Bindings in_phase = phase_of(access.lanes, period, phase);
    phases.push_back(
        broadcast(load(access.memory, access.offset.substitute(in_phase), mask.substitute(in_phase)), each));
  }
  core::Vector<int> order(access.lanes);
  for (int position = 0; position < access.lanes; ++position)
    order[position] = position % period * each + position / period;
  if (period == 2) return pick_lanes(phases[0], phases[1], order);
  const Register front = join_lanes(phases[0], phases[1]);
  return pick_lanes(front, join_lanes(phases[2], phases[3]), order);
}

/// Empty if the offset has neither a bend nor phases, or a gather serves better.
SMELT_INLINE std::optional<Register> Builder::load_in_pieces(const Access& access, const Mask& mask) {
  const DType stored = function_.memories[access.memory].dtype;
  const int in_register = std::min(access.lanes, target_.lanes(DType::f32));
  if (access.stride || !lane_pattern(access.offset, access.lanes).empty()) return std::nullopt;
  if (!interior_of(access.offset, lane(1), in_register).stride(lane(1))) {
    const std::optional<int> period = period_of(access.offset, access.lanes);
    return period ? std::optional(load_in_phases(access, mask, *period)) : std::nullopt;
  }
  const core::Vector<Piece> pieces = pieces_of(access.offset, mask, access.lanes);
  if (pieces.empty()) return access.spans_registers(target_) ? std::optional(load_halves(access, mask)) : std::nullopt;

  const auto load_border = [&] {
    if (access.spans_registers(target_) && access.lanes > target_.lanes(stored)) return load_halves(access, mask);
    if (!target_.has_masked_accesses()) return load_by_lane(access, mask);
    if (size_of(stored) < 4 && !target_.has(Feature::avx512)) return load_by_lane(access, mask);
    const auto load_piece = [&](const Piece& piece) {
      return load(access.memory, piece.offset, Mask(piece.mask).require(piece.where));
    };
    Register value = load_piece(pieces[0]);
    for (const Piece& piece : std::span(pieces).subspan(1))
      value = select(holds(piece.where), load_piece(piece), value);
    return value;
  };
  const Local loaded = local(zero(*this, {core::arithmetic_type(stored), access.lanes}));
  when(
      in_all_lanes(pieces[0].where), [&] { loaded.set(load(access.memory, pieces[0].offset, pieces[0].mask)); },
      [&] { loaded.set(load_border()); });
  return loaded.get();
}

SMELT_INLINE Register Builder::load(int memory, const Index& offset, const Mask& mask) {
  const auto make = [&] {
    const Access access = analyze(memory, offset, mask);
    if (access.by_lane) return load_by_lane(access, mask);
    if (access.stride == 0 && access.lanes > 1 && is_affine_in_lanes(mask)) return load_shared_element(access, mask);
    if (const std::optional<Register> pieced = load_in_pieces(access, mask)) return *pieced;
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
    return map_lanes(lanes, [&](int each) {
      const Bindings here(lane(1), each);
      return load_picked(memory, offset.substitute(here), mask.substitute(here), extract(position, each), picked);
    });
  }
  core::Words key{static_cast<int>(Opcode::load), -1 - memory, position.id};
  offset.encode(key);
  mask.encode(key);
  const auto make = [&] {
    const Index named = offset.substitute({picked, name(position, picked.extent)});
    if (lanes == 1) return load(memory, named, mask);
    const DType dtype = function_.memories[memory].dtype;
    const Register offsets = value_of(named);
    return cast(emit({.opcode = Opcode::load,
                      .type = {stored_as(dtype), lanes},
                      .operands = {offsets.id, broadcast(holds(mask), lanes).id},
                      .memory = memory}),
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
    Instruction wide = address(Opcode::store, access.memory, access.first, 2 * access.lanes);
    for (const Register narrow : {value, holds(access.varying)}) {
      wide.operands.push_back(spread_lanes(broadcast(narrow, access.lanes), 2, 2 * access.lanes).id);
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
  if (access.spans_registers(target_)) {
    for (const int which : {0, 1}) {
      store(access.memory, access.offset.substitute(access.half(which)), half_of(broadcast(value, access.lanes), which),
            access.varying.substitute(access.half(which)));
    }
    return;
  }
  Access in_parts = access;
  in_parts.by_lane = true;
  when(
      in_all_lanes(access.varying), [&] { store_lanes(access.unmasked(), value); },
      [&] { store_lanes(in_parts, value); });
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
  const Register bytes = emit({.opcode = Opcode::address, .type = {DType::i64}, .memory = memory});
  return binary(Opcode::divide_unsigned, bytes, size_of(function_.memories[memory].dtype));
}

SMELT_INLINE Register Builder::lookup(int memory, Register offsets) {
  const DType dtype = function_.memories[memory].dtype;
  return map_lanes(offsets.type.lanes, [&](int position) {
    return emit({.opcode = Opcode::load,
                 .type = {dtype},
                 .operands = {extract(offsets, position).id},
                 .memory = memory,
                 .alignment = static_cast<int>(size_of(dtype))});
  });
}

SMELT_INLINE void Builder::prefetch(int memory, const Index& offset) {
  emit(address(Opcode::prefetch, memory, offset, 1));
}

}  // namespace smelt::ir
