// Choosing among boxes by their scores and their overlap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>

#include <requant/ops/detection/boxes.hpp>

namespace requant::detail {

template <class Real>
struct candidate {
  std::size_t label;
  std::size_t box;
  Real score;
};

template <class Real>
using candidates = std::span<candidate<Real>>;

/// The scores above `threshold` in the last `classes` of the `columns` that each box has, by class and then by box.
template <class Real>
candidates<Real> scores_above(std::span<const Real> scores, std::size_t columns, std::size_t classes, Real threshold,
                              candidates<Real> room) noexcept {
  std::size_t found = 0;
  for (std::size_t label = 0; label < classes; ++label) {
    for (std::size_t box = 0, at = columns - classes + label; at < scores.size(); ++box, at += columns) {
      if (scores[at] > threshold) room[found++] = {label, box, scores[at]};
    }
  }
  return room.first(found);
}

/// The `count` best, still by class and then by box. Of equal scores the earlier stays.
template <class Real>
candidates<Real> best_of(candidates<Real> all, std::size_t count) noexcept {
  if (all.size() <= count) return all;
  std::nth_element(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(count), all.end(),
                   [](const candidate<Real>& a, const candidate<Real>& b) {
                     return std::tie(b.score, a.label, a.box) < std::tie(a.score, b.label, b.box);
                   });
  const candidates<Real> best = all.first(count);
  std::sort(best.begin(), best.end(), [](const candidate<Real>& a, const candidate<Real>& b) {
    return std::tie(a.label, a.box) < std::tie(b.label, b.box);
  });
  return best;
}

/// Takes the best box, lets it push the others down, and starts again.
template <class Real>
class suppressor {
 public:
  /// With a `sigma` of 0, a box whose intersection over union is past `most_overlap` goes. With another, its score is
  /// multiplied by exp(-iou^2 / (2 sigma)), and it goes once that is no longer above `score_to_beat`.
  suppressor(float most_overlap, float sigma, float score_to_beat)
      : most_overlap_(real_from<Real>(most_overlap + 0x1p-24)),  // 7 / 10 is not past the float nearest to 0.7
        decay_(real_from<Real>(sigma > 0 ? -0.5 / sigma : 0)),
        score_to_beat_(real_from<Real>(score_to_beat)),
        is_soft_(sigma > 0) {}

  /// Moves at most `most` of `all` to its front, best first, and returns those. Their `box` counts through `corners`.
  candidates<Real> operator()(candidates<Real> all, std::span<const Real> corners, std::size_t most) const noexcept {
    const auto box_of = [&](const candidate<Real>& next) {
      return bounding_box<Real>::from(box_at(corners, next.box), false);
    };
    std::size_t taken = 0;
    while (taken < std::min(most, all.size())) {
      const candidates<Real> rest = all.subspan(taken++);
      const auto best = std::ranges::max_element(rest, {}, &candidate<Real>::score);
      std::rotate(rest.begin(), best, best + 1);
      const bounding_box<Real> winner = box_of(rest.front());
      std::size_t left = taken;
      for (candidate<Real> next : rest.subspan(1)) {
        const Real overlap = intersection_over_union(winner, box_of(next));
        if (is_soft_) next.score = next.score * exponential(decay_ * overlap * overlap);
        if (is_soft_ ? next.score > score_to_beat_ : overlap <= most_overlap_) all[left++] = next;
      }
      all = all.first(left);
    }
    return all.first(taken);
  }

 private:
  Real most_overlap_;
  Real decay_;
  Real score_to_beat_;
  bool is_soft_;
};

}  // namespace requant::detail
