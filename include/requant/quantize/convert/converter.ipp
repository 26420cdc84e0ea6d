// The rules that operators quantize by, and the conversions between their operands.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/pointwise/table.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/quantize/convert/activation_ranges.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/convert/stated_constants.hpp>
#include <requant/quantize/convert/weights.hpp>

namespace requant::detail {

/// Values keep their names as they become codes. A float that an integer node reads gets a Quantize, and codes that a
/// float node reads get a Dequantize: the graph's own inputs and outputs are just the commonest cases of that.
REQUANT_LAZY class converter final : public quantize_context {
 public:
  converter(graph& model, const registry& operators, const model_statistics& statistics, const recipe& choices)
      : edit_(model, operators), statistics_(statistics), choices_(choices), ranges_(statistics, choices) {
    model.arithmetic = choices.arithmetic;
  }

  /// Converts a whole model, which goes on taking and giving floats.
  void convert_model() {
    std::vector<value> declared;
    for (const value_id id : edit_.model().outputs) {
      declared.push_back(edit_[id]);
    }
    convert_nodes();
    for (std::size_t i = 0; i < declared.size(); ++i) {
      value_id& output = edit_.model().outputs[i];
      if (!edit_[output].quantized || declared[i].quantized) continue;
      edit_[output].name = declared[i].name + ":codes";
      output = edit_.add_node(ops::dequantize::name, {output}, {{"to", static_cast<std::int64_t>(declared[i].type)}},
                              declared[i]);
    }
    edit_.finish();
  }

  // The operators' side.

  const node& current() const noexcept override { return *node_; }
  arithmetic_kind arithmetic() const noexcept override { return choices_.arithmetic; }
  real_range range(const value& subject) const override { return ranges_.observed(subject); }
  const value& input(std::size_t index) const override { return edit_[input_id(index)]; }
  const value& output(std::size_t index) const override { return edit_[output_id(index)]; }
  bool is_real_input(std::size_t index) const override { return node_->has_input(index) && is_real(input(index)); }
  bool is_real_output(std::size_t index) const override { return node_->has_output(index) && is_real(output(index)); }
  quantization calibrated(std::size_t index) const override { return ranges_.of(output_id(index), edit_); }

  scheme activation_scheme() const override {
    const scheme wanted = node_->has_output(0) ? choices_.of_value(output(0).name) : choices_.activations;
    return activation_ranges::holding(wanted, {-1, 1});
  }

  quantization quantize_input(std::size_t index, int constant_bits = 0) override {
    const value& given = input(index);
    if (given.constant && !given.quantized) {
      const scheme wanted = constant_bits == 0 ? choices_.activations : activations_at(constant_bits, arithmetic());
      const auto stated = stated_grid(choices_, node_->name, *given.constant);
      convert_input(index, stated ? *stated : activation_ranges::fit(wanted, range(given)));
    } else if (!given.quantized) {
      edit_.set_input(*node_, index, codes_of(input_id(index)));
    }
    return *input(index).quantized;
  }

  void convert_input(std::size_t index, const quantization& wanted) override {
    edit_.set_input(*node_, index, converted_to(input_id(index), wanted));
  }

  quantization quantize_weights(std::size_t index, std::size_t channel_axis) override {
    const tensor weights = float_constant(index);
    scheme wanted = choices_.of_weights(node_->name);
    if (wanted.scales == granularity::per_block) wanted.scales = granularity::per_channel;
    const auto stated = stated_grid(choices_, node_->name, weights, channel_axis);
    const calibrator method = choices_.calibrator_of_weights(node_->name);
    quantization fitted =
        stated ? *stated : settle_alone(fit_weights(weights, wanted, channel_axis, method, node_->name), weights);
    set_constant(index, quantize_tensor(weights, fitted), fitted);
    return fitted;
  }

  void set_constant(std::size_t index, tensor contents, std::optional<quantization> quantized) override {
    std::string name = node_->has_input(index) ? input(index).name : text(node_->name, ":operand", index);
    edit_.set_input(*node_, index, edit_.add_constant(std::move(name), std::move(contents), std::move(quantized)));
  }

  void set_output(std::size_t index, const quantization& quantized) override { label(output_id(index), quantized); }
  void set_attribute(std::string name, attribute setting) override { node_->attributes[name] = std::move(setting); }

  void become(std::string_view op, attribute_map attributes) override {
    edit_.replace(*node_, op, node_->inputs, std::move(attributes));
  }

  void apply(quantize_rule rule) override {
    switch (rule) {
      case quantize_rule::pass_through: pass_through(); break;
      case quantize_rule::weighted: weigh(); break;
      case quantize_rule::index:
      case quantize_rule::rescale: rescale(); break;
      case quantize_rule::custom: edit_.operators().at(*node_).quantize(attribute_map(node_->attributes), *this); break;
      case quantize_rule::table:
      case quantize_rule::none: keep_in_float(); break;
    }
  }

  void quantize_body(std::size_t index, std::span<const std::optional<quantization>> inputs,
                     std::span<const std::optional<quantization>> outputs) override {
    graph& body = node_->bodies.at(index);
    require(inputs.size() == body.inputs.size() && outputs.size() == body.outputs.size(), "a body has other operands");
    converter inner(body, edit_.operators(), statistics_, choices_);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) inner.label(body.inputs[i], *inputs[i]);
    }
    inner.convert_nodes();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) body.outputs[i] = inner.converted_to(body.outputs[i], *outputs[i]);
    }
    inner.edit_.finish();
  }

  std::function<double(double)> body_function(std::size_t index) const override {
    return function_of_body(node_->bodies.at(index), edit_.operators());
  }

 private:
  static bool is_real(const value& subject) { return subject.quantized || is_floating(subject.type); }

  value_id input_id(std::size_t index) const {
    require(node_->has_input(index), "input ", index, " is missing");
    return node_->inputs[index];
  }

  value_id output_id(std::size_t index) const {
    require(node_->has_output(index), "output ", index, " is missing");
    return node_->outputs[index];
  }

  void label(value_id id, const quantization& quantized) {
    edit_[id].quantized = quantized;
    edit_[id].type = quantized.storage();
  }

  void convert_nodes() {
    const std::vector<bool> is_planned = known_when_planned(edit_.model(), edit_.operators());
    for (node& next : edit_.present_nodes()) {
      node_ = &next;
      // A model that another tool quantized comes with conversions of its own.
      if (node_->is<ops::quantize>() && input(0).quantized)
        become(input(0).quantized == output(0).quantized ? ops::identity::name : ops::requantize::name, {});
      if (rewriter::is_erased(*node_) || node_->is<ops::dequantize>() || (node_->has_output(0) && output(0).quantized))
        continue;
      const auto is_real_value = [&](value_id id) { return id != no_value && is_real(edit_[id]); };
      const auto waits_for_data = [&](value_id id) {
        return id != no_value && id < is_planned.size() && !is_planned[id];
      };
      const bool has_reals =
          std::ranges::any_of(node_->inputs, is_real_value) || std::ranges::any_of(node_->outputs, is_real_value);
      if (!has_reals || std::ranges::none_of(node_->outputs, waits_for_data)) continue;
      const quantize_rule rule = edit_.operators().at(*node_).rule;
      within(describe(*node_), [&] { apply(choices_.float_nodes.contains(node_->name) ? quantize_rule::none : rule); });
      if (node_->is<ops::table>() && output(0).quantized && choices_.table_bits.contains(node_->name)) resize_table();
    }
  }

  /// The codes of a float that is not constant, made once for all its readers.
  value_id codes_of(value_id id) {
    const auto [found, is_new] = codes_.try_emplace(id, no_value);
    if (is_new || edit_.producer(found->second) == nullptr) found->second = converted_to(id, ranges_.of(id, edit_));
    return found->second;
  }

  value_id converted_to(value_id id, const quantization& wanted) {
    const value& given = edit_[id];
    if (given.quantized == wanted) return id;
    if (given.constant) {
      const tensor reals = given.quantized ? dequantize_tensor(*given.constant, *given.quantized) : *given.constant;
      return edit_.add_constant(given.name, quantize_tensor(reals, wanted), wanted);
    }
    // It keeps the name for now, so that its statistics can still be found.
    value result{.name = given.name, .extents = given.extents, .quantized = wanted};
    if (given.quantized) return edit_.add_node(ops::requantize::name, {id}, {}, std::move(result));
    return edit_.add_node(ops::quantize::name, {id}, foreseen_clipping(id, wanted), std::move(result));
  }

  /// Where an input's codes leave out numbers that calibration saw, its Quantize says how far those went.
  attribute_map foreseen_clipping(value_id id, const quantization& wanted) const {
    const value_statistics* seen = edit_.is_input(id) ? ranges_.find(edit_[id]) : nullptr;
    if (seen == nullptr || !wanted.is_per_tensor()) return {};
    const real_range held = range_of(wanted);
    const real_range numbers = seen->extrema();
    const float step = wanted.per_tensor().scale;
    if (numbers.min >= held.min - step && numbers.max <= held.max + step) return {};
    return {{"calibrated_range", std::vector{numbers.min, numbers.max}}};
  }

  tensor float_constant(std::size_t index) const {
    const value& given = input(index);
    require(given.constant != nullptr, "input '", given.name, "' holds weights, and is not constant");
    return given.quantized ? dequantize_tensor(*given.constant, *given.quantized)
                           : converted(*given.constant, dtype::float32);
  }

  void pass_through() {
    if (!is_real_input(0)) return;
    const quantization kept = quantize_input(0);
    for (std::size_t i = 0; i < node_->outputs.size(); ++i) {
      if (is_real_output(i)) set_output(i, kept);
    }
  }

  void rescale() {
    for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
      if (is_real_input(i)) quantize_input(i);
    }
    for (std::size_t i = 0; i < node_->outputs.size(); ++i) {
      if (is_real_output(i)) set_output(i, calibrated(i));
    }
  }

  /// An arithmetic that truncates takes half a step, on average, from a result that is never negative. This is that
  /// loss for the current layer, or for the residual sum that it feeds, so that the bias can make up for it.
  float truncation_loss() const {
    if (rules_of(arithmetic()).rounds != rounding::toward_zero) return 0;
    const node* sum = edit_.sole_user(output_id(0));
    const bool feeds_sum = sum != nullptr && sum->is<ops::add>() && sum->inputs[0] == output_id(0);
    const node& rectifier = feeds_sum ? *sum : *node_;
    if (rectifier.as<layer_clamp>().min < 0) return 0;
    return ranges_.of(rectifier.outputs[0], edit_).per_tensor().scale / 2;
  }

  /// The current layer's weights and bias: as a refinement left them, or else its own.
  tuned_layer float_parameters() const {
    if (const auto found = choices_.tuned_layers.find(node_->name); found != choices_.tuned_layers.end()) {
      return found->second;
    }
    auto weights = std::make_shared<const tensor>(float_constant(1));
    require(weights->rank() > 0, "the weights have no axes");
    const auto channels = static_cast<std::size_t>(weights->extents()[0]);
    std::vector<float> bias = node_->has_input(2) ? to_vector<float>(float_constant(2)) : std::vector<float>(channels);
    require(bias.size() == channels, "the bias does not fit the weights");
    return {std::move(weights), std::move(bias)};
  }

  /// Weights that are computed while running cannot be packed, so such a layer stays in float.
  void weigh() {
    if (!input(1).constant || (node_->has_input(2) && !input(2).constant)) {
      keep_in_float();
      return;
    }
    const quantization x = quantize_input(0);
    const quantization y = calibrated(0);
    auto [shared_weights, bias, grid] = float_parameters();
    const tensor& weights = *shared_weights;
    std::ranges::for_each(bias, [lost = truncation_loss()](float& offset) { offset += lost; });
    const auto stated = stated_grid(choices_, node_->name, weights, 0);
    if (!stated && !grid) {
      grid = choices_.fit_weights_of(node_->name, weights);
      bound_lanes(*grid, weights, x.codes.bits() <= 8 ? choices_.bounded_group : 0);
    }
    layer_parameters layer = stated ? stated_layer(*stated, bias, x) : fit_layer(std::move(*grid), bias, x, y);
    set_constant(1, quantize_tensor(weights, layer.weights), layer.weights);
    set_constant(2, std::move(layer.bias_codes), layer.bias);
    set_output(0, y);
  }

  void resize_table() {
    const encoding in{input(0).quantized->per_tensor(), input(0).quantized->codes};
    const encoding out{output(0).quantized->per_tensor(), output(0).quantized->codes};
    const int bits = choices_.table_bits.at(node_->name);
    if (bits >= in.codes.bits()) {
      node_->attributes.erase("form");
      set_attribute("entries", share(direct_entries(body_function(0), in, out)));
      return;
    }
    const std::int64_t form = node_->as<ops::table>().form.value_or(static_cast<std::int64_t>(table_form::centred));
    tensor entries(dtype::int16, {(std::int64_t{1} << bits) + 1});
    fill_interpolated_table(body_function(0), in, out, entries.values<std::int16_t>(), static_cast<table_form>(form));
    set_attribute("entries", share(std::move(entries)));
    set_attribute("form", form);
  }

  void keep_in_float() {
    for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
      if (!node_->has_input(i) || !input(i).quantized) continue;
      const value reals{.name = input(i).name + ":real", .extents = input(i).extents};
      edit_.set_input(*node_, i, edit_.add_node(ops::dequantize::name, {input_id(i)}, {}, reals));
    }
  }

  graph_editor edit_;
  const model_statistics& statistics_;
  const recipe& choices_;
  activation_ranges ranges_;
  node* node_ = nullptr;
  std::map<value_id, value_id> codes_;
};

REQUANT_API graph convert(graph model, const registry& operators, const model_statistics& statistics,
                          const recipe& choices) {
  converter<>(model, operators, statistics, choices).convert_model();
  make_names_unique(model);
  return model;
}

}  // namespace requant::detail
