// The average precision of face detectors, by the rules of WIDER FACE.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/average_precision.hpp>

namespace requant::detail::detection {

/// As for VOC, but classes do not count, a box includes its last pixel, and a picture without a face is passed over.
/// The scores of all pictures are stretched to the range 0 to 1, and the curve is sampled at `steps` even thresholds.
REQUANT_LAZY class face_precision final : public labelled_percentage {
 public:
  face_precision(decoding outputs, double least_overlap, std::size_t steps)
      : decoding_(std::move(outputs)), least_overlap_(least_overlap), steps_(steps) {}

  void add(const scored_sample& sample) override {
    std::vector<object> faces;
    for (const auto& [category, objects] : objects_by_class(label_of(sample))) {
      for (const object& each : objects) {
        faces.push_back({with_last_pixel(each.where), each.is_ignored});
        faces_ += each.is_ignored ? 0 : 1;
      }
    }
    for (const find& next : decoding_.finds_in(sample.outputs)) {
      lowest_ = std::min(lowest_, next.score);
      highest_ = std::max(highest_, next.score);
      if (faces.empty()) continue;
      const verdict outcome = judge_as_voc(with_last_pixel(next.where), faces, std::nextafter(least_overlap_, 0.0));
      if (outcome != verdict::ignored) scores_and_hits_.emplace_back(next.score, outcome == verdict::right);
    }
  }

  double result() const override {
    require(faces_ > 0, "the labels hold no face");
    std::vector<double> finds(steps_);
    std::vector<double> hits(steps_);
    double all_hits = 0;
    for (const auto& [score, is_hit] : scores_and_hits_) {
      ++finds[step_of(score)];
      hits[step_of(score)] += is_hit ? 1 : 0;
      all_hits += is_hit ? 1 : 0;
    }
    double area = 0;
    double envelope = 0;
    auto all_finds = static_cast<double>(scores_and_hits_.size());
    for (std::size_t step = 0; step < steps_ && all_finds > 0; ++step) {
      envelope = std::max(envelope, all_hits / all_finds);
      area += envelope * hits[step];
      all_hits -= hits[step];
      all_finds -= finds[step];
    }
    return 100 * area / faces_;
  }

 private:
  static box with_last_pixel(const box& where) { return {where.left, where.top, where.right + 1, where.bottom + 1}; }

  /// The highest threshold that a score reaches, counted from the lowest.
  std::size_t step_of(double score) const {
    const double stretched = (score - lowest_) / (highest_ - lowest_);
    return stretched < 1 ? static_cast<std::size_t>(stretched * static_cast<double>(steps_)) : steps_ - 1;
  }

  decoding decoding_;
  double least_overlap_;
  std::size_t steps_;
  double faces_ = 0;
  double lowest_ = 1;
  double highest_ = 0;
  std::vector<std::pair<double, bool>> scores_and_hits_;
};

}  // namespace requant::detail::detection
