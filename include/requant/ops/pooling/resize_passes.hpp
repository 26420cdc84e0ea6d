// The loops of Resize: copying nearest neighbours, and interpolating along one axis.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/ops/pooling/resize_sampling.hpp>

namespace requant::detail {

/// Copies by element size. Unchanged inner axes move as one run, and an output slice that repeats its neighbour is
/// copied from there, so doubling an image gathers only every other row.
class nearest_copy {
 public:
  /// `fill` is one element, for samples outside the input.
  REQUANT_LAZY nearest_copy(std::span<const resized_axis> axes, coordinate_mode mode, nearest_rule rule,
                            std::vector<std::byte> fill)
      : fill_(std::move(fill)) {
    std::size_t input_step = fill_.size();
    std::size_t output_step = fill_.size();
    for (std::size_t i = axes.size(); i-- > 0;) {
      const resized_axis& axis = axes[i];
      const coordinate_mode own_mode = axis.is_unchanged() ? coordinate_mode::asymmetric : mode;
      if (!levels_.empty() || !axis.is_unchanged() || i == 0) {
        levels_.push_back({axis.nearest_sources(own_mode, rule), input_step, output_step});
      }
      input_step *= static_cast<std::size_t>(axis.input);
      output_step *= static_cast<std::size_t>(axis.output);
    }
  }

  REQUANT_LAZY void operator()(const std::byte* x, std::byte* y) const noexcept { copy(levels_.size() - 1, x, y); }

 private:
  /// Steps are in bytes.
  struct level {
    shape sources;
    std::size_t input_step;
    std::size_t output_step;
  };

  REQUANT_LAZY void copy(std::size_t depth, const std::byte* x, std::byte* y) const noexcept {
    const level& axis = levels_[depth];
    if (depth == 0) return gather(axis, x, y);
    for (std::size_t i = 0; i < axis.sources.size(); ++i, y += axis.output_step) {
      if (axis.sources[i] == resize_pass::outside) {
        fill(y, axis.output_step);
      } else if (i > 0 && axis.sources[i] == axis.sources[i - 1]) {
        std::memcpy(y, y - axis.output_step, axis.output_step);
      } else {
        copy(depth - 1, x + static_cast<std::size_t>(axis.sources[i]) * axis.input_step, y);
      }
    }
  }

  /// A size that the compiler knows turns each copy into a move or two.
  REQUANT_LAZY void gather(const level& axis, const std::byte* x, std::byte* y) const noexcept {
    const auto runs_of = [&](auto bytes) {
      for (const std::int64_t source : axis.sources) {
        if (source == resize_pass::outside) {
          fill(y, bytes);
        } else {
          std::memcpy(y, x + static_cast<std::size_t>(source) * bytes, bytes);
        }
        y += bytes;
      }
    };
    switch (axis.output_step) {
      case 1: return runs_of(std::integral_constant<std::size_t, 1>{});
      case 4: return runs_of(std::integral_constant<std::size_t, 4>{});
      case 64: return runs_of(std::integral_constant<std::size_t, 64>{});
      default: return runs_of(axis.output_step);
    }
  }

  REQUANT_LAZY void fill(std::byte* y, std::size_t bytes) const noexcept {
    for (std::size_t done = 0; done < bytes; done += fill_.size()) {
      std::ranges::copy(fill_, y + done);
    }
  }

  std::vector<std::byte> fill_;
  std::vector<level> levels_;  ///< innermost first
};

/// The passes of an interpolation, and the weights that they refer to.
class interpolation_plan {
 public:
  REQUANT_LAZY void add(const line_shape& around, axis_weights weights) {
    const axis_weights& table = *tables_.emplace_back(std::make_shared<const axis_weights>(std::move(weights)));
    passes_.push_back({around, table.taps, table.sources, table.weights});
    largest_ = std::max({largest_, around.size(), passes_.back().output_size()});
  }

  std::span<const resize_pass> passes() const noexcept { return passes_; }
  std::size_t largest_stage() const noexcept { return largest_; }

 private:
  std::vector<std::shared_ptr<const axis_weights>> tables_;
  std::vector<resize_pass> passes_;
  std::size_t largest_ = 0;
};

}  // namespace requant::detail
