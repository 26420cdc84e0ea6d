// Turning the outputs of object detectors into boxes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/stable_sort.hpp>
#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail::detection {

struct box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  REQUANT_LAZY static box around(double x, double y, double width, double height) noexcept {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  double area() const noexcept { return std::max(right - left, 0.0) * std::max(bottom - top, 0.0); }
};

REQUANT_LAZY double intersection(const box& a, const box& b) noexcept {
  return box{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right), std::min(a.bottom, b.bottom)}
      .area();
}

REQUANT_LAZY double intersection_over_union(const box& a, const box& b) noexcept {
  const double shared = intersection(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

struct find {
  box where;
  double score = 0;
  std::int64_t category = 0;
};

REQUANT_LAZY void sort_by_score(std::vector<find>& finds) { sort_stably(finds, std::greater{}, &find::score); }

/// Non-maximum suppression within each class, which keeps the best 300 at most.
REQUANT_LAZY std::vector<find> suppressed(std::vector<find> candidates, double most_overlap) {
  constexpr std::size_t most_kept = 300;
  sort_by_score(candidates);
  std::vector<find> kept;
  for (const find& next : candidates) {
    const auto hides = [&](const find& better) {
      return better.category == next.category && intersection_over_union(better.where, next.where) > most_overlap;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(next);
    if (kept.size() == most_kept) break;
  }
  return kept;
}

/// Gives the candidates of one picture that score above `least_score`.
using decoder = std::function<std::vector<find>(std::span<const tensor> outputs, double least_score)>;

/// Rows of (left, top, right, bottom, score, class).
REQUANT_LAZY std::vector<find> decode_boxes(std::span<const tensor> outputs, double least_score) {
  const row_matrix rows(outputs.front(), "the first output");
  require(rows.columns() == 6, "the first output, of shape ", outputs.front().extents(),
          ", is not rows of left, top, right, bottom, score and class");
  std::vector<find> finds;
  for (std::size_t i = 0; i < rows.rows(); ++i) {
    const auto row = rows.row(i);
    if (!(row[4] > least_score)) continue;
    require(row[5] == std::floor(row[5]) && std::abs(row[5]) < 0x1p53, "a box has the class ", row[5]);
    finds.push_back({{row[0], row[1], row[2], row[3]}, row[4], static_cast<std::int64_t>(row[5])});
  }
  return finds;
}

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

}  // namespace requant::detail::detection
