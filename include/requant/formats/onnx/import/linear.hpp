// Import rules for convolutions, matrix products and the recurrent layers.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// A convolution's input and weights have one rank, which either of them or `kernel_shape` may tell.
REQUANT_LAZY void share_convolution_rank(node_import& in) {
  const shape kernel = in.take("kernel_shape", shape{});
  std::optional<std::size_t> rank = in.builder().rank(in.input(1));
  if (!rank) rank = kernel.empty() ? in.builder().rank(in.input(0)) : kernel.size() + 2;
  if (!rank) return;
  in.builder().note_rank(in.input(0), *rank);
  in.builder().note_rank(in.input(1), *rank);
}

REQUANT_LAZY void import_conv(node_import& in) {
  share_convolution_rank(in);
  in.set_input(1, in.channels_last(in.input(1)));
  in.keep_channels_last();
}

/// [C, O / groups, k...] to [O, k..., C / groups], by way of [groups, C / groups, O / groups, k...].
REQUANT_LAZY value_id regroup_transposed_weights(node_import& in, value_id weights, std::int64_t groups) {
  const std::optional<std::size_t> rank = in.builder().rank(weights);
  require(rank && *rank >= 3 && *rank <= max_rank, "grouped weights need a known rank of 3 or more");
  const auto with_leading_extent = [&](value_id x, std::int64_t leading) {
    shape target(*rank + 1, 0);  // 0 keeps an extent
    target[0] = leading;
    target[1] = -1;
    const value_id result = in.add(ops::reshape::name, {x, in.add_integers("shape", target)});
    in.builder().note_rank(result, target.size());
    return result;
  };
  const value_id first_axis = in.add_integers("axes", {0});
  const value_id grouped = with_leading_extent(in.add(ops::unsqueeze::name, {weights, first_axis}), groups);
  return in.add(ops::squeeze::name, {with_leading_extent(in.channels_last(grouped), 1), first_axis});
}

REQUANT_LAZY void import_conv_transpose(node_import& in) {
  share_convolution_rank(in);
  const auto groups = attribute_or<std::int64_t>(in.attributes, "group", 1);
  in.set_input(1, groups == 1 ? in.move_axis(in.input(1), 0, -1) : regroup_transposed_weights(in, in.input(1), groups));
  in.keep_channels_last();
}

/// alpha * A' B' + beta * C. From opset 29, A may have any rank.
REQUANT_LAZY void import_gemm(node_import& in) {
  value_id a = in.input(0);
  if (in.opset < 29) in.builder().note_rank(a, 2);
  const std::optional<std::size_t> rank = in.builder().rank(a);
  if (in.take("transA", false) && rank != 1) a = in.move_axis(a, -1, -2);
  value_id result =
      in.add_main(ops::matmul::name, {a, in.input(1)},
                  {{"transpose_b", in.take("transB", std::int64_t{0})}, {"alpha", in.take("alpha", 1.0F)}});
  if (rank) in.builder().note_rank(result, *rank);
  if (const float beta = in.take("beta", 1.0F); in.has_input(2) && beta != 0) {
    const value_id c = in.input(2);
    result =
        in.add(ops::add::name,
               {result, beta == 1 ? c : in.add(ops::mul::name, {c, in.add_constant("beta", scalar_tensor(beta))})});
  }
  in.set_output(0, result);
}

/// Before opset 7 an attribute said whether Y was wanted, which the list of outputs tells as well.
REQUANT_LAZY void import_recurrent(node_import& in) {
  in.attributes.erase("output_sequence");
  in.keep();
  for (std::size_t index = 0; index < in.outputs.size(); ++index) {
    if (in.has_output(index)) in.builder().note_rank(in.outputs[index], index == 0 ? 4 : 3);
  }
}

REQUANT_LAZY rule_table<node_reader> linear_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"Conv", import_conv},      {"ConvTranspose", import_conv_transpose},
      {"GRU", import_recurrent},  {"Gemm", import_gemm},
      {"LSTM", import_recurrent}, {"RNN", import_recurrent},
  };
  return rules;
}

}  // namespace requant::detail::onnx
