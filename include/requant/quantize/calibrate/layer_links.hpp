// The channels between two layers that can be rescaled with no change to the model's function.
//
// ReLU, pooling and a gate commute with a positive factor. So a layer may multiply an output channel by any such factor
// if the layers that read it divide their weights by the same.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>

namespace requant::detail {

/// A layer, and all the layers that read its channels.
struct layer_link {
  node* source = nullptr;
  value_id evened = no_value;       ///< the layer's result, or its product with a gate
  std::vector<value_id> between{};  ///< all the values that a factor would change
  std::vector<node*> readers{};
};

/// Whether a fused clamp, if there is one, commutes with a positive factor: a ReLU does, a ReLU6 does not.
REQUANT_LAZY bool has_scalable_clamp(const node& subject) {
  const auto bounds = subject.as<layer_clamp>();
  return (bounds.min == 0 || std::isinf(bounds.min)) && std::isinf(bounds.max);
}

/// Whether a node multiplies `id` by a gate of the same shape, as in the feed-forward block of many transformers. Of a
/// product of two layers' results, the second is the gate.
REQUANT_LAZY bool is_gated_product(const node& subject, value_id id, const graph_editor& edit) {
  if (!subject.is<ops::mul>() || !has_scalable_clamp(subject)) return false;
  const value_id gate = subject.inputs[subject.inputs[0] == id ? 1 : 0];
  const node* source = edit.producer(gate);
  const bool is_gate =
      source != nullptr && gate != id && (gate == subject.inputs[1] || !edit.has(*source, trait::weighted));
  return is_gate && edit[gate].extents == edit[id].extents;
}

/// Adds the layers that read `id`, straight or through pools. False if anything else reads it.
REQUANT_LAZY bool find_readers(value_id id, const graph_editor& edit, layer_link& link) {
  link.between.push_back(id);
  return !edit.is_output(id) && std::ranges::all_of(edit.users(id), [&](node* user) {
    if (user->is<ops::average_pool, ops::global_average_pool, ops::global_max_pool, ops::max_pool>()) {
      return find_readers(user->outputs[0], edit, link);
    }
    link.readers.push_back(user);
    return sums_input_channels(*user) && weighted_layer::matches(*user, edit);
  });
}

REQUANT_LAZY std::vector<layer_link> find_links(const graph_editor& edit) {
  std::vector<layer_link> links;
  for (node& current : edit.model().nodes) {
    if (!weighted_layer::matches(current, edit) || !has_scalable_clamp(current)) continue;
    layer_link link{&current, current.outputs[0]};
    const node* user = edit.sole_user(link.evened);
    if (user != nullptr && is_gated_product(*user, link.evened, edit)) {
      link.between.push_back(std::exchange(link.evened, user->outputs[0]));
    }
    if (find_readers(link.evened, edit, link) && !link.readers.empty()) links.push_back(std::move(link));
  }
  return links;
}

/// How many channels each value has that smoothing or equalisation would rescale.
REQUANT_LAZY std::map<std::string, std::size_t, std::less<>> rescalable_channels(graph model,
                                                                                 const registry& operators) {
  auto channels = smoothable_channels(model, operators);
  const graph_editor edit(model, operators);
  for (const layer_link& link : find_links(edit)) {
    for (const value_id id : link.between) {
      channels[edit[id].name] = static_cast<std::size_t>(edit.constant(link.source->inputs[1])->extents().front());
    }
  }
  return channels;
}

}  // namespace requant::detail
