// A language model whose last layer has the weights of its embedding table stores them once.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

/// Gather(rows) * Gather(peaks), as `scale_embedding_rows` leaves an embedding.
struct embedding {
  node* rows;
  node* peaks;

  REQUANT_LAZY static std::vector<embedding> all_of(const rewriter& links) {
    std::vector<embedding> found;
    const auto lookup_of = [&](value_id id) {
      node* gather = links.producer<ops::gather>(id);
      const tensor* table = gather == nullptr ? nullptr : links.constant(gather->inputs[0]);
      const bool is_lookup = table != nullptr && table->rank() == 2 && gather->as<ops::gather>().axis == 0;
      return is_lookup && links.sole_user(id) != nullptr ? gather : nullptr;
    };
    for (const node& product : links.model().nodes) {
      if (!product.is<ops::mul>() || product.inputs.size() != 2) continue;
      const embedding parts{lookup_of(product.inputs[0]), lookup_of(product.inputs[1])};
      if (parts.rows == nullptr || parts.peaks == nullptr || parts.rows->inputs[1] != parts.peaks->inputs[1]) continue;
      const std::int64_t count = links.constant(parts.rows->inputs[0])->extents().front();
      if (links.constant(parts.peaks->inputs[0])->extents() == shape{count, 1}) found.push_back(parts);
    }
    return found;
  }

  /// Whether each number of the table is within `share` of its row's peak from that of `weights`.
  REQUANT_LAZY bool holds(const value& weights, float share, const rewriter& links) const {
    const value& table = links[rows->inputs[0]];
    if (!weights.constant || weights.constant->extents() != table.constant->extents()) return false;
    const auto reals_of = [](const value& held) {
      return held.quantized ? dequantize_tensor(*held.constant, *held.quantized)
                            : converted(*held.constant, dtype::float32);
    };
    const tensor own = reals_of(table);
    const tensor factors = reals_of(links[peaks->inputs[0]]);
    const tensor theirs = reals_of(weights);
    const std::size_t length = own.size() / factors.size();
    for (std::size_t row = 0; row < factors.size(); ++row) {
      const float peak = factors.values<float>()[row];
      const auto is_near = [&](float a, float b) { return std::abs(a * peak - b) <= share * std::abs(peak); };
      if (!std::ranges::equal(own.values<float>().subspan(row * length, length),
                              theirs.values<float>().subspan(row * length, length), is_near)) {
        return false;
      }
    }
    return true;
  }
};

/// The layers of a float model whose weights are also an embedding, and will have a scale for each row of it.
REQUANT_LAZY name_set find_tied_layers(graph model, const recipe& choices) {
  const rewriter links(model);
  name_set tied;
  for (const embedding& table : embedding::all_of(links)) {
    for (const node& layer : model.nodes) {
      if (!layer.is<ops::linear>() || !layer.has_input(1)) continue;
      const scheme wanted = choices.of_weights(layer.name);
      const bool suits =
          wanted.bits >= 8 && wanted.scales == granularity::per_channel && wanted.balance != symmetry::asymmetric;
      if (suits && table.holds(links[layer.inputs[1]], 1e-5F, links)) tied.insert(layer.name);
    }
  }
  return tied;
}

/// Makes `table` look up the codes of `weights`, with their scales for its peaks.
REQUANT_LAZY void share_weights(const embedding& table, const value& weights, rewriter& edit) {
  const auto look_up = [&](node& gather, shared_tensor contents, const quantization& grid) {
    const value source{edit[gather.inputs[0]].name, contents->type(), contents->extents(), grid, contents};
    edit.set_input(gather, 0, edit.add_value(source));
    edit[gather.outputs[0]].quantized = grid;
    edit[gather.outputs[0]].type = grid.storage();
  };
  const auto steps = static_cast<float>(weights.quantized->codes.max);
  tensor peaks(dtype::float32, edit.constant(table.peaks->inputs[0])->extents());
  std::ranges::transform(weights.quantized->maps, peaks.values<float>().begin(),
                         [&](affine map) { return map.scale * steps; });
  const quantization fine{{affine{std::ranges::max(peaks.values<float>()) / 32767}}, qint<16>::codes};
  look_up(*table.rows, weights.constant, {{affine{1 / steps}}, weights.quantized->codes});
  look_up(*table.peaks, share(quantize_tensor(peaks, fine)), fine);
}

/// In an integer model, for each of the `tied` layers whose weights are still its table's, and no coarser.
REQUANT_LAZY void tie_embeddings(graph& model, const name_set& tied) {
  constexpr float both_roundings = 1.5F / 127;
  if (tied.empty()) return;
  rewriter edit(model);
  for (const embedding& table : embedding::all_of(edit)) {
    const std::optional<quantization> own = edit[table.rows->inputs[0]].quantized;
    for (const node& layer : model.nodes) {
      if (!own || !edit[table.peaks->inputs[0]].quantized || !tied.contains(layer.name) || !layer.is<ops::linear>())
        continue;
      const value& weights = edit[layer.inputs[1]];
      const bool is_fine = weights.quantized && weights.quantized->codes.bits() >= own->codes.bits() &&
                           std::ssize(weights.quantized->maps) == weights.constant->extents().front() &&
                           std::ranges::all_of(weights.quantized->maps, [](affine map) { return map.zero_point == 0; });
      if (!is_fine || !table.holds(weights, both_roundings, edit)) continue;
      share_weights(table, weights, edit);
      break;
    }
  }
  edit.finish();
}

}  // namespace requant::detail
