// The numbers by which a .tosa file knows types and operators, as of version 1.0 of the specification.
#pragma once

#include <cstdint>

namespace requant::detail::tosa {

inline constexpr const char* file_identifier = "TOSA";

/// Integers have no sign of their own: a RESCALE says whether it reads its input as unsigned.
enum class number_type : std::int32_t { boolean = 1, int8 = 3, int16 = 4, int32 = 5, int48 = 6, shape = 10 };

/// The table of an operator's attributes has the same number in its union.
enum class opcode : std::int32_t {
  none = 0,  ///< an input of the graph
  argmax = 1,
  avg_pool2d = 2,
  conv2d = 3,
  conv3d = 4,
  depthwise_conv2d = 5,
  matmul = 7,
  max_pool2d = 8,
  transpose_conv2d = 10,
  clamp = 11,
  add = 15,
  arithmetic_right_shift = 16,
  logical_and = 21,
  logical_left_shift = 22,
  logical_or = 24,
  logical_xor = 25,
  maximum = 26,
  minimum = 27,
  mul = 28,
  sub = 30,
  table = 31,
  bitwise_not = 33,
  clz = 35,
  logical_not = 40,
  select = 45,
  equal = 46,
  greater = 47,
  greater_equal = 48,
  reduce_all = 49,
  reduce_any = 50,
  reduce_max = 51,
  reduce_min = 52,
  reduce_sum = 54,
  concat = 55,
  pad = 56,
  reshape = 57,
  reverse = 58,
  slice = 59,
  tile = 60,
  transpose = 61,
  gather = 62,
  resize = 64,
  cast = 65,
  rescale = 66,
  constant = 67,
  identity = 68,
  const_shape = 75,
};

// Settings of attributes.
inline constexpr std::int32_t propagate_nan = 1;
inline constexpr std::int32_t single_round = 1;
inline constexpr std::int32_t nearest_mode = 1;
inline constexpr std::int32_t bilinear_mode = 2;

/// The limits of the level "8K", which implementations are held to.
namespace level {
inline constexpr std::int64_t max_rank = 6;
inline constexpr std::int64_t max_window = 8192;  ///< of a kernel, its stride and its padding
inline constexpr std::int64_t max_scale = 256;
inline constexpr std::int64_t max_list = 64;
}  // namespace level

/// The bytes that a constant's element takes in the file.
constexpr int width_of(number_type type) noexcept {
  switch (type) {
    case number_type::boolean:
    case number_type::int8: return 1;
    case number_type::int16: return 2;
    case number_type::int32: return 4;
    case number_type::int48: return 6;
    case number_type::shape: break;
  }
  return 8;
}

}  // namespace requant::detail::tosa
