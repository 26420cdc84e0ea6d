// Vela's limits, on the builtin operators that a node is written as.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>

#include <requant/formats/tflite/export/file_graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/targets/ethos_u/npu.hpp>

namespace requant::detail::ethos_u {

using tflite::builtin;
using tflite::writing::file_graph;
using tflite::writing::file_operator;

inline constexpr std::int64_t longest_stride = 3;
inline constexpr std::int64_t longest_mean = 4096;
inline constexpr std::int64_t longest_axis = 65536;

/// One operator of a file. Each check throws if Vela would leave it to the CPU. A limit that nothing the writer makes
/// can exceed is not checked.
REQUANT_LAZY class placed_operator {
 public:
  placed_operator(const file_graph& part, const file_operator& step, ethos_u_npu npu)
      : part_(part), step_(step), is_u85_(npu == ethos_u_npu::u85) {}

  void check() const {
    if (keeps_state()) return;
    require(is_on_every_npu() || (is_u85_ && is_on_u85_alone()), "Vela leaves ", name_of(step_.code), " to the CPU");
    check_type(operand(step_.code == builtin::transpose_conv ? 2 : 0));
    check_type(part_[step_.outputs[0]]);
    switch (step_.code) {
      case builtin::conv_2d: return check_conv();
      case builtin::depthwise_conv_2d: return check_depthwise();
      case builtin::transpose_conv: return check_transposed();
      case builtin::fully_connected: return check_weights(0);
      case builtin::average_pool_2d:
      case builtin::max_pool_2d: return check_pool();
      case builtin::mean: return check_mean();
      case builtin::batch_matmul: return check_product();
      case builtin::resize_bilinear: return check_resize<tflite::resize_bilinear_options>();
      case builtin::resize_nearest_neighbor: return check_resize<tflite::resize_nearest_neighbor_options>();
      case builtin::strided_slice: return check_steps();
      case builtin::transpose: return check_transpose();
      case builtin::softmax: return check_softmax();
      case builtin::arg_max: return check_arg_max();
      case builtin::gather:
        return require(step_.options.get(tflite::gather_options::axis) == 0,
                       "it gathers along another axis than the first");
      default: return;
    }
  }

 private:
  bool is_one_of(std::initializer_list<builtin> codes) const { return std::ranges::count(codes, step_.code) > 0; }

  /// The CPU keeps the variables, and computes nothing for them.
  bool keeps_state() const {
    return is_one_of({builtin::var_handle, builtin::read_variable, builtin::assign_variable});
  }

  bool is_on_every_npu() const {
    using enum builtin;
    return is_one_of({conv_2d, depthwise_conv_2d, transpose_conv, fully_connected, batch_matmul}) ||
           is_one_of({average_pool_2d, max_pool_2d, mean, reduce_max, reduce_min, arg_max, softmax}) ||
           is_one_of({add, sub, mul, maximum, minimum, prelu, quantize}) ||
           is_one_of({logistic, tanh, hard_swish, leaky_relu, gelu, elu, exp, log, rsqrt, abs}) ||
           is_one_of({reshape, transpose, concatenation, slice, strided_slice, pad, padv2, mirror_pad}) ||
           is_one_of({resize_bilinear, resize_nearest_neighbor});
  }

  bool is_on_u85_alone() const {
    using enum builtin;
    return is_one_of({gather, reverse_v2, cast, select_v2, logical_and, logical_or, logical_not}) ||
           is_one_of({equal, less, less_equal, greater, greater_equal});
  }

  const value& operand(std::size_t input) const { return part_[step_.inputs[input]]; }
  const shape& dims(std::size_t input) const { return part_[step_.inputs[input]].dims(); }
  const shape& result() const { return part_[step_.outputs[0]].dims(); }
  shape integers(std::size_t input) const { return to_vector<std::int64_t>(*operand(input).constant); }

  void check_type(const value& held) const {
    using enum builtin;
    bool is_taken = held.quantized.has_value();
    if (held.type == dtype::int32) {
      is_taken = is_u85_ || is_one_of({add, sub, mul, arg_max, reshape, transpose, mirror_pad});
    } else if (held.type == dtype::int64 || held.type == dtype::boolean) {
      is_taken = is_u85_ || step_.code == arg_max;
    } else if (!is_taken && !is_floating(held.type)) {
      is_taken = is_one_of({arg_max, transpose, pad, padv2, mirror_pad, gather, select_v2});
    }
    require(is_taken, "Vela leaves ", name_of(step_.code), " of ", held.type, " to the CPU");
    require(held.constant || !held.extents.value().empty(), "Vela leaves a tensor without axes to the CPU");
  }

  /// Whether all axes before the last three have the extent 1.
  static bool has_one_image(const shape& extents) {
    return element_count(extents) == element_count(std::span(extents).last(std::min<std::size_t>(extents.size(), 3)));
  }

  /// SAME pads nothing where the windows happen to fit.
  template <class Options>
  bool is_padded(std::int64_t height, std::int64_t width) const {
    const auto overhangs = [&](std::size_t axis, std::int64_t stride, std::int64_t reach) {
      return (result()[axis] - 1) * stride + reach > dims(0)[axis];
    };
    return overhangs(1, step_.options.get(Options::stride_h), height) ||
           overhangs(2, step_.options.get(Options::stride_w), width);
  }

  /// A stride does not count along an axis with one output.
  template <class Options>
  bool takes_strides() const {
    return is_u85_ || ((step_.options.get(Options::stride_h) <= longest_stride || result()[1] == 1) &&
                       (step_.options.get(Options::stride_w) <= longest_stride || result()[2] == 1));
  }

  void check_weights(std::size_t channel_axis) const {
    const bool has_wide_sums = is_u85_ && part_[step_.outputs[0]].type == dtype::int16;
    const std::int64_t largest_sum = std::int64_t{INT8_MAX} << (has_wide_sums ? 24 : 16);
    require(channel_axis != 0 || dims(1).back() <= longest_axis, "it reads more than ", +longest_axis, " channels");
    const axis_split around = split_at(dims(1), channel_axis);
    if (std::cmp_greater(INT8_MAX * around.outer * around.inner, largest_sum)) {
      const shape weights = integers(1);
      shape sums(around.extent);
      for (std::size_t i = 0; i < weights.size(); ++i) {
        sums[i / around.inner % around.extent] += std::abs(weights[i]);
      }
      require(std::ranges::max(sums) <= largest_sum, "the magnitudes of a filter's weights add up to more than ",
              largest_sum);
    }
    const auto fits = [](std::int64_t bias) { return qint<41>::codes.contains(bias); };
    require(is_u85_ || std::ranges::all_of(integers(step_.inputs.size() - 1), fits), "its bias has more than 40 bits");
  }

  void check_conv() const {
    using options = tflite::conv_2d_options;
    const bool is_plain = step_.options.get(options::dilation_h) == 1 && step_.options.get(options::dilation_w) == 1 &&
                          !is_padded<options>(dims(1)[1], dims(1)[2]);
    const bool has_groups = dims(1).back() != dims(0).back();
    require((is_plain && !has_groups) || takes_strides<options>(),
            "a stride is above 3, with padding, dilation or groups");
    check_weights(0);
  }

  void check_depthwise() const {
    using options = tflite::depthwise_conv_2d_options;
    const std::int64_t stride = std::max(step_.options.get(options::stride_h), step_.options.get(options::stride_w));
    require(is_u85_ || stride <= longest_stride, "a stride is above 3");
    check_weights(3);
  }

  void check_transposed() const {
    const std::int32_t down = step_.options.get(tflite::transpose_conv_options::stride_h);
    const std::int32_t across = step_.options.get(tflite::transpose_conv_options::stride_w);
    const auto is_flat = [&](std::size_t axis) { return dims(1)[axis] == 1 && dims(2)[axis] == 1; };
    require(is_u85_ || (std::max(down, across) <= 2 && (down == across || is_flat(down == 1 ? 1 : 2))),
            "its strides are neither 1 nor 2");
    require(result()[1] >= dims(2)[1] * down && result()[2] >= dims(2)[2] * across,
            "its kernel is shorter than its stride");
    check_weights(0);
  }

  void check_pool() const {
    using options = tflite::pool_2d_options;
    const std::int64_t height = step_.options.get(options::filter_height);
    const std::int64_t width = step_.options.get(options::filter_width);
    const bool is_valid = !is_padded<options>(height, width);
    require(is_valid || takes_strides<options>(), "a stride is above 3, with padding");
    require(height <= 256 && height * width <= longest_axis, "its window is too large");
    require(is_valid || step_.code == builtin::max_pool_2d || std::max(height, width) <= 8,
            "its window spans more than 8, with padding");
  }

  void check_mean() const {
    const std::int64_t height = dims(0)[1] / result()[1];
    const std::int64_t width = dims(0)[2];
    const bool is_wide = operand(0).type == dtype::int16;
    require(std::max(height, width) <= longest_mean && (!is_wide || height * width <= longest_axis),
            "it takes too many pixels");
  }

  void check_product() const {
    if (is_u85_) return;
    require(operand(0).type == dtype::int8, "it multiplies two tensors of 16 bits");
    require(std::max(dims(0).back(), result().back()) <= longest_axis, "an axis is longer than ", +longest_axis);
  }

  template <class Options>
  void check_resize() const {
    const bool aligns_corners = step_.options.get(Options::align_corners);
    const bool has_half_pixels = step_.options.get(Options::half_pixel_centers);
    if (is_u85_) return check_any_resize(aligns_corners, has_half_pixels);
    const shape& x = dims(0);
    const bool only_doubles = step_.code == builtin::resize_bilinear && has_half_pixels;
    if ((x == result() && !only_doubles) || (x[1] == 1 && x[2] == 1)) return;
    require(x.front() == 1, "it has a batch");
    const std::int64_t less = aligns_corners ? 1 : 0;
    const auto grows_by = [&](std::int64_t factor) {
      const auto grows = [&](std::size_t axis) {
        const bool is_flat = result()[axis] == 1 && (aligns_corners || x[axis] == 1);
        return is_flat ? !only_doubles : result()[axis] - less == factor * (x[axis] - less);
      };
      return grows(1) && grows(2) && result()[1] * result()[2] > 1;
    };
    require(grows_by(2) || (!only_doubles && (grows_by(4) || grows_by(8))), "it does not grow an image by ",
            only_doubles ? "2" : "2, 4 or 8");
  }

  /// The U85 has an operator for it.
  void check_any_resize(bool aligns_corners, bool has_half_pixels) const {
    const shape& x = dims(0);
    const bool is_bilinear = step_.code == builtin::resize_bilinear;
    const std::int64_t largest = has_half_pixels || (!is_bilinear && !aligns_corners) ? 1024 : 2048;
    for (const std::size_t axis : {1U, 2U}) {
      const std::int64_t less = aligns_corners && x[axis] > 1 ? 1 : 0;
      const auto [factor, rest] = std::div(result()[axis] - less, x[axis] - less);
      require(result()[axis] > less && factor <= largest, "it grows an image by more than ", largest,
              ", or aligns the corners of one pixel");
      const bool is_power = rest == 0 && std::has_single_bit(static_cast<std::uint64_t>(factor));
      require(!is_bilinear || is_power || x[1] * x[2] == 1, "it does not grow an image by a power of 2");
    }
  }

  void check_steps() const {
    const shape steps = integers(3);
    for (std::size_t back = 1; back <= steps.size(); ++back) {
      require(steps[steps.size() - back] == 1 || back == 2 || back == 3,
              "it steps along another axis than height and width");
    }
  }

  void check_transpose() const {
    if (is_u85_) return;
    shape extents = dims(0);
    const bool is_one_image = has_one_image(extents);
    const shape order = integers(1);
    const std::size_t outer = std::max<std::size_t>(order.size(), 3) - 3;
    const bool moves_image_axes = std::ranges::equal(std::span(order).first(outer), first_axes(outer));
    const bool swaps_neighbours =
        moves_image_axes && order.size() <= 4 &&
        std::ranges::equal(order, first_axes(order.size()),
                           [](std::int64_t from, std::int64_t to) { return std::abs(from - to) <= 1; });
    require(operand(0).type != dtype::int32 || swaps_neighbours, "it moves int32 further than to the next axis");
    std::ranges::sort(extents, std::greater());
    extents.resize(is_one_image && moves_image_axes ? 1 : extents.size() - 2);
    require(std::cmp_less_equal(element_count(extents), longest_axis), "it moves axes that are too long");
  }

  void check_softmax() const {
    const shape x = with_rank(dims(0), std::max<std::size_t>(dims(0).size(), 3));
    require(x.end()[-3] * x.end()[-2] <= longest_axis, "it has too many rows");
  }

  void check_arg_max() const {
    require(is_u85_ || (integers(1).front() + 1 == std::ssize(dims(0)) && dims(0).back() <= 127),
            "it does not choose among at most 127 codes along the last axis");
    require(is_u85_ || has_one_image(dims(0)), "it has a batch");
  }

  const file_graph& part_;
  const file_operator& step_;
  bool is_u85_;
};

}  // namespace requant::detail::ethos_u
