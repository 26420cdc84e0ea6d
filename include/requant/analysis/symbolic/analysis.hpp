// Which extents of a graph are the same for inputs of every size. Trying some sizes cannot tell: a stride of 512 or a
// slice of 64 gives one extent for many of them. So the shapes are followed as symbols.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/symbolic/element_rules.hpp>
#include <requant/analysis/symbolic/layer_rules.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::symbolic {

struct shape_rule {
  bool (node::*fits)() const;
  extents (*apply)(const node_facts&);
};

/// The rule of an operator that needs one beyond its traits; null for any other.
REQUANT_LAZY const shape_rule* find_shape_rule(const node& subject) {
  static constexpr auto rules = std::to_array<shape_rule>({
      {&node::is<ops::bit_cast, ops::bit_length, ops::bitwise_not, ops::cast_like, ops::cum_prod, ops::cum_sum,
                 ops::dequantize_linear, ops::dynamic_quantize_linear, ops::eye_like, ops::group_normalization,
                 ops::hardmax, ops::is_inf, ops::is_nan, ops::log_cum_sum_exp, ops::log_softmax, ops::logical_not,
                 ops::quantize_linear, ops::reverse_sequence, ops::scatter_elements, ops::scatter_nd, ops::softmax,
                 ops::tensor_scatter, ops::trilu>,
       same_shape_rule},
      {&node::is<ops::bit_shift, ops::bitwise_and, ops::bitwise_or, ops::bitwise_xor, ops::div_mod, ops::equal,
                 ops::greater, ops::greater_or_equal, ops::less, ops::less_or_equal, ops::logical_and, ops::logical_or,
                 ops::logical_xor, ops::rounding_shift>,
       broadcast_rule},
      {&node::is<ops::average_pool, ops::depth_to_space, ops::ethosu_upscale_pool, ops::im2row, ops::max_pool,
                 ops::space_to_depth, ops::transposed_im2row>,
       axis_by_axis_rule},
      {&node::is<ops::conv, ops::conv_integer, ops::conv_transpose, ops::flipped_conv_transpose>, convolution_rule},
      {&node::is<ops::global_average_pool, ops::global_max_pool>, global_pool_rule},
      {&node::is<ops::fully_connected, ops::linear>, linear_rule},
      {&node::is<ops::add_mm, ops::matmul>, matmul_rule},
      {&node::is<ops::arg_max, ops::arg_min>, best_position_rule},
      {&node::is<ops::top_k>, top_k_rule},
      {&node::is<ops::resize>, resize_rule},
      {&node::is<ops::grid_sample>, grid_sample_rule},
      {&node::is<ops::max_roi_pool, ops::roi_align>, region_pool_rule},
      {&node::is<ops::transpose>, transpose_rule},
      {&node::is<ops::move_axis>, move_axis_rule},
      {&node::is<ops::swap_axes>, swap_axes_rule},
      {&node::is<ops::reshape>, reshape_rule},
      {&node::is<ops::flatten>, flatten_rule},
      {&node::is<ops::squeeze>, squeeze_rule},
      {&node::is<ops::unsqueeze>, unsqueeze_rule},
      {&node::is<ops::expand>, expand_rule},
      {&node::is<ops::tile>, tile_rule},
      {&node::is<ops::concat>, concat_rule},
      {&node::is<ops::split>, split_rule},
      {&node::is<ops::slice>, slice_rule},
      {&node::is<ops::pad>, pad_rule},
      {&node::is<ops::center_crop_pad>, centre_crop_rule},
      {&node::is<ops::gather>, gather_rule},
      {&node::is<ops::gather_elements>, gather_elements_rule},
      {&node::is<ops::gather_nd>, gather_nd_rule},
      {&node::is<ops::one_hot>, one_hot_rule},
      {&node::is<ops::constant_of_shape, ops::noise>, listed_shape_rule<0>},
      {&node::is<ops::shape_of>, [](const node_facts& in) { return extents{{std::ssize(measured_elements(in))}}; }},
  });
  for (const shape_rule& rule : rules) {
    if ((subject.*rule.fits)()) return &rule;
  }
  return nullptr;
}

/// Proves extents fixed. Their numbers come from the values' notes, which must hold for inputs of some one size.
class analysis {
 public:
  REQUANT_LAZY analysis(const graph& model, const registry& operators)
      : model_(model), operators_(operators), facts_(model.values.size()) {
    for (const value_id id : model.inputs) {
      facts_[id].axes = noted_axes(id, true);
    }
    for (value_id id = 0; id < facts_.size(); ++id) {
      if (model.values[id].constant) facts_[id] = fact_of_constant(model.values[id]);
    }
    for (const node& current : model.nodes) {
      visit(current);
    }
  }

  bool is_fixed(value_id id, std::size_t axis) const { return facts_[id].axes->at(axis).is_fixed(); }

  REQUANT_LAZY std::optional<std::size_t> rank(value_id id) const {
    return facts_[id].axes ? std::optional(facts_[id].axes->size()) : std::nullopt;
  }

  /// Whether the graph appends something along a symbolic axis of an input, as it does to a cache.
  REQUANT_LAZY bool is_joined(value_id input, std::size_t axis) const {
    const std::optional<extents>& axes = facts_[input].axes;
    return axes && axis < axes->size() && symbols_.is_joined((*axes)[axis]);
  }

 private:
  REQUANT_LAZY static fact fact_of_constant(const value& held) {
    const tensor& contents = *held.constant;
    fact found{extents{}};
    for (const std::int64_t length : contents.extents()) {
      found.axes->push_back({length});
    }
    if (held.quantized || is_floating(contents.type()) || contents.size() > node_facts::longest_list) return found;
    found.elements.emplace();
    for (const std::int64_t number : to_vector<std::int64_t>(contents)) {
      found.elements->emplace_back(extent{number});
    }
    return found;
  }

  REQUANT_LAZY std::optional<extents> noted_axes(value_id id, bool is_trusted) {
    const std::optional<shape>& noted = model_.values[id].extents;
    if (!noted) return std::nullopt;
    extents axes;
    for (const std::int64_t length : *noted) {
      axes.push_back(is_trusted && length != dynamic_extent ? extent{length} : symbols_.add());
    }
    return axes;
  }

  REQUANT_LAZY void visit(const node& current) {
    bool follows_symbols = false;
    bool has_fixed_shapes = true;
    for (const value_id id : current.inputs) {
      if (id == no_value) continue;
      follows_symbols = follows_symbols || facts_[id].follows_symbols;
      has_fixed_shapes = has_fixed_shapes && facts_[id].axes && are_fixed(*facts_[id].axes);
    }
    const node_facts in(current, facts_, symbols_);
    for (std::size_t index = 0; index < current.outputs.size(); ++index) {
      if (!current.has_output(index)) continue;
      const value_id id = current.outputs[index];
      const bool is_plain = has_fixed_shapes && !follows_symbols && model_.values[id].extents;
      facts_[id].axes = is_plain ? noted_axes(id, true) : numbered(id, attempt([&] { return axes_of(in, index); }));
      const bool may_measure = operators_.has(current, trait::reads_shape) || current.is<ops::branch, ops::loop>();
      facts_[id].follows_symbols = follows_symbols || (may_measure && !has_fixed_shapes);
    }
    if (current.has_output(0)) note_elements(facts_[current.outputs[0]], attempt([&] { return elements_of(in); }));
    for (const graph& body : current.bodies) {
      if (current.is<ops::branch>()) note_joins_in(body, current);
    }
  }

  template <class Question>
  static auto attempt(const Question& ask) -> decltype(ask()) {
    return catching<error>(ask, [](const error&) { return decltype(ask()){}; });
  }

  /// Of an operator with neither a rule nor a telling trait, nothing is proved unless its operands are all fixed.
  REQUANT_LAZY std::optional<extents> axes_of(const node_facts& in, std::size_t output) const {
    const node& subject = in.subject;
    if (subject.is<ops::gru, ops::lstm, ops::rnn>()) return recurrent_shape(in, output);
    if (output > 0 && !subject.is<ops::split, ops::top_k, ops::max_pool, ops::div_mod>()) return std::nullopt;
    if (const shape_rule* rule = find_shape_rule(subject)) return rule->apply(in);
    if (is_reduction(subject)) return reduction_rule(in);
    if (operators_.has(subject, trait::normalises)) return same_shape_rule(in);
    if (operators_.has(subject, trait::elementwise)) return broadcast_rule(in);
    return std::nullopt;
  }

  /// A rule's result, with the noted number for each extent that it only knows to be fixed.
  REQUANT_LAZY std::optional<extents> numbered(value_id id, std::optional<extents> axes) {
    const std::optional<shape>& noted = model_.values[id].extents;
    if (!axes || (noted && noted->size() != axes->size())) return noted_axes(id, false);
    for (std::size_t axis = 0; axis < axes->size(); ++axis) {
      if ((*axes)[axis] != as_noted()) continue;
      (*axes)[axis] = noted && (*noted)[axis] != dynamic_extent ? extent{(*noted)[axis]} : symbols_.add();
    }
    return axes;
  }

  REQUANT_LAZY static void note_elements(fact& subject, std::optional<element_list> elements) {
    if (!elements || elements->size() > node_facts::longest_list) return;
    subject.follows_symbols = !std::ranges::all_of(*elements, is_number);
    subject.elements = std::move(elements);
  }

  /// A branch's inputs are the last of its node's.
  REQUANT_LAZY void note_joins_in(const graph& branch, const node& owner) {
    if (branch.inputs.size() > owner.inputs.size()) return;
    const analysis inner(branch, operators_);
    for (std::size_t i = 0; i < branch.inputs.size(); ++i) {
      const value_id outer = owner.inputs[owner.inputs.size() - branch.inputs.size() + i];
      if (outer == no_value || !facts_[outer].axes) continue;
      for (std::size_t axis = 0; axis < facts_[outer].axes->size(); ++axis) {
        if (inner.is_joined(branch.inputs[i], axis)) symbols_.note_joined((*facts_[outer].axes)[axis]);
      }
    }
  }

  const graph& model_;
  const registry& operators_;
  std::vector<fact> facts_;
  symbol_table symbols_;
};

}  // namespace requant::detail::symbolic
