// Exporting a graph, and encoding the result.
#pragma once

#include <requant/files/output_file.hpp>
#include <requant/formats/tosa/encode.hpp>
#include <requant/formats/tosa/exporter.hpp>
#include <requant/formats/tosa/write.hpp>

namespace requant {

REQUANT_API std::vector<std::byte> to_tosa(const graph& model, const registry& operators) {
  const detail::tosa::program written = detail::tosa::exporter<>(model, operators).run();
  return detail::tosa::encoded(written);
}

REQUANT_API void write_tosa(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_tosa(model, operators); }));
}

REQUANT_API tosa_interface tosa_interface_of(const graph& model, const registry& operators) {
  const detail::tosa::exporter<> prepared(model, operators);
  tosa_interface ends;
  for (const value_id id : model.inputs) {
    ends.inputs.push_back(prepared.stored_input(id));
  }
  for (const value_id id : model.outputs) {
    ends.outputs.push_back(prepared.stored_output(id));
  }
  return ends;
}

}  // namespace requant
