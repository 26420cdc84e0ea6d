// Which part of each feature map a tile of a run of layers needs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail {

/// The indices from `first` up to and excluding `end`.
struct index_span {
  std::int64_t first = 0;
  std::int64_t end = 0;

  std::int64_t size() const noexcept { return end - first; }
  friend bool operator==(const index_span&, const index_span&) = default;
};

/// Rows and columns of a feature map [N, H, W, C].
using pixel_box = std::array<index_span, 2>;

REQUANT_LAZY std::int64_t area_of(const pixel_box& box) noexcept { return box[0].size() * box[1].size(); }

/// An operand of lower rank is broadcast from the last axis on.
REQUANT_LAZY shape feature_extents(const value& subject) { return with_rank(extents_of(subject), 4); }

REQUANT_LAZY pixel_box whole_box(const value& subject) {
  const shape extents = feature_extents(subject);
  return {{{0, extents[1]}, {0, extents[2]}}};
}

/// The positions that the windows of `outputs` cover. Those outside the input are padding.
REQUANT_LAZY index_span covered_by(const sliding_axis& axis, index_span outputs) noexcept {
  return {outputs.first * axis.stride - axis.before, (outputs.end - 1) * axis.stride - axis.before + axis.reach()};
}

/// Whether an operand of a node that can be tiled is a feature map, and not a layer's parameters.
REQUANT_LAZY bool is_feature_operand(const node& subject, std::size_t index) {
  return subject.has_input(index) && (index == 0 || !subject.is<ops::conv, ops::linear>());
}

/// Whether a box of a node's result can be computed from boxes of its operands, to the same bits.
REQUANT_LAZY bool can_tile(const node& subject, const graph_editor& edit) {
  if (subject.outputs.size() != 1 || !subject.has_input(0) || edit.rank(subject.outputs[0]) != 4) return false;
  const auto is_known = [&](value_id id) {
    const shape extents = feature_extents(edit[id]);
    return edit[id].extents && has_one_scale(edit[id]) && extents.size() == 4 && extents[1] > 0 && extents[2] > 0;
  };
  for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
    if (is_feature_operand(subject, i) && !is_known(subject.inputs[i])) return false;
  }
  if (!is_known(subject.outputs[0])) return false;
  if (subject.is<ops::concat>()) return resolve_axis(subject.as<ops::concat>().axis, 4) == 3;
  if (subject.is<ops::matmul>()) return edit.rank(subject.inputs[0]) > 1 && edit.rank(subject.inputs[1]) > 1;
  if (subject.is<ops::linear>() || edit.has(subject, trait::elementwise)) return true;

  // ONNX Runtime rounds a pool otherwise if its one window is the whole input, as a tile's may be.
  if (subject.is<ops::average_pool>() && edit.model().arithmetic == arithmetic_kind::onnx) return false;
  const std::optional<sliding_axes> axes = sliding_axes_of(subject, edit.model());
  return axes && std::ranges::all_of(*axes, [&](const sliding_axis& axis) {
           const bool always_meets_input = axis.before < axis.reach() && axis.after < axis.reach();
           return always_meets_input && (axis.slack() >= 0 || !counts_padding(subject));
         });
}

/// What a node reads of a feature operand to compute `wanted`.
REQUANT_LAZY pixel_box box_needed(const node& subject, std::size_t index, const pixel_box& wanted, const graph& model) {
  pixel_box box = whole_box(model.values[subject.inputs[index]]);
  const std::optional<sliding_axes> axes = sliding_axes_of(subject, model);
  for (std::size_t axis = 0; axis < box.size(); ++axis) {
    const bool is_right_matrix = subject.is<ops::matmul>() && index == 1 && axis == 1;
    if (axes) {
      const index_span covered = covered_by((*axes)[axis], wanted[axis]);
      box[axis] = {std::max<std::int64_t>(covered.first, 0), std::min(covered.end, box[axis].end)};
    } else if (box[axis].size() > 1 && !is_right_matrix) {
      box[axis] = wanted[axis];
    }
  }
  return box;
}

/// Nodes that are tiled together, in order, and the grid into which each of their results is cut.
struct tiled_run {
  std::vector<node*> nodes;
  std::int64_t rows = 1;
  std::int64_t columns = 1;

  /// The results that must exist whole: those that are read as anything but a feature operand of the run.
  REQUANT_LAZY std::vector<value_id> results(const rewriter& edit) const {
    const std::set<const node*> members(nodes.begin(), nodes.end());
    std::vector<value_id> ids;
    for (const node* member : nodes) {
      const value_id id = member->outputs[0];
      const auto needs_whole = [&](node* user) {
        if (!members.contains(user)) return true;
        return !is_feature_operand(*user, 1) && std::ranges::count(std::span(user->inputs).subspan(1), id) > 0;
      };
      if (edit.is_output(id) || std::ranges::any_of(edit.users(id), needs_whole)) ids.push_back(id);
    }
    return ids;
  }

  /// The share of a result that a tile gives. It is empty if the result has fewer rows or columns than the grid.
  REQUANT_LAZY pixel_box share(const value& result, std::int64_t tile) const {
    const auto [height, width] = whole_box(result);
    const std::int64_t row = tile / columns;
    const std::int64_t column = tile % columns;
    return {{{height.end * row / rows, height.end * (row + 1) / rows},
             {width.end * column / columns, width.end * (column + 1) / columns}}};
  }

  /// For each feature map that the run reads or writes, the smallest box that holds all that a tile needs of it.
  REQUANT_LAZY std::map<value_id, pixel_box> boxes(std::span<const value_id> wholes, std::int64_t tile,
                                                   const graph& model) const {
    std::map<value_id, pixel_box> needed;
    for (const value_id id : wholes) {
      if (const pixel_box box = share(model.values[id], tile); area_of(box) > 0) needed[id] = box;
    }
    for (const node* member : std::views::reverse(nodes)) {
      for (std::size_t i = 0; i < member->inputs.size() && needed.contains(member->outputs[0]); ++i) {
        if (!is_feature_operand(*member, i)) continue;
        const pixel_box box = box_needed(*member, i, needed.at(member->outputs[0]), model);
        pixel_box& hull = needed.try_emplace(member->inputs[i], box).first->second;
        for (std::size_t axis = 0; axis < box.size(); ++axis) {
          hull[axis] = {std::min(hull[axis].first, box[axis].first), std::max(hull[axis].end, box[axis].end)};
        }
      }
    }
    return needed;
  }
};

/// What tiling a run costs.
struct tiling_cost {
  double overlap = 0;         ///< by how much the tiles of a layer's input exceed the whole of it, at most
  std::size_t footprint = 0;  ///< the most bytes that a layer reads and writes for one tile of one sample

  REQUANT_LAZY tiling_cost(const tiled_run& run, const rewriter& edit) {
    const std::vector<value_id> wholes = run.results(edit);
    std::map<value_id, std::int64_t> pixels;
    for (std::int64_t tile = 0; tile < run.rows * run.columns; ++tile) {
      const std::map<value_id, pixel_box> boxes = run.boxes(wholes, tile, edit.model());
      for (const node* member : run.nodes) {
        if (boxes.contains(member->outputs[0])) footprint = std::max(footprint, bytes_of(*member, boxes, edit));
      }
      for (const auto& [id, box] : boxes) {
        pixels[id] += area_of(box);
      }
    }
    for (const node* member : run.nodes) {
      if (!sliding_axes_of(*member, edit.model())) continue;
      const auto whole = static_cast<double>(area_of(whole_box(edit[member->inputs[0]])));
      overlap = std::max(overlap, static_cast<double>(pixels[member->inputs[0]]) / whole - 1);
    }
  }

 private:
  REQUANT_LAZY static std::size_t bytes_of(const node& layer, const std::map<value_id, pixel_box>& boxes,
                                           const rewriter& edit) {
    const auto bytes = [&](value_id id) {
      const std::int64_t channels = std::max<std::int64_t>(feature_extents(edit[id]).back(), 1);
      return static_cast<std::size_t>(area_of(boxes.at(id)) * channels) * size_of(edit[id].type);
    };
    std::size_t total = bytes(layer.outputs[0]);
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (is_feature_operand(layer, i)) total += bytes(layer.inputs[i]);
    }
    return total;
  }
};

}  // namespace requant::detail
