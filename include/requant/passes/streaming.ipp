// Following the time axis through a graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/streaming.hpp>

namespace requant {
namespace detail {

/// Follows the time axis through a graph, which must treat each frame alike and apart, but for causal convolutions.
/// Those become BufferTempConv.
class stream_converter {
 public:
  REQUANT_LAZY stream_converter(graph& model, const registry& operators) : edit_(model, operators) {}

  REQUANT_LAZY void convert(std::int64_t time_axis) {
    for (const value_id id : edit_.model().inputs) {
      within(text("input '", edit_[id].name, "'"), [&] { note(id, {resolve_axis(time_axis, rank_of(id))}); });
    }
    for (node& current : edit_.present_nodes()) {
      within(describe(current), [&] { visit(current); });
    }
    for (const value_id id : edit_.model().outputs) {
      require(!timelines_.contains(id) || timelines_[id].surplus == 0, "output '", edit_[id].name,
              "' is padded after its last frame, so it is not causal");
    }
    for (const auto& [id, line] : timelines_) {
      if (edit_[id].extents) edit_[id].extents->at(line.axis) = 1;
    }
    edit_.finish();
  }

 private:
  struct timeline {
    std::size_t axis = 0;
    std::int64_t surplus = 0;  ///< frames after the clip's last, which padding has added and a Slice must drop

    bool operator==(const timeline&) const = default;
  };

  /// A convolution's or a pool's window along time.
  struct time_window {
    std::int64_t taps = 1;
    std::int64_t dilation = 1;
    std::int64_t pad_before = 0;
    std::int64_t pad_after = 0;
  };

  void note(value_id id, timeline line) { timelines_[id] = line; }

  REQUANT_LAZY std::size_t rank_of(value_id id) const {
    require(edit_.rank(id).has_value(), "the rank of '", edit_[id].name, "' is not known");
    return *edit_.rank(id);
  }

  REQUANT_LAZY void visit(node& current) {
    const auto leader = std::ranges::find_if(current.inputs, [&](value_id id) { return timelines_.contains(id); });
    if (leader == current.inputs.end()) return;
    edit_.operators().at(current);  // refuses one that is unknown
    const timeline result = follow(current, *leader);
    for (const value_id id : current.outputs) {
      if (id != no_value) note(id, result);
    }
  }

  /// The timeline of a node's outputs, given that of its input `x`.
  REQUANT_LAZY timeline follow(node& current, value_id x) {
    const timeline line = timelines_[x];
    if (edit_.has(current, trait::elementwise)) return follow_elementwise(current, x);
    if (current.is<ops::concat>()) return follow_concat(current, x);

    const auto timed = std::ranges::count_if(current.inputs, [&](value_id id) { return timelines_.contains(id); });
    require(x == current.inputs[0] && timed == 1, "its parameters change with time");
    if (current.is<ops::conv>()) return follow_convolution(current, line);
    if (current.is<ops::slice>()) return follow_slice(current, line);
    if (current.is<ops::transpose>()) {
      const shape order = current.as<ops::transpose>().perm.value_or(shape{});
      require(order.size() == rank_of(x), "attribute 'perm' is missing");
      return {static_cast<std::size_t>(inverse_permutation(order)[line.axis]), line.surplus};
    }
    if (is_reduction(current) || current.is<ops::squeeze, ops::unsqueeze>()) return follow_axes(current, line);
    if (current.is<ops::max_pool, ops::average_pool>()) {
      const time_window window = window_along(current, current.as<ops::max_pool>().kernel_shape, line);
      require(window.taps == 1 && window.pad_before == 0 && window.pad_after == 0, mixes_frames);
      return line;
    }
    const auto resolved = [&](std::int64_t axis) { return resolve_axis(axis, rank_of(x)); };
    if (current.is<ops::linear>()) {
      require(line.axis + 1 != rank_of(x), mixes_frames);
    } else if (current.is<ops::softmax, ops::log_softmax>()) {
      require(line.axis != resolved(current.as<ops::softmax>().axis), mixes_frames);
    } else if (current.is<ops::split>()) {
      require(line.axis != resolved(current.as<ops::split>().axis), mixes_frames);
    } else {
      require(edit_.has(current, trait::normalises), "it has no form that takes a frame at a time");
      require(line.axis < resolved(current.as<ops::layer_normalization>().axis), mixes_frames);
    }
    return line;
  }

  /// Axes are matched from the last, as broadcasting does.
  REQUANT_LAZY timeline follow_elementwise(const node& current, value_id x) {
    const std::size_t from_end = rank_of(x) - timelines_[x].axis;
    for (const value_id id : current.inputs) {
      if (id == no_value || rank_of(id) < from_end) continue;
      const timeline expected{rank_of(id) - from_end, timelines_[x].surplus};
      const bool agrees =
          timelines_.contains(id) ? timelines_[id] == expected : (*edit_[id].extents)[expected.axis] == 1;
      require(agrees, "input '", edit_[id].name, "' does not line up with the frames, or differs from one to the next");
    }
    return {rank_of(current.outputs[0]) - from_end, timelines_[x].surplus};
  }

  REQUANT_LAZY timeline follow_concat(const node& current, value_id x) {
    const timeline line = timelines_[x];
    const auto agrees = [&](value_id id) { return timelines_.contains(id) && timelines_[id] == line; };
    const std::size_t axis = resolve_axis(current.as<ops::concat>().axis, rank_of(x));
    require(axis != line.axis && std::ranges::all_of(current.inputs, agrees), mixes_frames);
    return line;
  }

  /// For the operators that list axes in input 1, and drop, keep or insert them.
  REQUANT_LAZY timeline follow_axes(const node& current, timeline line) const {
    const bool inserts = current.is<ops::unsqueeze>();
    shape axes = edit_.integers(current, 1).value_or(shape{});
    require(!axes.empty(), mixes_frames);
    for (std::int64_t& axis : axes) {
      axis = static_cast<std::int64_t>(resolve_axis(axis, rank_of(inserts ? current.outputs[0] : current.inputs[0])));
    }
    std::ranges::sort(axes);
    const bool drops = current.is<ops::squeeze>() || (!inserts && !current.as<ops::reduce_sum>().keepdims);
    const std::size_t original = line.axis;
    for (const std::int64_t axis : axes) {
      require(inserts || std::cmp_not_equal(axis, original), mixes_frames);
      if (inserts && std::cmp_less_equal(axis, line.axis)) ++line.axis;
      if (drops && std::cmp_less(axis, original)) --line.axis;
    }
    return line;
  }

  /// A Slice along time may only drop the surplus, as a causal network that pads on both sides does.
  REQUANT_LAZY timeline follow_slice(node& current, timeline line) {
    const value& x = edit_[current.inputs[0]];
    const auto starts = edit_.integers(current, 1);
    const auto ends = edit_.integers(current, 2);
    const auto axes = edit_.integers(current, 3);
    require(starts && ends && axes && starts->size() == axes->size() && ends->size() == axes->size(),
            "its bounds and axes are not constants");
    const auto is_time = [&](std::int64_t axis) { return resolve_axis(axis, rank_of(current.inputs[0])) == line.axis; };
    if (std::ranges::none_of(*axes, is_time)) return line;

    const std::int64_t length = (*x.extents)[line.axis];
    const std::int64_t end = ends->front();
    const bool drops_surplus =
        end < 0 ? end == -line.surplus : length != dynamic_extent && end == length - line.surplus;
    const bool has_unit_step = !current.has_input(4) || edit_.integers(current, 4) == shape{1};
    require(axes->size() == 1 && starts->front() == 0 && has_unit_step && drops_surplus, "it picks among the frames");
    edit_.replace(current, ops::identity::name, {current.inputs[0]});
    return {line.axis};
  }

  REQUANT_LAZY time_window window_along(const node& current, const shape& kernel, timeline line) const {
    const std::size_t rank = kernel.size();
    if (line.axis == 0) return {};
    require(line.axis <= rank, mixes_frames);
    const std::size_t axis = line.axis - 1;
    const auto given = current.as<window_attributes>();
    require(window_attributes::checked("strides", given.strides, rank, 1)[axis] == 1, "it has a stride along time");
    require(!given.auto_pad.starts_with("SAME") || kernel[axis] == 1, not_causal);
    const shape pads = window_attributes::checked("pads", given.pads, 2 * rank, 0);
    const shape dilations = window_attributes::checked("dilations", given.dilations, rank, 1);
    return {kernel[axis], dilations[axis], pads[axis], pads[rank + axis]};
  }

  REQUANT_LAZY timeline follow_convolution(node& current, timeline line) {
    const value& filter = edit_[current.inputs[1]];
    require(filter.constant && filter.constant->rank() >= 3, "its weights are not constants");
    const shape& w = filter.constant->extents();
    const shape kernel(w.begin() + 1, w.end() - 1);
    const time_window window = window_along(current, kernel, line);
    require(window.pad_before == (window.taps - 1) * window.dilation, not_causal);
    if (window.taps == 1) {
      require(window.pad_after == 0, not_causal);
      return line;
    }

    const shape pads = current.as<window_attributes>().pads;
    const shape strides = current.as<window_attributes>().strides;
    const bool is_temporal_only = std::cmp_equal(element_count(kernel), window.taps) &&
                                  std::reduce(pads.begin(), pads.end()) == window.pad_before + window.pad_after &&
                                  std::ranges::count(strides, 1) == std::ssize(strides);
    require(is_temporal_only, "its window spans both time and space; only a kernel such as Tx1x1 can be streamed");

    attribute_map attributes{{"dilation", window.dilation}};
    for (const char* name : {"group", "min", "max"}) {
      if (current.attributes.contains(name)) attributes[name] = current.attributes[name];
    }
    std::vector<value_id> operands = current.inputs;
    operands[1] = edit_.add_constant(filter.name, reshaped(*filter.constant, {w.front(), window.taps, w.back()}),
                                     filter.quantized);
    edit_.replace(current, ops::buffer_temp_conv::name, std::move(operands), std::move(attributes));
    return {line.axis, line.surplus + window.pad_after};
  }

  static constexpr const char* mixes_frames = "it mixes the frames of a clip";
  static constexpr const char* not_causal = "it is not causal: time must be padded by (kernel - 1) * dilation in front";

  graph_editor edit_;
  std::map<value_id, timeline> timelines_;
};

}  // namespace detail

REQUANT_API graph streaming_form(graph model, std::int64_t time_axis, const registry& operators) {
  detail::check_structure(model);
  annotate(model, operators);
  detail::stream_converter(model, operators).convert(time_axis);
  detail::make_names_unique(model);
  return model;
}

}  // namespace requant
