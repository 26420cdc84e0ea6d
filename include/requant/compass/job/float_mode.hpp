// The values of the field `trigger_float_op`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/dtype.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail::cfg {

/// What the weights of a float layer are stored as.
enum class weight_kind : std::uint8_t { floats, integers, float8, float4 };

/// "disable", "float16_preferred", "float32_act_int_wht" and the like. A final "!" overrides what the NPU's library
/// supports, which is not consulted here.
struct float_mode {
  bool is_float = false;
  dtype activations = dtype::float32;
  weight_kind weights = weight_kind::floats;

  REQUANT_LAZY explicit float_mode(std::string_view words) {
    constexpr std::array types{dtype::float32, dtype::float16, dtype::bfloat16};
    constexpr std::array kinds{"_preferred", "_act_int_wht", "_act_fp8e4m3fn_wht", "_act_fp4e2m1fn_wht"};
    std::vector<std::string> names{"disable"};
    for (const dtype type : types) {
      for (const char* kind : kinds) {
        names.push_back(text(type, kind));
      }
    }
    const std::size_t index = spelling::choice(words.substr(0, words.find_last_not_of('!') + 1), names);
    if (index == 0) return;
    is_float = true;
    activations = types.at((index - 1) / kinds.size());
    weights = static_cast<weight_kind>((index - 1) % kinds.size());
  }
};

}  // namespace requant::detail::cfg
