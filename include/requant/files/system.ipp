// The operating system's calls: for POSIX, and then for Windows.
#pragma once

#include <algorithm>
#include <cerrno>
#include <string>

#include <requant/files/system.hpp>

#ifndef _WIN32

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace requant::detail::os {

inline pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;

/// macOS refuses to move 2 GB at once.
inline constexpr std::size_t most_bytes_at_once = std::size_t{1} << 30;

REQUANT_LAZY int native(handle file) { return static_cast<int>(file); }
REQUANT_LAZY std::string path_of(handle file) { return "/proc/self/fd/" + std::to_string(file); }

REQUANT_API std::error_condition last_error() { return {errno, std::generic_category()}; }

REQUANT_API std::optional<file_identity> identity_of(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return file_identity(status.st_dev, status.st_ino);
}

REQUANT_API handle open_to_read(const std::filesystem::path& path) {
  return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

REQUANT_API handle create_new(const std::filesystem::path& path) {
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

REQUANT_API handle create_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const handle file = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (file == no_handle || ::access(path_of(file).c_str(), F_OK) == 0) return file;
  close(file);  // without /proc it could never be named
#endif
  return no_handle;
}

REQUANT_API bool give_name(handle file, const std::filesystem::path& path) {
  return ::linkat(AT_FDCWD, path_of(file).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

REQUANT_API bool close(handle file) { return ::close(native(file)) == 0; }

REQUANT_API std::optional<std::uint64_t> plain_size(handle file) {
  struct stat status{};
  if (::fstat(native(file), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return static_cast<std::uint64_t>(status.st_size);
}

REQUANT_API std::ptrdiff_t read_at(handle file, std::uint64_t offset, std::span<std::byte> target) {
  return ::pread(native(file), target.data(), std::min(target.size(), most_bytes_at_once), static_cast<off_t>(offset));
}

REQUANT_API std::ptrdiff_t write_at(handle file, std::uint64_t offset, std::span<const std::byte> bytes) {
  return ::pwrite(native(file), bytes.data(), std::min(bytes.size(), most_bytes_at_once), static_cast<off_t>(offset));
}

REQUANT_API bool sync(handle file) { return ::fsync(native(file)) == 0 || errno == EINVAL; }

REQUANT_API void set_permissions(handle file, std::filesystem::perms allowed) {
  ::fchmod(native(file), static_cast<mode_t>(allowed));
}

REQUANT_API std::span<const std::byte> map(handle file, std::size_t size) {
  const void* const start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, native(file), 0);
  if (start == MAP_FAILED) return {};
  return {static_cast<const std::byte*>(start), size};
}

REQUANT_API void unmap(std::span<const std::byte> bytes) {
  ::munmap(const_cast<std::byte*>(bytes.data()), bytes.size());
}

REQUANT_API std::int64_t process_id() { return ::getpid(); }
REQUANT_API void lock() { ::pthread_mutex_lock(&process_mutex); }
REQUANT_API void unlock() { ::pthread_mutex_unlock(&process_mutex); }

}  // namespace requant::detail::os

#else

// <windows.h> would define thousands of macros in the user's program. These are its own declarations, so a program may
// also include it, before this or after.
struct _BY_HANDLE_FILE_INFORMATION;
struct _OVERLAPPED;
struct _RTL_SRWLOCK;
struct _SECURITY_ATTRIBUTES;

#ifdef _WIN64
#define REQUANT_SIZE_T unsigned long long
#else
#define REQUANT_SIZE_T unsigned long
#endif

extern "C" {
__declspec(dllimport) void __stdcall AcquireSRWLockExclusive(_RTL_SRWLOCK*);
__declspec(dllimport) int __stdcall CloseHandle(void*);
__declspec(dllimport) void* __stdcall CreateFileMappingW(void*, _SECURITY_ATTRIBUTES*, unsigned long, unsigned long,
                                                         unsigned long, const wchar_t*);
__declspec(dllimport) void* __stdcall CreateFileW(const wchar_t*, unsigned long, unsigned long, _SECURITY_ATTRIBUTES*,
                                                  unsigned long, unsigned long, void*);
__declspec(dllimport) int __stdcall FlushFileBuffers(void*);
__declspec(dllimport) unsigned long __stdcall GetCurrentProcessId();
__declspec(dllimport) int __stdcall GetFileInformationByHandle(void*, _BY_HANDLE_FILE_INFORMATION*);
__declspec(dllimport) unsigned long __stdcall GetFileType(void*);
__declspec(dllimport) unsigned long __stdcall GetLastError();
__declspec(dllimport) void* __stdcall MapViewOfFile(void*, unsigned long, unsigned long, unsigned long, REQUANT_SIZE_T);
__declspec(dllimport) int __stdcall ReadFile(void*, void*, unsigned long, unsigned long*, _OVERLAPPED*);
__declspec(dllimport) void __stdcall ReleaseSRWLockExclusive(_RTL_SRWLOCK*);
__declspec(dllimport) int __stdcall UnmapViewOfFile(const void*);
__declspec(dllimport) int __stdcall WriteFile(void*, const void*, unsigned long, unsigned long*, _OVERLAPPED*);
}

#undef REQUANT_SIZE_T

namespace requant::detail::os {
namespace win32 {

inline constexpr unsigned long generic_read = 0x80000000;
inline constexpr unsigned long generic_write = 0x40000000;
inline constexpr unsigned long share_all = 7;
inline constexpr unsigned long create_new = 1;
inline constexpr unsigned long open_existing = 3;
inline constexpr unsigned long backup_semantics = 0x02000000;  ///< lets a folder be opened
inline constexpr unsigned long attribute_directory = 0x10;
inline constexpr unsigned long type_disk = 1;
inline constexpr unsigned long page_readonly = 2;
inline constexpr unsigned long map_read = 4;
inline constexpr unsigned long error_end_of_file = 38;

/// BY_HANDLE_FILE_INFORMATION.
struct file_information {
  std::uint32_t attributes;
  std::uint32_t times[6];
  std::uint32_t volume;
  std::uint32_t size_high;
  std::uint32_t size_low;
  std::uint32_t links;
  std::uint32_t index_high;
  std::uint32_t index_low;
};

/// OVERLAPPED.
struct position {
  explicit position(std::uint64_t offset)
      : low(static_cast<std::uint32_t>(offset)), high(static_cast<std::uint32_t>(offset >> 32)) {}
  _OVERLAPPED* get() { return reinterpret_cast<_OVERLAPPED*>(this); }

  std::uintptr_t internal[2] = {};
  std::uint32_t low;
  std::uint32_t high;
  void* event = nullptr;
};

/// SRWLOCK.
inline void* process_mutex = nullptr;

inline void* native(handle file) { return reinterpret_cast<void*>(file); }
inline std::uint64_t joined(std::uint64_t high, std::uint64_t low) { return high << 32 | low; }
inline unsigned long at_once(std::size_t size) {
  return static_cast<unsigned long>(std::min<std::size_t>(size, 1 << 30));
}

inline handle open(const std::filesystem::path& path, unsigned long access, unsigned long creation,
                   unsigned long flags) {
  return reinterpret_cast<handle>(::CreateFileW(path.c_str(), access, share_all, nullptr, creation, flags, nullptr));
}

inline std::optional<file_information> information_of(handle file) {
  file_information found{};
  auto* const target = reinterpret_cast<_BY_HANDLE_FILE_INFORMATION*>(&found);
  if (::GetFileType(native(file)) != type_disk || !::GetFileInformationByHandle(native(file), target))
    return std::nullopt;
  return found;
}

}  // namespace win32

REQUANT_API std::error_condition last_error() {
  return std::system_category().default_error_condition(static_cast<int>(::GetLastError()));
}

REQUANT_API std::optional<file_identity> identity_of(const std::filesystem::path& path) {
  const open_file file(win32::open(path, 0, win32::open_existing, win32::backup_semantics));
  const auto found = file.is_open() ? win32::information_of(file.get()) : std::nullopt;
  if (!found) return std::nullopt;
  return file_identity(found->volume, win32::joined(found->index_high, found->index_low));
}

REQUANT_API handle open_to_read(const std::filesystem::path& path) {
  return win32::open(path, win32::generic_read, win32::open_existing, win32::backup_semantics);
}

REQUANT_API handle create_new(const std::filesystem::path& path) {
  return win32::open(path, win32::generic_write, win32::create_new, 0);
}

REQUANT_API handle create_unnamed(const std::filesystem::path&) { return no_handle; }
REQUANT_API bool give_name(handle, const std::filesystem::path&) { return false; }
REQUANT_API bool close(handle file) { return ::CloseHandle(win32::native(file)) != 0; }

REQUANT_API std::optional<std::uint64_t> plain_size(handle file) {
  const auto found = win32::information_of(file);
  if (!found || (found->attributes & win32::attribute_directory) != 0) return std::nullopt;
  return win32::joined(found->size_high, found->size_low);
}

REQUANT_API std::ptrdiff_t read_at(handle file, std::uint64_t offset, std::span<std::byte> target) {
  win32::position start(offset);
  unsigned long count = 0;
  if (::ReadFile(win32::native(file), target.data(), win32::at_once(target.size()), &count, start.get())) return count;
  return ::GetLastError() == win32::error_end_of_file ? 0 : -1;
}

REQUANT_API std::ptrdiff_t write_at(handle file, std::uint64_t offset, std::span<const std::byte> bytes) {
  win32::position start(offset);
  unsigned long count = 0;
  if (::WriteFile(win32::native(file), bytes.data(), win32::at_once(bytes.size()), &count, start.get())) return count;
  return -1;
}

REQUANT_API bool sync(handle file) { return ::FlushFileBuffers(win32::native(file)) != 0; }
REQUANT_API void set_permissions(handle, std::filesystem::perms) {}

REQUANT_API std::span<const std::byte> map(handle file, std::size_t size) {
  void* const mapping = ::CreateFileMappingW(win32::native(file), nullptr, win32::page_readonly, 0, 0, nullptr);
  if (mapping == nullptr) return {};
  const open_file closed_on_return(reinterpret_cast<handle>(mapping));
  const void* const start = ::MapViewOfFile(mapping, win32::map_read, 0, 0, size);
  if (start == nullptr) return {};
  return {static_cast<const std::byte*>(start), size};
}

REQUANT_API void unmap(std::span<const std::byte> bytes) { ::UnmapViewOfFile(bytes.data()); }

REQUANT_API std::int64_t process_id() { return ::GetCurrentProcessId(); }
REQUANT_API void lock() { ::AcquireSRWLockExclusive(reinterpret_cast<_RTL_SRWLOCK*>(&win32::process_mutex)); }
REQUANT_API void unlock() { ::ReleaseSRWLockExclusive(reinterpret_cast<_RTL_SRWLOCK*>(&win32::process_mutex)); }

}  // namespace requant::detail::os

#endif
