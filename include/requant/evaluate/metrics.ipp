// The catalogue of built-in metrics.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <requant/data/numpy.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/evaluate/metrics/arguments.hpp>
#include <requant/evaluate/metrics/average_precision.hpp>
#include <requant/evaluate/metrics/classification.hpp>
#include <requant/evaluate/metrics/ctc.hpp>
#include <requant/evaluate/metrics/decoders/by_name.hpp>
#include <requant/evaluate/metrics/face_precision.hpp>
#include <requant/evaluate/metrics/keypoints.hpp>
#include <requant/evaluate/metrics/lanes.hpp>
#include <requant/evaluate/metrics/likeness.hpp>
#include <requant/evaluate/metrics/mask_precision.hpp>
#include <requant/evaluate/metrics/point_votes.hpp>
#include <requant/evaluate/metrics/segmentation.hpp>
#include <requant/evaluate/metrics/sequences.hpp>
#include <requant/evaluate/metrics/verification.hpp>

namespace requant {
namespace detail {

/// "NHWC", "NCHW", or the number of classes of an output that holds indices.
REQUANT_LAZY class_layout class_layout_called(std::string_view words) {
  if (words.find_first_of("0123456789") == 0) return {.classes = count_from(words, 2)};
  return {.scores = channel_axis_called(words)};
}

REQUANT_LAZY void add_class_metrics(metric_catalogue& known) {
  add_metric(known, "top", "(K): labels among the K highest scores; also top1, top5, ...", {"1"},
             [](const word_list& given) { return std::make_unique<top_k<>>(count_from(given[0], 1)); });
  add_metric(known, "accuracy", "chosen classes that are the label's", {},
             [](const word_list&) { return std::make_unique<exact_match<>>(); });
  add_metric(known, "agreement", "highest scores that are also the expected output's", {},
             [](const word_list&) { return std::make_unique<agreement<>>(); });
  add_metric(known, "roc-auc", "the area under the ROC curve", {},
             [](const word_list&) { return std::make_unique<roc_area<>>(); });
  add_metric(known, "pair-accuracy", "(FOLDS): pairs of embeddings told apart", {"10"}, [](const word_list& given) {
    return std::make_unique<pair_accuracy<>>(count_from(given[0], 2), pair_accuracy<>::order::plain);
  });
  add_metric(known, "miou", "(LAYOUT, SIZE): mean intersection over union", {"NHWC", "same"},
             [](const word_list& given) {
               class_layout layout = class_layout_called(given[0]);
               layout.is_resized = spelling::choice(given[1], {"same", "resized"}) == 1;
               require(!layout.is_resized || layout.classes == 0, "only scores can be resized");
               return std::make_unique<class_overlap<>>(layout);
             });
  add_metric(known, "voted-miou", "(POINTS, WEIGHTS): miou of a point cloud that is scored in blocks", {"", ""},
             [](const word_list& given) {
               require(!given[0].empty(), "needs each block's points, as in voted-miou(points.npy)");
               const tensor weights = given[1].empty() ? tensor{} : load_array(given[1], "weights");
               return std::make_unique<point_votes<>>(load_array(given[0], "points"), weights);
             });
  add_metric(known, "f1", "(LAYOUT, CLASS): one class's F1 score", {"NHWC", "1"}, [](const word_list& given) {
    return std::make_unique<class_overlap<>>(class_layout_called(given[0]), count_from(given[1], 0));
  });
}

REQUANT_LAZY void add_likeness_metrics(metric_catalogue& known) {
  using measure = likeness<>::measure;
  using over = mean_metric<>::over;
  const auto joined = [](measure kind) {
    return [kind](const word_list&) { return std::make_unique<likeness<>>(kind); };
  };
  add_metric(known, "sqnr", "signal to noise, all samples joined", {}, joined(measure::sqnr));
  add_metric(known, "cosine", "the cosine, all samples joined", {}, joined(measure::cosine));
  add_metric(known, "rmse", "the root of the mean squared error", {}, joined(measure::rmse));
  add_metric(known, "max-error", "the largest absolute error", {}, joined(measure::max_error));
  add_metric(known, "sample-cosine", "the mean of each sample's cosine", {},
             [](const word_list&) { return mean_of<likeness<>>(over::samples, measure::cosine); });
  add_metric(known, "output-cosine", "the mean of the cosine of each output of each sample", {},
             [](const word_list&) { return mean_of<likeness<>>(over::outputs, measure::cosine); });
  add_metric(known, "psnr", "(PEAK): the mean of each sample's peak signal to noise", {"1"},
             [](const word_list& given) {
               return mean_of<likeness<>>(over::samples, measure::psnr, spelling::number_within(given[0], 1e-30, 1e30));
             });
  add_metric(known, "delta1", "depths within a factor of 1.25, averaged over samples", {},
             [](const word_list&) { return mean_of<depth_accuracy<>>(over::samples); });
}

REQUANT_LAZY void add_detection_metrics(metric_catalogue& known) {
  const auto precision = [](const detection::rules& rules) {
    return [rules](const word_list& given) {
      return std::make_unique<detection::mean_average_precision<>>(rules, detection::decoding_from(given));
    };
  };
  const std::string arguments = "(DECODER, SCORE, OVERLAP, MOST, AMONG): ";
  add_metric(known, "voc-map", arguments + "mean average precision at an overlap of 0.5", detection::default_decoding(),
             precision(detection::voc_rules));
  add_metric(known, "coco-map", arguments + "mean average precision at overlaps of 0.5 to 0.95",
             detection::default_decoding(), precision(detection::coco_rules));
  add_metric(known, "wider-ap", arguments + "average precision by the rules of WIDER FACE",
             {"boxes", "0.02", "0.4", "750", "class"}, [](const word_list& given) {
               return std::make_unique<detection::face_precision<>>(detection::decoding_from(given), 0.5, 1000);
             });
  add_metric(known, "mask-ap", "the mean of each picture's average precision of masks", {},
             [](const word_list&) { return std::make_unique<detection::mask_precision<>>(); });
}

REQUANT_LAZY void add_place_metrics(metric_catalogue& known) {
  add_metric(known, "oks", "(THRESHOLD): people found with a keypoint similarity above it", {"0.5"},
             [](const word_list& given) {
               return std::make_unique<keypoint_similarity<>>(spelling::number_within(given[0], 0.0, 1.0));
             });
  add_metric(known, "lanes", "(FIGURE, DECODER, HEIGHT, WIDTH): TuSimple's accuracy, false or missed lanes",
             {"accuracy", "points", "720", "1280"}, [](const word_list& given) {
               const auto figure =
                   static_cast<lane_figure>(spelling::choice(given[0], {"accuracy", "false", "missed"}));
               const polylanenet_decoder curves{spelling::number_within(given[2], 1.0, 1e6),
                                                spelling::number_within(given[3], 1.0, 1e6)};
               const bool has_curves = spelling::choice(given[1], {"points", "polylanenet"}) == 1;
               return std::make_unique<lane_score<>>(figure, has_curves ? std::optional(curves) : std::nullopt);
             });
  add_metric(known, "pckh", "(SHARE, LAYOUT): keypoints within a share of the head's size", {"0.5", "NHWC"},
             [](const word_list& given) {
               return std::make_unique<correct_keypoints<>>(spelling::number_within(given[0], 0.0, 100.0),
                                                            channel_axis_called(given[1]));
             });
}

REQUANT_LAZY void add_sequence_metrics(metric_catalogue& known) {
  add_metric(known, "perplexity", "of the label's tokens under the logits", {},
             [](const word_list&) { return std::make_unique<perplexity<>>(); });
  add_metric(known, "wer", "(END): the word error rate over tokens", {""},
             [](const word_list& given) { return std::make_unique<word_error_rate<>>(optional_token(given[0])); });
  add_metric(
      known, "ctc-wer", "(BLANK): wer of the best path through CTC scores; -1 is the last class", {"0"},
      [](const word_list& given) { return std::make_unique<ctc_error_rate<>>(spelling::number<int>(given[0])); });
  add_metric(known, "text-accuracy", "(CHARACTERS): lines that CTC scores spell without a fault", {""},
             [](const word_list& given) { return std::make_unique<text_accuracy<>>(characters_in(given[0])); });
  add_metric(known, "bleu", "(ORDER, END): corpus BLEU over tokens", {"4", ""}, [](const word_list& given) {
    return std::make_unique<bleu<>>(static_cast<std::size_t>(spelling::number_within(given[0], 1, 16)),
                                    optional_token(given[1]));
  });
}

/// "top5" and "top-5" stand for "top(5)".
REQUANT_LAZY spelling::call metric_call(std::string_view words) {
  spelling::call named(words);
  const std::string name = spelling::lower(named.name);
  const std::size_t digits = name.starts_with("top-") ? 4 : 3;
  const bool has_count = name.starts_with("top") && name.find_first_of("123456789") == digits &&
                         name.find_first_not_of("0123456789", digits) == std::string::npos;
  if (has_count) {
    named.arguments.insert(named.arguments.begin(), name.substr(digits));
    named.name.resize(3);
  }
  return named;
}

}  // namespace detail

REQUANT_API metric_catalogue builtin_metrics() {
  metric_catalogue known;
  detail::add_class_metrics(known);
  detail::add_likeness_metrics(known);
  detail::add_detection_metrics(known);
  detail::add_place_metrics(known);
  detail::add_sequence_metrics(known);
  return known;
}

REQUANT_API std::unique_ptr<metric> make_metric(std::string_view words, const metric_catalogue& known) {
  const detail::spelling::call named = detail::metric_call(words);
  const auto& make = known.at(named.name, "metric");
  return detail::within(words, [&] { return make(named.arguments); });
}

}  // namespace requant
