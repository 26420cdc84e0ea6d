// Decoders of detectors whose outputs are boxes already.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/detections.hpp>

namespace requant::detail::detection {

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

enum class box_form : std::uint8_t { corners, centres };

/// Two outputs: boxes [boxes, 4], and scores [boxes, classes] or [classes, boxes]. A box stands for its best class from
/// `first_class` on.
struct scored_boxes {
  box_form form;
  std::size_t first_class = 0;

  REQUANT_LAZY std::vector<find> operator()(std::span<const tensor> outputs, double least_score) const {
    require(outputs.size() == 2, "the model must have two outputs, boxes and scores, not ", outputs.size());
    const std::size_t box_output = row_matrix(outputs[0], "the first output").columns() == 4 ? 0 : 1;
    const row_matrix boxes(outputs[box_output], "the output of boxes");
    const tensor& given = outputs[1 - box_output];
    row_matrix scores(given, "the output of scores");
    if (scores.rows() != boxes.rows()) {
      const shape matrix{static_cast<std::int64_t>(scores.rows()), static_cast<std::int64_t>(scores.columns())};
      scores = row_matrix(transposed(reshaped(given, matrix), {1, 0}), "the output of scores");
    }
    require(boxes.columns() == 4 && scores.rows() == boxes.rows() && scores.columns() > first_class, "the outputs ",
            outputs[0].extents(), " and ", outputs[1].extents(), " are not boxes and their scores");
    std::vector<find> finds;
    for (std::size_t i = 0; i < boxes.rows(); ++i) {
      const std::size_t best = first_class + position_of_highest(scores.row(i).subspan(first_class));
      if (!(scores.row(i)[best] > least_score)) continue;
      const auto row = boxes.row(i);
      const box where =
          form == box_form::corners ? box{row[0], row[1], row[2], row[3]} : box::around(row[0], row[1], row[2], row[3]);
      finds.push_back({where, scores.row(i)[best], static_cast<std::int64_t>(best)});
    }
    return finds;
  }
};

/// Logits [queries, classes + 1], whose last class is no object, and boxes [queries, 4] of (x, y, width, height).
REQUANT_LAZY std::vector<find> decode_detr(std::span<const tensor> outputs, double least_score) {
  require(outputs.size() == 2, "DETR has two outputs, logits and boxes, not ", outputs.size());
  const row_matrix logits(outputs[0], "the first output");
  const row_matrix boxes(outputs[1], "the second output");
  require(logits.columns() > 1 && boxes.columns() == 4 && boxes.rows() == logits.rows(), "the outputs ",
          outputs[0].extents(), " and ", outputs[1].extents(), " are not the logits and the box of each query");
  std::vector<find> finds;
  for (std::size_t query = 0; query < logits.rows(); ++query) {
    const auto own = logits.row(query);
    const std::size_t best = position_of_highest(own.first(own.size() - 1));
    double inverse_score = 0;
    for (const double logit : own) {
      inverse_score += std::exp(logit - own[best]);
    }
    if (!(1 / inverse_score > least_score)) continue;
    const auto row = boxes.row(query);
    finds.push_back({box::around(row[0], row[1], row[2], row[3]), 1 / inverse_score, static_cast<std::int64_t>(best)});
  }
  return finds;
}

}  // namespace requant::detail::detection
