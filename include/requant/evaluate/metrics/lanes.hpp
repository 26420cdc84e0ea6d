// The scores of lane detectors, by the rules of the TuSimple benchmark.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// An x for each of the label's heights, which is negative where the lane is not.
using lane = std::vector<double>;

/// The rows from `first` on, without those that are nowhere.
REQUANT_LAZY std::vector<lane> lanes_in(const row_matrix& rows, std::size_t first) {
  std::vector<lane> lanes;
  for (std::size_t i = first; i < rows.rows(); ++i) {
    const auto row = rows.row(i);
    if (std::ranges::any_of(row, [](double x) { return x >= 0; })) lanes.emplace_back(row.begin(), row.end());
  }
  return lanes;
}

/// PolyLaneNet gives seven numbers for each lane: a logit, the first and the last y, and a cubic from y to x, all in
/// fractions of the picture. Every lane starts where the first does.
struct polylanenet_decoder {
  double height;
  double width;

  REQUANT_LAZY std::vector<lane> operator()(const tensor& output, std::span<const double> heights) const {
    const std::vector<double> all = to_vector<double>(output);
    require(all.size() % 7 == 0, "the first output, of shape ", output.extents(),
            ", is not seven numbers for each lane");
    std::vector<lane> lanes;
    for (std::span<const double> rest = all; !rest.empty(); rest = rest.subspan(7)) {
      if (!(rest[0] >= 0)) continue;
      lane& found = lanes.emplace_back();
      for (const double pixels : heights) {
        const double y = pixels / height;
        const double x = ((rest[3] * y + rest[4]) * y + rest[5]) * y + rest[6];
        found.push_back(y < all[1] || y > rest[2] ? -1 : x * width);
      }
    }
    return lanes;
  }
};

enum class lane_figure : std::uint8_t { accuracy, false_lanes, missed_lanes };

/// The label's first row holds heights, and each other row a lane. A point is right within 20 pixels across the lane,
/// and a lane is found if 85 % of its points are. Of more than four lanes, the worst is forgiven.
REQUANT_LAZY class lane_score final : public labelled_percentage {
 public:
  /// Without `curves`, the first output is rows of lanes too.
  lane_score(lane_figure figure, std::optional<polylanenet_decoder> curves) noexcept
      : figure_(figure), curves_(curves) {}

  bool lower_is_better() const override { return figure_ != lane_figure::accuracy; }

  void add(const scored_sample& sample) override {
    const row_matrix label(label_of(sample), "the label");
    require(label.rows() > 0, "the label has no row of heights");
    const std::span<const double> heights = label.row(0);
    const tensor& output = sample.outputs.front();
    const std::vector<lane> found =
        curves_ ? (*curves_)(output, heights) : lanes_in(row_matrix(output, "the first output"), 0);
    require(found.empty() || found.front().size() == heights.size(), "the first output, of shape ", output.extents(),
            ", is not an x for each of ", heights.size(), " heights");
    std::vector<double> shares;
    for (const lane& truth : lanes_in(label, 1)) {
      double& best = shares.emplace_back();
      for (const lane& each : found) {
        best = std::max(best, share_within(20 * std::hypot(1.0, slope_of(truth, heights)), each, truth));
      }
    }
    sum_ += figure_of(shares, static_cast<double>(found.size()));
    ++pictures_;
  }

  double result() const override { return 100 * sum_ / pictures_; }

 private:
  /// Of the least-squares line from y to x.
  static double slope_of(const lane& xs, std::span<const double> ys) {
    double count = 0;
    double sum_x = 0;
    double sum_y = 0;
    double sum_xy = 0;
    double sum_yy = 0;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      if (xs[i] < 0) continue;
      ++count;
      sum_x += xs[i];
      sum_y += ys[i];
      sum_xy += xs[i] * ys[i];
      sum_yy += ys[i] * ys[i];
    }
    const double spread = count * sum_yy - sum_y * sum_y;
    return spread > 0 ? (count * sum_xy - sum_x * sum_y) / spread : 0;
  }

  static double share_within(double reach, const lane& found, const lane& truth) {
    const auto place = [](double x) { return x >= 0 ? x : -100; };
    double right = 0;
    for (std::size_t i = 0; i < truth.size(); ++i) {
      right += std::abs(place(found[i]) - place(truth[i])) < reach ? 1 : 0;
    }
    return right / static_cast<double>(truth.size());
  }

  /// From each true lane's best share of right points.
  double figure_of(std::vector<double> shares, double found) const {
    constexpr std::size_t most_lanes = 4;
    const auto count_missed = [&] {
      return static_cast<double>(std::ranges::count_if(shares, [](double share) { return share < 0.85; }));
    };
    const auto lanes = static_cast<double>(shares.size());
    if (figure_ == lane_figure::false_lanes) return found > 0 ? (found - (lanes - count_missed())) / found : 0;
    if (shares.size() > most_lanes) shares.erase(std::ranges::min_element(shares));
    const double total =
        figure_ == lane_figure::accuracy ? std::accumulate(shares.begin(), shares.end(), 0.0) : count_missed();
    return total / std::clamp<double>(lanes, 1, most_lanes);
  }

  lane_figure figure_;
  std::optional<polylanenet_decoder> curves_;
  double sum_ = 0;
  double pictures_ = 0;
};

}  // namespace requant::detail
