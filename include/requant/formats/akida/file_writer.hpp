// From a network of Akida's layers to the bytes of an ONNX file.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/formats/akida/layer_writer.hpp>

namespace requant::detail::akida {

REQUANT_LAZY class file_writer {
 public:
  file_writer(const graph& model, const network& source)
      : model_(model),
        source_(source),
        input_(model.values[model.inputs.front()]),
        output_(model.values[model.outputs.front()]),
        taken_{input_.name, output_.name} {}

  std::string run() && {
    shape takes = quantize_input();
    const std::string id = model_id();
    for (const placed_layer& each : std::span(source_.layers).subspan(1)) {
      std::vector<std::string> sources;
      for (const layer_id source : each.sources) {
        sources.push_back(results_[source]);
      }
      layer_call<> call(results_.emplace_back(fresh(each.name)), sources);
      layer_writer<>(each, source_.layers[each.sources.front()].is_flat, call).run(id);
      add(call, results_.back());
    }
    shape gives = dequantize_output();
    if (keeps_batch_) takes.front() = gives.front() = dynamic_extent;
    return encode(takes, gives);
  }

 private:
  /// A step that the host runs on the dequantized result.
  struct host_step {
    std::string_view op;
    attribute_map attributes{};
    shape extents{};  ///< of a Reshape
  };

  std::string fresh(std::string name) {
    while (!taken_.insert(name).second) {
      name += text("#", results_.size());
    }
    return name;
  }

  /// quantizeml keeps the frames of every model in one table, by this name.
  std::string model_id() const {
    std::uint32_t sum = 0;
    for (const placed_layer& each : source_.layers) {
      sum = crc32_of(each.weights.bytes(), sum);
    }
    return text("requant-", sum);
  }

  void add(const layer_call<>& call, const std::string& result) {
    graph_.add(onnx::graph_field::node, call.caller(result)).add(onnx::graph_field::initializer, call.constants());
    if (!functions_.contains(call.op)) functions_[call.op] = call.function();
  }

  static shape stored_shape(const placed_layer& subject) {
    return subject.is_flat ? shape{1, subject.gives.channels} : channels_first(subject.gives);
  }

  /// Gives the shape of the file's input: the model's, with four axes.
  shape quantize_input() {
    const placed_layer& first = source_.layers.front();
    const auto places = moved_by(source_.head, places_in(input_.extents.value()), model_);
    const bool is_planar = places == to_vector<std::int32_t>(places_of_planes(first.gives));
    require(is_planar || std::ranges::is_sorted(places), "the channels of input '", input_.name,
            "' come neither first nor last");
    const auto quantizer =
        std::ranges::find_if(source_.head, [](const node* link) { return link->is<ops::quantize>(); });
    const bool has_floats = quantizer != source_.head.end();
    const value& codes = has_floats ? model_.values[(*quantizer)->outputs[0]] : input_;
    const affine map = has_floats ? quantization_of(codes).per_tensor() : affine{};
    require(size_of(codes.type) == 1 && map.zero_point == 0 && (!has_floats || input_.type == dtype::float32),
            "input '", input_.name, "' is neither float32 nor bytes, or has a zero point");
    const bool is_unsigned = source_.reads_unsigned();
    const std::int64_t zero_point = is_unsigned && codes.type == dtype::int8 ? -INT8_MIN : 0;
    const auto channels = static_cast<std::size_t>(first.gives.channels);

    layer_call<> call(results_.emplace_back(fresh(first.name)), {input_.name});
    call.op = "InputQuantizer";
    call.latest = call.as_float("X");
    call.then("Transpose", {}, {}, {{"perm", "perm", is_planar ? shape{0, 1, 2, 3} : shape{0, 3, 1, 2}}});
    call.then("QuantizeLinear", {call.parameter("scale", vector_tensor(std::vector(channels, map.scale))),
                                 call.parameter("zp", converted(vector_tensor(shape(channels, zero_point)),
                                                                is_unsigned ? dtype::uint8 : dtype::int8))});
    add(call, results_.back());
    return is_planar ? channels_first(first.gives) : channels_last(first.gives);
  }

  /// None if the last layer's result is the output, but for axes of extent 1.
  std::vector<host_step> host_steps() {
    const placed_layer& last = source_.layers.back();
    const shape& first_extents = model_.values[source_.tail.front()->inputs[0]].extents.value();
    const bool has_softmax =
        std::ranges::any_of(source_.tail, [](const node* link) { return link->is<ops::softmax, ops::log_softmax>(); });
    const auto places = moved_by(source_.tail, reshaped(places_of_planes(last.gives), first_extents), model_);
    const auto without_ones = [](shape extents) {
      std::erase(extents, 1);
      return extents;
    };
    const bool is_planar = std::ranges::is_sorted(places);
    if (is_planar && !has_softmax && without_ones(stored_shape(last)) == without_ones(output_.extents.value()))
      return {};

    std::vector<host_step> steps;
    shape held = stored_shape(last);
    const auto reshape_to = [&](const shape& extents) {
      if (std::exchange(held, extents) != extents) steps.push_back({"Reshape", {}, extents});
    };
    if (last.gives.pixels() > 1) {
      steps.push_back({"Transpose", {{"perm", shape{0, 2, 3, 1}}}});
      held = channels_last(last.gives);
    }
    for (const node* link : source_.tail) {
      if (!link->is<ops::transpose, ops::softmax, ops::log_softmax>()) continue;
      reshape_to(model_.values[link->inputs[0]].extents.value());
      steps.push_back({link->op, link->attributes});
      held = model_.values[link->outputs[0]].extents.value();
    }
    reshape_to(output_.extents.value());
    keeps_batch_ = steps.size() == 1 && has_softmax;
    return steps;
  }

  /// Gives the shape of the file's output.
  shape dequantize_output() {
    const auto conversion =
        std::ranges::find_if(source_.tail, [](const node* link) { return link->is<ops::dequantize>(); });
    require(conversion != source_.tail.end(), "output '", output_.name, "' does not come from codes of one scale");
    const float scale = quantization_of(model_.values[(*conversion)->inputs[0]]).per_tensor().scale;
    const placed_layer& last = source_.layers.back();
    const std::vector<host_step> steps = host_steps();
    const auto name_before = [&](std::size_t step) {
      return step == steps.size() ? output_.name : fresh(output_.name);
    };

    layer_call<> call(fresh("dequantize"), {results_.back()});
    call.op = "Dequantizer";
    const std::string scales = call.parameter("scale", vector_tensor(std::vector(last.gives.channels, scale)));
    call.latest = call.as_float("X");
    call.then("Mul", {last.is_flat ? scales : call.aside("Reshape", {scales, call.integers({-1, 1, 1})})});
    std::string latest = name_before(0);
    add(call, latest);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      std::vector operands{latest};
      if (!steps[i].extents.empty()) {
        operands.push_back(fresh(latest + "/shape"));
        graph_.add(onnx::graph_field::initializer,
                   onnx::encode_tensor(operands.back(), vector_tensor(steps[i].extents)));
      }
      latest = name_before(i + 1);
      graph_.add(onnx::graph_field::node,
                 onnx::encode_node(latest, steps[i].op, operands, {latest}, steps[i].attributes));
    }
    return steps.empty() ? stored_shape(last) : output_.extents.value();
  }

  std::string encode(const shape& takes, const shape& gives) {
    graph_.add(onnx::graph_field::name, "main");
    graph_.add(onnx::graph_field::input, onnx::encode_value_info(input_.name, input_.type, takes));
    graph_.add(onnx::graph_field::output, onnx::encode_value_info(output_.name, dtype::float32, gives));
    auto file = onnx::encode_model(graph_, onnx_opset);
    file.add(onnx::model_field::opset_import, onnx::encode_opset(onnx_domain, 1));
    for (const auto& each : functions_) {
      file.add(onnx::model_field::functions, each.second);
    }
    return std::string(file.bytes());
  }

  const graph& model_;
  const network& source_;
  const value& input_;
  const value& output_;
  std::set<std::string> taken_;
  std::vector<std::string> results_;  ///< of each layer
  onnx::message<onnx::graph_field> graph_;
  std::map<std::string, onnx::message<onnx::function_field>> functions_;
  bool keeps_batch_ = true;
};

}  // namespace requant::detail::akida
