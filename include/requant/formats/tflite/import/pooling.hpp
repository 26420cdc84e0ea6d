// Pools, resizing and reductions.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/tflite/import/functions.hpp>
#include <requant/formats/tflite/import/linear.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

/// A pool works on the stored numbers, whatever its input's scale.
REQUANT_LAZY value_id pooled(operator_import& in, std::string_view op, value_id x) {
  using fields = pool_2d_options;
  const table options = in.options<fields>();
  return in.move(op, {in.relabel(x, in.result_codes({x}))},
                 {{"kernel_shape", shape{options[fields::filter_height], options[fields::filter_width]}},
                  {"strides", shape{options[fields::stride_h], options[fields::stride_w]}},
                  {"auto_pad", auto_pad_for(options[fields::padding])}});
}

REQUANT_LAZY void finish_pool(operator_import& in, value_id result) {
  in.finish(activated(in, result, in.options<pool_2d_options>()[pool_2d_options::activation]));
}

template <class Operator>
void import_pool(operator_import& in) {
  finish_pool(in, pooled(in, Operator::name, in.input()));
}

REQUANT_LAZY void import_l2_pool(operator_import& in) {
  const value_id squares = in(ops::mul::name, {in.plain_input(), in.plain_input()});
  finish_pool(in, in(ops::sqrt::name, {pooled(in, ops::average_pool::name, squares)}));
}

// ---- Resizing ----

REQUANT_LAZY shape resized_extents(operator_import& in) {
  const shape image = in.extents_of_rank(in.input(), 4);
  const shape size = in.integers(1, 2);
  const shape wanted{image[0], size[0], size[1], image[3]};
  require(element_count(image) > 0 && element_count(wanted) > 0, "an image is empty");
  require_memory(element_count(wanted), 1, "its result");
  return wanted;
}

REQUANT_LAZY void import_resize_bilinear(operator_import& in) {
  const table options = in.options<resize_bilinear_options>();
  const bool aligns = options[resize_bilinear_options::align_corners];
  const bool has_centres = options[resize_bilinear_options::half_pixel_centers];
  require(!aligns || !has_centres, "it cannot have both align_corners and half_pixel_centers");
  const std::string unaligned = has_centres ? "half_pixel" : "asymmetric";
  in.finish(in.move(
      ops::resize::name, {in.input(), no_value, no_value, in.make.integers(resized_extents(in))},
      {{"mode", std::string("linear")}, {"coordinate_transformation_mode", aligns ? "align_corners" : unaligned}}));
}

/// The pixel that each one is copied from, as float32 arithmetic finds it.
REQUANT_LAZY shape nearest_pixels(std::int64_t from, std::int64_t to, bool aligns, bool has_centres) {
  const float offset = has_centres ? 0.5F : 0;
  const std::int64_t ends = aligns && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  require_memory(static_cast<std::uint64_t>(to), sizeof(std::int64_t), "its list of pixels");
  shape pixels;
  for (std::int64_t i = 0; i < to; ++i) {
    const float place = (static_cast<float>(i) + offset) * scale;
    pixels.push_back(std::min(nearest(aligns ? place : std::floor(place)), from - 1));
  }
  return pixels;
}

/// It is a Resize where that is sure to pick the same pixels, and otherwise two Gathers.
REQUANT_LAZY void import_resize_nearest(operator_import& in) {
  const shape wanted = resized_extents(in);
  const value_id x = in.input();
  const table options = in.options<resize_nearest_neighbor_options>();
  std::array<shape, 2> pixels;
  bool only_repeats = true;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t from = in.extents(x)[axis + 1];
    const std::int64_t to = wanted[axis + 1];
    pixels[axis] = nearest_pixels(from, to, options[resize_nearest_neighbor_options::align_corners],
                                  options[resize_nearest_neighbor_options::half_pixel_centers]);
    for (std::int64_t i = 0; i < to; ++i) {
      only_repeats = only_repeats && to % from == 0 && pixels[axis][i] == i / (to / from);
    }
  }
  if (only_repeats) {
    return in.finish(in.move(ops::resize::name, {x, no_value, no_value, in.make.integers(wanted)}));
  }
  const value_id rows = in.move(ops::gather::name, {x, in.make.integers(pixels[0])}, {{"axis", 1}});
  in.finish(in.move(ops::gather::name, {rows, in.make.integers(pixels[1])}, {{"axis", 2}}));
}

// ---- Reductions ----

/// Input 1, in order and without repeats.
REQUANT_LAZY shape reduced_axes(operator_import& in) {
  std::set<std::int64_t> axes;
  for (const std::int64_t axis : in.integers(1)) {
    axes.insert(static_cast<std::int64_t>(resolve_axis(axis, in.extents(in.input()).size())));
  }
  return {axes.begin(), axes.end()};
}

REQUANT_LAZY value_id reduced(operator_import& in, std::string_view op, value_id x,
                              const std::optional<quantization>& result) {
  const shape axes = reduced_axes(in);
  require(!axes.empty() || in[x].quantized == result, "with no axes, it cannot change the scale");
  const std::int64_t keeps = in.options<reducer_options>()[reducer_options::keep_dims];
  return axes.empty() ? x : in(op, {x, in.make.integers(axes)}, {{"keepdims", keeps}}, result);
}

template <class Operator>
void import_selecting_reduction(operator_import& in) {
  in.finish(reduced(in, Operator::name, in.input(), in[in.input()].quantized));
}

/// As the greatest or the least of zeros and ones.
template <class Operator>
void import_logical_reduction(operator_import& in) {
  in.finish(in.cast(reduced(in, Operator::name, in.cast(in.plain_input(), dtype::int32), {}), dtype::boolean));
}

REQUANT_LAZY void import_reduce_sum(operator_import& in) {
  const value_id x = in.input();
  const std::optional<quantization> result = in.result_codes({x});
  if (!result) return in.finish(reduced(in, ops::reduce_sum::name, x, {}));
  const multiplier scale = multiplier_for(double{scale_of(in[x])} / result->per_tensor().scale);
  in.finish(codes_from(in, rescaled(in, reduced(in, ops::reduce_sum::name, steps_of(in, x), {}), {scale}), *result));
}

/// GlobalAveragePool is the operator that has MEAN's arithmetic, so the reduced axes become those of an image.
REQUANT_LAZY void import_mean(operator_import& in) {
  const value_id x = in.input();
  const std::optional<quantization> result = in.result_codes({x});
  const shape axes = reduced_axes(in);
  const shape given = in.extents(x);
  const bool is_image = given.size() == 4 && axes == shape{1, 2} && (result || is_floating(in[x].type));
  if (axes.empty() || (!result && !is_image)) return in.finish(reduced(in, ops::reduce_mean::name, x, result));

  const bool keeps = in.options<reducer_options>()[reducer_options::keep_dims];
  shape order = first_axes(static_cast<std::size_t>(axes.front()));
  order.insert(order.end(), axes.begin(), axes.end());
  shape folded{1, 1, 1};  // before, among and after the reduced axes
  shape wanted;
  for (std::int64_t axis = 0; axis < std::ssize(given); ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) > 0;
    const bool is_after = !is_reduced && axis > axes.front();
    if (is_after) order.push_back(axis);
    if (!is_reduced || keeps) wanted.push_back(is_reduced ? 1 : given[axis]);
    folded[(is_reduced ? 1 : 0) + (is_after ? 2 : 0)] *= given[axis];
  }
  const value_id image = is_image ? x : in.reshape(in.transpose(x, order), folded);
  in.finish(in.reshape(in(ops::global_average_pool::name, {image}, {}, result), wanted));
}

template <class Operator>
void import_position(operator_import& in) {
  const value_id position = in(Operator::name, {in.input()}, {{"axis", in.integers(1, 1).front()}, {"keepdims", 0}});
  in.finish(in.cast(position, in.output().type));
}

REQUANT_LAZY void import_top_k(operator_import& in) {
  const node ranking{.op = std::string(ops::top_k::name), .inputs = {in.input(), in.make.integers(in.integers(1, 1))}};
  const std::vector<value_id> best = in.several(ranking, {in[in.input()].quantized, std::nullopt});
  in.finish(best[0], 0);
  in.finish(in.cast(best[1], in.output(1).type), 1);
}

REQUANT_LAZY void import_cumsum(operator_import& in) {
  const table options = in.options<cumsum_options>();
  in.finish(in(ops::cum_sum::name, {in.plain_input(), in.make.integer(in.integers(1, 1).front())},
               {{"exclusive", std::int64_t{options[cumsum_options::exclusive]}},
                {"reverse", std::int64_t{options[cumsum_options::reverse]}}}));
}

REQUANT_LAZY rule_table<operator_reader> pooling_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"ARG_MAX", import_position<ops::arg_max>},
      {"ARG_MIN", import_position<ops::arg_min>},
      {"AVERAGE_POOL_2D", import_pool<ops::average_pool>},
      {"CUMSUM", import_cumsum},
      {"L2_POOL_2D", import_l2_pool},
      {"MAX_POOL_2D", import_pool<ops::max_pool>},
      {"MEAN", import_mean},
      {"REDUCE_ALL", import_logical_reduction<ops::reduce_min>},
      {"REDUCE_ANY", import_logical_reduction<ops::reduce_max>},
      {"REDUCE_MAX", import_selecting_reduction<ops::reduce_max>},
      {"REDUCE_MIN", import_selecting_reduction<ops::reduce_min>},
      {"REDUCE_PROD",
       [](operator_import& in) { in.finish(reduced(in, ops::reduce_prod::name, in.plain_input(), {})); }},
      {"RESIZE_BILINEAR", import_resize_bilinear},
      {"RESIZE_NEAREST_NEIGHBOR", import_resize_nearest},
      {"SUM", import_reduce_sum},
      {"TOPK_V2", import_top_k},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
