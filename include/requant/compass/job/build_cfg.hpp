// The fields of a job, from the sections of its own .cfg file or of the toolchain's build.cfg.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include <requant/compass/job/cfg_file.hpp>
#include <requant/compass/job/configuration.hpp>
#include <requant/files/file.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY std::string value_in(const cfg_section& section, const std::string& key) {
  const auto found = section.find(key);
  return found == section.end() ? "" : found->second;
}

REQUANT_LAZY bool names_layer_ids(const cfg_section::value_type& entry) {
  if (entry.first == "set_qinvariant_for_start_nodes") return !entry.second.empty();
  const std::string words = without_blanks(entry.second);
  return std::ranges::any_of(std::string_view("0123456789"),
                             [&](char digit) { return words.find(std::string("[(") + digit) != std::string::npos; });
}

/// Why the model that [Parser] names cannot stand in for the float IR that the Parser makes of it. Empty if it can.
REQUANT_LAZY std::string need_for_parser(const cfg_section& parser, const cfg_section& optimizer) {
  if (extension_of(value_in(parser, "input_model")) != ".onnx") return "input_model is not an .onnx file";
  if (!value_in(parser, "detection_postprocess").empty()) return "detection_postprocess adds layers";
  const auto with_ids = std::ranges::find_if(optimizer, names_layer_ids<>);
  return with_ids == optimizer.end() ? "" : text(with_ids->first, " counts layers as the Parser does");
}

REQUANT_LAZY void take_from_parser(const cfg_section& parser, cfg_section& fields) {
  const std::string model_name = value_in(parser, "model_name");
  if (value_in(fields, "model_name").empty()) fields["model_name"] = model_name;
  if (!value_in(fields, "graph").empty()) return;
  const std::string reason = need_for_parser(parser, fields);
  if (reason.empty()) {
    fields["graph"] = value_in(parser, "input_model");
    for (const std::string key : {"input", "input_shape", "output"}) {
      fields.try_emplace("parser_" + key, value_in(parser, key));
    }
    return;
  }
  const auto float_ir = std::filesystem::path(value_in(parser, "output_dir")) / (model_name + ".txt");
  require(std::filesystem::exists(float_ir), reason, ", so the job needs the Parser's float IR, and there is no ",
          float_ir.string(), "; run the Parser, or name a model with 'graph' under [Optimizer]");
  fields["graph"] = float_ir.string();
}

/// A file with no section but [Common] is the Optimizer's own.
REQUANT_LAZY cfg_section job_fields(cfg_sections sections) {
  if (sections.size() == 1 && sections.contains("[Common]")) return sections["[Common]"];
  for (const auto& entry : sections["[Common]"]) {
    require(std::ranges::count(field_table::all, entry.first, &field::name) == 0, entry.first,
            " is under [Common], and in a build.cfg it belongs under [Optimizer]");
  }
  cfg_section fields = sections["[Optimizer]"];
  if (sections.contains("[Parser]")) take_from_parser(sections["[Parser]"], fields);
  return fields;
}

}  // namespace requant::detail::cfg
