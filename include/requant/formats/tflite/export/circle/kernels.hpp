// The kernels of the two runtimes of Samsung's ONE, by builtin and by type. Both have few for int8.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>

#include <requant/formats/tflite/circle_runtime.hpp>
#include <requant/formats/tflite/export/file_graph.hpp>
#include <requant/formats/tflite/export/types.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail::tflite::writing::for_circle {

/// The types that a kernel takes, as bits of a set.
enum type_set : std::uint8_t { floats = 1, bytes = 2, words = 4, ints = 8, longs = 16, bools = 32, all_types = 63 };

/// Codes of int8 count as bytes, since the file will hold them as uint8.
REQUANT_LAZY unsigned type_bit_of(const value& subject) {
  switch (subject.type) {
    case dtype::float32: return floats;
    case dtype::uint8: return bytes;
    case dtype::int8: return subject.quantized ? bytes : 0;
    case dtype::int16: return words;
    case dtype::int32: return ints;
    case dtype::int64: return longs;
    case dtype::boolean: return bools;
    default: return 0;
  }
}

REQUANT_LAZY unsigned types_taken(builtin code, circle_runtime runtime) {
  struct kernel {
    builtin code;
    unsigned in_onert;
    unsigned in_interpreter;
  };
  constexpr unsigned integers = ints | longs;
  static constexpr kernel kernels[] = {
      {builtin::abs, floats, floats},
      {builtin::add, floats | bytes | integers, floats | bytes | words | integers},
      {builtin::arg_max, floats | bytes | ints, floats | bytes},
      {builtin::arg_min, floats | bytes | ints, 0},
      {builtin::average_pool_2d, floats | bytes, floats | bytes | words},
      {builtin::batch_matmul, floats, floats},
      {builtin::cast, all_types & ~words, all_types},
      {builtin::concatenation, floats | bytes | integers, floats | bytes | integers},
      {builtin::conv_2d, floats | bytes, floats | bytes | words},
      {builtin::cos, floats, floats},
      {builtin::depthwise_conv_2d, floats | bytes, floats | bytes | words},
      {builtin::dequantize, bytes, bytes | words},
      {builtin::div, floats, floats},
      {builtin::elu, floats, floats},
      {builtin::equal, floats | integers, floats | integers},
      {builtin::exp, floats, floats},
      {builtin::floor, floats, floats},
      // On bytes it takes one scale for all of its weights.
      {builtin::fully_connected, floats, floats},
      {builtin::gather, floats | bytes | ints, floats | ints},
      {builtin::gelu, floats, floats},
      {builtin::greater, floats | integers, floats | integers},
      {builtin::greater_equal, floats | integers, floats | integers},
      {builtin::hard_swish, 0, floats},
      {builtin::leaky_relu, floats, floats | bytes},
      {builtin::less, floats | integers, floats | integers},
      {builtin::less_equal, floats | integers, floats | integers},
      {builtin::log, floats, floats},
      {builtin::log_softmax, floats, floats},
      {builtin::logical_and, bools, bools},
      {builtin::logical_not, bools, bools},
      {builtin::logical_or, bools, bools},
      {builtin::logistic, floats | bytes, floats | bytes},
      {builtin::max_pool_2d, floats | bytes, floats | bytes | words},
      {builtin::maximum, floats | bytes, floats | bytes},
      {builtin::mean, floats | bytes, floats | bytes | words},
      {builtin::minimum, floats | bytes | ints, floats | bytes},
      {builtin::mirror_pad, 0, floats | bytes},
      {builtin::mul, floats | bytes | integers, floats | words | integers},
      {builtin::neg, floats | integers, floats},
      {builtin::pad, floats | bytes, floats | bytes},
      {builtin::padv2, floats | bytes, floats | bytes},
      {builtin::pow, floats, floats},
      {builtin::prelu, 0, floats | bytes},
      {builtin::quantize, floats, floats | bytes | words},
      {builtin::reduce_max, floats | ints, floats},
      {builtin::reduce_prod, floats, floats},
      {builtin::relu, floats, floats},
      {builtin::relu6, floats, floats},
      {builtin::reshape, all_types & ~words, all_types},
      {builtin::resize_bilinear, floats | bytes, floats | bytes},
      {builtin::resize_nearest_neighbor, 0, floats | bytes},
      {builtin::reverse_v2, floats, floats | bytes},
      {builtin::round, floats, floats},
      {builtin::rsqrt, floats, floats},
      {builtin::select_v2, floats, floats | integers},
      {builtin::sign, 0, floats},
      {builtin::sin, floats, floats},
      {builtin::slice, floats | bytes, floats | bytes},
      {builtin::softmax, floats | bytes, floats | bytes},
      {builtin::sqrt, floats, floats},
      {builtin::strided_slice, floats | integers, floats | bytes | integers},
      {builtin::sub, floats | bytes | integers, floats | bytes | integers},
      {builtin::sum, floats, floats},
      {builtin::tanh, floats | bytes, floats | bytes},
      {builtin::transpose, floats | bytes | ints, floats | bytes | longs},
      {builtin::transpose_conv, 0, floats | bytes | words},
      {circle_builtin::gru, 0, floats},
      {circle_builtin::instance_norm, 0, floats},
      {circle_builtin::rms_norm, floats, floats},
  };
  const auto* found = std::ranges::find(kernels, code, &kernel::code);
  if (found == std::end(kernels)) return 0;
  return runtime == circle_runtime::onert ? found->in_onert : found->in_interpreter;
}

/// The tensor whose type picks an operator's kernel.
REQUANT_LAZY const file_tensor& main_operand(const file_graph& part, const file_operator& step) {
  if (step.code == builtin::transpose_conv) return part[step.inputs[2]];
  if (step.code == builtin::select_v2) return part[step.inputs[1]];
  return part[step.inputs.empty() ? step.outputs[0] : step.inputs[0]];
}

REQUANT_LAZY shape integers_in(const file_tensor& list) { return to_vector<std::int64_t>(*list.constant); }

/// Whether an operator only takes bytes from one sign to the other. Nothing is left of it once all are uint8.
REQUANT_LAZY bool only_changes_sign(const file_graph& part, const file_operator& step) {
  if (step.code != builtin::quantize) return false;
  const file_tensor& x = part[step.inputs[0]];
  const file_tensor& y = part[step.outputs[0]];
  if (type_bit_of(x) != bytes || type_bit_of(y) != bytes) return false;
  const auto zero_of = [](const value& codes) { return map_of(codes).zero_point - codes_of_type(codes).min; };
  return map_of(x).scale == map_of(y).scale && zero_of(x) == zero_of(y);
}

/// What a kernel asks beyond its type, as the end of a sentence; empty if the operator has that.
REQUANT_LAZY std::string unmet_limit(const file_graph& part, const file_operator& step, circle_runtime runtime) {
  const file_tensor& x = main_operand(part, step);
  const file_tensor& y = part[step.outputs[0]];
  const bool is_onert = runtime == circle_runtime::onert;
  const char* const above_four_axes = y.dims().size() > 4 ? "with more than four axes" : "";
  switch (step.code) {
    case builtin::batch_matmul: return is_onert && x.constant ? "with a constant first factor" : above_four_axes;
    case builtin::conv_2d: return part[step.inputs[1]].dims().back() == x.dims().back() ? "" : "with groups";
    case builtin::mean:
      return x.type != dtype::int16 || integers_in(part[step.inputs[1]]) == shape{1, 2} ? "" : "over these axes";
    case builtin::mirror_pad:
    case builtin::pad:
    case builtin::padv2:
    case builtin::reduce_max:
    case builtin::slice: return above_four_axes;
    case builtin::quantize: return is_onert && y.type == dtype::int16 ? "with a result of int16" : "";
    case builtin::reshape:
    case builtin::gather:
    case builtin::concatenation: return "";
    case builtin::transpose_conv:
      return step.options.get(transpose_conv_options::activation) == activation_kind::none ? "" : "with an activation";
    default: return is_onert || step.inputs.size() < 2 ? "" : above_four_axes;
  }
}

/// Such as "SIGN of float32", if the runtime has no kernel for an operator. Otherwise empty.
REQUANT_LAZY std::string missing_kernel(const file_graph& part, const file_operator& step, circle_runtime runtime) {
  if (only_changes_sign(part, step)) return "";
  const file_tensor& x = main_operand(part, step);
  const bool has_type = (types_taken(step.code, runtime) & type_bit_of(x)) != 0;
  const std::string limit = has_type ? unmet_limit(part, step, runtime) : "";
  if (has_type && limit.empty()) return "";
  const dtype stored = type_bit_of(x) == bytes ? dtype::uint8 : x.type;
  return text(circle_name_of(step.code), " of ", stored, limit.empty() ? "" : " ", limit);
}

}  // namespace requant::detail::tflite::writing::for_circle
