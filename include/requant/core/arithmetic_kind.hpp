#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace requant {

/// Names, at run time, one of the policy types of `quant/arithmetic.hpp`. The numbers are part of the `.rq` format.
enum class arithmetic_kind : std::uint8_t {
  exact = 0,
  tflite = 1,
  onnx = 2,
  tosa = 3,
  tosa_double_round = 4,
  tosa_16 = 5,
  compass = 6,
  ethos_u = 7,
  ethos_u_natural = 8,
  ethos_u_truncate = 9,
  akida = 10,
};

namespace detail {

inline constexpr auto arithmetic_names =
    std::to_array<std::string_view>({"exact", "tflite", "onnx", "tosa", "tosa-double-round", "tosa-16", "compass",
                                     "ethos-u", "ethos-u-natural", "ethos-u-truncate", "akida"});

}  // namespace detail

constexpr std::string_view to_string(arithmetic_kind kind) noexcept {
  return detail::arithmetic_names[static_cast<std::size_t>(kind)];
}

}  // namespace requant
