// The boxes that an object detector finds, and their suppression.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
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

REQUANT_LAZY box shared_by(const box& a, const box& b) noexcept {
  return {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right), std::min(a.bottom, b.bottom)};
}

REQUANT_LAZY double intersection(const box& a, const box& b) noexcept { return shared_by(a, b).area(); }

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

REQUANT_LAZY std::vector<find> best_of(std::vector<find> finds, std::size_t count) {
  sort_by_score(finds);
  finds.resize(std::min(finds.size(), count));
  return finds;
}

/// The parts of the boxes that lie in `window`. A box that has none is dropped.
REQUANT_LAZY std::vector<find> clipped(std::vector<find> finds, const box& window) {
  for (find& each : finds) {
    each.where = shared_by(each.where, window);
  }
  std::erase_if(finds, [](const find& each) { return !(each.where.area() > 0); });
  return finds;
}

/// Gives the candidates of one picture that score above `least_score`.
using decoder = std::function<std::vector<find>(std::span<const tensor> outputs, double least_score)>;

/// The way from a model's outputs to the finds that are judged.
struct decoding {
  decoder decode;
  double least_score = 0;
  std::optional<double> most_overlap{};  ///< absent if the model has done its own suppression
  std::size_t most_kept = 300;           ///< by suppression
  bool suppresses_other_classes = false;
  std::optional<box> window{};          ///< to which candidates are clipped
  std::function<void(find&)> finish{};  ///< changes each find last

  /// The best come first.
  REQUANT_LAZY std::vector<find> finds_in(std::span<const tensor> outputs) const {
    std::vector<find> finds = decode(outputs, least_score);
    if (window) finds = clipped(std::move(finds), *window);
    sort_by_score(finds);
    if (most_overlap) finds = suppressed(finds);
    if (finish) std::ranges::for_each(finds, finish);
    return finds;
  }

 private:
  REQUANT_LAZY std::vector<find> suppressed(const std::vector<find>& candidates) const {
    std::vector<find> kept;
    for (const find& next : candidates) {
      const auto hides = [&](const find& better) {
        return (suppresses_other_classes || better.category == next.category) &&
               intersection_over_union(better.where, next.where) > *most_overlap;
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(next);
      if (kept.size() == most_kept) break;
    }
    return kept;
  }
};

}  // namespace requant::detail::detection
