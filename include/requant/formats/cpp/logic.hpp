// Comparisons, truth values and bits.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <requant/formats/cpp/arithmetic.hpp>
#include <requant/ops/logic/comparison.hpp>
#include <requant/ops/logic/packing.hpp>

namespace requant::detail::cpp {

/// y = a `symbol` b, for one of the language's operators.
REQUANT_LAZY void write_infix(layer_writer& layer, std::string_view symbol) {
  const std::string a = number_at(layer, 0);
  write_results(layer, text(a, " ", symbol, " ", number_at(layer, 1)));
}

/// `relation` is one of the standard library's function objects. Codes are first brought to one scale.
REQUANT_LAZY void write_comparison(layer_writer& layer, std::string_view relation) {
  std::string a = number_at(layer, 0);
  std::string b = number_at(layer, 1);
  if (layer.context.input(0).quantized) {
    const auto scales = code_comparison::between({}, layer.context.input(0), layer.context.input(1));
    if (scales.a_factor != scales.b_factor) {
      a += text(" * std::int64_t{", scales.a_factor, "}");
      b += text(" * std::int64_t{", scales.b_factor, "}");
    }
  }
  write_elements(layer, text("std::", relation, "<>{}(", a, ", ", b, ")"));
}

REQUANT_LAZY void write_where(layer_writer& layer) {
  const std::string condition = element_at(layer, 0);
  const std::string if_true = element_at(layer, 1);
  write_elements(layer, text(condition, " ? ", if_true, " : ", element_at(layer, 2)));
}

REQUANT_LAZY void write_bit_shift(layer_writer& layer) {
  write_call(layer, "bit_shift", both_numbers(layer) + ", " + literal(layer.as<ops::bit_shift>().direction == "LEFT"));
}

REQUANT_LAZY void write_digits(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::pack>>();  // Unpack has its attributes but one
  const bool packs = layer.source.is<ops::pack>();
  const operand& x = layer.context.input(0);
  const operand& y = layer.context.output(0);
  const digit_layout layout = op.layout(packs ? y.type : x.type);
  const std::string arguments =
      text(braced(layout.radix, layout.digits, layout.width, layout.word_bits), ", ",
           lines_literal(split_operand(packs ? x : y, op.axis)), ", ", converted_input(layer, 0));
  write_through(layer, dtype::int64, [&](const std::string& results) {
    if (packs) return layer.fail_if(text("rq::kernels::pack_digits(", arguments, ", ", results, ")"));
    layer.statement("rq::kernels::unpack_digits(", arguments, ", ", results, ");");
  });
}

}  // namespace requant::detail::cpp
