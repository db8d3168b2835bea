// The instruction families, one a file, and the few building blocks that they lend each other.
#pragma once

#include <span>

#include "decode/decoder.hpp"

namespace ptxsim {

struct Mbarrier;

std::span<const Opcode> access_opcodes();
std::span<const Opcode> async_copy_opcodes();
std::span<const Opcode> bitwise_opcodes();
std::span<const Opcode> cluster_opcodes();
std::span<const Opcode> compare_opcodes();
std::span<const Opcode> control_opcodes();
std::span<const Opcode> convert_opcodes();
std::span<const Opcode> floating_opcodes();
std::span<const Opcode> integer_opcodes();
std::span<const Opcode> matrix_opcodes();
std::span<const Opcode> mbarrier_opcodes();
std::span<const Opcode> move_opcodes();
std::span<const Opcode> warpgroup_opcodes();

// access.cpp
/// Stores `count` rows, of which a 64-bit type has two for each element.
Handler store_handler(Type type, std::size_t count);

/// A step whose first operand is the instruction's address at `address_index`, followed by `data`.
Step& emit_access(Decoder& decoder, Handler handler, Space space, std::size_t address_index, std::span<const Row> data);

// bitwise.cpp
enum class Logic { conjunction, disjunction, exclusion };
Handler logic_handler(Logic logic, Type type);
Row complement(Decoder& decoder, Row predicate);

// cluster.cpp
/// The rest of `barrier.cluster`.
void cluster_barrier(Decoder& decoder);

// compare.cpp
Row are_equal(Decoder& decoder, Row a, Row b);

// control.cpp
void emit_fence(Decoder& decoder);

/// A step that does nothing, since an instruction is counted by its first.
void emit_hint(Decoder& decoder);

// integer.cpp
Handler add_handler(Type type);

// mbarrier.cpp
/// Emits the step that checks an mbarrier operand, and returns the row of its shared address.
Row find_mbarrier(Decoder& decoder, Space space, std::size_t address_index);
void add_pending_bytes(Warp& warp, const Step& step, int lane, Mbarrier& mbarrier, S64 bytes);

/// The rest of `cp.async.mbarrier`.
void arrive_after_copies(Decoder& decoder);

// tensor_copy.cpp
/// The rest of `cp.async.bulk`.
void bulk_copy(Decoder& decoder);

// move.cpp
Handler copy_handler(Type type);
Row upper_half(Decoder& decoder, Row pair);
Row join_halves(Decoder& decoder, Row lower, Row upper);

/// Runs `function`, from the rows of the operands to the row of the result, once for each element of `type`.
template <class Function>
Row for_each_element(Decoder& decoder, Type type, std::vector<Row> sources, Function function) {
  const Row lower = function(sources);
  if (!is_packed(type)) return lower;
  for (Row& source : sources) source = upper_half(decoder, source);
  return join_halves(decoder, lower, function(sources));
}

// convert.cpp
enum class Rounding : U32 { nearest, toward_zero, down, up };
std::optional<Rounding> accept_rounding(Decoder& decoder);

/// Emits one lanewise step during which the host rounds as told.
Row compute_rounded(Decoder& decoder, Rounding rounding, Handler handler, std::span<const Row> sources);

/// An integer, extended to 64 bits as its type is signed or not.
Row extend(Decoder& decoder, Row value, Type type);
Row convert_float(Decoder& decoder, Row value, Type from, Type to, Rounding rounding = Rounding::nearest);
Row flush_subnormal(Decoder& decoder, Row value, Type type);

/// `.sat`, `.relu` and `.satfinite`, on an f32 or f64.
Row saturate_to_unit(Decoder& decoder, Row value, Type type);
Row clamp_float(Decoder& decoder, Row value, Type type, double lowest, double highest);

}  // namespace ptxsim
