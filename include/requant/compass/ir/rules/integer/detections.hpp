// The layers that choose among detections, in the integers of a quantized model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// `list_from_bottoms`, whose boxes and scores are `numbers(part, bottom)` as codes within those of `like`.
template <class Numbers>
std::vector<value_id> list_of_codes(layer_import& in, const std::vector<std::size_t>& bottoms,
                                    const std::vector<std::size_t>& like, const Numbers& numbers) {
  std::vector<value_id> parts = list_from_bottoms(in, bottoms);
  for (const std::size_t part : {list_part::boxes, list_part::scores}) {
    const code_range codes = in.layer.bottom(like[part]).format.codes();
    const shape extents = in.settled(parts[part]).extents.value();
    parts[part] = as_unit_codes(in, numbers(part, bottoms[part]).within(codes).shaped(extents), codes);
  }
  return parts;
}

/// Hands over a list whose boxes and scores are codes like those among `operands`.
REQUANT_LAZY void set_list_tops(layer_import& in, std::vector<value_id> list, const std::vector<quantization>& kinds,
                                const std::vector<std::size_t>& order) {
  for (const std::size_t part : {list_part::boxes, list_part::scores}) {
    list[part] = in.plain(in.labelled(list[part], kinds[part]));
  }
  set_tops(in, list, order);
}

REQUANT_LAZY std::vector<quantization> kinds_in(layer_import& in, const std::vector<value_id>& list) {
  return {in.settled(list[list_part::boxes]).quantized.value(), in.settled(list[list_part::scores]).quantized.value()};
}

/// Its threshold and sizes are in codes.
REQUANT_LAZY void exact_filter_boxes(layer_import& in) {
  const auto stored = [&](std::size_t, std::size_t bottom) { return codes_of(in, bottom); };
  const std::vector<value_id> operands = list_of_codes(in, boxes_first(), boxes_first(), stored);
  const std::vector<quantization> kinds = kinds_in(in, operands);
  set_list_tops(in, filtered_list(in, operands), kinds, boxes_first());
}

/// Each list has a multiplier for its boxes and one for its scores, which round down.
REQUANT_LAZY void exact_region_fuse(layer_import& in) {
  const auto aligned = [&](std::size_t part, std::size_t bottom) {
    const multiplier scale = listed_multipliers(in.layer, 2, part == list_part::boxes ? "box_" : "score_")[bottom % 2];
    return (codes_of(in, bottom) * scale.mantissa) >> scale.shift;
  };
  const std::vector<std::size_t> first{2, 0, 4, 8, 6};
  std::vector<value_id> operands = list_of_codes(in, first, first, aligned);
  const std::vector<value_id> second = list_of_codes(in, {3, 1, 5, 9, 7}, first, aligned);
  operands.insert(operands.end(), second.begin(), second.end());
  const std::vector<quantization> kinds = kinds_in(in, operands);
  set_list_tops(in, add_list(in, ops::merge_detections{}, declared_capacity(in.layer, 1, 2), operands), kinds,
                scores_first());
}

REQUANT_LAZY void exact_post_nms1(layer_import& in) {
  const port& given = in.layer.bottom(0);
  const code_range codes = given.format.codes();
  const value_id kept = whole_bottom(in, 2);
  const value_id gathered =
      in.main(ops::gather_detections::name, {as_unit_codes(in, in.raw(0), codes), whole_bottom(in, 1), kept, kept},
              {{"max_boxes", in.layer.integer("proposal_cnt")}});
  const term boxes(in, in.cast(in.plain(in.labelled(gathered, unit_codes(codes))), dtype::int64));
  const auto scale_of = [&](const char* side) {
    return multiplier{
        static_cast<std::int32_t>(integer_within(in.layer, text("nor_box_scale_", side), qint<32>::codes)),
        static_cast<std::int32_t>(integer_within(in.layer, text("nor_box_shift_", side), qint<7>::codes))};
  };
  in.set_top(0, boxes.within(in.layer.top(0).codes));
  set_top_steps(in, 1,
                rescaled(in, boxes + given.zp, {scale_of("h"), scale_of("w"), scale_of("h"), scale_of("w")}, {4}));
}

}  // namespace requant::detail::compass
