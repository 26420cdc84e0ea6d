// The decoders of detectors, as a metric's arguments spell them.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/evaluate/metrics/arguments.hpp>
#include <requant/evaluate/metrics/decoders/anchors.hpp>
#include <requant/evaluate/metrics/decoders/box_lists.hpp>
#include <requant/evaluate/metrics/decoders/centres.hpp>
#include <requant/evaluate/metrics/decoders/yolo.hpp>

namespace requant::detail::detection {

struct named_decoder {
  std::string name;
  word_list defaults;
  std::function<decoder(const word_list&)> make;
  bool needs_suppression = true;
};

REQUANT_LAZY named_decoder plain_decoder(std::string name, const decoder& decode, bool needs_suppression = true) {
  return {std::move(name), {}, [decode](const word_list&) { return decode; }, needs_suppression};
}

REQUANT_LAZY named_decoder grid_decoder(std::string name, bool is_version_4, std::string anchors) {
  const auto make = [is_version_4](const word_list& given) {
    std::vector<double> sizes;
    for (const std::string& size : spelling::items(given[2])) {
      sizes.push_back(spelling::number<double>(size));
    }
    const bool has_logits = spelling::choice(given[1], {"logits", "probabilities"}) == 0;
    return yolo_grids{sizes, channel_axis_called(given[0]), has_logits, is_version_4};
  };
  return {std::move(name), {"NHWC", "logits", std::move(anchors)}, make};
}

REQUANT_LAZY int pixels_from(const std::string& words) { return spelling::number_within(words, 1, 1 << 13); }

REQUANT_LAZY named_decoder square_anchor_decoder(std::string name, const std::string& side,
                                                 const std::vector<anchor_grid>& grids) {
  const auto make = [grids](const word_list& given) {
    return face_decoder(anchors_on(grids, pixels_from(given[0]), pixels_from(given[1].empty() ? given[0] : given[1])));
  };
  return {std::move(name), {side, ""}, make};
}

REQUANT_LAZY std::vector<named_decoder> builtin_decoders() {
  const auto boxes_as = [](box_form form) {
    return [form](const word_list& given) { return scored_boxes{form, count_from(given[0], 0)}; };
  };
  const auto make_ssd = [](const word_list& given) {
    require(!given[0].empty(), "ssd needs its anchors, as in ssd(anchors.npy)");
    return ssd_decoder(load_array(given[0], "anchors"));
  };
  return {
      plain_decoder("yolov5", decode_yolov5<>),
      plain_decoder("yolov8", decode_yolov8<>),
      plain_decoder("yolox", decode_yolox<>),
      plain_decoder("yolov1", decode_yolov1<>),
      grid_decoder("yolov3", false, "[10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326]"),
      grid_decoder("yolov4", true, "[12,16,19,36,40,28,36,75,76,55,72,146,142,110,192,243,459,401]"),
      grid_decoder("yolov4-tiny", true, "[23,27,37,58,81,82,81,82,135,169,344,319]"),
      plain_decoder("boxes", decode_boxes<>, false),
      {"corners", {"0"}, boxes_as(box_form::corners)},
      {"centres", {"0"}, boxes_as(box_form::centres)},
      plain_decoder("detr", decode_detr<>, false),
      {"ssd", {""}, make_ssd},
      plain_decoder("retinanet", decode_retinanet<>),
      {"efficientdet", {"512"}, [](const word_list& given) { return efficientdet_decoder(pixels_from(given[0])); }},
      square_anchor_decoder("faceboxes", "1024", {{32, {{32, 4}, {64, 2}, {128}}}, {64, {{256}}}, {128, {{512}}}}),
      square_anchor_decoder("retinaface", "640", {{8, {{16}, {32}}}, {16, {{64}, {128}}}, {32, {{256}, {512}}}}),
      {"centernet", {"NCHW"}, [](const word_list& given) { return centernet_decoder{channel_axis_called(given[0])}; }},
      {"centerface",
       {"NCHW"},
       [](const word_list& given) { return centerface_decoder{channel_axis_called(given[0])}; }},
  };
}

REQUANT_LAZY word_list default_decoding() { return {"boxes", "0.001", "0.45", "300", "class"}; }

/// From the arguments (decoder, least score, most overlap, most kept, "class" or "all").
REQUANT_LAZY decoding decoding_from(const word_list& arguments) {
  const word_list given = spelling::with_defaults(arguments, default_decoding());
  const spelling::call named(given[0]);
  const std::vector<named_decoder> known = builtin_decoders();
  word_list names;
  for (const named_decoder& each : known) {
    names.push_back(each.name);
  }
  const named_decoder& chosen = known[spelling::choice(named.name, names)];
  require(named.arguments.empty() || !chosen.defaults.empty(), named.name, " takes no arguments");
  const double most_overlap = spelling::number_within(given[2], 0.0, 1.0);
  return {.decode = chosen.make(spelling::with_defaults(named.arguments, chosen.defaults)),
          .least_score = spelling::number<double>(given[1]),
          .most_overlap = chosen.needs_suppression ? std::optional(most_overlap) : std::nullopt,
          .most_kept = count_from(given[3], 1),
          .suppresses_other_classes = spelling::choice(given[4], {"class", "all"}) == 1};
}

}  // namespace requant::detail::detection
