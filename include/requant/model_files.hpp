// Loading and saving a model in the format that its file's extension names.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include <requant/analysis/symbolic.hpp>
#include <requant/compass/ir.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/fold_qdq.hpp>
#include <requant/runtime/rq.hpp>

namespace requant {
namespace detail {

/// A format that cannot be read, or written, has a null function.
struct model_format {
  std::string_view extension;
  graph (*load)(const std::filesystem::path&, const registry&);
  void (*save)(const graph&, const std::filesystem::path&, const registry&);
};

/// A file may note as fixed an extent that was only seen to be the same at two sizes, so its notes are proved again.
inline graph load_rq(const std::filesystem::path& path, const registry& operators) {
  const mapped_file file(path);
  graph model = within(path.string(), [&] { return from_rq(file.bytes()); });
  for_each_graph(model, [&](graph& part) {
    keep_proved_extents(part, operators);
    std::ranges::for_each(part.nodes, [&](node& current) { describe_body_inputs(part, current); });
  });
  return model;
}

inline void save_rq(const graph& model, const std::filesystem::path& path, const registry&) {
  write_file(path, within(path.string(), [&] { return to_rq(model); }));
}

inline void tidy_onnx(graph& model, const registry& operators) {
  has_op(model, "DequantizeLinear") ? fold_qdq(model, operators) : optimize(model, operators);
}

inline graph load_onnx(const std::filesystem::path& path, const registry& operators) {
  graph model = read_onnx(path, operators);
  within(path.string(), [&] { tidy_onnx(model, operators); });
  return model;
}

/// A quantized model's layers stay as its file has them.
inline void tidy_compass(graph& model, const registry& operators) {
  if (model.arithmetic != arithmetic_kind::compass) optimize(model, operators);
}

inline graph load_compass(const std::filesystem::path& path, const registry& operators) {
  graph model = read_compass(path, operators);
  within(path.string(), [&] { tidy_compass(model, operators); });
  return model;
}

inline constexpr auto model_formats = std::to_array<model_format>({
    {".onnx", load_onnx, write_onnx},
    {".rq", load_rq, save_rq},
    {".txt", load_compass, write_compass},
    {".hpp", nullptr, write_cpp},
});

/// The function `model_format::load` or `model_format::save` for `path`.
template <class Function>
Function format_function(const std::filesystem::path& path, Function model_format::* operation, std::string_view verb) {
  std::string known;
  for (const model_format& format : model_formats) {
    if (format.*operation == nullptr) continue;
    if (format.extension == extension_of(path)) return format.*operation;
    known += text(known.empty() ? "" : " or ", format.extension);
  }
  fail(path.string(), ": the name of a model to ", verb, " must end in ", known);
}

}  // namespace detail

/// Reads a model, ready to run or to quantize. The extension, in any letter case, gives the format: .onnx, .rq, or
/// .txt for Compass IR.
inline graph load_model(const std::filesystem::path& path, const registry& operators = builtin_operators()) {
  return detail::format_function(path, &detail::model_format::load, "read")(path, operators);
}

/// Writes a model in the format of the extension, which may also be .hpp for C++ source. On failure, a file that was at
/// `path` stays as it was.
inline void save_model(const graph& model, const std::filesystem::path& path,
                       const registry& operators = builtin_operators()) {
  detail::format_function(path, &detail::model_format::save, "write")(model, path, operators);
}

}  // namespace requant
