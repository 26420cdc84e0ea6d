// What the builtin functions of one number give for each int8 code.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail::tflite::writing {

struct builtin_function {
  builtin code{};
  float alpha = 0;  ///< of LEAKY_RELU

  REQUANT_LAZY float operator()(float x) const {
    switch (code) {
      case builtin::logistic: return 1 / (1 + std::exp(-x));
      case builtin::tanh: return std::tanh(x);
      case builtin::hard_swish: return x * std::clamp(x + 3, 0.0F, 6.0F) / 6;
      case builtin::leaky_relu: return x < 0 ? alpha * x : x;
      case builtin::elu: return x < 0 ? std::expm1(x) : x;
      case builtin::gelu: return 0.5F * x * std::erfc(x * -std::sqrt(0.5F));
      default: return std::exp(x);
    }
  }

  /// The codes that it gives, if it has no choice.
  REQUANT_LAZY std::optional<quantization> fixed_codes() const {
    if (code == builtin::logistic) return probability_codes(dtype::int8);
    return code == builtin::tanh ? std::optional(quantization{{{0x1p-7F}}, qint<8>::codes}) : std::nullopt;
  }

  REQUANT_LAZY std::optional<tensor> entries(affine x, affine y) const {
    if (fixed_codes() && fixed_codes()->per_tensor() != y) return std::nullopt;
    if (code == builtin::hard_swish && x.scale / 128 >= y.scale) return std::nullopt;
    tensor all(dtype::int8, {256});
    for (int q = -128; q < 128; ++q) {
      all.values<std::int8_t>()[static_cast<std::size_t>(q + 128)] = saturate<qint<8>>(steps(q - x.zero_point, x, y) + y.zero_point);
    }
    return all;
  }

 private:
  REQUANT_LAZY std::int64_t steps(int q, affine x, affine y) const {
    using A = arithmetic::tflite;
    if (code == builtin::leaky_relu) return A::rescale(q, A::from_ratio(q < 0 ? x.scale * alpha / y.scale : x.scale / y.scale));
    return std::lround(std::clamp((*this)(x.scale * static_cast<float>(q)) * (1 / y.scale), -1e3F, 1e3F));
  }
};

}  // namespace requant::detail::tflite::writing
