// From the attributes of detectors to the settings of their kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <requant/kernels/detection/selection.hpp>
#include <requant/ops/detection/detector.hpp>

namespace requant::detail {

template <class Real>
box_decoder<Real> box_decoder_of(const std::vector<float>& variances, std::optional<float> max_log_scale = {}) {
  box_decoder<Real> decoder{.max_log_scale = real_from<Real>(max_log_scale.value_or(HUGE_VALF))};
  require(variances.size() == decoder.variances.size(), "attribute 'variances' needs 4 numbers");
  for (std::size_t i = 0; i < variances.size(); ++i) {
    require(std::abs(variances[i]) <= 1024, "attribute 'variances' cannot hold ", variances[i]);
    decoder.variances[i] = real_from<Real>(variances[i]);
  }
  return decoder;
}

/// A `sigma` of 0 makes it hard.
template <class Real>
suppressor<Real> suppressor_of(float most_overlap, float sigma, float score_to_beat) {
  return {.most_overlap = real_from<Real>(most_overlap + 0x1p-24),  // 7 / 10 is not past the float nearest to 0.7
          .decay = real_from<Real>(sigma > 0 ? -0.5 / sigma : 0),
          .score_to_beat = real_from<Real>(score_to_beat),
          .is_soft = sigma > 0};
}

template <class Real>
std::array<Real, 2> real_pair(float first, float second) {
  return {real_from<Real>(first), real_from<Real>(second)};
}

/// Refuses an attribute `image_size` that is not a height and a width.
REQUANT_LAZY void check_image_size(const std::vector<float>& image_size) {
  const auto is_extent = [](float extent) { return extent > 0 && extent <= static_cast<float>(farthest_pixel); };
  require(image_size.size() == 2 && std::ranges::all_of(image_size, is_extent), "attribute 'image_size' cannot be ",
          image_size);
}

}  // namespace requant::detail
