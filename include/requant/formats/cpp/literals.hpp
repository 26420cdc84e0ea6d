// Numbers, names and the kernels' parameters as C++ source, in which `rq` stands for `requant`.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/graph/tensor.hpp>
#include <requant/kernels/window.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::detail::cpp {

/// A string literal of any bytes. All but plain ASCII is escaped, so it can also end a line comment: it holds no line
/// break, no trigraph and no control of the text's direction.
REQUANT_LAZY std::string string_literal(std::string_view words) {
  std::string spelt = "\"";
  for (const char letter : words) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= ' ' && code <= '~' && std::string_view("\"\\?*").find(letter) == std::string_view::npos) {
      spelt += letter;
    } else {
      spelt += text("\\", code / 64, code / 8 % 8, code % 8);
    }
  }
  return spelt + '"';
}

/// Lower-case words joined by underscores, of which "model" is one, so that it is no keyword and no macro.
REQUANT_LAZY std::string namespace_for(std::string_view name) {
  std::string words = "_";
  for (const char letter : name) {
    const char lower = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    const bool is_kept = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9');
    if (is_kept || words.back() != '_') words += is_kept ? lower : '_';
  }
  if (words.back() != '_') words += '_';
  if (words.size() > 1 && words[1] <= '9') words = "_model" + words;
  if (words.find("_model_") == std::string::npos) words += "model_";
  return words.substr(1, words.size() - 2);
}

REQUANT_LAZY std::string type_name(dtype type) {
  if (type == dtype::float32) return "float";
  if (type == dtype::boolean) return "bool";
  if (type == dtype::wide) return "::requant::wide_real";
  require(!is_floating(type), "there is no C++ form for ", type);
  return text("std::", type, "_t");
}

/// The full-width quantized type whose codes are stored as `type`.
REQUANT_LAZY std::string code_type_name(dtype type) {
  const bool is_unsigned = type == dtype::uint8 || type == dtype::uint16;
  return text(is_unsigned ? "rq::quint<" : "rq::qint<", std::min<std::size_t>(8 * size_of(type), 48), ">");
}

REQUANT_LAZY std::string enumerator_of(arithmetic_kind kind) {
  std::string name(to_string(kind));
  std::ranges::replace(name, '-', '_');
  return name;
}

REQUANT_LAZY std::string literal(arithmetic_kind kind) { return "rq::arithmetic_kind::" + enumerator_of(kind); }

/// The policy type for a layer whose inputs have `input_bits`.
REQUANT_LAZY std::string policy_name(arithmetic_kind kind, int input_bits = 8) {
  return "rq::arithmetic::" + enumerator_of(kind) + (input_bits > 8 ? "::wide" : "");
}

template <std::integral Integer>
std::string literal(Integer number) {
  if constexpr (std::is_same_v<Integer, bool>) {
    return number ? "true" : "false";
  } else {
    if (std::cmp_equal(+number, INT64_MIN)) return "INT64_MIN";
    return text(+number, std::cmp_greater(+number, INT64_MAX) ? "U" : "");
  }
}

/// The shortest digits that give the same float back.
REQUANT_LAZY std::string literal(float number) {
  if (!std::isfinite(number)) return text("std::bit_cast<float>(", std::bit_cast<std::uint32_t>(number), "U)");
  const std::string digits = text(number);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0F" : "F");
}

REQUANT_LAZY std::string literal(wide_real number) {
  return text("std::bit_cast<rq::wide_real>(std::int64_t{", literal(std::bit_cast<std::int64_t>(number)), "})");
}

REQUANT_LAZY std::string literal(rounding mode) {
  constexpr auto names = std::to_array<std::string_view>({"ties_up", "ties_even", "toward_zero", "twice", "float32"});
  return text("rq::rounding::", names.at(static_cast<std::size_t>(mode)));
}

REQUANT_LAZY std::string literal(multiplier scale) { return text("{", scale.mantissa, ", ", scale.shift, "}"); }
REQUANT_LAZY std::string literal(code_range codes) { return text("{", codes.min, ", ", codes.max, "}"); }
REQUANT_LAZY std::string literal(affine map) { return text("{", literal(map.scale), ", ", map.zero_point, "}"); }
REQUANT_LAZY std::string literal(const encoding& x) { return text("{", literal(x.map), ", ", literal(x.codes), "}"); }

REQUANT_LAZY std::string literal(const window_axis& axis) {
  return text("{.input = ", axis.input, ", .output = ", axis.output, ", .kernel = ", axis.kernel,
              ", .stride = ", axis.stride, ", .dilation = ", axis.dilation, ", .padding = ", axis.padding, "}");
}

/// Leaves out the axes that are not there.
REQUANT_LAZY std::string literal(const window& space, std::string_view separator = ", ") {
  std::string axes;
  const auto add = [&](std::string_view name, const window_axis& axis) {
    if (axis != window_axis{}) axes += text(axes.empty() ? "" : separator, name, " = ", literal(axis));
  };
  add(".depth", space.depth);
  add(".height", space.height);
  add(".width", space.width);
  return "{" + axes + "}";
}

/// A braced list. One that is too long for a line goes on lines of its own.
REQUANT_LAZY std::string list_of(const std::vector<std::string>& items) {
  constexpr std::size_t width = 112;
  std::string lines;
  std::string line;
  for (const std::string& item : items) {
    if (!line.empty() && line.size() + item.size() > width) lines += "\n    " + std::exchange(line, "") + ",";
    line += (line.empty() ? "" : ", ") + item;
  }
  return lines.empty() && line.size() < width / 2 ? "{" + line + "}" : "{" + lines + "\n    " + line + "}";
}

template <class Items>
std::string literals(const Items& items) {
  std::vector<std::string> spelt;
  spelt.reserve(items.size());
  for (const auto& item : items) {
    spelt.push_back(literal(item));
  }
  return list_of(spelt);
}

REQUANT_LAZY std::string elements_of(const tensor& contents) {
  return visit_dtype(contents.type(), [&]<class T>(std::type_identity<T>) -> std::string {
    if constexpr (std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, wide_real>) {
      return literals(contents.values<T>());
    } else {
      fail("there is no C++ form for ", contents.type());
    }
  });
}

REQUANT_LAZY std::string array_type(std::string_view element, std::size_t count) {
  return text("std::array<", element, ", ", count, ">");
}

}  // namespace requant::detail::cpp
