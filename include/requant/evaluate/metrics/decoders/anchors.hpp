// Decoders of detectors whose outputs move and stretch fixed boxes, the anchors.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/detections.hpp>
#include <requant/evaluate/metrics/feature_map.hpp>

namespace requant::detail::detection {

/// Two outputs: offsets [anchors, 4] and scores [anchors, classes], class 0 being the background. An anchor is
/// (x, y, width, height); centre = anchor + 0.1 * offset * its size, and size = its size * exp(0.2 * offset).
class ssd_decoder {
 public:
  REQUANT_LAZY explicit ssd_decoder(const tensor& anchors) : anchors_(anchors, "the array of anchors") {
    require(anchors_.columns() == 4, "the anchors, ", anchors.extents(), ", are not rows of x, y, width and height");
  }

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    require(outputs.size() == 2, "SSD has two outputs, offsets and scores, not ", outputs.size());
    row_matrix offsets(outputs[0], "the first output");
    row_matrix scores(outputs[1], "the second output");
    if (offsets.columns() != 4) std::swap(offsets, scores);
    require(offsets.columns() == 4 && offsets.rows() == anchors_.rows() && scores.rows() == anchors_.rows(),
            "the outputs ", outputs[0].extents(), " and ", outputs[1].extents(), " do not fit ", anchors_.rows(),
            " anchors");
    std::vector<find> finds;
    for (std::size_t i = 0; i < anchors_.rows(); ++i) {
      for (std::size_t category = 1; category < scores.columns(); ++category) {
        const double score = scores.row(i)[category];
        if (score > least_score) {
          finds.push_back({moved(anchors_.row(i), offsets.row(i)), score, static_cast<std::int64_t>(category)});
        }
      }
    }
    return finds;
  }

 private:
  REQUANT_LAZY static box moved(std::span<const double> anchor, std::span<const double> offset) {
    return box::around(anchor[0] + 0.1 * offset[0] * anchor[2], anchor[1] + 0.1 * offset[1] * anchor[3],
                       anchor[2] * std::exp(0.2 * offset[2]), anchor[3] * std::exp(0.2 * offset[3]));
  }

  row_matrix anchors_;
};

/// Square anchors of one size on a grid. A cell has one at its centre or, if `density` is above 1, that many along each
/// axis from its corner on.
struct square_anchors {
  double size;
  int density = 1;
};

struct anchor_grid {
  int stride;
  std::vector<square_anchors> kinds;
};

/// Rows of (x, y, width, height) in pixels: grid after grid, and cell after cell.
REQUANT_LAZY tensor anchors_on(const std::vector<anchor_grid>& grids, int height, int width) {
  std::vector<double> rows;
  const auto add_cell = [&](const anchor_grid& grid, int left, int top) {
    for (const auto [size, density] : grid.kinds) {
      const auto offset = [&, steps = density](int step) {
        return grid.stride * (steps == 1 ? 0.5 : 1.0 * step / steps);
      };
      for (int i = 0; i < density * density; ++i) {
        rows.insert(rows.end(), {left + offset(i % density), top + offset(i / density), size, size});
      }
    }
  };
  for (const anchor_grid& grid : grids) {
    for (int top = 0; top < height; top += grid.stride) {
      for (int left = 0; left < width; left += grid.stride) {
        add_cell(grid, left, top);
      }
    }
  }
  return {shape{std::ssize(rows) / 4, 4}, rows};
}

/// An SSD whose one class, 0, is the face. An output of landmarks, ten numbers for each anchor, is passed over.
REQUANT_LAZY decoder face_decoder(const tensor& anchors) {
  return [ssd = ssd_decoder(anchors)](std::span<const tensor> outputs, double least_score) {
    constexpr std::size_t most_candidates = 5000;
    std::vector<tensor> used(outputs.begin(), outputs.end());
    std::erase_if(used, [](const tensor& output) { return output.rank() > 0 && output.extents().back() == 10; });
    std::vector<find> finds = best_of(ssd(used, least_score), most_candidates);
    for (find& each : finds) {
      each.category = 0;
    }
    return finds;
  };
}

/// RetinaNet's and EfficientDet's grids have strides of 8 to 128. A cell has three sizes of anchor, each in three
/// shapes.
inline constexpr std::size_t pyramid_levels = 5;
inline constexpr std::size_t pyramid_anchors = 9;

/// The width and the height of a cell's anchor. `ratios` are heights over widths.
REQUANT_LAZY std::pair<double, double> pyramid_anchor(double stride, std::size_t anchor,
                                                      const std::array<double, 3>& ratios) {
  const std::size_t third_of_octave = anchor / 3;
  const double side = 4 * stride * std::exp2(static_cast<double>(third_of_octave) / 3);
  return {side / std::sqrt(ratios[anchor % 3]), side * std::sqrt(ratios[anchor % 3])};
}

/// The candidates of one grid of NVIDIA's RetinaNet, whose boxes include their last pixel.
REQUANT_LAZY std::vector<find> retinanet_level(const feature_map& scores, const feature_map& offsets, double stride,
                                               double least_score) {
  const std::size_t classes = scores.channels() / pyramid_anchors;
  require(classes * pyramid_anchors == scores.channels() && offsets.channels() == 4 * pyramid_anchors &&
              offsets.cells() == scores.cells(),
          "the outputs at stride ", stride, " are not scores and offsets for nine anchors in each cell");
  std::vector<find> finds;
  for (std::size_t cell = 0; cell < scores.cells(); ++cell) {
    for (std::size_t channel = 0; channel < scores.channels(); ++channel) {
      const double score = scores.at(cell)[channel];
      if (!(score > least_score)) continue;
      const auto [width, height] = pyramid_anchor(stride, channel / classes, {1, 2, 0.5});
      const auto raw = offsets.at(cell).subspan(channel / classes * 4, 4);
      const box where = box::around((scores.x_of(cell) + 0.5) * stride + raw[0] * (width + 1),
                                    (scores.y_of(cell) + 0.5) * stride + raw[1] * (height + 1),
                                    std::exp(raw[2]) * (width + 1), std::exp(raw[3]) * (height + 1));
      finds.push_back({{where.left + 0.5, where.top + 0.5, where.right - 0.5, where.bottom - 0.5},
                       score,
                       static_cast<std::int64_t>(channel % classes)});
    }
  }
  constexpr std::size_t most_candidates = 1000;
  return clipped(best_of(finds, most_candidates), {0, 0, scores.width() * stride - 1, scores.height() * stride - 1});
}

/// Five outputs of scores [1, 9 * classes, height, width], the finest first, and then five of offsets.
REQUANT_LAZY std::vector<find> decode_retinanet(std::span<const tensor> outputs, double least_score) {
  require(outputs.size() == 2 * pyramid_levels, "RetinaNet has five outputs of scores and five of offsets, not ",
          outputs.size());
  std::vector<find> finds;
  for (std::size_t level = 0; level < pyramid_levels; ++level) {
    const std::vector<find> more =
        retinanet_level(feature_map(outputs[level], channel_axis::first),
                        feature_map(outputs[pyramid_levels + level], channel_axis::first), 8 << level, least_score);
    finds.insert(finds.end(), more.begin(), more.end());
  }
  return finds;
}

/// Offsets [anchors, 4] of (y, x, height, width), and scores [anchors, classes], for a square picture of `side` pixels.
/// An anchor stands for its best class.
class efficientdet_decoder {
 public:
  REQUANT_LAZY explicit efficientdet_decoder(int side) : side_(side) {}

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    require(outputs.size() == 2, "EfficientDet has two outputs, offsets and scores, not ", outputs.size());
    row_matrix offsets(outputs[0], "the first output");
    row_matrix scores(outputs[1], "the second output");
    if (offsets.columns() != 4) std::swap(offsets, scores);
    std::size_t anchors = 0;
    for (std::size_t level = 0; level < pyramid_levels; ++level) {
      anchors += cells_along(level) * cells_along(level) * pyramid_anchors;
    }
    require(offsets.columns() == 4 && offsets.rows() == anchors && scores.rows() == anchors, "the outputs ",
            outputs[0].extents(), " and ", outputs[1].extents(), " do not fit the ", anchors, " anchors of ", side_,
            " pixels");
    std::vector<find> finds;
    for (std::size_t level = 0, i = 0; level < pyramid_levels; ++level) {
      for (std::size_t slot = 0; slot < cells_along(level) * cells_along(level) * pyramid_anchors; ++slot, ++i) {
        const std::size_t best = position_of_highest(scores.row(i));
        if (!(scores.row(i)[best] > least_score)) continue;
        finds.push_back({moved(level, slot, offsets.row(i)), scores.row(i)[best], static_cast<std::int64_t>(best)});
      }
    }
    return clipped(finds, {0, 0, 1.0 * side_, 1.0 * side_});
  }

 private:
  std::size_t cells_along(std::size_t level) const { return static_cast<std::size_t>((side_ - 1) / (8 << level)) + 1; }

  REQUANT_LAZY box moved(std::size_t level, std::size_t slot, std::span<const double> offset) const {
    const double stride = 8 << level;
    const std::size_t row = slot / pyramid_anchors / cells_along(level);
    const std::size_t column = slot / pyramid_anchors % cells_along(level);
    const auto [width, height] = pyramid_anchor(stride, slot % pyramid_anchors, {1, 0.5, 2});
    return box::around((static_cast<double>(column) + 0.5) * stride + offset[1] * width,
                       (static_cast<double>(row) + 0.5) * stride + offset[0] * height, std::exp(offset[3]) * width,
                       std::exp(offset[2]) * height);
  }

  int side_;
};

}  // namespace requant::detail::detection
