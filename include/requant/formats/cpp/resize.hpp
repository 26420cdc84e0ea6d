// Resize, and Ethos-U's pool over a resized image.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/cpp/indexing.hpp>
#include <requant/ops/pooling/resize.hpp>
#include <requant/ops/targets/ethos_u.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY void write_interpolation(layer_writer& layer, const ops::definition<ops::resize>& op) {
  const auto [from, to] = op.interpolated_codes(layer.context);
  const interpolation_plan plan = op.plan_passes(layer.context);
  std::vector<std::string> passes;
  for (const resize_pass& pass : plan.passes()) {
    const std::string sources = define_integers(layer, text("sources_", passes.size()), pass.sources);
    const std::string weights = layer.define(array_type("std::int32_t", pass.weights.size()),
                                             text("weights_", passes.size()), literals(pass.weights));
    passes.push_back(text("{", lines_literal(pass.around), ", ", pass.taps, ", ", sources, ", ", weights, "}"));
  }
  layer.define("rq::resize_pass", "passes", "[]" + list_of(passes));
  layer.define("rq::resizing", "recipe", braced(from, to, op.extrapolation_value));
  const std::string x = layer.input_span(0);
  const std::string stages = layer.temporary(dtype::int32, 2 * plan.largest_stage());
  layer.statement("rq::kernels::resize<", layer.input_type(), ", ", layer.output_type(), ">(passes, recipe, ", x, ", ",
                  layer.output_span(), ", ", stages, ");");
}

REQUANT_LAZY void write_resize(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::resize>>();
  if (op.mode != "nearest") return write_interpolation(layer, op);
  write_padded_movement(layer, elements_of(op.extrapolated_element(layer.context.output(0))));
}

REQUANT_LAZY void write_upscale_pool(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::ethosu_upscale_pool>>();
  const pooling_shape pool = op.geometry(layer.context);
  layer.define("rq::pooling_shape", "pool", braced(pool.batch, pool.space, pool.channels));
  layer.define("rq::multiplier", "reciprocals", "[]" + literals(op.reciprocals(layer.context)));
  const std::string x = centred_input(layer, 0);
  write_through(layer, dtype::int32, [&](const std::string& y) {
    layer.statement("rq::kernels::upscale_pool(pool, reciprocals, ", literal(op.rules().rounds), ", ", x, ", ", y,
                    ");");
  });
}

}  // namespace requant::detail::cpp
