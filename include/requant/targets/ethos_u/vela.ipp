// Vela's limits, on the builtin operators that a node is written as.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/exporter.hpp>
#include <requant/targets/ethos_u/vela.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {
namespace detail::vela {

using tflite::builtin;
using tflite::padding_kind;
using tflite::writing::file_graph;
using tflite::writing::file_operator;

/// One operator of a file. Each check throws if Vela would leave it to the CPU.
REQUANT_LAZY class placed_operator {
 public:
  placed_operator(const file_graph& part, const file_operator& step) : part_(part), step_(step) {}

  void check() const {
    if (keeps_state()) return;
    const value& y = part_[step_.outputs[0]];
    const bool gives_positions = is_one_of({builtin::arg_max, builtin::reshape}) && !is_floating(y.type);
    require(y.quantized || gives_positions, "Vela leaves ", name_of(step_.code), " of ", y.type, " to the CPU");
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
      case builtin::quantize:
        return require(part_[step_.inputs[0]].quantized.has_value(), "its input is not quantized");
      default: require(has_no_limits(), "Vela leaves ", name_of(step_.code), " to the CPU");
    }
  }

 private:
  static constexpr std::int64_t longest_stride = 3;
  static constexpr std::int64_t longest_axis = 65536;

  bool is_one_of(std::initializer_list<builtin> codes) const { return std::ranges::count(codes, step_.code) > 0; }

  /// The CPU keeps the variables, and computes nothing for them.
  bool keeps_state() const {
    return is_one_of({builtin::var_handle, builtin::read_variable, builtin::assign_variable});
  }

  bool has_no_limits() const {
    using enum builtin;
    return is_one_of({add,           sub,        mul,        maximum, minimum,    prelu,      logistic,
                      tanh,          hard_swish, leaky_relu, gelu,    elu,        exp,        reshape,
                      concatenation, slice,      pad,        padv2,   mirror_pad, reduce_max, reduce_min});
  }

  const shape& dims(std::size_t input) const { return part_[step_.inputs[input]].dims(); }
  const shape& result() const { return part_[step_.outputs[0]].dims(); }
  shape integers(std::size_t input) const { return to_vector<std::int64_t>(*part_[step_.inputs[input]].constant); }

  template <class Options>
  bool has_short_strides() const {
    return std::max(step_.options.get(Options::stride_h), step_.options.get(Options::stride_w)) <= longest_stride;
  }

  void check_weights(std::size_t channel_axis) const {
    constexpr std::int64_t largest_sum = std::int64_t{127} * 65536;
    const shape weights = integers(1);
    const axis_split around = split_at(dims(1), channel_axis);
    shape sums(around.extent);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      sums[i / around.inner % around.extent] += std::abs(weights[i]);
    }
    require(std::ranges::max(sums) <= largest_sum, "the magnitudes of a filter's weights add up to more than ",
            +largest_sum);
    const auto fits = [](std::int64_t bias) { return qint<40>::codes.contains(bias); };
    require(std::ranges::all_of(integers(step_.inputs.size() - 1), fits), "its bias has more than 40 bits");
  }

  void check_conv() const {
    using options = tflite::conv_2d_options;
    const bool is_plain = step_.options.get(options::padding) == padding_kind::valid &&
                          step_.options.get(options::dilation_h) == 1 && step_.options.get(options::dilation_w) == 1;
    require(is_plain || has_short_strides<options>(), "a stride is above 3, with padding or dilation");
    check_weights(0);
  }

  void check_depthwise() const {
    require(has_short_strides<tflite::depthwise_conv_2d_options>(), "a stride is above 3");
    check_weights(3);
  }

  void check_transposed() const {
    const std::int32_t down = step_.options.get(tflite::transpose_conv_options::stride_h);
    const std::int32_t across = step_.options.get(tflite::transpose_conv_options::stride_w);
    const auto is_flat = [&](std::size_t axis) { return dims(1)[axis] == 1 && dims(2)[axis] == 1; };
    require(std::max(down, across) <= 2 && (down == across || is_flat(down == 1 ? 1 : 2)),
            "its strides are neither 1 nor 2");
    check_weights(0);
  }

  void check_pool() const {
    using options = tflite::pool_2d_options;
    const bool is_valid = step_.options.get(options::padding) == padding_kind::valid;
    const std::int64_t height = step_.options.get(options::filter_height);
    const std::int64_t width = step_.options.get(options::filter_width);
    require(is_valid || has_short_strides<options>(), "a stride is above 3, with padding");
    require(height <= 256 && height * width <= longest_axis, "its window is too large");
    require(is_valid || step_.code == builtin::max_pool_2d || std::max(height, width) <= 8,
            "its window spans more than 8, with padding");
  }

  void check_mean() const {
    const std::int64_t height = dims(0)[1] / result()[1];
    const std::int64_t width = dims(0)[2];
    const bool is_wide = part_[step_.inputs[0]].type == dtype::int16;
    require(std::max(height, width) <= 4096 && (!is_wide || height * width <= longest_axis),
            "it takes too many pixels");
  }

  void check_product() const {
    require(part_[step_.inputs[0]].type == dtype::int8, "it multiplies two tensors of 16 bits");
    require(std::max(dims(0).back(), result().back()) <= longest_axis, "an axis is longer than ", +longest_axis);
  }

  template <class Options>
  void check_resize() const {
    const shape& x = dims(0);
    if (x == result() || (x[1] == 1 && x[2] == 1)) return;
    const std::int64_t less = step_.options.get(Options::align_corners) ? 1 : 0;
    const auto grows_by = [&](std::int64_t factor) {
      const auto grows = [&](std::size_t axis) {
        return result()[axis] - less == factor * (x[axis] - less) || result()[axis] * x[axis] == 1;
      };
      return grows(1) && grows(2);
    };
    const bool only_doubles = step_.code == builtin::resize_bilinear && step_.options.get(Options::half_pixel_centers);
    require(grows_by(2) || (!only_doubles && (grows_by(4) || grows_by(8))), "it does not grow an image by ",
            only_doubles ? "2" : "2, 4 or 8");
  }

  void check_steps() const {
    const shape steps = integers(3);
    for (std::size_t back = 1; back <= steps.size(); ++back) {
      require(steps[steps.size() - back] == 1 || back == 2 || back == 3,
              "it steps along another axis than height and width");
    }
  }

  void check_transpose() const {
    shape extents = dims(0);
    const bool is_one_image =
        element_count(extents) == element_count(std::span(extents).last(std::min<std::size_t>(extents.size(), 3)));
    std::ranges::sort(extents, std::greater());
    extents.resize(is_one_image ? 1 : extents.size() - 2);
    require(std::cmp_less_equal(element_count(extents), longest_axis), "it moves axes that are too long");
  }

  void check_softmax() const {
    const shape x = with_rank(dims(0), std::max<std::size_t>(dims(0).size(), 3));
    require(x.end()[-3] * x.end()[-2] < longest_axis, "it has too many rows");
  }

  void check_arg_max() const {
    require(part_[step_.inputs[0]].quantized && integers(1).front() + 1 == std::ssize(dims(0)) && dims(0).back() <= 127,
            "it does not choose among at most 127 codes along the last axis");
  }

  const file_graph& part_;
  const file_operator& step_;
};

}  // namespace detail::vela

REQUANT_API lowering_target vela_target() {
  using namespace detail;
  const auto objection = [](const node& subject, const graph& model) {
    const auto attempt = [&] {
      const vela::file_graph part = tflite::writing::builtins_for(subject, model);
      require(!subject.is<ops::table>() || part.operators.size() == 1, "Vela has no builtin for its function, at ",
              model.values[subject.inputs[0]].type);
      for (const vela::file_operator& written : part.operators) {
        vela::placed_operator<>(part, written).check();
      }
      return std::string();
    };
    return catching<error>(attempt, [](const error& cause) { return std::string(cause.what()); });
  };
  lowering_target target = litert_target();
  target.name = "ethos-u";
  target.arithmetic = arithmetic_kind::ethos_u;
  target.types = {dtype::int8, dtype::uint8, dtype::int16};
  target.operators = {{{}, objection}};
  target.float_operators.clear();
  return target;
}

}  // namespace requant
