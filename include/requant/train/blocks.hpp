// Cutting a graph into the blocks that are reconstructed one at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/train/gradients.hpp>

namespace requant::detail::train {

/// The nodes that lie between some values and others.
struct block {
  std::vector<value_id> inputs;
  std::vector<value_id> outputs;
};

/// The part of `model` that computes a block. Its values keep their ids.
REQUANT_LAZY graph cut_out(graph model, const block& part) {
  const auto is_given = [&](value_id id) { return std::ranges::count(part.inputs, id) > 0; };
  std::erase_if(model.nodes, [&](const node& current) { return std::ranges::any_of(current.outputs, is_given); });
  model.inputs = part.inputs;
  model.outputs = part.outputs;
  sort_nodes(model);
  return model;
}

class block_finder {
 public:
  REQUANT_LAZY block_finder(const graph& model, const registry& operators)
      : model_(model),
        operators_(operators),
        producers_(find_producers(model)),
        is_planned_(known_when_planned(model, operators)),
        last_readers_(model.values.size()),
        is_feature_(model.values.size()) {
    for (std::size_t position = 0; position < model.nodes.size(); ++position) {
      const node& current = model.nodes[position];
      if (!computes(current)) continue;
      if (has_weights(current)) is_feature_[current.inputs[0]] = true;
      bool follows = false;
      for (const value_id id : current.inputs) {
        if (id == no_value) continue;
        last_readers_[id] = position;
        follows = follows || is_feature_[id];
      }
      for (const value_id id : current.outputs) {
        if (id != no_value) is_feature_[id] = follows && is_floating(model.values[id].type);
      }
    }
    for (const value_id id : model.outputs) {
      last_readers_[id] = model.nodes.size();
    }
  }

  /// Each layer with its activation.
  REQUANT_LAZY std::vector<block> layers() const {
    std::vector<block> found;
    for (std::size_t position = 0; position < model_.nodes.size(); ++position) {
      if (has_weights(model_.nodes[position])) add_block(position, position + (is_activated(position) ? 2 : 1), found);
    }
    return found;
  }

  /// A block ends where it has two layers and all paths through the model meet, as they do after a residual sum.
  /// Failing that it ends at six layers, or before an operator that has no gradient.
  REQUANT_LAZY std::vector<block> blocks() const {
    constexpr std::size_t least_layers = 2;
    constexpr std::size_t most_layers = 6;
    std::vector<block> found;
    std::size_t first = 0;
    std::size_t layer_count = 0;
    const auto close_at = [&](std::size_t end) {
      if (layer_count > 0) add_block(first, end, found);
      first = end;
      layer_count = 0;
    };
    std::set<value_id> open(model_.inputs.begin(), model_.inputs.end());  // the features that are still to be read
    for (std::size_t position = 0; position < model_.nodes.size(); ++position) {
      const node& current = model_.nodes[position];
      if (has_weights(current) && layer_count == most_layers) close_at(position);
      if (computes(current) && is_obstacle(current)) {
        close_at(position);
        first = position + 1;
      }
      if (has_weights(current)) ++layer_count;
      open.insert(current.outputs.begin(), current.outputs.end());
      std::erase_if(open, [&](value_id id) { return !is_needed_after(id, position); });
      if (open.size() <= 1 && layer_count >= least_layers && !is_activated(position)) close_at(position + 1);
    }
    close_at(model_.nodes.size());
    return found;
  }

 private:
  bool computes(const node& subject) const { return subject.has_output(0) && !is_planned_[subject.outputs[0]]; }

  REQUANT_LAZY bool has_weights(const node& subject) const {
    return is_layer(subject, model_, operators_) && computes(subject) &&
           model_.values[subject.inputs[1]].constant != nullptr;
  }

  /// Only a run can tell some shapes, and the passes have noted none for those.
  REQUANT_LAZY bool is_obstacle(const node& subject) const {
    const auto is_unknown = [&](value_id id) { return id != no_value && !model_.values[id].extents; };
    return stops_gradient(subject, model_, operators_) || std::ranges::any_of(subject.outputs, is_unknown);
  }

  REQUANT_LAZY bool is_needed_after(value_id id, std::size_t position) const {
    return id != no_value && is_feature_[id] && last_readers_[id] > position;
  }

  /// Whether the next node is a table, and the last to read this one.
  REQUANT_LAZY bool is_activated(std::size_t position) const {
    if (position + 1 == model_.nodes.size()) return false;
    const node& next = model_.nodes[position + 1];
    return next.is<ops::table>() && producers_[next.inputs[0]] == position &&
           last_readers_[next.inputs[0]] == position + 1;
  }

  /// Adds the block of the nodes [first, end). Shape arithmetic from before them is done again within it.
  REQUANT_LAZY void add_block(std::size_t first, std::size_t end, std::vector<block>& found) const {
    block added;
    for (std::size_t position = first; position < end; ++position) {
      for (const value_id id : model_.nodes[position].outputs) {
        if (is_needed_after(id, end - 1)) added.outputs.push_back(id);
      }
    }
    std::set<value_id> seen{no_value};
    for (std::vector<value_id> pending = added.outputs; !pending.empty();) {
      const value_id id = pending.back();
      pending.pop_back();
      if (!seen.insert(id).second || model_.values[id].constant) continue;
      if (is_planned_[id] || (producers_[id] != no_node && producers_[id] >= first)) {
        std::ranges::copy(model_.nodes[producers_[id]].inputs, std::back_inserter(pending));
      } else {
        added.inputs.push_back(id);
      }
    }
    if (!added.outputs.empty()) found.push_back(std::move(added));
  }

  const graph& model_;
  const registry& operators_;
  std::vector<std::size_t> producers_;
  std::vector<bool> is_planned_;
  std::vector<std::size_t> last_readers_;
  std::vector<bool> is_feature_;  ///< whether a layer reads it, or it follows from one that does; a mask is none
};

}  // namespace requant::detail::train
