// Making a network of Akida's layers from a graph, and encoding it.
#pragma once

#include <optional>
#include <string>

#include <requant/analysis/annotate.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/akida/file_writer.hpp>
#include <requant/formats/akida/write.hpp>
#include <requant/formats/tflite/export/ends.hpp>
#include <requant/graph/structure.hpp>

namespace requant {

REQUANT_API std::string to_akida_onnx(const graph& model, const registry& operators) {
  using namespace detail;
  check_structure(model);
  require(model.arithmetic == arithmetic_kind::akida, "the model is not quantized in the arithmetic akida; ",
          "start from the float model, with 'requant quantize --target akida'");
  require(model.inputs.size() == 1 && model.outputs.size() == 1,
          "Akida takes one input and gives one output, and the model has ", model.inputs.size(), " and ",
          model.outputs.size());
  graph sized = model;
  tflite::writing::fix_batch(sized);
  sort_nodes(sized);
  if (const std::optional<std::string> misfit = annotate(sized, operators)) fail(*misfit);
  const akida::network layers = akida::network_builder<>(sized).run();
  return akida::file_writer<>(sized, layers).run();
}

REQUANT_API void write_akida_onnx(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_akida_onnx(model, operators); }));
}

}  // namespace requant
