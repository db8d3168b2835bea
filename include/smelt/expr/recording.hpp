// One walk of an expression tree, flattened. Its key finds a plan that is already built; only if there is none are
// its steps replayed into a graph.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "smelt/core/array.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/core/precision.hpp"
#include "smelt/core/seeds.hpp"
#include "smelt/graph/value.hpp"

namespace smelt::expr {

class Recording;

/// An operator, as the steps know it. There is one for each operator type, so its address tells them apart.
struct Operation {
  std::string_view name;
  graph::Value (*lower)(const void* op, graph::Graph& graph, std::span<const graph::Value> operands);
};

/// A number in an expression. Copies share `id`, so that copies of an expression are seen to be one.
struct ScalarLeaf {
  std::uint64_t id = 0;
  DType dtype = DType::f32;
  core::Number number = {};
  bool is_placeholder = false;  // for an argument of a plan
  bool is_drawn = false;        // for a default seed, which a plan draws anew in each run
};

ScalarLeaf make_scalar(DType dtype, core::Number number);
ScalarLeaf draw_seed();

/// Where a module lies in its model: under `name` in `parent`, or at the top.
struct ModulePath {
  std::string name;
  std::shared_ptr<const ModulePath> parent;
};

/// A tree whose type is erased.
class ErasedTree {
 public:
  ErasedTree() = default;
  ErasedTree(const ErasedTree&) = delete;
  ErasedTree& operator=(const ErasedTree&) = delete;
  virtual ~ErasedTree() = default;

  /// Owns `tree`, and destroys it without recursion, however long a chain it heads.
  static std::shared_ptr<const ErasedTree> share(ErasedTree* tree);

  virtual void record_into(Recording& recording) const = 0;

 private:
  friend class Recording;

  mutable std::optional<Shape> shape_;  // once known; under the lock in Recording::result_shape
  mutable DType dtype_ = DType::f32;
  ErasedTree* next_to_destroy_ = nullptr;
};

/// Something that must still hold whenever a recording runs.
class Guard {
 public:
  /// Throws if it does not.
  virtual void check() const = 0;

 protected:
  ~Guard() = default;
};

/// Numbers things in the order in which they are first seen.
class Numbering {
 public:
  int number_of(std::uint64_t identity);
  /// The same without adding it, or -1.
  int find(std::uint64_t identity) const;

 private:
  static constexpr int few = 8;

  std::size_t place_of(std::uint64_t identity) const;

  std::uint64_t first_[few] = {};
  int count_ = 0;
  core::Vector<std::pair<std::uint64_t, int>> others_;  // open addressing; identity zero marks a free place
};

/// It points into the trees, which must outlive it.
class Recording {
 public:
  Recording();

  // A tree records its operands and then itself.
  void tensor(const core::ArrayHandle& array);
  /// The same for a module's tensor. The operators that take it go by the module's path, which is not in the key.
  void tensor(const core::ArrayHandle& array, const ModulePath* module);
  void scalar(const ScalarLeaf& leaf);
  void erased(const ErasedTree& tree);
  /// The same for a tree by which a gradient is taken, so that its value is told apart from any equal one.
  void watched(const ErasedTree& tree);
  /// Takes the last value, to be written into `destination` by whatever evaluates the recording.
  void update(const core::ArrayHandle& destination);
  /// Has `lower` throw the complaint if the recording reads the tensor and does not update it.
  void expect_update(const core::Array& tensor, const char* complaint);
  /// The values recorded so far that no operator has taken.
  int depth() const { return depth_; }
  void apply(const Operation& operation, const void* op, int operands);
  void option(std::int64_t word);

  /// Ends the roots, and records the erased trees that they reach.
  void finish();
  /// Replays a finished recording, and gives the value of each root and then of each update.
  core::Vector<graph::Value> lower(graph::Graph& graph) const;
  /// The key without the operators' options, which may hold sizes.
  core::Words outline() const;
  bool reaches(const ErasedTree& tree) const;
  void check_guards() const {
    for (const Guard* guard : guards) guard->check();
  }
  /// Finishes a recording of one root, and gives its shape.
  Shape result_shape();

  core::Words key;
  core::Shortcuts allows = core::allowed_shortcuts();
  int gradients_taken = 0;
  bool calls_host = false;
  core::Vector<const core::Array*> tensors;
  core::Vector<const core::ArrayHandle*> handles;  // of the tensors
  core::Vector<int> updated;                       // among the tensors
  core::Vector<const ScalarLeaf*> scalars;
  core::Vector<const Guard*> guards;
  core::Vector<std::shared_ptr<const void>> kept;  // what it points into, and the trees may let go of

 private:
  struct Step {
    enum class Kind : std::uint8_t { tensor, scalar, call, known_shape, apply, update, leave };

    Kind kind = Kind::leave;
    int number = 0;  // of the tensor, scalar or erased tree; or of operands
    const Operation* operation = nullptr;
    const void* op = nullptr;  // or a tensor's ModulePath
  };

  struct Subtree {
    const ErasedTree* tree;
    int first_step = 0;
    bool is_watched = false;
  };

  Step& add(Step::Kind kind, int number);
  int number_of(const core::ArrayHandle& array);
  void record_subtrees(bool stop_at_known_shapes);
  core::Vector<graph::Value> replay(graph::Graph& graph, bool note_shapes) const;

  core::Vector<Step> steps_;
  core::Vector<Subtree> subtrees_;
  core::Vector<std::pair<const core::Array*, const char*>> expected_updates_;
  Numbering tensor_numbers_;
  Numbering scalar_numbers_;
  Numbering subtree_numbers_;
  Numbering update_numbers_;
  int depth_ = 0;
};

}  // namespace smelt::expr

#ifndef SMELT_COMPILED
#include "smelt/expr/recording.ipp"
#endif
