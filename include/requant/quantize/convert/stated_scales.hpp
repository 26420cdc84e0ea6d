// The scales that a model which another tool quantized states, or implies, for its values.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

/// Decides which nodes become integer operators: those that read codes, and whose results have known scales.
///
/// A result's scale is known if a Quantize follows it. It is also known, at 16 bits, if the result is a pointwise
/// function of codes and constants, because its range then follows from theirs.
class stated_scales {
 public:
  REQUANT_LAZY stated_scales(graph& model, const registry& operators, recipe& choices)
      : edit_(model, operators), choices_(choices), wanted_(model.values.size()), codes_(model.values.size()) {}

  REQUANT_LAZY void note_all() {
    const graph& model = edit_.model();
    for (const node& current : std::views::reverse(model.nodes)) {
      for (const value_id id : current.outputs) {
        if (id != no_value) wanted_[id] = wanted_by_readers(id);
      }
    }
    for (std::size_t id = 0; id < codes_.size(); ++id) {
      codes_[id] = model.values[id].quantized;
    }
    for (const node& current : model.nodes) {
      if (!note_results(current)) choices_.float_nodes.insert(current.name);
    }
    for (std::size_t id = 0; id < codes_.size(); ++id) {
      if (codes_[id]) choices_.value_scales[model.values[id].name] = *codes_[id];
    }
  }

 private:
  using known = std::optional<quantization>;

  REQUANT_LAZY static bool is_clamp(const node& subject) {
    if (!subject.is<ops::table>() || subject.bodies.at(0).nodes.size() != 1) return false;
    const node& function = subject.bodies[0].nodes[0];
    if (!function.is<ops::relu, ops::clip>()) return false;
    const auto bounds = function.as<ops::clip>();
    return bounds.min <= 0 && bounds.max >= 0;
  }

  /// Whether a node's results are some of the elements of its inputs, so that it may come before or after rounding.
  REQUANT_LAZY bool selects(const node& subject) const {
    return only_moves_data(subject, edit_.operators()) ||
           edit_.operators().at(subject).rule == quantize_rule::pass_through;
  }

  /// The quantization that all the readers of a value are going to give it.
  REQUANT_LAZY known wanted_by_readers(value_id id) const {
    known agreed;
    for (const node* reader : edit_.users(id)) {
      if (reader->is<ops::shape_of>()) continue;
      if (reader->outputs.size() != 1 || !reader->has_output(0)) return {};
      const value_id result = reader->outputs[0];
      known wish = reader->is<ops::quantize>() ? edit_[result].quantized : known{};
      if (selects(*reader) || is_clamp(*reader)) wish = wanted_[result];
      if (!wish || (agreed && agreed != wish)) return {};
      agreed = wish;
    }
    return edit_.is_output(id) ? known{} : agreed;
  }

  REQUANT_LAZY bool is_computed_real(value_id id) const {
    return id != no_value && !edit_[id].constant && (edit_.is_float(id) || codes_[id]);
  }

  /// Where no guessed input size fits, types are not noted, and a second output may be positions, as TopK's is.
  REQUANT_LAZY bool may_give_positions(const node& current) const {
    return current.has_output(1) && !edit_[current.outputs[1]].extents && !only_moves_data(current, edit_.operators());
  }

  REQUANT_LAZY bool note_results(const node& current) {
    if (current.is<ops::quantize, ops::dequantize>()) return true;
    if (!current.bodies.empty() && !current.is<ops::table>()) return false;
    if (may_give_positions(current)) return false;
    // Rounding may come before a clamp, so that one on a float input need not stay in float.
    if (is_clamp(current) && !codes_[current.inputs[0]])
      codes_[current.inputs[0]] = wanted_by_readers(current.inputs[0]);
    const auto is_ready = [&](value_id id) { return !is_computed_real(id) || codes_[id]; };
    if (!std::ranges::all_of(current.inputs, is_ready)) return false;

    std::vector<std::pair<value_id, known>> results;
    for (const value_id id : current.outputs) {
      if (id == no_value || !edit_.is_float(id)) continue;
      results.emplace_back(id, wanted_[id] && !keeps_codes(current) ? wanted_[id] : implied(current));
      if (!results.back().second) return false;
    }
    for (const auto& [id, scales] : results) {
      codes_[id] = scales;
    }
    return true;
  }

  /// Whether a node selects among the elements of values that share their codes.
  REQUANT_LAZY bool keeps_codes(const node& current) const {
    const auto agrees = [&](value_id id) { return !is_computed_real(id) || codes_[id] == codes_[current.inputs[0]]; };
    const bool joins_constants =
        current.is<ops::concat, ops::pad>() &&
        std::ranges::any_of(current.inputs, [&](value_id id) { return edit_.constant(id) && edit_.is_float(id); });
    return selects(current) && current.has_input(0) && codes_[current.inputs[0]] && !joins_constants &&
           std::ranges::all_of(current.inputs, agrees);
  }

  REQUANT_LAZY known implied(const node& current) const {
    if (!current.has_input(0)) return {};
    const value& x = edit_[current.inputs[0]];
    if (keeps_codes(current)) return codes_[current.inputs[0]];
    if (current.is<ops::cast>() && holds_codes(x.type)) return quantization{{affine{}}, codes_in(x.type)};
    const std::optional<real_range> range = pointwise_range(current);
    if (!range) return {};
    return quantization{{choices_.activations.fit(*range)}, choices_.activations.codes()};
  }

  /// The numbers that an operand can hold: all of them, or for a constant its least and greatest.
  REQUANT_LAZY std::vector<double> possible_values(value_id id, bool ends_only) const {
    if (const tensor* contents = edit_.constant(id); contents != nullptr && contents->size() > 0) {
      const auto [least, greatest] = std::ranges::minmax(to_vector<double>(*contents));
      return {least, greatest};
    }
    std::vector<double> numbers;
    if (!codes_[id]) return numbers;
    const code_range codes = codes_[id]->codes;
    for (std::int64_t code = codes.min; code <= codes.max; code += ends_only ? codes.max - codes.min : 1) {
      numbers.push_back(codes_[id]->per_tensor().dequantize(code));
    }
    return numbers;
  }

  /// A Table is tried on every code. Sums, products and quotients are monotonic, so their corners bound them.
  REQUANT_LAZY std::optional<real_range> pointwise_range(const node& current) const {
    std::vector<double> results;
    if (current.is<ops::table>()) {
      results = possible_values(current.inputs[0], false);
      std::ranges::transform(results, results.begin(), function_of_body(current.bodies.at(0), edit_.operators()));
    } else if (has_form(current, 2) && current.is<ops::add, ops::sub, ops::mul, ops::div, ops::max, ops::min>()) {
      const pointwise_function function = edit_.operators().at(current).pointwise(current.attributes);
      const std::vector<double> right = possible_values(current.inputs[1], true);
      if (right.empty() || (current.is<ops::div>() && right.front() * right.back() <= 0)) return std::nullopt;
      for (const double a : possible_values(current.inputs[0], true)) {
        results.insert(results.end(), {function(a, right.front()), function(a, right.back())});
      }
    }
    const auto is_tame = [](double number) { return std::abs(number) < largest_implied; };
    if (results.empty() || !std::ranges::all_of(results, is_tame)) return std::nullopt;
    const auto [least, greatest] = std::ranges::minmax(results);
    return real_range{static_cast<float>(least), static_cast<float>(greatest)};
  }

  /// A wider bound is that of a mask or a pole, and 16 bits spread over it would lose the numbers that matter.
  static constexpr double largest_implied = 4096;

  graph_editor edit_;
  recipe& choices_;
  std::vector<known> wanted_;
  std::vector<known> codes_;  ///< set for the values that are, or are going to be, codes
};

}  // namespace requant::detail
