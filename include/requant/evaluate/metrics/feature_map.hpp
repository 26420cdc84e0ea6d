// An output that holds some numbers for each cell of a grid.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// From [1, height, width, channels] or [1, channels, height, width]. With five axes, the last two are the channels.
class feature_map {
 public:
  REQUANT_LAZY feature_map(const tensor& output, channel_axis axis) {
    require((output.rank() == 4 || output.rank() == 5) && output.extents()[0] == 1 && output.size() > 0,
            "an output of shape ", output.extents(), " is not the grid of one picture");
    const tensor by_cell = with_channels_last(output, output.rank() == 4 ? axis : channel_axis::last);
    numbers_ = to_vector<double>(by_cell);
    rows_ = static_cast<std::size_t>(by_cell.extents()[1]);
    columns_ = static_cast<std::size_t>(by_cell.extents()[2]);
  }

  std::size_t cells() const noexcept { return rows_ * columns_; }
  std::size_t channels() const noexcept { return numbers_.size() / cells(); }
  std::span<const double> at(std::size_t cell) const {
    return std::span(numbers_).subspan(cell * channels(), channels());
  }

  double width() const noexcept { return static_cast<double>(columns_); }
  double height() const noexcept { return static_cast<double>(rows_); }
  double x_of(std::size_t cell) const noexcept { return static_cast<double>(cell % columns_); }

  double y_of(std::size_t cell) const noexcept {
    const std::size_t row = cell / columns_;
    return static_cast<double>(row);
  }

 private:
  std::vector<double> numbers_;
  std::size_t rows_ = 0;
  std::size_t columns_ = 0;
};

}  // namespace requant::detail
