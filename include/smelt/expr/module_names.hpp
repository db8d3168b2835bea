// Finds the module that an operator belongs to. A module's call leaves no trace in an expression, but its tensors do.
#pragma once

#include <memory>

#include "smelt/expr/recording.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::expr {

class ModuleNames {
 public:
  /// Notes that the input `argument` is a tensor of `module`.
  void note(int argument, const ModulePath& module) {
    if (argument >= std::ssize(names_)) names_.resize(argument + 1);
    if (module.parent == nullptr || names_[argument] != nullptr) return;
    std::string path = module.name;
    for (const ModulePath* outer = module.parent.get(); outer->parent != nullptr; outer = outer->parent.get()) {
      path.insert(0, outer->name + '.');
    }
    names_[argument] = std::make_shared<const std::string>(std::move(path));
  }

  /// The path of the first module whose tensor is among `operands`, perhaps cast or viewed. Null if there is none.
  std::shared_ptr<const std::string> of(std::span<const graph::Value> operands) const {
    if (names_.empty()) return nullptr;
    for (const graph::Value operand : operands) {
      const graph::Node& source = source_of(operand);
      if (source.primitive != graph::Primitive::input || source.argument >= std::ssize(names_)) continue;
      if (names_[source.argument] != nullptr) return names_[source.argument];
    }
    return nullptr;
  }

 private:
  static const graph::Node& source_of(graph::Value value) {
    constexpr int most_steps = 4;
    const graph::Node* node = &value.graph()[value.id()];
    for (int step = 0; step < most_steps && passes_on(*node); ++step) node = &value.graph()[node->operands[0]];
    return *node;
  }

  static bool passes_on(const graph::Node& node) {
    using graph::Primitive;
    return node.primitive == Primitive::reindex || node.primitive == Primitive::custom_gradient ||
           (node.primitive == Primitive::map && node.op == graph::MapOp::cast);
  }

  core::Vector<std::shared_ptr<const std::string>> names_;
};

}  // namespace smelt::expr
