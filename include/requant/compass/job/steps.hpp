// The steps of a Compass job, in order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/job/amend/amend.hpp>
#include <requant/compass/job/global_calibration.hpp>
#include <requant/compass/job/implied_settings.hpp>
#include <requant/compass/job/layer_json.hpp>
#include <requant/compass/job/parallel_batch.hpp>
#include <requant/compass/job/quantize_settings.hpp>
#include <requant/compass/job/scoring.hpp>
#include <requant/compass/job/width_casts.hpp>
#include <requant/compass/job/zhouyi_settings.hpp>
#include <requant/compass/layers.hpp>
#include <requant/core/some_names.hpp>
#include <requant/evaluate/layer_comparison.hpp>
#include <requant/evaluate/layer_dump.hpp>
#include <requant/files/file_pair.hpp>
#include <requant/files/output_file.hpp>
#include <requant/passes/batch.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/targets/lower.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY class job {
 public:
  job(const std::map<std::string, std::string>& fields, const compass_options& options, const registry& operators)
      : options_(options),
        operators_(operators),
        config_(fields),
        source_(config_, operators),
        scorer_(config_, options, source_.network(), operators) {}

  compass_result run() {
    options_.datasets.at(dataset_call(config_).name, "dataset");  // a misspelt name is refused even if it is not needed
    result_.scores = scorer_.blank_scores();
    if (config_.flag("skip_optimization")) {
      result_.model = source_.network();
    } else {
      optimize_model();
    }
    score_models();
    result_.warnings.insert(result_.warnings.begin(), config_.warnings().begin(), config_.warnings().end());
    return std::move(result_);
  }

 private:
  void optimize_model() {
    require(!source_.is_quantized(), config_["graph"], ": is already quantized; skip_optimization = true scores it");
    for (const layer* each : source_.layers()) {
      within("quant_type", [&] { apply_preset(*each, config_); });
    }
    if (!config_["opt_config"].empty()) read_layer_json(config_["opt_config"], source_, config_);
    spread_float_modes(config_, source_);
    quantize_options settings = quantize_settings();
    const layer_filter simulated = simulated_layers(config_, source_);
    passes_ = zhouyi_settings(config_, source_);
    spans_ = within("featuremap_tiling_param", [&] { return tiled_layers_of(config_["featuremap_tiling_param"]); });
    statistics_ = within("statistic_file", [&] { return stored_statistics(); });
    const shared_source samples = within("calibration_data", [&] { return calibration_samples(); });
    check_outputs();

    graph model = source_.network();
    run_passes(model, zhouyi_float_passes(passes_), {}, operators_);
    if (config_.flag("save_statistic_info")) keep_statistics(model, *samples, settings);
    quantize_result made = quantized(model, *samples, settings);
    result_.model = made.model;
    result_.notes = std::move(made.notes);
    result_.warnings = std::move(made.warnings);
    warn_of_merged_layers(settings);
    compass::document written = finished_ir(result_.model);
    if (simulated) {
      settings.layers.push_back({.layers = simulated, .keep_in_float = true});
      made = quantized(model, *samples, settings);
      const draft amended = drafted(made.model);
      simulation_ = amended.computes_otherwise ? graph_of(amended.file, made.model, operators_) : made.model;
    }
    compare_layers(made.reference, *samples);
    write_ir(std::move(written));
    if (const std::filesystem::path file = output("_opt_template.json"); !is_given_as("opt_config", file)) {
      write_file(listed(file), layer_template(source_, config_, result_.layers));
    }
    if (config_.flag("dump")) {
      require(samples->size() > 0, "dump: there is no sample to run");
      dump_layers(made.reference, measured(), samples->sample(0), listed(config_["dump_dir"]), options_.running,
                  operators_);
    }
  }

  quantize_options quantize_settings() {
    for (const field& subject : field_table::all) {
      for (const auto& special : config_.scoped(subject.name).special) {
        config_.warn_if_unused(subject.name, special.layers, source_.layers());
      }
    }
    quantize_options settings;
    settings.scheme = text("w", config_["weight_bits"], "a", config_["activation_bits"]);
    settings.arithmetic = arithmetic_kind::compass;
    settings.running = options_.running;
    settings.progress = options_.progress;
    settings.allows_constant_data = !has_calibration_data();
    settings.layers = settings_by_layer(config_, source_);
    settings.given_ranges = compass::given_ranges(source_.document());
    settings.refine = within("global_calibration", [&] { return refinements_of(config_, source_, options_); });
    settings.budget = within("mixed_precision_auto_search", [&] { return scorer_.budget(config_, source_.network()); });
    within(softmax_field, [&] { fix_softmax_outputs(settings, config_, source_); });
    refine_weight_only_layers(settings, config_, source_, refined_);
    settings = with_compass_layers(std::move(settings));
    cast_for_library(settings.target, where_true("cast_dtypes_for_lib", config_, source_));
    return settings;
  }

  /// Compass's own file describes the inner tensors of its layers, which are not those of the nodes here.
  std::optional<calibration_statistics> stored_statistics() {
    const std::filesystem::path file = config_["statistic_file"];
    if (file.empty()) return std::nullopt;
    if (extension_of(file) != ".npy") return load_statistics({file});
    require(has_calibration_data(), "Compass's own statistics do not cover the tensors here; add calibration_data");
    config_.warn("statistic_file is Compass's own, so calibration_data is used; save_statistic_info makes a new one");
    return std::nullopt;
  }

  bool has_calibration_data() const {
    return !config_["calibration_data"].empty() || spelling::same(dataset_call(config_).name, "RandomDataset");
  }

  /// Failing those that the configuration names: any that come with stored statistics, or else zeros.
  shared_source calibration_samples() {
    if (has_calibration_data()) {
      const shared_source samples =
          open_dataset(config_, options_, source_.network(), operators_, config_["calibration_data"]).samples;
      return config_.flag("calibration_shuffe") ? shuffled(samples) : samples;
    }
    if (!statistics_) {
      config_.warn("there is no calibration_data, so the model is calibrated on zeros and its accuracy means nothing");
      return std::make_shared<sample_list>(std::vector(1, load_inputs(source_.network())));
    }
    std::vector<std::vector<tensor>> samples;
    for (const kept_sample& kept : statistics_->record.pool) {
      samples.push_back(kept.inputs);
    }
    return std::make_shared<sample_list>(std::move(samples));
  }

  void keep_statistics(const graph& model, data_source& samples, const quantize_options& settings) {
    const calibrate_options whole{.running = settings.running,
                                  .progress = settings.progress,
                                  .keeps_extremes = asks_for(settings, calibrator_needs::sample_order)};
    const std::filesystem::path file = output("_statistic_info.stats");
    if (!statistics_) statistics_ = calibrate(model, samples, whole, operators_);
    if (!is_given_as("statistic_file", file)) save_statistics(*statistics_, listed(file));
  }

  /// A node that the target refuses is reported when the IR is written.
  quantize_result quantized(const graph& model, data_source& samples, const quantize_options& settings) {
    refined_.clear();
    quantize_result made = [&] {
      if (!statistics_) return quantize(model, samples, settings, operators_);
      if (has_calibration_data()) return quantize(model, *statistics_, samples, settings, operators_);
      return quantize(model, *statistics_, settings, operators_);
    }();
    zhouyi_options passes = passes_;
    for (const tiled_layers& span : spans_) {
      passes.tiling.spans.push_back(
          within("featuremap_tiling_param", [&] { return nodes_of(span, made.model, source_); }));
    }
    made.model = lower(std::move(made.model), zhouyi_target(passes, operators_), {}, operators_).model;
    return made;
  }

  /// What is compared and scored: the result, but with the layers of the `fake_quant_` fields in float.
  const graph& measured() const { return simulation_ ? *simulation_ : result_.model; }

  /// A pass may have merged a layer into its neighbour, such as an activation into a convolution.
  void warn_of_merged_layers(const quantize_options& settings) {
    std::set<const layer*> present;
    for_each_graph(result_.model, [&](const graph& part) {
      for (const node& each : part.nodes) {
        present.insert(source_.layer_of(each.name));
      }
    });
    std::vector<std::string> lost;
    for (const layer* each : source_.layers()) {
      const auto picks = [&](const layer_settings& own) { return own.layers && own.layers(node{.name = each->name}); };
      const bool is_gone = !each->is_input() && !present.contains(each);
      if (is_gone && std::ranges::any_of(settings.layers, picks)) lost.push_back(each->name);
    }
    if (!lost.empty()) config_.warn("merged into other layers, whose settings apply: " + some_names(lost));
  }

  void compare_layers(const graph& reference, data_source& samples) {
    const std::size_t count = std::min(config_.count("similarity_data_num"), samples.size());
    if (count == 0) return;
    layer_comparer<> comparer(reference, measured(), options_.running, operators_);
    for (std::size_t index = 0; index < count; ++index) {
      comparer.add(samples.sample(index));
    }
    std::set<const layer*> listed_layers;  // of the nodes that a layer has become, the last speaks for it
    const auto& all = comparer.layers();
    for (std::size_t position = all.size(); position-- > 0;) {
      const layer_comparison& compared = all[position];
      const layer* origin = source_.layer_of(compared.layer.value);
      if (origin == nullptr || compared.elements == 0 || !listed_layers.insert(origin).second) continue;
      result_.layers.push_back({origin->name, compared.range(), compared.cosine(), compared.mean_squared_error()});
    }
    std::ranges::reverse(result_.layers);
  }

  draft drafted(graph model) const {
    compass::document file = within("the quantized model cannot be written as Compass IR", [&] {
      return compass::export_document(std::move(model), config_["model_name"], operators_);
    });
    draft written(std::move(file), config_, source_);
    amend(written, refined_);
    return written;
  }

  graph rebatched(graph model) const {
    if (batch_) within("modify_batch_dim", [&] { set_batch(model, *batch_, operators_); });
    if (copies_ <= 1) return model;
    const auto axis = static_cast<std::int64_t>(config_.count("data_batch_dim"));
    return within("export_parallel_batch", [&] { return with_parallel_batch(model, *copies_, axis, operators_); });
  }

  /// `model` then computes what that IR does, at its own batch.
  compass::document finished_ir(graph& model) {
    draft written = drafted(rebatched(model));
    written.report(config_);
    if (written.computes_otherwise) {
      model = graph_of(batch_ || copies_ > 1 ? drafted(model).file : written.file, model, operators_);
    }
    return std::move(written.file);
  }

  void write_ir(compass::document written) {
    const auto similarities = by_name(result_.layers);
    compass::for_each_layer(written, [&](layer& each) {
      const layer* origin = source_.layer_of(each.name);
      if (origin == nullptr || !config_.flag("write_similarity_to_ir")) return;
      const auto found = similarities.find(origin->name);
      if (found == similarities.end()) return;
      each.set("D_cos", found->second->cosine);
      each.set("D_mse", found->second->mean_squared_error);
    });
    compass::write_document(written, ir_file(".txt"), ir_file(".bin"));
    result_.files.insert(result_.files.begin(), {ir_file(".txt"), ir_file(".bin")});
  }

  void score_models() {
    const graph& original = source_.network();
    const bool only_scores = config_.flag("skip_optimization");
    const bool has_original = !only_scores || !source_.is_quantized();
    const bool has_quantized = !only_scores || source_.is_quantized();
    if (has_original && config_.flag("eval_original_model")) {
      scorer_.score(original, original, result_.scores, &compass_score::original);
    }
    if (has_quantized && config_.flag("eval_optimized_model")) {
      scorer_.score(measured(), original, result_.scores, &compass_score::quantized);
    }
    std::erase_if(result_.scores, [](const compass_score& score) { return !score.original && !score.quantized; });
    if (config_.flag("record_debug_acc_info") && !result_.scores.empty()) record_scores();
  }

  void record_scores() {
    make_folder(config_["output_dir"]);
    const std::filesystem::path path = listed(output("_record_model_acc.txt"));
    protected_inputs::check(path);
    std::ofstream log(path, std::ios::app);
    for (const compass_score& score : result_.scores) {
      log << describe(score) << '\n';
    }
    require(!log.flush().fail(), path.string(), ": cannot write");
  }

  /// An earlier job's output may be this one's input. It then stays as the user left it.
  bool is_given_as(const char* field, const std::filesystem::path& file) const {
    std::error_code is_absent;
    return std::filesystem::equivalent(file, config_[field], is_absent);
  }

  /// Refuses paths that cannot be written, or that would replace an input, so that no work is wasted.
  void check_outputs() const {
    make_folder(config_["output_dir"]);
    if (config_.flag("dump")) make_folder(config_["dump_dir"]);
    protected_inputs::add(source_.binary());
    protected_inputs::add(config_["data"]);
    protected_inputs::add(config_["label"]);
    within("output_dir or out_ir_name", [&] { const file_pair never_committed(ir_file(".txt"), ir_file(".bin")); });
    if (!is_given_as("opt_config", output("_opt_template.json"))) check_writable(output("_opt_template.json"));
  }

  std::filesystem::path output(std::string_view suffix) const {
    return std::filesystem::path(config_["output_dir"]) / text(config_["model_name"], suffix);
  }

  std::filesystem::path ir_file(std::string_view extension) const {
    const std::string& name = config_[config_["quant_ir_name"].empty() ? "out_ir_name" : "quant_ir_name"];
    if (name.empty()) return output(text("_o", extension));
    return std::filesystem::path(config_["output_dir"]) / text(name, extension);
  }

  std::filesystem::path listed(const std::filesystem::path& path) { return result_.files.emplace_back(path); }

  const compass_options& options_;
  const registry& operators_;
  configuration config_;
  std::optional<int> batch_ = optional_count(config_, "modify_batch_dim");
  std::optional<int> copies_ = optional_count(config_, "export_parallel_batch");
  source_model source_;
  scorer<> scorer_;
  std::optional<calibration_statistics> statistics_;
  zhouyi_options passes_;
  std::vector<tiled_layers> spans_;
  std::vector<refined_weights> refined_;
  std::optional<graph> simulation_;
  compass_result result_;
};

}  // namespace requant::detail::cfg
