// Softmax and normalisation of wide numbers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/wide_math.hpp>
#include <requant/kernels/normalisation_shape.hpp>
#include <requant/kernels/table/wide.hpp>

namespace requant {
namespace detail {

/// One item. `bias` may be empty.
REQUANT_LAZY void normalise_wide_groups(const normalisation_shape& geometry, const wide_real* x,
                                        std::span<const wide_real> scale, std::span<const wide_real> bias,
                                        wide_real* y) noexcept {
  for (std::size_t first = 0; first < geometry.channels; first += geometry.group_width()) {
    const auto for_each_member = [&](const auto& action) {
      for (std::size_t position = 0; position < geometry.positions; ++position) {
        for (std::size_t channel = first; channel < first + geometry.group_width(); ++channel) {
          action(position * geometry.channels + channel, channel);
        }
      }
    };
    wide_real sum = 0;
    if (geometry.subtracts_mean) for_each_member([&](std::size_t i, std::size_t) { sum = sum + x[i]; });
    const wide_real mean = sum / geometry.group_size();
    wide_real squares = 0;
    for_each_member([&](std::size_t i, std::size_t) { squares = squares + (x[i] - mean) * (x[i] - mean); });
    const wide_real gain = 1 / math::sqrt(squares / geometry.group_size() + geometry.epsilon);
    for_each_member([&](std::size_t i, std::size_t channel) {
      y[i] = (x[i] - mean) * gain * scale[channel] + (bias.empty() ? 0 : bias[channel]);
    });
  }
}

/// Any number of items. `normalise_row` serves for those that are one row.
REQUANT_LAZY void normalise_wide_items(decltype(wide_kernels::normalise_row) normalise_row,
                                       const normalisation_shape& geometry, std::span<const wide_real> x,
                                       std::span<const wide_real> scale, std::span<const wide_real> bias,
                                       wide_real* y) noexcept {
  for (std::size_t first = 0; first < x.size(); first += geometry.item_size()) {
    if (geometry.is_one_row()) {
      normalise_row(geometry, &x[first], scale.data(), bias.empty() ? nullptr : bias.data(), y + first);
    } else {
      normalise_wide_groups(geometry, &x[first], scale, bias, y + first);
    }
  }
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// One row. `kept` is null, or has a boolean for each score. A row that keeps nothing is uniform.
REQUANT_LAZY void wide_softmax(std::span<const wide_real> x, const bool* kept, bool gives_logarithm,
                               std::span<wide_real> y) noexcept {
  wide_real peak = -wide_real::greatest();
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] = kept == nullptr || kept[i] ? x[i] : -wide_real::greatest();
    peak = std::max(peak, y[i]);
  }
  wide_real sum = 0;
  for (wide_real& score : y) {
    const wide_real term = detail::math::exp(score - peak);
    sum = sum + term;
    score = gives_logarithm ? score - peak : term;
  }
  const wide_real shared = gives_logarithm ? detail::math::log(sum) : 1 / sum;
  for (wide_real& score : y) {
    score = gives_logarithm ? score - shared : score * shared;
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
