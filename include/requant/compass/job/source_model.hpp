// The model that a configuration names, with its layers as the user counts them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir.hpp>
#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/origins.hpp>
#include <requant/compass/job/source_edits.hpp>
#include <requant/core/function_ref.hpp>
#include <requant/files/file.hpp>
#include <requant/formats/onnx/read.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant::detail::cfg {

class source_model {
 public:
  REQUANT_LAZY source_model(const configuration& config, const registry& operators) {
    const std::filesystem::path path = config["graph"];
    require(!path.empty(), "the field graph must name the model");
    const auto whole = within(whole_field, [&] { return ids_in(config[whole_field]); });
    for (const char* name : {"parser_input", "parser_input_shape", "parser_output"}) {
      require(config[name].empty() || extension_of(path) == ".onnx", name, ": applies to an .onnx file alone");
    }
    if (extension_of(path) == ".onnx" || extension_of(path) == ".rq") {
      require(config["bin"].empty(), "bin: ", path.string(), " holds its own constants");
      network_ = extension_of(path) == ".rq" ? load_rq(path, operators) : parsed_onnx(path, config, operators);
      list_nodes_as_layers();
      within(whole_field, [&] { declare_whole(network_, whole); });
    } else {
      binary_ = config["bin"].empty() ? compass_binary_path(path) : std::filesystem::path(config["bin"]);
      read_ir(path, whole, operators);
    }
    compass::for_each_layer(document_, [&](const layer& each) { layers_.push_back(&each); });
    index_.emplace(document_);
  }

  source_model(const source_model&) = delete;
  source_model& operator=(const source_model&) = delete;

  const graph& network() const noexcept { return network_; }
  const compass::document& document() const noexcept { return document_; }
  const std::filesystem::path& binary() const noexcept { return binary_; }
  const std::vector<const layer*>& layers() const noexcept { return layers_; }

  REQUANT_LAZY bool is_quantized() const {
    return document_.is_quantized ||
           std::ranges::any_of(network_.values, [](const value& held) { return held.quantized.has_value(); });
  }

  /// The layer that a node stands for, or null.
  REQUANT_LAZY const layer* layer_of(std::string_view node_name) const { return index_->find(node_name); }

  /// It refers to this model.
  REQUANT_LAZY layer_filter filter_for(std::set<const layer*> chosen) const {
    return [this, members = std::move(chosen)](const node& each) { return members.contains(layer_of(each.name)); };
  }

  REQUANT_LAZY layer_filter filter_where(function_ref<bool(const layer&)> is_chosen) const {
    std::set<const layer*> chosen;
    for (const layer* each : layers_) {
      if (is_chosen(*each)) chosen.insert(each);
    }
    return filter_for(std::move(chosen));
  }

 private:
  static constexpr std::string_view whole_field = "set_qinvariant_for_start_nodes";

  REQUANT_LAZY static graph parsed_onnx(const std::filesystem::path& path, const configuration& config,
                                        const registry& operators) {
    graph model = read_onnx(path, operators);
    follow_parser(model, config);
    within(path.string(), [&] { tidy_onnx(model, operators); });
    return model;
  }

  REQUANT_LAZY void read_ir(const std::filesystem::path& path, const std::set<std::int64_t>& whole,
                            const registry& operators) {
    document_ = compass::read_document(path, binary_);
    within(whole_field, [&] { declare_whole(document_.main, whole); });
    within(path.string(), [&] {
      network_ = compass::import_document(document_, operators);
      if (!document_.is_quantized) optimize(network_, operators);
    });
  }

  /// Ids count the inputs, then the nodes.
  REQUANT_LAZY void list_nodes_as_layers() {
    const auto add = [&](const std::string& name, const std::string& type, const std::vector<value_id>& outputs) {
      layer& added = document_.main.layers.emplace_back();
      added.id = static_cast<std::int64_t>(document_.main.layers.size()) - 1;
      added.name = name;
      added.type = type;
      for (const value_id id : outputs) {
        if (id != no_value) added.tops.emplace_back().name = network_.values[id].name;
      }
    };
    for (const value_id id : network_.inputs) {
      add(network_.values[id].name, "Input", {id});
    }
    for (const node& each : network_.nodes) {
      add(each.name, each.op, each.outputs);
      if (each.has_input(0)) document_.main.layers.back().bottoms = {{.name = network_.values[each.inputs[0]].name}};
    }
  }

  graph network_;
  std::filesystem::path binary_;
  compass::document document_;
  std::vector<const layer*> layers_;
  std::optional<compass::layer_index> index_;
};

}  // namespace requant::detail::cfg
