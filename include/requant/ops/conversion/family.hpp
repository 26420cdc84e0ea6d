// Changes of type, and the way into and out of integer codes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/graph/family.hpp>

namespace requant::ops {

/// The same bytes. Between quantized values it may give them another scale, which multiplies them for free.
struct identity {
  static constexpr std::string_view name = "Identity";
};

/// To the dtype numbered `to`. Reals are truncated and saturated; integers wrap.
struct cast {
  static constexpr std::string_view name = "Cast";

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }
};

/// Floats or wide numbers to codes: clamp(round(x / scale) + zero_point), ties to even. Plain integers go by way of a
/// multiplier.
struct quantize {
  static constexpr std::string_view name = "Quantize";

  /// The least and the greatest number that calibration saw, if the codes do not reach them. It changes no result.
  std::vector<float> calibrated_range;

  void fields(auto& visit) { visit("calibrated_range", calibrated_range); }
};

/// Codes to floats or wide numbers, of the dtype numbered `to`: (code - zero_point) * scale.
struct dequantize {
  static constexpr std::string_view name = "Dequantize";

  std::int64_t to = 0;

  void fields(auto& visit) { visit("to", to); }
};

/// Codes to codes of another scale, zero point or width.
struct requantize {
  static constexpr std::string_view name = "Requantize";
};

using conversion_family = family<identity, cast, quantize, dequantize, requantize>;

}  // namespace requant::ops
