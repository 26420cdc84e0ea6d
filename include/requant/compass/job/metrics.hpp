// Compass's metric plug-ins, by name: the library's metrics, given outputs and labels as Compass lays them out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include <requant/compass/job/metrics/detectors.hpp>
#include <requant/compass/job/metrics/masks.hpp>
#include <requant/compass/job/metrics/poses.hpp>
#include <requant/compass/job/metrics/sequences.hpp>
#include <requant/evaluate/metrics/likeness.hpp>
#include <requant/evaluate/metrics/resizing.hpp>
#include <requant/evaluate/metrics/verification.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY void add_classification_plugins(metric_catalogue& known) {
  add_metric(known, "TopKMetric", "(K, WITH_ARGMAX): topK, or accuracy", {"1", "false"}, [](const word_list& given) {
    return adapted(make_metric(spelling::truth(given[1]) ? "accuracy" : text("top(", given[0], ")")));
  });
  add_alias(known, "IMDBMetric", "top1");
  add_alias(known, "KeywordSpottingMetric", "agreement", {"1"});
  add_metric(known, "SphereFaceMetric", "pair-accuracy; each sample is followed by its mirror image", {},
             [](const word_list&) {
               return adapted(std::make_unique<pair_accuracy<>>(10, pair_accuracy<>::order::alternating));
             });
  add_metric(
      known, "ROCMetric", "(FOLDS): pair-accuracy; the second half of the samples mirrors the first", {"10"},
      [](const word_list& given) {
        return adapted(std::make_unique<pair_accuracy<>>(count_from(given[0], 2), pair_accuracy<>::order::mirrored));
      });
}

/// The label is in thousandths, and the output is resized to it.
REQUANT_LAZY void arrange_depths(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  labels[0] = mapped(labels[0], [](double millimetres) { return millimetres / 1000; });
  const shape from = squeezed(outputs[0].extents());
  const shape to = squeezed(labels[0].extents());
  if (from == to || from.size() != 2 || to.size() != 2) return;
  outputs[0] =
      resized(resized(reshaped(outputs[0], from), 0, to[0], interpolation::cubic), 1, to[1], interpolation::cubic);
}

/// An NCHW output runs from 0 to 1. Where it is only the brightness of a label in YCrCb, the two are compared in red.
REQUANT_LAZY void arrange_pictures(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  if (outputs[0].rank() == 4 && outputs[0].extents()[1] < 4) {
    outputs[0] = mapped(with_channels_last(outputs[0], channel_axis::first),
                        [](double x) { return std::clamp(255 * x, 0.0, 255.0); });
  }
  if (labels[0].size() == 3 * outputs[0].size()) {
    const std::vector<double> colours = to_vector<double>(labels[0]);
    std::vector<double> found = to_vector<double>(outputs[0]);
    std::vector<double> wanted;
    for (std::size_t pixel = 0; pixel < found.size(); ++pixel) {
      const double redness = 1.4075 * (colours[3 * pixel + 1] - 128);
      found[pixel] += redness;
      wanted.push_back(std::clamp(colours[3 * pixel] + redness, 0.0, 255.0));
    }
    outputs = {vector_tensor(found)};
    labels = {vector_tensor(wanted)};
  }
  outputs[0] = mapped(outputs[0], [](double x) { return std::clamp(x, 0.0, 255.0); });
}

REQUANT_LAZY void add_likeness_plugins(metric_catalogue& known) {
  using measure = likeness<>::measure;
  const auto add_mean = [&](const char* name, const char* summary, measure kind, const adaptation& adapt) {
    add_metric(known, name, summary, {}, [kind, adapt](const word_list&) {
      return adapted(mean_of<likeness<>>(mean_metric<>::over::outputs, kind), adapt);
    });
  };
  add_alias(known, "CosDistanceMetric", "sample-cosine");
  add_alias(known, "CosDistancewseqlenMetric", "sample-cosine", {}, cut_both_to_length<>);
  for (const char* name : {"EachCosDistanceMetric", "FlattenCosDistanceMetric", "OpTestCosDistanceMetric"}) {
    add_alias(known, name, "output-cosine");
  }
  add_mean("MaxAbsErrorMetric", "the mean of max-error over samples and outputs", measure::max_error, {});
  add_mean("MaxAbsErrorwseqlenMetric", "the same, up to the label's length", measure::max_error, cut_both_to_length<>);
  add_mean("RMSEMetric", "the mean of rmse over samples; labels are in thousandths", measure::rmse, arrange_depths<>);
  add_alias(known, "delta1Metric", "delta1");
  add_alias(known, "PsnrMetric", "psnr(255)", {}, arrange_pictures<>);
}

}  // namespace requant::detail::cfg
