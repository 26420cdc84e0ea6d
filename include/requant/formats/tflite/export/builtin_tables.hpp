// The builtin functions of one number that a Table may stand for, and what they give for each code.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tflite/import/code_functions.hpp>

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

  /// The codes that it gives, where `wanted` are asked for. LOGISTIC and TANH have scales of their own.
  REQUANT_LAZY quantization codes_for(const value& wanted) const {
    if (!is_sigmoid()) return {{map_of(wanted)}, codes_of_type(wanted)};
    if (code == builtin::tanh && wanted.type == dtype::int8) return {{{0x1p-7F}}, qint<8>::codes};
    return probability_codes(wanted.type);
  }

  /// What the reference kernel gives for each code of `x`, from the lowest up. None if it does not take these codes.
  REQUANT_LAZY std::optional<tensor> entries(const value& x, const quantization& y) const {
    if (!x.quantized || x.quantized->codes != y.codes) return std::nullopt;
    const reading::code_function kernel = kernel_for({map_of(x), y.codes}, {y.per_tensor(), y.codes});
    if (!kernel) return std::nullopt;
    shape results;
    for (std::int64_t stored = y.codes.min; stored <= y.codes.max; ++stored) {
      results.push_back(y.codes.clamp(kernel(stored)));
    }
    return converted(vector_tensor(results), y.storage());
  }

 private:
  bool is_sigmoid() const noexcept { return code == builtin::logistic || code == builtin::tanh; }

  REQUANT_LAZY reading::code_function kernel_for(const encoding& x, const encoding& y) const {
    if (code == builtin::leaky_relu) return reading::two_slopes(x, y, alpha);
    if (x.codes == qint<16>::codes && x.map.zero_point == 0 && is_sigmoid()) {
      // Its factor for the input has 15 bits, and no shift to the left.
      return x.map.scale * 4096 * 3 < INT16_MAX ? reading::word_sigmoid(x, y, code == builtin::tanh) : nullptr;
    }
    if (x.codes != qint<8>::codes) return nullptr;
    if (code != builtin::hard_swish)
      return reading::sampled([function = *this](float at) { return function(at); }, x, y);
    return x.map.scale / 128 < y.map.scale ? reading::byte_hard_swish(x, y) : nullptr;
  }
};

}  // namespace requant::detail::tflite::writing
