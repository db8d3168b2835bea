// Puts each node after those whose results it uses, and finds cycles and names that nothing defines.
#pragma once

#include <set>
#include <unordered_map>

#include "smelt/io/onnx/syntax.hpp"

namespace smelt::io::onnx {

class Ordering {
 public:
  /// Orders a body and the graphs in it. Gives the names that it takes from outside.
  static std::set<std::string> order(Body& body) {
    Ordering ordering(body);
    for (int node = 0; node < std::ssize(body.nodes); ++node) ordering.place(node);
    for (const Port& output : body.outputs) ordering.maker_of(output.info.name);
    body.nodes = std::move(ordering.placed_);
    return std::move(ordering.outer_names_);
  }

 private:
  enum class State : std::uint8_t { waiting, open, placed };
  static constexpr int no_node = -1;

  explicit Ordering(Body& body) : body_(body), needs_(body.nodes.size()), states_(body.nodes.size()) {
    for (const Port& input : body.inputs) define(input.info.name, no_node);
    for (const auto& initializer : body.initializers) makers_.emplace(initializer->name, no_node);
    for (int node = 0; node < std::ssize(body.nodes); ++node) {
      for (const std::string& output : body.nodes[node].outputs) define(output, node);
    }
    for (int node = 0; node < std::ssize(body.nodes); ++node) find_needs(node);
  }

  void define(const std::string& name, int node) {
    if (!name.empty() && !makers_.emplace(name, node).second) core::fail("the value '{}' is defined twice", name);
  }

  int maker_of(const std::string& name) {
    if (const auto found = makers_.find(name); found != makers_.end()) return found->second;
    if (!name.empty()) outer_names_.insert(name);
    return no_node;
  }

  void find_needs(int node) {
    for (const std::string& input : body_.nodes[node].inputs) needs_[node].push_back(maker_of(input));
    for (const Attribute& attribute : body_.nodes[node].attributes) {
      if (attribute.body == nullptr) continue;
      for (const std::string& name : order(*attribute.body)) needs_[node].push_back(maker_of(name));
    }
  }

  /// A depth-first search with a stack of its own, since a chain may be as long as the graph.
  void place(int root) {
    if (states_[root] == State::placed) return;
    core::Vector<int> path{root};
    while (!path.empty()) {
      const int node = path.back();
      states_[node] = State::open;
      if (needs_[node].empty()) {
        states_[node] = State::placed;
        placed_.push_back(std::move(body_.nodes[node]));
        path.pop_back();
        continue;
      }
      const int need = needs_[node].back();
      needs_[node].pop_back();
      if (need == no_node || states_[need] == State::placed) continue;
      if (states_[need] == State::open) {
        core::fail("the graph has a cycle: {} depends on its own result", describe(body_.nodes[need]));
      }
      path.push_back(need);
    }
  }

  Body& body_;
  std::unordered_map<std::string, int> makers_;
  core::Vector<core::Vector<int>> needs_;
  core::Vector<State> states_;
  core::Vector<Node> placed_;
  std::set<std::string> outer_names_;
};

}  // namespace smelt::io::onnx
