#include <doctest/doctest.h>

#include <requant/core/crc32.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/graph/tensor_algorithms.hpp>

#include "data/arrays.hpp"
#include "support/random.hpp"
#include "support/temporary_folder.hpp"

namespace requant::data_tests {
namespace {

using doctest::Contains;

std::string contents_of(const fs::path& path) { return std::string(mapped_file(path).text()); }

TEST_CASE("the checksum is CRC-32, in one piece or two") {
  const auto digits = std::as_bytes(std::span(std::string_view("123456789")));
  CHECK(detail::crc32_of(digits) == 0xCBF43926);
  CHECK(detail::crc32_of(digits.subspan(4), detail::crc32_of(digits.first(4))) == 0xCBF43926);
}

TEST_CASE("every type, byte order, axis order and version that NumPy writes reads alike") {
  const detail::array_file file(fixtures / "layouts.npz");
  REQUIRE(file.names().size() == 25);
  for (std::size_t index = 0; index < file.names().size(); ++index) {
    CAPTURE(file.names()[index]);
    detail::array_column array = file.open(index);
    CHECK(detail::converted(array.whole(), dtype::float32) == counting({2, 3, 4}));
    CHECK(detail::converted(array.sample(1), dtype::float32) == counting({3, 4}, 12));
    CHECK(detail::converted(array.sample(0), dtype::float32) == counting({3, 4}));
  }
  CHECK(load_array(fixtures / "layouts.npz", "b-u2").type() == dtype::uint16);
  CHECK(load_array(fixtures / "oddities.npz", "flags") == detail::vector_tensor<bool>({true, false, true}));
  CHECK(load_array(fixtures / "oddities.npz", "scalar") == detail::scalar_tensor(2.5F));
}

TEST_CASE("a compressed array reads forwards and backwards") {
  detail::array_column array = detail::array_file(fixtures / "compressed.npz").open(0);
  for (const int index : {1, 0, 1, 1}) {
    CHECK(array.sample(index) == counting({3, 4}, 12.0F * static_cast<float>(index)));
  }
}

TEST_CASE("what is not an array of real numbers is refused by name") {
  const fs::path oddities = fixtures / "oddities.npz";
  CHECK_THROWS_WITH(load_array(oddities, "strings"), Contains("oddities.npz: array 'strings': holds strings"));
  CHECK_THROWS_WITH(load_array(oddities, "objects"), Contains("arrays of unequal shapes"));
  CHECK_THROWS_WITH(load_array(oddities, "complex"), Contains("complex numbers"));
  CHECK_THROWS_WITH(load_array(oddities, "records"), Contains("named fields"));
  CHECK_THROWS_WITH(load_array(oddities, "absent"), Contains("has no array 'absent', only [flags, scalar"));
}

TEST_CASE("sizes are checked against the file before anything is allocated") {
  const test::temporary_folder folder;
  write_file(folder / "a.npy", detail::format_npy_header(dtype::float64, {1LL << 62, 1LL << 62}) + "12345678");
  CHECK_THROWS_WITH(load_array(folder / "a.npy"), Contains("8 bytes cannot hold float64"));
  write_file(folder / "a.npy", contents_of(fixtures / "counting.npy") + contents_of(fixtures / "counting.npy"));
  CHECK_THROWS_WITH(load_array(folder / "a.npy"), Contains("224 bytes follow the array"));
}

TEST_CASE("a file cut anywhere is refused, and an archive with a changed byte is never misread") {
  const test::temporary_folder folder;
  save(folder / "ours.npz", {"x"}, {{counting({3, 4})}, {counting({3, 4}, 12)}});
  test::random_source random(1);
  for (const fs::path& path : {fixtures / "counting.npy", fixtures / "compressed.npz", folder / "ours.npz"}) {
    const std::string whole = contents_of(path);
    for (std::size_t position = 0; position < whole.size(); ++position) {
      write_file(folder / "broken", whole.substr(0, position));
      CHECK_THROWS_WITH_AS(load_array(folder / "broken"), Contains("broken: "), error);
      if (path.extension() != ".npz") continue;

      std::string changed = whole;
      changed[position] = static_cast<char>(changed[position] ^ random.integer(1, 255));
      write_file(folder / "broken", changed);
      try {
        const tensor read = load_array(folder / "broken");
        CHECK(read == counting({2, 3, 4}));
      } catch (const error& refusal) {
        CHECK(std::string(refusal.what()).find("broken: ") != std::string::npos);
      }
    }
  }
}

TEST_CASE("the writer's .npy is NumPy's byte for byte, and its .npz holds every array") {
  const test::temporary_folder folder;
  const tensor half = detail::converted(detail::scalar_tensor(0.5F), dtype::bfloat16);
  const std::vector<std::vector<tensor>> samples{{counting({3, 4}), half}, {counting({3, 4}, 12), half}};
  save(folder / "out.npy", {"x", "größe/0"}, samples);
  CHECK(contents_of(folder / "out.npy") == contents_of(fixtures / "counting.npy"));
  save(folder / "out.NPZ", {"x", "größe/0"}, samples);
  CHECK(array_names(folder / "out.NPZ") == std::vector<std::string>{"x", "größe/0"});
  CHECK(array_names(folder / "out.npy") == std::vector<std::string>{""});
  CHECK(load_array(folder / "out.NPZ", "x") == counting({2, 3, 4}));
  CHECK(load_array(folder / "out.NPZ", "größe/0") == tensor({2}, floats{0.5, 0.5}));

  CHECK_THROWS_WITH(save(folder / "out.npy", {"x"}, {{counting({2})}, {counting({3})}}), Contains("cannot stack 'x'"));
  CHECK_THROWS_WITH(save(folder / "out.csv", {"x"}, {{counting({2})}}), Contains(".npy or .npz"));
  CHECK(load_array(folder / "out.npy") == counting({2, 3, 4}));
}

}  // namespace
}  // namespace requant::data_tests
