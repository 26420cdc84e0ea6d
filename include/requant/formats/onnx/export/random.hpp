// The export rule for noise whose shape is not fixed. Any other noise is a constant by now.
#pragma once

#include <string>

#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

/// The file keeps the distribution and the seed. Another runtime has a generator of its own.
REQUANT_LAZY void export_noise(node_export& out) {
  const auto op = out.as<ops::noise>();
  out.attributes = {{"seed", op.seed}};
  const std::string blank = out.add("ConstantOfShape", {out.writer.cast(out.real(0), dtype::int64)});
  std::string numbers =
      out.add_main(op.distribution == "normal" ? "RandomNormalLike" : "RandomUniformLike", {blank})[0];
  if (op.distribution == "gumbel") {
    numbers = out.add("Neg", {out.add("Log", {out.add("Neg", {out.add("Log", {numbers})})})});
  }
  out.finish({numbers});
}

REQUANT_LAZY rule_table<node_writer> random_writers() {
  static constexpr format_rule<node_writer> rules[] = {{ops::noise::name, export_noise}};
  return rules;
}

}  // namespace requant::detail::onnx
