// A decoded kernel: what the decoder makes and a warp runs.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "types.hpp"

namespace ptxsim {

inline constexpr int warp_size = 32;

/// One bit for each lane of a warp.
using Mask = U32;
inline constexpr Mask all_lanes = ~Mask{0};

/// A row of a warp's register file: 32 bits for each lane.
struct alignas(64) Lanes : std::array<U32, warp_size> {};

/// The index of a row. Every operand is one, be it a register, a literal or a special register.
///
/// A 64-bit value has its high halves in the next row. A narrower value lies in the low bits, a predicate in bit 0,
/// and whoever reads one ignores the bits above it.
using Row = U32;
inline constexpr Row no_row = ~Row{0};

enum class Access : U8 { load, store, atomic };

constexpr std::size_t index_of(Access access) { return static_cast<std::size_t>(access); }
constexpr std::string_view name_of(Access access) { return std::array{"load", "store", "atomic"}[index_of(access)]; }

/// An access has 1, 2, 4, 8 or 16 bytes.
inline constexpr int access_widths = 5;
inline constexpr U32 widest_access = 16;

class Warp;
struct Step;

/// Executes a step for the `active` lanes, of which there is at least one.
using Handler = void (*)(Warp& warp, const Step& step, Mask active);

enum class Flow : U8 {
  next,       ///< Runs the handler and goes on.
  join,       ///< A label, where lanes that went different ways may meet.
  branch,     ///< Goes to the step numbered `immediate`.
  exit,       ///< Ends the thread.
  warp_sync,  ///< Waits for the lanes that the first operand names, then runs the handler if there is one.
  barrier,    ///< Waits at the barrier that the first operand numbers, for as many threads as the second, or all if 0.

  // These run the handler again and again, until it sets the predicate that is the first operand.
  mbarrier_wait,  ///< The second operand is the mbarrier. The wait may time out.
  register_wait,
  cluster_wait,
};

/// Most instructions decode to one step. Rare modifiers become steps of their own, which keeps the handlers few.
struct Step {
  Handler handler = nullptr;
  S64 immediate = 0;
  std::array<Row, 14> operands{};
  Row guard = no_row;
  bool guard_is_negated = false;
  Flow flow = Flow::next;
  Space space = Space::generic;
  bool has_short_address = false;  ///< The address is 32 bits wide.
  bool is_asynchronous = false;    ///< A store that lands at some time before its thread waits for it.
  bool is_aligned = false;         ///< A barrier that all its threads must reach at this very step.
  bool is_fence = false;           ///< It may order the accesses of different blocks.
  bool spans_cluster = false;      ///< Its shared address may be in another block.
  int line = 0;
  U32 rank = 0;  ///< Of the lanes that can run, those at the lowest rank go first.
};

/// The operands of a wgmma, which are too many for a step.
struct Wgmma {
  std::vector<Row> accumulators;
  std::vector<Row> a_registers;  ///< Empty if A is in shared memory.
  Row a_descriptor = no_row;
  Row b_descriptor = no_row;
  Row scale_d = no_row;
  bool negates = false;
  bool transposes_a = false;
  bool transposes_b = false;
};

/// Where a thread stands in a launch.
struct Place {
  Dim3 grid_shape;
  Dim3 cluster_shape;
  Dim3 block_shape;
  Dim3 block;
  Dim3 thread;
  U32 rank = 0;  ///< Of the block in its cluster.
  U32 thread_index = 0;
  U32 dynamic_shared_bytes = 0;
};

struct Kernel {
  struct Parameter {
    U64 offset;
    U64 bytes;
  };
  struct Constant {
    Row row;
    U32 value;
  };
  struct SpecialRegister {
    Row row;
    U32 (*value)(const Place&);
  };
  struct Instruction {
    int line;
    std::string form;  ///< `ld.global.f32`
    std::size_t first_step;
  };

  std::string name;
  std::vector<Step> steps;
  std::vector<Instruction> instructions;
  std::vector<Wgmma> wgmmas;
  std::shared_ptr<const std::string> module_text;

  Row rows = 0;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> thread_registers;  ///< The same in every block.
  std::vector<SpecialRegister> block_registers;   ///< The same in every thread of a block.

  std::vector<Parameter> parameters;
  U64 parameter_bytes = 0;
  U64 local_bytes = 0;
  U64 static_shared_bytes = 0;  ///< Dynamic shared memory starts here.
  std::span<std::byte> constant_bank;

  Dim3 cluster_shape;
  std::optional<Dim3> largest_block;
  std::optional<Dim3> required_block;
  std::optional<U32> registers_at_entry;    ///< For each thread, if the directives fix it.
  std::optional<U64> dynamic_shared_limit;  ///< Set by cuFuncSetAttribute.
};

}  // namespace ptxsim
