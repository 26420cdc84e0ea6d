// The matrices of signal processing. They follow from sizes alone, so they are made when a graph is planned.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/planned_only.hpp>
#include <requant/ops/signal/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<dft_matrix, Lazy> : dft_matrix, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const shape signal = context.integers(0);
    detail::require(signal.size() == 2 && (signal[1] == 1 || signal[1] == 2), "a signal's last axis must be 1 or 2");
    detail::element_count(signal);
    const std::int64_t implied = gives_reals() ? 2 * (signal[0] - 1) : signal[0];
    const std::int64_t length = context.has_input(1) ? detail::single_number<std::int64_t>(context, 1) : implied;
    detail::require(length > 0, "the length of a transform must be positive");
    context.set_constant(0, matrix(signal[0], signal[1], length));
  }

 private:
  bool gives_reals() const noexcept { return inverse && onesided; }

  tensor matrix(std::int64_t samples, std::int64_t parts, std::int64_t length) const {
    const std::int64_t half = length / 2 + 1;
    const std::int64_t results = onesided && !inverse ? half : length;
    const std::int64_t result_parts = gives_reals() ? 1 : 2;
    tensor all(dtype::float32, {samples, parts, results, result_parts});
    auto entry = all.values<float>().begin();
    for (std::int64_t sample = 0; sample < std::min(samples, gives_reals() ? half : length); ++sample) {
      const bool is_mirrored = gives_reals() && sample > 0 && 2 * sample < length;  // it stands for its conjugate too
      const double gain = (is_mirrored ? 2 : 1) / (inverse ? static_cast<double>(length) : 1);
      for (std::int64_t part = 0; part < parts; ++part) {
        for (std::int64_t result = 0; result < results; ++result) {
          // An imaginary part is a quarter of a turn ahead.
          const double turns = static_cast<double>(sample * result % length) / static_cast<double>(length);
          const double angle = 2 * std::numbers::pi * ((inverse ? turns : -turns) + static_cast<double>(part) / 4);
          *entry++ = static_cast<float>(gain * std::cos(angle));
          if (!gives_reals()) *entry++ = static_cast<float>(gain * std::sin(angle));
        }
      }
    }
    return detail::reshaped(std::move(all), {samples * parts, results * result_parts});
  }
};

template <class Lazy>
struct definition<mel_weight_matrix, Lazy> : mel_weight_matrix, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const auto bands = detail::single_number<std::int64_t>(context, 0);
    const auto length = detail::single_number<std::int64_t>(context, 1);
    tensor weights(dtype::float32, {length / 2 + 1, bands});
    const double bins_per_hertz = (static_cast<double>(length) + 1) / detail::single_number<double>(context, 2);
    const double low = std::log1p(detail::single_number<double>(context, 3) / corner_hertz);
    const double high = std::log1p(detail::single_number<double>(context, 4) / corner_hertz);
    const auto corner = [&](std::int64_t index) {
      const double pitch = low + (high - low) * static_cast<double>(index) / static_cast<double>(bands + 2);
      const double bin = std::floor(corner_hertz * std::expm1(pitch) * bins_per_hertz);
      detail::require(low <= high && 0 <= bin && bin < static_cast<double>(weights.extents()[0]),
                      "the frequencies must rise from 0 to half the sample rate");
      return static_cast<std::int64_t>(bin);
    };
    for (std::int64_t band = 0; band < bands; ++band) {
      const std::int64_t peak = corner(band + 1);
      const auto weight = [&](std::int64_t bin) -> float& { return weights.values<float>()[bin * bands + band]; };
      for (const std::int64_t foot : {corner(band), corner(band + 2)}) {
        for (std::int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
          weight(bin) = static_cast<float>(bin - foot) / static_cast<float>(peak - foot);
        }
      }
      weight(peak) = 1;
    }
    context.set_constant(0, std::move(weights));
  }

 private:
  static constexpr double corner_hertz = 700;  ///< mels are proportional to log(1 + hertz / this)
};

}  // namespace requant::ops
