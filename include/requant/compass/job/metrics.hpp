// Compass's metric plug-ins, by name: the library's metrics, given outputs and labels as Compass lays them out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics.hpp>
#include <requant/evaluate/metrics/arguments.hpp>
#include <requant/evaluate/metrics/average_precision.hpp>
#include <requant/evaluate/metrics/classification.hpp>
#include <requant/evaluate/metrics/keypoints.hpp>
#include <requant/evaluate/metrics/likeness.hpp>
#include <requant/evaluate/metrics/segmentation.hpp>
#include <requant/evaluate/metrics/sequences.hpp>
#include <requant/evaluate/metrics/verification.hpp>

namespace requant::detail::cfg {

/// Changes copies of one sample's outputs and labels.
using adaptation = std::function<void(std::vector<tensor>& outputs, std::vector<tensor>& labels)>;

/// Compass compares with labels only, and gives fractions where the library gives percentages.
REQUANT_LAZY class adapted_metric final : public metric {
 public:
  REQUANT_LAZY adapted_metric(std::unique_ptr<metric> inner, adaptation adapt)
      : inner_(std::move(inner)), adapt_(std::move(adapt)) {}

  void add(const scored_sample& sample) override {
    std::vector<tensor> outputs(sample.outputs.begin(), sample.outputs.end());
    std::vector<tensor> labels(sample.labels.begin(), sample.labels.end());
    if (labels.empty()) labels.push_back(label_of(sample));
    if (adapt_) adapt_(outputs, labels);
    inner_->add({outputs, {}, labels.data(), labels});
  }

  double result() const override { return inner_->result() / (is_percentage() ? 100 : 1); }
  std::string_view unit() const override { return is_percentage() ? "" : inner_->unit(); }
  bool needs_labels() const override { return true; }
  bool lower_is_better() const override { return inner_->lower_is_better(); }

 private:
  bool is_percentage() const { return inner_->unit() == "%"; }

  std::unique_ptr<metric> inner_;
  adaptation adapt_;
};

REQUANT_LAZY std::unique_ptr<metric> adapted(std::unique_ptr<metric> inner, adaptation adapt = {}) {
  return std::make_unique<adapted_metric<>>(std::move(inner), std::move(adapt));
}

template <class Function>
tensor mapped(const tensor& numbers, const Function& function) {
  tensor result = converted(numbers, dtype::float64);
  std::ranges::transform(result.values<double>(), result.values<double>().begin(), function);
  return result;
}

REQUANT_LAZY tensor flat_part(const tensor& numbers, std::size_t first, std::size_t count) {
  require(count <= numbers.size() && first <= numbers.size() - count, "the shape ", numbers.extents(),
          " has fewer than ", first + count, " elements");
  const std::vector<double> all = to_vector<double>(numbers);
  const auto part = std::span(all).subspan(first, count);
  return vector_tensor(std::vector(part.begin(), part.end()));
}

/// If the label has a second array, that holds how many steps of the first are real; the rest is padding.
REQUANT_LAZY void cut_label_to_length(std::vector<tensor>& labels) {
  if (labels.size() < 2) return;
  const std::vector<std::int64_t> steps = indices_in(labels[1], "the label's length");
  require(steps.size() == 1 && labels[0].size() > 0 && labels[0].rank() > 0 && steps[0] >= 0 &&
              steps[0] <= labels[0].extents()[0],
          "the length ", steps, " does not fit a label of shape ", labels[0].extents());
  const std::size_t step_size = labels[0].size() / static_cast<std::size_t>(labels[0].extents()[0]);
  labels = {flat_part(labels[0], 0, static_cast<std::size_t>(steps[0]) * step_size)};
}

REQUANT_LAZY void cut_both_to_length(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  require(labels.size() == 2, "the label must be two arrays, the values and their length");
  cut_label_to_length(labels);
  outputs = {flat_part(outputs[0], 0, labels[0].size())};
}

/// Compass's rows are (class, top, left, bottom, right).
REQUANT_LAZY void swap_label_axes(std::vector<tensor>&, std::vector<tensor>& labels) {
  const std::size_t columns = row_matrix(labels[0], "the label").columns();
  labels[0] = converted(labels[0], dtype::float64);
  const std::span<double> numbers = labels[0].values<double>();
  for (std::size_t row = 0; columns >= 5 && row < numbers.size(); row += columns) {
    std::swap(numbers[row + 1], numbers[row + 2]);
    std::swap(numbers[row + 3], numbers[row + 4]);
  }
}

/// Which outputs hold the result of Compass's NMS layer, whose boxes come in one group for each class.
struct grouped_boxes {
  std::size_t outputs;  ///< how many the model has
  std::size_t group_count;
  std::size_t group_classes;
  std::size_t corners;
  std::size_t group_sizes;
  std::size_t scores;
  double first_class = 0;  ///< lower ones are dropped, and the rest renumbered from 0

  REQUANT_LAZY void operator()(std::vector<tensor>& results, std::vector<tensor>&) const {
    require(results.size() == outputs, "the model must have ", outputs, " outputs, not ", results.size());
    const auto numbers = [&](std::size_t output) { return to_vector<double>(results[output]); };
    const std::vector<double> classes = numbers(group_classes);
    const std::vector<double> boxes = numbers(corners);
    const std::vector<double> confidences = numbers(scores);
    const std::vector<std::int64_t> groups = indices_in(results[group_count], "the count of classes");
    const std::vector<std::int64_t> sizes = indices_in(results[group_sizes], "the count of boxes");
    require(groups.size() == 1 && std::cmp_less_equal(groups[0], std::min(classes.size(), sizes.size())),
            "the outputs do not hold ", groups, " classes");
    std::vector<double> rows;
    for (std::size_t group = 0, box = 0; std::cmp_less(group, groups[0]); ++group) {
      for (std::int64_t member = 0; member < sizes[group]; ++member, ++box) {
        require(box < confidences.size() && box < boxes.size() / 4, "the outputs count more boxes than they hold");
        if (classes[group] < first_class) continue;
        std::ranges::copy(std::span(boxes).subspan(4 * box, 4), std::back_inserter(rows));
        rows.insert(rows.end(), {confidences[box], classes[group] - first_class});
      }
    }
    results = {tensor(shape{static_cast<std::int64_t>(rows.size() / 6), 6}, rows)};
  }
};

/// Adds a name for the library's metric `spelt`, in which $0, $1, ... stand for the arguments.
REQUANT_LAZY void add_alias(metric_catalogue& known, std::string name, const std::string& spelt,
                            word_list defaults = {}, const adaptation& adapt = {}) {
  const auto fill = [spelt](const word_list& arguments) {
    std::string words = spelt;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (const std::size_t place = words.find(text("$", i)); place != std::string::npos) {
        words.replace(place, 2, arguments[i]);
      }
    }
    return words;
  };
  const std::string summary = fill(defaults);
  add_metric(known, std::move(name), summary, std::move(defaults),
             [fill, adapt](const word_list& given) { return adapted(make_metric(fill(given)), adapt); });
}

REQUANT_LAZY void add_classification_plugins(metric_catalogue& known) {
  add_metric(known, "TopKMetric", "(K, WITH_ARGMAX): topK, or accuracy", {"1", "false"}, [](const word_list& given) {
    return adapted(make_metric(spelling::truth(given[1]) ? "accuracy" : text("top(", given[0], ")")));
  });
  add_alias(known, "IMDBMetric", "top1");
  add_alias(known, "KeywordSpottingMetric", "agreement", {"1"});
  add_alias(known, "mIoUMetric", "miou(NHWC)");
  add_alias(known, "mIoUMetricBase", "miou(NHWC)");
  add_alias(known, "mIoUNCHWMetric", "miou(NCHW)");
  add_alias(known, "mIoUafterargmaxMetric", "miou($0)", {"19", "NHWC"});
  add_alias(known, "F1scoreMetric", "f1($0)", {"NHWC"});
  add_alias(known, "PCKhMetric", "pckh($0)", {"0.5"},
            [](std::vector<tensor>& outputs, std::vector<tensor>&) { std::ranges::reverse(outputs); });
  add_metric(
      known, "ROCMetric", "(FOLDS): pair-accuracy; the second half of the samples mirrors the first", {"10"},
      [](const word_list& given) {
        return adapted(std::make_unique<pair_accuracy<>>(count_from(given[0], 2), pair_accuracy<>::order::mirrored));
      });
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
  add_mean("RMSEMetric", "the mean of rmse over samples; labels are in thousandths", measure::rmse,
           [](std::vector<tensor>&, std::vector<tensor>& labels) {
             labels[0] = mapped(labels[0], [](double millimetres) { return millimetres / 1000; });
           });
  add_alias(known, "delta1Metric", "delta1");
  add_alias(known, "PsnrMetric", "psnr(255)", {}, [](std::vector<tensor>& outputs, std::vector<tensor>&) {
    const bool is_unit_nchw = outputs[0].rank() == 4 && outputs[0].extents()[1] < 4;
    if (is_unit_nchw) outputs[0] = with_channels_last(outputs[0], channel_axis::first);
    outputs[0] = mapped(outputs[0], [&](double x) { return std::clamp(is_unit_nchw ? 255 * x : x, 0.0, 255.0); });
  });
}

REQUANT_LAZY void add_detection_plugins(metric_catalogue& known) {
  const auto add_grouped = [&](const char* name, grouped_boxes layout) {
    add_metric(known, name, text("(CLASSES, FIRST): voc-map on the ", layout.outputs, " outputs of decoding and NMS"),
               {"90", "0"}, [layout](const word_list& given) {
                 grouped_boxes numbered = layout;
                 numbered.first_class = spelling::number<int>(given[1]);
                 return adapted(make_metric("voc-map(boxes,-inf)"), numbered);
               });
  };
  add_grouped("mAPMetric", {6, 0, 1, 2, 3, 4});
  add_grouped("SSDmAPMetric", {9, 2, 4, 5, 6, 7});
  add_grouped("YOLOVOCmAPMetric", {9, 4, 3, 5, 6, 7});
  add_alias(known, "YOLOV5cocomAPMetric", "voc-map(yolov5,0.25,0.45)", {"90"});
  add_alias(known, "YOLOV5onnxmAPMetric", "voc-map(yolov5,0.25,0.45)", {"90"}, swap_label_axes<>);
  add_alias(known, "YOLOXcocomAPMetric", "voc-map(yolox,0.25,0.45)", {"90"}, swap_label_axes<>);
  add_alias(known, "YOLOV8onnxmAPMetric", "voc-map(yolov8,$2,$3)", {"80", "640", "0.25", "0.45"}, swap_label_axes<>);
}

REQUANT_LAZY void add_sequence_plugins(metric_catalogue& known) {
  add_metric(known, "WERMetric", "(PADDING): the mean of wer over samples; the output's last token by default", {""},
             [](const word_list& given) {
               const auto strip = [padding = optional_token(given[0])](auto& outputs, auto& labels) {
                 token_list tokens = indices_in(outputs[0], "the first output");
                 if (!tokens.empty()) std::erase(tokens, std::int64_t{padding.value_or(tokens.back())});
                 outputs = {vector_tensor(tokens)};
                 cut_label_to_length(labels);
               };
               return adapted(mean_of<word_error_rate<>>(mean_metric<>::over::samples, std::nullopt), strip);
             });
  add_alias(known, "IWSLTBLEUMetric", "bleu(4,$0)", {""});
  add_alias(known, "IWSLTBLEU2gramMetric", "bleu(2,$0)", {""});
  add_alias(known, "LMHeadMetric", "perplexity", {}, [](std::vector<tensor>& outputs, std::vector<tensor>& labels) {
    const std::size_t vocabulary = row_matrix(outputs[0], "the first output").columns();
    outputs = {flat_part(outputs[0], outputs[0].size() - vocabulary, vocabulary)};
    labels = {flat_part(labels[0], 0, 1)};
  });
}

}  // namespace requant::detail::cfg
