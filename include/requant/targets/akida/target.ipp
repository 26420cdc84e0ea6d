// The passes of Akida. Its limits are those of the writer.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <requant/targets/akida/biases.hpp>
#include <requant/targets/akida/layers.hpp>
#include <requant/targets/akida/movement.hpp>
#include <requant/targets/akida/target.hpp>
#include <requant/targets/common/share_transpose.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/litert/scales.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {

REQUANT_API lowering_target akida_target() {
  using namespace detail;
  std::vector<pass> passes{optimizing_pass(), inexact(pattern_pass("share-input-codes", 0, share_input_codes<>)),
                           recoding_pass("symmetric-bytes", akida::symmetric_bytes<>)};
  std::ranges::move(channel_last_passes(), std::back_inserter(passes));
  passes.insert(
      passes.end(),
      {pattern_pass("share-transpose", 0, share_transpose<>), pattern_pass("transpose-to-view", 0, transpose_to_view),
       pattern_pass("sum-channels-last", 0, akida::sum_channels_last<>),
       pattern_pass("slice-parts", 0, akida::slice_parts<>), pattern_pass("merge-slices", 0, akida::merge_slices<>),
       inexact(pattern_pass("fold-input-offsets", 0, akida::fold_input_offsets<>)),
       inexact(pattern_pass("affine-to-linear", 0, akida::affine_to_linear<>)),
       inexact(pattern_pass("sum-to-linear", 0, akida::sum_to_linear<>)),
       inexact(pattern_pass("mean-to-sum", 0, akida::mean_to_sum<>)),
       inexact(pattern_pass("average-pool-to-conv", 0, akida::average_pool_to_conv<>)),
       inexact(pattern_pass("shorten-bias", 0, akida::shorten_bias<>)),
       pattern_pass("remove-idle-node", 1, remove_idle_node)});

  const auto objection = [](const node& subject, const graph& model) {
    const auto attempt = [&] {
      akida::layers_for({model, subject});
      return std::string();
    };
    return catching<error>(attempt, [&](const error& cause) {
      return std::string(akida::is_at_an_end(subject, model) ? "" : cause.what());
    });
  };
  return {.name = "akida",
          .arithmetic = arithmetic_kind::akida,
          .passes = std::move(passes),
          .types = {dtype::float32, dtype::int8, dtype::uint8, dtype::int16},
          .operators = {{{}, objection}},
          .activation_bits = 8,
          .weight_bits = 8,
          .searches_bytes = true,
          .needs_fixed_shapes = true,
          .float_operators = operator_names<ops::log_softmax, ops::softmax>()};
}

}  // namespace requant
