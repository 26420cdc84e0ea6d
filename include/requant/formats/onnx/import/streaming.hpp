// Import rules for the streaming layers that BrainChip's quantizeml writes, float and quantized.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Frames are [B, C, H, W].
REQUANT_LAZY value_id frame_of(node_import& in, value_id x) {
  in.builder().note_rank(x, 4);
  return in.channels_last(x);
}

REQUANT_LAZY std::int64_t fifo_size_of(node_import& in) {
  const auto size = in.take("fifo_size", std::int64_t{0});
  require(size > 0, "attribute 'fifo_size' is missing or is not positive");
  return size;
}

/// To [B, C, T, H, W].
REQUANT_LAZY void import_fifo(node_import& in) {
  const value_id frames = in.add_main(ops::fifo::name, {in.input(0)}, {{"size", fifo_size_of(in)}});
  in.set_output(0, in.add(ops::transpose::name, {frames}, {{"perm", shape{1, 2, 0, 3, 4}}}));
}

REQUANT_LAZY const tensor& parameter(const node_import& in, std::size_t index) {
  require(in.constant(index) != nullptr, "input ", index, " must be an initializer");
  return *in.constant(index);
}

enum class akida_kind : std::uint8_t { spatial, temporal, depthwise_temporal };

/// The name of a quantized layer ends in its options: [Biased][ReLU[Clipped]]Scaled.
struct akida_name {
  std::string_view stem;
  bool is_biased = false;
  bool is_rectified = false;
  bool is_clipped = false;

  REQUANT_LAZY explicit akida_name(std::string_view whole) : stem(whole) {
    if (!take_suffix("Scaled")) return;
    is_clipped = take_suffix("Clipped");
    is_rectified = take_suffix("ReLU");
    is_biased = take_suffix("Biased");
  }

 private:
  REQUANT_LAZY bool take_suffix(std::string_view option) {
    if (!stem.ends_with(option)) return false;
    stem.remove_suffix(option.size());
    return true;
  }
};

/// A layer's operator, attributes and weights, as they are here.
struct akida_layer {
  std::string_view op;
  attribute_map attributes;
  tensor weights;

  /// From [F, C * T, 1, 1], with index c * T + t, to [F, T, C]. Depthwise weights are the case C = 1.
  REQUANT_LAZY static akida_layer temporal(node_import& in, akida_kind kind) {
    const tensor& stored = parameter(in, 1);
    const std::int64_t taps = fifo_size_of(in);
    const shape& w = stored.extents();
    require(w.size() == 4 && w[1] % taps == 0 && w[2] == 1 && w[3] == 1, "weights of shape ", w,
            " do not fit a fifo of ", taps, " frames");
    const std::int64_t groups = kind == akida_kind::depthwise_temporal ? w[0] : 1;
    return {ops::buffer_temp_conv::name,
            {{"group", groups}},
            transposed(reshaped(stored, {w[0], w[1] / taps, taps}), {0, 2, 1})};
  }

  /// `pads` has a begin and an end for each of [B, C, H, W].
  REQUANT_LAZY static akida_layer spatial(node_import& in, const shape& pads) {
    require(pads.size() == 8 && parameter(in, 1).rank() == 4, "expected a convolution of images");
    return {ops::conv::name,
            {{"group", in.take("groups", std::int64_t{1})},
             {"strides", in.take("strides", shape{})},
             {"pads", shape{pads[2], pads[3], pads[6], pads[7]}}},
            transposed(parameter(in, 1), {0, 2, 3, 1})};
  }
};

REQUANT_LAZY tensor flattened(const tensor& numbers) {
  return reshaped(numbers, {static_cast<std::int64_t>(numbers.size())});
}

template <akida_kind Kind>
void import_buffer_temp_conv(node_import& in) {
  akida_layer layer = akida_layer::temporal(in, Kind);
  const value_id weights = in.add_constant("weights", std::move(layer.weights));
  const value_id bias = in.has_input(2) ? in.add_constant("bias", flattened(parameter(in, 2))) : no_value;
  in.set_output(0,
                in.channels_first(in.add_main(layer.op, {frame_of(in, in.input(0)), weights, bias}, layer.attributes)));
}

/// y = saturate(floor(min(relu(sum), cap) * M / S + 1/2)), from int8 to int8, where M, S and the cap are per channel.
///
/// The file's scales cancel between layers and are not stored. So the codes get a scale of 1 and the weights one of
/// M / S, which a float holds exactly, and from which every arithmetic that rounds ties up derives M and S again.
class quantized_akida_layer {
 public:
  template <akida_kind Kind>
  static void translate(node_import& in) {
    quantized_akida_layer(in, Kind).add();
  }

 private:
  /// The inputs are x, weights, [bias], [pads], [cap], M and S.
  REQUANT_LAZY quantized_akida_layer(node_import& in, akida_kind kind) : in_(in), name_(in.op) {
    if (name_.is_biased) bias_ = to_vector<std::int32_t>(next_parameter());
    layer_ = kind != akida_kind::spatial ? akida_layer::temporal(in, kind)
                                         : akida_layer::spatial(in, to_vector<std::int64_t>(next_parameter()));
    require(layer_.weights.type() == dtype::int8, "expected int8 weights but found ", layer_.weights.type());
    if (name_.is_clipped) caps_ = by_channel(next_parameter());
    const std::vector<float> mantissas = by_channel(next_parameter());
    const std::vector<float> divisors = by_channel(next_parameter());
    for (std::size_t channel = 0; channel < mantissas.size(); ++channel) {
      // A mantissa of zero silences its channel, and so does a tiny scale.
      maps_.push_back({mantissas[channel] == 0 ? 0x1p-40F : mantissas[channel] / divisors[channel]});
      require(std::isnormal(maps_.back().scale) && maps_.back().scale > 0, "the scale of channel ", channel,
              " is not a positive number");
    }
  }

  REQUANT_LAZY const tensor& next_parameter() { return parameter(in_, next_input_++); }

  REQUANT_LAZY std::vector<float> by_channel(const tensor& numbers) const {
    return to_vector<float>(broadcast_to(flattened(numbers), {layer_.weights.extents().front()}));
  }

  REQUANT_LAZY void add() {
    graph& model = in_.builder().model;
    const auto as_codes = [&](value_id id) {
      model.values[id].quantized = quantization{{affine{}}, qint<8>::codes};
      model.values[id].type = dtype::int8;
      return id;
    };
    std::vector<value_id> operands{
        as_codes(in_.add(ops::identity::name, {frame_of(in_, in_.input(0))})),
        model.add_constant(in_.name + "/weights", layer_.weights, {{maps_, qint<8>::codes}})};
    if (!bias_.empty()) operands.push_back(in_.add_constant("bias", vector_tensor(bias_)));
    if (name_.is_rectified) layer_.attributes["min"] = 0.0F;
    const value_id y =
        capped(in_.add(ops::identity::name, {as_codes(in_.add_main(layer_.op, operands, layer_.attributes))}));
    in_.builder().note_rank(y, 4);
    in_.set_output(0, in_.channels_first(y));
  }

  /// Rescaling keeps order, so a cap on the sums is a cap on the codes.
  REQUANT_LAZY value_id capped(value_id y) const {
    std::vector<std::int8_t> highest;
    for (std::size_t channel = 0; channel < caps_.size(); ++channel) {
      const double code = std::floor(double{caps_[channel]} * maps_[channel].scale + 0.5);
      highest.push_back(static_cast<std::int8_t>(qint<8>::codes.clamp(round_half_even(code))));
    }
    if (std::ranges::all_of(highest, [](std::int8_t code) { return code == INT8_MAX; })) return y;
    return in_.add(ops::min::name, {y, in_.add_constant("cap", vector_tensor(highest))});
  }

  node_import& in_;
  akida_name name_;
  std::size_t next_input_ = 2;
  akida_layer layer_;
  std::vector<std::int32_t> bias_;
  std::vector<float> caps_;
  std::vector<affine> maps_;
};

/// quantizeml's other layers are local functions of standard operators, and are inlined.
REQUANT_LAZY rule_table<node_reader> streaming_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"com.brainchip.BufferTempConv", import_buffer_temp_conv<akida_kind::temporal>},
      {"com.brainchip.DepthwiseBufferTempConv", import_buffer_temp_conv<akida_kind::depthwise_temporal>},
      {"com.brainchip.FifoOp", import_fifo},
  };
  return rules;
}

/// By the stems of their names.
REQUANT_LAZY rule_table<node_reader> quantized_akida_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"com.brainchip.QuantizedBufferTempConv", quantized_akida_layer::translate<akida_kind::temporal>},
      {"com.brainchip.QuantizedConv2D", quantized_akida_layer::translate<akida_kind::spatial>},
      {"com.brainchip.QuantizedDepthwise2D", quantized_akida_layer::translate<akida_kind::spatial>},
      {"com.brainchip.QuantizedDepthwiseBufferTempConv",
       quantized_akida_layer::translate<akida_kind::depthwise_temporal>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
