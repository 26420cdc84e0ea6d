// Finds the parts of a flatbuffer through its verifier, so that none is trusted.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/error.hpp>
#include <requant/formats/common/flatbuffers.hpp>

namespace requant::detail::tflite::reading {

/// A place in the file that has been verified. A field that the file leaves out has a null one.
using file_place = const std::uint8_t*;

#ifdef REQUANT_HAS_FLATBUFFERS

class verified_bytes {
 public:
  /// A flatbuffer ends within 2 GiB. A larger file keeps its constants behind it.
  explicit verified_bytes(std::span<const std::byte> bytes)
      : start_(reinterpret_cast<file_place>(bytes.data())),
        verifier_(start_, std::min<std::size_t>(bytes.size(), INT32_MAX - 1), /*max_depth=*/2,
                  /*max_tables=*/UINT32_MAX) {}

  file_place field_of(file_place table, std::uint16_t slot, std::size_t size) const {
    const file_place field = reinterpret_cast<const flatbuffers::Table*>(table)->GetAddressOf(slot);
    check(field == nullptr || verifier_.Verify(position_of(field), size));
    return field;
  }

  /// The table that the offset at `place` leads to.
  file_place table_from(file_place place) {
    const file_place table = followed(place);
    check(verifier_.VerifyTableStart(table) && verifier_.EndTable());
    return table;
  }

  /// The same for the bytes of a list, whose elements have `width` each.
  std::span<const std::uint8_t> list_from(file_place place, std::size_t width) const {
    const file_place list = followed(place);
    check(verifier_.VerifyVectorOrString(list, width));
    return {list + sizeof(flatbuffers::uoffset_t), flatbuffers::ReadScalar<flatbuffers::uoffset_t>(list) * width};
  }

 private:
  static void check(bool is_sound) { require(is_sound, "the file is damaged or cut short"); }

  std::size_t position_of(file_place place) const { return static_cast<std::size_t>(place - start_); }

  file_place followed(file_place place) const {
    const std::size_t offset = verifier_.VerifyOffset(position_of(place));
    check(offset != 0);
    return place + offset;
  }

  file_place start_;
  flatbuffers::Verifier verifier_;
};

#else

struct verified_bytes {
  explicit verified_bytes(std::span<const std::byte>) {}

  static file_place field_of(file_place, std::uint16_t, std::size_t) { fail_without_flatbuffers(); }
  static file_place table_from(file_place) { fail_without_flatbuffers(); }
  static std::span<const std::uint8_t> list_from(file_place, std::size_t) { fail_without_flatbuffers(); }
};

#endif

}  // namespace requant::detail::tflite::reading
