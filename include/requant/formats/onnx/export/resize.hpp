// Writing Resize in a form that ONNX Runtime takes: it interpolates only along the last two or three axes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

/// What a Resize with constant scales or sizes does along every axis.
struct resize_targets {
  std::size_t operand;          ///< 2 for scales, 3 for sizes
  std::vector<double> numbers;  ///< one for each axis; `dynamic_extent` for a symbolic one that is not resized
  std::vector<bool> stays;

  REQUANT_LAZY static std::optional<resize_targets> of(const node_export& out, const std::vector<std::size_t>& listed) {
    const auto is_given = [&](std::size_t index) {
      return out.source.has_input(index) && out.input(index).constant &&
             out.input(index).constant->size() == listed.size();
    };
    const bool stretches = out.as<ops::resize>().keep_aspect_ratio_policy == "stretch";
    if (!is_given(2) && !(is_given(3) && stretches)) return std::nullopt;
    const std::size_t rank = out.rank(0);
    const shape extents = out.input(0).extents.value_or(shape(rank, dynamic_extent));
    require(extents.size() == rank, "the rank of '", out.input(0).name, "' is not known");

    resize_targets targets{is_given(2) ? 2U : 3U, std::vector<double>(rank, 1), std::vector<bool>(rank, true)};
    if (targets.operand == 3) targets.numbers.assign(extents.begin(), extents.end());
    const std::vector<double> given = to_vector<double>(*out.input(targets.operand).constant);
    for (std::size_t i = 0; i < listed.size(); ++i) {
      targets.stays[listed[i]] = given[i] == targets.numbers[listed[i]];
      targets.numbers[listed[i]] = given[i];
    }
    return targets;
  }
};

/// The value's axis for each axis of the tensor to write: first those that stay, then the others as they are listed.
REQUANT_LAZY shape resized_axes_last(const std::vector<std::size_t>& listed, const std::vector<bool>& stays) {
  shape layout;
  for (std::size_t axis = 0; axis < stays.size(); ++axis) {
    if (std::ranges::count(listed, axis) == 0) layout.push_back(static_cast<std::int64_t>(axis));
  }
  for (const bool wanted : {true, false}) {
    for (const std::size_t axis : listed) {
      if (stays[axis] == wanted) layout.push_back(static_cast<std::int64_t>(axis));
    }
  }
  return layout;
}

/// The attribute `axes` is left out where it can be, since ONNX Runtime overlooks it when it moves Transposes.
REQUANT_LAZY std::vector<std::string> interpolation_operands(node_export& out) {
  const std::size_t rank = out.rank(0);
  const auto op = out.as<ops::resize>();
  out.drop({"axes"});
  const std::vector<std::size_t> listed = distinct_axes(op.axes.empty() ? first_axes(rank) : op.axes, rank);
  const std::optional<resize_targets> targets = resize_targets::of(out, listed);
  const shape layout = resized_axes_last(listed, targets ? targets->stays : std::vector<bool>(rank));
  const shape order = inverse_permutation(layout);
  out.order = composed({}, order);

  std::vector<std::string> inputs{out.real(0, out.order), "", "", ""};
  const bool crops = op.coordinate_transformation_mode == "tf_crop_and_resize";
  if (targets && !crops && std::ranges::count(targets->numbers, dynamic_extent) == 0) {
    std::vector<double> numbers;
    std::ranges::transform(layout, std::back_inserter(numbers),
                           [&](std::int64_t axis) { return targets->numbers[axis]; });
    const dtype type = targets->operand == 2 ? dtype::float32 : dtype::int64;
    inputs[targets->operand] = out.add_constant("targets", converted(vector_tensor(numbers), type));
    return inputs;
  }
  shape moved;
  std::ranges::transform(listed, std::back_inserter(moved), [&](std::size_t axis) { return order[axis]; });
  if (moved != first_axes(rank)) out.attributes["axes"] = moved;
  return {inputs[0], out.real(1), out.real(2), out.real(3)};
}

REQUANT_LAZY void export_resize(node_export& out) {
  const auto op = out.as<ops::resize>();
  const std::vector<std::string> inputs =
      op.mode != "nearest" && out.writer.rank_of(out.input_id(0)) ? interpolation_operands(out) : out.operands();
  if (attribute_or(out.attributes, "axes", shape{}) == first_axes(out.order.size())) out.drop({"axes"});
  if (op.nearest_mode == "simple") {
    const shared_tensor scales = out.source.has_input(2) ? out.input(2).constant : nullptr;
    const shape x = out.input(0).extents.value_or(shape{});
    const shape y = out.output().extents.value_or(shape{});
    const auto keeps_up = [](std::int64_t from, std::int64_t to) { return to == dynamic_extent || to >= from; };
    const bool shrinks =
        (x.size() == y.size() && !std::ranges::equal(x, y, keeps_up)) ||
        (scales && std::ranges::any_of(to_vector<float>(*scales), [](float scale) { return scale < 1; }));
    out.attributes["nearest_mode"] = shrinks ? "ceil" : "floor";
  }
  out.finish(out.add_main("Resize", inputs));
}

}  // namespace requant::detail::onnx
