// The loop IR: what every schedule produces and the emitter prints.
//
// A function is the work of one task, which on a GPU is one block of threads. Its body is a flat list of instructions
// in which loops and branches are bracketed by markers. An instruction's position names its result.
#pragma once

#include <string>

#include "smelt/core/tensor_map.hpp"
#include "smelt/core/vector.hpp"
#include "smelt/graph/operations.hpp"

namespace smelt::schedule {

/// Narrow floats appear only beside loads, stores and casts.
struct Type {
  DType dtype = DType::f32;
  int lanes = 1;

  friend bool operator==(Type, Type) = default;
};

enum class Space : std::uint8_t {
  argument,  ///< A buffer that the launch passes in.
  scratch,   ///< Private to the task: shared memory on a GPU.
  table,     ///< Constants in the code.
};

struct Memory {
  Space space = Space::argument;
  DType dtype = DType::f32;
  std::int64_t elements = 0;  // not known for an argument
  int alignment = 1;
  bool writable = false;
  core::Vector<core::Number> contents = {};
  std::int64_t start = 0;  // in bytes, within the task's scratch
};

enum class Opcode : std::uint8_t {
  literal,   ///< `number` in every lane. If `slot` is 1, it is a size, which is likely to differ in the next function.
  sequence,  ///< The vector `lanes`.
  scalar,    ///< The scalar argument `slot`.
  task,
  thread,
  scratch_address,  ///< Where a block's shared memory starts, in 32 bits.
  address,          ///< Where the memory `slot` starts, on a CPU.

  map,  ///< `op`, which is not transcendental. Integer division must be defined for its operands.
  fma,  ///< Rounds twice on a target without the instruction, where fusing would call libm.
  shift_left,
  shift_right,  ///< Shifts zeros in.
  divide_unsigned,
  remainder_unsigned,
  less_unsigned,
  bitcast,
  quick_exp2,  ///< A GPU's own, for a scalar f32, good to 2 ULP. If `slot` is 1, it flushes subnormals to zero.
  quick_divide,
  quick_reciprocal,  ///< It flushes them too.

  extract,   ///< Lane `slot` of a vector.
  insert,    ///< A vector with lane `slot` replaced by a scalar.
  shuffle,   ///< The `lanes` of two vectors laid end to end.
  exchange,  ///< The i32 that thread `thread ^ slot` of the warp passes.
  uniform,   ///< The i32 that the warp's first thread passes, which ptxas then knows all its threads to share.
  elect,     ///< An i32 that is 1 in one thread of the warp, and 0 in the others.

  // These take an offset into the memory `slot`, to which `number` is added. A vector of offsets gathers or
  // scatters. An optional last operand is a vector mask; masked lanes load zero.
  load,
  store,   ///< The value follows the offset.
  stream,  ///< A store of a whole, aligned vector, past the caches.
  prefetch,

  // A GPU's asynchronous copies and tensor cores. Shared memory is named by a byte address plus `lanes[0]`.
  copy_async,         ///< 16 bytes, found as by `load`, to an address. An optional count says how many are not zeros.
                      ///< They are also kept in L1 if `lanes[1]` is 1.
  commit_copies,      ///< Closes a group of this thread's copies.
  await_copies,       ///< Waits until at most `slot` groups are unfinished.
  load_matrices,      ///< Four 8x8 matrices of 16 bits, transposed if `slot` is 1. Each lane gives one row's address.
  multiply_matrices,  ///< The warp's a * b + c. `slot` is the type of a and b, in which f32 stands for TF32.

  // Hopper's mbarriers. The first operand is the shared address of one.
  init_mbarrier,        ///< A phase will end after `slot` arrivals.
  arrive,               ///< The phase also awaits `slot` more bytes of tensor copies.
  arrive_after_copies,  ///< Arrives once this thread's asynchronous copies so far are done.
  await_phase,          ///< Waits for the end of the phase whose parity is the second operand.
  copy_tensor,  ///< A box of the tensor map `slot` to an address. The box's coordinates follow, then im2col's offsets.

  // Hopper's warpgroup products, which run in the background.
  prefetch_tensor_map,  ///< The one in `slot`.
  fence_shared,         ///< Lets products and tensor copies see what was stored in shared memory by other means.
  fence_accumulators,   ///< Lets products see what was written to their accumulators by other means.
  multiply_tiles,  ///< Accumulators plus the product of two descriptors' tiles. `slot` is their type; see `TileMajors`.
  commit_products,   ///< Closes a group of the warpgroup's products.
  await_products,    ///< Waits until at most `slot` groups are unfinished. It passes on any accumulators that it is
                     ///< given.
  shrink_registers,  ///< Leaves each thread of the warpgroup `slot` registers.
  grow_registers,    ///< Waits until each can have so many.

  await_previous_kernel,  ///< Waits for the kernel before this one to end, and then lets the next one start.

  // Thread block clusters. A peer's scratch is named by a shared address plus `lanes[0]`, and then the peer's rank.
  cluster_rank,
  cluster_arrive,  ///< Releases the thread's accesses so far to the cluster, unless `slot` is 1.
  cluster_wait,    ///< Waits until all the cluster's threads have arrived, and acquires what they released.
  load_from_peer,
  store_to_peer,  ///< The value is the last operand.

  local,  ///< A variable.
  read,
  write,

  loop,  ///< Counts from zero up to its operand, which is at least one. If `slot` is 1, it is not to be unrolled.
  end_loop,
  branch,
  otherwise,
  end_branch,
  barrier,
  warp_barrier,
};

/// Whether each operand of `multiply_tiles` is contiguous along M or N, and not along K. These are its `lanes`.
struct TileMajors {
  bool a_is_transposed = false;
  bool b_is_transposed = false;
};

/// A tile for warpgroup products is made of lines of 128 bytes, which are swizzled in groups of eight.
inline constexpr int swizzled_line_bytes = 128;
inline constexpr int swizzled_group_bytes = 8 * swizzled_line_bytes;

struct Instruction {
  Opcode opcode = Opcode::literal;
  Type type = {};
  core::Vector<int> operands = {};
  graph::MapOp op = graph::MapOp::cast;
  int slot = 0;
  core::Number number = {};
  int alignment = 0;
  core::Vector<int> lanes = {};
};

/// A launch passes the `argument` memories in order, then the scalars, then 128 bytes for each tensor map.
struct Function {
  std::string name;
  core::Vector<std::string_view> operators;  // for the name that profilers show; they are no part of the code
  core::Vector<Memory> memories;
  core::Vector<DType> scalars;
  core::Vector<Instruction> body;
  std::int64_t tasks = 1;
  int threads = 1;
  std::int64_t scratch_bytes = 0;
  bool takes_all_registers = false;  // or else ptxas may spill a few, to fit one more block on a multiprocessor
  int resident_blocks = 1;           // that share those registers
  core::Vector<core::TensorMap> tensor_maps;
  bool starts_early = false;  // it waits for the kernel before it by itself
  int cluster_size = 1;       // so many consecutive tasks run together, and reach each other's scratch
};

/// A scalar argument is an f32, an f64 or an i64.
constexpr DType passed_as(DType type) { return core::is_float(type) ? core::arithmetic_type(type) : DType::i64; }

/// A GPU kernel can declare 48 KiB of shared memory itself. One that needs more is given it all by the launch.
inline std::int64_t dynamic_shared_bytes(const Function& function) {
  return function.scratch_bytes > 48 << 10 ? function.scratch_bytes : 0;
}

}  // namespace smelt::schedule
