// Cuts a convolution's output into boxes, and stages the padded input of one box at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include <requant/kernels/dense/extremes.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/staging.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/window.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Whole rows of one output image, or part of one row; so its pixels are neighbours in memory.
struct box {
  std::size_t image;
  std::size_t z;
  std::size_t y;
  std::size_t x;
  std::size_t height;
  std::size_t width;
  std::size_t first_pixel;

  constexpr std::size_t pixels() const noexcept { return height * width; }
};

/// One axis of a staged box. Only every `step`-th position of the input is ever read, so only those are staged.
struct staged_axis {
  std::size_t outputs;
  std::size_t kernel;
  std::size_t step;
  std::size_t stride;
  std::size_t dilation;

  static constexpr staged_axis of(const window_axis& axis, std::size_t outputs) noexcept {
    const std::size_t stride = outputs > 1 ? axis.stride : 0;
    const std::size_t dilation = axis.kernel > 1 ? axis.dilation : 0;
    const std::size_t step = std::max<std::size_t>(std::gcd(stride, dilation), 1);
    return {outputs, axis.kernel, step, stride / step, dilation / step};
  }

  constexpr std::size_t extent(std::size_t count) const noexcept {
    return (count - 1) * stride + (kernel - 1) * dilation + 1;
  }

  constexpr std::size_t extent() const noexcept { return extent(outputs); }
};

/// A staged box is [depth][height][width][channels of one group], padding included. The terms of a pixel's patch lie
/// in it as equal segments, each of them contiguous.
template <vector_architecture Arch>
class box_grid {
 public:
  /// Boxes of about `pixels` outputs. Where a row is cut, it is cut at multiples of `unit`.
  constexpr box_grid(const convolution_shape& shape, const stager<Arch>& staging, std::size_t pixels,
                     std::size_t unit) noexcept
      : shape_(flattened(shape)),
        stager_(staging),
        channels_(shape.group_inputs()),
        depth_(staged_axis::of(shape_.space.depth, 1)),
        height_(staged_axis::of(shape_.space.height,
                                even_share(shape_.space.height.output, pixels / shape_.space.width.output))),
        width_(staged_axis::of(shape_.space.width, even_share(shape_.space.width.output, pixels, unit))),
        down_(ceil_div(shape_.space.height.output, height_.outputs)),
        across_(ceil_div(shape_.space.width.output, width_.outputs)) {}

  constexpr const stager<Arch>& staging() const noexcept { return stager_; }
  constexpr std::size_t boxes() const noexcept { return shape_.batch * shape_.space.depth.output * down_ * across_; }
  constexpr std::size_t box_pixels() const noexcept { return height_.outputs * width_.outputs; }

  /// For a matrix product: another count of rows, in boxes of the same size.
  constexpr void set_rows(std::size_t rows) noexcept {
    shape_.space.width = {.input = rows, .output = rows};
    across_ = ceil_div(rows, width_.outputs);
  }

  constexpr box at(std::size_t index) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const std::size_t x = index % across_ * width_.outputs;
    const std::size_t y = index / across_ % down_ * height_.outputs;
    const std::size_t plane = index / across_ / down_;
    return {plane / depth.output,
            plane % depth.output,
            y,
            x,
            std::min(height_.outputs, height.output - y),
            std::min(width_.outputs, width.output - x),
            (plane * height.output + y) * width.output + x};
  }

  constexpr std::size_t pixel_bytes() const noexcept { return channels_ * stager_.staged_bytes(); }
  constexpr std::size_t row_bytes() const noexcept { return width_.extent() * pixel_bytes(); }
  constexpr std::size_t box_bytes() const noexcept { return depth_.extent() * height_.extent() * row_bytes(); }

  /// Where the patch of a box's pixel starts.
  constexpr std::uint32_t pixel_offset(std::size_t pixel) const noexcept {
    return static_cast<std::uint32_t>(pixel / width_.outputs * height_.stride * row_bytes() +
                                      pixel % width_.outputs * width_.stride * pixel_bytes());
  }

  constexpr std::size_t segment_terms() const noexcept { return segment_taps() * channels_; }
  constexpr std::size_t segments() const noexcept { return shape_.space.taps() / segment_taps(); }

  /// Where a segment lies within a patch.
  constexpr std::size_t segment_offset(std::size_t segment) const noexcept {
    const std::size_t tap = segment * segment_taps();
    const std::size_t tap_row = tap / width_.kernel;
    const std::size_t row = tap_row / height_.kernel * height_.extent() + tap_row % height_.kernel * height_.dilation;
    return row * row_bytes() + tap % width_.kernel * width_.dilation * pixel_bytes();
  }

  /// The staged box: `target`, or the input itself if that is already as wanted. The caller reads each segment in
  /// pieces of `read_bytes`.
  const std::byte* stage(const box& part, std::size_t group, const std::byte* x, std::byte* target,
                         std::size_t read_bytes) const noexcept {
    const auto& [depth, height, width] = shape_.space;
    const std::size_t source_pixel = shape_.input_channels * stager_.source_bytes();
    if (is_pointwise(shape_) && shape_.groups == 1 && stager_.changes_nothing() && source_pixel % read_bytes == 0) {
      return x + part.first_pixel * source_pixel;
    }

    const std::size_t columns = width_.extent(part.width);
    const std::size_t start = part.x * width.stride;
    const auto inside_columns = inside_span::of(start, width_.step, columns, width.padding, width.input);
    const std::size_t first_column = start + inside_columns.first * width_.step - width.padding;
    const std::size_t group_start = group * channels_ * stager_.source_bytes();
    const std::size_t rows = height_.extent(part.height);
    const auto inside_rows = inside_span::of(part.y * height.stride, height_.step, rows, height.padding, height.input);
    const std::size_t y = height.source(part.y, 0) + inside_rows.first * height_.step;
    for (std::size_t plane = 0; plane < depth_.extent(); ++plane) {
      const std::size_t z = depth.source(part.z, plane);
      std::byte* staged = target + plane * height_.extent() * row_bytes();
      if (z < depth.input && inside_rows.size() > 0 && inside_columns.size() > 0) {
        const std::size_t pixel = ((part.image * depth.input + z) * height.input + y) * width.input + first_column;
        pad_around(inside_rows, inside_columns, rows, columns, staged);
        convert_pixels(x + pixel * source_pixel + group_start, inside_rows.size(), inside_columns.size(),
                       staged + inside_rows.first * row_bytes() + inside_columns.first * pixel_bytes());
      } else {
        stager_.pad(staged, rows * width_.extent() * channels_);
      }
    }
    return target;
  }

  /// Of a box that is staged as int16, with its padding.
  REQUANT_FLATTEN code_range staged_range(const box& part, const std::byte* staged) const noexcept {
    extremes<Arch> found;
    for (std::size_t plane = 0; plane < depth_.extent(); ++plane) {
      for (std::size_t row = 0; row < height_.extent(part.height); ++row) {
        found.add(reinterpret_cast<const std::int16_t*>(staged + (plane * height_.extent() + row) * row_bytes()),
                  width_.extent(part.width) * channels_);
      }
    }
    return found.range();
  }

  /// The same grid, staged about another origin.
  constexpr box_grid shifted(std::int32_t shift) const noexcept {
    box_grid moved = *this;
    moved.stager_ = stager_.shifted(shift);
    return moved;
  }

 private:
  static constexpr bool is_pointwise(const convolution_shape& shape) noexcept {
    const auto is_plain = [](const window_axis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
    };
    return is_plain(shape.space.depth) && is_plain(shape.space.height) && is_plain(shape.space.width);
  }

  /// A convolution with one tap does not care where rows and images end.
  static constexpr convolution_shape flattened(convolution_shape shape) noexcept {
    if (!is_pointwise(shape)) return shape;
    const std::size_t pixels = shape.batch * shape.space.output_pixels();
    shape.batch = 1;
    shape.space = {.width = {.input = pixels, .output = pixels}};
    return shape;
  }

  constexpr std::size_t segment_taps() const noexcept { return width_.dilation <= 1 ? width_.kernel : 1; }

  /// Pads all of a plane that lies outside the input. The end of one row and the start of the next are one gap. Padding
  /// spills over, so this comes before the input is staged.
  void pad_around(inside_span inside_rows, inside_span inside_columns, std::size_t rows, std::size_t columns,
                  std::byte* plane) const noexcept {
    const std::size_t pitch = width_.extent();  // positions here count pixels
    const std::size_t first_inside = inside_rows.first * pitch + inside_columns.first;
    const std::size_t first_gap = first_inside + inside_columns.size();
    const std::size_t gaps = inside_rows.size() - 1;
    const std::size_t end_inside = first_gap + gaps * pitch;
    const std::size_t end = (rows - 1) * pitch + columns;
    stager_.pad(plane, first_inside * channels_);
    if (inside_columns.size() < columns) {
      stager_.pad(plane + first_gap * pixel_bytes(), (pitch - inside_columns.size()) * channels_,
                  {.count = gaps, .target_step = row_bytes()});
    }
    stager_.pad(plane + end_inside * pixel_bytes(), (end - end_inside) * channels_);
  }

  void convert_pixels(const std::byte* source, std::size_t rows, std::size_t columns,
                      std::byte* target) const noexcept {
    const std::size_t source_pixel = shape_.input_channels * stager_.source_bytes();
    const std::size_t source_row = height_.step * shape_.space.width.input * source_pixel;
    if (width_.step == 1 && shape_.groups == 1) {
      return stager_.convert(source, target, columns * channels_, {rows, source_row, row_bytes()});
    }
    for (std::size_t row = 0; row < rows; ++row) {
      stager_.convert(source + row * source_row, target + row * row_bytes(), channels_,
                      {columns, width_.step * source_pixel, pixel_bytes()});
    }
  }

  convolution_shape shape_;
  stager<Arch> stager_;
  std::size_t channels_;  ///< of one group
  staged_axis depth_;
  staged_axis height_;
  staged_axis width_;
  std::size_t down_;
  std::size_t across_;
};

/// The order in which a tile loop meets the terms of a patch. Each segment is padded to whole reads, and the patch to
/// whole runs of steps; the weights of the padding are zero.
class step_order {
 public:
  template <class Arch>
  constexpr step_order(const box_grid<Arch>& grid, std::size_t read_bytes, std::size_t run_length) noexcept
      : word_terms_(Arch::word_bytes / grid.staging().staged_bytes()),
        segments_(grid.segments()),
        segment_terms_(grid.segment_terms()),
        segment_steps_(round_up(ceil_div(segment_terms_, word_terms_), read_bytes / Arch::word_bytes)),
        steps_(round_up(segments_ * segment_steps_, run_length)) {}

  constexpr std::size_t steps() const noexcept { return steps_; }
  constexpr std::size_t word_terms() const noexcept { return word_terms_; }

  /// Where each step's word lies within a patch.
  template <class Arch>
  void write_offsets(const box_grid<Arch>& grid, std::uint32_t* offsets) const noexcept {
    for (std::size_t step = 0; step < steps_; ++step) {
      const std::size_t segment = step / segment_steps_;
      const std::size_t offset = grid.segment_offset(segment) + step % segment_steps_ * Arch::word_bytes;
      offsets[step] = segment < segments_ ? static_cast<std::uint32_t>(offset) : 0;
    }
  }

  /// Calls `action(step, word)` for every step, with its weights in the first `word_terms()` elements of `word`.
  template <class Action>
  void for_each_word(const channel_weights& weights, const Action& action) const noexcept {
    std::size_t step = 0;
    for (std::size_t segment = 0; segment < segments_; ++segment) {
      for (std::size_t first = 0; first < segment_steps_ * word_terms_; first += word_terms_) {
        weight_word word{};
        REQUANT_UNROLL(4)
        for (std::size_t i = 0; i < word.size(); ++i) {
          if (i < word_terms_ && first + i < segment_terms_) word[i] = weights[segment * segment_terms_ + first + i];
        }
        action(step++, word);
      }
    }
    for (; step < steps_; ++step) {
      action(step, weight_word{});
    }
  }

 private:
  std::size_t word_terms_;
  std::size_t segments_;
  std::size_t segment_terms_;
  std::size_t segment_steps_;
  std::size_t steps_;
};

/// Threads that write parts of one cache line slow each other down severalfold, so none gets fewer columns than this.
inline constexpr std::size_t least_shared_columns = cache_line;

/// The pixels of a box: about `usual`, but so that every thread gets as many boxes. Each then reads mostly what it
/// wrote in the layer before. A layer with few pixels and many channels is left for `task_split` to share by columns.
constexpr std::size_t pixels_in_box(const convolution_shape& shape, std::size_t threads, std::size_t usual) noexcept {
  constexpr std::size_t many_pixels = 128;
  const std::size_t total = shape.space.height.output * shape.space.width.output;
  const bool suits_columns = shape.group_outputs() >= least_shared_columns * threads && total < many_pixels * threads;
  if (threads == 1 || suits_columns || shape.batch * shape.groups > 1) return usual;
  const std::size_t pixels = ceil_div(total, round_up(ceil_div(total, usual), threads));
  return pixels > shape.space.width.output ? round_up(pixels, shape.space.width.output) : pixels;
}

/// Tasks are boxes times groups times ranges of output channels. Ranges repeat the staging, so there are only as many
/// as it takes to keep every thread busy.
class task_split {
 public:
  struct task {
    std::size_t box;
    std::size_t group;
    std::size_t first_column;  ///< within the group
    std::size_t end_column;
  };

  constexpr task_split(const layer& source, std::size_t boxes) noexcept
      : groups_(source.shape.groups), columns_(source.shape.group_outputs()) {
    set_boxes(boxes, source.threads);
  }

  constexpr void set_boxes(std::size_t boxes, std::size_t threads) noexcept {
    constexpr std::size_t plenty = 6;  // with this many tasks for each thread, an odd one out costs little
    const std::size_t units = boxes * groups_;
    const bool is_balanced = units % threads == 0 || units >= plenty * threads;
    boxes_ = boxes;
    share_ = is_balanced ? columns_ : round_up(ceil_div(columns_, threads), least_shared_columns);
  }

  constexpr std::size_t count() const noexcept { return boxes_ * groups_ * ceil_div(columns_, share_); }

  constexpr task at(std::size_t index) const noexcept {
    const std::size_t first = index / boxes_ / groups_ * share_;
    return {index % boxes_, index / boxes_ % groups_, first, std::min(first + share_, columns_)};
  }

 private:
  std::size_t groups_;
  std::size_t columns_;
  std::size_t boxes_ = 0;
  std::size_t share_ = 0;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
