// What files need of the operating system, beyond std::filesystem. It is defined for POSIX and for Windows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>
#include <utility>

#include <requant/core/config.hpp>

namespace requant::detail::os {

/// A file descriptor, or a HANDLE.
using handle = std::intptr_t;
inline constexpr handle no_handle = -1;

/// The device, and the file's number on it: the same by every path and link.
using file_identity = std::pair<std::uint64_t, std::uint64_t>;

/// Why the last of these functions failed on this thread. They fail by returning false, -1, `no_handle` or nothing.
REQUANT_API std::error_condition last_error();

REQUANT_API std::optional<file_identity> identity_of(const std::filesystem::path& path);

/// It does not wait for the writer of a named pipe.
REQUANT_API handle open_to_read(const std::filesystem::path& path);

/// Fails if the name is taken.
REQUANT_API handle create_new(const std::filesystem::path& path);

/// A file that vanishes when it is closed, unless `give_name` is called first. Only Linux has them.
REQUANT_API handle create_unnamed(const std::filesystem::path& folder);
REQUANT_API bool give_name(handle file, const std::filesystem::path& path);

/// Fails if an earlier write was lost.
REQUANT_API bool close(handle file);

/// Nothing for a folder, a pipe or a device.
REQUANT_API std::optional<std::uint64_t> plain_size(handle file);

/// These return how many bytes they moved, which may be fewer than all.
REQUANT_API std::ptrdiff_t read_at(handle file, std::uint64_t offset, std::span<std::byte> target);
REQUANT_API std::ptrdiff_t write_at(handle file, std::uint64_t offset, std::span<const std::byte> bytes);

/// Waits until what was written is on the disk.
REQUANT_API bool sync(handle file);

/// Does nothing on Windows, where a new file takes the permissions of its folder.
REQUANT_API void set_permissions(handle file, std::filesystem::perms allowed);

/// The first `size` bytes as read-only memory, which outlives the handle.
REQUANT_API std::span<const std::byte> map(handle file, std::size_t size);
REQUANT_API void unmap(std::span<const std::byte> bytes);

REQUANT_API std::int64_t process_id();

/// One mutex for the process, which is not recursive. Some compilers for Windows have no <mutex>.
REQUANT_API void lock();
REQUANT_API void unlock();

/// Owns a handle.
class open_file {
 public:
  explicit open_file(handle file = no_handle) noexcept : file_(file) {}
  open_file(open_file&& other) noexcept : file_(std::exchange(other.file_, no_handle)) {}
  open_file& operator=(open_file&& other) noexcept {
    std::swap(file_, other.file_);
    return *this;
  }
  ~open_file() { close(); }

  handle get() const noexcept { return file_; }
  bool is_open() const noexcept { return file_ != no_handle; }
  REQUANT_LAZY bool close() noexcept { return !is_open() || os::close(std::exchange(file_, no_handle)); }

 private:
  handle file_;
};

}  // namespace requant::detail::os

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/files/system.ipp>
#endif
