// Giving the layers that stay in floating point the type that `trigger_float_op` names.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <ranges>
#include <string>
#include <utility>

#include <requant/compass/job/amend/draft.hpp>
#include <requant/compass/job/float_mode.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::cfg {

/// A finite number that float16 cannot hold, such as a mask's, becomes the largest that it can.
REQUANT_LAZY tensor saturated_to(const tensor& numbers, dtype type) {
  tensor reals = converted(numbers, dtype::float32);
  const float largest =
      type == dtype::float16 ? static_cast<float>(float16::max()) : static_cast<float>(bfloat16::max());
  for (float& number : reals.values<float>()) {
    if (std::isfinite(number)) number = std::clamp(number, -largest, largest);
  }
  return converted(reals, type);
}

/// Biases, slopes and scales stay in float32.
REQUANT_LAZY void set_float_type(layer& subject, dtype type) {
  for (port& top : subject.tops) {
    if (top.is_float()) top.format = compass::format_of(type);
  }
  if (subject.type == "Cast") subject.set("to_dtype", subject.top().format.name);
  if (subject.has_constant("weights") && subject.stored("weights").format.is_float()) {
    subject.set_constant("weights", saturated_to(subject.constant("weights"), type));
  }
}

/// Its subgraphs stay in float32.
REQUANT_LAZY bool has_subgraphs(const layer& subject) { return subject.type == "If" || subject.type == "Loop"; }

REQUANT_LAZY dtype float_type_of(const layer& subject, const draft& written) {
  return has_subgraphs(subject) ? dtype::float32 : float_mode(written.setting(subject, "trigger_float_op")).activations;
}

/// A Constant and a DeQuantize serve their readers, and take the type of the first.
REQUANT_LAZY void set_float_types(draft& written) {
  std::map<std::string, dtype> wanted;  // by the name of a tensor
  for (layer& subject : std::views::reverse(written.file.main.layers)) {
    if (!subject.is_float() || subject.type == "Quantize") continue;
    dtype type = float_type_of(subject, written);
    const auto reader = wanted.find(subject.top().name);
    if ((subject.type == "Constant" || subject.type == "DeQuantize") && reader != wanted.end()) type = reader->second;
    for (const port& bottom : subject.bottoms) {
      wanted[bottom.name] = type;
    }
    if (type == dtype::float32) continue;
    set_float_type(subject, type);
    written.computes_otherwise = true;
  }
}

/// Under `cast_dtypes_for_lib`, a float layer reads floats of its own type alone.
REQUANT_LAZY bool needs_float_cast(const layer& subject, const port& bottom, const draft& written) {
  const bool is_conversion = subject.type == "Quantize" || subject.type == "Cast";
  return bottom.is_float() && !is_conversion && bottom.format.storage != float_type_of(subject, written) &&
         (has_subgraphs(subject) || written.flag(subject, "cast_dtypes_for_lib"));
}

REQUANT_LAZY layer float_cast(std::string name, const port& bottom, dtype type) {
  layer cast;
  cast.name = std::move(name);
  cast.type = "Cast";
  cast.bottoms = {bottom};
  cast.tops = {port{.name = cast.name, .format = compass::format_of(type), .extents = bottom.extents}};
  cast.set("to_dtype", cast.top().format.name);
  cast.set("clip_mode", "SATURATION");
  cast.set("ignore_scale_zp", true);
  return cast;
}

REQUANT_LAZY void amend_float_types(draft& written) {
  set_float_types(written);
  name_pool names;
  std::map<std::string, compass::element_format> formats;
  for (const layer& subject : written.file.main.layers) {
    names.claim(subject.name);
    for (const port& top : subject.tops) {
      names.claim(top.name);
      formats[top.name] = top.format;
    }
  }
  for (layer& subject : std::exchange(written.file.main.layers, {})) {
    for (port& bottom : subject.bottoms) {
      bottom.format = formats.at(bottom.name);
      if (!needs_float_cast(subject, bottom, written)) continue;
      const layer cast = float_cast(names.claim(subject.name + "/Cast"), bottom, float_type_of(subject, written));
      bottom = written.file.main.layers.emplace_back(cast).top();
      written.computes_otherwise = true;
    }
    written.file.main.layers.push_back(std::move(subject));
  }
}

}  // namespace requant::detail::cfg
