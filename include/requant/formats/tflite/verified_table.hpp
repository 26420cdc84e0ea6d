// The tables of a flatbuffer. Each field goes through the verifier as it is read, so none is trusted.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <flatbuffers/flatbuffers.h>

#include <requant/core/error.hpp>
#include <requant/formats/tflite/circle_schema.hpp>

namespace requant::detail::tflite::reading {

class verified_file {
 public:
  /// A flatbuffer ends within 2 GiB. A larger file keeps its constants behind it.
  REQUANT_LAZY verified_file(std::span<const std::byte> contents, const file_format& expected)
      : bytes(contents),
        format(expected),
        verifier(reinterpret_cast<const std::uint8_t*>(contents.data()),
                 std::min<std::size_t>(contents.size(), INT32_MAX - 1), /*max_depth=*/2, /*max_tables=*/UINT32_MAX),
        unspent_((std::uint64_t{1} << 24) + std::uint64_t{32} * contents.size()) {}

  /// Any number of tables may refer to one list, so a small file could keep its reader busy for very long.
  REQUANT_LAZY void spend(std::uint64_t count) {
    require(count <= unspent_, "the file refers to its own parts too often");
    unspent_ -= count;
  }

  std::span<const std::byte> bytes;
  file_format format;
  flatbuffers::Verifier verifier;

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
    return at(file, 0);
  }

  explicit operator bool() const noexcept { return table_ != nullptr; }

  bool is_of_circle() const noexcept { return file_ != nullptr && file_->format == circle_format; }

  template <class Number>
  Number operator[](field<Number> wanted) const {
    if (!has(wanted.slot())) return wanted.fallback;
    check(table_->VerifyField<Number>(file_->verifier, wanted.slot(), 1));
    return number_at<Number>(table_->GetAddressOf(wanted.slot()));
  }

  table operator[](field<table_ref> wanted) const {
    return has(wanted.slot()) ? at(*file_, position_of(table_->GetAddressOf(wanted.slot()))) : table();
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
    constexpr std::size_t width = has_tables ? sizeof(flatbuffers::uoffset_t) : sizeof(Element);
    const std::span stored = elements(wanted.slot(), width);
    if (!stored.empty()) file_->spend(stored.size());
    std::vector<std::conditional_t<has_tables, table, Element>> items;
    for (std::size_t first = 0; first < stored.size(); first += width) {
      if constexpr (has_tables) {
        items.push_back(at(*file_, position_of(&stored[first])));
      } else {
        items.push_back(number_at<Element>(&stored[first]));
      }
    }
    return items;
  }

 private:
  table(verified_file& file, const flatbuffers::Table* start) : file_(&file), table_(start) {}

  static void check(bool is_sound) { require(is_sound, "the file is damaged or cut short"); }

  template <class Number>
  static Number number_at(const std::uint8_t* place) {
    if constexpr (std::is_same_v<Number, bool>) {
      return *place != 0;
    } else {
      Number number{};
      std::memcpy(&number, place, sizeof number);
      return flatbuffers::EndianScalar(number);
    }
  }

  /// Where the offset at `position` leads.
  static const std::uint8_t* followed(verified_file& file, std::size_t position) {
    const std::size_t offset = file.verifier.VerifyOffset(position);
    check(offset != 0);
    return reinterpret_cast<const std::uint8_t*>(file.bytes.data()) + position + offset;
  }

  static table at(verified_file& file, std::size_t position) {
    const auto* start = reinterpret_cast<const flatbuffers::Table*>(followed(file, position));
    check(start->VerifyTableStart(file.verifier) && file.verifier.EndTable());
    return {file, start};
  }

  bool has(std::uint16_t slot) const { return table_ != nullptr && table_->CheckField(slot); }

  std::size_t position_of(const std::uint8_t* place) const {
    return static_cast<std::size_t>(place - reinterpret_cast<const std::uint8_t*>(file_->bytes.data()));
  }

  std::span<const std::uint8_t> elements(std::uint16_t slot, std::size_t width) const {
    if (!has(slot)) return {};
    const std::uint8_t* list = followed(*file_, position_of(table_->GetAddressOf(slot)));
    check(file_->verifier.VerifyVectorOrString(list, width));
    return {list + sizeof(flatbuffers::uoffset_t), number_at<flatbuffers::uoffset_t>(list) * width};
  }

  verified_file* file_ = nullptr;
  const flatbuffers::Table* table_ = nullptr;
};

/// The element of a list that the file names by its number.
template <class List>
auto& numbered(List& list, std::int64_t number, std::string_view what) {
  require(number >= 0 && std::cmp_less(number, list.size()), "there is no ", what, " ", number);
  return list[static_cast<std::size_t>(number)];
}

}  // namespace requant::detail::tflite::reading
