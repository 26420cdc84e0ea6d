// Reading and writing the runs of elements that indices pick. A negative index counts from the end of its axis.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/bad_number.hpp>
#include <requant/kernels/lines.hpp>

namespace requant {
namespace detail {

/// None for an index outside the axis, unless `or_last` makes that stand for the last element.
constexpr std::optional<std::size_t> position_at(std::int64_t index, std::int64_t extent,
                                                 bool or_last = false) noexcept {
  if (-extent <= index && index < extent) return static_cast<std::size_t>(index < 0 ? index + extent : index);
  if (or_last && extent > 0) return static_cast<std::size_t>(extent - 1);
  return std::nullopt;
}

}  // namespace detail

// Three ways to read indices. `for_each` calls `visit(run, position)` with the number of each run that they pick, and
// its position in the indexed tensor, counted in runs.

/// Those of Gather: the same ones pick along one axis of every block.
struct axis_indices {
  line_shape data;

  constexpr std::size_t run_length() const noexcept { return data.inner; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    const auto extent = static_cast<std::int64_t>(data.extent);
    std::size_t run = 0;
    for (std::size_t block = 0; block < data.outer; ++block) {
      for (const std::int64_t index : indices) {
        const std::optional position = detail::position_at(index, extent);
        if (!position) return bad_number{index, extent};
        visit(run++, block * data.extent + *position);
      }
    }
    return {};
  }
};

/// Those of GatherElements and ScatterElements: each replaces one coordinate of its own position.
struct element_indices {
  std::span<const std::int64_t> extents;  ///< of the indices; at least one
  std::span<const std::int64_t> strides;  ///< of the data, with 0 for the indexed axis
  std::int64_t axis_extent = 0;
  std::size_t axis_stride = 0;
  bool outside_is_last = false;

  constexpr std::size_t run_length() const noexcept { return 1; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    const auto length = static_cast<std::size_t>(extents.back());
    for (std::size_t first = 0, row = 0; first < indices.size(); first += length, ++row) {
      std::size_t base = start_of(row);
      for (std::size_t i = first; i < first + length; ++i, base += static_cast<std::size_t>(strides.back())) {
        const std::optional position = detail::position_at(indices[i], axis_extent, outside_is_last);
        if (!position) return bad_number{indices[i], axis_extent};
        visit(i, base + *position * axis_stride);
      }
    }
    return {};
  }

 private:
  constexpr std::size_t start_of(std::size_t row) const noexcept {
    std::size_t start = 0;
    for (std::size_t axis = extents.size() - 1; axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(extents[axis]);
      start += row % extent * static_cast<std::size_t>(strides[axis]);
      row /= extent;
    }
    return start;
  }
};

/// Those of GatherND and ScatterND: each row holds the coordinates that follow those of a batch.
struct tuple_indices {
  std::span<const std::int64_t> extents;  ///< of the axes that a row indexes
  std::size_t inner = 1;                  ///< how many elements the axes after those hold
  std::size_t rows_per_batch = 1;
  bool outside_is_last = false;

  constexpr std::size_t run_length() const noexcept { return inner; }

  template <class Visit>
  constexpr kernel_fault for_each(std::span<const std::int64_t> indices, const Visit& visit) const noexcept {
    auto index = indices.begin();
    for (std::size_t row = 0; index != indices.end(); ++row) {
      std::size_t position = row / rows_per_batch;
      for (const std::int64_t extent : extents) {
        const std::optional coordinate = detail::position_at(*index, extent, outside_is_last);
        if (!coordinate) return bad_number{*index, extent};
        position = position * static_cast<std::size_t>(extent) + *coordinate;
        ++index;
      }
      visit(row, position);
    }
    return {};
  }
};

namespace kernels::inline REQUANT_TARGET {

/// Copies the runs of x that the indices pick to y. An element has `width` bytes.
template <class Indices>
[[nodiscard]] kernel_fault gather(const Indices& how, std::span<const std::int64_t> indices, std::size_t width,
                                  std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const std::size_t bytes = how.run_length() * width;
  return how.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(x.data() + position * bytes, bytes, y.data() + run * bytes);
  });
}

/// Copies the runs of `updates` to the places in y that the indices pick. The rest of y stays.
template <class Indices>
[[nodiscard]] kernel_fault scatter(const Indices& how, std::span<const std::int64_t> indices, std::size_t width,
                                   std::span<const std::byte> updates, std::span<std::byte> y) noexcept {
  const std::size_t bytes = how.run_length() * width;
  return how.for_each(indices, [&](std::size_t run, std::size_t position) {
    std::copy_n(updates.data() + run * bytes, bytes, y.data() + position * bytes);
  });
}

/// Gathers along one axis of each of `samples`, by its own indices. `data` is the shape of one sample. An index equal
/// to the extent picks nothing: the later results of its sample move up, and the end of its part of y stays.
REQUANT_LAZY [[nodiscard]] kernel_fault batch_gather(std::size_t samples, const line_shape& data,
                                                     std::span<const std::int64_t> indices, std::size_t width,
                                                     std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto extent = static_cast<std::int64_t>(data.extent);
  const std::size_t count = indices.size() / samples;
  const std::size_t bytes = data.inner * width;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    std::byte* next = y.data() + y.size() / samples * sample;
    for (std::size_t block = sample * data.outer; block < (sample + 1) * data.outer; ++block) {
      for (const std::int64_t index : indices.subspan(sample * count, count)) {
        if (index == extent) continue;
        const std::optional position = detail::position_at(index, extent);
        if (!position) return bad_number{index, extent};
        next = std::copy_n(x.data() + (block * data.extent + *position) * bytes, bytes, next);
      }
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
