// The walks that check, order and tidy a graph.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/graph/structure.hpp>

namespace requant::detail {

REQUANT_API std::vector<std::size_t> find_producers(const graph& model) {
  std::vector<std::size_t> producers(model.values.size(), no_node);
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    for (const value_id id : current.outputs) {
      if (id == no_value) continue;
      if (id >= producers.size()) fail(describe(current), " writes a value that does not exist");
      if (producers[id] != no_node || model.values[id].constant) {
        fail(describe(current), " writes '", model.values[id].name, "', which has another source");
      }
      producers[id] = position;
    }
  }
  return producers;
}

REQUANT_API void check_structure(const graph& model, std::size_t depth) {
  require_nesting(depth);
  const std::vector<std::size_t> producers = find_producers(model);
  std::vector<bool> is_input(model.values.size());
  for (const value_id id : model.inputs) {
    require(id < producers.size() && producers[id] == no_node && !is_input[id] && !model.values[id].constant,
            "an input of the graph does not exist, or has another source");
    is_input[id] = true;
  }
  const auto check_ready = [&](value_id id, std::size_t position, const auto& reader) {
    if (id >= producers.size()) fail(reader(), " reads a value that does not exist");
    if (is_input[id] || model.values[id].constant || producers[id] < position) return;
    fail(reader(), " reads '", model.values[id].name, "', which nothing before it computes");
  };
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    for (const value_id id : current.inputs) {
      if (id != no_value) check_ready(id, position, [&] { return describe(current); });
    }
    for (const graph& body : current.bodies) {
      within(describe(current), [&] { check_structure(body, depth + 1); });
    }
  }
  for (const value_id id : model.outputs) {
    check_ready(id, model.nodes.size(), [] { return "an output of the graph"; });
  }
}

REQUANT_API void sort_nodes(graph& model) {
  enum class mark { unseen, open, placed };
  const std::vector<std::size_t> producers = find_producers(model);
  const auto producer_of = [&](value_id id) { return id < producers.size() ? producers[id] : no_node; };
  std::vector<mark> marks(model.nodes.size(), mark::unseen);
  std::vector<std::size_t> order;
  std::vector<std::pair<std::size_t, std::size_t>> path;  // a node, and how many of its inputs have been followed
  const auto enter = [&](std::size_t position) {
    if (position == no_node || marks[position] == mark::placed) return;
    if (marks[position] == mark::open) fail(describe(model.nodes[position]), " is part of a cycle");
    marks[position] = mark::open;
    path.emplace_back(position, 0);
  };
  for (std::size_t start = 0; start < model.nodes.size(); ++start) {
    for (enter(start); !path.empty();) {
      const auto [position, followed] = path.back();
      if (followed < model.nodes[position].inputs.size()) {
        ++path.back().second;
        enter(producer_of(model.nodes[position].inputs[followed]));
      } else {
        marks[position] = mark::placed;
        order.push_back(position);
        path.pop_back();
      }
    }
  }

  std::vector<bool> is_needed(model.nodes.size());
  const auto need = [&](value_id id) {
    if (producer_of(id) != no_node) is_needed[producer_of(id)] = true;
  };
  std::ranges::for_each(model.outputs, need);
  std::deque<node> sorted;
  for (std::size_t i = order.size(); i-- > 0;) {
    if (!is_needed[order[i]]) continue;
    std::ranges::for_each(model.nodes[order[i]].inputs, need);
    sorted.push_front(std::move(model.nodes[order[i]]));
  }
  model.nodes = std::move(sorted);
}

REQUANT_API void compact_values(graph& model) {
  std::vector<value_id> renumbered(model.values.size(), no_value);
  std::deque<value> kept;
  const auto keep = [&](value_id& id) {
    if (id == no_value) return;
    if (renumbered[id] == no_value) {
      renumbered[id] = static_cast<value_id>(kept.size());
      kept.push_back(std::move(model.values[id]));
    }
    id = renumbered[id];
  };
  std::ranges::for_each(model.inputs, keep);
  for (node& current : model.nodes) {
    std::ranges::for_each(current.inputs, keep);
    std::ranges::for_each(current.outputs, keep);
  }
  std::ranges::for_each(model.outputs, keep);
  model.values = std::move(kept);
}

REQUANT_API void make_names_unique(graph& model) {
  name_pool value_names;
  name_pool node_names;
  value_names.reserve(model.values.size());
  node_names.reserve(model.nodes.size());
  std::vector<bool> is_kept(model.values.size());
  for (const auto* ids : {&model.inputs, &model.outputs}) {
    for (const value_id id : *ids) {
      value_names.claim(model.values[id].name);
      is_kept[id] = true;
    }
  }
  for_each_graph(model, [&](graph& part) {
    for (std::size_t id = 0; id < part.values.size(); ++id) {
      if (&part != &model || !is_kept[id]) part.values[id].name = value_names.claim(part.values[id].name);
    }
    for (node& current : part.nodes) {
      current.name = node_names.claim(current.name);
    }
  });
}

}  // namespace requant::detail
