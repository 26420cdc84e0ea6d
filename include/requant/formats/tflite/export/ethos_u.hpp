// What a file for Vela needs beyond one for LiteRT: the NPU's own operators as builtins, and care with long strides.
#pragma once

#include <algorithm>
#include <set>
#include <utility>

#include <requant/formats/tflite/export/functions.hpp>
#include <requant/formats/tflite/export/resize.hpp>

namespace requant::detail::tflite::writing {

REQUANT_LAZY void write_ethos_u_identity(const node_export& identity) {
  const auto op = identity.as<ops::ethosu_identity>();
  if (!op.table) return write_quantize(identity);
  const affine x = map_of(identity.input(0));
  const affine y = map_of(identity.output());
  require(op.scale.value_or(y.scale) == x.scale && op.zero_point.value_or(y.zero_point) == x.zero_point,
          "it rescales before its table");
  write_lookup(identity, *op.table);
}

REQUANT_LAZY void write_upscale_pool(const node_export& pool) {
  const auto& make = pool.make;
  const auto op = pool.as<ops::ethosu_upscale_pool>();
  const shape& result = pool.result_shape();
  const bool is_unpadded = std::ranges::count(op.pads, 0) == std::ssize(op.pads);
  const bool is_nearest = op.kernel_shape == shape{1, 1} && is_unpadded;
  const bool is_bilinear =
      op.kernel_shape == shape{2, 2} && op.rounding_mode == "NATURAL" && (is_unpadded || op.pads == shape{0, 0, 1, 1});
  require(is_nearest || is_bilinear, "it is no resize by 2");
  require_real(pool.input(0));
  const builtin_sampling sampling{.aligns_corners = is_bilinear && is_unpadded};
  pool.give(sampling.emit(make, is_nearest, pool.moved_in(0), result));
}

/// Vela unrolls a window with a stride above 3, and fails if it has first folded a PAD or a slice into that. So a
/// MAXIMUM that changes nothing comes between.
REQUANT_LAZY void shield_long_strides(file_graph& part) {
  const auto longest_stride = []<class Options>(const file_options& options, Options) {
    return std::max(options.get(Options::stride_h), options.get(Options::stride_w));
  };
  std::set<tensor_id> folded;
  for (file_operator& step : std::exchange(part.operators, {})) {
    const bool is_pool = step.code == builtin::average_pool_2d || step.code == builtin::max_pool_2d;
    const bool strides_far = (is_pool && longest_stride(step.options, pool_2d_options{}) > 3) ||
                             (step.code == builtin::conv_2d && longest_stride(step.options, conv_2d_options{}) > 3);
    if (strides_far && folded.contains(step.inputs[0])) {
      const tensor_id x = step.inputs[0];
      const auto lowest = static_cast<double>(codes_of_type(part[x]).min);
      step.inputs[0] = file_builder<>(part, part[x].name).with_number(builtin::maximum, x, lowest);
    }
    const bool is_folded =
        step.code == builtin::pad || step.code == builtin::slice || step.code == builtin::strided_slice;
    if (is_folded && part[step.outputs[0]].quantized) folded.insert(step.outputs[0]);
    part.operators.push_back(std::move(step));
  }
}

REQUANT_LAZY rule_table<node_writer> ethos_u_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::ethosu_identity::name, write_ethos_u_identity<>},
      {ops::ethosu_upscale_pool::name, write_upscale_pool<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
