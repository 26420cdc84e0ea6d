// `enable_pass_tune_op_softmax`: which integer form a Softmax has.
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/ir/rules/softmax.hpp>
#include <requant/compass/job/amend/draft.hpp>

namespace requant::detail::cfg {

inline constexpr std::string_view softmax_field = "enable_pass_tune_op_softmax";

/// "[METHOD,NUMBER][FLOAT_METHOD]".
struct softmax_form {
  enum class method : std::uint8_t { automatic, powers, table };

  method kind = method::automatic;
  int bits = 0;  ///< the fraction bits of the logarithms, or the bits of the table's entries
  bool approximates_floats = false;

  REQUANT_LAZY explicit softmax_form(std::string_view words) {
    const std::size_t second = std::min(words.find('[', 1), words.size());
    const std::vector<std::string> parts = spelling::items(words.substr(0, second));
    require(parts.size() == 1 || parts.size() == 2, "expected [METHOD] or [METHOD,NUMBER] but found '", words, "'");
    kind = static_cast<method>(spelling::number_within(parts[0], 0, 2));
    if (kind == method::powers) bits = parts.size() > 1 ? spelling::number_within(parts[1], 0, 15) : 1;
    if (kind == method::table) bits = parts.size() > 1 ? spelling::number_within(parts[1], 8, 24) : 20;
    require(bits <= 1 || bits >= 8, "adjust_q must be 0, 1 or 8 to 15, not ", bits);
    approximates_floats = words.find_first_of("123456789", second) != std::string_view::npos;
  }
};

/// Powers of two come out as unsigned codes of the range 0 to 1.
REQUANT_LAZY void fix_softmax_outputs(quantize_options& settings, const configuration& config,
                                      const source_model& source) {
  const auto bits_of = [&](const layer& each) {
    const bool has_powers = softmax_form(config.of(each, softmax_field)).kind == softmax_form::method::powers;
    return has_powers ? spelling::number<int>(config.of(each, "activation_bits")) : 0;
  };
  std::set<int> widths;
  for (const layer* each : source.layers()) {
    widths.insert(bits_of(*each));
  }
  widths.erase(0);
  const auto whole = [](const distribution&, const scheme&) { return real_range{0, 1}; };
  for (const int bits : widths) {
    const layer_filter has_width = source.filter_where([&](const layer& each) { return bits_of(each) == bits; });
    settings.layers.push_back(
        {.layers = [has_width](const node& each) { return each.is<ops::softmax>() && has_width(each); },
         .activations = scheme{.bits = bits, .is_signed = false, .balance = symmetry::full_range},
         .calibration = {"0 to 1", whole, calibrator_needs::nothing}});
  }
}

REQUANT_LAZY void use_powers_of_two(layer& softmax, int fraction_bits) {
  constexpr int input_multiplier_bits = 13;
  const port& x = softmax.bottom(0);
  const std::int64_t length = x.extents[resolve_axis(softmax.integer("axis"), x.rank())];
  softmax.constants.erase("lut");
  for (const char* key : {"scale_value", "scale_type", "shift_value", "shift_type"}) {
    softmax.entries.erase(key);
  }
  softmax.set("quantize_method", "FAST_EXP");
  softmax.set("adjust_q", fraction_bits);
  softmax.set("pow2_out_q", 32 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length))));
  compass::set_multiplier(softmax, compass_multiplier(std::numbers::log2e / x.scale, input_multiplier_bits), "input_");
  softmax.set("input_scale_type", "uint16");
  if (fraction_bits < 8) return;
  softmax.set_constant("log2_lut", vector_tensor(compass::fraction_table([](double f) { return std::log2(1 + f); })),
                       compass::format_of(dtype::int16));
  softmax.set_constant("pow2_lut", vector_tensor(compass::fraction_table([](double f) { return std::exp2(f); })),
                       compass::format_of(dtype::uint16));
}

REQUANT_LAZY void amend_softmax(layer& subject, draft& written) {
  if (subject.type != "Softmax") return;
  const softmax_form form(written.setting(subject, softmax_field));
  if (subject.is_float() && form.approximates_floats) {
    written.warn(subject, text(softmax_field, " is not followed in floating point, where a softmax stays exact"));
  }
  if (subject.is_float() || form.kind == softmax_form::method::automatic) return;
  const port& top = subject.top();
  const bool spans_one = top.zp == 0 && !top.format.is_signed() && std::lround(top.scale) == top.format.codes().max;
  if (form.kind == softmax_form::method::table) {
    subject.set_constant("lut", compass::exponential_table(subject.bottom(0), form.bits),
                         compass::format_of(dtype::uint32));
  } else if (spans_one) {
    use_powers_of_two(subject, form.bits);
  } else {
    return written.warn(subject, text(softmax_field, " keeps the table where the codes do not span 0 to 1"));
  }
  written.computes_otherwise = true;
}

}  // namespace requant::detail::cfg
