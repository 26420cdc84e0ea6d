// Small .tflite files against what record.py and record_micro.py recorded, and files that must be refused.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "support/temporary_folder.hpp"

namespace requant::formats_tflite_reading_tests {
namespace {

const std::filesystem::path fixtures = "tests/formats/tflite_reading/fixtures";

using run_list = std::vector<std::vector<tensor>>;

struct recorded_case {
  tensor file;
  run_list inputs;
  run_list outputs;
  double slack = 0;
  tflite_arithmetic arithmetic = tflite_arithmetic::litert;

  graph loaded() const {
    const test::temporary_folder folder;
    write_file(folder / "model.tflite", file.bytes());
    return load_model(folder / "model.tflite", arithmetic);
  }

  graph on_codes() const {
    graph model = loaded();
    strip_conversions(model);
    return model;
  }
};

void append_to_each(run_list& runs, const tensor& stacked) {
  runs.resize(static_cast<std::size_t>(stacked.extents().front()));
  for (std::size_t run = 0; run < runs.size(); ++run) {
    tensor part(stacked.type(), shape(stacked.extents().begin() + 1, stacked.extents().end()));
    std::ranges::copy(stacked.bytes().subspan(run * part.bytes().size(), part.bytes().size()), part.bytes().begin());
    runs[run].push_back(std::move(part));
  }
}

std::map<std::string, recorded_case> cases_in(const std::filesystem::path& archive, tflite_arithmetic arithmetic) {
  std::map<std::string, recorded_case> all;
  for (const std::string& name : array_names(archive)) {
    const tensor array = load_array(archive, name);
    recorded_case& subject = all[name.substr(0, name.find('/'))];
    subject.arithmetic = arithmetic;
    if (name.ends_with("/file")) {
      subject.file = array;
    } else if (name.ends_with("/slack")) {
      subject.slack = detail::to_vector<double>(array).front();
    } else {
      append_to_each(name.find("/x") != std::string::npos ? subject.inputs : subject.outputs, array);
    }
  }
  return all;
}

const std::map<std::string, recorded_case>& recorded_cases() {
  static const auto cases = cases_in(fixtures / "recorded.npz", tflite_arithmetic::litert);
  return cases;
}

double largest_difference(const tensor& a, const tensor& b) {
  REQUIRE(a.extents() == b.extents());
  const std::vector<double> left = detail::to_vector<double>(a);
  const std::vector<double> right = detail::to_vector<double>(b);
  double largest = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    if (const double difference = std::abs(left[i] - right[i]); !(difference <= largest)) largest = difference;
    if (std::isnan(largest)) break;
  }
  return largest;
}

/// The runs follow one another in one session, so that state carries over.
void check_runs(session model, const recorded_case& subject, double float_share = 1e-5) {
  for (std::size_t run = 0; run < subject.inputs.size(); ++run) {
    const std::vector<tensor> results = model.run(subject.inputs[run]);
    REQUIRE(results.size() == subject.outputs[run].size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const tensor& expected = subject.outputs[run][i];
      const double peak = largest_difference(expected, tensor(expected.type(), expected.extents()));
      CHECK(results[i].type() == expected.type());
      CHECK(largest_difference(results[i], expected) <=
            (is_floating(expected.type()) ? float_share * peak : subject.slack));
    }
  }
}

void check_everywhere(const std::map<std::string, recorded_case>& cases) {
  for (const auto& entry : cases) {
    SUBCASE(entry.first.c_str()) {
      const graph model = entry.second.on_codes();
      for (const isa set : available_isas()) {
        check_runs(session(from_rq(to_rq(model)), {.instruction_set = set}), entry.second);
      }
    }
  }
}

std::string refusal_of(std::span<const std::byte> file) {
  return detail::catching<error>(
      [&] {
        from_tflite(file);
        return std::string();
      },
      [](const error& refusal) { return std::string(refusal.what()); });
}

}  // namespace

TEST_CASE(".tflite operators give LiteRT's results, on each instruction set and after a trip through .rq") {
  CHECK(recorded_cases().size() > 250);
  check_everywhere(recorded_cases());
}

TEST_CASE(".tflite operators give TFLite Micro's results in its arithmetic") {
  static const auto cases = cases_in(fixtures / "micro.npz", tflite_arithmetic::micro);
  CHECK(cases.size() > 80);
  check_everywhere(cases);
}

TEST_CASE("a quantized .tflite model runs in integers alone") {
  for (const char* name : {"CONV_2D-uint8", "FULLY_CONNECTED-int16", "SOFTMAX-int8", "LSTM-int8", "SVDF-int8"}) {
    INFO(name);
    CHECK(float_nodes(recorded_cases().at(name).on_codes(), float_use::inside).empty());
  }
}

TEST_CASE("a reset gives a .tflite model's variables their first values again") {
  for (const char* name : {"variable-int8", "LSTM-float32", "SVDF-int8"}) {
    INFO(name);
    const recorded_case& subject = recorded_cases().at(name);
    session model(subject.on_codes());
    const std::vector<tensor> first = model.run(subject.inputs[0]);
    CHECK(model.run(subject.inputs[0]) != first);
    model.reset();
    CHECK(model.run(subject.inputs[0]) == first);
  }
}

TEST_CASE("a float .tflite model can be quantized, with its variables") {
  for (const char* name : {"CONV_2D-float16-float32", "LSTM-float32", "SVDF-float32", "variable-float32"}) {
    INFO(name);
    const recorded_case& subject = recorded_cases().at(name);
    sample_list samples(subject.inputs);
    const graph quantized = quantize(subject.loaded(), samples, {.scheme = "w16a16"}).model;
    CHECK(float_nodes(quantized, float_use::operands).empty());
    check_runs(session(quantized), subject, 1e-2);
  }
}

TEST_CASE("a .tflite model can be written as ONNX") {
  const test::temporary_folder folder;
  for (const char* name : {"TRANSPOSE_CONV-float32", "WHILE-float32", "detection-float32"}) {
    INFO(name);
    save_model(recorded_cases().at(name).loaded(), folder / "model.onnx");
    check_runs(session(load_model(folder / "model.onnx")), recorded_cases().at(name));
  }
  for (const std::string name : {"FULLY_CONNECTED", "SOFTMAX", "HARD_SWISH"}) {
    INFO(name);
    const graph model = recorded_cases().at(name + "-int8").loaded();
    save_model(model, folder / "model.onnx");
    const std::vector<tensor>& reals = recorded_cases().at(name + "-float32").inputs[0];
    const tensor from_onnx = session(load_model(folder / "model.onnx")).run(reals)[0];
    const double step = model.values[model.nodes.back().inputs[0]].quantized.value().per_tensor().scale;
    CHECK(largest_difference(from_onnx, session(model).run(reals)[0]) < 1.01 * step);
  }
}

TEST_CASE("a .tflite file that cannot be read is refused with its reason") {
  const auto reason = [](const char* name) { return refusal_of(load_array(fixtures / "refused.npz", name).bytes()); };
  CHECK(reason("unknown") == "unsupported operators: RFFT2D (node 't1'), custom Mine (node 't2')");
  CHECK(reason("unwritten") == "operator 't2' (ADD): tensor 't1': it is read before it is computed");
  CHECK(reason("short") == "operator 't2' (ADD): tensor 't1': 8 bytes do not fill the shape [1073741824]");
  CHECK(reason("data-shape") == "operator 't2' (RESHAPE): input 1 must be constant");
  CHECK(reason("endless").ends_with("nest deeper than the limit of 32"));
  CHECK(refusal_of(tensor(dtype::uint8, {64}).bytes()) == "it is not a .tflite file");
}

TEST_CASE("a .tflite file that is cut short is refused") {
  const std::span whole = recorded_cases().at("CONV_2D-int8").file.bytes();
  for (std::size_t length = 0; length + 8 < whole.size(); ++length) {
    const std::vector<std::byte> part(whole.begin(), whole.begin() + static_cast<std::ptrdiff_t>(length));
    CHECK(!refusal_of(part).empty());
  }
}

}  // namespace requant::formats_tflite_reading_tests
