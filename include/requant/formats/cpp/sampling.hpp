// Nodes that read an image between its pixels, or pool parts of it.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/indexing.hpp>
#include <requant/ops/vision/bins.hpp>
#include <requant/ops/vision/grid_sample.hpp>
#include <requant/ops/vision/morphology.hpp>
#include <requant/ops/vision/patches.hpp>
#include <requant/ops/vision/regions.hpp>

namespace requant::detail::cpp {

/// Defines what reads an input as coordinates, times a factor.
REQUANT_LAZY std::string define_reader(layer_writer& layer, const std::string& name, std::size_t index,
                                       const std::string& factor = "1") {
  return layer.define("rq::steps_to_real", name,
                      text("(", literal(layer.context.input(index).map()), ", ", factor, ")"));
}

/// The call `kernel(settings, write, inputs..., y, sums)`, on codes less their zero points. `inputs` follow input 0.
REQUANT_LAZY void write_sampling(layer_writer& layer, std::string_view kernel, const std::string& settings,
                                 const std::vector<std::string>& inputs, std::size_t sums, bool may_fail = false) {
  layer.define("rq::sum_to_steps", "write",
               braced(layer.context.input(0).map(), layer.context.output(0).map(), layer.context.arithmetic()));
  std::string operands = centred_input(layer, 0);
  for (const std::string& input : inputs) {
    operands += ", " + input;
  }
  const std::string scratch = scratch_of(layer, "rq::fixed_real", sums);
  write_through(layer, dtype::int32, [&](const std::string& y) {
    const std::string call = text("rq::kernels::", kernel, "<std::int32_t>(", settings, ", write,\n      ", operands,
                                  ", ", y, ", ", scratch, ")");
    may_fail ? layer.fail_if(call) : layer.statement(call, ";");
  });
}

REQUANT_LAZY std::size_t channels_of(const layer_writer& layer) {
  return static_cast<std::size_t>(layer.context.input(0).extents.back());
}

REQUANT_LAZY std::string batch_literal(const layer_writer& layer, std::size_t index = 0) {
  const image_batch batch = images_of(layer.context.input(index));
  return braced(batch.images, batch.height, batch.width);
}

REQUANT_LAZY void write_grid_sample(layer_writer& layer) {
  constexpr auto modes = std::to_array<std::string_view>({"nearest", "linear", "cubic"});
  constexpr auto paddings = std::to_array<std::string_view>({"zeros", "border", "reflection"});
  const grid_rules rules = layer.as<ops::definition<ops::grid_sample>>().parsed();
  layer.define("rq::grid_rules", "rules",
               text("{rq::grid_rules::interpolation::", modes.at(static_cast<std::size_t>(rules.blends)),
                    ", rq::grid_rules::padding::", paddings.at(static_cast<std::size_t>(rules.outside)), ", ",
                    literal(rules.aligns_corners), "}"));
  define_integers(layer, "extents", sampler::spatial_extents(layer.context.input(0)));
  define_reader(layer, "read", 1);
  write_sampling(layer, "grid_sample", "rules, extents, read", {centred_input(layer, 1)}, channels_of(layer));
}

REQUANT_LAZY void write_roi_align(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::roi_align>>();
  const region_alignment how = op.alignment(layer.context.input(0));
  const auto cuts = [](const region_cuts& axis) {
    return braced(axis.bins, axis.samples, axis.extent, axis.shifts_half_pixel);
  };
  layer.define("rq::region_alignment", "how",
               text("{", how.images, ", ", cuts(how.down), ", ", cuts(how.across), ", ", literal(how.takes_mean), "}"));
  define_reader(layer, "read", 1, literal(op.spatial_scale));
  define_reader(layer, "read_number", 1);
  write_sampling(layer, "roi_align", "how, read, read_number", {centred_input(layer, 1), converted_input(layer, 2)},
                 channels_of(layer), true);
}

REQUANT_LAZY void write_max_roi_pool(layer_writer& layer) {
  const auto op = layer.as<ops::max_roi_pool>();
  layer.define("rq::region_bins", "how",
               text("{", batch_literal(layer), ", ", op.pooled_shape[0], ", ", op.pooled_shape[1], ", ",
                    literal(op.round_half_up), "}"));
  define_reader(layer, "read", 1, literal(op.spatial_scale));
  define_reader(layer, "read_number", 1);
  write_sampling(layer, "max_roi_pool", "how, read, read_number", {centred_input(layer, 1)}, channels_of(layer), true);
}

template <class Operator>
void write_bin_pool(layer_writer& layer) {
  const auto op = layer.as<ops::definition<Operator>>();
  const auto define_bins = [&](const std::string& name, std::size_t axis) {
    std::vector<std::string> bins;
    for (const pixel_interval& bin :
         op.bins(layer.context.input(0).extents[axis], layer.context.output(0).extents[axis])) {
      bins.push_back(braced(bin.begin, bin.end));
    }
    layer.define("rq::pixel_interval", name, "[]" + list_of(bins));
  };
  define_bins("rows", 1);
  define_bins("columns", 2);
  write_sampling(layer, "pool_bins", text(batch_literal(layer), ", rows, columns, ", literal(op.mode == "avg")), {},
                 channels_of(layer));
}

REQUANT_LAZY void write_morphology(layer_writer& layer) {
  layer.define("rq::window", "space", literal(layer.as<ops::definition<ops::dilation>>().placed(layer.context).space));
  define_reader(layer, "read", 1, "1.0 / " + literal(layer.context.input(0).map().scale));
  write_sampling(layer, "dilate", text("space, ", literal(layer.source.is<ops::erosion>()), ", read"),
                 {centred_input(layer, 1)}, channels_of(layer));
}

REQUANT_LAZY void write_deformed_patches(layer_writer& layer) {
  const auto op = layer.as<ops::deformed_patches>();
  const operand& x = layer.context.input(0);
  layer.define("rq::window", "space", literal(op.place(x.extents, layer.context.integers(2)).space));
  define_integers(layer, "extents", sampler::spatial_extents(x));
  define_reader(layer, "read_offset", 1);
  define_reader(layer, "read_mask", layer.source.has_input(3) ? 3 : 1);
  write_sampling(layer, "deformed_patches", text("space, extents, ", op.offset_group, ", read_offset, read_mask"),
                 {centred_input(layer, 1), centred_input(layer, 3)},
                 channels_of(layer) / static_cast<std::size_t>(op.offset_group));
}

REQUANT_LAZY void write_col2im(layer_writer& layer) {
  const window space = layer.as<ops::definition<ops::col2im>>().window_of(layer.context);
  layer.define("rq::window", "space", literal(space));
  write_sampling(layer, "col2im", "space", {}, space.input_pixels());
}

}  // namespace requant::detail::cpp
