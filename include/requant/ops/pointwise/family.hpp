// Functions of one number.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/config.hpp>
#include <requant/core/small_float.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/family.hpp>

namespace requant::ops {

/// y = f(x), where f is the node's one body. The quantized form reads only `entries`, and keeps the body as a record of
/// what they stand for.
struct table {
  static constexpr std::string_view name = "Table";

  shared_tensor entries;
  std::optional<std::int64_t> form;  ///< a `table_form` if the entries are interpolated; else there is one a code

  void fields(auto& visit) {
    visit("entries", entries);
    visit("form", form);
  }
};

/// scale * (the number of `format` nearest to x / scale), saturating. The result is still a float32.
struct round_to_format {
  static constexpr std::string_view name = "RoundToFormat";

  std::string format = "e4m3";  ///< or "e5m2" or "e2m1"
  float scale = 1;

  void fields(auto& visit) {
    visit("format", format);
    visit("scale", scale);
  }

  /// The largest finite number of the format.
  REQUANT_LAZY float largest() const {
    if (format == "e4m3") return static_cast<float>(float8_e4m3::max());
    if (format == "e5m2") return static_cast<float>(float8_e5m2::max());
    detail::require(format == "e2m1", "the format '", format, "' is none of e4m3, e5m2 and e2m1");
    return static_cast<float>(float4_e2m1::max());
  }
};

/// The lowest integer wraps to itself.
struct neg {
  static constexpr std::string_view name = "Neg";
};

struct abs {
  static constexpr std::string_view name = "Abs";
};

struct sign {
  static constexpr std::string_view name = "Sign";
};

/// Ties go to the even neighbour.
struct round {
  static constexpr std::string_view name = "Round";
};

struct reciprocal {
  static constexpr std::string_view name = "Reciprocal";
};

struct ceil {
  static constexpr std::string_view name = "Ceil";
};

struct floor {
  static constexpr std::string_view name = "Floor";
};

struct sqrt {
  static constexpr std::string_view name = "Sqrt";
};

struct exp {
  static constexpr std::string_view name = "Exp";
};

struct log {
  static constexpr std::string_view name = "Log";
};

struct expm1 {
  static constexpr std::string_view name = "Expm1";
};

struct log1p {
  static constexpr std::string_view name = "Log1p";
};

struct erf {
  static constexpr std::string_view name = "Erf";
};

struct sin {
  static constexpr std::string_view name = "Sin";
};

struct cos {
  static constexpr std::string_view name = "Cos";
};

struct tan {
  static constexpr std::string_view name = "Tan";
};

struct asin {
  static constexpr std::string_view name = "Asin";
};

struct acos {
  static constexpr std::string_view name = "Acos";
};

struct atan {
  static constexpr std::string_view name = "Atan";
};

struct sinh {
  static constexpr std::string_view name = "Sinh";
};

struct cosh {
  static constexpr std::string_view name = "Cosh";
};

struct tanh {
  static constexpr std::string_view name = "Tanh";
};

struct asinh {
  static constexpr std::string_view name = "Asinh";
};

struct acosh {
  static constexpr std::string_view name = "Acosh";
};

struct atanh {
  static constexpr std::string_view name = "Atanh";
};

struct relu {
  static constexpr std::string_view name = "Relu";
};

struct leaky_relu {
  static constexpr std::string_view name = "LeakyRelu";

  float alpha = 0.01F;

  void fields(auto& visit) { visit("alpha", alpha); }
};

struct thresholded_relu {
  static constexpr std::string_view name = "ThresholdedRelu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }
};

struct elu {
  static constexpr std::string_view name = "Elu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }
};

struct celu {
  static constexpr std::string_view name = "Celu";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }
};

struct selu {
  static constexpr std::string_view name = "Selu";

  float alpha = 1.67326319F;
  float gamma = 1.05070102F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("gamma", gamma);
  }
};

struct sigmoid {
  static constexpr std::string_view name = "Sigmoid";
};

/// x * sigmoid(alpha * x), also known as SiLU.
struct swish {
  static constexpr std::string_view name = "Swish";

  float alpha = 1;

  void fields(auto& visit) { visit("alpha", alpha); }
};

struct hard_sigmoid {
  static constexpr std::string_view name = "HardSigmoid";

  float alpha = 0.2F;
  float beta = 0.5F;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("beta", beta);
  }
};

struct hard_swish {
  static constexpr std::string_view name = "HardSwish";
};

/// log(1 + exp(x)), arranged so that the exponential cannot overflow.
struct softplus {
  static constexpr std::string_view name = "Softplus";
};

struct softsign {
  static constexpr std::string_view name = "Softsign";
};

struct mish {
  static constexpr std::string_view name = "Mish";
};

struct shrink {
  static constexpr std::string_view name = "Shrink";

  float lambd = 0.5F;
  float bias = 0;

  void fields(auto& visit) {
    visit("lambd", lambd);
    visit("bias", bias);
  }
};

/// x * P(X <= x) for a standard normal X, or its approximation through tanh.
struct gelu {
  static constexpr std::string_view name = "Gelu";

  std::string approximate = "none";

  void fields(auto& visit) { visit("approximate", approximate); }
};

/// min(max(x, min), max): where the bounds cross, the upper one wins.
struct clip {
  static constexpr std::string_view name = "Clip";

  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
  }
};

using pointwise_family =
    family<table, round_to_format, neg, abs, sign, round, reciprocal, ceil, floor, sqrt, exp, log, expm1, log1p, erf,
           sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, relu, leaky_relu, thresholded_relu,
           elu, celu, selu, sigmoid, swish, hard_sigmoid, hard_swish, softplus, softsign, mish, shrink, gelu, clip>;

}  // namespace requant::ops
