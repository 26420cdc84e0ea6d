// Simulating the 8- and 4-bit floating-point formats.
#pragma once

#include <requant/core/small_float.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<round_to_format, Lazy> : detail::pointwise<round_to_format> {
  using signatures = forms<signature<float>>;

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

}  // namespace requant::ops
