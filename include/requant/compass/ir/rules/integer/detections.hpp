// The layers that choose among detections, in the integers of a quantized model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/rules/integer/selection.hpp>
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

/// Each score is multiplied by what two tables give for the share of the joint area.
REQUANT_LAZY suppression gaussian_suppression(const layer& source) {
  const auto bits = static_cast<int>(integer_within(source, "soft_nms_sigma_in_shift", {1, 16}));
  return [bits](layer_import& in, const box_overlap& areas, const term& scores) {
    const std::int64_t whole = (1 << bits) - 1;
    const term share = areas.joint.picks(areas.shared * whole / areas.joint.at_least(1), 0).within({0, whole});
    const term lowered =
        (scores * share.through("gaussian_scale_lut", bits)) >> share.through("gaussian_shift_lut", bits);
    return std::pair(lowered, lowered.exceeds(number_in(in.layer, "score_threshold")));
  };
}

/// The indices that it gives count from the start of their class.
REQUANT_LAZY void exact_nms(layer_import& in) {
  const layer& source = in.layer;
  const shape given = extents_of(source.bottom(0), 3);
  require(source.bottom(3).format.bits <= 16, "its scores have more than 16 bits");
  const list_capacity capacity = declared_capacity(source, 0, 1);
  const term counts = codes_of(in, 1).shaped({given[0], 1, -1});
  const term is_past =
      counts.apply(ops::cum_sum::name, {in.integer(2)}).if_below(numbered_term(in, {given[1], 1}) + 1, 1, 0);
  const term classes = is_past.sum({2}).shaped({given[0], given[1]});
  const term indices = numbered_term(in, {given[1]}) - (is_past * counts).sum({2}).shaped({given[0], given[1]});
  const term scores = codes_of(in, 3).shaped({given[0], given[1]});
  const term groups = codes_of(in, 2).shaped({given[0], 1}).at_most(counts.extents()[2]);
  const std::int64_t least = source.has("score_threshold") ? number_in(source, "score_threshold") : INT32_MIN;
  const suppression_problem problem{.boxes = steps_of(in, 0),
                                    .scores = scores,
                                    .alive = groups.exceeds(classes) * scores.exceeds(least),
                                    .classes = classes,
                                    .area_shift = shift_in(source, "areas_shift"),
                                    .most_of_class = source.integer("max_output_size", capacity.max_boxes),
                                    .places = capacity.max_boxes};
  const bool is_hard = source.choice("method", {"HARD", "GAUSSIAN"}, "HARD") == "HARD";
  const auto [kept, kept_scores] =
      suppressed(in, problem,
                 is_hard ? hard_suppression(number_in(source, "iou_threshold"), shift_in(source, "iou_thresh_shift"))
                         : gaussian_suppression(source));

  const multiplier scale = stored_multiplier(source);
  const term kept_classes = kept.taken(in, classes, -1).shaped({given[0], 1, -1});
  set_tops(in,
           {(kept.taken(in, problem.boxes) * scale.mantissa) >> scale.shift,
            kept_classes.equals(numbered_term(in, {capacity.max_classes, 1})).sum({2}), kept_scores,
            kept.taken(in, indices)},
           {0, 1, 2, 3});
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

/// It fills with the code -1, and tests the sign of an id's code.
REQUANT_LAZY void exact_get_valid_count(layer_import& in) {
  const shape given = extents_of(in.layer.bottom(0), 3);
  const term rows = codes_of(in, 0);
  const auto column = [&](std::string_view key) {
    return rows.at(integer_within(in.layer, key, {0, given[2] - 1}), 2).shaped({given[0], given[1]});
  };
  term kept = column("score_index").exceeds(number_in(in.layer, "score_threshold_value"));
  if (in.layer.integer("id_index", -1) >= 0) kept = kept * column("id_index").exceeds(-1);
  const selection chosen = selection::first_of(in, kept, given[1]);
  set_tops(in, {chosen.count(), chosen.taken(in, rows, -1), chosen.used.picks(chosen.items, -1)}, {0, 1, 2});
}

}  // namespace requant::detail::compass
