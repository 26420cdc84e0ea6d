// Choosing among boxes by their scores and their overlap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <tuple>

#include <requant/kernels/detection/boxes.hpp>

namespace requant {

namespace detail {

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

}  // namespace detail

/// Takes the best box, lets it push the others down, and starts again. A box whose intersection over union with it is
/// past `most_overlap` goes. With `is_soft`, its score is instead multiplied by exp(decay * iou^2), and it goes once
/// that is no longer above `score_to_beat`.
template <class Real>
struct suppressor {
  Real most_overlap{};
  Real decay{};
  Real score_to_beat{};
  bool is_soft = false;

  /// Moves at most `most` of `all` to its front, best first, and returns those. Their `box` counts through `corners`.
  detail::candidates<Real> operator()(detail::candidates<Real> all, std::span<const Real> corners,
                                      std::size_t most) const noexcept {
    const auto box_of = [&](const detail::candidate<Real>& next) {
      return detail::bounding_box<Real>::from(detail::box_at(corners, next.box), false);
    };
    std::size_t taken = 0;
    while (taken < std::min(most, all.size())) {
      const detail::candidates<Real> rest = all.subspan(taken++);
      const auto best = std::ranges::max_element(rest, {}, &detail::candidate<Real>::score);
      std::rotate(rest.begin(), best, best + 1);
      const detail::bounding_box<Real> winner = box_of(rest.front());
      std::size_t left = taken;
      for (detail::candidate<Real> next : rest.subspan(1)) {
        const Real overlap = detail::intersection_over_union(winner, box_of(next));
        if (is_soft) next.score = next.score * detail::exponential(decay * overlap * overlap);
        if (is_soft ? next.score > score_to_beat : overlap <= most_overlap) all[left++] = next;
      }
      all = all.first(left);
    }
    return all.first(taken);
  }
};
}  // namespace requant
