// Reading files: mapped whole, or at any offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <requant/core/error.hpp>
#include <requant/files/protected_inputs.hpp>
#include <requant/files/system.hpp>

namespace requant {

/// A whole file as read-only memory. It counts among the `protected_inputs`. Errors name the file.
class mapped_file {
 public:
  REQUANT_API explicit mapped_file(const std::filesystem::path& path);
  mapped_file(mapped_file&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  mapped_file& operator=(mapped_file&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~mapped_file() {
    if (!bytes_.empty()) detail::os::unmap(bytes_);
  }

  std::span<const std::byte> bytes() const noexcept { return bytes_; }
  std::string_view text() const noexcept { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

 private:
  std::span<const std::byte> bytes_;
};

namespace detail {

/// The extension with its dot, in lower case.
REQUANT_API std::string extension_of(const std::filesystem::path& path);

/// False too if that cannot be told, which is reported when the path is opened.
REQUANT_API bool is_folder(const std::filesystem::path& path);

/// A regular file, read piece by piece, so that its size does not count towards the program's memory. The constructor's
/// errors name the file; those of `read` leave that to the caller, which knows what it was reading.
class input_file {
 public:
  REQUANT_API explicit input_file(const std::filesystem::path& path);

  std::uint64_t size() const noexcept { return size_; }
  os::handle handle() const noexcept { return file_.get(); }

  /// Fills `target` from `offset`.
  REQUANT_API void read(std::uint64_t offset, std::span<std::byte> target) const;

 private:
  os::open_file file_;
  std::uint64_t size_ = 0;
};

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/files/file.ipp>
#endif
