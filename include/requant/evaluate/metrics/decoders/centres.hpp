// Decoders of detectors that mark the centres of objects in a heat map.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/detections.hpp>
#include <requant/evaluate/metrics/feature_map.hpp>

namespace requant::detail::detection {

/// The first three outputs: a heat map with a channel for each class, and two numbers each of size and of offset.
struct centre_maps {
  REQUANT_LAZY static centre_maps of(std::span<const tensor> outputs, channel_axis axis) {
    require(outputs.size() >= 3, "the model must have three outputs, heat maps, sizes and offsets, not ",
            outputs.size());
    centre_maps maps{feature_map(outputs[0], axis), feature_map(outputs[1], axis), feature_map(outputs[2], axis)};
    const auto fits = [&](const feature_map& pairs) {
      return pairs.channels() == 2 && pairs.cells() == maps.heat.cells();
    };
    require(fits(maps.sizes) && fits(maps.offsets), "the outputs ", outputs[0].extents(), ", ", outputs[1].extents(),
            " and ", outputs[2].extents(), " are not heat maps, sizes and offsets");
    return maps;
  }

  feature_map heat;
  feature_map sizes;
  feature_map offsets;
};

/// Whether none of the eight cells around `cell` is hotter.
REQUANT_LAZY bool is_peak(const feature_map& heat, std::size_t cell, std::size_t channel) {
  for (int neighbour = 0; neighbour < 9; ++neighbour) {
    const int row = neighbour / 3;
    const double x = heat.x_of(cell) + neighbour % 3 - 1;
    const double y = heat.y_of(cell) + row - 1;
    if (x < 0 || y < 0 || x >= heat.width() || y >= heat.height()) continue;
    if (heat.at(static_cast<std::size_t>(y * heat.width() + x))[channel] > heat.at(cell)[channel]) return false;
  }
  return true;
}

/// CenterNet: sizes and offsets are (x, y), in cells. A cell stands for the best class that peaks there. It gives
/// fractions of the picture.
struct centernet_decoder {
  channel_axis axis;

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    const auto [heat, sizes, offsets] = centre_maps::of(outputs, axis);
    std::vector<find> finds;
    for (std::size_t cell = 0; cell < heat.cells(); ++cell) {
      find best{box::around((heat.x_of(cell) + offsets.at(cell)[0]) / heat.width(),
                            (heat.y_of(cell) + offsets.at(cell)[1]) / heat.height(), sizes.at(cell)[0] / heat.width(),
                            sizes.at(cell)[1] / heat.height()),
                least_score};
      for (std::size_t channel = 0; channel < heat.channels(); ++channel) {
        if (!(heat.at(cell)[channel] > best.score) || !is_peak(heat, cell, channel)) continue;
        best.score = heat.at(cell)[channel];
        best.category = static_cast<std::int64_t>(channel);
      }
      if (best.score > least_score) finds.push_back(best);
    }
    return finds;
  }
};

/// CenterFace: a cell is four pixels, sizes are logarithms, and both they and the offsets are (y, x). A box that starts
/// outside the picture is moved into it.
struct centerface_decoder {
  channel_axis axis;

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    constexpr double stride = 4;
    const auto [heat, sizes, offsets] = centre_maps::of(outputs, axis);
    std::vector<find> finds;
    for (std::size_t cell = 0; cell < heat.cells(); ++cell) {
      if (!(heat.at(cell)[0] > least_score)) continue;
      const double width = stride * std::exp(sizes.at(cell)[1]);
      const double height = stride * std::exp(sizes.at(cell)[0]);
      const double left = std::max(stride * (heat.x_of(cell) + offsets.at(cell)[1] + 0.5) - width / 2, 0.0);
      const double top = std::max(stride * (heat.y_of(cell) + offsets.at(cell)[0] + 0.5) - height / 2, 0.0);
      finds.push_back({{left, top, left + width, top + height}, heat.at(cell)[0]});
    }
    return clipped(finds, {0, 0, stride * heat.width(), stride * heat.height()});
  }
};

}  // namespace requant::detail::detection
