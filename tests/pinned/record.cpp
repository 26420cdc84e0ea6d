// Writes tests/pinned/runs.npz: quantized models, each with a sample and the results that this build gives for it.
// Run it from the project's root, with the file to write. Calibration follows the CPU's float arithmetic, so the
// quantized models are stored too, and not made again by the tests.
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/layers.hpp>
#include <requant/data/numpy.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/rq.hpp>

#include "generated/networks.hpp"
#include "pinned/networks.hpp"
#include "support/recorded_run.hpp"

namespace {

using namespace requant;

class recorder {
 public:
  void add(const std::string& name, const graph& model, const std::vector<tensor>& inputs,
           const quantize_options& options) {
    sample_list samples({inputs});
    const graph quantized = quantize(model, samples, options).model;
    const std::vector<tensor> results = session(quantized, {.instruction_set = isa::scalar}).run(inputs);
    const std::vector<std::byte> bytes = to_rq(test::recorded_run::stored(quantized, inputs, results));

    names_.push_back(detail::text(name, "-", options.scheme, "-", to_string(options.arithmetic)));
    files_.emplace_back(dtype::uint8, shape{std::ssize(bytes)});
    std::ranges::copy(bytes, files_.back().bytes().begin());
  }

  void save(const std::filesystem::path& path) const {
    array_writer archive(path, names_, 1);
    archive.append(files_);
    archive.commit();
  }

 private:
  std::vector<std::string> names_;
  std::vector<tensor> files_;
};

std::vector<tensor> sample_for(const graph& model) { return {test::network().noise(declared_shapes(model).front())}; }

void add_widths(recorder& runs) {
  const std::map<std::string, graph> networks{{"convolutions", test::convolutions()},
                                              {"attention", test::attention()},
                                              {"movement", test::movement()},
                                              {"stream", test::stream()},
                                              {"recurrent", test::recurrent_cells()},
                                              {"reductions", test::reductions()},
                                              {"comparisons", test::comparisons_and_quotients()},
                                              {"functions", test::functions()},
                                              {"resizing", test::resizing()}};
  for (const auto& [name, model] : networks) {
    for (const char* scheme : {"w8a8", "w4a4", "w2a8", "w8a16", "w16a16"}) {
      runs.add(name, model, sample_for(model), {.scheme = scheme});
    }
  }
  runs.add("attention", test::attention(), sample_for(test::attention()), {.scheme = "w4b8a8"});
}

void add_arithmetics(recorder& runs) {
  using enum arithmetic_kind;
  const graph model = test::convolutions();
  for (const arithmetic_kind arithmetic :
       {tflite, onnx, tosa, tosa_double_round, tosa_16, compass, ethos_u, ethos_u_natural, ethos_u_truncate, akida}) {
    runs.add("convolutions", model, sample_for(model),
             with_compass_layers({.scheme = "w8a8", .arithmetic = arithmetic}));
  }
}

void add_imported_operators(recorder& runs) {
  const std::filesystem::directory_iterator listing("tests/formats/onnx/fixtures/operators");
  for (const std::filesystem::path& path : std::set<std::filesystem::path>(begin(listing), end(listing))) {
    const test::recorded_run imported(read_onnx(path));
    for (const char* scheme : {"w8a8", "w16a12"}) {
      runs.add(path.stem().string(), imported.model, imported.inputs, {.scheme = scheme});
    }
  }
}

}  // namespace

int main(int count, char** words) try {
  detail::require(count == 2, "usage: test-pinned-record FILE.npz");
  recorder runs;
  add_widths(runs);
  add_arithmetics(runs);
  add_imported_operators(runs);
  runs.save(words[1]);
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
