// The records of a zip archive, which is what a .npz file is. Section numbers are those of PKWARE's APPNOTE.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/core/limits.hpp>
#include <requant/files/file.hpp>

namespace requant::detail::zip {

inline constexpr std::string_view local_signature = "PK\3\4";
inline constexpr std::string_view central_signature = "PK\1\2";
inline constexpr std::string_view end_signature = "PK\5\6";
inline constexpr std::string_view end64_signature = "PK\6\6";
inline constexpr std::string_view locator_signature = "PK\6\7";

inline constexpr std::uint16_t stored = 0;
inline constexpr std::uint16_t deflated = 8;
inline constexpr std::uint16_t zip64_tag = 1;
inline constexpr std::uint32_t see_zip64 = 0xFFFFFFFF;  ///< in place of a size or offset that is in the zip64 field

struct member {
  std::string name;
  std::uint64_t header_offset = 0;
  std::uint64_t size = 0;
  std::uint64_t compressed_size = 0;
  std::uint32_t checksum = 0;
  std::uint16_t method = stored;
  bool is_encrypted = false;
};

REQUANT_LAZY std::string_view slice(std::string_view record, std::size_t offset, std::size_t size) {
  require(offset <= record.size() && size <= record.size() - offset, "the archive's directory is damaged");
  return record.substr(offset, size);
}

template <class Integer>
Integer field(std::string_view record, std::size_t offset) {
  Integer number = 0;
  slice(record, offset, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

/// Each number in the width of its type, one after another.
template <class... Integers>
std::string fields(Integers... numbers) {
  std::string record;
  (record.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return record;
}

REQUANT_LAZY std::string read_record(const input_file& file, std::uint64_t offset, std::uint64_t size) {
  require(size <= file.size(), "the file is cut short");
  require_memory(size, 1, "the archive's directory");
  std::string record(static_cast<std::size_t>(size), '\0');
  file.read(offset, std::as_writable_bytes(std::span(record)));
  return record;
}

/// Finds the central directory through the records at the end of the file (4.3.14 to 4.3.16).
REQUANT_LAZY std::string read_central_directory(const input_file& file) {
  constexpr std::size_t end_size = 22;
  constexpr std::size_t locator_size = 20;
  constexpr std::size_t longest_comment = 0xFFFF;
  const std::uint64_t tail_size = std::min<std::uint64_t>(file.size(), locator_size + end_size + longest_comment);
  const std::string tail = read_record(file, file.size() - tail_size, tail_size);
  const std::size_t end = tail.rfind(end_signature);
  require(end != std::string::npos && end + end_size <= tail.size(), "the archive is cut short: it has no directory");

  if (end < locator_size || slice(tail, end - locator_size, 4) != locator_signature) {
    return read_record(file, field<std::uint32_t>(tail, end + 16), field<std::uint32_t>(tail, end + 12));
  }
  const std::string end64 = read_record(file, field<std::uint64_t>(tail, end - locator_size + 8), 56);
  require(end64.starts_with(end64_signature), "the archive's directory is damaged");
  return read_record(file, field<std::uint64_t>(end64, 48), field<std::uint64_t>(end64, 40));
}

/// The zip64 extra field holds, in this order, just those numbers that did not fit 32 bits (4.5.3).
REQUANT_LAZY void read_wide_fields(std::string_view extras, member& entry) {
  while (extras.size() >= 4) {
    std::string_view contents = slice(extras, 4, field<std::uint16_t>(extras, 2));
    const bool is_zip64 = field<std::uint16_t>(extras, 0) == zip64_tag;
    extras.remove_prefix(4 + contents.size());
    for (std::uint64_t* number : {&entry.size, &entry.compressed_size, &entry.header_offset}) {
      if (!is_zip64 || *number != see_zip64) continue;
      *number = field<std::uint64_t>(contents, 0);
      contents.remove_prefix(8);
    }
  }
}

/// The members, from their headers in the central directory (4.3.12).
REQUANT_LAZY std::vector<member> read_members(const input_file& file) {
  constexpr std::size_t fixed_size = 46;
  const std::string directory = read_central_directory(file);
  std::vector<member> members;
  for (std::string_view rest = directory; !rest.empty();) {
    require(rest.starts_with(central_signature), "the archive's directory is damaged");
    const std::string_view name = slice(rest, fixed_size, field<std::uint16_t>(rest, 28));
    const std::string_view extras = slice(rest, fixed_size + name.size(), field<std::uint16_t>(rest, 30));
    const std::string_view comment =
        slice(rest, fixed_size + name.size() + extras.size(), field<std::uint16_t>(rest, 32));
    members.push_back({.name = std::string(name),
                       .header_offset = field<std::uint32_t>(rest, 42),
                       .size = field<std::uint32_t>(rest, 24),
                       .compressed_size = field<std::uint32_t>(rest, 20),
                       .checksum = field<std::uint32_t>(rest, 16),
                       .method = field<std::uint16_t>(rest, 10),
                       .is_encrypted = (field<std::uint16_t>(rest, 8) & 1) != 0});
    read_wide_fields(extras, members.back());
    rest.remove_prefix(fixed_size + name.size() + extras.size() + comment.size());
  }
  return members;
}

/// Where a member's contents start: after its local header (4.3.7).
REQUANT_LAZY std::uint64_t contents_offset(const input_file& file, const member& entry) {
  constexpr std::size_t fixed_size = 30;
  const std::string header = read_record(file, entry.header_offset, fixed_size);
  require(header.starts_with(local_signature), "the archive is damaged");
  return entry.header_offset + fixed_size + field<std::uint16_t>(header, 26) + field<std::uint16_t>(header, 28);
}

// Members are written uncompressed and always in the zip64 form, so that small and large files take the same path.

inline constexpr std::uint16_t zip64_version = 45;

/// What the local and the central header have in common, from the version needed to the length of the extra fields.
REQUANT_LAZY std::string common_fields(const member& entry, std::size_t extras_size) {
  constexpr std::uint16_t name_is_utf8 = 1 << 11;
  constexpr std::uint32_t first_of_january_1980 = 0x00210000;  // a fixed time, so that equal arrays give equal files
  require(entry.name.size() <= 0xFFFF, "a name of ", entry.name.size(), " bytes is too long for an archive");
  return fields(zip64_version, name_is_utf8, stored, first_of_january_1980, entry.checksum, see_zip64, see_zip64,
                static_cast<std::uint16_t>(entry.name.size()), static_cast<std::uint16_t>(extras_size));
}

REQUANT_LAZY std::string local_header(const member& entry) {
  const std::string extras = fields(zip64_tag, std::uint16_t{16}, entry.size, entry.size);
  return text(local_signature, common_fields(entry, extras.size()), entry.name, extras);
}

/// Everything that follows the last member's contents, which end at `offset`.
REQUANT_LAZY std::string directory_of(const std::vector<member>& members, std::uint64_t offset) {
  std::string directory;
  for (const member& entry : members) {
    const std::string extras = fields(zip64_tag, std::uint16_t{24}, entry.size, entry.size, entry.header_offset);
    const std::string no_comment_disk_or_attributes(10, '\0');
    directory += text(central_signature, fields(zip64_version), common_fields(entry, extras.size()),
                      no_comment_disk_or_attributes, fields(see_zip64), entry.name, extras);
  }
  constexpr std::uint32_t disk = 0;
  constexpr std::uint32_t disks = 1;
  constexpr std::uint64_t rest_of_end64 = 44;
  const std::uint64_t count = members.size();
  const std::uint64_t size = directory.size();
  directory += text(end64_signature,
                    fields(rest_of_end64, zip64_version, zip64_version, disk, disk, count, count, size, offset));
  directory += text(locator_signature, fields(disk, offset + size, disks));
  directory += text(end_signature, fields(disk, see_zip64, see_zip64, see_zip64, std::uint16_t{0}));
  return directory;
}

}  // namespace requant::detail::zip
