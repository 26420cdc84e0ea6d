// Substitutes for the builtins that only move or pick elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include <requant/formats/tflite/export/circle/substitute.hpp>
#include <requant/formats/tflite/import/pooling.hpp>

namespace requant::detail::tflite::writing::for_circle {

/// One axis at a time. A pool of one element takes the steps.
REQUANT_LAZY std::optional<tensor_id> slice_each_axis(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const shape& counts = lacking.output().dims();
  const bool has_steps = lacking.step.code == builtin::strided_slice;
  const shape starts = lacking.integers(1);
  const shape strides = has_steps ? lacking.integers(3) : shape(counts.size(), 1);
  tensor_id x = lacking.in(0);
  if (is_index(make[x]) || (!has_steps && counts.size() <= 4)) return std::nullopt;
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] == make.dims(x)[axis]) continue;
    x = along_axis(make, x, axis, [&](tensor_id columns) {
      const std::int64_t reach = std::min(counts[axis] * strides[axis], make.dims(columns)[1] - starts[axis]);
      return pool_rows(make, make.part_of(columns, 1, starts[axis], reach), 1, strides[axis]);
    });
  }
  return x;
}

/// Integers have only the strided form.
REQUANT_LAZY std::optional<tensor_id> slice_with_steps(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  if (!is_index(lacking.input(0))) return std::nullopt;
  shape ends = lacking.integers(1);
  std::ranges::transform(ends, lacking.output().dims(), ends.begin(), std::plus());
  return make.emit(builtin::strided_slice,
                   {lacking.in(0), lacking.in(1), make.integers(ends), make.integers(shape(ends.size(), 1))},
                   make.like(lacking.step.outputs[0]), {strided_slice_options::type});
}

REQUANT_LAZY std::optional<tensor_id> pad_each_axis(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const shape amounts = lacking.integers(1);
  tensor_id x = lacking.in(0);
  if (make.dims(x).size() <= 4) return std::nullopt;
  std::optional<double> stored;
  if (lacking.step.code == builtin::padv2) stored = to_vector<double>(*lacking.input(2).constant).front();
  for (std::size_t axis = 0; 2 * axis < amounts.size(); ++axis) {
    x = along_axis(make, x, axis, [&](tensor_id columns) {
      return make.pad(columns, {0, amounts[2 * axis], 0, 0}, {0, amounts[2 * axis + 1], 0, 0}, stored);
    });
  }
  return x;
}

/// `count` indices of an axis, each from the one that `source_of` names.
REQUANT_LAZY tensor_id gather_from(const file_builder<>& make, tensor_id x, std::size_t axis, std::int64_t count,
                                   function_ref<std::int64_t(std::int64_t)> source_of) {
  shape sources;
  bool moves_nothing = count == make.dims(x)[axis];
  for (std::int64_t index = 0; index < count; ++index) {
    moves_nothing &= sources.emplace_back(source_of(index)) == index;
  }
  return moves_nothing ? x : make.gather(x, make.integers(sources), axis);
}

REQUANT_LAZY std::optional<tensor_id> gather_backwards(const lacking_builtin& lacking) {
  const auto axis = static_cast<std::size_t>(lacking.integers(1).front());
  const std::int64_t count = lacking.output().dims()[axis];
  return gather_from(lacking.make, lacking.in(0), axis, count, [&](std::int64_t index) { return count - 1 - index; });
}

REQUANT_LAZY std::optional<tensor_id> gather_reflections(const lacking_builtin& lacking) {
  const shape amounts = lacking.integers(1);
  tensor_id x = lacking.in(0);
  for (std::size_t axis = 0; 2 * axis < amounts.size(); ++axis) {
    const std::int64_t last = lacking.input(0).dims()[axis] - 1;
    x = gather_from(lacking.make, x, axis, lacking.output().dims()[axis],
                    [&](std::int64_t index) { return last - std::abs(last - std::abs(index - amounts[2 * axis])); });
  }
  return x;
}

REQUANT_LAZY std::optional<tensor_id> gather_nearest(const lacking_builtin& lacking) {
  const file_options& options = lacking.step.options;
  tensor_id x = lacking.in(0);
  for (const std::size_t axis : {1U, 2U}) {
    const shape pixels = reading::nearest_pixels(lacking.input(0).dims()[axis], lacking.output().dims()[axis],
                                                 options.get(resize_nearest_neighbor_options::align_corners),
                                                 options.get(resize_nearest_neighbor_options::half_pixel_centers));
    x = gather_from(lacking.make, x, axis, std::ssize(pixels), [&](std::int64_t index) { return pixels[index]; });
  }
  return x;
}

REQUANT_LAZY std::optional<tensor_id> pool_each_axis(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  tensor_id x = lacking.in(0);
  for (const std::int64_t axis : lacking.integers(1)) {
    x = along_axis(make, x, static_cast<std::size_t>(axis),
                   [&](tensor_id columns) { return pool_rows(make, columns, make.dims(columns)[1], 1); });
  }
  return x;
}

/// Each code stands for a float of its own, so moving or picking those floats changes no bit.
REQUANT_LAZY std::optional<tensor_id> pick_among_floats(const lacking_builtin& lacking) {
  const auto& make = lacking.make;
  const auto has_codes = [&](tensor_id id) { return make[id].quantized.has_value(); };
  if (std::ranges::none_of(lacking.step.inputs, has_codes)) return std::nullopt;
  const auto in_floats = [&](const value& codes, const shape& extents) {
    return codes.quantized ? make.like({.type = dtype::float32}, extents) : make.like(codes, extents);
  };
  std::vector<tensor_id> operands = lacking.step.inputs;
  for (tensor_id& id : operands) {
    if (!has_codes(id)) continue;
    id = make[id].constant ? make.constant(dequantize_tensor(*make[id].constant, quantization_of(make[id])))
                           : make.emit(builtin::dequantize, {id}, in_floats(make[id], make.dims(id)));
  }
  const file_tensor& y = lacking.output();
  const tensor_id picked = make.emit(lacking.step.code, operands, in_floats(y, y.dims()), lacking.step.options);
  return y.quantized ? make.emit(builtin::quantize, {picked}, make.like(y, y.dims())) : picked;
}

}  // namespace requant::detail::tflite::writing::for_circle
