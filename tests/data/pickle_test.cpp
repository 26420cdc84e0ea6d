#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <requant/data/data_files.hpp>
#include <requant/data/label_file.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/files/output_file.hpp>

#include "data/arrays.hpp"
#include "support/literals.hpp"
#include "support/temporary_folder.hpp"

namespace requant::data_tests {
namespace {

using namespace std::string_literals;

struct pickle_fixture {
  /// One of the files that make_fixtures.py packs.
  static std::string recorded(const std::string& name) {
    const tensor bytes = load_array("tests/data/fixtures/pickles.npz", name + "/file");
    return {reinterpret_cast<const char*>(bytes.bytes().data()), bytes.size()};
  }

  std::filesystem::path saved(std::string_view contents) const {
    write_file(folder / "a.npy", contents);
    return folder / "a.npy";
  }

  /// From the opcodes between the protocol and the end.
  tensor unpickled(const std::string& opcodes) const { return load_array(saved("\x80\x04" + opcodes + ".")); }

  test::temporary_folder folder;
};

std::string repeated(std::string_view part, int times) {
  std::string whole;
  while (times-- > 0) {
    whole += part;
  }
  return whole;
}

TEST_CASE_FIXTURE(pickle_fixture, "a dictionary of arrays reads alike in each protocol") {
  for (const char* name : {"saved", "protocol-2", "protocol-3", "protocol-4", "protocol-5", "numpy-1", "ordered"}) {
    CAPTURE(std::string(name));
    const auto file = saved(recorded(name));
    CHECK(array_names(file) == std::vector<std::string>{"x", "fortran", "big", "7", "lists", "scalar", "flags", "empty",
                                                        "wide", "words", "none"});
    CHECK(load_array(file, "x") == counting({2, 3, 4}));
    CHECK(load_array(file, "fortran") == counting({2, 3, 4}));
    CHECK(load_array(file, "big") == test::list<std::int16_t>({-2, 200}));
    CHECK(load_array(file, "7") == tensor({2, 2}, std::vector{1.0, 2.5, 3.0, 1.0}));
    CHECK(load_array(file, "lists") == counting({2, 3, 4}));
    CHECK(load_array(file, "scalar") == detail::scalar_tensor(2.5F));
    CHECK(load_array(file, "flags") == test::list<bool>({true, false}));
    CHECK(load_array(file, "empty") == tensor(dtype::uint8, {0, 3}));
    CHECK(load_array(file, "wide") == test::list<std::int64_t>({-1, 300, 70000, 1LL << 40, -(1LL << 40)}));
    CHECK_THROWS_WITH(load_array(file, "words"), doctest::Contains("a.npy: array 'words': holds strings"));
    CHECK_THROWS_WITH(load_array(file, "none"), doctest::Contains("holds None"));
    CHECK(detail::array_file(file, detail::strings::as_bytes).open(9).sample(1) == detail::bytes_of("ß語😀"));
  }
  CHECK(load_array("tests/data/fixtures/pickle.npy") == test::list<std::int64_t>({1, 2}));
}

TEST_CASE_FIXTURE(pickle_fixture, "Python 2 has strings for bytes, and gives an ordered dictionary its pairs") {
  const std::string type = "cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xFF\xFF\xFF\xFFJ\xFF\xFF\xFF\xFFK\0tb"s;
  const std::string array = "cnumpy.core.multiarray\n_reconstruct\nq\1cnumpy\nndarray\nK\0\x85U\1b\x87R"s +
                            "(K\1I2\n\x85" + type + "\x89U\2\xFE\1tb";
  CHECK(unpickled("ccollections\nOrderedDict\n]](U\1x" + array + "ea\x85R") == test::list<std::uint8_t>({254, 1}));
}

TEST_CASE_FIXTURE(pickle_fixture, "the samples of a pickled list may differ in shape, or be records") {
  graph model;
  model.add_input("x", dtype::float32, shape{1, dynamic_extent});
  data_files ragged(model, saved(recorded("ragged")));
  REQUIRE(ragged.size() == 3);
  CHECK(ragged.sample(2).at(0) == counting({1, 3}));
  CHECK(ragged.sample(0).at(0) == counting({1, 1}));
  CHECK(data_files(model, "tests/data/fixtures/ragged.npz").sample(1).at(0) == counting({1, 2}));

  model.add_input("y", dtype::int32, shape{1});
  data_files records(model, saved(recorded("records")));
  REQUIRE(records.size() == 2);
  CHECK(records.sample(1) == std::vector{counting({1, 2}), test::list<std::int32_t>({8})});
  model.values[model.inputs[1]].name = "z";
  CHECK_THROWS_WITH(data_files(model, folder / "a.npy"), doctest::Contains("has no array for input 'z', only [x, y]"));
}

TEST_CASE_FIXTURE(pickle_fixture, "labels are one array where they can be, and text only if that is asked for") {
  graph model;
  model.outputs = {model.add_value({.name = "y"})};
  const auto label = [&](const std::string& name, std::size_t samples, bool may_be_text = false) {
    return load_labels(saved(recorded(name)), model, samples, may_be_text).by_sample->sample(1);
  };
  CHECK(label("ragged", 3) == std::vector{counting({2})});
  CHECK(label("records", 2) == std::vector{detail::scalar_tensor<std::int64_t>(8)});
  CHECK(label("text", 2, true) == std::vector{detail::bytes_of("ß語😀")});
  CHECK_THROWS_WITH(label("text", 2), doctest::Contains("holds strings"));
  CHECK(load_labels(saved(recorded("numbered")), model, 3).stacked == test::list<std::int64_t>({5, 6, 7}));
  model.outputs.clear();
  CHECK(label("records", 2).size() == 2);
}

TEST_CASE_FIXTURE(pickle_fixture, "a pickle that asks for anything but data is refused by name") {
  using doctest::Contains;
  CHECK_THROWS_WITH(unpickled("cfractions\nFraction\n)R"),
                    Contains("a.npy: the pickle asks for Python's 'fractions.Fraction'"));
  CHECK_THROWS_WITH(unpickled("\x8C\5numpy\x8C\4load\x93"), Contains("'numpy.load', which is never run"));
  CHECK_THROWS_WITH(unpickled("cnumpy\nndarray\n)R"), Contains("calls 'numpy.ndarray' as NumPy never does"));
  CHECK_THROWS_WITH(unpickled("cnumpy\nndarray\n)\x81"), Contains("the opcode 129"));
  CHECK_THROWS_WITH(unpickled("cnumpy\nndarray\n\x85"), Contains("a class, a function or a type"));
  CHECK_THROWS_WITH(unpickled("\x8F"), Contains("holds a set"));
  CHECK_THROWS_WITH(unpickled("\x8A\11" + std::string(9, '\1')), Contains("more than 64 bits"));
  CHECK_THROWS_WITH(unpickled("K\1.\x80\4K\2"), Contains("bytes follow the pickle"));
}

TEST_CASE_FIXTURE(pickle_fixture, "a pickle past a limit is refused before it is followed") {
  using doctest::Contains;
  CHECK_THROWS_WITH(unpickled("]\x94h\0a"s), Contains("holds itself"));
  CHECK_THROWS_WITH(unpickled("K\1" + repeated("\x85", 100000)), Contains("nests deeper than the limit of 32"));
  CHECK_THROWS_WITH(unpickled("K\1" + repeated("q\0h\0h\0\x87"s, 30)), Contains("shared objects counted each time"));
  CHECK(unpickled("K\1" + repeated("q\0h\0h\0\x87"s, 3)).extents() == shape{3, 3, 3});
  CHECK_THROWS_WITH(unpickled("Nr\xFF\xFF\xFF\x7F"), Contains("its memo skips"));
  CHECK_THROWS_WITH(unpickled("h\5"), Contains("its memo has no object 5"));
  CHECK_THROWS_WITH(unpickled("\x8E" + std::string(8, '\xFF')), Contains("cut short"));

  const std::string many_empty_rows =
      "cnumpy.core.numeric\n_frombuffer\n(]cnumpy\ndtype\nU\2O8\x85R"
      "J\0\0\0\x40K\0\x86U\1CtR"s;
  CHECK_THROWS_WITH(unpickled(many_empty_rows), Contains("past the limit"));
  const scoped_limits little({.memory_bytes = 10000});
  CHECK_THROWS_WITH(unpickled("(" + repeated("N", 1000) + "t"), Contains("memory limit"));
}

TEST_CASE_FIXTURE(pickle_fixture, "a pickle that is cut anywhere is refused") {
  const std::string whole = recorded("protocol-5");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_THROWS_AS(detail::pickled::read(std::as_bytes(std::span(whole).first(size)), nullptr), error);
  }
}

}  // namespace
}  // namespace requant::data_tests
