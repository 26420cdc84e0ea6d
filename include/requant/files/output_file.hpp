// Writing a file all or nothing. Needs POSIX.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include <requant/files/file.hpp>

namespace requant {
namespace detail {

/// The temporary files that have a name. Whoever names, renames or removes one holds the mutex.
struct unfinished_files {
  std::recursive_mutex mutex;
  std::set<std::filesystem::path> paths;

  /// It is never destroyed, since another thread may abandon the files while the program ends.
  static unfinished_files& all() {
    static auto* const files = new unfinished_files;
    return *files;
  }
};

/// A temporary file, which `commit` puts at its path. Until then whatever was there stays whole, be there an error, a
/// full disk or a kill. Where the system allows, it has no name while it is written, so that not even a kill leaves it
/// behind. Errors name the file.
class output_file {
 public:
  explicit output_file(const std::filesystem::path& path) : name_(path.string()) {
    std::error_code problem;
    target_ = std::filesystem::weakly_canonical(path, problem);  // a symbolic link stays, and its target is replaced
    require(!problem, name_, ": cannot write: ", problem.message());
    protected_inputs::check(path);
    struct stat earlier{};
    replaces_ = ::stat(target_.c_str(), &earlier) == 0;
    require(!replaces_ || S_ISREG(earlier.st_mode), name_, ": cannot write: it exists and is not a plain file");

    if (!open_unnamed()) {
      take_name([&](const char* name) {
        file_ = descriptor(::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        return file_.is_open();
      });
    }
    if (replaces_) ::fchmod(file_.number(), earlier.st_mode & 0777);
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() {
    const std::scoped_lock lock(unfinished_files::all().mutex);
    if (unfinished_files::all().paths.erase(temporary_) > 0) ::unlink(temporary_.c_str());
  }

  /// The path, with its links resolved.
  const std::filesystem::path& target() const noexcept { return target_; }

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
    protected_inputs::check(name_);  // it may have been read since
    check(!replaces_ || ::fsync(file_.number()) == 0 || errno == EINVAL);
    if (temporary_.empty()) {
      const std::string own = path_of_descriptor();
      take_name(
          [&](const char* name) { return ::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0; });
    }
    check(file_.close());
  }

  void commit() {
    finish();
    const std::scoped_lock lock(unfinished_files::all().mutex);
    check(::rename(temporary_.c_str(), target_.c_str()) == 0);
    unfinished_files::all().paths.erase(temporary_);
  }

 private:
  std::filesystem::path folder() const { return target_.has_parent_path() ? target_.parent_path() : "."; }
  std::string path_of_descriptor() const { return text("/proc/self/fd/", file_.number()); }

  bool open_unnamed() {
#ifdef O_TMPFILE
    file_ = descriptor(::open(folder().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
#endif
    return file_.is_open() && ::access(path_of_descriptor().c_str(), F_OK) == 0;
  }

  /// Calls `create` with one temporary name after another, until one is free.
  template <class Create>
  void take_name(const Create& create) {
    static std::atomic<unsigned> serial = 0;
    const std::scoped_lock lock(unfinished_files::all().mutex);
    std::filesystem::path name;
    bool is_created = false;
    do {
      name = folder() / text(".requant-", ::getpid(), "-", serial++, ".part");
      is_created = create(name.c_str());
    } while (!is_created && errno == EEXIST);
    check(is_created);
    temporary_ = name;
    unfinished_files::all().paths.insert(name);
  }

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

inline void make_folder(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  require(!failure, path.string(), ": cannot make the folder: ", failure.message());
}

/// Refuses a path that could not be written, so that no work is wasted on it.
inline void check_writable(const std::filesystem::path& path) { const output_file never_committed(path); }

}  // namespace detail

/// For a program that is told to stop: waits for a file that is being put in place, removes the library's temporary
/// files, and lets no thread finish another. Call it from a thread, not from a signal handler, and then exit.
inline void abandon_unfinished_files() {
  detail::unfinished_files& files = detail::unfinished_files::all();
  files.mutex.lock();
  for (const std::filesystem::path& path : files.paths) {
    ::unlink(path.c_str());
  }
}

}  // namespace requant
