// Layer, RMS and group normalisation as means, products and tables of words.
//
// A variance has twice as many bits as its row, and no table of 513 entries follows 1 / sqrt over all of them. So its
// range is cut into stages, each a 32nd of the one above. A stage sees the variance on a scale of its own, and gives
// the gain for the part of the range that it covers: 1 above it, and sqrt(32) below it. The gains multiply to the
// whole.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/targets/tosa/functions.hpp>

namespace requant::detail::tosa {

REQUANT_LAZY class normalisation_speller {
 public:
  normalisation_speller(node& root, graph_editor& edit)
      : root_(root),
        edit_(edit),
        extents_(extents_of(edit[root.inputs[0]])),
        epsilon_(root.as<normalised_rows>().epsilon) {}

  void run() {
    const value& y = edit_[root_.outputs[0]];
    const tensor gamma = reals_of(1, 1);
    const tensor beta = reals_of(2, 0);
    const value_id normal = root_.is<ops::group_normalization>() ? by_groups() : by_rows();
    const double reach = std::min(real_reach(edit_[normal]) * peak_of(gamma), real_reach(y) + peak_of(beta));
    const value_id scaled = add(ops::mul::name, {normal, constant(gamma)}, reach);
    if (!root_.has_input(2)) return edit_.replace(root_, ops::requantize::name, {scaled});
    edit_.replace(root_, ops::add::name, {scaled, constant(beta)});
  }

 private:
  static constexpr double stage_ratio = 32;

  /// They reach down to a deviation of one code of a word.
  static constexpr int most_stages = 6;

  static double peak_of(const tensor& reals) {
    const auto [least, most] = std::ranges::minmax(reals.values<float>());
    return std::max(-least, most);
  }

  tensor reals_of(std::size_t index, float otherwise) const {
    if (!root_.has_input(index)) return scalar_tensor(otherwise);
    const value& given = edit_[root_.inputs[index]];
    return given.quantized ? dequantize_tensor(*given.constant, *given.quantized)
                           : converted(*given.constant, dtype::float32);
  }

  value_id constant(const tensor& reals) const {
    const quantization words = words_within(peak_of(reals));
    return edit_.add_constant(root_.name + ":constant", quantize_tensor(reals, words), words);
  }

  value_id add(std::string_view op, std::vector<value_id> operands, double reach, attribute_map attributes = {}) const {
    return add_words(edit_, root_, op, std::move(operands), reach, std::move(attributes));
  }

  value_id view(value_id x, const shape& extents) const {
    return add_mover(edit_, ops::reshape::name, {x, add_integers(edit_, root_, extents)}, {}, ":view");
  }

  value_id by_rows() const {
    const axis_split split = split_at(extents_, resolve_axis(root_.as<normalised_rows>().axis, extents_.size()));
    const auto length = static_cast<std::int64_t>(split.extent * split.inner);
    return view(normalised(root_.inputs[0], length), extents_);
  }

  value_id by_groups() const {
    const std::int64_t groups = root_.as<ops::group_normalization>().num_groups;
    const std::int64_t run = extents_.back() / groups;
    const std::int64_t pixels = count_of(extents_) / extents_.front() / extents_.back();
    const auto swapped = [&](value_id x, const shape& extents) {
      return add_mover(edit_, ops::transpose::name, {view(x, extents)}, {{"perm", shape{0, 2, 1, 3}}}, ":moved");
    };
    const value_id rows = normalised(swapped(root_.inputs[0], {extents_.front(), pixels, groups, run}), pixels * run);
    return view(swapped(rows, {extents_.front(), groups, pixels, run}), extents_);
  }

  /// Words for each row less its mean, or for an RMS normalisation the row itself.
  value_id deviations(value_id rows) const {
    const double reach = real_reach(edit_[rows]);
    if (root_.is<ops::rms_normalization>()) return add(ops::requantize::name, {rows}, reach);
    const value_id mean = add(ops::reduce_mean::name, {rows, add_integers(edit_, root_, {2})}, reach);
    const quantization& codes = quantization_of(edit_[rows]);
    const double span = static_cast<double>(codes.codes.max - codes.codes.min) * codes.per_tensor().scale;
    return add(ops::sub::name, {rows, mean}, span);
  }

  /// factor / sqrt(variance + epsilon), for a variance that is held to the stage which ends at `top`.
  value_id gain(value_id rows, std::int64_t length, double top, double factor) const {
    const double bottom = top / stage_ratio;
    const auto function = [&](double variance) {
      return factor / std::sqrt(std::clamp(variance, bottom, top) + epsilon_);
    };
    // A rescaled sum has 32 bits. An element that is cut off here puts the variance above the stage by itself.
    if (std::pow(real_reach(edit_[rows]), 2) > top * 0x1p15) {
      rows = add(ops::requantize::name, {rows}, std::sqrt(top * static_cast<double>(length)));
    }
    // With 32,768 steps up to `top`, `bottom` falls on an entry of the table.
    const value_id variance = add(ops::matmul::name, {rows, rows}, top * INT16_MAX / 32768,
                                  {{"transpose_b", std::int64_t{1}}, {"alpha", 1 / static_cast<float>(length)}});
    const value_id result = add(ops::table::name, {variance}, function(0));
    node& table = *edit_.producer(result);
    table.attributes = short_table(function, encoding_of(edit_[variance]), encoding_of(edit_[result])).attributes();
    table.bodies.push_back(gain_body(bottom, top, factor));
    return result;
  }

  graph gain_body(double bottom, double top, double factor) const {
    const std::string name = text(root_.name, ":gain", edit_.model().nodes.size());
    graph body;
    const auto number = [&](const char* suffix, double real) {
      return body.add_constant(name + suffix, scalar_tensor(static_cast<float>(real)));
    };
    value_id x = body.add_input(name + ":x", dtype::float32, {});
    x = body.add_node(name + ":held", ops::clip::name, {x},
                      {{"min", static_cast<float>(bottom)}, {"max", static_cast<float>(top)}});
    x = body.add_node(name + ":sum", ops::add::name, {x, number(":epsilon", epsilon_)});
    x = body.add_node(name + ":root", ops::sqrt::name, {x});
    body.outputs = {body.add_node(name + ":y", ops::div::name, {number(":factor", factor), x})};
    return body;
  }

  /// The finest stages go first, so that small rows are raised before anything is rounded more coarsely. Words hold the
  /// product of two gains closely enough.
  value_id normalised(value_id x, std::int64_t length) const {
    const value_id rows = deviations(view(x, {count_of(extents_) / length, 1, length}));
    const double full = real_reach(edit_[rows]);
    const double step = quantization_of(edit_[x]).per_tensor().scale;
    std::vector tops{full * full};
    const double negligible = std::max(epsilon_ / 256, step * step / 16);
    while (std::ssize(tops) < most_stages && tops.back() / stage_ratio > negligible) {
      tops.push_back(tops.back() / stage_ratio);
    }
    const auto factor_of = [&](std::size_t stage) { return stage == 0 ? 1 : std::sqrt(tops[stage] + epsilon_); };
    const auto product = [&](value_id a, value_id b, double most) {
      return add(ops::mul::name, {a, b}, std::min(most, real_reach(edit_[a]) * real_reach(edit_[b])));
    };
    value_id result = rows;
    for (std::size_t pair = ceil_div(tops.size(), 2); pair-- > 0;) {
      const std::size_t stage = 2 * pair;
      value_id gains = gain(rows, length, tops[stage], factor_of(stage));
      if (stage + 1 < tops.size())
        gains = product(gains, gain(rows, length, tops[stage + 1], factor_of(stage + 1)), HUGE_VAL);
      // No element of a row exceeds sqrt(length) times its deviation. Rows above the stage keep their size.
      result = product(result, gains,
                       std::max(std::sqrt(static_cast<double>(length)) * factor_of(stage), stage == 0 ? 0 : full));
    }
    return result;
  }

  node& root_;
  graph_editor& edit_;
  shape extents_;
  double epsilon_;
};

REQUANT_LAZY bool spell_out_normalisation(node& root, graph_editor& edit) {
  if (!root.is<ops::group_normalization, ops::layer_normalization, ops::rms_normalization>()) return false;
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!x.quantized || !y.quantized || !has_static_shape(x) || count_of(extents_of(x)) == 0) return false;
  for (const std::size_t index : {1U, 2U}) {
    if (root.has_output(index) || (root.has_input(index) && edit.constant(root.inputs[index]) == nullptr)) return false;
  }
  normalisation_speller<>(root, edit).run();
  return true;
}

}  // namespace requant::detail::tosa
