// The widths that follow from a graph's structure, before anything is measured.
#pragma once

#include <algorithm>
#include <limits>
#include <ranges>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/calibrate/statistics.hpp>
#include <requant/quantize/precision/work.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

inline constexpr int wide_bits = 16;

/// Nothing reads a result that is only handed over, so it costs nothing to keep 16 bits of it. A layer whose last
/// activation is a Table keeps 16 bits for that too, and so rounds about as little as with a fused clamp.
REQUANT_LAZY void widen_outputs(const graph& model, const registry& operators, recipe& choices) {
  const std::vector<bool> is_final = only_handed_over(model, operators);
  for (std::size_t id = 0; id < is_final.size(); ++id) {
    if (is_final[id] && !model.values[id].constant) choices.value_bits[model.values[id].name] = wide_bits;
  }
  std::vector<bool> has_other_reader(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    if (!current.has_output(0)) continue;
    const value_id result = current.outputs[0];
    const bool is_layer = operators.has(current, trait::weighted) && !operators.has(current, trait::stateful);
    if ((is_layer || current.is<ops::add, ops::mul, ops::sub>()) && !has_other_reader[result]) {
      choices.value_bits[model.values[result].name] = wide_bits;
    }
    for (const value_id id : current.inputs) {
      if (id != no_value && (!current.is<ops::table>() || !is_final[result])) has_other_reader[id] = true;
    }
  }
}

/// Where an output joins parts of unlike ranges, such as boxes and scores, each part is dequantized on its own scale
/// and only then joined. Returns the names of those joins.
REQUANT_LAZY std::vector<std::string> keep_output_parts_apart(const graph& model, const registry& operators,
                                                              const model_statistics& statistics, recipe& choices) {
  constexpr float unlike = 4;
  const std::vector<bool> is_final = only_handed_over(model, operators);
  std::vector<bool> is_dequantized(model.values.size());
  const auto are_unlike = [&](const std::vector<value_id>& parts) {
    float least = std::numeric_limits<float>::infinity();
    float most = 0;
    for (const value_id id : parts) {
      const auto found = id == no_value ? statistics.end() : statistics.find(model.values[id].name);
      if (found == statistics.end() || !found->second.is_real) continue;
      const real_range range = found->second.extrema();
      least = std::min(least, std::max(-range.min, range.max));
      most = std::max({most, -range.min, range.max});
    }
    return most > unlike * least;
  };
  std::vector<std::string> joins;
  for (const node& current : model.nodes) {
    if (!only_moves_data(current, operators) || !current.has_output(0) || !is_final[current.outputs[0]]) continue;
    const bool follows =
        std::ranges::any_of(current.inputs, [&](value_id id) { return id != no_value && is_dequantized[id]; });
    const bool starts = current.is<ops::concat>() && are_unlike(current.inputs);
    if (starts) joins.push_back(current.name);
    if (!starts && !follows) continue;
    choices.float_nodes.insert(current.name);
    for (const value_id id : current.outputs) {
      if (id != no_value) is_dequantized[id] = true;
    }
  }
  return joins;
}

/// The residual stream of a transformer carries a few channels that are many times larger than the rest, and a
/// normalisation then magnifies what rounding did to the rest. So its input, and the sums that lead to it, get 16 bits.
/// Returns how many values that makes.
REQUANT_LAZY std::size_t widen_residual_streams(const graph& model, const registry& operators, recipe& choices) {
  std::size_t count = 0;
  for_each_graph(model, [&](const graph& part) {
    std::vector<bool> is_stream(part.values.size());
    for (const node& current : std::views::reverse(part.nodes)) {
      if (!current.has_input(0) || !current.has_output(0)) continue;
      if (operators.has(current, trait::normalises)) is_stream[current.inputs[0]] = true;
      const value& result = part.values[current.outputs[0]];
      if (!is_stream[current.outputs[0]] || !is_floating(result.type)) continue;
      if (choices.value_bits.emplace(result.name, wide_bits).second) ++count;
      if (!current.is<ops::add>() && !only_moves_data(current, operators)) continue;
      for (const value_id id : current.inputs) {
        if (id != no_value) is_stream[id] = true;
      }
    }
  });
  return count;
}

/// What one elementwise node hands only to others, or to a reduction, is an inner term: the region is rounded once,
/// where a product reads it. A layer's own activation is not, since it runs as part of that layer.
REQUANT_LAZY void widen_inner_terms(graph model, const registry& operators, recipe& choices) {
  const auto is_elementwise = [&](const node& subject) {
    return !operators.has(subject, trait::moves_data) &&
           (operators.has(subject, trait::elementwise) || operators.at(subject).pointwise != nullptr);
  };
  for_each_part(model, [&](graph& part) {
    const rewriter links(part);
    std::vector<bool> is_term(part.values.size(), true);
    for (const node& current : std::views::reverse(part.nodes)) {
      const auto hands_on_term = [&](value_id id) { return id == no_value || is_term[id]; };
      const bool reads_terms =
          is_elementwise(current) || is_reduction(current) || current.is<ops::softmax, ops::log_softmax>() ||
          (operators.has(current, trait::moves_data) && std::ranges::all_of(current.outputs, hands_on_term));
      for (const value_id id : current.inputs) {
        if (id != no_value && !reads_terms && !operators.has(current, trait::reads_shape)) is_term[id] = false;
      }
      if (!current.has_input(0) || !current.has_output(0) || !is_term[current.outputs[0]]) continue;
      const node* source = links.producer(current.inputs[0]);
      const bool is_activation = current.is<ops::table>() && source != nullptr && taps_of(*source, part, operators) > 0;
      if ((is_elementwise(current) && !is_activation) ||
          (is_reduction(current) && operators.at(current).rule != quantize_rule::pass_through)) {
        choices.value_bits[links[current.outputs[0]].name] = wide_bits;
      }
    }
  });
}

/// The state of a loop is rounded again on every trip.
REQUANT_LAZY void widen_loop_states(const graph& model, recipe& choices) {
  for_each_part(model, [&](const graph& part) {
    for (const node& current : part.nodes) {
      if (!current.is<ops::loop>() || current.bodies.empty()) continue;
      const graph& body = current.bodies[0];
      const auto states = static_cast<std::size_t>(current.as<ops::loop>().states);
      for (std::size_t i = 0; i < states && i + 1 < body.outputs.size(); ++i) {
        choices.value_bits[body.values[body.outputs[1 + i]].name] = wide_bits;
      }
      if (states > 0) choices.state_bits[current.name] = wide_bits;
    }
  });
}

/// Whether a node is a Table of x * x.
REQUANT_LAZY bool is_square(const node& subject) {
  if (!subject.is<ops::table>() || subject.bodies.size() != 1 || subject.bodies[0].nodes.size() != 1) return false;
  const node& only = subject.bodies[0].nodes.front();
  return only.is<ops::mul>() && only.inputs.front() == only.inputs.back();
}

/// Whether a node is a c + b d or a c - b d, where a and b are slices of one tensor.
REQUANT_LAZY bool is_turn_of_pairs(const node& sum, const rewriter& links) {
  if (!sum.is<ops::add, ops::sub>() || sum.inputs.size() != 2) return false;
  const auto whole_of = [&](value_id term) {
    const node* product = links.producer<ops::mul>(term);
    const node* part = product == nullptr ? nullptr : links.producer<ops::slice>(product->inputs.front());
    return part == nullptr ? no_value : part->inputs.front();
  };
  return whole_of(sum.inputs[0]) != no_value && whole_of(sum.inputs[0]) == whole_of(sum.inputs[1]);
}

REQUANT_LAZY bool is_scattered_sum(const node& subject) {
  return subject.is<ops::scatter_elements, ops::scatter_nd>() && subject.as<ops::scatter_nd>().reduction == "add";
}

/// A layer that an importer spells out should be rounded once, as any other is: a squared difference, a rotation of
/// pairs, or a weighted sum of gathered rows. So its terms get 16 bits.
REQUANT_LAZY void widen_spelt_layers(graph model, recipe& choices) {
  const rewriter links(model);
  for (const node& current : model.nodes) {
    const node* user = current.has_output(0) ? links.sole_user(current.outputs[0]) : nullptr;
    if (user == nullptr) continue;
    const bool is_term = current.is<ops::mul>() && (is_scattered_sum(*user) || is_turn_of_pairs(*user, links));
    if (is_term || (current.is<ops::sub>() && is_square(*user))) {
      choices.value_bits[links[current.outputs[0]].name] = wide_bits;
    }
  }
}

using input_test = bool (*)(const node& reader, std::size_t index, const registry& operators);

/// For each value, whether it is only rearranged, or scaled by a constant, on its way to an input that passes the test.
REQUANT_LAZY std::vector<bool> leads_to(const graph& model, const registry& operators, input_test is_goal) {
  std::vector<bool> leads(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto is_marked = [&](value_id id) { return id != no_value && leads[id]; };
    const bool scales = current.is<ops::mul>() && current.has_input(1) && model.values[current.inputs[1]].constant;
    const bool passes_on =
        (scales || only_moves_data(current, operators)) && std::ranges::any_of(current.outputs, is_marked);
    for (std::size_t index = 0; index < current.inputs.size(); ++index) {
      if (current.has_input(index) && (passes_on || is_goal(current, index, operators)))
        leads[current.inputs[index]] = true;
    }
  }
  return leads;
}

REQUANT_LAZY void widen_what_leads_to(const graph& model, const registry& operators, input_test is_goal,
                                      recipe& choices) {
  for_each_graph(model, [&](const graph& part) {
    const std::vector<bool> leads = leads_to(part, operators, is_goal);
    for (std::size_t id = 0; id < leads.size(); ++id) {
      if (leads[id]) choices.value_bits[part.values[id].name] = wide_bits;
    }
  });
}

REQUANT_LAZY bool is_initial_state(const node& reader, std::size_t index, const registry& operators) {
  return operators.has(reader, trait::recurrent) && (index == 5 || index == 6);
}

/// A recurrent layer's state is rounded again at every step, and its cell state dwarfs the rest. So what leads to the
/// initial state gets 16 bits, as the final state has.
REQUANT_LAZY void widen_recurrent_states(const graph& model, const registry& operators, recipe& choices) {
  widen_what_leads_to(model, operators, is_initial_state, choices);
}

/// Whether an input says where to sample an image, or holds boxes or the scores by which they are chosen.
REQUANT_LAZY bool is_coordinate(const node& reader, std::size_t index, const registry&) {
  if (reader.is<ops::pyramid_roi_align>()) return index == 0;
  if (reader.is<ops::crop_and_resize, ops::grid_sample, ops::max_roi_pool, ops::roi_align, ops::sample_regions>()) {
    return index == 1;
  }
  return reader.is<ops::decode_boxes, ops::decode_detections, ops::filter_detections, ops::gather_detections,
                   ops::generate_proposals, ops::get_valid_count, ops::heatmap_max_keypoint, ops::merge_detections,
                   ops::multibox_transform_loc, ops::suppress_detections, ops::yolo_region>();
}

/// 8 bits cannot name the pixels of an image, and a score that rounds across a threshold changes a whole list.
REQUANT_LAZY void widen_coordinates(const graph& model, const registry& operators, recipe& choices) {
  widen_what_leads_to(model, operators, is_coordinate, choices);
}

}  // namespace requant::detail
