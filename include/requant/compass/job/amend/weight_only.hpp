// Layers that compute in floating point, on weights that are stored as integers or as small floats.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/compass/job/amend/draft.hpp>
#include <requant/compass/job/quantize_settings.hpp>
#include <requant/quantize/convert/weights.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail::cfg {

/// What `global_calibration` has made of a layer.
struct refined_weights {
  const layer* origin = nullptr;
  shared_tensor weights;  ///< as they were
  shared_tensor biases;   ///< likewise; null if there were none
  tuned_layer tuned;

  /// A pass may have changed the layer since, or split it.
  REQUANT_LAZY bool fits(const layer& written, const source_model& source) const {
    const tensor zeros(dtype::float32, written.constant("biases").extents());
    return origin == source.layer_of(written.name) &&
           std::ranges::equal(weights->bytes(), written.constant("weights").bytes()) &&
           std::ranges::equal((biases ? *biases : zeros).bytes(), written.constant("biases").bytes());
  }
};

/// Refinements tune integer layers only. So these layers are integer ones until a last step, which leaves them in
/// floating point and hands their parameters to `results`.
REQUANT_LAZY void refine_weight_only_layers(quantize_options& settings, const configuration& config,
                                            const source_model& source, std::vector<refined_weights>& results) {
  if (std::ranges::count(settings.refine, refinement_stage::tunes, &refinement::stage) == 0) return;
  const layer_filter has_mode = source.filter_where([&](const layer& each) {
    return float_mode(config.of(each, "trigger_float_op")).weights == weight_kind::integers;
  });
  const auto picks = [has_mode](const node& each) { return each.is<ops::linear>() && has_mode(each); };
  settings.layers.push_back({.layers = picks, .keep_in_float = false});
  const auto hand_over = [&results, &source](refinement_job& job) {
    for_each_graph(job.calibrated.reference(), [&](const graph& part) {
      for (const node& each : part.nodes) {
        if (!job.covers(each)) continue;
        job.choices.float_nodes.insert(each.name);
        auto found = job.choices.tuned_layers.extract(each.name);
        if (!found) continue;
        results.push_back({source.layer_of(each.name), part.values[each.inputs[1]].constant,
                           each.has_input(2) ? part.values[each.inputs[2]].constant : nullptr,
                           std::move(found.mapped())});
      }
    });
  };
  settings.refine.push_back({"weight-only layers", hand_over, picks});
}

/// Compass has no block that is shorter than the others.
REQUANT_LAZY scheme weight_scheme_of(const layer& subject, draft& written) {
  scheme wanted =
      scheme_called(written.setting(subject, "quantize_method_for_weight"), written.setting(subject, "weight_bits"));
  if (wanted.scales != granularity::per_block) return wanted;
  const int block_size = *written.number(subject, "weight_block_size");
  const std::int64_t row = subject.constant("weights").extents().back();
  if (row > block_size && row % block_size == 0) {
    wanted.block_size = block_size;
    return wanted;
  }
  if (row > block_size) {
    written.warn(subject,
                 text("weight_block_size = ", block_size, " does not divide a row, so each row has one scale"));
  }
  wanted.scales = granularity::per_channel;
  return wanted;
}

REQUANT_LAZY quantization grid_for(const layer& subject, const scheme& wanted, const draft& written) {
  const calibrator method = weight_calibrator_called({written.setting(subject, "calibration_strategy_for_weight"),
                                                      written.setting(subject, "running_statistic_momentum"),
                                                      written.setting(subject, "histc_bins"),
                                                      written.setting(subject, "optimize_wdc_for_x2")});
  quantization grid = fit_weights(subject.constant("weights"), wanted, 0, method, subject.name);
  for (affine& map : grid.maps) {
    if (map.scale == 0) map.scale = 1;
  }
  return grid;
}

REQUANT_LAZY void set_weight_scales(layer& subject, const quantization& grid) {
  compass::set_scales(subject, "weights", grid.maps);
  if (grid.block_size > 0) subject.set("weight_block_size", grid.block_size);
}

/// The largest magnitude of each group of weights becomes the largest number of `Format`.
template <class Format>
void store_small_floats(layer& subject, scheme wanted, const compass::element_format& format, const draft& written) {
  wanted.balance = symmetry::restricted;
  quantization grid = grid_for(subject, wanted, written);
  for (affine& map : grid.maps) {
    map.scale *= static_cast<float>(grid.codes.max) / static_cast<float>(Format::max());
  }
  const tensor& weights = subject.constant("weights");
  tensor patterns(dtype::uint8, weights.extents());
  for_each_run(grid, weights.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    std::ranges::transform(weights.values<float>().subspan(first, count), &patterns.values<std::uint8_t>()[first],
                           [&](float weight) { return Format(weight / map.scale).to_bits(); });
  });
  subject.set_constant("weights", std::move(patterns), format);
  set_weight_scales(subject, grid);
}

REQUANT_LAZY void store_integers(layer& subject, const scheme& wanted, std::span<const refined_weights> refined,
                                 const draft& written) {
  const auto found =
      std::ranges::find_if(refined, [&](const refined_weights& each) { return each.fits(subject, written.source); });
  const tuned_layer* tuned = found == refined.end() ? nullptr : &found->tuned;
  if (tuned != nullptr) {
    subject.set_constant("weights", *tuned->weights);
    subject.set_constant("biases", vector_tensor(tuned->bias));
  }
  const bool has_grid = tuned != nullptr && tuned->grid && tuned->grid->block_size == wanted.block_size;
  const quantization grid = has_grid ? *tuned->grid : grid_for(subject, wanted, written);
  subject.set_constant("weights", quantize_tensor(subject.constant("weights"), grid), compass::format_of(grid.codes));
  set_weight_scales(subject, grid);
}

/// Compass's forward takes such weights back to real numbers in a FullyConnected alone, so other layers keep floats.
REQUANT_LAZY void amend_weights(layer& subject, std::span<const refined_weights> refined, draft& written) {
  if (!subject.is_weighted()) return;
  if (!subject.is_float()) {
    if (!written.setting(subject, "quantize_method_for_weight").starts_with("per_block")) return;
    return written.warn(subject, "only weight-only layers have blocks, so these have a scale for each channel");
  }
  const weight_kind kind = float_mode(written.setting(subject, "trigger_float_op")).weights;
  if (kind == weight_kind::floats || subject.type != "FullyConnected") return;
  const scheme wanted = weight_scheme_of(subject, written);
  if (kind == weight_kind::integers) store_integers(subject, wanted, refined, written);
  if (kind == weight_kind::float8) store_small_floats<float8_e4m3>(subject, wanted, compass::float8_weights, written);
  if (kind == weight_kind::float4) store_small_floats<float4_e2m1>(subject, wanted, compass::float4_weights, written);
  written.computes_otherwise = true;
}

}  // namespace requant::detail::cfg
