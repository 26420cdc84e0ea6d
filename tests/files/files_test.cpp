// Reading and writing files. These run on Windows too.
#include <doctest/doctest.h>

#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <filesystem>
#include <iterator>
#include <string>

#include <requant/files/file_pair.hpp>
#include <requant/files/output_file.hpp>

#include "support/temporary_folder.hpp"

namespace requant::files_tests {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;
using test::temporary_folder;

std::string text_in(const fs::path& path) { return std::string(mapped_file(path).text()); }
std::ptrdiff_t count_in(const temporary_folder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

TEST_CASE("an output file replaces the earlier one only when it is committed") {
  const temporary_folder folder;
  write_file(folder / "out", "earlier");
  detail::output_file(folder / "out").append("abandoned");
  check_writable(folder / "out");
  check_writable(folder / "other");
  CHECK(text_in(folder / "out") == "earlier");
  CHECK(count_in(folder) == 1);

  write_file(folder / "out", "later\r\n\x1A\n");
  CHECK(text_in(folder / "out") == "later\r\n\x1A\n");
  write_file(folder / "out", "");
  CHECK(text_in(folder / "out").empty());
  CHECK(count_in(folder) == 1);
}

TEST_CASE("what cannot be read or written is refused by name") {
  const temporary_folder folder;
  CHECK_THROWS_WITH(write_file(folder / "absent/out", ""), Contains("absent/out: cannot write: No such file"));
  CHECK_THROWS_WITH(check_writable(folder.path()), Contains("it exists and is not a plain file"));
  CHECK_THROWS_WITH(text_in(folder / "absent"), Contains("absent: cannot open: No such file"));
  CHECK_THROWS_WITH(text_in(folder.path()), Contains("is a folder"));
}

TEST_CASE("a file is written and read at any offset, whatever the letters of its name") {
  const temporary_folder folder;
  const fs::path path = folder.path() / u8"größe-模型";
  detail::output_file output(path);
  output.append("abcdef");
  output.write(1, std::as_bytes(std::span("XY", 2)));
  output.append("g");
  output.commit();

  const detail::input_file input(path);
  std::string part(3, ' ');
  input.read(2, std::as_writable_bytes(std::span(part)));
  CHECK(part == "Yde");
  CHECK(input.size() == 7);
  CHECK_THROWS_WITH(input.read(5, std::as_writable_bytes(std::span(part))), "the file is cut short");
}

TEST_CASE("a temporary name that is taken is never opened") {
  const temporary_folder folder;
  write_file(folder / "taken", "earlier");
  const fs::path taken = folder / "taken";
  const detail::os::open_file file(detail::os::create_new(taken));
  const bool is_reported = detail::os::last_error() == std::errc::file_exists;
  CHECK(!file.is_open());
  CHECK(is_reported);
  CHECK(text_in(taken) == "earlier");
}

TEST_CASE("a file that was read is protected under each of its names, while the protection lives") {
  const temporary_folder folder;
  write_file(folder / "in", "input");
  write_file(folder / "other", "input");
  fs::create_hard_link(folder / "in", folder / "hard");
  fs::create_directory(folder / "inner");
  {
    const protected_inputs inputs;
    CHECK(text_in(folder / "in") == "input");
    for (const char* name : {"in", "./in", "inner/../in", "hard"}) {
      CHECK_THROWS_WITH(write_file(folder / name, "output"), Contains("which is an input"));
    }
#ifdef _WIN32
    CHECK_THROWS_WITH(write_file(folder / "IN", "output"), Contains("which is an input"));
#endif
    write_file(folder / "other", "output");
    CHECK(text_in(folder / "in") == "input");
  }
  write_file(folder / "in", "output");
  CHECK(text_in(folder / "in") == "output");
}

TEST_CASE("an earlier pair of files is put back after a failure, and outlives a kill and the write after it") {
  const temporary_folder folder;
  const auto write_pair = [&](bool fails) {
    detail::file_pair files(folder / "m.txt", folder / "m.bin");
    files.model.append("new text");
    files.constants.append("new constants");
    files.model.finish();
    for (const auto& entry : fs::directory_iterator(folder.path())) {
      if (fails && entry.path().extension() == ".part" && entry.file_size() == 8) fs::remove(entry);
    }
    files.commit();
  };
  // What a kill between the last two renames leaves.
  write_file(folder / ".m.earlier.txt", "earlier text");
  write_file(folder / ".m.earlier.bin", "earlier constants");
  write_file(folder / "m.bin", "constants without a text");
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK_THROWS_WITH(write_pair(true), Contains("m.txt: cannot write"));
    CHECK(text_in(folder / "m.txt") == "earlier text");
    CHECK(text_in(folder / "m.bin") == "earlier constants");
  }
  write_pair(false);
  CHECK(text_in(folder / "m.bin") == "new constants");
  CHECK(count_in(folder) == 2);
}

// MinGW's library makes no symbolic links, and Windows has no limit on a file's size.
#ifndef _WIN32

TEST_CASE("a symbolic link stays, and its target keeps its permissions") {
  const temporary_folder folder;
  write_file(folder / "out", "earlier");
  fs::permissions(folder / "out", fs::perms::owner_all);
  fs::create_symlink(folder / "out", folder / "link");
  write_file(folder / "link", "later");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(text_in(folder / "out") == "later");
  CHECK(fs::status(folder / "out").permissions() == fs::perms::owner_all);
}

TEST_CASE("a write that runs out of room leaves the earlier file whole") {
  const temporary_folder folder;
  write_file(folder / "out", "earlier");
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  std::string message;
  try {
    write_file(folder / "out", std::string(2000, 'x'));
  } catch (const error& refusal) {
    message = refusal.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(message.find("out: cannot write") != std::string::npos);
  CHECK(text_in(folder / "out") == "earlier");
}

#endif

}  // namespace
}  // namespace requant::files_tests
