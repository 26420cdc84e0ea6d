// The stages of detectors.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/sampling.hpp>
#include <requant/ops/detection/definitions.hpp>

namespace requant::detail::cpp {

/// Spells the members of a stage, in their order.
struct stage_members {
  template <class... Members>
  static std::string of(const Members&... members) {
    return list_of({spelt(members)...});
  }

  static std::string spelt(std::integral auto number) { return literal(number); }
  static std::string spelt(const std::string& name) { return name; }
  REQUANT_LAZY static std::string spelt(fixed_real number) {
    return text("rq::fixed_real::from_raw(", number.raw, ")");
  }
  REQUANT_LAZY static std::string spelt(const box_decoder<fixed_real>& how) {
    return of(how.variances, how.max_log_scale);
  }

  REQUANT_LAZY static std::string spelt(const suppressor<fixed_real>& how) {
    return of(how.most_overlap, how.decay, how.score_to_beat, how.is_soft);
  }

  template <class T, std::size_t Count>
  static std::string spelt(const std::array<T, Count>& items) {
    return "{" + list(items) + "}";
  }

  template <class Items>
  static std::string list(const Items& items) {
    std::vector<std::string> words;
    words.reserve(items.size());
    for (const auto& item : items) {
      words.push_back(spelt(item));
    }
    return list_of(words);
  }
};

/// A span of real numbers in the layer's function.
REQUANT_LAZY std::string real_span(layer_writer& layer, const std::string& name, std::size_t count) {
  const std::string memory = writable_bytes_of(layer.temporary(dtype::int64, count));
  layer.statement("const std::span ", name, " = at<rq::fixed_real>(", memory, ".data(), ", count, ");");
  return name;
}

/// Runs the stage `name` of `requant::detectors`, which has these members.
template <class... Members>
void write_detector(layer_writer& layer, std::string_view name, const Members&... members) {
  layer.define(text("rq::detectors::", name, "<rq::fixed_real>"), "stage", stage_members::of(members...));
  layer.statement("rq::detector_operands<rq::fixed_real> operands{.images = ", layer.context.input(0).extents.front(),
                  "};");
  for (std::size_t i = 0; i < layer.source.inputs.size(); ++i) {
    if (!layer.source.has_input(i) || !layer.context.input(i).quantized) {
      layer.statement("operands.integer_inputs[", i, "] = ", converted_input(layer, i), ";");
      continue;
    }
    const operand& codes = layer.context.input(i);
    const std::string read = define_reader(layer, text("read_", i), i);
    const std::string reals = real_span(layer, text("reals_", i), codes.size());
    write_loop(layer, reals, codes.size(),
               text(read, "(", loaded(codes, dtype::int32, layer.input_span(i) + "[i]"), ")"));
    layer.statement("operands.real_inputs[", i, "] = ", reals, ";");
  }
  for (std::size_t i = 0; i < layer.source.outputs.size(); ++i) {
    const operand& y = layer.context.output(i);
    const std::string span = y.quantized ? real_span(layer, text("results_", i), y.size()) : layer.output_span(i);
    layer.statement("operands.", y.quantized ? "real" : "integer", "_outputs[", i, "] = ", span, ";");
  }
  layer.fail_if(text("rq::kernels::detect(stage, operands, ", layer.scratch("stage.room().bytes()"), ")"));
  for (std::size_t i = 0; i < layer.source.outputs.size(); ++i) {
    if (!layer.context.output(i).quantized) continue;
    layer.define("rq::real_to_steps", text("write_", i),
                 text("(rq::affine", literal(layer.context.output(i).map()), ")"));
    write_results(layer, text("write_", i, "(results_", i, "[i])"), i);
  }
}

template <class Operator>
auto stage_of(const layer_writer& layer) {
  return layer.as<ops::definition<Operator>>().template stage<fixed_real>(layer.context);
}

REQUANT_LAZY void write_decode_boxes(layer_writer& layer) {
  write_detector(layer, "decode_boxes", stage_of<ops::decode_boxes>(layer).decode);
}

REQUANT_LAZY void write_decode_detections(layer_writer& layer) {
  const auto how = stage_of<ops::decode_detections>(layer);
  write_detector(layer, "decode_detections", how.boxes, how.columns, how.classes, how.deltas_of_box, how.most,
                 how.threshold, how.decode, how.image_size, how.has_centres, how.is_x_first, how.caps_size, how.clips);
}

REQUANT_LAZY void write_multibox_transform(layer_writer& layer) {
  const auto how = stage_of<ops::multibox_transform_loc>(layer);
  write_detector(layer, "multibox_transform", how.columns, how.boxes, how.threshold, how.decode);
}

REQUANT_LAZY void write_generate_proposals(layer_writer& layer) {
  const auto how = stage_of<ops::generate_proposals>(layer);
  write_detector(layer, "generate_proposals", how.anchors, how.most, how.last_pixel, how.too_small, how.any_score,
                 how.decode, how.suppress);
}

REQUANT_LAZY void write_yolo_region(layer_writer& layer) {
  const auto how = stage_of<ops::yolo_region>(layer);
  const std::string anchors = layer.define("rq::fixed_real", "anchors", "[]" + stage_members::list(how.anchors));
  write_detector(layer, "yolo_region", how.cells, anchors, how.classes, how.most, how.offset, how.threshold);
}

REQUANT_LAZY void write_filter_detections(layer_writer& layer) {
  const auto how = stage_of<ops::filter_detections>(layer);
  write_detector(layer, "filter", how.threshold, how.least_size);
}

REQUANT_LAZY void write_merge_detections(layer_writer& layer) {
  write_detector(layer, "merge", stage_of<ops::merge_detections>(layer).labels);
}

REQUANT_LAZY void write_suppress_detections(layer_writer& layer) {
  const auto how = stage_of<ops::suppress_detections>(layer);
  write_detector(layer, "suppress_groups", how.boxes, how.most, how.suppress);
}

REQUANT_LAZY void write_valid_count(layer_writer& layer) {
  const auto how = stage_of<ops::get_valid_count>(layer);
  write_detector(layer, "valid_rows", how.width, how.score_column, how.id_column, how.has_ids, how.threshold);
}

REQUANT_LAZY void write_keypoints(layer_writer& layer) {
  const auto how = stage_of<ops::heatmap_max_keypoint>(layer);
  write_detector(layer, "keypoints", how.extents, how.slack);
}

}  // namespace requant::detail::cpp
