// Decoders of the YOLO family.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/detections.hpp>
#include <requant/evaluate/metrics/feature_map.hpp>

namespace requant::detail::detection {

/// Rows of (x, y, width, height, objectness if there is one, a score for each class). Each stands for its best class.
REQUANT_LAZY std::vector<find> best_classes(const row_matrix& rows, bool has_objectness, double least_score) {
  const std::size_t first_class = has_objectness ? 5 : 4;
  require(rows.columns() > first_class, "the first output has ", rows.columns(), " numbers for a box, so no classes");
  std::vector<find> finds;
  for (std::size_t i = 0; i < rows.rows(); ++i) {
    const auto row = rows.row(i);
    const std::size_t best = position_of_highest(row.subspan(first_class));
    const double score = row[first_class + best] * (has_objectness ? row[4] : 1);
    if (score > least_score) {
      finds.push_back({box::around(row[0], row[1], row[2], row[3]), score, static_cast<std::int64_t>(best)});
    }
  }
  return finds;
}

/// [1, boxes, 5 + classes]
REQUANT_LAZY std::vector<find> decode_yolov5(std::span<const tensor> outputs, double least_score) {
  return best_classes(row_matrix(outputs.front(), "the first output"), true, least_score);
}

/// [1, 4 + classes, boxes]
REQUANT_LAZY std::vector<find> decode_yolov8(std::span<const tensor> outputs, double least_score) {
  require(outputs.front().rank() == 3, "the first output is ", outputs.front().extents(),
          ", not [1, 4 + classes, boxes]");
  return best_classes(row_matrix(transposed(outputs.front(), {0, 2, 1}), "the first output"), false, least_score);
}

/// As YOLOv5, but a row belongs to a cell of a square picture's grids at strides 8, 16 and 32, in that order:
/// centre = (cell + offset) * stride, and size = exp(number) * stride.
REQUANT_LAZY std::vector<find> decode_yolox(std::span<const tensor> outputs, double least_score) {
  const row_matrix raw(outputs.front(), "the first output");
  constexpr std::size_t cells_per_coarse_cell = 16 + 4 + 1;
  const auto coarse_side =
      static_cast<std::size_t>(std::lround(std::sqrt(static_cast<double>(raw.rows()) / cells_per_coarse_cell)));
  require(coarse_side * coarse_side * cells_per_coarse_cell == raw.rows() && raw.columns() > 5, "the first output, ",
          outputs.front().extents(), ", is not the cells of a square picture at strides 8, 16 and 32");
  tensor placed = converted(outputs.front(), dtype::float64);
  std::span<double> rest = placed.values<double>();
  for (const int stride : {8, 16, 32}) {
    const auto side = static_cast<int>(coarse_side) * 32 / stride;
    for (int cell = 0; cell < side * side; ++cell, rest = rest.subspan(raw.columns())) {
      const int grid_row = cell / side;
      rest[0] = (rest[0] + cell % side) * stride;
      rest[1] = (rest[1] + grid_row) * stride;
      rest[2] = std::exp(rest[2]) * stride;
      rest[3] = std::exp(rest[3]) * stride;
    }
  }
  return best_classes(row_matrix(placed, "the first output"), true, least_score);
}

/// One flat output for 7 by 7 cells: each cell's class scores, then the objectness of its two boxes, then those boxes
/// as (x and y in the cell, the roots of width and height). It gives fractions of the picture.
REQUANT_LAZY std::vector<find> decode_yolov1(std::span<const tensor> outputs, double least_score) {
  constexpr std::size_t side = 7;
  constexpr std::size_t cells = side * side;
  constexpr std::size_t boxes = 2 * cells;
  const std::vector<double> all = to_vector<double>(outputs.front());
  require(all.size() > 5 * boxes && all.size() % cells == 0, "the first output, of shape ", outputs.front().extents(),
          ", is not 7 by 7 cells of classes and two boxes");
  const std::size_t classes = (all.size() - 5 * boxes) / cells;
  const std::span<const double> objectness = std::span(all).subspan(cells * classes);
  std::vector<find> finds;
  for (std::size_t i = 0; i < boxes; ++i) {
    const std::size_t cell = i / 2;
    const std::size_t row = cell / side;
    const auto scores = std::span(all).subspan(cell * classes, classes);
    const std::size_t best = position_of_highest(scores);
    if (!(scores[best] * objectness[i] > least_score)) continue;
    const auto raw = objectness.subspan(boxes + 4 * i, 4);
    const box where = box::around((raw[0] + static_cast<double>(cell % side)) / side,
                                  (raw[1] + static_cast<double>(row)) / side, raw[2] * raw[2], raw[3] * raw[3]);
    finds.push_back({where, scores[best] * objectness[i], static_cast<std::int64_t>(best)});
  }
  return finds;
}

/// YOLOv3 and v4 have an output for each grid, the coarsest at a stride of 32. For each of its anchors a cell holds
/// (x, y, width, height, objectness, a score for each class): centre = cell + sigmoid(x), and size = anchor *
/// exp(width). They give fractions of the picture.
struct yolo_grids {
  std::vector<double> anchors;  ///< widths and heights in pixels, those of the finest grid first
  channel_axis axis;
  bool has_logits;
  bool is_version_4;  ///< a box stands for its best class and not for all, and is clipped to the picture

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    require(anchors.size() % (2 * outputs.size()) == 0 && !anchors.empty(), anchors.size() / 2,
            " anchors cannot be shared among ", outputs.size(), " outputs");
    std::vector<feature_map> grids;
    for (const tensor& output : outputs) {
      grids.emplace_back(output, axis);
    }
    sort_stably(grids, std::greater{}, &feature_map::cells);
    const box picture{0, 0, 32 * grids.back().width(), 32 * grids.back().height()};
    const std::size_t share = anchors.size() / grids.size();
    std::vector<find> finds;
    for (std::size_t level = 0; level < grids.size(); ++level) {
      add_finds(grids[level], std::span(anchors).subspan(level * share, share), picture, least_score, finds);
    }
    return is_version_4 ? clipped(finds, {0, 0, 1 - 1 / picture.right, 1 - 1 / picture.bottom}) : finds;
  }

 private:
  REQUANT_LAZY void add_finds(const feature_map& grid, std::span<const double> sizes, const box& picture,
                              double least_score, std::vector<find>& finds) const {
    const std::size_t count = sizes.size() / 2;
    const std::size_t depth = grid.channels() / count;
    require(depth > 5 && depth * count == grid.channels(), "a cell has ", grid.channels(),
            " numbers, which are not a box, its objectness and its classes for each of ", count, " anchors");
    const auto chance = [&](double number) { return has_logits ? sigmoid(number) : number; };
    for (std::size_t slot = 0; slot < grid.cells() * count; ++slot) {
      const std::size_t cell = slot / count;
      const std::size_t anchor = slot % count;
      const auto raw = grid.at(cell).subspan(anchor * depth, depth);
      const double objectness = chance(raw[4]);
      if (!(objectness > least_score)) continue;
      const box where = box::around((grid.x_of(cell) + sigmoid(raw[0])) / grid.width(),
                                    (grid.y_of(cell) + sigmoid(raw[1])) / grid.height(),
                                    sizes[2 * anchor] * std::exp(raw[2]) / picture.right,
                                    sizes[2 * anchor + 1] * std::exp(raw[3]) / picture.bottom);
      const std::size_t best = position_of_highest(raw.subspan(5));
      for (std::size_t category = 0; category < depth - 5; ++category) {
        if (is_version_4 && category != best) continue;
        const double score = objectness * chance(raw[5 + category]);
        if (score > least_score) finds.push_back({where, score, static_cast<std::int64_t>(category)});
      }
    }
  }
};

}  // namespace requant::detail::detection
