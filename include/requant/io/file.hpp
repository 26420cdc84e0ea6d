// Files: read at any offset, mapped whole, or written all or nothing. Needs POSIX.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail {

/// The extension with its dot, in lower case.
inline std::string extension_of(const std::filesystem::path& path) {
  return spelling::lower(path.extension().string());
}

inline bool is_folder(const std::filesystem::path& path) {
  std::error_code reported_when_opened;
  return std::filesystem::is_directory(path, reported_when_opened);
}

/// The entries of `folder` that have one of the extensions and are not hidden, in the order of their names.
inline std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder,
                                                   const std::vector<std::string>& extensions) {
  std::error_code problem;
  std::vector<std::filesystem::path> files;
  for (std::filesystem::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (!is_hidden && std::ranges::count(extensions, extension_of(entry->path())) > 0) files.push_back(entry->path());
  }
  require(!problem, folder.string(), ": cannot list the folder: ", problem.message());
  std::ranges::sort(files);
  return files;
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

/// A file written under a temporary name, which `commit` renames. Until then whatever was at the path stays whole, be
/// there an error, a full disk or a kill. Errors name the file.
class output_file {
 public:
  explicit output_file(const std::filesystem::path& path) : name_(path.string()) {
    std::error_code problem;
    target_ = std::filesystem::weakly_canonical(path, problem);  // a symbolic link stays, and its target is replaced
    require(!problem, name_, ": cannot write: ", problem.message());
    struct stat earlier{};
    replaces_ = ::stat(target_.c_str(), &earlier) == 0;
    require(!replaces_ || S_ISREG(earlier.st_mode), name_, ": cannot write: it exists and is not a plain file");

    static std::atomic<unsigned> serial = 0;
    do {
      temporary_ = target_.parent_path() / text(".requant-", ::getpid(), "-", serial++, ".part");
      file_ = descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    } while (!file_.is_open() && errno == EEXIST);
    check(file_.is_open());
    if (replaces_) ::fchmod(file_.number(), earlier.st_mode & 0777);
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  /// The offset after the last byte written.
  std::uint64_t size() const noexcept { return size_; }

  void append(std::span<const std::byte> bytes) { write(size_, bytes); }
  void append(std::string_view characters) { append(std::as_bytes(std::span(characters))); }

  void write(std::uint64_t offset, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto count = ::pwrite(file_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      check(count > 0);
      offset += static_cast<std::uint64_t>(count);
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
    size_ = std::max(size_, offset);
  }

  /// Ends the writing. Some file systems report a full disk only now. What is to replace a file reaches the disk first.
  void finish() {
    if (!file_.is_open()) return;
    check(!replaces_ || ::fsync(file_.number()) == 0 || errno == EINVAL);
    check(file_.close());
  }

  void commit() {
    finish();
    check(::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail(name_, ": cannot write: ", last_system_error());
  }

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  descriptor file_;
  std::uint64_t size_ = 0;
  bool replaces_ = false;
};

/// Writes a whole file, all or nothing.
inline void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  output_file file(path);
  file.append(bytes);
  file.commit();
}

inline void write_file(const std::filesystem::path& path, std::string_view characters) {
  write_file(path, std::as_bytes(std::span(characters)));
}

}  // namespace requant::detail
