// What a .tflite file takes and gives: fixed shapes, codes in place of floats, and pictures with their channels last.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <requant/formats/tflite/export/types.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::tflite::writing {

/// A first axis that is symbolic gets the extent 1. Tells whether there was one.
REQUANT_LAZY bool fix_batch(graph& model) {
  bool changed = false;
  for (const value_id id : model.inputs) {
    std::optional<shape>& extents = model.values[id].extents;
    if (!extents || extents->empty() || extents->front() != dynamic_extent) continue;
    extents->front() = 1;
    changed = true;
  }
  return changed;
}

REQUANT_LAZY bool transposes_by(const node& subject, const shape& order) {
  return subject.is<ops::transpose>() && subject.as<ops::transpose>().perm == order;
}

REQUANT_LAZY bool keeps_places(const node& subject) {
  return subject.is<ops::cast, ops::dequantize, ops::ethosu_identity, ops::identity, ops::quantize, ops::requantize,
                    ops::table>();
}

/// Where nothing but conversions comes before a picture's channels are moved last, the input has them there.
REQUANT_LAZY void take_channels_last(rewriter& edit, value_id input) {
  const shape order{0, 2, 3, 1};
  std::vector chain{input};
  node* reader = edit.sole_user(input);
  for (; reader != nullptr && keeps_places(*reader); reader = edit.sole_user(chain.back())) {
    chain.push_back(reader->outputs[0]);
  }
  if (reader == nullptr || !transposes_by(*reader, order)) return;
  for (const value_id id : chain) {
    edit[id].extents = edit[reader->outputs[0]].extents;
  }
  edit.replace(*reader, ops::identity::name, {reader->inputs[0]});
}

/// The same for an output, whose channels were moved first.
REQUANT_LAZY void give_channels_last(rewriter& edit, value_id output) {
  const shape order{0, 3, 1, 2};
  if (!edit.users(output).empty()) return;
  std::vector chain{output};
  node* writer = edit.producer(output);
  for (; writer != nullptr && keeps_places(*writer); writer = edit.producer(chain.back())) {
    if (edit.sole_user(writer->inputs[0]) == nullptr) return;
    chain.push_back(writer->inputs[0]);
  }
  if (writer == nullptr || !transposes_by(*writer, order)) return;
  for (const value_id id : chain) {
    edit[id].extents = edit[writer->inputs[0]].extents;
  }
  edit.replace(*writer, ops::identity::name, {writer->inputs[0]});
}

/// TFLite Micro gives positions only as int32.
REQUANT_LAZY void narrow_positions(rewriter& edit, value_id output) {
  if (!edit.users(output).empty()) return;
  std::vector chain{output};
  while (const node* view = edit.producer<ops::reshape, ops::squeeze, ops::transpose>(chain.back())) {
    if (edit.sole_user(view->inputs[0]) == nullptr) return;
    chain.push_back(view->inputs[0]);
  }
  if (edit.producer<ops::arg_max, ops::arg_min>(chain.back()) == nullptr) return;
  for (const value_id id : chain) {
    edit[id].type = dtype::int32;
  }
}

/// Vela leaves a tensor without axes to the CPU.
REQUANT_LAZY void give_scalars_an_axis(graph& model) {
  for (value& held : model.values) {
    if (!held.constant && held.extents == shape{}) held.extents = shape{1};
  }
}

REQUANT_LAZY void fit_ends(rewriter& edit) {
  if (edit.model().arithmetic == arithmetic_kind::ethos_u) give_scalars_an_axis(edit.model());
  std::ranges::for_each(edit.model().inputs, [&](value_id id) { take_channels_last(edit, id); });
  std::ranges::for_each(edit.model().outputs, [&](value_id id) { give_channels_last(edit, id); });
  std::ranges::for_each(edit.model().outputs, [&](value_id id) { narrow_positions(edit, id); });
}

/// Whether a node gives plain integers the scale 1, so that they are codes.
REQUANT_LAZY bool counts_as_codes(const node& subject, const graph& model) {
  const value& y = model.values[subject.outputs[0]];
  return subject.is<ops::identity>() && !model.values[subject.inputs[0]].quantized && y.quantized &&
         y.quantized->maps == std::vector{affine{}};
}

/// The value that stands for an input in the file: its codes, if nothing else reads it.
REQUANT_LAZY value_id stored_input(const rewriter& edit, value_id input) {
  const node* reader = edit.sole_user(input);
  if (reader == nullptr) return input;
  return reader->is<ops::quantize>() || counts_as_codes(*reader, edit.model()) ? reader->outputs[0] : input;
}

REQUANT_LAZY value_id stored_output(const rewriter& edit, value_id output) {
  const node* conversion = edit.producer<ops::dequantize>(output);
  return conversion != nullptr ? conversion->inputs[0] : output;
}

}  // namespace requant::detail::tflite::writing
