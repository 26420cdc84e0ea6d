#include <doctest/doctest.h>

#include <cmath>

#include <requant/data/data_files.hpp>
#include <requant/graph/tensor_algorithms.hpp>

#include "data/arrays.hpp"
#include "support/temporary_folder.hpp"

namespace requant::data_tests {
namespace {

using doctest::Contains;

graph model_taking(const std::vector<value>& inputs) {
  graph model;
  for (const value& input : inputs) {
    model.add_input(input.name, input.type, input.extents);
  }
  return model;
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

TEST_CASE("numbers are fitted to an input's type, and must have its shape") {
  const value input{"x", dtype::int8, shape{dynamic_extent, 2}};
  CHECK(fitted_to_input(input, counting({1, 2}, 7)) == tensor({1, 2}, std::vector<std::int8_t>{7, 8}));
  CHECK_THROWS_WITH(fitted_to_input(input, counting({2})), "the shape [2] does not fit input 'x' of shape [?, 2]");
  CHECK_THROWS_WITH(fitted_to_input(input, counting({1, 2}, 127)), Contains("128 is fractional or out of range"));
}

TEST_CASE("a folder's files join in the order of their names, and may differ in length") {
  const test::temporary_folder folder;
  const graph model = model_taking({{"tokens", dtype::float32, shape{1, dynamic_extent}}});
  CHECK_THROWS_WITH(data_files(model, folder.path()), Contains("no .npy or .npz file"));
  save(folder / "b.npz", {"tokens"}, {{counting({5})}});
  save(folder / "a.npy", {"tokens"}, {{counting({3})}, {counting({3}, 10)}});
  write_file(folder / "._a.npy", "a file manager's notes");
  write_file(folder / "README", "not data");

  data_files data(model, folder.path());
  REQUIRE(data.size() == 3);
  CHECK(data.sample(2)[0] == counting({1, 5}));
  CHECK(data.sample(1)[0] == counting({1, 3}, 10));
  CHECK(data.sample(0)[0] == counting({1, 3}));
}

}  // namespace
}  // namespace requant::data_tests
