// Writing a file all or nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include <requant/files/file.hpp>

namespace requant {

/// Writes a whole file. Whatever was at `path` stays whole until then, be there an error, a full disk or a kill.
REQUANT_API void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes);
REQUANT_API void write_file(const std::filesystem::path& path, std::string_view characters);

/// Refuses a path that `write_file` could not write, so that no work is wasted on it. It changes nothing there.
REQUANT_API void check_writable(const std::filesystem::path& path);

/// For a program that is told to stop: waits for a file that is being put in place, removes the library's temporary
/// files, and lets no thread finish another. Call it from a thread, not from a signal handler, and then exit.
REQUANT_API void abandon_unfinished_files();

namespace detail {

/// Held by whoever names, renames or removes a temporary file. A thread may hold several.
class naming_lock {
 public:
  naming_lock();
  naming_lock(const naming_lock&) = delete;
  naming_lock& operator=(const naming_lock&) = delete;
  ~naming_lock();
};

/// A temporary file, which `commit` puts at its path. Where the system allows, it has no name while it is written, so
/// that not even a kill leaves it behind. Errors name the file.
class output_file {
 public:
  REQUANT_API explicit output_file(const std::filesystem::path& path);
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file();

  /// The path, with its links resolved.
  const std::filesystem::path& target() const noexcept { return target_; }

  /// The offset after the last byte written.
  std::uint64_t size() const noexcept { return size_; }

  REQUANT_API void write(std::uint64_t offset, std::span<const std::byte> bytes);
  REQUANT_LAZY void append(std::span<const std::byte> bytes) { write(size_, bytes); }
  REQUANT_LAZY void append(std::string_view characters) { append(std::as_bytes(std::span(characters))); }

  /// Ends the writing. Some file systems report a full disk only now. What is to replace a file reaches the disk first.
  REQUANT_API void finish();

  REQUANT_API void commit();

 private:
  std::filesystem::path folder() const { return target_.has_parent_path() ? target_.parent_path() : "."; }

  /// Gives the file the first temporary name that is free, and creates it if it is not open yet.
  REQUANT_API void take_name();

  REQUANT_API void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  os::open_file file_;
  std::uint64_t size_ = 0;
  bool replaces_ = false;
};

REQUANT_API void make_folder(const std::filesystem::path& path);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/files/output_file.ipp>
#endif
