// Where a Resize with constant operands takes its samples.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/tflite/export/resize.hpp>

namespace requant::detail {

struct resize_plan {
  std::vector<resized_axis> axes;
  coordinate_mode mode;
  nearest_rule rule;

  REQUANT_LAZY static resize_plan of(const export_context& subject) {
    const auto op = subject.as<ops::resize>();
    const auto number_of = [](const std::string& name, const auto& names) {
      return static_cast<std::uint8_t>(std::ranges::find(names, name) - names.begin());
    };
    const coordinate_mode mode{number_of(op.coordinate_transformation_mode, coordinate_mode_names)};
    require(mode != coordinate_mode::tf_crop_and_resize, "it crops");
    require(op.keep_aspect_ratio_policy == "stretch", "it keeps an aspect ratio");
    return {tflite::writing::resized_axes(subject), mode, nearest_rule{number_of(op.nearest_mode, nearest_rule_names)}};
  }

  /// How many times a nearest Resize repeats each element of an axis; 0 if it does anything else.
  REQUANT_LAZY std::int64_t repeats_along(const resized_axis& axis) const {
    if (axis.is_unchanged()) return 1;
    const std::int64_t copies = axis.output / axis.input;
    if (copies * axis.input != axis.output) return 0;
    const shape sources = axis.nearest_sources(mode, rule);
    for (std::int64_t index = 0; index < axis.output; ++index) {
      if (sources[index] != index / copies) return 0;
    }
    return copies;
  }
};

}  // namespace requant::detail
