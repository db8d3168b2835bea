// Writes loop IR. Positions stay symbolic until an instruction needs them, so the builder sees which accesses are
// contiguous and aligned, which masks always hold, and which indices fit in 32 bits.
#pragma once

#include <climits>
#include <unordered_map>

#include "smelt/graph/index.hpp"
#include "smelt/ir/loop_ir.hpp"
#include "smelt/target/target.hpp"

namespace smelt::ir {

using graph::Bindings;
using graph::Index;
using graph::MapOp;
using graph::Mask;
using graph::Variable;
using graph::Variables;
using target::Feature;
using target::MatrixInstruction;
using target::Target;

class Builder;

/// The result of an instruction. arithmetic.hpp has the operations on it.
struct Register {
  Builder* builder = nullptr;
  int id = -1;
  Type type = {};
};

/// A variable that keeps its value across loops and branches.
struct Local {
  Register variable;

  Register get() const;
  void set(Register value) const;
};

/// Stands for the position within a vector: an index that depends on it has `width` values at once.
constexpr Variable lane(int width) { return {INT_MAX, width}; }

inline DType narrowest_type(const Index& index) { return index.magnitude() < INT32_MAX ? DType::i32 : DType::i64; }

/// One of several accesses to a memory.
struct Request {
  Index offset;
  Mask mask;
  Register value = {};  // to store
};

/// The descriptor of a swizzled tile, or for A also the fragments of each step of K.
struct WgmmaOperand {
  Register value;
  bool is_transposed = false;  // it is contiguous along M or N, and not along K
};

class Builder {
 public:
  using Body = core::FunctionRef<void()>;
  using LoopBody = core::FunctionRef<void(const Index&)>;

  Builder(const Target& target, std::string name);

  const Target& target() const { return target_; }
  Function finish() { return std::move(function_); }

  /// Appends an instruction. One without effects is reused if it is in scope already.
  Register emit(Instruction instruction);
  const Instruction& definition(Register value) const { return function_.body[value.id]; }
  Register result_of(int id) { return {this, id, function_.body[id].type}; }

  // What the function takes and owns. Memories are named by their position.
  int argument(DType dtype, int alignment, bool writable);
  int scratch(DType dtype, std::int64_t elements);
  /// Lets later scratch memories take the room of all earlier ones that are not kept, on a GPU.
  void recycle_scratch() { scratch_used_ = scratch_kept_; }
  /// Keeps the scratch memories so far.
  void keep_scratch() { scratch_kept_ = scratch_used_; }
  int table(DType dtype, core::Vector<core::Number> contents);
  Register scalar(DType dtype);
  /// Declares that `count` tasks run the function, and gives the running one's number. What comes before it may overlap
  /// the kernel before, if it uses no argument.
  Index task(std::int64_t count);
  /// The same for the threads of a task on a GPU.
  Index thread(int count);

  // Control flow.
  enum class Unrolling { allowed, never };
  void loop(const Index& count, LoopBody body, Unrolling unrolling = Unrolling::allowed);
  void when(const Mask& mask, Body body);
  void when(const Mask& mask, Body body, Body otherwise);
  void when(Register condition, Body body);
  void barrier();
  void warp_barrier();
  Local local(Register initial);
  /// So many variables, which start at zero.
  core::Vector<Local> zeroed_locals(std::int64_t count, Type type);

  // Indices.
  /// Computes `index` here and names it. The caller vouches that it lies in [0, extent).
  Index let(const Index& index, std::int64_t extent);
  /// The same for a position on an axis whose extent may vary. For dynamic shapes nothing is deduced from `extent`.
  Index place(const Index& index, std::int64_t extent);
  /// A count that may vary, likewise.
  Index size(std::int64_t count);
  /// One of two such counts.
  Index either(const Mask& condition, std::int64_t count, std::int64_t otherwise);
  /// The quotient and the remainder by such a count.
  std::pair<Index, Index> divide(const Index& index, std::int64_t count);
  /// The same as `let` for an integer in a register.
  Index name(Register value, std::int64_t extent);
  /// The same as `place` for one.
  Index place(Register value, std::int64_t extent);
  Register value_of(const Index& index, DType dtype);
  /// In 32 bits, if its range allows.
  Register value_of(const Index& index) { return value_of(index, narrowest_type(index)); }
  Register holds(const Mask& mask);

  // Memory. An access is a vector's if `offset` or `mask` depends on the lane. Masked-off elements load as zero.
  // Narrow floats are widened when loaded and rounded when stored.
  Register load(int memory, const Index& offset, const Mask& mask = {});
  void store(int memory, const Index& offset, Register value, const Mask& mask = {});
  /// A store that goes past a CPU's caches. The caller vouches that the lanes are adjacent, and start at an address
  /// that is a multiple of `alignment` elements.
  void stream(int memory, const Index& offset, Register value, int alignment);
  /// The address of a memory's first element, counted in elements.
  Register position_in_address_space(int memory);
  /// Loads with `position` for the variable `graph::picked(extent)`, and gives zero where it is out of that range.
  Register gather(int memory, const Index& offset, const Mask& mask, Register position, std::int64_t extent);
  /// Reads a table at offsets that are data.
  Register lookup(int memory, Register offsets);
  /// Hints that an element will be read soon. The offset may lie outside the memory.
  void prefetch(int memory, const Index& offset);

  // Several accesses at once.
  /// Loads now what later calls of `load` will ask for, in vectors wherever neighbours allow. It reads nothing else.
  void load_together(int memory, const core::Vector<Request>& requests);
  void store_together(int memory, const core::Vector<Request>& requests);

  // A GPU's asynchronous copies and tensor cores, as opcodes.hpp describes them.
  /// Starts copying a vector of 16 bytes. A condition that depends on the lane must be a bound on its end.
  void cp_async(int to, const Index& to_offset, int from, const Index& from_offset, const Mask& mask,
                bool keeps_in_l1 = false);
  void cp_async_commit();
  void cp_async_wait(int pending_groups);
  Register ldmatrix(int memory, const Index& row_offset, bool transposes);
  /// a * b + c, where each is a fragment in the instruction's layout. Narrow elements are packed in i32s.
  Register multiply_accumulate(const MatrixInstruction& matrix, Register a, Register b, Register c);

  // Hopper's, likewise.
  /// An index that is the same in all threads of a warp.
  Index uniform(const Index& index);
  /// Runs `body` in one thread of the warp.
  void elect(Body body);
  /// Waits for the other threads of so many warpgroups, the first of which has that number.
  void warpgroup_barrier(const Index& first, int warpgroups = 1);
  /// Emits an instruction for the mbarrier in some element of a scratch memory.
  void on_mbarrier(Instruction instruction, int memory, const Index& which, const graph::Indices& operands = {});
  /// Adds a view of an argument to the function's tensor maps, and gives its position among them.
  int tensor_map(int memory, core::TensorMap map);
  /// Where an element of a scratch memory is, in bytes.
  Index shared_address(int memory, const Index& offset) const;
  /// Describes the swizzled tile at an address to `wgmma`. Its panels of so many lines follow one another.
  Register tile_descriptor(const Index& address, std::int64_t panel_lines);
  /// Starts adding a product of so many steps of K to accumulators. A K-major tile has a line's steps at most.
  Register wgmma(const MatrixInstruction& matrix, int k_steps, const WgmmaOperand& a, const WgmmaOperand& b,
                 Register accumulators);
  /// The same into new accumulators, for so many columns.
  Register wgmma(const MatrixInstruction& matrix, int k_steps, const WgmmaOperand& a, const WgmmaOperand& b,
                 int columns);
  /// These pass on registers of `wgmma`, so that nothing writes them after the fence or reads them before the wait.
  Register wgmma_fence(Register values);
  Register wgmma_wait(Register values, int pending_groups = 0);

  // Thread block clusters. A block may touch a peer's scratch only after a `cluster_wait`, before which the peer may
  // not have started, and the peer must not end before a `cluster_wait` that follows the access.
  /// Declares that each `size` consecutive tasks form a cluster, and gives the running one's rank in it.
  Index cluster(int size);
  /// Every thread arrives and waits in turn. A first arrival, which only says that the block runs, need not release.
  void cluster_arrive(bool releases = true);
  void cluster_wait();
  /// These move one element, or an aligned vector of up to 16 bytes. An element has 4 or 8 bytes.
  Register load_from_peer(int memory, const Index& rank, const Index& offset);
  void store_to_peer(int memory, const Index& rank, const Index& offset, Register value);

 private:
  struct Access;
  using Registers = std::unordered_map<core::Words, Register, core::WordsHash>;

  void scope(Body body);
  Register remembered(const core::Words& key, core::FunctionRef<Register()> make);
  /// Bounds that decide no comparison.
  static std::int64_t loosely(std::int64_t extent) { return 2 * extent + 64; }
  Register size_of_type(std::int64_t count, DType dtype);
  DType index_type(const Index& index) const;
  Register value_of(const graph::Atom& atom, DType dtype);
  Register holds(const Index& condition, const Mask& mask);

  Access analyze(int memory, const Index& offset, const Mask& mask) const;
  Instruction address(Opcode opcode, int memory, const Index& offset, int lanes);
  Register load_stored(const Access& access);
  Register load_lanes(const Access& access);
  Register load_alternate_lanes(const Access& access);
  Register load_pattern(const Access& access, const std::vector<std::int64_t>& pattern);
  Register load_shared_element(const Access& access, const Mask& mask);
  Register load_in_phases(const Access& access, const Mask& mask, int period);
  std::optional<Register> load_in_pieces(const Access& access, const Mask& mask);
  Register load_halves(const Access& access, const Mask& mask);
  Register load_by_lane(const Access& access, const Mask& mask);
  Register load_without_masks(const Access& access, const Mask& mask);
  Register load_picked(int memory, const Index& offset, const Mask& mask, Register position, Variable picked);
  void store_lanes(const Access& access, Register value);
  void store_without_masks(const Access& access, Register value);
  void merge_requests(int memory, const core::Vector<Request>& requests, core::FunctionRef<void(const Request&)> visit);
  Instruction peer_access(Opcode opcode, int memory, const Index& rank, const Index& offset);
  void add_shared_address(Instruction& instruction, int memory, const Index& offset);

  Target target_;
  Function function_;
  core::Vector<Register> variables_;
  int innermost_loop_ = INT_MAX;  // the id of its variable
  std::int64_t scratch_used_ = 0;
  std::int64_t scratch_kept_ = 0;
  Index scratch_address_;
  bool has_accessed_arguments_ = false;
  Registers known_;
  core::Vector<const core::Words*> known_order_;
};

}  // namespace smelt::ir

#include "smelt/ir/arithmetic.hpp"

#ifndef SMELT_COMPILED
#include "smelt/ir/access.ipp"
#include "smelt/ir/arithmetic.ipp"
#include "smelt/ir/builder.ipp"
#include "smelt/ir/clusters.ipp"
#include "smelt/ir/matrices.ipp"
#include "smelt/ir/merged_access.ipp"
#include "smelt/ir/warpgroups.ipp"
#endif
