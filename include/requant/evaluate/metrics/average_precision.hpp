// The mean average precision of object detectors, by the rules of Pascal VOC or of COCO.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/stable_sort.hpp>
#include <requant/evaluate/metrics/detections.hpp>

namespace requant::detail::detection {

/// A labelled object.
struct object {
  box where;
  bool is_ignored = false;  ///< VOC's "difficult", COCO's "crowd": finding it is neither right nor wrong
  bool is_taken = false;
};

enum class verdict : std::uint8_t { right, wrong, ignored };

/// A find claims the object that it overlaps most, even if a better find has taken it.
REQUANT_LAZY verdict judge_as_voc(const box& found, std::span<object> objects, double least_overlap) {
  const auto overlap = [&](const object& each) { return intersection_over_union(found, each.where); };
  const auto best = std::ranges::max_element(objects, {}, overlap);
  if (best == objects.end() || !(overlap(*best) > least_overlap)) return verdict::wrong;
  if (best->is_ignored) return verdict::ignored;
  return std::exchange(best->is_taken, true) ? verdict::wrong : verdict::right;
}

/// A find claims the free object that it overlaps most. Failing that, it is ignored if it lies within a crowd.
REQUANT_LAZY verdict judge_as_coco(const box& found, std::span<object> objects, double least_overlap) {
  object* best = nullptr;
  double best_overlap = least_overlap;
  bool is_in_crowd = false;
  for (object& each : objects) {
    const double overlap = intersection_over_union(found, each.where);
    if (each.is_ignored) {
      is_in_crowd = is_in_crowd || intersection(found, each.where) / found.area() >= least_overlap;
    } else if (!each.is_taken && overlap >= best_overlap) {
      best = &each;
      best_overlap = overlap;
    }
  }
  if (best == nullptr) return is_in_crowd ? verdict::ignored : verdict::wrong;
  best->is_taken = true;
  return verdict::right;
}

/// For each right find in order of score, the best precision at its recall or at any higher one.
REQUANT_LAZY std::vector<double> precision_envelope(std::vector<std::pair<double, bool>> scores_and_hits) {
  sort_stably(scores_and_hits, std::greater{}, &std::pair<double, bool>::first);
  std::vector<double> precisions;
  for (std::size_t i = 0; i < scores_and_hits.size(); ++i) {
    if (!scores_and_hits[i].second) continue;
    precisions.push_back(static_cast<double>(precisions.size() + 1) / static_cast<double>(i + 1));
  }
  for (std::size_t i = precisions.size(); i > 1; --i) {
    precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);
  }
  return precisions;
}

inline double area_under(std::span<const double> envelope, double objects) {
  return std::accumulate(envelope.begin(), envelope.end(), 0.0) / objects;
}

REQUANT_LAZY double mean_at_101_recalls(std::span<const double> envelope, double objects) {
  double sum = 0;
  std::size_t hit = 0;
  for (int percent = 0; percent <= 100; ++percent) {
    while (hit < envelope.size() && static_cast<double>(hit + 1) / objects < percent * 0.01) {
      ++hit;
    }
    if (hit < envelope.size()) sum += envelope[hit];
  }
  return sum / 101;
}

struct rules {
  verdict (*judge)(const box&, std::span<object>, double);
  double (*average)(std::span<const double>, double);
  std::size_t overlaps;    ///< how many of the thresholds 0.5, 0.55, ... are averaged over
  std::size_t most_finds;  ///< of one class in one picture
};

inline constexpr rules voc_rules{judge_as_voc<>, area_under, 1, std::numeric_limits<std::size_t>::max()};
inline constexpr rules coco_rules{judge_as_coco<>, mean_at_101_recalls<>, 10, 100};

/// The label has a row (class, left, top, right, bottom[, is ignored]) for each object; a negative class is padding.
REQUANT_LAZY std::map<std::int64_t, std::vector<object>> objects_by_class(const tensor& label) {
  std::map<std::int64_t, std::vector<object>> by_class;
  if (label.size() == 0) return by_class;
  const row_matrix rows(label, "the label");
  require(rows.columns() == 5 || rows.columns() == 6, "the label, of shape ", label.extents(),
          ", is not rows of a class and four coordinates");
  for (std::size_t i = 0; i < rows.rows(); ++i) {
    const auto row = rows.row(i);
    if (row[0] < 0) continue;
    require(row[0] == std::floor(row[0]) && row[0] < 0x1p53, "a label's row starts with ", row[0], ", not a class");
    by_class[static_cast<std::int64_t>(row[0])].push_back(
        {{row[1], row[2], row[3], row[4]}, row.size() == 6 && row[5] != 0});
  }
  return by_class;
}

/// The mean is over the classes that the labels hold.
REQUANT_LAZY class mean_average_precision final : public labelled_percentage {
 public:
  mean_average_precision(const rules& chosen, decoding outputs) : rules_(chosen), decoding_(std::move(outputs)) {}

  void add(const scored_sample& sample) override {
    std::map<std::int64_t, picture> by_class;
    for (auto& [category, objects] : objects_by_class(label_of(sample))) {
      by_class[category].objects = std::move(objects);
    }
    for (const find& next : decoding_.finds_in(sample.outputs)) {
      std::vector<find>& kept = by_class[next.category].finds;
      if (kept.size() < rules_.most_finds) kept.push_back(next);
    }
    for (const auto& [category, contents] : by_class) {
      judge(contents, records_[category]);
    }
  }

  double result() const override {
    double sum = 0;
    double count = 0;
    for (const auto& [category, past] : records_) {
      if (past.objects == 0) continue;
      for (const auto& at_overlap : past.scores_and_hits) {
        sum += rules_.average(precision_envelope(at_overlap), past.objects);
        ++count;
      }
    }
    require(count > 0, "the labels hold no object");
    return 100 * sum / count;
  }

 private:
  /// Of one class.
  struct picture {
    std::vector<object> objects;
    std::vector<find> finds;
  };

  struct record {
    double objects = 0;
    std::vector<std::vector<std::pair<double, bool>>> scores_and_hits;  ///< for each threshold of overlap
  };

  REQUANT_LAZY void judge(const picture& contents, record& past) const {
    past.objects += static_cast<double>(std::ranges::count(contents.objects, false, &object::is_ignored));
    past.scores_and_hits.resize(rules_.overlaps);
    for (std::size_t level = 0; level < rules_.overlaps; ++level) {
      std::vector<object> objects = contents.objects;
      for (const find& next : contents.finds) {
        const verdict outcome = rules_.judge(next.where, objects, 0.5 + 0.05 * static_cast<double>(level));
        if (outcome != verdict::ignored)
          past.scores_and_hits[level].emplace_back(next.score, outcome == verdict::right);
      }
    }
  }

  rules rules_;
  decoding decoding_;
  std::map<std::int64_t, record> records_;
};

}  // namespace requant::detail::detection
