// Files of statistics, which a model is then quantized from.
#include <array>
#include <cstddef>

#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/calibrate/statistics_format.hpp>
#include <requant/quantize/quantize.hpp>

#include "fuzz/inputs.hpp"
#include "fuzz/seed_models.hpp"

namespace requant::fuzz {

void statistics(input bytes) {
  static constexpr auto methods =
      std::to_array({"headroom", "extrema", "mean", "percentile:99", "mse", "kld", "3std", "aciq-laplace"});
  const std::vector<std::byte> file = resealed(detail::statistics_format, bytes);
  const calibration_statistics gathered = load_statistics({as_file(file)});
  const char* method = methods[gathered.origin.data_checksum % methods.size()];
  quantize(calibrated_model(), gathered, {.calibration = calibrator_called(method)});
}

}  // namespace requant::fuzz
