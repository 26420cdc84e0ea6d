// Import rules for the other layers of language models: gates, experts, and those that carry a state.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/import/attention.hpp>
#include <requant/formats/onnx/import/control.hpp>

namespace requant::detail::onnx {

/// activation(a) * b
template <class Activation>
void import_gated_unit(node_import& in) {
  const value_id gate = in.add(Activation::name, {in.input(0)}, in.attributes);
  in.set_output(0, in.add_main(ops::mul::name, {gate, in.input(1)}));
}

/// Every row meets every group's weights, and the chosen products are gathered. Gathering weights instead would take
/// a matrix of memory for each choice.
REQUANT_LAZY value_id grouped_matmul(node_import& in, const node_builder& make) {
  const bool transposes = in.take("transB", false);
  const value_id by_group =
      in.add_main(ops::matmul::name, {in.input(0), in.input(1)}, {{"transpose_b", transposes ? 1 : 0}});
  value_id by_row = make.transpose(by_group, {1, 0, 2});
  if (in.has_input(3)) by_row = make(ops::add::name, {by_row, in.input(3)});
  return make(ops::gather_nd::name, {by_row, make.unsqueeze(in.input(2), {2})}, {{"batch_dims", 1}});
}

/// A depthwise convolution over the past samples and the new ones.
REQUANT_LAZY void import_causal_convolution(node_import& in) {
  const node_builder make = in.make();
  const shape weights = in.builder().model.values[in.input(1)].extents.value_or(shape{});
  require(weights.size() == 3 && is_static(weights), "the weights must have a known shape of rank 3");
  const shape dilation = window_attributes::checked("dilation", {in.take("dilation", std::int64_t{1})}, 1, 1);
  const auto activation = in.take<std::string>("activation", "none");
  require(activation == "none" || activation == "silu" || activation == "swish", "attribute 'activation' cannot be '",
          activation, "'");
  require_no_attributes(in);

  const value_id x = in.input(0);
  const value_id samples =
      in.has_input(3) ? make.concat({in.input(3), x}, 2)
                      : make(ops::pad::name, {x, make.integers({0, 0, (weights[2] - 1) * dilation[0], 0, 0, 0})});
  // One more position than is needed, so that the window fits even if there are no new samples.
  const shape swapped{0, 2, 1};
  value_id y = in.add_main(
      ops::conv::name, {make.transpose(samples, swapped), make.transpose(in.input(1), swapped), in.optional_input(2)},
      {{"group", weights[0]}, {"dilations", dilation}, {"pads", shape{0, 1}}});
  y = make.slice(y, 1, make.integers({0}), make.integers({-1}));
  in.set_output(0, make.transpose(activation == "none" ? y : make(ops::swish::name, {y}), swapped));
  in.set_output(1, make.slice(samples, 2, make.extent(x, 2), make.integers({node_builder::to_the_end})));
}

/// One token of linear attention, on a state S[B, H, K, V]:
///   S *= decay;  v = beta (v - k S);  S += k' v;  y = q S
/// The body is (S, q, k, v, decay?, beta?) -> (S, y, S?).
REQUANT_LAZY graph linear_attention_step(const std::string& name, bool has_decay, bool has_beta, bool shows_states) {
  graph body;
  const node_builder make(body, name);
  value_id state = make.input();
  const value_id q = make.input();
  const value_id k = make.input();
  value_id v = make.input();
  if (has_decay) state = make(ops::mul::name, {state, make.input()});
  if (has_beta)
    v = make(ops::mul::name, {make(ops::sub::name, {v, make(ops::matmul::name, {k, state})}), make.input()});
  state = make(ops::add::name, {state, make(ops::mul::name, {make.transpose(k, {0, 1, 3, 2}), v})});
  body.outputs = {state, make(ops::matmul::name, {q, state})};
  if (shows_states) body.outputs.push_back(make(ops::identity::name, {state}));
  return body;
}

/// The queries, keys and values, each as [B, T, H, rows, width] for H heads of state.
REQUANT_LAZY std::vector<value_id> linear_attention_operands(node_import& in, const node_builder& make) {
  const std::int64_t query_heads = in.take("q_num_heads", std::int64_t{0});
  const std::int64_t key_heads = in.take("kv_num_heads", std::int64_t{0});
  const std::int64_t value_heads = in.take("v_num_heads", std::int64_t{0});
  require(key_heads > 0 && query_heads % key_heads == 0 &&
              (value_heads == 0 || (query_heads == key_heads && value_heads % key_heads == 0)),
          "the numbers of heads do not fit together");
  const std::int64_t heads = value_heads == 0 ? key_heads : value_heads;
  const auto by_state_head = [&](std::size_t index, std::int64_t own_heads) {
    value_id x = split_heads(make, in.input(index), own_heads);
    if (own_heads < heads) {
      const value_id sources =
          make(ops::div::name, {make.count_to(make.integer(heads)), make.integer(heads / own_heads)});
      x = make(ops::gather::name, {x, sources}, {{"axis", 2}});
    }
    const value_id rows = make.integers({heads, own_heads < heads ? 1 : own_heads / heads});
    return make.reshape(x, {make.extents(x, 0, 2), rows, make.extent(x, 3)});
  };
  require(heads > 0, "attribute 'v_num_heads' cannot be negative");
  std::vector<value_id> operands{by_state_head(0, query_heads), by_state_head(1, key_heads), by_state_head(2, heads)};
  if (in.has_input(4))
    operands.push_back(make.unsqueeze(split_heads(make, make(ops::exp::name, {in.input(4)}), heads), {4}));
  if (in.has_input(5)) operands.push_back(make.unsqueeze(in.input(5), {3, 4}));
  return operands;
}

REQUANT_LAZY void import_linear_attention(node_import& in) {
  const node_builder make = in.make();
  const auto rule = in.take<std::string>("update_rule", "gated_delta");
  const std::array<std::string_view, 4> rules{"linear", "gated", "delta", "gated_delta"};
  require(rule == rules[(in.has_input(4) ? 1 : 0) + (in.has_input(5) ? 2 : 0)], "the update rule '", rule,
          "' does not go with the inputs 'decay' and 'beta' as given");
  const float scale = in.take("scale", 0.0F);
  in.attributes.erase("chunk_size");  // a hint

  scan tokens{.body = linear_attention_step(in.name, in.has_input(4), in.has_input(5), in.has_output(2)),
              .sequences = linear_attention_operands(in, make)};
  require_no_attributes(in);
  const value_id keys = tokens.sequences[1];
  const value_id state_shape = make.concat(
      {make.extent(keys, 0), make.extent(keys, 2), make.extent(keys, 4), make.extent(tokens.sequences[2], 4)});
  tokens.states = {in.has_input(3) ? in.input(3) : make(ops::constant_of_shape::name, {state_shape})};
  tokens.input_axes.assign(tokens.sequences.size(), 1);
  tokens.output_axes.assign(tokens.body.outputs.size() - 1, 1);

  const std::vector<value_id> results = std::move(tokens).add_to(make);
  const value_id y = join_heads(make, results[1]);
  in.set_output(0, scale == 0 ? over_root_of_width(make, y, keys) : make(ops::mul::name, {y, make.real(scale)}));
  in.set_output(1, results[0]);
  in.set_output(2, results.back());
}

REQUANT_LAZY rule_table<node_reader> language_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"CausalConvWithState", import_causal_convolution}, {"GeGLU", import_gated_unit<ops::gelu>},
      {"GroupedMatMul", spelt_out<grouped_matmul>},       {"LinearAttention", import_linear_attention},
      {"SwiGLU", import_gated_unit<ops::swish>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
