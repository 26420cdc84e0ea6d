// The inputs of BEVFormer, which sees a drive through six cameras and keeps a bird's-eye view of 50 by 50 cells.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <requant/compass/job/datasets/arrays.hpp>

namespace requant::detail::cfg::driving {

inline constexpr std::int64_t side = 50;
inline constexpr std::int64_t cells = side * side;
inline constexpr double metres = 102.4;     ///< that a side covers
inline constexpr std::int64_t heights = 4;  ///< of points above each cell

/// A frame's notes, which may lie in one list or two.
REQUANT_LAZY pickled notes_of(const pickled& frame) {
  const pickled notes = frame.at("img_metas").item(0);
  return notes.is_list() ? notes.item(0) : notes;
}

/// The 18 readings of the car, which start with its position and end with its heading, in radians and in degrees.
REQUANT_LAZY std::vector<double> readings_of(const pickled& frame) {
  std::vector<double> readings = to_vector<double>(notes_of(frame).at("can_bus").numbers());
  require(readings.size() == 18, "'can_bus' has ", readings.size(), " numbers, not 18");
  return readings;
}

/// How far the view has moved, in its own sides.
REQUANT_LAZY tensor shift_of(std::span<const double> readings) {
  const double distance = std::hypot(readings[0], readings[1]) / metres;
  const double angle = readings[16] - std::atan2(readings[1], readings[0]);
  return {shape{1, 2}, std::vector{distance * std::sin(angle), distance * std::cos(angle)}};
}

/// Each cell takes the nearest one of the turned view, or zeros. BEVFormer turns about (100, 100), whatever the size.
REQUANT_LAZY tensor turned(const tensor& view, double degrees) {
  constexpr double pivot = 99.5;
  require(view.size() % cells == 0, "the first output, of shape ", view.extents(), ", is not a view of 50 by 50 cells");
  const double angle = degrees * std::numbers::pi / 180;
  const std::size_t width = view.bytes().size() / cells;
  tensor result(view.type(), view.extents());
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const double from_x = std::nearbyint(pivot + std::cos(angle) * (x - pivot) - std::sin(angle) * (y - pivot));
      const double from_y = std::nearbyint(pivot + std::sin(angle) * (x - pivot) + std::cos(angle) * (y - pivot));
      if (!(0 <= from_x && from_x < side && 0 <= from_y && from_y < side)) continue;
      std::ranges::copy(view.bytes().subspan(static_cast<std::size_t>(from_y * side + from_x) * width, width),
                        result.bytes().subspan(static_cast<std::size_t>(y * side + x) * width).begin());
    }
  }
  return result;
}

/// Where the points above one cell fall in one camera's picture of 480 by 800, from -1 to 1, and whether they are in
/// it.
struct pillar {
  REQUANT_LAZY pillar(std::span<const double> camera, int cell) {
    constexpr double nearest = 0.1;
    const int row = cell / static_cast<int>(side);
    const auto centre_of = [](int index) { return ((index + 0.5) / side - 0.5) * metres; };
    for (std::size_t level = 0; level < heights; ++level) {
      const std::array point{centre_of(cell % static_cast<int>(side)), centre_of(row),
                             7.0 * static_cast<double>(level) / (heights - 1) - 4.5, 1.0};
      const auto along = [&](std::size_t axis) {
        return std::inner_product(point.begin(), point.end(), camera.subspan(4 * axis).begin(), 0.0);
      };
      const double x = 2 * along(0) / std::max(along(2), nearest) / 800 - 1;
      const double y = 2 * along(1) / std::max(along(2), nearest) / 480 - 1;
      is_seen[level] = along(2) > nearest && std::abs(x) < 1 && std::abs(y) < 1 ? 1 : 0;
      places[2 * level] = static_cast<float>(std::clamp(x, -25.0, 25.0));
      places[2 * level + 1] = static_cast<float>(std::clamp(y, -25.0, 25.0));
    }
  }

  std::array<float, 2 * heights> places{};
  std::array<std::int32_t, heights> is_seen{};
};

/// The places, once for each of 8 heads and 2 points, and which are seen. With `keeps_unseen`, a camera has a row of
/// places for every cell. Without, it has those that it sees, and zeros up to the count of the camera that sees most.
REQUANT_LAZY std::pair<tensor, tensor> projections_of(const pickled& frame, bool keeps_unseen) {
  constexpr std::int64_t heads = 8;
  constexpr std::int64_t points = 2;
  const row_matrix matrices(notes_of(frame).at("lidar2img").numbers(), "'lidar2img'");
  require(matrices.columns() == 4 && matrices.rows() % 4 == 0, "'lidar2img' is not matrices of 4 by 4");
  std::vector<std::vector<float>> rows(matrices.rows() / 4);
  std::vector<std::int32_t> seen;
  std::size_t longest = 0;
  for (std::size_t camera = 0; camera < rows.size(); ++camera) {
    for (int cell = 0; cell < cells; ++cell) {
      const pillar above({matrices.row(4 * camera).data(), 16}, cell);
      seen.insert(seen.end(), above.is_seen.begin(), above.is_seen.end());
      if (!keeps_unseen && std::ranges::count(above.is_seen, 1) == 0) continue;
      for (int copy = 0; copy < heads * points; ++copy) {
        rows[camera].insert(rows[camera].end(), above.places.begin(), above.places.end());
      }
    }
    longest = std::max(longest, rows[camera].size());
  }
  const std::int64_t kept_cells = static_cast<std::int64_t>(longest) / (heads * points * heights * 2);
  tensor places(dtype::float32, {std::ssize(rows), kept_cells, heads, 1, points, heights, 2});
  for (std::size_t camera = 0; camera < rows.size(); ++camera) {
    std::ranges::copy(rows[camera], places.values<float>().subspan(camera * longest).begin());
  }
  return {std::move(places), tensor(shape{std::ssize(rows), 1, cells, heights}, seen)};
}

/// The inputs are the pictures, the readings, the shift, the places, which are seen, and the last view.
REQUANT_LAZY dataset open(const dataset_request& request, bool keeps_unseen) {
  constexpr std::size_t most_relative_frames = 81;  // in a longer file, Compass takes positions to be absolute
  require(request.model.inputs.size() == 6, "the model must have six inputs, not ", request.model.inputs.size());
  const pickled all = objects_in(request.data);
  std::vector<pickled> frames;
  std::vector<bool> starts;
  within(request.data.string(), [&] {
    frames = all.items();
    const auto scene_of = [&](std::size_t index) { return notes_of(frames[index]).at("scene_token").string(); };
    for (std::size_t index = 0; index < frames.size(); ++index) {
      starts.push_back(index == 0 || scene_of(index) != scene_of(index - 1));
    }
  });
  const auto make = [=, model = request.model](std::size_t index, const std::vector<tensor>& outputs) {
    std::vector<double> readings = readings_of(frames[index]);
    if (frames.size() > most_relative_frames) {
      const std::vector<double> before = readings_of(frames[starts[index] ? index : index - 1]);
      for (const std::size_t reading : {0, 1, 2, 17}) {
        readings[reading] -= before[reading];
      }
    }
    auto [places, seen] = projections_of(frames[index], keeps_unseen);
    const tensor view = outputs.empty() ? tensor(dtype::float32, smallest_extents(model.values[model.inputs[5]]))
                                        : turned(outputs.front(), readings[17]);
    return fitted_to(model, {frames[index].at("img").numbers(), vector_tensor(readings), shift_of(readings),
                             std::move(places), std::move(seen), view});
  };
  return {std::make_unique<fed_back_samples<>>(request, starts, make)};
}

}  // namespace requant::detail::cfg::driving
