// A report as JSON.
#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include <requant/evaluate/report/contents.hpp>

namespace requant::detail {

template <class Json>
Json layer_json(const layer_report& layer) {
  return {{"name", layer.name},
          {"op", layer.op},
          {"position", layer.position},
          {"own_sqnr_db", layer.own_sqnr_db ? Json(*layer.own_sqnr_db) : Json()},
          {"accumulated_sqnr_db", layer.accumulated_sqnr_db},
          {"cosine", layer.cosine},
          {"clipped_share", layer.clipped_share},
          {"activation_bits", layer.activation_bits},
          {"weight_bits", layer.weight_bits},
          {"bytes", layer.bytes},
          {"float_ms", layer.float_ms},
          {"integer_ms", layer.integer_ms},
          {"range", {layer.range.min, layer.range.max}},
          {"histogram_range", {layer.histogram_range.min, layer.histogram_range.max}},
          {"histogram", layer.histogram},
          {"advice", layer.advice}};
}

/// Bytes of a name that are not UTF-8 become U+FFFD.
template <class Json = nlohmann::ordered_json>
std::string report_json(const model_report& report) {
  Json layers = Json::array();
  for (const layer_report& layer : report.layers) {
    layers.push_back(layer_json<Json>(layer));
  }
  Json outputs = Json::array();
  for (const output_accuracy& output : report.outputs) {
    outputs.push_back({{"name", output.name},
                       {"sqnr_db", output.sqnr_db},
                       {"other_lengths_db", output.other_lengths_db ? Json(*output.other_lengths_db) : Json()}});
  }
  const Json whole{
      {"title", report.title},       {"samples", report.samples},         {"sqnr_db", report.sqnr_db},
      {"outputs", outputs},          {"float_bytes", report.float_bytes}, {"integer_bytes", report.integer_bytes},
      {"float_ms", report.float_ms}, {"integer_ms", report.integer_ms},   {"float_nodes", report.float_nodes},
      {"notes", report.notes},       {"warnings", report.warnings},       {"layers", layers}};
  return whole.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace requant::detail
