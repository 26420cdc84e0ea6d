// The operators of models that another tool has quantized.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <requant/core/dtype.hpp>
#include <requant/graph/family.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// The base of the operators whose inputs are x, scale and zero point?.
struct linear_quantization {
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
  std::optional<std::int64_t> bits;  ///< of the codes, if fewer than their storage has

  void fields(auto& visit) {
    visit("axis", axis);
    visit("block_size", block_size);
    visit("bits", bits);
  }
};

}  // namespace detail

namespace ops {

/// The codes have the zero point's type, or else the dtype numbered `to`.
struct quantize_linear : detail::linear_quantization {
  static constexpr std::string_view name = "QuantizeLinear";

  std::int64_t to = static_cast<std::int64_t>(dtype::uint8);

  void fields(auto& visit) {
    linear_quantization::fields(visit);
    visit("to", to);
  }
};

/// (x - zero_point) * scale
struct dequantize_linear : detail::linear_quantization {
  static constexpr std::string_view name = "DequantizeLinear";
};

/// Gives uint8 codes that span the input's own range and zero, then their scale and their zero point.
struct dynamic_quantize_linear {
  static constexpr std::string_view name = "DynamicQuantizeLinear";
};

/// x[N, spatial..., C] * w[O, k..., C / group], both int32 with their zero points taken off. Sums wrap.
struct conv_integer : detail::window_attributes {
  static constexpr std::string_view name = "ConvInteger";

  std::int64_t group = 1;

  void fields(auto& visit) {
    window_attributes::fields(visit);
    visit("group", group);
  }
};

using qdq_family = family<quantize_linear, dequantize_linear, dynamic_quantize_linear, conv_integer>;

}  // namespace ops
}  // namespace requant
