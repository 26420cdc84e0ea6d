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
#include <requant/quantize/calibrate/statistics.hpp>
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

  /// The table itself.
  REQUANT_LAZY tensor reals(const rewriter& links) const {
    tensor table = reals_of(links[rows->inputs[0]]);
    const tensor factors = reals_of(links[peaks->inputs[0]]);
    const std::size_t length = table.size() / factors.size();
    for (std::size_t row = 0; row < factors.size(); ++row) {
      const float peak = factors.values<float>()[row];
      std::ranges::for_each(table.values<float>().subspan(row * length, length),
                            [&](float& number) { number *= peak; });
    }
    return table;
  }

  REQUANT_LAZY bool has_shape_of(const node& layer, const rewriter& links) const {
    const tensor* weights = layer.is<ops::linear>() && layer.has_input(1) ? links.constant(layer.inputs[1]) : nullptr;
    return weights != nullptr && weights->size() > 0 &&
           weights->extents() == links.constant(rows->inputs[0])->extents();
  }

  REQUANT_LAZY static tensor reals_of(const value& held) {
    return held.quantized ? dequantize_tensor(*held.constant, *held.quantized)
                          : converted(*held.constant, dtype::float32);
  }
};

/// Smoothing has scaled each column of a tied layer's weights. These factors take them back to `table`, by least
/// squares; none if that leaves more than `most_error` of the table's power.
REQUANT_LAZY std::optional<tensor> column_factors(const tensor& weights, const tensor& table, double most_error) {
  const auto length = static_cast<std::size_t>(table.extents().back());
  std::vector<double> products(length);
  std::vector<double> squares(length);
  double power = 0;
  for (std::size_t first = 0; first < table.size(); first += length) {
    const std::span<const float> given = weights.values<float>().subspan(first, length);
    const std::span<const float> wanted = table.values<float>().subspan(first, length);
    for (std::size_t column = 0; column < length; ++column) {
      products[column] += double{given[column]} * wanted[column];
      squares[column] += double{given[column]} * given[column];
      power += double{wanted[column]} * wanted[column];
    }
  }
  tensor factors(dtype::float32, {table.extents().back()});
  double explained = 0;
  for (std::size_t column = 0; column < length; ++column) {
    const double factor = squares[column] > 0 ? products[column] / squares[column] : 0;
    factors.values<float>()[column] = static_cast<float>(factor);
    explained += factor * products[column];
  }
  return power - explained < most_error * power ? std::optional(std::move(factors)) : std::nullopt;
}

/// The layers of a float model whose weights are also an embedding.
REQUANT_LAZY name_set find_tied_layers(graph model) {
  const rewriter links(model);
  name_set tied;
  for (const embedding& table : embedding::all_of(links)) {
    for (const node& layer : model.nodes) {
      if (!table.has_shape_of(layer, links)) continue;
      if (column_factors(embedding::reals_of(links[layer.inputs[1]]), table.reals(links), 1e-8))
        tied.insert(layer.name);
    }
  }
  return tied;
}

/// Makes `table` look up the codes of `weights`, with their scales for its peaks, and multiply its columns by
/// `factors`.
REQUANT_LAZY void share_weights(const embedding& table, const value& weights, const tensor& factors, rewriter& edit) {
  const auto look_up = [&](node& gather, const shared_tensor& contents, const quantization& grid) {
    const value source{edit[gather.inputs[0]].name, contents->type(), contents->extents(), grid, contents};
    edit.set_input(gather, 0, edit.add_value(source));
    edit[gather.outputs[0]].quantized = grid;
    edit[gather.outputs[0]].type = grid.storage();
  };
  const auto grid_for = [](const tensor& reals) {
    return quantization{{affine{summarise(reals.values<float>()).peak() / 32767}}, qint<16>::codes};
  };
  const auto steps = static_cast<float>(weights.quantized->codes.max);
  tensor peaks(dtype::float32, edit.constant(table.peaks->inputs[0])->extents());
  std::ranges::transform(weights.quantized->maps, peaks.values<float>().begin(),
                         [&](affine map) { return map.scale * steps; });
  look_up(*table.rows, weights.constant, {{affine{1 / steps}}, weights.quantized->codes});
  look_up(*table.peaks, share(quantize_tensor(peaks, grid_for(peaks))), grid_for(peaks));

  const value_id rows = table.rows->outputs[0];
  node& product = *edit.sole_user(rows);
  const quantization grid = grid_for(factors);
  const value_id columns = edit.add_constant(edit[rows].name + ":columns", quantize_tensor(factors, grid), grid);
  const value scaled{.name = edit[rows].name + ":scaled", .extents = edit[rows].extents, .quantized = grid};
  edit.set_input(product, 0, edit.add_node(ops::mul::name, {rows, columns}, {}, scaled));
}

/// In an integer model, for each of the `tied` layers that has a scale for each row, and no zero point.
REQUANT_LAZY void tie_embeddings(graph& model, const name_set& tied) {
  if (tied.empty()) return;
  rewriter edit(model);
  for (const embedding& table : embedding::all_of(edit)) {
    if (!edit[table.rows->outputs[0]].quantized || !edit[table.peaks->outputs[0]].quantized) continue;
    for (const node& layer : edit.present_nodes()) {
      if (!tied.contains(layer.name) || !table.has_shape_of(layer, edit)) continue;
      const value& weights = edit[layer.inputs[1]];
      const bool suits = weights.quantized &&
                         std::ssize(weights.quantized->maps) == weights.constant->extents().front() &&
                         std::ranges::all_of(weights.quantized->maps, [](affine map) { return map.zero_point == 0; });
      const auto factors = suits ? column_factors(embedding::reals_of(weights), table.reals(edit), 0.01) : std::nullopt;
      if (!factors) continue;
      share_weights(table, weights, *factors, edit);
      break;
    }
  }
  edit.finish();
}

}  // namespace requant::detail
