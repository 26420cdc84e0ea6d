// Loads a float model, quantizes it and runs it, on the single header and with nothing to link.
// Run it from the project's root.
#include <iostream>
#include <requant/requant_full.hpp>

int main() {
  const requant::graph model = requant::load_model("examples/fashion/model.onnx");
  requant::data_files samples(model, "examples/fashion/calibration.npy");
  const requant::quantize_result result = requant::quantize(model, samples);

  requant::session integer_only(result.model);
  const requant::tensor scores = integer_only.run(samples.sample(0)).front();
  std::cout << result.sqnr_db << " dB, first score " << scores.values<float>()[0] << '\n';
}
