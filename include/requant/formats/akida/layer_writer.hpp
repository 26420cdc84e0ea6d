// Spelling a layer as a call of its function. The name of the function lists its steps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/akida/functions.hpp>
#include <requant/formats/akida/network.hpp>

namespace requant::detail::akida {

REQUANT_LAZY class layer_writer {
 public:
  layer_writer(const placed_layer& subject, bool reads_flat, layer_call<>& call)
      : layer_(subject), reads_flat_(reads_flat), call_(call) {}

  void run(const std::string& model_id) {
    if (layer_.kind == layer_kind::concat) {
      call_.op = "QuantizedConcat";
      return call_.then("Concat", {"Y"}, {{"axis", std::int64_t{1}}});
    }
    call_.latest = call_.as_float("X");
    switch (layer_.kind) {
      case layer_kind::add: add(); break;
      case layer_kind::dense: multiply(); break;
      case layer_kind::temporal: convolve_frames(model_id); break;
      case layer_kind::depthwise_temporal: weigh_frames(model_id); break;
      case layer_kind::transposed:
      case layer_kind::depthwise_transposed: spread(); break;
      default: convolve(); break;
    }
    activate();
    call_.op += "Scaled";
    const std::vector unscaled(layer_.scales.size(), multiplier{1, 0});
    rescale_by(layer_.table.empty() ? layer_.scales : unscaled, "", qint<8>::codes);
    call_.then("Cast", {}, layer_call<>::to(dtype::int8));
  }

 private:
  /// In a shape that broadcasts to the layer's result.
  template <class T>
  tensor by_channel(const std::vector<T>& numbers, dtype type) const {
    shape extents(layer_.is_flat ? 2 : 4, 1);
    extents[1] = std::ssize(numbers);
    return converted(tensor(extents, numbers), type);
  }

  /// The operands W and, unless it is all zeros, bias. They follow one another.
  std::vector<std::string> parameters(const tensor& weights, bool needs_bias = false, const shape& bias_axes = {}) {
    std::vector operands{call_.real("W", weights)};
    shape bias = layer_.bias;
    bias.resize(static_cast<std::size_t>(layer_.gives.channels));
    if (!needs_bias && std::ranges::count(bias, 0) == std::ssize(bias)) return operands;
    shape extents = bias_axes;
    extents.insert(extents.begin(), std::ssize(bias));
    operands.push_back(call_.real("bias", converted(tensor(extents, bias), dtype::int32)));
    call_.op += "Biased";
    return operands;
  }

  void add() {
    call_.op = "QuantizedAdd";
    const auto factor = [&](const char* formal, std::size_t index) {
      return call_.real(formal, by_channel(shape(layer_.scales.size(), layer_.factors[index]), dtype::int32));
    };
    call_.then("Mul", {factor("Xs", 0)});
    call_.then("Add", {call_.aside("Mul", {call_.as_float("Y"), factor("Ys", 1)})});
  }

  /// An image is flattened with its channels first.
  void multiply() {
    call_.op = reads_flat_ ? "QuantizedDense1D" : "QuantizedDense1DFlatten";
    const std::int64_t units = layer_.gives.channels;
    const tensor planes =
        transposed(reshaped(layer_.weights, {units, layer_.takes.pixels(), layer_.takes.channels}), {0, 2, 1});
    if (!reads_flat_) call_.then("Flatten");
    call_.then("Gemm", parameters(reshaped(planes, {units, layer_.takes.pixels() * layer_.takes.channels})),
               {{"transB", std::int64_t{1}}});
  }

  std::vector<layer_call<>::passed> window_settings(bool is_depthwise) const {
    std::vector<layer_call<>::passed> settings{{"strides", "strides", shape(2, layer_.window.stride)}};
    if (is_depthwise) settings.push_back({"group", "groups", layer_.takes.channels});
    return settings;
  }

  void convolve() {
    const bool is_first = layer_.kind == layer_kind::input_conv;
    const bool is_depthwise = layer_.kind == layer_kind::depthwise;
    call_.op = is_depthwise ? "QuantizedDepthwise2D" : "QuantizedConv2D";
    std::string fill;
    if (is_first) {
      call_.op = "QuantizedInputConv2D";
      const std::string list = call_.real("x_pad_value", converted(vector_tensor(layer_.padding_values), dtype::uint8));
      fill = call_.aside("Reshape", {list, call_.integers({-1, 1, 1})});
      call_.then("Sub", {fill});
    }
    const std::vector<std::string> operands = parameters(transposed(layer_.weights, {0, 3, 1, 2}), is_first);
    const shape& pads = layer_.window.pads;
    call_.then("Pad", {call_.parameter("pads", vector_tensor(shape{0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}))});
    if (is_first) call_.then("Add", {fill});
    call_.then("Conv", operands, {}, window_settings(is_depthwise));
  }

  void spread() {
    const bool is_depthwise = layer_.kind == layer_kind::depthwise_transposed;
    call_.op = is_depthwise ? "QuantizedDepthwise2DTranspose" : "QuantizedConv2DTranspose";
    auto settings = window_settings(is_depthwise);
    settings.push_back({"pads", "pads", layer_.window.pads});
    const shape order = is_depthwise ? shape{0, 3, 1, 2} : shape{3, 0, 1, 2};
    call_.then("ConvTranspose", parameters(transposed(layer_.weights, order)), {}, settings);
  }

  /// [O, C * T, 1, 1], with the frames of a channel side by side.
  tensor temporal_weights() const {
    const shape& given = layer_.weights.extents();
    return reshaped(transposed(layer_.weights, {0, 2, 1}), {given[0], given[1] * given[2], 1, 1});
  }

  void convolve_frames(const std::string& model_id) {
    call_.op = "QuantizedBufferTempConv";
    const std::string frame = call_.latest;
    call_.remember(layer_.window.size, model_id);
    const std::string pixels = call_.aside("Shape", {frame}, {{"start", std::int64_t{2}}});
    call_.then("Reshape", {call_.aside("Concat", {call_.integers({0, -1}), pixels}, {{"axis", std::int64_t{0}}})});
    call_.then("Conv", parameters(temporal_weights()));
  }

  /// The layer always has a bias, whatever its name says.
  void weigh_frames(const std::string& model_id) {
    call_.op = "QuantizedDepthwiseBufferTempConv";
    const std::vector<std::string> operands = parameters(temporal_weights(), true, {1, 1});
    call_.remember(layer_.window.size, model_id);
    call_.then("Mul", {operands[0]});
    call_.then("ReduceSum", {call_.integers({2})}, {{"keepdims", std::int64_t{0}}});
    call_.then("Add", {operands[1]});
  }

  void activate() {
    if (const auto& pool = layer_.max_pool) {
      call_.op += "MaxPool";
      call_.then("MaxPool", {}, {},
                 {{"kernel_shape", "pool_size", shape(2, pool->size)},
                  {"strides", "pool_strides", shape(2, pool->stride)},
                  {"pads", "pool_pads", pool->pads}});
    }
    if (layer_.sums_pixels) {
      call_.op += "GlobalAvgPool";
      call_.then("ReduceSum", {call_.integers({2, 3})});
    }
    if (layer_.is_rectified) {
      call_.op += layer_.caps.empty() ? "ReLU" : "ReLUClipped";
      call_.then("Relu");
      if (!layer_.caps.empty()) call_.then("Min", {call_.real("max_value", by_channel(layer_.caps, dtype::int32))});
    }
    if (!layer_.table.empty()) look_up();
  }

  void look_up() {
    call_.op += "LUT";
    rescale_by(layer_.scales, "Act", table_inputs);
    shape entries = layer_.table;
    std::ranges::rotate(entries, entries.begin() - table_inputs.min);
    call_.then("Cast", {}, layer_call<>::to(dtype::int32));
    const std::string table = call_.parameter("LUT_values", converted(vector_tensor(entries), dtype::int32));
    call_.latest = call_.as_float(call_.aside("Gather", {table, call_.latest}));
  }

  /// clamp(floor(x / Shift * Scale + 1/2)). An Add has no Scale.
  void rescale_by(const std::vector<multiplier>& scales, const std::string& prefix, code_range kept) {
    shape mantissas;
    std::vector<double> divisors;
    for (const multiplier& scale : scales) {
      mantissas.push_back(scale.mantissa);
      divisors.push_back(power_of_two(scale.shift));
    }
    if (layer_.kind != layer_kind::add)
      call_.then("Mul", {call_.real(prefix + "Scale", by_channel(mantissas, dtype::uint8))});
    call_.then("Div", {call_.parameter(prefix + "Shift", by_channel(divisors, dtype::float32))});
    call_.then("Add", {call_.number(0.5F)});
    call_.then("Floor");
    call_.then("Clip", {call_.number(static_cast<float>(kept.min)), call_.number(static_cast<float>(kept.max))});
  }

  const placed_layer& layer_;
  bool reads_flat_;
  layer_call<>& call_;
};

}  // namespace requant::detail::akida
