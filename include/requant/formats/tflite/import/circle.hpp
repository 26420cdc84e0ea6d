// The builtins that only Circle has. Its kernels compute them in floats alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/tflite/import/functions.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

/// Input `index`, which has a number for each channel or one for all.
REQUANT_LAZY value_id for_each_channel(operator_import& in, std::size_t index, std::int64_t channels) {
  return in(ops::expand::name, {in.reshape(in.plain_input(index), {-1}), in.make.integers({channels})});
}

/// An image has its channels last, and a tensor of three axes has them second.
REQUANT_LAZY void import_instance_norm(operator_import& in) {
  const table options = in.options<instance_norm_options>();
  const std::size_t rank = in.extents(in.plain_input()).size();
  require(rank == 3 || rank == 4, "its input must have three or four axes");
  const shape order = rank == 3 ? shape{0, 2, 1} : first_axes(rank);
  const value_id x = in.transpose(in.plain_input(), order);
  const std::int64_t channels = in.extents(x).back();
  const value_id y =
      in(ops::group_normalization::name, {x, for_each_channel(in, 1, channels), for_each_channel(in, 2, channels)},
         {{"num_groups", channels}, {"epsilon", options[instance_norm_options::epsilon]}});
  in.finish(activated(in, in.transpose(y, order), options[instance_norm_options::activation]));
}

REQUANT_LAZY void import_rms_norm(operator_import& in) {
  const value_id x = in.plain_input();
  require(in.input_count() == 2 && !in.extents(x).empty(), "it takes rows and their factors");
  in.finish(in(ops::rms_normalization::name, {x, for_each_channel(in, 1, in.extents(x).back())},
               {{"epsilon", in.options<rms_norm_options>()[rms_norm_options::epsilon]}}));
}

/// Its inputs are one sequence [steps, 1, features]; weights and a bias for that, and for the state; and the first
/// state. It gives the last. The gates come in ONNX's order, and the reset gate acts behind the state's product.
REQUANT_LAZY void import_gru(operator_import& in) {
  const table options = in.options<gru_options>();
  require(!options[gru_options::return_sequences], "it can give only its last state");
  const activation_kind candidate = options[gru_options::activation];
  require(candidate == activation_kind::none || candidate == activation_kind::tanh, "its activation must be TANH");
  const value_id x = in.plain_input();
  require(in.extents_of_rank(x, 3)[1] == 1, "its input must be one sequence, with the steps first");
  const shape recurrent = in.extents_of_rank(in.plain_input(3), 2);

  const auto of_one_direction = [&](value_id id) { return in(ops::unsqueeze::name, {id, in.make.integers({0})}); };
  const auto bias = [&](std::size_t index) {
    return in.has_input(index) ? in.plain_input(index) : in.make.constant(tensor(dtype::float32, {recurrent[0]}));
  };
  const node cell{.op = std::string(ops::gru::name),
                  .inputs = {x, of_one_direction(in.plain_input(1)), of_one_direction(in.plain_input(3)),
                             of_one_direction(in(ops::concat::name, {bias(2), bias(4)}, {{"axis", 0}})), no_value,
                             in.reshape(in.plain_input(5), {1, 1, recurrent[1]})},
                  .attributes = {{"hidden_size", recurrent[1]}, {"linear_before_reset", 1}}};
  in.finish(in.several(cell, {std::nullopt, std::nullopt})[1]);
}

REQUANT_LAZY rule_table<operator_reader> circle_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"GRU", import_gru},
      {"INSTANCE_NORM", import_instance_norm},
      {"RMS_NORM", import_rms_norm},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
