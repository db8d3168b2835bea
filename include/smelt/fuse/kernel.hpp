// What fusion produces: scalar terms over loop axes, with every tensor between the loads and the stores gone.
//
// A kernel runs its stages in order at each point of its outer axes. Each stage but the last folds a term over axes of
// its own, for the later stages to use. The last one stores. Softmax, for one:
//
//   outer r:   stage 0 over i:  max of x[r, i]
//              stage 1 over j:  sum of exp(x[r, j] - stage 0)
//              stage 2 over k:  y[r, k] = exp(x[r, k] - stage 0) * (1 / stage 1)
//
// A stage may carry a tuple, to fold several terms in one loop; see tuples.hpp.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "smelt/core/vector.hpp"
#include "smelt/graph/index.hpp"
#include "smelt/graph/operations.hpp"
#include "smelt/target/costs.hpp"

namespace smelt::target {
struct MatrixInstruction;
}

namespace smelt::fuse {

using graph::Bindings;
using graph::Index;
using graph::MapOp;
using graph::Mask;
using graph::Variable;
using graph::Variables;

using TermId = int;

struct Term {
  enum class Kind : std::uint8_t {
    load,     ///< `parameter` at `index` where `mask` holds, and zero elsewhere. The mask keeps it in bounds.
    scalar,   ///< The run-time number `scalar`.
    literal,  ///< `number`.
    index,    ///< `index` as an i64.
    test,     ///< Whether `mask` holds.
    map,      ///< `op` on `operands`.
    stage,    ///< The result of `member` of `stage`.
    gather,   ///< A load whose `index` has `graph::picked` for the operand; zero unless that is in [0, `number`).
    check,    ///< The first operand. Where `mask` holds and the second is false, it sets the flag in `parameter`.
    random,   ///< Element `index` of `stream` of the seed in the operand.
  };

  Kind kind = Kind::literal;
  DType dtype = DType::f32;
  MapOp op = MapOp::cast;
  core::Vector<TermId> operands = {};
  int parameter = 0;
  int scalar = 0;
  int stage = 0;
  int member = 0;
  int stream = 0;
  Index index = {};
  Mask mask = {};
  core::Number number = {};

  bool reads_memory() const { return kind == Kind::load || kind == Kind::gather; }
  core::Words key() const;
};

struct Store {
  int parameter = 0;
  Index offset = {};
  TermId value = 0;
  Mask mask = {};  // which cuts a chain's last tile short
};

/// How some consecutive members of a stage's tuple are folded together. Each starts from the identity of its `op`.
enum class Combiner : std::uint8_t {
  plain,     ///< One member, by its `op`.
  position,  ///< The minimum or the maximum, and its least position. NaN is the extreme of any number.
  moments,   ///< A centre, a count, and the sums of the deviations from that centre and of their squares.
};

constexpr std::size_t width_of(Combiner combiner) {
  return combiner == Combiner::moments ? 4 : combiner == Combiner::position ? 2 : 1;
}

/// One of the values that a stage carries, and the term that it folds.
struct Member {
  TermId value = -1;
  MapOp op = MapOp::add;
  Combiner combiner = Combiner::plain;  // of the members that start with this one
};
using Members = core::Vector<Member>;

struct Stage {
  Variables axes = {};
  MapOp op = MapOp::add;
  TermId value = -1;
  core::Vector<Store> stores = {};
  std::int64_t scattered_extent = 0;  // in a scatter, `value` is the position that the store picks among so many
  Variables tile = {};                // in a nested kernel, the axes of its result beside the outer ones
  Combiner combiner = Combiner::plain;
  Members others = {};  // after the first member, which is `value`, `op` and `combiner`

  bool carries_tuple() const { return !others.empty(); }
  /// The number of its members.
  std::size_t width() const { return value < 0 ? 0 : 1 + others.size(); }
  Members members() const;
  void set_members(const Members& members);
};

/// A buffer, as a kernel sees it.
struct Parameter {
  int buffer = -1;  // in the program; -1 for one that a schedule added
  DType dtype = DType::f32;
  graph::Range offsets = {};  // of its elements
  int alignment = 1;
  bool is_constant = false;
  std::string_view fault_of = {};  // the operator whose fault flag this is, if it is one
  bool is_gate = false;            // it is all the fault flags, as one word
  bool is_tile = false;            // it passes along a chain; on a GPU, in shared memory
};

/// Which way lanes and threads run through a kernel.
enum class Family : std::uint8_t {
  pointwise,    ///< No reduction. Lanes run along the last outer axis.
  window,       ///< The same, with a few taps folded in each lane.
  column,       ///< The same, with a long reduction in each lane.
  row,          ///< Lanes run along the last axis of each stage, and are folded together.
  contraction,  ///< A sum of products in which both operands are reused.
  scatter,      ///< One stage, which folds its store into a buffer that an earlier kernel has filled.
  nested,       ///< Stages that fold the tiles of other stages; see nests/roles.hpp.
};

enum class Operand : std::uint8_t { a, b };

/// How a CPU's schedule has joined neighbours along K into words, for an instruction that multiplies those. The
/// contraction's operands are then the words.
struct Interleaving {
  const target::MatrixInstruction* instruction = nullptr;
  bool swaps_operands = false;  // the instruction takes B first
  Variable words = {};          // the axis of K that counts them
  Variable within = {};         // a position in a word
  TermId elements = 0;          // A at both of those
  Mask counts = {};             // A is padding, and zero, where this fails
};

/// A kernel seen as a GEMM: result[batch, m, n] = sum over k of a[batch, m, k] * b[batch, n, k], where each of those is
/// a list of axes. Only A may be a sliding window; B is the operand that is better to pack.
struct Contraction {
  TermId a = 0;
  TermId b = 0;
  Variables batch = {};
  Variables m = {};
  Variables n = {};
  Variables k = {};
  bool b_is_constant = false;
  std::optional<Interleaving> interleaving = {};

  TermId term(Operand operand) const { return operand == Operand::a ? a : b; }
  /// The axes of the result on which only this operand depends.
  const Variables& side(Operand operand) const { return operand == Operand::a ? m : n; }
};

struct Geometry;
struct Statistics;

struct Kernel {
  Family family = Family::pointwise;
  std::optional<Contraction> contraction;      // if that is its family
  const target::FusionCosts* costs = nullptr;  // by which it was fused, and by which its rewrites choose their families
  Variables tiles;          // of the chain that it is in. They are outside `outer`, and no task spans two
  bool feeds_next = false;  // its result has an equal part for each tile, which only that tile of later kernels reads
  bool is_gated = false;    // it must do nothing in a run that has met a bad index
  Variables outer;
  core::Vector<Stage> stages;
  core::Vector<Term> terms;  // each after its operands
  core::Vector<Parameter> parameters;
  int variable_count = 0;
  bool writes_large_output = false;          // its first result outgrows a core's cache, and no kernel reads it
  std::int64_t workspace_limit = INT64_MAX;  // in bytes, for what passes between its launches
  /// Those of a contraction's result that its epilogue may take for a later kernel; see statistics.hpp.
  std::shared_ptr<const Statistics> statistics;

  core::Vector<std::string_view> operators;  // the names of what was fused
  core::Vector<std::string> labels;          // the user's labels, modules and ONNX nodes that it was fused from
  Shape shape;                               // of the results, for people to read
  std::string_view barrier;                  // why it is not fused into its readers, if it has any
  std::shared_ptr<const Geometry> geometry;  // for the autotune key, if there is a reduction or a large output

  TermId add(Term term);
  /// The same, unless there is an equal one.
  TermId find_or_add(Term term);
  /// A comparison gives a boolean, and any other operation `dtype`.
  TermId add_map(MapOp op, DType dtype, core::Vector<TermId> operands);
  TermId add_result(int stage, int member);
  Variable new_variable(std::int64_t extent) { return {variable_count++, extent}; }
  /// `value` where `mask` holds, and `fill` elsewhere.
  TermId guard(TermId value, const Mask& mask, core::Number fill);

  int reductions() const { return static_cast<int>(stages.size()) - 1; }
  /// Of all the stages before one.
  int members_before(int stage) const;
  /// The parameter that the first store writes.
  const Parameter& result() const { return parameters[stages.back().stores[0].parameter]; }
  bool sums_products(const Stage& stage) const {
    return stage.op == MapOp::add && !stage.carries_tuple() && terms[stage.value].kind == Term::Kind::map &&
           terms[stage.value].op == MapOp::multiply;
  }
  /// The terms that `roots` need, each after its operands. It does not look into earlier stages, nor into `given`
  /// terms.
  core::Vector<TermId> needed_by(const core::Vector<TermId>& roots, const core::Vector<TermId>& given = {}) const;
  core::Vector<TermId> needed_by(const Stage& stage) const;
  /// Those of a stage's that change along its own axes. The others are computed once for all its points.
  core::Vector<TermId> varying_in(const Stage& stage) const;
  /// The loads among some terms, without the gathers.
  core::Vector<const Term*> loads_of(const core::Vector<TermId>& needed) const;
  /// The load that reads the most elements, if there is any, to lay loops out by. It may be a gather of whole rows.
  const Term* largest_load(const core::Vector<TermId>& needed) const;
  bool depends_on(const core::Vector<TermId>& needed, Variable variable) const;
  /// Whether a gather's position stays the same along an axis, so that it moves as a load would.
  bool is_affine_along(const Term& gather, Variable axis) const;
  /// Whether they have the same values in every run.
  bool is_constant(const core::Vector<TermId>& needed) const;
  /// Roughly how many instructions they take.
  std::int64_t cost_of(const core::Vector<TermId>& needed) const;

  /// Visits each offset, index and condition that the stages use.
  void for_each_index(core::FunctionRef<void(const Index&)> visit) const;
  void for_each_index(const Stage& stage, core::FunctionRef<void(const Index&)> visit) const;
  /// Rewrites every index. The lists of axes are the caller's to change.
  void substitute(const Bindings& bindings);
  /// Replaces `axis` by an index that may pass its end, and keeps the loads that use it in bounds.
  void substitute_guarded(Variable axis, const Index& index);
};

/// How far `index` moves with the first step of `axis`: its stride, or a guess at it where that varies.
std::int64_t first_step(const Index& index, Variable axis);

const char* name_of(Family family);

/// The most terms in a window's reduction. Only longer reductions carry tuples.
inline constexpr std::int64_t most_taps = 64;

/// The most terms that one thread should sum for a result. Tensor cores add them in one chain, and the other
/// contractions add their blocks in one.
inline constexpr std::int64_t longest_chain = 1 << 14;

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/kernel.ipp"
#endif
