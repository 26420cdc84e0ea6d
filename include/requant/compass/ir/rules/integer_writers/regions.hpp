// Writing the layers that pool within regions, in integers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/sampling.hpp>

namespace requant::detail::compass {

/// The node's regions as plain words: the number of each one's image, and its corners, y first, in pixels of the map.
struct fixed_regions {
  port images;
  port corners;

  REQUANT_LAZY fixed_regions(const node_export& out, double spatial_scale, int fraction_bits) {
    const port given = out.bottom(1);
    const bool lists_images = out.source.has_input(2);
    const port numbers =
        lists_images ? out.reshaped(out.bottom(2), {given.extents.front(), 1}) : columns_of(out, given, {0});
    images = add_fixed_point(out, numbers, 1.0 / numbers.scale);
    corners = add_fixed_point(out, columns_of(out, given, lists_images ? shape{1, 0, 3, 2} : shape{2, 1, 4, 3}),
                              spatial_scale * power_of_two(fraction_bits) / given.scale);
  }

  /// [R, 5]
  REQUANT_LAZY port joined(const node_export& out) const {
    layer& added = out.add("Concat", {images, corners}, {out.temporary(corners.with_extents({corners.extents[0], 5}))});
    added.set("axis", 1);
    return added.top();
  }
};

/// The fraction bits for places on the map `x`, or a little beyond it.
REQUANT_LAZY int place_bits(const port& x, int most) {
  const std::int64_t side = std::max(extents_of(x, 4)[1], x.extents[2]);
  const int bits = std::min(fraction_bits_for(2 * static_cast<double>(side + 1)), most);
  require(bits > 0, "an axis of ", side, " pixels is too long");
  return bits;
}

REQUANT_LAZY void write_integer_max_roi_pool(node_export& out) {
  const auto op = out.as<ops::max_roi_pool>();
  const port x = carry_without_zero_point(out, 0, 0);
  const int bits = place_bits(x, 10);
  layer& added = out.add("MaxRoiPool", {x, fixed_regions(out, op.spatial_scale, bits).joined(out)}, {out.top()});
  added.set("pooled_shape", op.pooled_shape);
  added.set("spatial", shape(2, std::int64_t{1} << (16 - bits)));
}

/// `x` with its first row and column repeated.
REQUANT_LAZY port with_leading_edges(const node_export& out, const port& x) {
  const shape& given = x.extents;
  layer& added = out.add("Pad", {x}, {out.temporary(x.with_extents({given[0], given[1] + 1, given[2] + 1, given[3]}))});
  added.set("mode", "EDGE");
  added.set("pads", std::vector<shape>{{0, 0}, {1, 0}, {1, 0}, {0, 0}});
  added.set("constant_value", 0);
  return added.top();
}

/// Compass gives zeros for a region that overhangs the map, so regions are held to it. It also misreads a sample before
/// the first row or column, where half-pixel coordinates put some, so there the map gains an edge.
REQUANT_LAZY void write_integer_roi_align(node_export& out) {
  const auto op = out.as<ops::roi_align>();
  port x = out.bottom(0);
  const int bits = place_bits(x, 10);
  const std::int64_t one = std::int64_t{1} << bits;
  fixed_regions regions(out, op.spatial_scale, bits);
  const auto apply = [&](const char* method, std::int64_t to_rows, std::int64_t to_columns) {
    const port row = add_row(out, {to_rows, to_columns, to_rows, to_columns}, regions.corners);
    regions.corners = add_eltwise(out, method, regions.corners, row, regions.corners);
  };
  apply("MAX", 0, 0);
  apply("MIN", x.extents[1] * one, x.extents[2] * one);
  if (op.coordinate_transformation_mode == "half_pixel") {
    apply("ADD", one, one);
    x = with_leading_edges(out, x);
  }

  layer& added = add_roi_align(out, x, regions.joined(out));
  const shape samples = added.integers("sample");
  const bool counts_samples = op.mode == "avg" && std::ranges::min(samples) > 0;
  const auto reciprocal = [](std::int64_t count) {
    return rescaling(1 / static_cast<double>(std::max<std::int64_t>(count, 1)));
  };
  const double terms = counts_samples ? static_cast<double>(samples[0] * samples[1]) : 1;
  set_multiplier_list(added, {rescaling(double{out.top().scale} / x.scale / terms), {1, 0}});
  set_multiplier_list(added, {reciprocal(op.output_height), reciprocal(op.output_width)}, "bin_");
  set_multiplier_list(added, {reciprocal(2 * samples[0]), reciprocal(2 * samples[1])}, "grid_");
  set_typed_list(added, "spatial_scale", {1, 1}, "uint16");
  set_typed(added, "spatial_shift", bits, "int8");
}

inline constexpr std::size_t pyramid_levels = 4;

/// Boxes that are shares of the image have 15 fraction bits, and the maps and the result the same codes.
REQUANT_LAZY void write_normalised_pyramid(node_export& out) {
  double reach = 0;
  for (std::size_t level = 1; level <= pyramid_levels; ++level) {
    reach = std::max(reach, greatest_magnitude(out.bottom(level)));
  }
  read_as(out, 0, words(INT16_MAX));
  for (std::size_t level = 1; level <= pyramid_levels; ++level) {
    read_as(out, level, words_reaching(reach));
  }
  compute_as(out, 0, words_reaching(reach));
  add_pyramid(out).set("box_input_qvalue", 15);
}

REQUANT_LAZY void write_integer_pyramid(node_export& out) {
  const auto op = out.as<ops::pyramid_roi_align>();
  if (op.normalized) return write_normalised_pyramid(out);
  if (std::ranges::min(op.sampling_ratios) <= 0) {
    leave_integers(out);
    add_pyramid(out);
    return;
  }
  const port boxes = out.bottom(0);
  const port y = compute_as(out, 0, without_zero_point(out.top()));
  const int bits = place_bits(out.bottom(1), 12);
  const auto samples = static_cast<double>(op.sampling_ratios[0] * op.sampling_ratios[1]);
  std::vector<multiplier> to_result;
  std::vector<multiplier> to_map;
  shape least_areas;
  for (std::size_t level = 0; level < pyramid_levels; ++level) {
    to_result.push_back(rescaling(double{y.scale} / out.bottom(level + 1).scale / samples));
    to_map.push_back(rescaling(op.spatial_scales[level] * power_of_two(bits) / boxes.scale));
    const double least_side = 56 * power_of_two(static_cast<int>(level)) * boxes.scale;
    if (level > 0) least_areas.push_back(static_cast<std::int64_t>(std::ceil(least_side * least_side)));
  }
  layer& added = add_pyramid(out);
  set_multiplier_list(added, to_result);
  set_multiplier_list(added, to_map, "input_");
  for (const char* const key : {"input_scale", "input_shift"}) {  // these two lists have no suffix
    added.entries[key] = added.entries.extract(text(key, "_value")).mapped();
  }
  added.set("spatial_shift", bits);
  added.set("levels", least_areas);
}

}  // namespace requant::detail::compass
