// Simulating the 8- and 4-bit floating-point formats.
#pragma once

#include <string>
#include <string_view>

#include <requant/core/small_float.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops::inline REQUANT_TARGET {

/// scale * (the number of `format` nearest to x / scale), saturating. The result is still a float32.
struct round_to_format : detail::pointwise<round_to_format> {
  static constexpr std::string_view name = "RoundToFormat";

  std::string format = "e4m3";  ///< or "e5m2" or "e2m1"
  float scale = 1;

  void fields(auto& visit) {
    visit("format", format);
    visit("scale", scale);
  }

  /// The largest finite number of the format.
  float largest() const {
    if (format == "e4m3") return static_cast<float>(float8_e4m3::max());
    if (format == "e5m2") return static_cast<float>(float8_e5m2::max());
    detail::require(format == "e2m1", "the format '", format, "' is none of e4m3, e5m2 and e2m1");
    return static_cast<float>(float4_e2m1::max());
  }

  void infer(shape_context& context) const {
    detail::require(scale * largest() > 0, "the scale is not positive");
    pointwise::infer(context);
  }

  template <class T>
  T operator()(T x) const {
    if (format == "e4m3") return through<float8_e4m3>(x);
    return format == "e5m2" ? through<float8_e5m2>(x) : through<float4_e2m1>(x);
  }

 private:
  template <class Format, class T>
  T through(T x) const {
    const T limit = static_cast<float>(Format::max());
    return static_cast<float>(Format(std::clamp<T>(x / scale, -limit, limit))) * scale;
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET
