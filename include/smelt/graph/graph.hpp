// The tensor program: a list of primitives, each after its operands.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "smelt/core/vector.hpp"
#include "smelt/graph/index.hpp"
#include "smelt/graph/operations.hpp"

namespace smelt::graph {

using NodeId = int;

enum class Primitive : std::uint8_t {
  input,        ///< The tensor `argument`.
  scalar,       ///< The run-time number `argument`.
  literal,      ///< `number`.
  iota,         ///< `indices[0]`, as an i64.
  map,          ///< `op` on operands that broadcast to `shape`.
  reindex,      ///< The operand at `indices` where `mask` holds, and `number` elsewhere.
  reduce,       ///< The operand folded with `op` along the axes at which `shape` has 1.
  gather,       ///< The first operand at `indices`, where `picked` is the second; zero unless that is in [0, `number`).
  scatter,      ///< The first operand, with the third folded in by `op` at the second's positions along `axis`.
  check,        ///< The first operand. Where the second is false, it raises the index fault.
  materialize,  ///< The operand, which is stored and not fused into its readers. See also `is_barrier`.
  random,       ///< Element `indices[0]` of `stream` of the seed in the operand.
  loop,         ///< Runs `loop` on the operands. It has no value of its own.
  loop_result,  ///< The last value of the loop's carried operand `result`. Its stacks are counted after its operands.
  host_call,    ///< The operands after the first, joined, as `host_function` changes them. The first is its context.

  // Markers, which are gone before a graph is fused or interpreted.
  placeholder,      ///< Stands for a value like its operand, until `substitute` puts that in its place.
  custom_gradient,  ///< The first operand. Then come its cotangent's placeholder, and each input with its gradient.
  dependent,        ///< The first operand. It would read the others, were no axis empty.
  recomputed,       ///< The first operand. Gradients compute again what lies between it and the others.
  bundle,           ///< Holds its operands, for an operator with several results. It has no value of its own.

  // Only fusion makes these.
  nest,         ///< Runs the nested kernel `identity`. `indices` are those of all its operands, in its variables.
  nest_result,  ///< What its operand, a nest, stores at `indices` as its `result`.
};

struct Loop;
struct Sweep;

/// Changes the elements of `message`, which is in host memory.
using HostFunction = void (*)(std::span<std::byte> message, DType dtype, std::int64_t context);

/// What a node is made from, however far upstream.
struct Lineage {
  /// The elements of the largest tensor or fold behind it, and at most its own.
  std::int64_t source_elements = 1;
  /// Whether it has more elements than that, as a window, an outer product or a mask made of positions has.
  bool is_expanded = false;
  /// Whether each element takes only pointwise work, on what is in memory or is smaller.
  bool is_pointwise = true;
  /// Whether it depends on a placeholder for what a loop's step is given.
  bool reads_stand_in = false;
};

/// The part of the user's program that a node comes from. It is only for people to read.
struct Provenance {
  std::shared_ptr<const std::string> label = {};  // given to `label`
  std::shared_ptr<const std::string> scope = {};  // the path of a module, or the name of an ONNX node
  bool is_gradient = false;
};

/// In `indices` and `mask`, variable i is the position along the node's own axis i.
struct Node {
  Primitive primitive = Primitive::literal;
  DType dtype = DType::f32;
  Shape shape = {};
  core::Vector<NodeId> operands = {};
  MapOp op = MapOp::cast;
  // Attributes, of which a primitive has at most one.
  int argument = 0;  // among the tensors, or among the numbers
  int axis = 0;
  int stream = 0;
  int result = 0;
  bool is_carried = false;  // a cast that `carried_as` made

  int identity = 0;  // tells apart nodes that are otherwise equal, such as markers, barriers and host calls
  std::int64_t workspace_limit = INT64_MAX;  // of a reduction; see `sum_within`
  core::Number number = {};
  Indices indices = {};
  Mask mask = {};
  std::shared_ptr<const Loop> loop = {};
  HostFunction host_function = nullptr;
  std::string_view origin = {};  // the operator that made the node; for messages only
  std::shared_ptr<const Sweep> sweep = {};
  Lineage lineage = {};  // set by the graph
  Provenance provenance = {};
};

class Graph {
 public:
  /// Adds a node, or finds the one that is equal to it.
  NodeId add(Node node);

  /// Notes `sweep` on the reductions among the nodes from `first` on.
  void note_sweep(NodeId first, Sweep sweep);

  /// Gives `label` to `root` and the nodes behind it that have none.
  void note_label(NodeId root, const std::string& label);

  const Node& operator[](NodeId id) const { return *nodes_[id]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  /// The operator being lowered. Errors and new nodes carry its name, which must outlive the graph.
  std::string_view current_operator() const { return current_operator_; }
  void set_current_operator(std::string_view name) { current_operator_ = name; }

  /// Sets the provenance of new nodes, and returns the one before. A copy of a node keeps what it has.
  Provenance exchange_provenance(Provenance provenance) { return std::exchange(provenance_, std::move(provenance)); }

  /// Whether gradients are taken in this graph. Only then do operators add what those need.
  bool is_differentiated() const { return sweeps_ > 0; }
  /// How often they are. With more than one sweep, a gradient may be differentiated in its turn.
  int sweeps() const { return sweeps_; }
  void set_sweeps(int sweeps) { sweeps_ = sweeps; }

  /// Whether the host is called in this graph, or in one around it; see host_call.hpp.
  bool calls_host() const { return calls_host_; }
  void set_calls_host(bool calls_host) { calls_host_ = calls_host; }

 private:
  core::Vector<std::unique_ptr<Node>> nodes_;
  std::unordered_map<core::Words, NodeId, core::WordsHash> known_;
  std::string_view current_operator_;
  Provenance provenance_;
  int sweeps_ = 0;
  bool calls_host_ = false;
};

/// What a `loop` node repeats. In the body, input i stands for operand i, and scalar 0 is the step's number.
struct Loop {
  enum class Role : std::uint8_t { captured, sliced, carried };

  struct Operand {
    Role role = Role::captured;
    NodeId input = 0;
    NodeId next = -1;  // what a carried operand is in the step after
    int axis = -1;     // along which slices as long as `input` follow each other, from `start`
    std::int64_t start = 0;
  };

  Graph body;
  std::int64_t steps = 0;
  bool is_reversed = false;
  core::Vector<Operand> operands;
  core::Vector<NodeId> stacked;
  core::Words key;  // equal for equal loops
};

/// Visits `roots` and what they need, each once and after its readers, but goes on to a node's operands only if `visit`
/// gives true. Its time does not depend on the rest of the graph.
void walk_back(const Graph& graph, core::Vector<NodeId> roots, core::FunctionRef<bool(NodeId)> visit);

/// A number for each of a few nodes of a large graph.
using NodeMap = std::unordered_map<NodeId, int>;

/// The row-major elements of several nodes, as the interpreter holds them.
using Tensors = core::Vector<core::Vector<core::Number>>;

/// Equal for nodes that mean the same.
core::Words key_of(const Node& node);
core::Words key_of(const Loop& loop);

/// A barrier is a `materialize` that rounds nothing, and whose identity keeps its readers apart from equal ones.
inline bool is_barrier(const Node& node) { return node.primitive == Primitive::materialize && node.identity != 0; }

/// Whether a reduction adds up the elements of a product.
bool sums_products(const Graph& graph, const Node& reduction);

/// The variables that stand for the axes of a node of this shape.
Variables axes_of(const Shape& shape);
/// The same as indices, which read each element in its place.
Indices own_axes(const Shape& shape);
Shape with_extent(const Shape& shape, int axis, std::int64_t extent);

}  // namespace smelt::graph

#ifndef SMELT_COMPILED
#include "smelt/graph/graph.ipp"
#endif
