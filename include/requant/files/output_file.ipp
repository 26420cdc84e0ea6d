// Temporary files, and putting them in place.
#pragma once

#include <algorithm>
#include <system_error>
#include <vector>

#include <requant/files/output_file.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY int& naming_locks_of_thread() noexcept {
  thread_local int count = 0;
  return count;
}

REQUANT_LAZY void lock_names() {
  if (naming_locks_of_thread()++ == 0) os::lock();
}

REQUANT_API_MEMBER naming_lock::naming_lock() { lock_names(); }

REQUANT_API_MEMBER naming_lock::~naming_lock() {
  if (--naming_locks_of_thread() == 0) os::unlock();
}

/// The temporary files that have a name. It is never destroyed, since another thread may abandon the files while the
/// program ends.
REQUANT_LAZY std::vector<std::filesystem::path>& unfinished_files() {
  static auto* const files = new std::vector<std::filesystem::path>;
  return *files;
}

REQUANT_API output_file::output_file(const std::filesystem::path& path) : path_(path) {
  std::error_code problem;
  target_ = std::filesystem::weakly_canonical(path, problem);  // a symbolic link stays, and its target is replaced
  require(!problem, path.string(), ": cannot write: ", problem.message());
  protected_inputs::check(path);
  const std::filesystem::file_status earlier = std::filesystem::status(target_, problem);
  replaces_ = exists(earlier);
  require(!replaces_ || is_regular_file(earlier), path.string(), ": cannot write: it exists and is not a plain file");

  file_ = os::open_file(os::create_unnamed(folder()));
  if (!file_.is_open()) take_name();
  if (replaces_) os::set_permissions(file_.get(), earlier.permissions() & std::filesystem::perms::all);
}

REQUANT_API_MEMBER output_file::~output_file() {
  const naming_lock lock;
  file_.close();
  std::error_code is_absent;
  if (std::erase(unfinished_files(), temporary_) > 0) std::filesystem::remove(temporary_, is_absent);
}

REQUANT_API void output_file::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const std::ptrdiff_t count = os::write_at(file_.get(), offset, bytes);
    if (count < 0 && os::last_error() == std::errc::interrupted) continue;
    check(count > 0);
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
  size_ = std::max(size_, offset);
}

REQUANT_API void output_file::finish() {
  if (!file_.is_open()) return;
  protected_inputs::check(path_);  // it may have been read since
  check(!replaces_ || os::sync(file_.get()));
  if (temporary_.empty()) take_name();
  check(file_.close());
}

REQUANT_API void output_file::commit() {
  finish();
  const naming_lock lock;
  std::error_code problem;
  std::filesystem::rename(temporary_, target_, problem);
  require(!problem, path_.string(), ": cannot write: ", problem.message());
  std::erase(unfinished_files(), temporary_);
}

REQUANT_API void output_file::take_name() {
  static unsigned serial = 0;
  const naming_lock lock;
  const auto create = [&](const std::filesystem::path& name) {
    if (file_.is_open()) return os::give_name(file_.get(), name);
    file_ = os::open_file(os::create_new(name));
    return file_.is_open();
  };
  std::filesystem::path name;
  bool is_created = false;
  do {
    name = folder() / text(".requant-", os::process_id(), "-", serial++, ".part");
    is_created = create(name);
  } while (!is_created && os::last_error() == std::errc::file_exists);
  check(is_created);
  temporary_ = name;
  unfinished_files().push_back(name);
}

REQUANT_API void output_file::check(bool succeeded) const {
  if (succeeded) return;
  const std::error_condition problem = os::last_error();
  fail(path_.string(), ": cannot write: ", problem.message());
}

REQUANT_API void make_folder(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  require(!failure, path.string(), ": cannot make the folder: ", failure.message());
}

}  // namespace detail

REQUANT_API void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes) {
  detail::output_file file(path);
  file.append(bytes);
  file.commit();
}

REQUANT_API void write_file(const std::filesystem::path& path, std::string_view characters) {
  write_file(path, std::as_bytes(std::span(characters)));
}

REQUANT_API void check_writable(const std::filesystem::path& path) { const detail::output_file never_committed(path); }

REQUANT_API void abandon_unfinished_files() {
  detail::lock_names();
  std::error_code is_absent;
  for (const std::filesystem::path& path : detail::unfinished_files()) {
    std::filesystem::remove(path, is_absent);
  }
}

}  // namespace requant
