// Turning a model that takes whole clips into one that takes a frame at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {
namespace detail {

/// Follows the time axis through a graph, which must treat each frame alike and apart, but for causal convolutions.
/// Those become BufferTempConv.
class stream_converter {
 public:
  stream_converter(graph& model, const registry& operators) : edit_(model, operators) {}

  void convert(std::int64_t time_axis) {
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

  static bool is_among(std::string_view op, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, op) != names.end();
  }

  void note(value_id id, timeline line) { timelines_[id] = line; }

  std::size_t rank_of(value_id id) const {
    require(edit_.rank(id).has_value(), "the rank of '", edit_[id].name, "' is not known");
    return *edit_.rank(id);
  }

  void visit(node& current) {
    const auto leader = std::ranges::find_if(current.inputs, [&](value_id id) { return timelines_.contains(id); });
    if (leader == current.inputs.end()) return;
    const timeline result = follow(current, *leader);
    for (const value_id id : current.outputs) {
      if (id != no_value) note(id, result);
    }
  }

  /// The timeline of a node's outputs, given that of its input `x`.
  timeline follow(node& current, value_id x) {
    const timeline line = timelines_[x];
    const std::string& op = current.op;
    if (is_elementwise(current)) return follow_elementwise(current, x);
    if (op == ops::concat::name) return follow_concat(current, x);

    const auto timed = std::ranges::count_if(current.inputs, [&](value_id id) { return timelines_.contains(id); });
    require(x == current.inputs[0] && timed == 1, "its parameters change with time");
    if (op == ops::conv::name) return follow_convolution(current, line);
    if (op == ops::slice::name) return follow_slice(current, line);
    if (op == ops::transpose::name) {
      const shape order = attribute_or(current.attributes, "perm", shape{});
      require(order.size() == rank_of(x), "attribute 'perm' is missing");
      return {static_cast<std::size_t>(inverse_permutation(order)[line.axis]), line.surplus};
    }
    if (op.starts_with("Reduce") || op == ops::squeeze::name || op == ops::unsqueeze::name)
      return follow_axes(current, line);
    if (op == ops::max_pool::name || op == ops::average_pool::name) {
      const time_window window = window_along(current, attribute_or(current.attributes, "kernel_shape", shape{}), line);
      require(window.taps == 1 && window.pad_before == 0 && window.pad_after == 0, mixes_frames);
      return line;
    }
    const auto axis = [&](std::int64_t fallback) {
      return resolve_axis(attribute_or(current.attributes, "axis", fallback), rank_of(x));
    };
    if (op == ops::linear::name) {
      require(line.axis + 1 != rank_of(x), mixes_frames);
    } else if (is_among(op, {ops::softmax::name, ops::log_softmax::name, ops::split::name})) {
      require(line.axis != axis(op == ops::split::name ? 0 : -1), mixes_frames);
    } else {
      require(is_among(op, {ops::layer_normalization::name, ops::rms_normalization::name}),
              "it has no form that takes a frame at a time");
      require(line.axis < axis(-1), mixes_frames);
    }
    return line;
  }

  bool is_elementwise(const node& current) const {
    return edit_.operators().at(current).pointwise != nullptr ||
           is_among(current.op, {ops::cast::name, ops::dequantize::name, ops::identity::name, ops::prelu::name,
                                 ops::quantize::name, ops::requantize::name, ops::table::name, ops::where::name});
  }

  /// Axes are matched from the last, as broadcasting does.
  timeline follow_elementwise(const node& current, value_id x) {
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

  timeline follow_concat(const node& current, value_id x) {
    const timeline line = timelines_[x];
    const auto agrees = [&](value_id id) { return timelines_.contains(id) && timelines_[id] == line; };
    const std::size_t axis = resolve_axis(attribute_or(current.attributes, "axis", std::int64_t{0}), rank_of(x));
    require(axis != line.axis && std::ranges::all_of(current.inputs, agrees), mixes_frames);
    return line;
  }

  /// For the operators that list axes in input 1, and drop, keep or insert them.
  timeline follow_axes(const node& current, timeline line) const {
    const bool inserts = current.is<ops::unsqueeze>();
    shape axes = edit_.integers(current, 1).value_or(shape{});
    require(!axes.empty(), mixes_frames);
    for (std::int64_t& axis : axes) {
      axis = static_cast<std::int64_t>(resolve_axis(axis, rank_of(inserts ? current.outputs[0] : current.inputs[0])));
    }
    std::ranges::sort(axes);
    const bool drops = current.is<ops::squeeze>() || (!inserts && !attribute_or(current.attributes, "keepdims", true));
    const std::size_t original = line.axis;
    for (const std::int64_t axis : axes) {
      require(inserts || std::cmp_not_equal(axis, original), mixes_frames);
      if (inserts && std::cmp_less_equal(axis, line.axis)) ++line.axis;
      if (drops && std::cmp_less(axis, original)) --line.axis;
    }
    return line;
  }

  /// A Slice along time may only drop the surplus, as a causal network that pads on both sides does.
  timeline follow_slice(node& current, timeline line) {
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

  time_window window_along(const node& current, const shape& kernel, timeline line) const {
    const std::size_t rank = kernel.size();
    if (line.axis == 0) return {};
    require(line.axis <= rank, mixes_frames);
    const std::size_t axis = line.axis - 1;
    const auto listed = [&](const char* name, std::size_t count, std::int64_t least) {
      return window_attributes::checked(name, attribute_or(current.attributes, name, shape{}), count, least);
    };
    require(listed("strides", rank, 1)[axis] == 1, "it has a stride along time");
    const bool is_same = attribute_or<std::string>(current.attributes, "auto_pad", "").starts_with("SAME");
    require(!is_same || kernel[axis] == 1, not_causal);
    const shape pads = listed("pads", 2 * rank, 0);
    return {kernel[axis], listed("dilations", rank, 1)[axis], pads[axis], pads[rank + axis]};
  }

  timeline follow_convolution(node& current, timeline line) {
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

    const shape pads = attribute_or(current.attributes, "pads", shape{});
    const shape strides = attribute_or(current.attributes, "strides", shape{});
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

  pattern_rewriter edit_;
  std::map<value_id, timeline> timelines_;
};

}  // namespace detail

/// The frame-by-frame form of a float or quantized model whose inputs hold clips along `time_axis`. It takes clips of
/// one frame, and gives for each what `model` gives for that frame of the whole clip.
///
/// Its convolutions along time must be causal, and 1-D or with a kernel such as Tx1x1; they may be dilated or grouped.
/// A node that mixes frames in another way is refused by name.
inline graph streaming_form(graph model, std::int64_t time_axis = 2, const registry& operators = builtin_operators()) {
  detail::check_structure(model);
  annotate(model, operators);
  detail::stream_converter(model, operators).convert(time_axis);
  detail::make_names_unique(model);
  return model;
}

}  // namespace requant
