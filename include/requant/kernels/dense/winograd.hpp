// 3x3 convolutions of stride 1 by Winograd's minimal filtering, with exact sums.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include <requant/kernels/dense/box_grid.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>
#include <requant/kernels/dense/winograd_transforms.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The output is cut into squares of `Side` by `Side` pixels. The input of each is transformed to `points` values for
/// each channel; each point is then a matrix product of its own, squares by channels; and the products are transformed
/// back. Inputs that are too wide for the transform go through it as two planes, low + 256 * high.
template <std::size_t Side, vector_architecture Arch>
class winograd_kernel {
  using transforms = winograd_transforms<Side>;

 public:
  static constexpr std::size_t span = Side + 2;
  static constexpr std::size_t points = span * span;

  /// Whether the shape fits, the transformed operands fit int16, and no input can take a sum past its bound.
  static constexpr bool applies(const layer& source, const layer_bounds& bounds) noexcept {
    const auto fits = [](const window_axis& axis) {
      return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
    };
    const window& space = source.shape.space;
    const bool has_room = planes_for(source, bounds) == 1 || 256 * bounds.heaviest <= transforms::largest_sum;
    return fits(space.height) && fits(space.width) && space.depth.kernel == 1 && has_room &&
           magnitude(bounds.weights) * transforms::weight_gain <= INT16_MAX;
  }

  static constexpr std::size_t planes_for(const layer& source, const layer_bounds& bounds) noexcept {
    const std::int64_t inputs = magnitude(source.input.relative_to(source.input.zero_point));
    const bool fits = inputs * transforms::input_gain <= INT16_MAX && bounds.products <= transforms::largest_sum;
    return fits && !bounds.needs_int64() ? 1 : 2;
  }

  winograd_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : space_(source.shape.space),
        planes_(planes_for(source, bounds)),
        transforms_bias_(bounds.sums <= transforms::largest_sum),
        group_inputs_(source.shape.group_inputs()),
        group_outputs_(source.shape.group_outputs()),
        grid_(squares_of(source.shape), stager<Arch>::to_int16(source.input),
              pixels_in_box(squares_of(source.shape), source.threads, squares_in_box(source.shape)), Arch::tile_rows),
        tasks_(source, grid_.boxes()),
        group_panels_(ceil_div(group_outputs_, width)),
        point_inputs_(round_up(group_inputs_, input_lanes::size)),
        point_weights_(round_up(group_inputs_, 2) * width) {
    const std::size_t squares = grid_.box_pixels();
    rows_ = packed_.add<std::uint32_t>(squares);
    steps_ = packed_.add<std::uint32_t>(ceil_div(group_inputs_, 2));
    bias_ = {packed_, source.shape.output_channels, has_wide_sums()};
    weights_ = packed_.add<std::int16_t>(source.shape.groups * group_panels_ * points * point_weights_);
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    staged_highs_ = scratch_.add<std::byte>(has_wide_sums() ? grid_.box_bytes() : 0);
    inputs_ = scratch_.add<std::int16_t>(planes_ * plane_inputs());
    products_ = scratch_.add<std::int32_t>(squares_at_once() * points * width);
    sums_ = scratch_.add<std::int32_t>(squares * Side * Side * width);
    highs_ = scratch_.add<std::int32_t>(has_wide_sums() ? sums_.count : 0);
    parts_ = scratch_.add<std::int32_t>(highs_.count);
  }

  std::string_view name() const noexcept {
    if (has_wide_sums()) return Side == 2 ? "winograd-2x2-planes" : "winograd-4x4-planes";
    return Side == 2 ? "winograd-2x2" : "winograd-4x4";
  }

  bool has_wide_sums() const noexcept { return planes_ > 1; }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t square = 0; square < rows_.count; ++square) {
      rows_.in(packed)[square] = static_cast<std::uint32_t>(square * square_inputs() * sizeof(std::int16_t));
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(packed)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const std::size_t column = channel % group_outputs_;
      const std::size_t panel = channel / group_outputs_ * group_panels_ + column / width;
      bias_.pack(channel, source.initial_sum(channel, grid_.staging().origin()), packed);
      pack_column(source.weights_of(channel),
                  weights_.in(packed) + panel * points * point_weights_ + column % width * 2);
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    // A window of several taps is always staged in the memory that it is given.
    grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), sizeof(input_lanes));
    if (has_wide_sums()) {
      cut_planes(memory.scratch);
      transform_inputs(staged_highs_.in(memory.scratch), part, inputs_.in(memory.scratch) + plane_inputs());
    }
    transform_inputs(staged_.in(memory.scratch), part, inputs_.in(memory.scratch));

    for (std::size_t column = task.first_column; column < task.end_column; column += width) {
      const bool fits = sum_panel(part, task.group * group_panels_ + column / width, first_channel + column, memory);
      for_each_line(part, [&](std::size_t first_pixel, std::size_t pixels, std::size_t offset) {
        consumer.store({{first_pixel, pixels, first_channel + column, std::min(width, task.end_column - column)},
                        sums_.in(memory.scratch) + offset * width,
                        width,
                        fits ? nullptr : highs_.in(memory.scratch) + offset * width});
      });
    }
    for_each_line(part, [&](std::size_t first_pixel, std::size_t pixels, std::size_t) {
      consumer.finish({first_pixel, pixels, first_channel + task.first_column, task.end_column - task.first_column});
    });
  }

 private:
  using input_lanes = batch<std::int16_t, Arch>;
  using product_lanes = batch<std::uint32_t, Arch>;  // unsigned, since they wrap

  static constexpr std::size_t width = panel_columns<Arch>;

  /// The convolution whose outputs are squares.
  static constexpr convolution_shape squares_of(convolution_shape shape) noexcept {
    for (window_axis* axis : {&shape.space.height, &shape.space.width}) {
      *axis = {axis->input, ceil_div(axis->output, Side), span, Side, 1, axis->padding};
    }
    return shape;
  }

  /// Few enough squares to stay in the first-level cache, unless the weights are too large for the second: then as many
  /// as the second holds, since each box reads all the weights.
  static constexpr std::size_t squares_in_box(const convolution_shape& shape) noexcept {
    constexpr std::size_t second_level_share = 256 << 10;
    const std::size_t square_bytes = points * shape.group_inputs() * sizeof(std::int16_t);
    const std::size_t fewest = Side == 2 ? 48 : 24;
    if (square_bytes * shape.group_outputs() <= 2 * second_level_share) return fewest;
    return std::clamp(second_level_share / square_bytes, fewest, 4 * fewest);
  }

  /// A spare cache line keeps the squares of a tile out of each other's cache sets.
  constexpr std::size_t square_inputs() const noexcept {
    return points * point_inputs_ + cache_line / sizeof(std::int16_t);
  }

  constexpr std::size_t plane_inputs() const noexcept { return grid_.box_pixels() * square_inputs(); }

  REQUANT_FLATTEN void cut_planes(std::byte* scratch) const noexcept {
    auto* lows = reinterpret_cast<std::int16_t*>(staged_.in(scratch));
    auto* highs = reinterpret_cast<std::int16_t*>(staged_highs_.in(scratch));
    for (std::size_t i = 0, count = staged_.count / sizeof(std::int16_t); i < count; i += input_lanes::size) {
      const auto whole = input_lanes::load_unaligned(lows + i);
      (whole & input_lanes(0xFF)).store_unaligned(lows + i);
      (whole >> 8).store_unaligned(highs + i);
    }
  }

  /// {make(0), ..., make(Count - 1)}
  template <std::size_t Count>
  REQUANT_ALWAYS_INLINE static auto tabulate(const auto& make) noexcept {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return std::array{make(Index)...};
    }(std::make_index_sequence<Count>{});
  }

  /// Calls `store(row, column, value)` with each value of the two-dimensional transform of `load(row, column)`.
  template <std::size_t In, std::size_t Out>
  REQUANT_ALWAYS_INLINE static void transform_square(const auto& transform, const auto& load,
                                                     const auto& store) noexcept {
    std::array<std::array<decltype(load(0, 0)), Out>, In> half;
    REQUANT_UNROLL(6)
    for (std::size_t row = 0; row < In; ++row) {
      half[row] = transform(tabulate<In>([&](std::size_t column) { return load(row, column); }));
    }
    REQUANT_UNROLL(6)
    for (std::size_t column = 0; column < Out; ++column) {
      const auto whole = transform(tabulate<In>([&](std::size_t row) { return half[row][column]; }));
      REQUANT_UNROLL(6)
      for (std::size_t row = 0; row < Out; ++row) {
        store(row, column, whole[row]);
      }
    }
  }

  REQUANT_FLATTEN void pack_column(const channel_weights& weights, std::int16_t* column) const noexcept {
    for (std::size_t input = 0; input < group_inputs_; ++input) {
      std::int16_t* target = column + input / 2 * 2 * width + input % 2;
      transform_square<3, span>(
          [](const auto& line) { return transforms::weights(line); },
          [&](std::size_t y, std::size_t x) { return weights[(y * 3 + x) * group_inputs_ + input]; },
          [&](std::size_t y, std::size_t x, std::int32_t value) {
            target[(y * span + x) * point_weights_] = static_cast<std::int16_t>(value);
          });
    }
  }

  /// To [square][point][channel].
  REQUANT_FLATTEN void transform_inputs(const std::byte* staged, const box& part, std::int16_t* inputs) const noexcept {
    const std::size_t row_bytes = grid_.row_bytes();
    const std::size_t pixel_bytes = grid_.pixel_bytes();
    const std::size_t channels = point_inputs_;
    for (std::size_t y = 0; y < part.height; ++y) {
      for (std::size_t x = 0; x < part.width; ++x, inputs += square_inputs()) {
        const std::byte* corner = staged + (y * row_bytes + x * pixel_bytes) * Side;
        for (std::size_t channel = 0; channel < channels; channel += input_lanes::size) {
          transform_input(corner + channel * sizeof(std::int16_t), row_bytes, pixel_bytes, inputs + channel, channels);
        }
      }
    }
  }

  /// One batch of channels of one square. If its loops were unrolled, g++ would keep every address on the stack.
  REQUANT_ALWAYS_INLINE static void transform_input(const std::byte* source, std::size_t row_bytes,
                                                    std::size_t pixel_bytes, std::int16_t* target,
                                                    std::size_t channels) noexcept {
    std::array<std::array<input_lanes, span>, span> half;
    REQUANT_UNROLL(1)
    for (std::size_t row = 0; row < span; ++row, source += row_bytes) {
      half[row] = transforms::input(
          tabulate<span>([&](std::size_t x) { return load_bytes<std::int16_t, Arch>(source + x * pixel_bytes); }));
    }
    REQUANT_UNROLL(1)
    for (std::size_t column = 0; column < span; ++column, target += channels) {
      const auto whole = transforms::input(tabulate<span>([&](std::size_t row) { return half[row][column]; }));
      REQUANT_UNROLL(6)
      for (std::size_t row = 0; row < span; ++row) {
        whole[row].store_unaligned(target + row * span * channels);
      }
    }
  }

  /// With many channels a panel's weights outgrow the caches, so each point's are used for the whole box as they pass.
  constexpr bool streams_weights() const noexcept { return group_inputs_ >= 128; }
  constexpr std::size_t squares_at_once() const noexcept {
    return streams_weights() ? grid_.box_pixels() : Arch::tile_rows;
  }

  /// Otherwise the tile loop sees each point as a panel with its own left operand.
  void multiply_points(const tile_job& all_points) const noexcept {
    if (!streams_weights()) return multiply_tiles<unbiased_pairs<Arch>, Arch>(all_points);
    tile_job job = all_points;
    job.columns = width;
    job.upcoming_row_bytes = ceil_div(job.right_panel_bytes, job.rows.size());
    for (std::size_t point = 0; point < points; ++point) {
      job.upcoming = job.right + job.right_panel_bytes;
      multiply_tiles<streamed_pairs<Arch>, Arch>(job);
      job.left += job.left_panel_bytes;
      job.right = job.upcoming;
      job.sums += width;
    }
  }

  /// The sums of a box for one panel of channels, from `channel` on. True if they fit int32.
  bool sum_panel(const box& part, std::size_t panel, std::size_t channel, const task_memory& memory) const noexcept {
    const std::int32_t* bias = bias_.lows(memory.packed) + channel;
    const wide_block<Arch> totals{sums_.in(memory.scratch), highs_.in(memory.scratch)};
    static constexpr std::int32_t zeros[width]{};
    const std::size_t pixels = part.pixels() * Side * Side;
    if (!has_wide_sums()) {
      multiply_panel(part, panel, {inputs_.in(memory.scratch), transforms_bias_ ? bias : zeros, totals.sums}, memory);
      if (!transforms_bias_) add_bias(bias, pixels, totals.sums);
      return true;
    }
    std::int32_t* parts = parts_.in(memory.scratch);
    totals.start(bias, bias_.highs(memory.packed) + channel, pixels, width);
    multiply_panel(part, panel, {inputs_.in(memory.scratch), zeros, parts}, memory);
    totals.add(parts, 0, pixels * width);
    multiply_panel(part, panel, {inputs_.in(memory.scratch) + plane_inputs(), zeros, parts}, memory);
    return totals.add(parts, 8, pixels * width);
  }

  REQUANT_FLATTEN static void add_bias(const std::int32_t* bias, std::size_t pixels, std::int32_t* sums) noexcept {
    for (std::size_t i = 0; i < pixels * width; i += lanes<Arch>) {
      (load_int32(sums + i, Arch{}) + load_int32(bias + i % width, Arch{})).store_unaligned(sums + i);
    }
  }

  struct plane_product {
    const std::int16_t* inputs;
    const std::int32_t* bias;
    std::int32_t* sums;
  };

  void multiply_panel(const box& part, std::size_t panel, const plane_product& plane,
                      const task_memory& memory) const noexcept {
    tile_job job{
        .left = reinterpret_cast<const std::byte*>(plane.inputs),
        .steps = steps_.all(memory.packed),
        .left_panel_bytes = point_inputs_ * sizeof(std::int16_t),
        .right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + panel * points * point_weights_),
        .right_panel_bytes = point_weights_ * sizeof(std::int16_t),
        .columns = points * width,
        .sums = products_.in(memory.scratch),
        .stride = points * width};
    std::size_t across = 0;
    std::int32_t* sums = plane.sums;
    const std::size_t line = part.width * Side * width;
    for (std::size_t first = 0; first < part.pixels(); first += squares_at_once()) {
      job.rows = rows_.all(memory.packed).subspan(first, std::min(squares_at_once(), part.pixels() - first));
      multiply_points(job);
      for (std::size_t i = 0; i < job.rows.size(); ++i) {
        transform_products(job.sums + i * job.stride, plane.bias, sums + across * Side * width, line);
        if (++across == part.width) {
          across = 0;
          sums += Side * line;
        }
      }
    }
  }

  /// One square, from [point][channel] to [row][column][channel] with rows `line` apart.
  REQUANT_FLATTEN static void transform_products(const std::int32_t* products, const std::int32_t* bias,
                                                 std::int32_t* sums, std::size_t line) noexcept {
    for (std::size_t channel = 0; channel < width; channel += lanes<Arch>) {
      const auto load = [=](const std::int32_t* row) {
        return reinterpret<std::uint32_t>(load_int32(row + channel, Arch{}));
      };
      transform_square<span, Side>([](const auto& values) { return transforms::output(values); },
                                   [&](std::size_t y, std::size_t x) {
                                     const product_lanes point = load(products + (y * span + x) * width);
                                     return y == 1 && x == 1 ? point + load(bias) * transforms::output_gain : point;
                                   },
                                   [&](std::size_t y, std::size_t x, product_lanes value) {
                                     transforms::unscale(value).store_unaligned(sums + y * line + x * width + channel);
                                   });
    }
  }

  /// Calls `action(first pixel, pixels, offset within the box)` for each run of a box's pixels that is contiguous in
  /// the output, leaving out those of squares that overhang it.
  void for_each_line(const box& part, const auto& action) const noexcept {
    const std::size_t output_width = space_.width.output;
    const std::size_t height = std::min(part.height * Side, space_.height.output - part.y * Side);
    const std::size_t length = std::min(part.width * Side, output_width - part.x * Side);
    const std::size_t plane = part.image * space_.depth.output + part.z;
    const std::size_t first = (plane * space_.height.output + part.y * Side) * output_width + part.x * Side;
    if (part.width * Side == output_width && length == output_width) return action(first, height * length, 0);
    for (std::size_t row = 0; row < height; ++row) {
      action(first + row * output_width, length, row * part.width * Side);
    }
  }

  window space_;
  std::size_t planes_;
  bool transforms_bias_;  ///< whether the bias fits the output transform, where one addition serves a whole square
  std::size_t group_inputs_;
  std::size_t group_outputs_;
  box_grid<Arch> grid_;
  task_split tasks_;
  std::size_t group_panels_;
  std::size_t point_inputs_;   ///< elements of a transformed input, for one square and one point
  std::size_t point_weights_;  ///< elements of the transformed weights, for one panel and one point

  memory_layout packed_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  initial_sums bias_;
  section<std::int16_t> weights_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::byte> staged_highs_;
  section<std::int16_t> inputs_;
  section<std::int32_t> products_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
