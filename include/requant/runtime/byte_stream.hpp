// The encoding and the envelope that the library's own file formats share. docs/formats.md specifies them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/core/error.hpp>

namespace requant::detail {

static_assert(std::endian::native == std::endian::little, "tensors are stored as they lie in memory");

class byte_writer {
 public:
  void put_bytes(std::span<const std::byte> run) { bytes.insert(bytes.end(), run.begin(), run.end()); }

  template <class Number>
  void put_fixed(Number number) {
    put_bytes(std::as_bytes(std::span(&number, 1)));
  }

  /// Seven bits a byte, the lowest first; the top bit says that more follow.
  REQUANT_LAZY void put_unsigned(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) {
      bytes.push_back(static_cast<std::byte>(number | 0x80));
    }
    bytes.push_back(static_cast<std::byte>(number));
  }

  /// 0, -1, 1, -2, ... as 0, 1, 2, 3, ...
  REQUANT_LAZY void put(std::int64_t number) {
    put_unsigned((static_cast<std::uint64_t>(number) << 1) ^ static_cast<std::uint64_t>(number >> 63));
  }

  void put(float number) { put_fixed(number); }

  REQUANT_LAZY void put(const std::string& words) {
    put_unsigned(words.size());
    put_bytes(std::as_bytes(std::span(words)));
  }

  template <class Item>
  void put(const std::vector<Item>& items) {
    put_unsigned(items.size());
    for (const Item& item : items) {
      put(item);
    }
  }

  std::vector<std::byte> bytes;
};

/// Reads what `byte_writer` wrote, and never past the end.
class byte_reader {
 public:
  explicit byte_reader(std::span<const std::byte> bytes) noexcept : rest_(bytes) {}

  std::size_t remaining() const noexcept { return rest_.size(); }

  REQUANT_LAZY std::span<const std::byte> take_bytes(std::uint64_t count) {
    require(count <= rest_.size(), "the file is cut short");
    const std::span<const std::byte> taken = rest_.first(static_cast<std::size_t>(count));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class Number>
  Number take_fixed() {
    Number number{};
    std::ranges::copy(take_bytes(sizeof number), reinterpret_cast<std::byte*>(&number));
    return number;
  }

  REQUANT_LAZY std::uint64_t take_unsigned() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto group = take_fixed<std::uint8_t>();
      number |= std::uint64_t{group & 0x7FU} << shift;
      if (group < 0x80) return number;
    }
    fail("a number is too long");
  }

  /// A number below `limit` that fits a `size_t`, which `what` names in a message.
  REQUANT_LAZY std::size_t take_below(std::uint64_t limit, std::string_view what) {
    const std::uint64_t number = take_unsigned();
    require(number < limit && std::in_range<std::size_t>(number), what, " is out of range");
    return static_cast<std::size_t>(number);
  }

  /// The length of a list. Each item takes at least a byte, so a length that outruns the file is refused at once.
  REQUANT_LAZY std::size_t take_count() { return take_below(rest_.size(), "the length of a list"); }

  REQUANT_LAZY bool take_flag() { return take_below(2, "a flag") == 1; }

  REQUANT_LAZY void take(std::int64_t& number) {
    const std::uint64_t folded = take_unsigned();
    number = static_cast<std::int64_t>((folded >> 1) ^ (0 - (folded & 1)));
  }

  REQUANT_LAZY void take(float& number) { number = take_fixed<float>(); }

  REQUANT_LAZY void take(std::string& words) {
    const std::span<const std::byte> letters = take_bytes(take_unsigned());
    words.assign(reinterpret_cast<const char*>(letters.data()), letters.size());
  }

  template <class Item>
  void take(std::vector<Item>& items) {
    items.clear();
    for (std::size_t left = take_count(); left > 0; --left) {
      take(items.emplace_back());
    }
  }

  template <class Item>
  Item take() {
    Item item{};
    take(item);
    return item;
  }

 private:
  std::span<const std::byte> rest_;
};

/// A file is its magic number, its version, the payload's length and CRC-32, and the payload.
struct file_format {
  std::string_view name;
  std::string_view magic;
  std::uint32_t version;  ///< the latest; all earlier ones are read too

  /// `needed`, if given, is an earlier version that has all that the payload uses.
  REQUANT_LAZY std::vector<std::byte> seal(std::span<const std::byte> payload, std::uint32_t needed = 0) const {
    byte_writer file;
    file.put_bytes(std::as_bytes(std::span(magic)));
    file.put_fixed(needed > 0 ? needed : version);
    file.put_fixed(std::uint64_t{payload.size()});
    file.put_fixed(crc32_of(payload));
    file.put_bytes(payload);
    return std::move(file.bytes);
  }

  /// What is wrong with the envelope; empty if nothing is.
  REQUANT_LAZY std::string fault_of(std::span<const std::byte> bytes) const {
    const bool has_magic =
        bytes.size() >= magic.size() && std::ranges::equal(bytes.first(magic.size()), std::as_bytes(std::span(magic)));
    if (!has_magic) return text("this is not ", name);
    byte_reader file(bytes.subspan(magic.size()));
    if (file.remaining() < sizeof(header)) return "the file is cut short";
    const auto stated = file.take_fixed<header>();
    if (stated.version < 1 || stated.version > version) {
      return text("the file has format version ", stated.version, ", and this release reads up to version ", version);
    }
    if (stated.length() > file.remaining()) return "the file is cut short";
    const bool is_whole = crc32_of(file.take_bytes(stated.length())) == stated.checksum;
    return is_whole ? "" : "the file is damaged: its checksum does not match";
  }

  /// A reader of the payload, once the envelope has been checked.
  REQUANT_LAZY byte_reader open(std::span<const std::byte> bytes) const {
    const std::string fault = fault_of(bytes);
    require(fault.empty(), fault);
    byte_reader file(bytes.subspan(magic.size()));
    const auto stated = file.take_fixed<header>();
    return byte_reader(file.take_bytes(stated.length()));
  }

  /// Of a file that `open` takes.
  REQUANT_LAZY std::uint32_t version_of(std::span<const std::byte> bytes) const {
    return byte_reader(bytes.subspan(magic.size())).take_fixed<header>().version;
  }

 private:
  struct header {
    std::uint32_t version;
    std::uint32_t length_low;
    std::uint32_t length_high;
    std::uint32_t checksum;

    std::uint64_t length() const noexcept { return std::uint64_t{length_high} << 32 | length_low; }
  };
};

}  // namespace requant::detail
