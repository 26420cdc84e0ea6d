// A model as C++ source: no interpreter, no heap and no exception. The build first runs
//   requant quantize fashion/model.onnx --calib fashion/calibration.npy -o fashion.hpp
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>

#include "fashion.hpp"

int main() {
  // Two upright bars that meet at the top.
  std::array<fashion_model::input_0::element, fashion_model::input_0::size> image{};
  for (std::size_t row = 0; row < 28; ++row) {
    std::fill_n(&image[row * 28 + 9], 10, 200);
    if (row > 8) std::fill_n(&image[row * 28 + 13], 2, 0);
  }

  std::array<float, fashion_model::output_0::size> scores{};
  fashion_model::run(image, scores);
  std::printf("class %td\n", std::ranges::max_element(scores) - scores.begin());  // 1 is trousers
}
