// Activation functions.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <string_view>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops::inline REQUANT_TARGET {

struct relu : detail::pointwise<relu> {
  static constexpr std::string_view name = "Relu";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? 0 : x;
  }
};

struct leaky_relu : detail::pointwise<leaky_relu> {
  static constexpr std::string_view name = "LeakyRelu";

  float alpha = 0.01F;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * x : x;
  }
};

struct thresholded_relu : detail::pointwise<thresholded_relu> {
  static constexpr std::string_view name = "ThresholdedRelu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x > alpha ? x : 0;
  }
};

struct elu : detail::pointwise<elu> {
  static constexpr std::string_view name = "Elu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * std::expm1(x) : x;
  }
};

struct celu : detail::pointwise<celu> {
  static constexpr std::string_view name = "Celu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * std::expm1(x / alpha) : x;
  }
};

struct selu : detail::pointwise<selu> {
  static constexpr std::string_view name = "Selu";

  float alpha = 1.67326319F;
  float gamma = 1.05070102F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("gamma", gamma);
  }

  template <class T>
  T operator()(T x) const {
    return gamma * (x < 0 ? alpha * std::expm1(x) : x);
  }
};

struct sigmoid : detail::pointwise<sigmoid> {
  static constexpr std::string_view name = "Sigmoid";
  template <class T>
  T operator()(T x) const {
    return 1 / (1 + std::exp(-x));
  }
};

/// x * sigmoid(alpha * x), also known as SiLU.
struct swish : detail::pointwise<swish> {
  static constexpr std::string_view name = "Swish";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }

  template <class T>
  T operator()(T x) const {
    return x * sigmoid{}(alpha * x);
  }
};

struct hard_sigmoid : detail::pointwise<hard_sigmoid> {
  static constexpr std::string_view name = "HardSigmoid";

  float alpha = 0.2F;
  float beta = 0.5F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("beta", beta);
  }

  template <class T>
  T operator()(T x) const {
    return std::clamp<T>(alpha * x + beta, 0, 1);
  }
};

struct hard_swish : detail::pointwise<hard_swish> {
  static constexpr std::string_view name = "HardSwish";
  template <class T>
  T operator()(T x) const {
    return x * std::clamp<T>(x / 6 + T{0.5}, 0, 1);
  }
};

/// log(1 + exp(x)), arranged so that the exponential cannot overflow.
struct softplus : detail::pointwise<softplus> {
  static constexpr std::string_view name = "Softplus";
  template <class T>
  T operator()(T x) const {
    return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
  }
};

struct softsign : detail::pointwise<softsign> {
  static constexpr std::string_view name = "Softsign";
  template <class T>
  T operator()(T x) const {
    return x / (1 + std::abs(x));
  }
};

struct mish : detail::pointwise<mish> {
  static constexpr std::string_view name = "Mish";
  template <class T>
  T operator()(T x) const {
    return x * std::tanh(softplus{}(x));
  }
};

struct shrink : detail::pointwise<shrink> {
  static constexpr std::string_view name = "Shrink";

  float lambd = 0.5F;
  float bias = 0;

  void fields(auto& visit) {
    visit("lambd", lambd);
    visit("bias", bias);
  }

  template <class T>
  T operator()(T x) const {
    if (x < -lambd) return x + bias;
    return x > lambd ? x - bias : 0;
  }
};

/// x * P(X <= x) for a standard normal X, or its approximation through tanh.
struct gelu : detail::pointwise<gelu> {
  static constexpr std::string_view name = "Gelu";

  std::string approximate = "none";

  void fields(auto& visit) { visit("approximate", approximate); }

  void infer(shape_context& context) const {
    detail::require_one_of("approximate", approximate, {"none", "tanh"});
    pointwise::infer(context);
  }

  template <class T>
  T operator()(T x) const {
    constexpr T root_2 = std::numbers::sqrt2_v<T>;
    if (approximate != "tanh") return x / 2 * (1 + std::erf(x / root_2));
    const T cubic = x + static_cast<T>(0.044715) * x * x * x;
    return x / 2 * (1 + std::tanh(root_2 * std::numbers::inv_sqrtpi_v<T> * cubic));
  }
};

/// min(max(x, min), max): where the bounds cross, the upper one wins.
struct clip : detail::pointwise<clip> {
  static constexpr std::string_view name = "Clip";
  using signatures = detail::float_and_integer_forms;

  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }

  template <class T>
  T operator()(T x) const {
    if (static_cast<double>(x) < min) x = detail::convert_element<T>(min);
    return static_cast<double>(x) > max ? detail::convert_element<T>(max) : x;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET
