// Reading files.
#pragma once

#include <system_error>

#include <requant/core/spelling.hpp>
#include <requant/files/file.hpp>

namespace requant {
namespace detail {

REQUANT_API std::string extension_of(const std::filesystem::path& path) {
  return spelling::lower(path.extension().string());
}

REQUANT_API bool is_folder(const std::filesystem::path& path) {
  std::error_code reported_when_opened;
  return std::filesystem::is_directory(path, reported_when_opened);
}

REQUANT_API input_file::input_file(const std::filesystem::path& path) : file_(os::open_to_read(path)) {
  if (!file_.is_open()) {
    const std::error_condition problem = os::last_error();
    fail(path.string(), ": cannot open: ", problem.message());
  }
  const auto size = os::plain_size(handle());
  if (!size) fail(path.string(), is_folder(path) ? ": is a folder" : ": is not a plain file");
  size_ = *size;
  protected_inputs::add(path);
}

REQUANT_API void input_file::read(std::uint64_t offset, std::span<std::byte> target) const {
  require(offset <= size_ && target.size() <= size_ - offset, "the file is cut short");
  while (!target.empty()) {
    const std::ptrdiff_t count = os::read_at(handle(), offset, target);
    if (count < 0 && os::last_error() == std::errc::interrupted) continue;
    if (count < 0) fail("cannot read: ", os::last_error().message());
    require(count > 0, "the file shrank while it was being read");
    offset += static_cast<std::uint64_t>(count);
    target = target.subspan(static_cast<std::size_t>(count));
  }
}

}  // namespace detail

REQUANT_API mapped_file::mapped_file(const std::filesystem::path& path) {
  const detail::input_file file(path);
  if (file.size() == 0) return;
  const std::string name = path.string();
  detail::require(std::in_range<std::ptrdiff_t>(file.size()), name, ": is too large to map into memory");
  bytes_ = detail::os::map(file.handle(), static_cast<std::size_t>(file.size()));
  if (bytes_.empty()) detail::fail(name, ": cannot map into memory: ", detail::os::last_error().message());
}

}  // namespace requant
