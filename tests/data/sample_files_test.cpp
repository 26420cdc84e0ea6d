// Finding the files of samples in folders.
#include <doctest/doctest.h>

#include <filesystem>
#include <initializer_list>
#include <string>

#include <requant/data/sample_files.hpp>
#include <requant/files/output_file.hpp>

#include "support/temporary_folder.hpp"

namespace requant::data_tests {
namespace {

struct folder_of_files {
  test::temporary_folder folder;

  void add(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      detail::make_folder((folder / name).parent_path());
      write_file(folder / name, "");
    }
  }

  sample_listing listing(file_order order = file_order::name) const { return list_samples({folder.path()}, order); }

  /// As in "0:a.png 1:b.png", with each file's class if it has one.
  std::string listed(file_order order = file_order::name) const {
    std::string words;
    for (const sample_listing::file& file : listing(order).files) {
      words += detail::text(words.empty() ? "" : " ", file.class_index ? detail::text(*file.class_index, ":") : "",
                            file.path.filename().string());
    }
    return words;
  }
};

}  // namespace

TEST_CASE_FIXTURE(folder_of_files, "files come in the order of their names, or of the numbers in them") {
  add({"img1.png", "img02.PNG", "notes.txt", "labels.npy", ".hidden.png", "empty/readme.md"});
  CHECK(listed() == "img02.PNG img1.png");
  add({"img10.bmp"});
  CHECK(listed(file_order::number) == "img1.png img02.PNG img10.bmp");
  CHECK(listing().file_conflict.has_value());
}

TEST_CASE_FIXTURE(folder_of_files, "numbers of one width are in no doubt") {
  add({"a09.wav", "a10.wav", "b00.wav"});
  CHECK(!listing().file_conflict);
  CHECK(listing().kind == sample_kind::sound);
}

TEST_CASE_FIXTURE(folder_of_files, "class folders are numbered in order, empty ones too") {
  add({"10/c.jpg", "2/deeper/b.jpg", "2/a.jpg", "1/Thumbs.db", "__MACOSX/2/._a.jpg"});
  CHECK(listed() == "1:c.jpg 2:a.jpg 2:b.jpg");
  CHECK(listed(file_order::number) == "1:a.jpg 1:b.jpg 2:c.jpg");
  add({"loose.jpg"});
  CHECK_THROWS_WITH(listing(), doctest::Contains("both of its own and in folders"));
}

TEST_CASE_FIXTURE(folder_of_files, "no file that looks like a sample is passed over") {
  CHECK_THROWS_WITH(listing(), doctest::Contains("has no sample"));
  add({"a.png", "c.TIF"});
  CHECK_THROWS_WITH(listing(), doctest::Contains("c.TIF: looks like a sample"));
  add({"b.npy"});
  CHECK_THROWS_WITH(listing(), doctest::Contains("b.npy: arrays, pictures and sounds cannot be mixed"));
}

}  // namespace requant::data_tests
