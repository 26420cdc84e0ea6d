// Changing codes node by node, with their constants, biases and tables.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/session.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/target.hpp>

namespace requant::detail {

REQUANT_API tensor results_for(node subject, value x, value y, const tensor& codes, const registry& operators) {
  graph model;
  x.extents = y.extents = codes.extents();
  x.constant = nullptr;
  subject.inputs = model.inputs = {model.add_value(std::move(x))};
  subject.outputs = model.outputs = {model.add_value(std::move(y))};
  model.nodes.push_back(std::move(subject));
  return session(std::move(model), {}, operators).run({codes}).front();
}

REQUANT_API tensor all_codes(code_range codes) {
  std::vector<std::int64_t> numbers(static_cast<std::size_t>(codes.max - codes.min + 1));
  std::iota(numbers.begin(), numbers.end(), codes.min);
  return converted(vector_tensor(numbers), storage_for(codes));
}

REQUANT_LAZY tensor recoded_tensor(const tensor& codes, const quantization& from, const quantization& to) {
  return quantize_tensor(dequantize_tensor(codes, from), to);
}

class recoder {
 public:
  REQUANT_LAZY recoder(graph& model, const registry& operators, code_choice choose)
      : edit_(model, operators), choose_(std::move(choose)) {}

  REQUANT_LAZY bool run() {
    bool changed = false;
    for (node& current : edit_.present_nodes()) {
      if (!rewriter::is_erased(current) && is_flexible(current)) changed |= visit(current);
    }
    edit_.finish();
    return changed;
  }

 private:
  REQUANT_LAZY static bool is_conversion(const node& subject) {
    return subject.is<ops::dequantize, ops::quantize, ops::requantize>();
  }

  REQUANT_LAZY bool is_flexible(const node& subject) const {
    if (subject.is<ops::identity>()) return relabels_alike(subject);
    if (is_conversion(subject)) return true;
    const quantize_rule rule = edit_.operators().at(subject).rule;
    if (rule == quantize_rule::weighted && edit_.has(subject, trait::weighted))
      return !subject.as<stated_stage>().keep_sums;
    return rule == quantize_rule::pass_through || rule == quantize_rule::rescale || rule == quantize_rule::index ||
           subject.is<ops::add, ops::average_pool, ops::concat, ops::div, ops::global_average_pool, ops::hypot,
                      ops::max, ops::min, ops::mul, ops::prelu, ops::pad, ops::resize, ops::softmax, ops::sub,
                      ops::table, ops::where>();
  }

  /// An Identity gives codes another meaning. It still can if both its sides turn each old code into the same new one.
  REQUANT_LAZY bool relabels_alike(const node& subject) const {
    const value& x = edit_[subject.inputs[0]];
    const value& y = edit_[subject.outputs[0]];
    if (!x.quantized || !y.quantized || !has_one_scale(x) || !has_one_scale(y)) return false;
    const quantization new_x = choose_(subject, subject.inputs[0], edit_);
    const quantization new_y = choose_(subject, subject.outputs[0], edit_);
    const auto agree = [&](std::int64_t code) {
      const std::int64_t read = new_x.per_tensor().quantize(x.quantized->per_tensor().dequantize(code), new_x.codes);
      const std::int64_t given = new_y.per_tensor().quantize(y.quantized->per_tensor().dequantize(code), new_y.codes);
      return std::abs(read - given) <= 1;
    };
    return new_x.storage() == new_y.storage() && agree(x.quantized->codes.min) && agree(x.quantized->codes.max);
  }

  REQUANT_LAZY bool must_keep_codes(value_id id) const {
    return edit_.is_output(id) || !std::ranges::all_of(edit_.users(id), [&](node* user) { return is_flexible(*user); });
  }

  /// The operands that are to change, and to what. Biases and sums are left alone.
  REQUANT_LAZY std::map<value_id, quantization> choices_for(const node& subject) const {
    std::map<value_id, quantization> choices;
    for (const auto* ids : {&subject.inputs, &subject.outputs}) {
      for (const value_id id : *ids) {
        if (id == no_value || !edit_[id].quantized || size_of(edit_[id].type) > 2) continue;
        if (quantization wanted = choose_(subject, id, edit_); wanted != *edit_[id].quantized) {
          choices.emplace(id, std::move(wanted));
        }
      }
    }
    if (is_conversion(subject)) {  // it takes and gives any codes, so it needs no conversion of its own
      if (!recoded_.contains(subject.inputs[0])) choices.erase(subject.inputs[0]);
      if (must_keep_codes(subject.outputs[0])) choices.erase(subject.outputs[0]);
    }
    return choices;
  }

  REQUANT_LAZY bool visit(node& subject) {
    const std::map<value_id, quantization> choices = choices_for(subject);
    if (choices.empty()) return false;
    const node old = subject;
    for (std::size_t i = 0; i < old.inputs.size(); ++i) {
      if (choices.contains(old.inputs[i]))
        edit_.set_input(subject, i, read_as(old.inputs[i], choices.at(old.inputs[i])));
    }
    for (std::size_t i = 0; i < old.outputs.size(); ++i) {
      if (choices.contains(old.outputs[i])) write_as(subject, i, choices.at(old.outputs[i]));
    }
    drop_stated_multipliers(subject);
    if (subject.is<ops::table>()) refill_table(subject, old);
    if (edit_.has(subject, trait::weighted) && subject.has_input(2)) rescale_bias(subject, old);
    return true;
  }

  REQUANT_LAZY value_id read_as(value_id id, const quantization& wanted) {
    const value& given = edit_[id];
    if (given.constant) {
      return edit_.add_constant(given.name, recoded_tensor(*given.constant, *given.quantized, wanted), wanted);
    }
    const value_id source = recoded_.contains(id) ? recoded_.at(id) : id;
    if (edit_[source].quantized == wanted) return source;
    const value_id result = edit_.add_node(ops::requantize::name, {source}, {}, labelled(id, ":recoded", wanted));
    recoded_.try_emplace(id, result);
    return result;
  }

  /// The old value is kept up by a Requantize, which goes once its last reader has been recoded.
  REQUANT_LAZY void write_as(node& subject, std::size_t index, const quantization& wanted) {
    const value_id old = subject.outputs[index];
    const value_id result = edit_.add_value(labelled(old, ":recoded", wanted));
    if (!edit_.is_output(old)) std::swap(edit_[old].name, edit_[result].name);
    edit_.set_output(subject, index, result);
    edit_.add_node({subject.name + ":Requantize", std::string(ops::requantize::name), {result}, {old}, {}, {}});
    recoded_[old] = result;
  }

  REQUANT_LAZY value labelled(value_id id, std::string_view suffix, const quantization& wanted) const {
    value result = edit_.like(id, suffix);
    result.quantized = wanted;
    return result;
  }

  REQUANT_LAZY void refill_table(node& table, const node& old) const {
    const value& old_x = edit_[old.inputs[0]];
    const value& old_y = edit_[old.outputs[0]];
    const quantization& x = *edit_[table.inputs[0]].quantized;
    const tensor old_codes = recoded_tensor(all_codes(x.codes), x, *old_x.quantized);
    const tensor results = results_for(old, old_x, old_y, old_codes, edit_.operators());
    table.attributes = {
        {"entries", share(recoded_tensor(results, *old_y.quantized, *edit_[table.outputs[0]].quantized))}};
  }

  REQUANT_LAZY void rescale_bias(node& layer, const node& old) {
    const value& bias = edit_[layer.inputs[2]];
    const value& weights = edit_[layer.inputs[1]];
    if (!bias.constant || is_floating(bias.type) || !weights.quantized || weights.quantized->block_size > 0) return;
    quantization sums = sum_quantization(*edit_[layer.inputs[0]].quantized, *weights.quantized);
    const quantization old_sums = sum_quantization(*edit_[old.inputs[0]].quantized, *edit_[old.inputs[1]].quantized);
    if (sums == old_sums) return;

    const quantization& stored = bias.quantized ? *bias.quantized : old_sums;
    std::vector<std::int64_t> codes = to_vector<std::int64_t>(*bias.constant);
    for (std::size_t c = 0; c < codes.size(); ++c) {
      codes[c] = sums.of_channel(c).quantize(stored.of_channel(c).dequantize(codes[c]), qint<48>::codes);
      if (!sums.codes.contains(codes[c])) sums.codes = qint<48>::codes;
    }
    edit_.set_input(layer, 2, edit_.add_constant(bias.name, converted(vector_tensor(codes), sums.storage()), sums));
  }

  graph_editor edit_;
  code_choice choose_;
  std::map<value_id, value_id> recoded_;  ///< for an old value, the one that holds it in new codes
};

REQUANT_API bool recode(graph& model, const registry& operators, code_choice choose) {
  return recoder(model, operators, std::move(choose)).run();
}

REQUANT_API pass recoding_pass(std::string name, code_choice choice) {
  const auto apply = [choose = std::move(choice)](graph& model, const registry& operators) {
    return recode(model, operators, choose);
  };
  return once(inexact({std::move(name), 0, apply}));
}

// ---- The codes that targets ask for ----

/// Unsigned bytes, moved down by 128. They stand for the same numbers.
REQUANT_LAZY quantization as_signed_bytes(quantization given) {
  constexpr std::int32_t half = 128;
  if (given.storage() != dtype::uint8) return given;
  given.codes = {given.codes.min - half, given.codes.max - half};
  for (affine& map : given.maps) {
    map.zero_point -= half;
  }
  return given;
}

REQUANT_API quantization narrowed_to_bytes(quantization given) {
  const code_range old = given.codes;
  if (old.bits() <= 8) return given;
  const bool is_symmetric = old.min <= -old.max && has_no_zero_point(given);
  const double ratio = is_symmetric ? static_cast<double>(old.max) / 127 : static_cast<double>(old.max - old.min) / 255;
  given.codes = {old.min == -old.max && is_symmetric ? -127 : -128, 127};
  for (affine& map : given.maps) {
    const std::int64_t from_lowest = round_half_even(static_cast<double>(map.zero_point - old.min) / ratio);
    map = {static_cast<float>(map.scale * ratio), is_symmetric ? 0 : static_cast<std::int32_t>(from_lowest - 128)};
  }
  return given;
}

REQUANT_API quantization as_centred_words(const quantization& given) {
  if (!given.is_per_tensor()) return given;
  const affine old = given.per_tensor();
  if (given.storage() == dtype::int16 && old.zero_point == 0) return given;
  const double low = old.dequantize(given.codes.min);
  const double high = old.dequantize(given.codes.max);
  const affine map{static_cast<float>(std::max(-low, high) / qint<16>::codes.max)};
  return {{map}, {std::min<std::int64_t>(map.quantize(low, qint<16>::codes), -1), map.quantize(high, qint<16>::codes)}};
}

REQUANT_API pass narrowing_pass() {
  return recoding_pass("narrow-to-8-bits", [](const node&, value_id id, const rewriter& edit) {
    return narrowed_to_bytes(*edit[id].quantized);
  });
}

REQUANT_API pass signing_pass() {
  return recoding_pass("uint8-to-int8", [](const node&, value_id id, const rewriter& edit) {
    return as_signed_bytes(*edit[id].quantized);
  });
}

}  // namespace requant::detail
