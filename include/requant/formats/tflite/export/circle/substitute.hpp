// What a substitute sees of the builtin that a runtime lacks, and the steps that several substitutes share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/formats/tflite/export/circle/kernels.hpp>
#include <requant/formats/tflite/export/layers.hpp>

namespace requant::detail::tflite::writing::for_circle {

struct lacking_builtin {
  const file_builder<>& make;
  const file_operator& step;

  tensor_id in(std::size_t index) const { return step.inputs[index]; }
  const file_tensor& input(std::size_t index) const { return make[in(index)]; }
  const file_tensor& output() const { return make[step.outputs[0]]; }
  REQUANT_LAZY shape integers(std::size_t index) const { return integers_in(input(index)); }
};

/// Other builtins with the same result, in any shape. Nothing if it does not apply.
using substitute = std::optional<tensor_id> (*)(const lacking_builtin&);

/// `x` as a batch of images of one column, whose rows are the indices of `axis`.
REQUANT_LAZY tensor_id as_columns(const file_builder<>& make, tensor_id x, std::size_t axis) {
  const shape& extents = make.dims(x);
  const auto outer = static_cast<std::int64_t>(
      element_count(shape(extents.begin(), extents.begin() + static_cast<std::ptrdiff_t>(axis))));
  const auto inner = static_cast<std::int64_t>(element_count(extents)) / outer / extents[axis];
  return make.reshape(x, {outer, extents[axis], 1, inner});
}

/// `x` after `change`, which takes it as columns and gives them another length.
REQUANT_LAZY tensor_id along_axis(const file_builder<>& make, tensor_id x, std::size_t axis,
                                  function_ref<tensor_id(tensor_id)> change) {
  shape extents = make.dims(x);
  const tensor_id y = change(as_columns(make, x, axis));
  extents[axis] = make.dims(y)[1] * make.dims(y)[2];
  return make.reshape(y, extents);
}

/// The largest of each window of `rows` rows, `stride` apart.
REQUANT_LAZY tensor_id pool_rows(const file_builder<>& make, tensor_id columns, std::int64_t rows,
                                 std::int64_t stride) {
  shape extents = make.dims(columns);
  extents[1] = (extents[1] - rows) / stride + 1;
  if (extents == make.dims(columns)) return columns;
  const window space{.height = {.stride = static_cast<std::size_t>(stride)}};
  file_options options = window_options<pool_2d_options>(space, padding_kind::valid, activation_kind::none);
  options.set(pool_2d_options::filter_height, rows).set(pool_2d_options::filter_width, 1);
  return make.emit(builtin::max_pool_2d, {columns}, make.like(columns, extents), options);
}

}  // namespace requant::detail::tflite::writing::for_circle
