// Finds the operator or the function of each node, and refuses a model that cannot be imported.
#pragma once

#include "smelt/core/join.hpp"
#include "smelt/io/onnx/operators.hpp"
#include "smelt/io/onnx/ordering.hpp"

namespace smelt::io::onnx {

class Linker {
 public:
  static void link(Syntax& model) {
    Linker linker(model);
    linker.link_whole(model.graph, "the graph");
    if (linker.unsupported_.empty()) return;
    core::fail("it uses what Smelt does not support: {}", fmt::join(linker.unsupported_, "; "));
  }

 private:
  /// What a body comes to once its functions are expanded.
  struct Size {
    std::int64_t nodes = 0;
    int depth = 0;  // of calls

    void add(const Size& part) {
      nodes += part.nodes;
      depth = std::max(depth, part.depth);
      if (nodes > most_nodes) core::fail("with its functions expanded it has more than {} nodes", most_nodes);
    }
  };
  using Types = std::map<std::string, std::string>;  // the unsupported ones, by the name of the value

  explicit Linker(Syntax& model) : model_(model) {}

  Size link_whole(Body& body, const std::string& title) {
    const std::set<std::string> undefined = Ordering::order(body);
    if (!undefined.empty()) core::fail("{} uses the value '{}', which nothing defines", title, *undefined.begin());
    return link_body(body);
  }

  Size link_body(Body& body) {
    Types types;
    for (const auto& weight : body.initializers) {
      if (!weight->unsupported_type.empty()) types[weight->name] = weight->unsupported_type;
    }
    // Sequences and optionals may pass between nodes, and inner graphs need declare no types.
    for (const core::Vector<Port>* ports : {&body.inputs, &body.outputs}) {
      for (const Port& port : *ports) {
        if (&body == &model_.graph && !port.unsupported_type.empty()) types[port.info.name] = port.unsupported_type;
      }
    }
    Types unused = types;
    Size size;
    for (Node& node : body.nodes) {
      for (const Names* names : {&node.inputs, &node.outputs}) {
        for (const std::string& name : *names) {
          if (types.contains(name)) refuse_type(types.at(name), node.type);
          unused.erase(name);
        }
      }
      size.add(link_node(node));
    }
    for (const auto& [name, type] : unused) refuse_type(type, "'" + name + "'");
    return size;
  }

  Size link_node(Node& node) {
    Size size{1};
    // A model's own definition of an operator in another domain comes first.
    const bool is_own = node.type.find('.') != std::string::npos && model_.functions.contains(node.type);
    node.builtin = is_own ? nullptr : find_operator(node.type);
    if (node.builtin != nullptr) {
      check_builtin(node);
    } else if (const auto found = model_.functions.find(node.type); found != model_.functions.end()) {
      node.function = &found->second;
      size.add(link_function(node.type, found->second));
    } else {
      unsupported_.insert("the operator " + node.type);
    }
    for (const Attribute& attribute : node.attributes) size.add(link_attribute(attribute, node.type));
    return size;
  }

  Size link_attribute(const Attribute& attribute, const std::string& owner) {
    if (attribute.tensor != nullptr && !attribute.tensor->unsupported_type.empty()) {
      refuse_type(attribute.tensor->unsupported_type, owner);
    }
    return attribute.body != nullptr ? link_body(*attribute.body) : Size{};
  }

  void check_builtin(const Node& node) {
    if (model_.opset == 0 && calls_ == 0) core::fail("it uses {}, but imports no opset of ai.onnx", node.type);
    for (const Attribute& attribute : node.attributes) {
      const std::string& name = attribute.name;
      if (!has_word(node.builtin->attributes, name)) {
        unsupported_.insert(core::format("the attribute {} of {}", name, node.type));
      } else if (has_word("to dtype output_dtype output_datatype output_type", name) &&
                 attribute.integers.size() == 1) {
        const std::int64_t code = attribute.integers[0];
        const bool may_pack = has_word("Cast QuantizeLinear", node.type) && find_packed_type(code);
        if (code != 0 && !find_type(code) && !may_pack) refuse_type(name_of_type(code), node.type);
      }
    }
  }

  Size link_function(const std::string& name, Function& function) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (!is_new && !entry->second) core::fail("the function {} is recursive: its calls form a cycle", name);
    if (calls_ + (is_new ? 1 : entry->second->depth) > deepest_nesting) {
      core::fail("its calls of functions are nested more than {} deep, at {}", deepest_nesting, name);
    }
    if (!is_new) return *entry->second;
    ++calls_;
    Size size = link_whole(function.body, "the function " + name);
    for (const Attribute& attribute : function.defaults) {
      if (attribute.body != nullptr) Ordering::order(*attribute.body);
      size.add(link_attribute(attribute, name));
    }
    --calls_;
    ++size.depth;
    entry->second = size;
    return size;
  }

  void refuse_type(const std::string& type, const std::string& where) {
    unsupported_.insert(core::format("the type {} in {}", type, where));
  }

  Syntax& model_;
  std::map<const Function*, std::optional<Size>> sizes_;  // absent while the function is being linked
  int calls_ = 0;
  std::set<std::string> unsupported_;
};

}  // namespace smelt::io::onnx
