// `cast_dtypes_for_lib` among integers. The NPU's library has most layers of one input only for an output as wide as
// that input, and those of two only for inputs as wide as each other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/pointwise/table.hpp>
#include <requant/passes/tables.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant::detail::cfg {

/// The same range in other codes. The scale changes by a power of two, so wider codes lose nothing.
REQUANT_LAZY quantization at_width(const quantization& given, int bits, bool is_signed) {
  const affine& map = given.per_tensor();
  const bool is_centred = given.codes.is_signed() && map.zero_point == 0;
  const int dropped = given.codes.bits() - bits;
  if (dropped > 0 && is_signed == given.codes.is_signed()) {
    const affine coarser{map.scale * static_cast<float>(1 << dropped), map.zero_point >> dropped};
    return {{coarser}, code_range::of_width(bits, is_signed)};
  }
  const affine centred{map.scale * static_cast<float>(power_of_two(is_centred ? dropped : dropped + 1))};
  return {{centred}, code_range::of_width(bits, true)};
}

REQUANT_LAZY class width_caster {
 public:
  width_caster(graph& model, const registry& operators) : edit_(model), operators_(operators) {}

  /// Returns whether there was anything to cast.
  bool run(const layer_filter& picks) {
    for (node& each : edit_.present_nodes()) {
      if (!each.has_input(0) || !each.has_output(0) || !codes_of(each, 0) || !picks(each)) continue;
      if (each.is<ops::matmul, ops::add, ops::sub, ops::mul, ops::max, ops::min, ops::equal, ops::greater,
                  ops::greater_or_equal, ops::less, ops::less_or_equal>()) {
        match_operands(each);
      } else if (edit_[each.outputs[0]].quantized && keeps_width(each)) {
        match_output(each);
      }
    }
    edit_.finish();
    return is_changed_;
  }

 private:
  static bool normalises(const node& subject) {
    return subject.is<ops::layer_normalization, ops::group_normalization, ops::rms_normalization>();
  }

  static bool has_weights(const node& subject) { return subject.is<ops::conv, ops::conv_transpose, ops::linear>(); }

  static bool keeps_width(const node& subject) {
    return has_weights(subject) || normalises(subject) || (subject.is<ops::table>() && !subject.bodies.empty()) ||
           subject.is<ops::softmax, ops::log_softmax, ops::prelu, ops::average_pool, ops::global_average_pool,
                      ops::reduce_mean, ops::reduce_sum, ops::reduce_l1, ops::reduce_l2>();
  }

  const std::optional<quantization>& codes_of(const node& subject, std::size_t index) const {
    return edit_[subject.inputs[index]].quantized;
  }

  /// The narrower is widened. A MatMul does not take two operands of uint16.
  void match_operands(node& subject) {
    if (subject.inputs.size() != 2 || !codes_of(subject, 1)) return;
    const dtype a = edit_[subject.inputs[0]].type;
    const dtype b = edit_[subject.inputs[1]].type;
    const bool are_unsigned = subject.is<ops::matmul>() && a == dtype::uint16 && b == dtype::uint16;
    if (size_of(a) == size_of(b) && !are_unsigned) return;
    const std::size_t cast = size_of(a) < size_of(b) ? 0 : 1;
    requantize(subject, cast, at_width(*codes_of(subject, cast), codes_of(subject, 1 - cast)->codes.bits(), true));
  }

  /// A normalisation does not take uint16.
  void match_output(node& subject) {
    const value& x = edit_[subject.inputs[0]];
    const value& y = edit_[subject.outputs[0]];
    const bool needs_sign = normalises(subject) && size_of(y.type) > 1;
    if (size_of(x.type) == size_of(y.type) && !(needs_sign && x.type == dtype::uint16)) return;
    const quantization wanted =
        at_width(*x.quantized, y.quantized->codes.bits(), needs_sign || x.quantized->codes.is_signed());
    const float factor = wanted.per_tensor().scale / x.quantized->per_tensor().scale;
    requantize(subject, 0, wanted);
    if (subject.is<ops::table>()) refill_table(subject, wanted, *y.quantized);
    if (!has_weights(subject) || !subject.has_input(2)) return;
    quantization sums = *codes_of(subject, 2);
    if (factor < 1) sums.codes = qint<48>::codes;
    for (affine& map : sums.maps) {
      map.scale *= factor;
    }
    requantize(subject, 2, sums);
  }

  void refill_table(node& table, const quantization& x, const quantization& y) const {
    constexpr std::int64_t wide_entries = 257;
    const encoding in{x.per_tensor(), x.codes};
    const encoding out{y.per_tensor(), y.codes};
    const auto function = function_of_body(table.bodies.front(), operators_);
    if (x.codes.bits() <= 8) {
      table.attributes = {{"entries", share(direct_entries(function, in, out))}};
      return;
    }
    tensor entries(dtype::int16, {wide_entries});
    fill_interpolated_table(function, in, out, entries.values<std::int16_t>(), table_form::centred);
    table.attributes = {{"entries", share(std::move(entries))},
                        {"form", static_cast<std::int64_t>(table_form::centred)}};
  }

  void requantize(node& subject, std::size_t index, const quantization& wanted) {
    const value& given = edit_[subject.inputs[index]];
    is_changed_ = true;
    if (given.constant) {
      const tensor reals = dequantize_tensor(*given.constant, *given.quantized);
      return edit_.set_input(subject, index, edit_.add_constant(given.name, quantize_tensor(reals, wanted), wanted));
    }
    const value result{.name = given.name + ":cast", .extents = given.extents, .quantized = wanted};
    edit_.set_input(subject, index, edit_.add_node(ops::requantize::name, {subject.inputs[index]}, {}, result));
  }

  rewriter edit_;
  const registry& operators_;
  bool is_changed_ = false;
};

/// The casts come before any node is replaced with Compass's own layer.
REQUANT_LAZY void cast_for_library(target_rules& target, layer_filter picks) {
  target.restate = [picks = std::move(picks), restate = std::move(target.restate)](
                       graph& model, std::span<const std::vector<shape>> sample_shapes, const registry& operators,
                       std::vector<std::string>& notes) {
    graph changed = model;
    const bool is_changed = width_caster<>(changed, operators).run(picks);
    if (is_changed) {
      make_names_unique(changed);
      model = std::move(changed);
    }
    return restate(model, sample_shapes, operators, notes) || is_changed;
  };
}

}  // namespace requant::detail::cfg
