// The lines of a tensor along one axis.
#pragma once

#include <cstddef>
#include <span>

namespace requant {

/// A tensor seen as [outer, extent, inner] around one axis.
struct line_shape {
  std::size_t outer = 1;
  std::size_t extent = 1;
  std::size_t inner = 1;

  constexpr std::size_t lines() const noexcept { return outer * inner; }
  constexpr std::size_t size() const noexcept { return lines() * extent; }
  constexpr line_shape with_extent(std::size_t length) const noexcept { return {outer, length, inner}; }
};

namespace detail {

/// Line `index` of a tensor.
template <class T>
class line {
 public:
  constexpr line(std::span<T> all, const line_shape& around, std::size_t index) noexcept
      : first_(all.data() + index / around.inner * around.extent * around.inner + index % around.inner),
        stride_(around.inner) {}

  constexpr T& operator[](std::size_t position) const noexcept { return first_[position * stride_]; }

 private:
  T* first_;
  std::size_t stride_;
};

}  // namespace detail
}  // namespace requant
