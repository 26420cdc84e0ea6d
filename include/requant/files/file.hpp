// Reading files: at any offset, or mapped whole. Needs POSIX.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <requant/core/error.hpp>
#include <requant/core/spelling.hpp>
#include <requant/files/protected_inputs.hpp>

namespace requant::detail {

/// The extension with its dot, in lower case.
inline std::string extension_of(const std::filesystem::path& path) {
  return spelling::lower(path.extension().string());
}

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code reported_when_opened;
  return std::filesystem::is_directory(path, reported_when_opened);
}

inline std::string last_system_error() { return std::generic_category().message(errno); }

/// Owns a file descriptor.
class descriptor {
 public:
  explicit descriptor(int number = -1) noexcept : number_(number) {}
  descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  descriptor& operator=(descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor() { close(); }

  int number() const noexcept { return number_; }
  bool is_open() const noexcept { return number_ >= 0; }

  /// False if the system reports that an earlier write was lost.
  bool close() noexcept { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

/// A regular file, read piece by piece, so that its size does not count towards the program's memory. The constructor's
/// errors name the file; those of `read` leave that to the caller, which knows what it was reading.
class input_file {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit input_file(const std::filesystem::path& path)
      : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file_.is_open() || ::fstat(file_.number(), &status) != 0) {
      fail(path.string(), ": cannot open: ", last_system_error());
    }
    require(S_ISREG(status.st_mode), path.string(),
            S_ISDIR(status.st_mode) ? ": is a folder" : ": is not a plain file");
    size_ = static_cast<std::uint64_t>(status.st_size);
    protected_inputs::add(path);
  }

  std::uint64_t size() const noexcept { return size_; }
  int number() const noexcept { return file_.number(); }

  /// Fills `target` from `offset`.
  void read(std::uint64_t offset, std::span<std::byte> target) const {
    require(offset <= size_ && target.size() <= size_ - offset, "the file is cut short");
    while (!target.empty()) {
      const auto count = ::pread(number(), target.data(), target.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail("cannot read: ", last_system_error());
      require(count > 0, "the file shrank while it was being read");
      offset += static_cast<std::uint64_t>(count);
      target = target.subspan(static_cast<std::size_t>(count));
    }
  }

 private:
  descriptor file_;
  std::uint64_t size_ = 0;
};

/// A whole file as read-only memory. Errors name the file.
class mapped_file {
 public:
  explicit mapped_file(const std::filesystem::path& path) {
    const input_file file(path);
    if (file.size() == 0) return;
    require(std::in_range<std::ptrdiff_t>(file.size()), path.string(), ": is too large to map into memory");
    const auto length = static_cast<std::size_t>(file.size());
    void* const start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (start == MAP_FAILED) fail(path.string(), ": cannot map into memory: ", last_system_error());
    bytes_ = {static_cast<std::byte*>(start), length};
  }
  mapped_file(mapped_file&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  mapped_file& operator=(mapped_file&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~mapped_file() {
    if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
  }

  std::span<const std::byte> bytes() const noexcept { return bytes_; }
  std::string_view text() const noexcept { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace requant::detail
