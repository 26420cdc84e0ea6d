// Finding chains of pointwise operators, and evaluating them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/tables.hpp>

namespace requant::detail {

class table_fuser {
 public:
  REQUANT_LAZY table_fuser(graph& model, const registry& operators)
      : edit_(model, operators), roots_(model.values.size(), no_value), depths_(model.values.size()) {}

  REQUANT_LAZY void run() {
    for (const node& current : edit_.model().nodes) {
      const value_id root = find_root(current);
      if (root == no_value) continue;
      roots_[current.outputs[0]] = root;
      for (const value_id id : current.inputs) {
        if (id != root) depths_[current.outputs[0]] = std::max(depths_[current.outputs[0]], depths_[id] + 1);
      }
    }
    // All bodies are copied before any node changes, since one chain may have several ends.
    std::vector<std::pair<node*, graph>> tables;
    for (node& current : edit_.model().nodes) {
      if (current.has_output(0) && is_end_of_chain(current.outputs[0]))
        tables.emplace_back(&current, body_of(current.outputs[0]));
    }
    for (auto& [end, body] : tables) {
      if (rewriter::is_erased(*end)) continue;
      edit_.replace(*end, ops::table::name, {roots_[end->outputs[0]]});
      end->bodies.push_back(std::move(body));
    }
    edit_.finish();
  }

 private:
  /// A long chain starts afresh where it forks. Otherwise each of its ends would hold a copy of all that came before.
  REQUANT_LAZY bool starts_chain(value_id id) const {
    constexpr std::size_t deepest_fork = 64;
    return roots_[id] == no_value || (depths_[id] > deepest_fork && edit_.sole_user(id) == nullptr);
  }

  /// The one value of which a node's result is a function, element by element; `no_value` if there is none.
  REQUANT_LAZY value_id find_root(const node& current) const {
    const operator_entry* entry = edit_.operators().find(current.op);
    if (entry == nullptr || entry->pointwise == nullptr || !(has_form(current, 1) || has_form(current, 2)))
      return no_value;
    if (!edit_.is_float(current.outputs[0])) return no_value;
    value_id root = no_value;
    std::size_t constant_rank = 0;
    for (const value_id id : current.inputs) {
      if (const tensor* contents = edit_.constant(id)) {
        if (contents->size() != 1 || edit_[id].quantized) return no_value;
        constant_rank = contents->rank();
        continue;
      }
      const value_id source = starts_chain(id) ? id : roots_[id];
      if (!edit_.is_float(id) || (root != no_value && root != source)) return no_value;
      root = source;
    }
    return root != no_value && constant_rank <= edit_.rank(root).value_or(1) ? root : no_value;
  }

  REQUANT_LAZY bool is_end_of_chain(value_id id) const {
    const auto leaves = [&](const node* user) {
      return !user->has_output(0) || roots_[user->outputs[0]] != roots_[id];
    };
    return roots_[id] != no_value && (edit_.is_output(id) || std::ranges::any_of(edit_.users(id), leaves));
  }

  /// The nodes between a chain's root and `end`, as a graph.
  REQUANT_LAZY graph body_of(value_id end) const {
    graph body;
    std::map<value_id, value_id> copies{{roots_[end], body.add_input(edit_[end].name + ":x", dtype::float32, {})}};
    std::vector<value_id> pending;
    const auto copy_of = [&](value_id id) {
      const auto [found, is_new] = copies.try_emplace(id, no_value);
      if (is_new) {
        const std::string name = text(edit_[end].name, ":", body.values.size());
        const tensor* contents = edit_.constant(id);
        found->second = contents != nullptr
                            ? body.add_constant(name, reshaped(converted(*contents, dtype::float32), {}))
                            : body.add_value({.name = name});
        if (contents == nullptr) pending.push_back(id);
      }
      return found->second;
    };
    body.outputs = {copy_of(end)};
    while (!pending.empty()) {
      node copy = *edit_.producer(pending.back());
      pending.pop_back();
      copy.name += ":body";
      std::ranges::transform(copy.inputs, copy.inputs.begin(), copy_of);
      copy.outputs = {copy_of(copy.outputs[0])};
      body.nodes.push_back(std::move(copy));
    }
    sort_nodes(body);
    return body;
  }

  graph_editor edit_;
  std::vector<value_id> roots_;      ///< for each value inside a chain, the value from which the chain starts
  std::vector<std::size_t> depths_;  ///< and how many nodes lie between the two
};

REQUANT_API void fuse_tables(graph& model, const registry& operators) {
  for (node& current : model.nodes) {
    if (current.is<ops::table>()) continue;
    for (graph& body : current.bodies) {
      fuse_tables(body, operators);
    }
  }
  table_fuser(model, operators).run();
}

REQUANT_API table_function function_of_body(const graph& body, const registry& operators) {
  struct operation {
    pointwise_function apply;
    value_id first;
    value_id second;
    value_id result;
  };
  require(body.inputs.size() == 1 && body.outputs.size() == 1, "the body is not a function of one number");
  std::vector<operation> operations;
  for (const node& current : body.nodes) {
    const operator_entry& entry = operators.at(current);
    require(entry.pointwise != nullptr && (has_form(current, 1) || has_form(current, 2)), describe(current),
            " is not pointwise");
    operations.push_back(
        {entry.pointwise(current.attributes), current.inputs.front(), current.inputs.back(), current.outputs[0]});
  }
  std::vector<double> numbers;
  for (const value& held : body.values) {
    numbers.push_back(held.constant && held.constant->size() > 0 ? to_vector<double>(*held.constant).front() : 0);
  }
  return {[operations, copies = std::vector(table_function::batch, numbers), input = body.inputs[0],
           output = body.outputs[0]](std::span<double> all) mutable {
    for (std::size_t first = 0; first < all.size(); first += copies.size()) {
      const std::span used = std::span(copies).first(std::min(copies.size(), all.size() - first));
      for (std::size_t i = 0; i < used.size(); ++i) {
        used[i][input] = all[first + i];
      }
      for (const operation& step : operations) {
        for (std::vector<double>& values : used) {
          values[step.result] = step.apply(values[step.first], values[step.second]);
        }
      }
      for (std::size_t i = 0; i < used.size(); ++i) {
        all[first + i] = used[i][output];
      }
    }
  }};
}

}  // namespace requant::detail
