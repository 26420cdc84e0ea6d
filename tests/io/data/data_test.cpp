#include <doctest/doctest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <iterator>
#include <numeric>
#include <string>
#include <vector>

#include <requant/data/data_files.hpp>
#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>

#include "support/random.hpp"
#include "support/temporary_folder.hpp"

namespace requant::io_data_tests {
namespace {

namespace fs = std::filesystem;
using doctest::Contains;
using floats = std::vector<float>;

const fs::path fixtures = "tests/io/data/fixtures";

tensor counting(const shape& extents, float first = 0) {
  tensor numbers(dtype::float32, extents);
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), first);
  return numbers;
}

std::string contents_of(const fs::path& path) { return std::string(detail::mapped_file(path).text()); }

void save(const fs::path& path, const std::vector<std::string>& names,
          const std::vector<std::vector<tensor>>& samples) {
  array_writer writer(path, names, samples.size());
  for (const auto& sample : samples) {
    writer.append(sample);
  }
  writer.commit();
}

graph model_taking(const std::vector<value>& inputs) {
  graph model;
  for (const value& input : inputs) {
    model.add_input(input.name, input.type, input.extents);
  }
  return model;
}

TEST_CASE("the checksum is CRC-32, in one piece or two") {
  const auto digits = std::as_bytes(std::span(std::string_view("123456789")));
  CHECK(detail::crc32_of(digits) == 0xCBF43926);
  CHECK(detail::crc32_of(digits.subspan(4), detail::crc32_of(digits.first(4))) == 0xCBF43926);
}

TEST_CASE("an output file replaces the earlier one only when it is committed") {
  const test::temporary_folder folder;
  detail::write_file(folder / "out", "earlier");
  detail::output_file(folder / "out").append("abandoned");
  CHECK(contents_of(folder / "out") == "earlier");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);

  fs::create_symlink(folder / "out", folder / "link");
  detail::write_file(folder / "link", "later");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(contents_of(folder / "out") == "later");
  CHECK_THROWS_WITH(detail::write_file(folder / "absent/out", ""), Contains("absent/out: cannot write"));
  CHECK_THROWS_WITH(detail::mapped_file(folder.path()), Contains("is a folder"));
}

TEST_CASE("a write that runs out of room leaves the earlier file whole") {
  const test::temporary_folder folder;
  detail::write_file(folder / "out", "earlier");
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  std::string message;
  try {
    detail::write_file(folder / "out", std::string(2000, 'x'));
  } catch (const error& refusal) {
    message = refusal.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);
  CHECK(message.find("out: cannot write") != std::string::npos);
  CHECK(contents_of(folder / "out") == "earlier");
}

TEST_CASE("every type, byte order, axis order and version that NumPy writes reads alike") {
  const detail::array_file file(fixtures / "layouts.npz");
  REQUIRE(file.names().size() == 25);
  for (std::size_t index = 0; index < file.names().size(); ++index) {
    CAPTURE(file.names()[index]);
    detail::stored_array array = file.open(index);
    CHECK(detail::converted(array.whole(), dtype::float32) == counting({2, 3, 4}));
    CHECK(detail::converted(array.sample(1), dtype::float32) == counting({3, 4}, 12));
    CHECK(detail::converted(array.sample(0), dtype::float32) == counting({3, 4}));
  }
  CHECK(load_array(fixtures / "layouts.npz", "b-u2").type() == dtype::uint16);
  CHECK(load_array(fixtures / "oddities.npz", "flags") == detail::vector_tensor<bool>({true, false, true}));
  CHECK(load_array(fixtures / "oddities.npz", "scalar") == detail::scalar_tensor(2.5F));
}

TEST_CASE("a compressed array reads forwards and backwards") {
  detail::stored_array array = detail::array_file(fixtures / "compressed.npz").open(0);
  for (const int index : {1, 0, 1, 1}) {
    CHECK(array.sample(index) == counting({3, 4}, 12.0F * static_cast<float>(index)));
  }
}

TEST_CASE("what is not an array of real numbers is refused by name") {
  const fs::path oddities = fixtures / "oddities.npz";
  CHECK_THROWS_WITH(load_array(oddities, "strings"), Contains("oddities.npz: array 'strings': holds strings"));
  CHECK_THROWS_WITH(load_array(oddities, "objects"), Contains("pickled"));
  CHECK_THROWS_WITH(load_array(oddities, "complex"), Contains("complex numbers"));
  CHECK_THROWS_WITH(load_array(oddities, "records"), Contains("named fields"));
  CHECK_THROWS_WITH(load_array(oddities, "absent"), Contains("has no array 'absent', only [flags, scalar"));
  CHECK_THROWS_WITH(load_array(fixtures / "pickle.npy"), Contains("pickle.npy: is a Python pickle"));
}

TEST_CASE("sizes are checked against the file before anything is allocated") {
  const test::temporary_folder folder;
  detail::write_file(folder / "a.npy", detail::format_npy_header(dtype::float64, {1LL << 62, 1LL << 62}) + "12345678");
  CHECK_THROWS_WITH(load_array(folder / "a.npy"), Contains("8 bytes cannot hold float64"));
  detail::write_file(folder / "a.npy", contents_of(fixtures / "counting.npy") + contents_of(fixtures / "counting.npy"));
  CHECK_THROWS_WITH(load_array(folder / "a.npy"), Contains("224 bytes follow the array"));
}

TEST_CASE("a file cut anywhere is refused, and an archive with a changed byte is never misread") {
  const test::temporary_folder folder;
  save(folder / "ours.npz", {"x"}, {{counting({3, 4})}, {counting({3, 4}, 12)}});
  test::random_source random(1);
  for (const fs::path& path : {fixtures / "counting.npy", fixtures / "compressed.npz", folder / "ours.npz"}) {
    const std::string whole = contents_of(path);
    for (std::size_t position = 0; position < whole.size(); ++position) {
      detail::write_file(folder / "broken", whole.substr(0, position));
      CHECK_THROWS_WITH_AS(load_array(folder / "broken"), Contains("broken: "), error);
      if (path.extension() != ".npz") continue;

      std::string changed = whole;
      changed[position] = static_cast<char>(changed[position] ^ random.integer(1, 255));
      detail::write_file(folder / "broken", changed);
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
  CHECK(load_array(folder / "out.NPZ", "x") == counting({2, 3, 4}));
  CHECK(load_array(folder / "out.NPZ", "größe/0") == tensor({2}, floats{0.5, 0.5}));

  CHECK_THROWS_WITH(save(folder / "out.npy", {"x"}, {{counting({2})}, {counting({3})}}), Contains("cannot stack 'x'"));
  CHECK_THROWS_WITH(save(folder / "out.csv", {"x"}, {{counting({2})}}), Contains(".npy or .npz"));
  CHECK(load_array(folder / "out.npy") == counting({2, 3, 4}));
}

TEST_CASE("the rank decides whether samples have the input's first axis") {
  const auto second_sample = [](std::optional<shape> extents) {
    return data_files(model_taking({{"image", dtype::float32, std::move(extents)}}), fixtures / "counting.npy")
        .sample(1)[0];
  };
  CHECK(second_sample(shape{3, 4}) == counting({3, 4}, 12));
  CHECK(second_sample(std::nullopt) == counting({3, 4}, 12));
  CHECK(second_sample(shape{1, 3, 4}) == counting({1, 3, 4}, 12));
  CHECK(second_sample(shape{dynamic_extent, 3, dynamic_extent}) == counting({1, 3, 4}, 12));
  CHECK_THROWS_WITH(second_sample(shape{2, 3, 4}), Contains("counting.npy: the shape [2, 3, 4]"));
  CHECK_THROWS_WITH(second_sample(shape{12}), Contains("input 'image' of shape [12]"));
  CHECK_THROWS_WITH(second_sample(shape{dynamic_extent, 4, 3}), Contains("[?, 4, 3]; the model wants channels first"));
}

TEST_CASE("arrays are matched by name, and an optional input may be absent") {
  const test::temporary_folder folder;
  const graph model = model_taking({{"state", dtype::int8, shape{dynamic_extent, 2}}, {"x", dtype::float32, shape{2}}});
  save(folder / "both.npz", {"x", "extra", "state"}, {{counting({2}), counting({5}), counting({2}, 7)}});
  CHECK(data_files(model, folder / "both.npz").sample(0) ==
        std::vector{tensor({1, 2}, std::vector<std::int8_t>{7, 8}), counting({2})});

  save(folder / "lone.npz", {"arr_0"}, {{counting({2})}});
  CHECK(data_files(model, {folder / "lone.npz"}, {"state"}).sample(0) ==
        std::vector{tensor(dtype::int8, {1, 2}), counting({2})});
  CHECK_THROWS_WITH(data_files(model, folder / "lone.npz"), Contains("no array for input 'state', only [arr_0]"));
  CHECK_THROWS_WITH(data_files(model, fixtures / "counting.npy"), Contains("several inputs"));
}

TEST_CASE("an integer input refuses values that it cannot hold") {
  const test::temporary_folder folder;
  const auto number = [](float real) { return std::vector{detail::vector_tensor(floats{real})}; };
  save(folder / "ids.npy", {"ids"}, {number(255), number(2.5), number(256), number(-1), number(std::nanf(""))});
  data_files data(model_taking({{"ids", dtype::uint8, shape{1}}}), folder / "ids.npy");
  CHECK(data.sample(0)[0] == detail::vector_tensor<std::uint8_t>({255}));
  CHECK_THROWS_WITH(data.sample(1), Contains("ids.npy: sample 1 for input 'ids': the value 2.5 is fractional"));
  for (const std::size_t index : {2, 3, 4}) {
    CHECK_THROWS_WITH(data.sample(index), Contains("out of range for uint8"));
  }
}

TEST_CASE("a folder's files join in the order of their names, and may differ in length") {
  const test::temporary_folder folder;
  const graph model = model_taking({{"tokens", dtype::float32, shape{1, dynamic_extent}}});
  CHECK_THROWS_WITH(data_files(model, folder.path()), Contains("no .npy or .npz file"));
  save(folder / "b.npz", {"tokens"}, {{counting({5})}});
  save(folder / "a.npy", {"tokens"}, {{counting({3})}, {counting({3}, 10)}});
  detail::write_file(folder / "._a.npy", "a file manager's notes");
  detail::write_file(folder / "README", "not data");

  data_files data(model, folder.path());
  REQUIRE(data.size() == 3);
  CHECK(data.sample(2)[0] == counting({1, 5}));
  CHECK(data.sample(1)[0] == counting({1, 3}, 10));
  CHECK(data.sample(0)[0] == counting({1, 3}));
}

}  // namespace
}  // namespace requant::io_data_tests
