#include "decode/ranking.hpp"

#include <queue>
#include <utility>
#include <vector>

namespace ptxsim {
namespace {

struct Node {
  std::vector<int> successors;    // Without back edges.
  std::vector<int> predecessors;  // Likewise.
  std::vector<int> latches;       // The sources of the back edges that end here.
  int loop_depth = 0;
};

std::vector<int> successors_of(std::span<const Step> steps, int index) {
  const Step& step = steps[index];
  std::vector<int> successors;
  if (step.flow == Flow::branch) successors.push_back(static_cast<int>(step.immediate));
  if (step.guard != no_row || (step.flow != Flow::branch && step.flow != Flow::exit)) successors.push_back(index + 1);
  return successors;
}

/// A depth-first search, in which an edge to a step that is still on the stack is a back edge.
std::vector<Node> flow_graph(std::span<const Step> steps) {
  enum class State { unseen, open, closed };
  std::vector<Node> graph(steps.size());
  std::vector<State> states(steps.size(), State::unseen);
  std::vector<std::pair<int, std::vector<int>>> stack;
  const auto open = [&](int index) {
    states[index] = State::open;
    stack.emplace_back(index, successors_of(steps, index));
  };
  for (open(0); !stack.empty();) {
    auto& [from, unvisited] = stack.back();
    if (unvisited.empty()) {
      states[from] = State::closed;
      stack.pop_back();
      continue;
    }
    const int to = unvisited.back();
    unvisited.pop_back();
    if (states[to] == State::open) {
      graph[to].latches.push_back(from);
      continue;
    }
    graph[from].successors.push_back(to);
    graph[to].predecessors.push_back(from);
    if (states[to] == State::unseen) open(to);
  }
  return graph;
}

/// A header counts as outside its loop, so that the next loop does not start before this one has ended.
void measure_loop_depths(std::vector<Node>& graph) {
  std::vector<int> last_header(graph.size(), -1);
  for (int header = 0; std::cmp_less(header, graph.size()); ++header) {
    last_header[header] = header;
    for (std::vector<int> pending = graph[header].latches; !pending.empty();) {
      const int index = pending.back();
      pending.pop_back();
      if (std::exchange(last_header[index], header) == header) continue;
      Node& node = graph[index];
      ++node.loop_depth;
      pending.insert(pending.end(), node.predecessors.begin(), node.predecessors.end());
      pending.insert(pending.end(), node.latches.begin(), node.latches.end());
    }
  }
}

}  // namespace

void rank_steps(std::span<Step> steps) {
  std::vector<Node> graph = flow_graph(steps);
  measure_loop_depths(graph);

  std::vector<std::size_t> ranked_predecessors(steps.size());
  std::priority_queue<std::pair<int, int>> deepest_first;
  deepest_first.emplace(0, 0);
  for (U32 rank = 0; !deepest_first.empty(); ++rank) {
    const int index = deepest_first.top().second;
    deepest_first.pop();
    steps[index].rank = rank;
    for (const int next : graph[index].successors) {
      const Node& node = graph[next];
      if (++ranked_predecessors[next] == node.predecessors.size()) deepest_first.emplace(node.loop_depth, next);
    }
  }
}

}  // namespace ptxsim
