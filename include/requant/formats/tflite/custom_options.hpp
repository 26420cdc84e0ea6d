// The options of a custom operator, which are a FlexBuffer: here, a map from names to numbers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <requant/core/error.hpp>

namespace requant::detail::tflite::reading {

/// The runtime's own reader is not used, since it needs a library to be linked.
class custom_options {
 public:
  REQUANT_LAZY explicit custom_options(std::span<const std::byte> bytes) : bytes_(bytes) {
    constexpr std::uint64_t map_type = 9;
    const std::uint64_t root_width = word(bytes.size() - 1, 1);
    const std::uint64_t root_type = word(bytes.size() - 2, 1);
    require(root_type >> 2 == map_type, "its options are not a map");
    width_ = std::uint64_t{1} << (root_type & 3);
    values_ = followed(bytes.size() - 2 - root_width, root_width);
    count_ = word(values_ - width_, width_);
    key_width_ = word(values_ - 2 * width_, width_);
    keys_ = followed(values_ - 3 * width_, width_);
    require(count_ <= bytes.size(), "its options are damaged");
  }

  REQUANT_LAZY std::optional<double> find(std::string_view name) const {
    const std::string_view all(reinterpret_cast<const char*>(bytes_.data()), bytes_.size());
    const std::string ended = std::string(name) + '\0';
    for (std::uint64_t i = 0; i < count_; ++i) {
      const auto key = static_cast<std::size_t>(followed(keys_ + i * key_width_, key_width_));
      if (all.substr(key).starts_with(ended)) return number(i, name);
    }
    return std::nullopt;
  }

  REQUANT_LAZY double at(std::string_view name) const {
    const std::optional<double> found = find(name);
    require(found.has_value(), "option '", name, "' is missing");
    return *found;
  }

 private:
  REQUANT_LAZY std::uint64_t word(std::uint64_t position, std::uint64_t width) const {
    require(std::has_single_bit(width) && width <= 8 && position <= bytes_.size() && width <= bytes_.size() - position,
            "its options are damaged");
    std::uint64_t bits = 0;
    for (std::uint64_t i = 0; i < width; ++i) {
      bits |= std::to_integer<std::uint64_t>(bytes_[static_cast<std::size_t>(position + i)]) << (8 * i);
    }
    return bits;
  }

  /// Offsets count backwards.
  REQUANT_LAZY std::uint64_t followed(std::uint64_t position, std::uint64_t width) const {
    const std::uint64_t offset = word(position, width);
    require(offset <= position, "its options are damaged");
    return position - offset;
  }

  REQUANT_LAZY double number(std::uint64_t index, std::string_view name) const {
    enum : std::uint8_t { signed_type = 1, unsigned_type = 2, float_type = 3, boolean_type = 26 };
    const std::uint64_t type = word(values_ + count_ * width_ + index, 1) >> 2;
    const std::uint64_t bits = word(values_ + index * width_, width_);
    const std::uint64_t sign = std::uint64_t{1} << (8 * width_ - 1);
    if (type == signed_type) return static_cast<double>(static_cast<std::int64_t>((bits ^ sign) - sign));
    if (type == unsigned_type || type == boolean_type) return static_cast<double>(bits);
    require(type == float_type && width_ >= 4, "option '", name, "' is not a number");
    return width_ == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
  }

  std::span<const std::byte> bytes_;
  std::uint64_t width_ = 0;
  std::uint64_t values_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t key_width_ = 0;
  std::uint64_t keys_ = 0;
};

}  // namespace requant::detail::tflite::reading
