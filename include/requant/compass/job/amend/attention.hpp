// `enable_pass_scaled_dot_product_attention`: a MatMul, a Softmax and a MatMul become one SDPAttention.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/amend/multipliers.hpp>

namespace requant::detail::cfg {

/// softmax(scores + mask) v. `mask` is the layer that adds one, if any.
struct attention_layers {
  layer* scores = nullptr;
  layer* mask = nullptr;
  layer* softmax = nullptr;
  layer* mixture = nullptr;
};

class attention_finder {
 public:
  REQUANT_LAZY explicit attention_finder(compass::network& part) {
    for (layer& each : part.layers) {
      producers_[each.top().name] = &each;
      for (const port& bottom : each.bottoms) {
        ++reads_[bottom.name];
      }
    }
    for (const std::string& name : part.outputs) {
      ++reads_[name];
    }
  }

  /// All operands must be [batch, heads, rows, columns], with no broadcast among them.
  REQUANT_LAZY std::optional<attention_layers> ending_in(layer& mixture) const {
    if (mixture.type != "MatMul" || mixture.real("fused_multiplier", mixture.folded_factor) != 1) return std::nullopt;
    attention_layers found{.softmax = sole_source(mixture.bottom(0), "Softmax"), .mixture = &mixture};
    if (found.softmax == nullptr || found.softmax->integer("axis") != 3) return std::nullopt;
    found.mask = sole_source(found.softmax->bottom(0), "Add");
    if (found.mask == nullptr) found.mask = sole_source(found.softmax->bottom(0), "Eltwise");
    if (found.mask != nullptr && !is_plain_sum(*found.mask)) return std::nullopt;
    found.scores = sole_source((found.mask != nullptr ? found.mask : found.softmax)->bottom(0), "MatMul");
    if (found.scores == nullptr) return std::nullopt;
    const auto has_heads = [&](const port& operand) {
      return operand.rank() == 4 && mixture.top().rank() == 4 &&
             std::equal(operand.extents.begin(), operand.extents.begin() + 2, mixture.top().extents.begin());
    };
    const bool fits = std::ranges::all_of(found.scores->bottoms, has_heads) && has_heads(mixture.bottom(1));
    return fits ? std::optional(found) : std::nullopt;
  }

 private:
  REQUANT_LAZY static bool is_plain_sum(const layer& sum) {
    return sum.word("method", "ADD") == "ADD" && compass::fused_activation(sum) == "NONE";
  }

  /// The layer that writes `tensor`, if it has that type and nothing else reads it.
  REQUANT_LAZY layer* sole_source(const port& tensor, std::string_view type) const {
    const auto found = producers_.find(tensor.name);
    const bool fits = found != producers_.end() && found->second->type == type && reads_.at(tensor.name) == 1;
    return fits ? found->second : nullptr;
  }

  std::map<std::string, layer*> producers_;
  std::map<std::string, int> reads_;
};

/// A stage's multiplier goes with a constant of factors, which has work to do only for scales by channel.
REQUANT_LAZY void set_attention_stage(layer& attention, std::string_view stage, double ratio) {
  attention.set_constant(text(stage, "_dqd"), vector_tensor(shape{1}), compass::format_of(dtype::uint8));
  compass::set_multiplier(attention, compass_multiplier(ratio, most_multiplier_bits), text(stage, "_"));
}

/// The layer takes the mean of the keys off them, and so that of a row's scores off those. Neither difference can
/// exceed the span of the codes that it is made from.
REQUANT_LAZY void set_attention_integers(layer& attention, const layer& scores) {
  constexpr int score_bits = 12;
  constexpr int table_bits = 8;
  constexpr double key_ratio = 0.5;
  const port& unmerged = scores.top();
  const double span = static_cast<double>(unmerged.codes.max - unmerged.codes.min) / unmerged.scale;
  const double score_scale = qint<score_bits>::codes.max / span;
  const double product_scale = key_ratio * attention.bottom(0).scale * attention.bottom(1).scale;
  attention.set("impl_method", "vanilla_attn");
  attention.set("qxk_bits", score_bits);
  set_attention_stage(attention, "smoothed_k", key_ratio);
  set_attention_stage(attention, "qxk", scores.folded_factor * score_scale / product_scale);
  set_attention_stage(attention, "pxv", attention.top().scale / attention.bottom(2).scale);
  shape table(std::size_t{1} << table_bits);
  for (std::size_t i = 0; i < table.size(); ++i) {
    const auto below = static_cast<double>((table.size() - 1 - i) << (score_bits - table_bits));
    table[i] = std::lround(quint<16>::codes.max * std::exp(-below / score_scale));
  }
  attention.set_constant("lut", vector_tensor(table), compass::format_of(dtype::uint16));
}

REQUANT_LAZY layer merged_attention(const attention_layers& found) {
  layer attention;
  attention.name = found.mixture->name;
  attention.type = "SDPAttention";
  attention.bottoms = {found.scores->bottom(0), found.scores->bottom(1), found.mixture->bottom(1)};
  if (found.mask != nullptr) attention.bottoms.push_back(found.mask->bottom(1));
  attention.tops = found.mixture->tops;
  attention.set("trans_q", found.scores->flag("trans_a"));
  attention.set("trans_k", found.scores->flag("trans_b"));
  attention.set("trans_v", found.mixture->flag("trans_b"));
  attention.set("enable_gqa", true);
  attention.set("with_mask", found.mask != nullptr);
  attention.set("scale_factor", found.scores->real("fused_multiplier", found.scores->folded_factor));
  if (!attention.is_float()) set_attention_integers(attention, *found.scores);
  return attention;
}

/// The integer layer adds a mask's codes with no regard for their scale, and gives its output no zero point.
REQUANT_LAZY void merge_attention(draft& written) {
  constexpr std::string_view field_name = "enable_pass_scaled_dot_product_attention";
  if (!written.config.flag(field_name)) return;
  const attention_finder finder(written.file.main);
  for (layer& subject : written.file.main.layers) {
    const std::optional<attention_layers> found = finder.ending_in(subject);
    if (!found) continue;
    if (!subject.is_float() && (found->mask != nullptr || subject.top().zp != 0)) {
      written.warn(subject, text(field_name, " leaves integer attention that has a mask or an asymmetric output"));
      continue;
    }
    subject = merged_attention(*found);
    for (layer* part : {found->scores, found->mask, found->softmax}) {
      if (part != nullptr) part->type.clear();
    }
    written.computes_otherwise = true;
  }
  std::erase_if(written.file.main.layers, [](const layer& each) { return each.type.empty(); });
}

}  // namespace requant::detail::cfg
