// The rules that operators quantize by, and the conversions between their operands.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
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
#include <requant/quantize/convert/tied_embeddings.hpp>
#include <requant/quantize/convert/weights.hpp>

namespace requant::detail {

/// Values keep their names as they become codes. A float that an integer node reads gets a Quantize, and codes that a
/// float node reads get a Dequantize: the graph's own inputs and outputs are just the commonest cases of that. Wide
/// numbers go the same ways.
REQUANT_LAZY class converter final : public quantize_context {
 public:
  converter(graph& model, const registry& operators, const model_statistics& statistics, const recipe& choices,
            conversion_log& log)
      : edit_(model, operators), statistics_(statistics), choices_(choices), ranges_(statistics, choices), log_(log) {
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
      const bool is_codes = edit_[output].quantized.has_value();
      if ((!is_codes && edit_[output].type != dtype::wide) || declared[i].quantized) continue;
      edit_[output].name = declared[i].name + (is_codes ? ":codes" : ":wide");
      output = edit_.add_node(is_codes ? ops::dequantize::name : ops::cast::name, {output},
                              {{"to", static_cast<std::int64_t>(declared[i].type)}}, declared[i]);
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
  quantization calibrated(std::size_t index) const override { return grid_of(output_id(index)); }

  scheme activation_scheme() const override {
    scheme wanted = node_->has_output(0) ? choices_.of_value(output(0).name) : choices_.activations;
    wanted = choices_.at_width(wanted, setting_or(choices_.state_bits, node_->name, wanted.bits));
    return activation_ranges::holding(wanted, {-1, 1});
  }

  quantization quantize_input(std::size_t index, int constant_bits = 0) override {
    const value& given = input(index);
    if (given.constant && !given.quantized) {
      const int bits = std::max(constant_bits, setting_or(choices_.weight_bits, node_->name, 0));
      const scheme wanted = bits == 0 ? choices_.activations : activations_at(bits, arithmetic());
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

  void set_output(std::size_t index, const quantization& quantized) override {
    label(output_id(index), quantized);
    note_owner(output_id(index), quantized);
  }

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
      case quantize_rule::none: keep_unrounded(dtype::float32); break;
    }
  }

  void quantize_body(std::size_t index, std::span<const std::optional<quantization>> inputs,
                     std::span<const std::optional<quantization>> outputs) override {
    graph& body = node_->bodies.at(index);
    require(inputs.size() == body.inputs.size() && outputs.size() == body.outputs.size(), "a body has other operands");
    converter inner(body, edit_.operators(), statistics_, choices_, log_);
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
  static bool is_real(const value& subject) {
    return subject.quantized || is_floating(subject.type) || subject.type == dtype::wide;
  }

  quantization grid_of(value_id id) const {
    return offered_.emplace_back(edit_[ranges_.range_owner(id, edit_)].name, ranges_.of(id, edit_)).second;
  }

  /// Codes are those of a range that the current node asked for, or else those of one of its inputs.
  void note_owner(value_id id, const quantization& codes) {
    for (const auto& [owner, grid] : std::views::reverse(offered_)) {
      if (grid != codes) continue;
      log_.grids[owner] = grid;
      log_.owners[edit_[id].name] = owner;
      return;
    }
    for (const value_id operand : node_->inputs) {
      const auto found = operand == no_value ? log_.owners.end() : log_.owners.find(edit_[operand].name);
      if (found != log_.owners.end() && edit_[operand].quantized) log_.owners.emplace(edit_[id].name, found->second);
    }
  }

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
      offered_.clear();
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
      within(describe(*node_), [&] { convert_node(); });
      if (guards_codes_against_nan()) edit_.replace(*node_, ops::identity::name, {input_id(2)});
      if (node_->is<ops::table>() && output(0).quantized && choices_.table_bits.contains(node_->name)) resize_table();
    }
  }

  void convert_node() {
    if (choices_.float_nodes.contains(node_->name)) {
      keep_unrounded(dtype::float32);
      if (choices_.same_bits_nodes.contains(node_->name)) set_attribute(std::string(same_bits_mark), std::int64_t{1});
    } else if (choices_.wide_nodes.contains(node_->name)) {
      keep_unrounded(dtype::wide);
      make_wide(*node_, edit_.model());
    } else {
      const bool is_table = node_->is<ops::table>();
      apply(edit_.operators().at(*node_).rule);
      if (is_table && node_->is<ops::identity>()) restore_stated_scale();
    }
  }

  /// Where(IsNaN(x), a constant, x) is x, since no code is NaN.
  bool guards_codes_against_nan() const {
    if (!node_->is<ops::where>() || !has_form(*node_, 3) || !input(2).quantized) return false;
    const node* test = edit_.producer<ops::is_nan>(input_id(0));
    return test != nullptr && test->inputs.at(0) == input_id(2) && input(1).constant &&
           input(1).constant->rank() == 0 && output(0).quantized == input(2).quantized;
  }

  /// A Table that changes no number hands on its input's codes. Where a calibrated model states others, those count.
  void restore_stated_scale() {
    const auto stated = choices_.value_scales.find(output(0).name);
    if (stated == choices_.value_scales.end() || ranges_.find(output(0)) == nullptr) return;
    if (output(0).quantized == stated->second) return;
    set_output(0, stated->second);
    become(ops::requantize::name, {});
  }

  /// The codes of a float that is not constant, made once for all its readers.
  value_id codes_of(value_id id) {
    const auto [found, is_new] = codes_.try_emplace(id, no_value);
    if (is_new || edit_.producer(found->second) == nullptr) found->second = converted_to(id, grid_of(id));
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
    if (node_ != nullptr) note_owner(id, wanted);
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
      keep_unrounded(dtype::float32);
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

  /// Has the current node read its real inputs as floats, or as wide numbers.
  void keep_unrounded(dtype type) {
    for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
      if (!is_real_input(i)) continue;
      const bool serves = !input(i).quantized && (input(i).type == dtype::wide) == (type == dtype::wide);
      if (!serves) edit_.set_input(*node_, i, unrounded(input_id(i), type));
    }
  }

  value_id unrounded(value_id id, dtype type) {
    const value& given = edit_[id];
    if (given.constant && !given.quantized) return edit_.add_constant(given.name, converted(*given.constant, type));
    const auto [found, is_new] = unrounded_.try_emplace({id, type}, no_value);
    if (!is_new && edit_.producer(found->second) != nullptr) return found->second;
    const bool is_plain_dequantize = given.quantized && type == dtype::float32;
    return found->second = edit_.add_node(
               given.quantized ? ops::dequantize::name : ops::cast::name, {id},
               is_plain_dequantize ? attribute_map{} : attribute_map{{"to", static_cast<std::int64_t>(type)}},
               {.name = given.name + ":real", .type = type, .extents = given.extents});
  }

  /// Gives a node wide results, and a Table a wide body.
  static void make_wide(node& subject, graph& part) {
    for (const value_id id : subject.outputs) {
      if (id == no_value || !is_floating(part.values[id].type)) continue;
      part.values[id].type = dtype::wide;
      if (subject.is<ops::cast>()) subject.attributes["to"] = static_cast<std::int64_t>(dtype::wide);
    }
    for (graph& body : subject.bodies) {
      for (value& held : body.values) {
        held.type = dtype::wide;
        if (held.constant) held.constant = share(converted(*held.constant, dtype::wide));
      }
    }
  }

  graph_editor edit_;
  const model_statistics& statistics_;
  const recipe& choices_;
  activation_ranges ranges_;
  conversion_log& log_;
  node* node_ = nullptr;
  mutable std::vector<std::pair<std::string, quantization>> offered_;  ///< to the current node, with their owners
  std::map<value_id, value_id> codes_;
  std::map<std::pair<value_id, dtype>, value_id> unrounded_;
};

REQUANT_API graph convert(graph model, const registry& operators, const model_statistics& statistics,
                          const recipe& choices, conversion_log* log) {
  conversion_log unread;
  converter<>(model, operators, statistics, choices, log != nullptr ? *log : unread).convert_model();
  tie_embeddings(model, choices.tied_layers);
  make_names_unique(model);
  return model;
}

REQUANT_API bool has_wide_form(const node& subject, const registry& operators) {
  const auto is_inside = [&](const node& inner) { return has_wide_form(inner, operators); };
  if (subject.is<ops::table>()) return std::ranges::all_of(subject.bodies.at(0).nodes, is_inside);
  if (!subject.bodies.empty() || (operators.has(subject, trait::normalises) && subject.outputs.size() > 1))
    return false;
  if (subject.is<ops::scatter_elements, ops::scatter_nd>()) return subject.as<ops::scatter_nd>().reduction == "none";
  const bool only_selects = operators.has(subject, trait::moves_data) || subject.is<ops::where>();
  return std::ranges::any_of(operators.at(subject).forms, [&](const operator_form& form) {
    return form.input.matches == type_pattern::kind::any ? only_selects : form.input.type == dtype::wide;
  });
}

}  // namespace requant::detail
