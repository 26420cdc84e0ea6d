// The model formats. They are read from memory, where AddressSanitizer sees a read past the end.
#include <algorithm>
#include <utility>

#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/origins.hpp>
#include <requant/compass/ir/parse.hpp>
#include <requant/formats/onnx/importer.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/quantize/convert/ready_models.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>
#include <requant/runtime/session.hpp>

#include "fuzz/inputs.hpp"
#include "fuzz/samples.hpp"

namespace requant::fuzz {
namespace {

void plan_and_run(graph model) {
  const std::vector<tensor> sample = sample_for(model);
  session(std::move(model)).run(sample);
}

void tidy_and_run(graph model) {
  if (model.arithmetic != arithmetic_kind::tflite) optimize(model);
  plan_and_run(std::move(model));
}

}  // namespace

void onnx(input bytes) {
  static const test::temporary_folder no_external_data;
  const detail::onnx::model_proto parsed = detail::onnx::parse_model(as_text(bytes));
  graph model = detail::onnx::importer(parsed, no_external_data / "model.onnx", builtin_operators()).run();
  detail::tidy_onnx(model, builtin_operators());
  plan_and_run(std::move(model));
}

void tflite(input bytes) { tidy_and_run(from_tflite(bytes)); }

void circle(input bytes) { tidy_and_run(from_circle(bytes)); }

void rq(input bytes) { plan_and_run(from_rq(resealed(detail::rq_format, bytes))); }

void compass(input bytes) {
  const std::size_t end = std::min(as_text(bytes).find('\0'), bytes.size());
  detail::compass::constant_reader constants([&] { return bytes.subspan(std::min(end + 1, bytes.size())); });
  const detail::compass::document parsed = detail::compass::parse_document(as_text(bytes.first(end)), constants);
  graph model = detail::compass::import_document(parsed, builtin_operators());
  detail::tidy_compass(model, builtin_operators());
  plan_and_run(std::move(model));
  detail::compass::given_ranges(parsed);
}

}  // namespace requant::fuzz
