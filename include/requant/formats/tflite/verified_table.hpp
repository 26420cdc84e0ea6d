// The tables of a flatbuffer. Each field goes through the verifier as it is read, so none is trusted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/formats/tflite/circle_schema.hpp>
#include <requant/formats/tflite/verified_bytes.hpp>

namespace requant::detail::tflite::reading {

class verified_file {
 public:
  REQUANT_LAZY verified_file(std::span<const std::byte> contents, const file_format& expected)
      : bytes(contents),
        format(expected),
        parts(contents),
        unspent_((std::uint64_t{1} << 24) + std::uint64_t{32} * contents.size()) {}

  /// Any number of tables may refer to one list, so a small file could keep its reader busy for very long.
  REQUANT_LAZY void spend(std::uint64_t count) {
    require(count <= unspent_, "the file refers to its own parts too often");
    unspent_ -= count;
  }

  std::span<const std::byte> bytes;
  file_format format;
  verified_bytes parts;

 private:
  std::uint64_t unspent_;
};

/// One that the file leaves out has the default in every field.
class table {
 public:
  table() = default;

  REQUANT_LAZY static table root_of(verified_file& file) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(file.bytes.data());
    const std::string_view identifier = file.format.identifier;
    require(file.bytes.size() >= 8 && std::memcmp(start + 4, identifier.data(), identifier.size()) == 0, "it is not a ",
            file.format.extension, " file");
    require(reinterpret_cast<std::uintptr_t>(start) % 4 == 0, "its bytes are not aligned");
    return {file, start};
  }

  explicit operator bool() const noexcept { return table_ != nullptr; }

  bool is_of_circle() const noexcept { return file_ != nullptr && file_->format == circle_format; }

  template <class Number>
  Number operator[](field<Number> wanted) const {
    const file_place place = place_of(wanted.slot(), sizeof(Number));
    return place == nullptr ? wanted.fallback : number_at<Number>(place);
  }

  table operator[](field<table_ref> wanted) const {
    const file_place place = place_of(wanted.slot(), offset_bytes);
    return place == nullptr ? table() : table(*file_, place);
  }

  std::string operator[](field<string_ref> wanted) const {
    const std::span letters = elements(wanted.slot(), 1);
    if (!letters.empty()) file_->spend(letters.size());
    return {letters.begin(), letters.end()};
  }

  std::span<const std::byte> operator[](field<vector_of<std::uint8_t>> wanted) const {
    return std::as_bytes(elements(wanted.slot(), 1));
  }

  template <class Element>
  auto operator[](field<vector_of<Element>> wanted) const {
    constexpr bool has_tables = std::is_same_v<Element, table_ref>;
    constexpr std::size_t width = has_tables ? offset_bytes : sizeof(Element);
    const std::span stored = elements(wanted.slot(), width);
    if (!stored.empty()) file_->spend(stored.size());
    std::vector<std::conditional_t<has_tables, table, Element>> items;
    for (std::size_t first = 0; first < stored.size(); first += width) {
      if constexpr (has_tables) {
        items.push_back(table(*file_, &stored[first]));
      } else {
        items.push_back(number_at<Element>(&stored[first]));
      }
    }
    return items;
  }

 private:
  static constexpr std::size_t offset_bytes = sizeof(std::uint32_t);

  /// The one that the offset at `place` leads to.
  table(verified_file& file, file_place place) : file_(&file), table_(file.parts.table_from(place)) {}

  template <class Number>
  static Number number_at(file_place place) {
    if constexpr (std::is_same_v<Number, bool>) {
      return *place != 0;
    } else {
      Number number{};
      std::memcpy(&number, place, sizeof number);
      return number;
    }
  }

  file_place place_of(std::uint16_t slot, std::size_t size) const {
    return table_ == nullptr ? nullptr : file_->parts.field_of(table_, slot, size);
  }

  std::span<const std::uint8_t> elements(std::uint16_t slot, std::size_t width) const {
    const file_place place = place_of(slot, offset_bytes);
    if (place == nullptr) return {};
    return file_->parts.list_from(place, width);
  }

  verified_file* file_ = nullptr;
  file_place table_ = nullptr;
};

/// The element of a list that the file names by its number.
template <class List>
auto& numbered(List& list, std::int64_t number, std::string_view what) {
  require(number >= 0 && std::cmp_less(number, list.size()), "there is no ", what, " ", number);
  return list[static_cast<std::size_t>(number)];
}

}  // namespace requant::detail::tflite::reading
