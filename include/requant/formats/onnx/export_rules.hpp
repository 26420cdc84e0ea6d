// Finding export rules. An operator without one cannot be written.
#pragma once

#include <string_view>

#include <requant/formats/onnx/export/arithmetic.hpp>
#include <requant/formats/onnx/export/control.hpp>
#include <requant/formats/onnx/export/conversion.hpp>
#include <requant/formats/onnx/export/layers.hpp>
#include <requant/formats/onnx/export/movement.hpp>
#include <requant/formats/onnx/export/random.hpp>

namespace requant::detail::onnx {

/// The operators that have ONNX's name, attributes and operands.
REQUANT_LAZY rule_table<node_writer> unchanged_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::abs, ops::acos, ops::acosh, ops::asin, ops::asinh, ops::atan, ops::atanh, ops::ceil, ops::celu,
               ops::cos, ops::cosh, ops::elu, ops::erf, ops::exp, ops::floor, ops::gelu, ops::hard_sigmoid,
               ops::hard_swish, ops::leaky_relu, ops::log, ops::mish, ops::neg, ops::reciprocal, ops::relu, ops::round,
               ops::selu, ops::shrink, ops::sigmoid, ops::sign, ops::sin, ops::sinh, ops::softplus, ops::softsign,
               ops::sqrt, ops::tan, ops::tanh, ops::thresholded_relu, ops::max, ops::min, ops::pow, ops::prelu,
               ops::logical_and, ops::bitwise_and, ops::bitwise_not, ops::bitwise_or, ops::bitwise_xor, ops::equal,
               ops::greater, ops::greater_or_equal, ops::is_inf, ops::is_nan, ops::less, ops::less_or_equal,
               ops::logical_not, ops::logical_or, ops::logical_xor, ops::arg_max, ops::arg_min, ops::cum_sum,
               ops::hardmax, ops::reduce_l1, ops::reduce_l2, ops::reduce_max, ops::reduce_mean, ops::reduce_min,
               ops::reduce_prod, ops::reduce_sum, ops::reduce_sum_square, ops::cast_like, ops::center_crop_pad,
               ops::concat, ops::depth_to_space, ops::flatten, ops::shape_of, ops::size, ops::gather, ops::non_zero,
               ops::one_hot, ops::unique, ops::dynamic_quantize_linear, ops::layer_normalization,
               ops::non_max_suppression, ops::det, ops::mel_weight_matrix>,
       export_unchanged},
      {ops::tensor_scatter::name, since<24>},
      {ops::cum_prod::name, since<26>},
      {each_of<ops::expm1, ops::log1p>, since<29>},
  };
  return rules;
}

/// Null if there is none.
REQUANT_LAZY const format_rule<node_writer>* find_export_rule(std::string_view op) {
  return find_rule({unchanged_writers(), arithmetic_writers(), control_writers(), conversion_writers(), layer_writers(),
                    movement_writers(), random_writers()},
                   op);
}

}  // namespace requant::detail::onnx
