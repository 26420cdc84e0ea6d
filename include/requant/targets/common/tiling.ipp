// Choosing runs of layers, and copying them for each tile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include <requant/ops/builtin.hpp>
#include <requant/targets/common/tile_geometry.hpp>
#include <requant/targets/common/tiling.hpp>
#include <requant/targets/target.hpp>

namespace requant::detail {

class tiler {
 public:
  REQUANT_LAZY tiler(graph& model, const registry& operators, const tiling_options& options)
      : edit_(model, operators), options_(options) {
    require(options.most_joined >= 2, "a Concat must be allowed at least 2 inputs, not ", options.most_joined);
    check_grid(options.rows, options.columns);
  }

  REQUANT_LAZY bool run() {
    std::vector<tiled_run> runs = options_.spans.empty() ? chosen_runs() : named_runs();
    std::erase_if(runs, [](const tiled_run& tiled) { return tiled.rows * tiled.columns == 1; });
    std::ranges::for_each(runs, [&](const tiled_run& tiled) { cut(tiled); });
    edit_.finish();
    return !runs.empty();
  }

 private:
  static constexpr std::int64_t most_tiles = 1 << 16;

  /// A tile of a value: the value that holds it, and where it lies in the whole.
  struct piece {
    value_id id = no_value;
    pixel_box box;
  };

  REQUANT_LAZY static void check_grid(std::int64_t rows, std::int64_t columns) {
    require(rows >= 1 && columns >= 1 && rows * columns <= most_tiles, "there cannot be ", rows, " x ", columns,
            " tiles");
  }

  // ---- Choosing the runs ----

  REQUANT_LAZY std::vector<tiled_run> named_runs() const {
    std::deque<node>& nodes = edit_.model().nodes;
    const auto find = [&](const std::string& name) {
      const auto found = std::ranges::find(nodes, name, &node::name);
      require(found != nodes.end(), "there is no node '", name, "'");
      return found;
    };
    std::vector<tiled_run> runs;
    std::set<const node*> taken;
    for (const tiled_span& span : options_.spans) {
      check_grid(span.rows, span.columns);
      require(find(span.first) <= find(span.last), "node '", span.last, "' comes before '", span.first, "'");
      tiled_run& tiled = runs.emplace_back(tiled_run{{}, span.rows, span.columns});
      for (node& member : std::ranges::subrange(find(span.first), find(span.last) + 1)) {
        require(can_tile(member, edit_), describe(member), " cannot be tiled");
        require(taken.insert(&member).second, describe(member), " is in two spans");
        tiled.nodes.push_back(&member);
      }
    }
    return runs;
  }

  /// Each run grows for as long as its overlap allows.
  REQUANT_LAZY std::vector<tiled_run> chosen_runs() const {
    std::vector<tiled_run> runs;
    bool is_open = false;
    for (node& next : edit_.model().nodes) {
      const bool is_candidate = can_tile(next, edit_) && !stays_with_host(next, edit_) &&
                                tiling_cost({{&next}}, edit_).footprint > options_.sram_bytes;
      if (is_candidate && is_open) {
        std::vector<node*> longer = runs.back().nodes;
        longer.push_back(&next);
        if (const auto grown = with_grid(longer); grown && is_cheap(*grown)) {
          runs.back() = *grown;
          continue;
        }
      }
      const std::optional<tiled_run> alone = is_candidate ? with_grid({&next}) : std::nullopt;
      require(!is_candidate || alone, describe(next), " does not fit in ", options_.sram_bytes,
              " bytes, however it is tiled");
      is_open = alone && (options_.sram_bytes > 0 || is_cheap(*alone));
      if (is_open) runs.push_back(*alone);
    }
    return runs;
  }

  REQUANT_LAZY bool is_cheap(const tiled_run& tiled) const {
    return tiling_cost(tiled, edit_).overlap <= options_.most_overlap;
  }

  /// For an SRAM, rows are added before columns, since a band of rows is one block of memory.
  REQUANT_LAZY std::optional<tiled_run> with_grid(std::vector<node*> nodes) const {
    if (options_.sram_bytes == 0) return tiled_run{std::move(nodes), options_.rows, options_.columns};
    const auto [height, width] = whole_box(edit_[nodes.back()->outputs[0]]);
    const auto more = [](std::int64_t count, std::int64_t most) { return std::min(count + count / 4 + 1, most); };
    tiled_run tiled{std::move(nodes)};
    while (tiling_cost(tiled, edit_).footprint > options_.sram_bytes) {
      if (tiled.columns == width.end && tiled.rows == height.end) return std::nullopt;
      if (tiled.rows == height.end) tiled.columns = more(tiled.columns, width.end);
      tiled.rows = more(tiled.rows, height.end);
      if (tiled.rows * tiled.columns > most_tiles) return std::nullopt;
    }
    return tiled;
  }

  // ---- Rewriting ----

  REQUANT_LAZY void cut(const tiled_run& tiled) {
    const std::vector<value_id> results = tiled.results(edit_);
    std::map<value_id, std::map<std::int64_t, std::vector<value_id>>> shares;  // of each result, by row
    for (std::int64_t tile = 0; tile < tiled.rows * tiled.columns; ++tile) {
      const std::map<value_id, pixel_box> boxes = tiled.boxes(results, tile, edit_.model());
      std::map<value_id, piece> pieces;
      for (const node* member : tiled.nodes) {
        const value_id id = member->outputs[0];
        if (boxes.contains(id)) pieces[id] = copy_for(*member, boxes.at(id), pieces, text("/tile", tile));
      }
      for (const value_id id : results) {
        const pixel_box box = tiled.share(edit_[id], tile);
        if (area_of(box) > 0) shares[id][tile / tiled.columns].push_back(cropped(pieces.at(id), box));
      }
    }
    for (const auto& [id, rows] : shares) {
      std::vector<value_id> bands;
      for (const auto& row : rows) {
        bands.push_back(joined(row.second, 2));
      }
      const value_id whole = joined(bands, 1);
      node& last = *edit_.producer(whole);
      last.name = edit_.producer(id)->name;
      edit_.set_output(last, 0, id);
      edit_.redirect_users(whole, id);
    }
    for (node* member : std::views::reverse(tiled.nodes)) {
      if (!rewriter::is_erased(*member)) edit_.erase(*member);
    }
  }

  REQUANT_LAZY piece copy_for(const node& original, const pixel_box& box, const std::map<value_id, piece>& pieces,
                              const std::string& suffix) {
    node copy = original;
    copy.name += suffix;
    for (std::size_t i = 0; i < original.inputs.size(); ++i) {
      if (!is_feature_operand(original, i)) continue;
      const value_id id = original.inputs[i];
      const piece source = pieces.contains(id) ? pieces.at(id) : piece{id, whole_box(edit_[id])};
      copy.inputs[i] = cropped(source, box_needed(original, i, box, edit_.model()));
    }
    if (std::optional<sliding_axes> axes = sliding_axes_of(original, edit_.model())) {
      for (std::size_t i = 0; i < box.size(); ++i) {
        sliding_axis& axis = (*axes)[i];
        const index_span covered = covered_by(axis, box[i]);
        axis.before = std::max<std::int64_t>(-covered.first, 0);
        axis.after = std::max<std::int64_t>(covered.end - axis.input, 0);
      }
      set_sliding_axes(copy.attributes, *axes);
      copy.attributes.erase("ceil_mode");
    }
    value result = edit_.like(original.outputs[0], suffix);
    (*result.extents)[1] = box[0].size();
    (*result.extents)[2] = box[1].size();
    copy.outputs = {edit_.add_value(std::move(result))};
    return {edit_.add_node(std::move(copy)).outputs[0], box};
  }

  REQUANT_LAZY value_id cropped(const piece& source, const pixel_box& wanted) {
    std::vector<sliced_axis> cuts;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i] == source.box[i]) continue;
      const std::int64_t origin = source.box[i].first;
      cuts.push_back({i + *edit_.rank(source.id) - 3, wanted[i].first - origin, wanted[i].end - origin});
    }
    if (cuts.empty()) return source.id;
    const node namesake{.name = edit_[source.id].name};
    return add_mover(edit_, ops::slice::name, slice_operands(edit_, namesake, source.id, cuts), {}, "/crop");
  }

  /// Joins neighbours, and then their results, until one is left.
  REQUANT_LAZY value_id joined(std::vector<value_id> parts, std::int64_t axis) {
    const auto most = static_cast<std::size_t>(options_.most_joined);
    while (parts.size() > 1) {
      std::vector<value_id> fewer;
      for (std::size_t first = 0; first < parts.size(); first += most) {
        const std::span group = std::span(parts).subspan(first, std::min(most, parts.size() - first));
        fewer.push_back(group.size() == 1 ? group[0]
                                          : add_mover(edit_, ops::concat::name, {group.begin(), group.end()},
                                                      {{"axis", axis}}, "/join"));
      }
      parts = std::move(fewer);
    }
    return parts[0];
  }

  graph_editor edit_;
  const tiling_options& options_;
};

REQUANT_API pass tiling_pass(tiling_options options) {
  const auto apply = [given = std::move(options)](graph& model, const registry& operators) {
    const bool is_asked_for = !given.spans.empty() || given.sram_bytes > 0 || given.rows != 1 || given.columns != 1;
    return is_asked_for && tiler(model, operators, given).run();
  };
  return once({"tile-feature-maps", 0, apply});
}

}  // namespace requant::detail
