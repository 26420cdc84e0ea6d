// The formats of models: one table to read, and one to write, so that a program compiles only the one that it uses.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir.hpp>
#include <requant/files/file_pair.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/formats/tflite/circle_schema.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/formats/tflite/write_circle.hpp>
#include <requant/formats/tosa/write.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/body_inputs.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY void save_rq(const graph& model, const std::filesystem::path& path, const registry&) {
  write_file(path, within(path.string(), [&] { return to_rq(model); }));
}

REQUANT_LAZY graph with_channels_last(graph model, const std::filesystem::path& path, const registry& operators) {
  within(path.string(), [&] { run_passes(model, channel_last_passes(), {}, operators); });
  return model;
}

REQUANT_LAZY void save_tflite(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_tflite(with_channels_last(model, path, operators), path, operators);
}

REQUANT_LAZY void save_circle(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_circle(with_channels_last(model, path, operators), path, {}, operators);
}

/// A quantized model's layers stay as its file has them.
REQUANT_API void tidy_compass(graph& model, const registry& operators) {
  if (model.arithmetic != arithmetic_kind::compass) optimize(model, operators);
}

REQUANT_LAZY graph load_compass(const std::filesystem::path& path, const registry& operators) {
  graph model = read_compass(path, operators);
  within(path.string(), [&] { tidy_compass(model, operators); });
  return model;
}

/// A quantized model stays as its file has it, with its conversions at its very ends.
REQUANT_LAZY void tidy_tflite(graph& model, const registry& operators) {
  if (model.arithmetic != arithmetic_kind::tflite) optimize(model, operators);
}

template <tflite_arithmetic Arithmetic>
graph load_tflite(const std::filesystem::path& path, const registry& operators) {
  graph model =
      extension_of(path) == ".circle" ? read_circle(path, operators) : read_tflite(path, Arithmetic, operators);
  within(path.string(), [&] { tidy_tflite(model, operators); });
  return model;
}

REQUANT_LAZY bool has_mark(std::span<const std::byte> file, std::size_t offset, std::string_view mark) {
  const std::string_view letters(reinterpret_cast<const char*>(file.data()), file.size());
  return offset <= letters.size() && letters.substr(offset).starts_with(mark);
}

template <class Function>
struct model_format {
  std::string_view extension;
  Function* function;
};

using model_reader = graph(const std::filesystem::path&, const registry&);
using model_saver = void(const graph&, const std::filesystem::path&, const registry&);

template <class Formats>
auto* function_for(const std::filesystem::path& path, const Formats& formats, std::string_view verb) {
  std::string known;
  for (const auto& format : formats) {
    if (format.extension == extension_of(path)) return format.function;
    known += text(known.empty() ? "" : " or ", format.extension);
  }
  fail(path.string(), ": the name of a model to ", verb, " must end in ", known);
}

REQUANT_LAZY model_reader* reader_for(const std::filesystem::path& path) {
  static constexpr model_format<model_reader> formats[] = {
      {".onnx", load_onnx},
      {".rq", load_rq},
      {".tflite", load_tflite<tflite_arithmetic::litert>},
      {".txt", load_compass},
      {".circle", load_tflite<tflite_arithmetic::litert>},
  };
  return function_for(path, formats, "read");
}

REQUANT_LAZY model_saver* saver_for(const std::filesystem::path& path) {
  static constexpr model_format<model_saver> formats[] = {
      {".onnx", write_onnx}, {".rq", save_rq},        {".tflite", save_tflite}, {".circle", save_circle},
      {".tosa", write_tosa}, {".txt", write_compass}, {".hpp", write_cpp},      {".h", write_c},
  };
  return function_for(path, formats, "write");
}

}  // namespace detail

REQUANT_API graph load_model(const std::filesystem::path& path, const registry& operators) {
  const scoped_limits own;
  return detail::reader_for(path)(path, operators);
}

REQUANT_API graph load_model(const std::filesystem::path& path, tflite_arithmetic arithmetic,
                             const registry& operators) {
  if (arithmetic == tflite_arithmetic::litert) return load_model(path, operators);
  detail::require(detail::extension_of(path) == ".tflite", path.string(),
                  ": only a .tflite file can be read in TFLite Micro's arithmetic");
  const scoped_limits own;
  return detail::load_tflite<tflite_arithmetic::micro>(path, operators);
}

REQUANT_API graph model_from_bytes(std::span<const std::byte> file, tflite_arithmetic arithmetic,
                                   const registry& operators) {
  constexpr std::size_t identifier_offset = 4;
  const scoped_limits own;
  const bool is_tflite = detail::has_mark(file, identifier_offset, detail::tflite::tflite_format.identifier);
  detail::require(is_tflite || arithmetic == tflite_arithmetic::litert,
                  "only a .tflite file can be read in TFLite Micro's arithmetic");
  graph model;
  if (detail::has_mark(file, 0, detail::rq_format.magic)) {
    model = from_rq(file);
    detail::tidy_rq(model, operators);
  } else if (is_tflite || detail::has_mark(file, identifier_offset, detail::tflite::circle_format.identifier)) {
    const std::vector<std::byte> aligned(file.begin(), file.end());
    model = is_tflite ? from_tflite(aligned, arithmetic, operators) : from_circle(aligned, operators);
    detail::tidy_tflite(model, operators);
  } else {
    model = from_onnx(file, operators);
    detail::tidy_onnx(model, operators);
  }
  return model;
}

REQUANT_API void save_model(const graph& model, const std::filesystem::path& path, const registry& operators) {
  detail::saver_for(path)(model, path, operators);
}

REQUANT_API void check_model_writable(const std::filesystem::path& path) {
  detail::saver_for(path);
  check_writable(path);
  if (detail::extension_of(path) == ".h") {
    detail::check_c_source_replaceable(path);
    const detail::file_pair never_committed(path, c_source_path(path));
  }
  if (detail::extension_of(path) != ".txt") return;
  const detail::file_pair never_committed(path, compass_binary_path(path));
}

}  // namespace requant
