// Arrays of any element type.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/counted_buffer.hpp>
#include <requant/core/dtype.hpp>
#include <requant/core/error.hpp>
#include <requant/core/shape.hpp>

namespace requant {

/// A dense, row-major array that owns its elements.
class tensor {
 public:
  /// No elements.
  tensor() = default;

  /// All zeros. A template, so that in `tensor({}, elements)` the braces cannot stand for a dtype.
  template <std::same_as<dtype> Type>
  tensor(Type type, shape extents)
      : type_(type), extents_(std::move(extents)), bytes_(detail::element_count(extents_) * size_of(type)) {}

  template <element_type T>
  tensor(shape extents, const std::vector<T>& elements) : tensor(dtype_of<T>, std::move(extents)) {
    detail::require(elements.size() == size(), elements.size(), " elements do not fill the shape ", extents_);
    std::ranges::copy(elements, values<T>().begin());
  }

  /// A constant whose elements stay in `bytes`, which `lender` keeps alive and unchanged. They are aligned for `type`.
  REQUANT_LAZY static std::shared_ptr<const tensor> lent(dtype type, shape extents, std::span<const std::byte> bytes,
                                                         std::shared_ptr<const void> lender) {
    detail::require(lender && bytes.size() == detail::element_count(extents) * size_of(type),
                    "the bytes do not fill the shape ", extents);
    const auto made = std::make_shared<tensor>();
    made->type_ = type;
    made->extents_ = std::move(extents);
    made->bytes_ = {bytes, std::move(lender)};
    return made;
  }

  /// For the library's own use: a constant whose bytes are worked out when they are first read. A copy works out its
  /// own.
  REQUANT_LAZY static std::shared_ptr<const tensor> deferred(dtype type, shape extents,
                                                             std::shared_ptr<const detail::deferred_bytes> bytes) {
    const auto made = std::make_shared<tensor>();
    made->type_ = type;
    made->extents_ = std::move(extents);
    made->bytes_ = detail::counted_buffer<std::byte>(std::move(bytes));
    return made;
  }

  bool is_deferred() const noexcept { return bytes_.is_deferred(); }

  dtype type() const noexcept { return type_; }
  const shape& extents() const noexcept { return extents_; }
  std::size_t rank() const noexcept { return extents_.size(); }
  std::size_t size() const noexcept { return bytes_.size() / size_of(type_); }

  std::span<std::byte> bytes() noexcept { return bytes_.items(); }
  std::span<const std::byte> bytes() const noexcept { return bytes_.items(); }

  /// The elements, which must be of type `T`.
  template <element_type T>
  std::span<T> values() {
    expect(dtype_of<T>);
    return {reinterpret_cast<T*>(bytes().data()), bytes().size() / sizeof(T)};
  }

  template <element_type T>
  std::span<const T> values() const {
    expect(dtype_of<T>);
    return {reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T)};
  }

  /// Gives the same elements another shape.
  REQUANT_LAZY void reshape(shape extents) {
    detail::require(detail::element_count(extents) == size(), "the shape ", extents_, " cannot become ", extents);
    extents_ = std::move(extents);
  }

  /// Bit for bit.
  friend bool operator==(const tensor&, const tensor&) = default;

 private:
  void expect(dtype wanted) const { detail::require(type_ == wanted, "expected ", wanted, " but found ", type_); }

  dtype type_ = dtype::float32;
  shape extents_{0};
  detail::counted_buffer<std::byte> bytes_;
};

}  // namespace requant
