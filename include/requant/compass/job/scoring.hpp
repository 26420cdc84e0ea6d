// The samples that a configuration names, and the scores of models on them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/compass/job/configuration.hpp>
#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/sources.hpp>
#include <requant/core/decimal.hpp>
#include <requant/evaluate/evaluate.hpp>
#include <requant/evaluate/metrics.hpp>
#include <requant/evaluate/metrics/arguments.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY spelling::call dataset_call(const configuration& config) {
  return within("dataset",
                [&] { return spelling::call(config["dataset"].empty() ? "NumpyDataset" : config["dataset"]); });
}

/// The data set refers to `options`, `model` and `operators`.
REQUANT_LAZY dataset open_dataset(const configuration& config, const compass_options& options, const graph& model,
                                  const registry& operators, const std::filesystem::path& data,
                                  const std::filesystem::path& labels = {}, bool labels_may_be_text = false) {
  const spelling::call named = dataset_call(config);
  const auto& open = options.datasets.at(named.name, "dataset");
  const auto run = [&, original = std::make_shared<std::optional<session>>()](const std::vector<tensor>& inputs) {
    if (!*original) original->emplace(model, options.running, operators);
    return (*original)->run(inputs);
  };
  return within(named.name, [&] {
    dataset opened = open({model, named.arguments, data, labels, config.count("data_batch_dim"),
                           config.count("label_batch_dim"), labels_may_be_text, run});
    require(opened.samples && opened.samples->size() > 0, "gave no samples");
    return opened;
  });
}

/// The metrics of a configuration, with their samples and labels. It is idle if there are no metrics.
REQUANT_LAZY class scorer {
 public:
  /// Everything is opened now, so that a mistake is found before any work is done.
  scorer(configuration& config, const compass_options& options, const graph& model, const registry& operators)
      : options_(options),
        operators_(operators),
        names_(within("metric", [&] { return spelling::split(config["metric"]); })) {
    if (names_.empty() != config["data"].empty()) {
      config.warn("nothing is scored, since that takes both the fields metric and data");
    }
    const bool reads_text = std::ranges::all_of(fresh_metrics(), &metric::reads_text);
    if (config["data"].empty()) names_.clear();
    if (names_.empty()) return;
    scored_ = within("data", [&] {
      return open_dataset(config, options, model, operators, config["data"], config["label"], reads_text);
    });
    for (const auto& figure : fresh_metrics()) {
      require(scored_.labels || !figure->needs_labels(), "metric: needs labels, which the field label names");
    }
    require(!scored_.labels || scored_.labels->size() == scored_.samples->size(), "label: there are ",
            scored_.labels ? scored_.labels->size() : 0, " labels for ", scored_.samples->size(), " samples");
  }

  /// With names and units, but no figures.
  std::vector<compass_score> blank_scores() const {
    std::vector<compass_score> scores;
    for (const auto& figure : fresh_metrics()) {
      scores.push_back({names_[scores.size()], std::string(figure->unit())});
    }
    return scores;
  }

  /// Fills in one column of `scores`. Without labels, `model` is compared with `original`.
  void score(const graph& model, const graph& original, std::vector<compass_score>& scores,
             std::optional<double> compass_score::* column) const {
    if (names_.empty()) return;
    const std::vector<double> found = figures(model, original, scored_.samples->size(), names_.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      scores[i].*column = found[i];
    }
  }

  /// From "batches,threshold,L": float less quantized is at most the threshold. With G it is at least that, which suits
  /// a metric for which lower is better. The budget refers to this scorer and to `original`.
  quantize_budget budget(const configuration& config, const graph& original) const {
    const std::vector<std::string> parts = spelling::split(config["mixed_precision_auto_search"]);
    require(parts.size() == 3, "expected BATCHES,THRESHOLD,L or BATCHES,THRESHOLD,G");
    const std::size_t samples = count_from(parts[0], 0) * config.count("metric_batch_size");
    const double sign = spelling::choice(parts[2], {"L", "G"}) == 0 ? 1 : -1;
    const double drop = sign * spelling::number<double>(parts[1]);
    if (samples == 0) return {};
    require(!names_.empty(), "needs the fields metric and data");
    require(drop >= 0, "asks for a quantized model that is better than the float one");
    return {drop, [this, &original, samples, sign](const graph& model) {
              return sign * figures(model, original, std::min(samples, scored_.samples->size()), 1).front();
            }};
  }

 private:
  /// The first `metric_count` metrics over the first `sample_count` samples.
  std::vector<double> figures(const graph& model, const graph& original, std::size_t sample_count,
                              std::size_t metric_count) const {
    session subject(model, options_.running, operators_);
    computed_samples samples(scored_.samples->name(), sample_count, [&](std::size_t index) {
      if (options_.progress) options_.progress("scoring", index, sample_count);
      return scored_.samples->sample(index);
    });
    computed_samples labels("the labels", sample_count,
                            [&](std::size_t index) { return scored_.labels->sample(index); });
    std::optional<session> reference;
    evaluate_options against;
    if (scored_.labels) {
      against.label_source = &labels;
    } else {
      against.reference = &reference.emplace(original, options_.running, operators_);
    }
    auto metrics = fresh_metrics();
    metrics.resize(metric_count);
    evaluate(subject, samples, metrics, against);
    std::vector<double> results;
    for (const auto& figure : metrics) {
      results.push_back(within(names_[results.size()], [&] { return figure->result(); }));
    }
    return results;
  }

  std::vector<std::unique_ptr<metric>> fresh_metrics() const {
    std::vector<std::unique_ptr<metric>> metrics;
    for (const std::string& name : names_) {
      metrics.push_back(make_metric(name, options_.metrics));
    }
    return metrics;
  }

  const compass_options& options_;
  const registry& operators_;
  std::vector<std::string> names_;
  dataset scored_;
};

/// "TopKMetric(5): original 0.892000, quantized 0.898000"
REQUANT_LAZY std::string describe(const compass_score& score) {
  const auto part = [&](const char* model, double figure) {
    return text(model, " ", decimal(figure, 6), score.unit.empty() ? "" : " ", score.unit);
  };
  return text(score.metric, ": ", score.original ? part("original", *score.original) : "",
              score.original && score.quantized ? ", " : "",
              score.quantized ? part("quantized", *score.quantized) : "");
}

}  // namespace requant::detail::cfg
