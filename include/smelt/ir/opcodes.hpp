// The loop IR's instructions, and what holds for each.
#pragma once

#include <cstdint>
#include <string_view>

#include "smelt/target/features.hpp"

namespace smelt::ir {

/// The comments name an instruction's attributes, which are fields of `Instruction`.
enum class Opcode : std::uint8_t {
  literal,   ///< `number` in every lane. One that `is_size` is likely to differ in the next function.
  sequence,  ///< The vector `lanes`.
  scalar,    ///< The argument `scalar`.
  task,
  thread,
  scratch_address,  ///< Where a block's shared memory starts, in 32 bits.
  address,          ///< Where `memory` starts.

  map,  ///< `op`, which is not transcendental. Integer division must be defined for its operands.
  fma,  ///< Rounds twice on a target without the instruction, where fusing would call libm.
  shift_left,
  shift_right,  ///< Shifts zeros in.
  divide_unsigned,
  remainder_unsigned,
  less_unsigned,
  bitcast,
  quick_exp2,  ///< A GPU's own, for a scalar f32, good to 2 ULP. It may be told that it `flushes_subnormals`.
  quick_divide,
  quick_reciprocal,  ///< It always flushes them.

  extract,      ///< `lane` of a vector.
  insert,       ///< A vector with `lane` replaced by a scalar.
  shuffle,      ///< The `lanes` of two vectors laid end to end.
  shuffle_xor,  ///< The i32 that the thread with the lane id `own ^ lane_mask` passes.
  uniform,      ///< The i32 that the warp's first thread passes, which ptxas then knows all its threads to share.
  elect,        ///< An i32 that is 1 in one thread of the warp, and 0 in the others.

  // These access `memory` at their first operand plus `offset`, in elements. A vector of offsets gathers or scatters.
  // An optional last operand is a vector mask; masked lanes load zero.
  load,
  store,   ///< The value is the second operand.
  stream,  ///< A store of a whole, aligned vector, past the caches.
  prefetch,

  // From here on, shared memory is named by an operand that is a byte address, plus `shared_offset`.
  cp_async,         ///< 16 bytes, found as by `load`, to an address. An optional count says how many are not zeros.
  cp_async_commit,  ///< Closes a group of this thread's copies.
  cp_async_wait,    ///< Waits until at most `pending_groups` are unfinished.
  ldmatrix,         ///< Four 8x8 matrices of 16 bits. Each thread gives one row's address.
  mma,              ///< a * b + c, of a warp or of a CPU's lanes, by the instruction `matrix`.

  // The first operand of these is the address of an mbarrier.
  mbarrier_init,    ///< A phase will end after so many `arrivals`.
  mbarrier_arrive,  ///< The phase also awaits `expected_bytes` more of tensor copies.
  mbarrier_arrive_after_copies,
  mbarrier_wait,  ///< Waits for the end of the phase whose parity is the second operand.
  tma_load,       ///< A box of `tensor_map` to an address. The box's coordinates follow, then im2col's offsets.

  prefetch_tensor_map,
  fence_proxy_async,  ///< Lets `wgmma` and TMA see what was stored in shared memory by other means.
  wgmma_fence,   ///< Lets `wgmma` see what was written to accumulators by other means. It passes on any it is given.
  wgmma,         ///< Any accumulators plus a * b, in `k_steps` of `matrix`. b is a descriptor; a is one, or fragments.
  wgmma_commit,  ///< Closes a group of those.
  wgmma_wait,    ///< Waits until at most `pending_groups` are unfinished. It passes on any accumulators too.
  shrink_registers,       ///< Leaves each thread of the warpgroup so many `registers`.
  grow_registers,         ///< Waits until each can have so many.
  await_previous_kernel,  ///< Waits for the kernel before this one to end, and then lets the next one start.

  cluster_rank,
  cluster_arrive,  ///< Releases the thread's accesses so far to the cluster, unless it `is_relaxed`.
  cluster_wait,    ///< Waits until all the cluster's threads have arrived, and acquires what they released.
  load_from_peer,  ///< At an address in the block whose rank is the second operand.
  store_to_peer,   ///< The value is the last operand.

  local,  ///< A variable.
  read,
  write,
  loop,  ///< Counts from zero up to its operand, which is at least one. LLVM may unroll it unless it `stays_rolled`.
  end_loop,
  branch,
  otherwise,
  end_branch,
  barrier,
  warp_barrier,
  warpgroup_barrier,  ///< So many `arrivals` meet at the barrier that the operand names; 0 is the whole block's.
};

enum class Behaviour : std::uint8_t {
  pure,    ///< Its result depends on its operands and attributes alone, so an equal instruction can stand for it.
  value,   ///< It has a result, which may depend on memory, on other threads or on when it runs.
  effect,  ///< It has no result.
};

enum class Machine : std::uint8_t { any, cpu, gpu };

struct OpcodeInfo {
  Opcode opcode;
  const char* name;
  Behaviour behaviour;
  int fewest_operands = 0;
  int most_operands = 0;
  std::string_view attributes = {};  ///< Those that it may have, with spaces between.
  Machine machine = Machine::any;
  target::Features needs = {};

  constexpr bool takes(std::string_view attribute) const {
    for (std::string_view rest = attributes; !rest.empty();) {
      const std::string_view first = rest.substr(0, rest.find(' '));
      if (first == attribute) return true;
      rest.remove_prefix(first.size() + (first.size() < rest.size() ? 1 : 0));
    }
    return false;
  }
};

inline const OpcodeInfo& info_of(Opcode opcode) {
  using enum Opcode;
  using enum Behaviour;
  using enum Machine;
  using target::Feature;
  static constexpr OpcodeInfo table[] = {
      {literal, "literal", pure, 0, 0, "number is_size"},
      {sequence, "sequence", pure, 0, 0, "lanes"},
      {scalar, "scalar", pure, 0, 0, "scalar"},
      {task, "task", pure},
      {thread, "thread", pure, 0, 0, "", gpu},
      {scratch_address, "scratch_address", pure, 0, 0, "", gpu},
      {address, "address", pure, 0, 0, "memory", cpu},
      {map, "map", pure, 1, 3, "op"},
      {fma, "fma", pure, 3, 3},
      {shift_left, "shift_left", pure, 2, 2},
      {shift_right, "shift_right_unsigned", pure, 2, 2},
      {divide_unsigned, "divide_unsigned", pure, 2, 2},
      {remainder_unsigned, "remainder_unsigned", pure, 2, 2},
      {less_unsigned, "less_unsigned", pure, 2, 2},
      {bitcast, "bitcast", pure, 1, 1},
      {quick_exp2, "quick_exp2", pure, 1, 1, "flushes_subnormals", gpu},
      {quick_divide, "quick_divide", pure, 2, 2, "", gpu},
      {quick_reciprocal, "quick_reciprocal", pure, 1, 1, "", gpu},
      {extract, "extract", pure, 1, 1, "lane"},
      {insert, "insert", pure, 2, 2, "lane"},
      {shuffle, "shuffle", pure, 2, 2, "lanes"},
      {shuffle_xor, "shuffle_xor", value, 1, 1, "lane_mask", gpu},
      {uniform, "uniform", value, 1, 1, "", gpu},
      {elect, "elect", value, 0, 0, "", gpu, {Feature::tma}},
      {load, "load", value, 1, 2, "memory offset alignment"},
      {store, "store", effect, 2, 3, "memory offset alignment"},
      {stream, "stream", effect, 2, 2, "memory offset alignment", cpu},
      {prefetch, "prefetch", effect, 1, 1, "memory offset alignment"},
      {cp_async,
       "cp_async",
       effect,
       2,
       3,
       "memory offset alignment shared_offset keeps_in_l1",
       gpu,
       {Feature::cp_async}},
      {cp_async_commit, "cp_async_commit", effect, 0, 0, "", gpu, {Feature::cp_async}},
      {cp_async_wait, "cp_async_wait", effect, 0, 0, "pending_groups", gpu, {Feature::cp_async}},
      {ldmatrix, "ldmatrix", value, 1, 1, "shared_offset transposes", gpu, {Feature::mma_sync}},
      {mma, "mma", value, 3, 3, "matrix"},
      {mbarrier_init, "mbarrier_init", effect, 1, 1, "shared_offset arrivals", gpu, {Feature::tma}},
      {mbarrier_arrive, "mbarrier_arrive", effect, 1, 1, "shared_offset expected_bytes", gpu, {Feature::tma}},
      {mbarrier_arrive_after_copies,
       "mbarrier_arrive_after_copies",
       effect,
       1,
       1,
       "shared_offset",
       gpu,
       {Feature::tma}},
      {mbarrier_wait, "mbarrier_wait", effect, 2, 2, "shared_offset", gpu, {Feature::tma}},
      {tma_load, "tma_load", effect, 3, 10, "shared_offset tensor_map", gpu, {Feature::tma}},
      {prefetch_tensor_map, "prefetch_tensor_map", effect, 0, 0, "tensor_map", gpu, {Feature::tma}},
      {fence_proxy_async, "fence_proxy_async", effect, 0, 0, "", gpu, {Feature::tma}},
      {wgmma_fence, "wgmma_fence", value, 0, 1, "", gpu, {Feature::wgmma}},
      {wgmma, "wgmma", value, 2, 3, "matrix k_steps transposes_a transposes_b", gpu},
      {wgmma_commit, "wgmma_commit", effect, 0, 0, "", gpu, {Feature::wgmma}},
      {wgmma_wait, "wgmma_wait", value, 0, 1, "pending_groups", gpu, {Feature::wgmma}},
      {shrink_registers, "shrink_registers", effect, 0, 0, "registers", gpu, {Feature::wgmma}},
      {grow_registers, "grow_registers", effect, 0, 0, "registers", gpu, {Feature::wgmma}},
      {await_previous_kernel, "await_previous_kernel", effect, 0, 0, "", gpu, {Feature::dependent_launch}},
      {cluster_rank, "cluster_rank", value, 0, 0, "", gpu, {Feature::clusters}},
      {cluster_arrive, "cluster_arrive", effect, 0, 0, "is_relaxed", gpu, {Feature::clusters}},
      {cluster_wait, "cluster_wait", effect, 0, 0, "", gpu, {Feature::clusters}},
      {load_from_peer, "load_from_peer", value, 2, 2, "shared_offset", gpu, {Feature::clusters}},
      {store_to_peer, "store_to_peer", effect, 3, 3, "shared_offset", gpu, {Feature::clusters}},
      {local, "local", value},
      {read, "read", value, 1, 1},
      {write, "write", effect, 2, 2},
      {loop, "loop", value, 1, 1, "stays_rolled"},
      {end_loop, "end_loop", effect, 1, 1},
      {branch, "if", effect, 1, 1},
      {otherwise, "else", effect, 1, 1},
      {end_branch, "end_if", effect, 1, 1},
      {barrier, "barrier", effect, 0, 0, "", gpu},
      {warp_barrier, "warp_barrier", effect, 0, 0, "", gpu},
      {warpgroup_barrier, "warpgroup_barrier", effect, 1, 1, "arrivals", gpu, {Feature::wgmma}}};
  static_assert([] {
    for (const OpcodeInfo& row : table) {
      if (static_cast<int>(row.opcode) != &row - table) return false;
    }
    return std::size(table) == static_cast<std::size_t>(warpgroup_barrier) + 1;
  }());
  return table[static_cast<int>(opcode)];
}

}  // namespace smelt::ir
