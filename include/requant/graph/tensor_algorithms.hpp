// Whole-tensor helpers for importers, passes and quantize rules. They allocate, so a running plan does not use them.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include <requant/core/convert.hpp>
#include <requant/graph/tensor.hpp>

namespace requant::detail {

REQUANT_LAZY tensor converted(const tensor& source, dtype type) {
  tensor result(type, source.extents());
  convert_elements(source.type(), source.bytes().data(), type, result.bytes().data(), source.size());
  return result;
}

/// The elements of a tensor of any dtype, as `T`.
template <element_type T>
std::vector<T> to_vector(const tensor& source) {
  std::vector<T> elements(source.size());
  convert_elements(source.type(), source.bytes().data(), dtype_of<T>, reinterpret_cast<std::byte*>(elements.data()),
                   elements.size());
  return elements;
}

template <element_type T>
tensor scalar_tensor(T element) {
  return tensor({}, std::vector<T>{element});
}

template <element_type T>
tensor vector_tensor(const std::vector<T>& elements) {
  return tensor({static_cast<std::int64_t>(elements.size())}, elements);
}

REQUANT_LAZY tensor reshaped(tensor source, shape extents) {
  source.reshape(std::move(extents));
  return source;
}

/// result[i] = items[order[i]], where `order` must be a permutation.
REQUANT_LAZY shape permuted(const shape& items, const shape& order) {
  require(order.size() == items.size(), "the permutation ", order, " does not fit rank ", items.size());
  shape result;
  for (const std::int64_t axis : order) {
    require(axis >= 0 && std::cmp_less(axis, items.size()) && std::ranges::count(order, axis) == 1, order,
            " is not a permutation");
    result.push_back(items[static_cast<std::size_t>(axis)]);
  }
  return result;
}

REQUANT_LAZY shape inverse_permutation(const shape& order) {
  shape inverse(order.size());
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    inverse[resolve_axis(order[axis], order.size())] = static_cast<std::int64_t>(axis);
  }
  return inverse;
}

/// A tensor of shape `extents` whose element at index i is source[dot(i, strides)].
REQUANT_LAZY tensor gather_strided(const tensor& source, const shape& extents, const shape& strides) {
  tensor result(source.type(), extents);
  const std::size_t width = size_of(source.type());
  const std::size_t count = result.size();
  shape index(extents.size());
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(&result.bytes()[i * width], &source.bytes()[static_cast<std::size_t>(offset) * width], width);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= strides[axis] * extents[axis];
      index[axis] = 0;
    }
  }
  return result;
}

/// Axis i of the result is axis order[i] of the source.
REQUANT_LAZY tensor transposed(const tensor& source, const shape& order) {
  return gather_strided(source, permuted(source.extents(), order),
                        permuted(row_major_strides(source.extents()), order));
}

REQUANT_LAZY tensor broadcast_to(const tensor& source, const shape& extents) {
  require(broadcast(source.extents(), extents) == extents, "the shape ", source.extents(), " does not broadcast to ",
          extents);
  return gather_strided(source, extents, broadcast_strides(source.extents(), extents.size()));
}

REQUANT_LAZY std::shared_ptr<const tensor> share(tensor contents) {
  return std::make_shared<const tensor>(std::move(contents));
}

}  // namespace requant::detail
