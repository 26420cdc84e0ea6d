// Checking, ordering and tidying the structure of a graph. All of it is linear in the graph's size.
#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant::detail {

inline constexpr std::size_t no_node = static_cast<std::size_t>(-1);

/// The position of the node that computes each value, or `no_node`. Refuses ids out of range and values that have
/// two sources.
REQUANT_API std::vector<std::size_t> find_producers(const graph& model);

/// Refuses a graph in which a value is read before it is written, or is never written.
REQUANT_API void check_structure(const graph& model, std::size_t depth = 0);

/// Puts each node after those that it reads, moving as few as it can, and drops the nodes that no output needs.
/// Refuses a cycle.
REQUANT_API void sort_nodes(graph& model);

/// Drops the values that nothing refers to, and renumbers the rest in the order in which they appear.
REQUANT_API void compact_values(graph& model);

/// Calls `action` on a graph, then on every body within it.
template <class Graph, class Action>
void for_each_graph(Graph& model, const Action& action) {
  action(model);
  for (auto& current : model.nodes) {
    for (auto& body : current.bodies) {
      for_each_graph(body, action);
    }
  }
}

/// Hands out each name once, adding "#2", "#3", ... to later requests for it.
class name_pool {
 public:
  void reserve(std::size_t names) { requests_.reserve(names); }

  REQUANT_LAZY std::string claim(const std::string& wanted) {
    std::string name = wanted;
    while (!requests_.emplace(name, 1).second) {
      name = text(wanted, "#", ++requests_[wanted]);
    }
    return name;
  }

 private:
  std::unordered_map<std::string, std::size_t> requests_;
};

/// Makes the names of values, and those of nodes, unique across a graph and its bodies, because statistics and settings
/// are kept by name. The graph's inputs and outputs keep theirs.
REQUANT_API void make_names_unique(graph& model);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/graph/structure.ipp>
#endif
