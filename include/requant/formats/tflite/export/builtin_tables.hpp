// The builtin functions of one number that a Table may stand for, and what they give for each code.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <ranges>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tflite/import/code_functions.hpp>

namespace requant::detail::tflite::writing {

struct builtin_function {
  builtin code{};
  float alpha = 0;            ///< of LEAKY_RELU
  bool approximates = false;  ///< GELU, by a tanh

  REQUANT_LAZY float operator()(float x) const {
    switch (code) {
      case builtin::logistic: return 1 / (1 + std::exp(-x));
      case builtin::tanh: return std::tanh(x);
      case builtin::hard_swish: return x * std::clamp(x + 3, 0.0F, 6.0F) / 6;
      case builtin::leaky_relu: return x < 0 ? alpha * x : x;
      case builtin::elu: return x < 0 ? std::expm1(x) : x;
      case builtin::gelu: return approximates ? reading::gelu_by_tanh(x) : reading::gelu_by_erfc(x);
      case builtin::abs: return std::abs(x);
      case builtin::log: return std::log(x);
      case builtin::rsqrt: return 1 / std::sqrt(x);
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
    const reading::code_function kernel = kernel_for(x, y);
    if (!kernel) return std::nullopt;
    shape results;
    for (std::int64_t stored = y.codes.min; stored <= y.codes.max; ++stored) {
      results.push_back(y.codes.clamp(kernel(stored)));
    }
    return converted(vector_tensor(results), y.storage());
  }

  /// Whether those are `wanted`.
  REQUANT_LAZY bool gives(const tensor& wanted, const value& x, const quantization& y) const {
    const reading::code_function kernel = kernel_for(x, y);
    const auto agrees = [&](std::int64_t entry, std::int64_t stored) { return entry == y.codes.clamp(kernel(stored)); };
    return kernel &&
           std::ranges::equal(to_vector<std::int64_t>(wanted), std::views::iota(y.codes.min, y.codes.max + 1), agrees);
  }

 private:
  REQUANT_LAZY reading::code_function kernel_for(const value& x, const quantization& y) const {
    if (!x.quantized || x.quantized->codes != y.codes) return nullptr;
    return kernel_between({map_of(x), y.codes}, {y.per_tensor(), y.codes});
  }

  bool is_sigmoid() const noexcept { return code == builtin::logistic || code == builtin::tanh; }

  REQUANT_LAZY reading::code_function kernel_between(const encoding& x, const encoding& y) const {
    if (code == builtin::leaky_relu) return reading::two_slopes(x, y, alpha);
    if (code == builtin::abs) return reading::two_slopes(x, y, -1);
    const bool has_words = x.codes == qint<16>::codes && x.map.zero_point == 0 && y.map.zero_point == 0;
    if (has_words && code == builtin::rsqrt) return reading::sampled_rsqrt(x, y);
    if (has_words && code == builtin::exp) return reading::sampled(*this, x, y);
    if (has_words && is_sigmoid()) {
      // Its factor for the input has 15 bits, and no shift to the left.
      return x.map.scale * 4096 * 3 < INT16_MAX ? reading::word_sigmoid(x, y, code == builtin::tanh) : nullptr;
    }
    if (x.codes != qint<8>::codes) return nullptr;
    if (code == builtin::log) return reading::sampled_log(x, y);
    if (code == builtin::rsqrt) return x.map.zero_point == INT8_MIN ? reading::newton_rsqrt(x, y) : nullptr;
    if (code != builtin::hard_swish) return reading::sampled(*this, x, y);
    return x.map.scale / 128 < y.map.scale ? reading::byte_hard_swish(x, y) : nullptr;
  }
};

}  // namespace requant::detail::tflite::writing
