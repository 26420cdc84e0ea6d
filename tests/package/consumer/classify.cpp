// Quantizes the model in examples/fashion, and prints how many of the first test images it then classifies rightly.
// It names its operators and its headers, which compiles several times faster than taking all of them.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/data/data_files.hpp>
#include <requant/data/numpy.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/register.hpp>
#include <requant/runtime/session.hpp>

int main(int count, char** words) {
  namespace ops = requant::ops;
  using needed =
      requant::family<ops::identity, ops::cast, ops::transpose, ops::reshape, ops::conv, ops::relu, ops::max_pool,
                      ops::matmul, ops::add, ops::mul, ops::div, ops::linear, ops::quantize, ops::dequantize>;
  requant::registry operators;
  requant::register_family(operators, needed{});

  const std::filesystem::path folder = count > 1 ? words[1] : ".";
  const requant::graph model = requant::read_onnx(folder / "model.onnx", operators);
  requant::data_files all_samples(model, folder / "calibration.npy");
  std::vector<std::vector<requant::tensor>> few(16);  // this is built without optimisation
  for (std::size_t i = 0; i < few.size(); ++i) {
    few[i] = all_samples.sample(i);
  }
  requant::sample_list calibration(few);
  const requant::graph quantized = requant::quantize(model, calibration, {}, operators).model;

  constexpr std::size_t tried = 50;
  requant::session integer_only(quantized, {}, operators);
  requant::data_files images(model, folder / "data.npy");
  const requant::tensor labels = requant::load_array(folder / "labels.npy");
  std::size_t right = 0;
  for (std::size_t i = 0; i < tried; ++i) {
    const requant::tensor output = integer_only.run(images.sample(i)).front();
    const auto scores = output.values<float>();
    if (std::ranges::max_element(scores) - scores.begin() == labels.values<std::uint8_t>()[i]) ++right;
  }
  std::cout << right << " of " << tried << " right, " << requant::float_nodes(quantized).size() << " float nodes\n";
}
