#include <doctest/doctest.h>

#include <cmath>
#include <filesystem>

#include <requant/files/output_file.hpp>
#include <requant/passes/optimize.hpp>

#include "formats/onnx/models.hpp"
#include "support/lowered_limits.hpp"
#include "support/random.hpp"

namespace requant::test::formats_onnx_tests {

using detail::scalar_tensor;
using detail::vector_tensor;
using doctest::Contains;
using namespace std::string_view_literals;

namespace {

message<tensor_field> header(std::int64_t data_type, const shape& extents) {
  return message<tensor_field>()
      .add(tensor_field::name, "w")
      .add(tensor_field::data_type, data_type)
      .add(tensor_field::dims, extents);
}

/// What the reader makes of one initializer.
tensor decoded(const message<tensor_field>& initializer, const temporary_folder& folder = {}) {
  return session(onnx_model().add(initializer).output("w").read(folder)).run({}).front();
}

message<tensor_field> external(std::string_view location, std::string_view offset = "4") {
  const auto entry = [](std::string_view key, std::string_view setting) {
    return message<entry_field>().add(entry_field::key, key).add(entry_field::value, setting);
  };
  return header(2, {2})
      .add(tensor_field::data_location, std::int64_t{1})
      .add(tensor_field::external_data, entry("location", location))
      .add(tensor_field::external_data, entry("offset", offset));
}

message<node_field> call(std::string_view function, const std::string& input, const std::string& output,
                         const attribute_map& attributes = {}) {
  return encode_node("", function, {input}, {output}, attributes).add(node_field::domain, "local");
}

/// A function from x to y.
message<function_field> function_of(std::string_view name, const std::vector<message<node_field>>& nodes) {
  message<function_field> result;
  result.add(function_field::name, name).add(function_field::domain, "local").add(function_field::node, nodes);
  return result.add(function_field::input, "x").add(function_field::output, "y");
}

onnx_model from_x_to_y(std::int64_t opset = 21, const std::optional<shape>& extents = std::nullopt) {
  return onnx_model{opset}.input("x", extents).output("y");
}

}  // namespace

TEST_CASE("tensors are read from typed lists as well as from raw data") {
  using field = tensor_field;
  CHECK(decoded(header(1, {2}).add(field::float_data, std::vector{1.5F, -2.0F})) == reals({2}, {1.5F, -2}));
  CHECK(decoded(header(1, {1}).add(field::float_data, "\x00\x00\xC0\x3F"sv)) == reals({1}, {1.5F}));
  CHECK(decoded(header(3, {2}).add(field::int32_data, shape{-128, 5})) == vector_tensor<std::int8_t>({-128, 5}));
  CHECK(decoded(header(7, {2}).add(field::int64_data, "\x01\xAC\x02"sv)) == vector_tensor(shape{1, 300}));
  CHECK(decoded(header(12, {}).add(field::uint64_data, shape{4000000000})) == scalar_tensor(4000000000U));
  CHECK(decoded(header(10, {1}).add(field::int32_data, shape{0xC100})) == reals({1}, {-2.5F}));
  CHECK(decoded(header(9, {2}).add(field::raw_data, "\x00\x07"sv)) == vector_tensor<bool>({false, true}));
}

TEST_CASE("narrow types are widened") {
  const auto raw = [](std::int64_t type, std::int64_t count, std::string_view bytes) {
    return decoded(header(type, {count}).add(tensor_field::raw_data, bytes));
  };
  CHECK(raw(22, 3, "\x87\x0F"sv) == vector_tensor<std::int8_t>({7, -8, -1}));
  CHECK(raw(21, 2, "\x87"sv) == vector_tensor<std::uint8_t>({7, 8}));
  CHECK(raw(26, 4, "\xE4"sv) == vector_tensor<std::int8_t>({0, 1, -2, -1}));
  CHECK(raw(16, 1, "\xC0\x3F"sv) == reals({1}, {1.5F}));
  CHECK(raw(17, 2, "\x7E\x01"sv) == reals({2}, {448, 0x1p-9F}));
  CHECK(raw(18, 2, "\x7F\x01"sv) == reals({2}, {240, 0x1p-10F}));
  CHECK(raw(20, 1, "\xFF"sv) == reals({1}, {-57344}));
  CHECK(raw(23, 2, "\x97"sv) == reals({2}, {6, -0.5F}));
  CHECK(raw(24, 1, "\x80"sv) == reals({1}, {2}));
  CHECK(raw(27, 2, "\x1F\x0A"sv) == reals({2}, {7.5F, -1}));
}

TEST_CASE("a sparse initializer is filled out") {
  message<sparse_tensor_field> sparse;
  sparse.add(sparse_tensor_field::values, encode_tensor("w", reals({2}, {5, 6})))
      .add(sparse_tensor_field::dims, shape{2, 2});
  sparse.add(sparse_tensor_field::indices, encode_tensor("", tensor({2, 2}, shape{0, 1, 1, 0})));
  onnx_model model;
  model.output("w").contents.add(graph_field::sparse_initializer, sparse);
  CHECK(model.run() == reals({2, 2}, {0, 5, 6, 0}));
}

TEST_CASE("a tensor that its data does not back is refused by name") {
  CHECK_THROWS_WITH(decoded(header(1, {1 << 30}).add(tensor_field::raw_data, "abcd")),
                    Contains("tensor 'w': it has 4 bytes"));
  CHECK_THROWS_WITH(decoded(header(1, {1 << 30, 1 << 30})), Contains("past the limit"));
  CHECK_THROWS_WITH(decoded(header(1, {-1})), Contains("negative"));
  CHECK_THROWS_WITH(decoded(header(8, {0})), Contains("strings are not supported"));
}

TEST_CASE("external data is read from the model's folder and from nowhere else") {
  const temporary_folder folder;
  const temporary_folder elsewhere;
  write_file(folder / "weights", "skipAB");
  write_file(elsewhere / "private", "skipAB");
  std::filesystem::create_symlink(elsewhere / "private", folder / "link");

  CHECK(decoded(external("weights"), folder) == vector_tensor<std::uint8_t>({'A', 'B'}));
  CHECK_THROWS_WITH(decoded(external("weights", "5"), folder), Contains("past the end of weights"));
  CHECK_THROWS_WITH(decoded(external("weights", "-1"), folder), Contains("is no number"));
  CHECK_THROWS_WITH(decoded(external("absent"), folder), Contains("absent: cannot open"));
  const std::filesystem::path absolute = elsewhere / "private";
  for (const std::string& location :
       {absolute.string(), absolute.lexically_relative(folder.path()).string(), std::string("link")}) {
    CHECK_THROWS_WITH(decoded(external(location), folder), Contains("outside the model's folder"));
  }
  std::filesystem::create_directory_symlink(elsewhere.path(), folder / "door");
  CHECK_THROWS_WITH(decoded(external("door/private"), folder), Contains("outside the model's folder"));
  CHECK_THROWS_WITH(decoded(external("absent/../link"), folder), Contains("cannot open"));
  CHECK_THROWS_WITH(decoded(external(std::string("link\0", 5)), folder), Contains("null character"));
}

TEST_CASE("a model and its data may be links into the blobs of a cache, which the model still cannot name") {
  namespace fs = std::filesystem;
  const temporary_folder cache;
  for (const char* folder : {"blobs/ab", "blobs/cd", "net/blobs", "net/snapshots/main"}) {
    fs::create_directories(cache / folder);
  }
  const fs::path snapshot = cache / "net/snapshots/main";
  for (const char* file : {"blobs/cd/cd02", "net/blobs/own-data", "token"}) {
    write_file(cache / file, "skipAB");
  }
  fs::create_symlink("../../blobs/ab/ab01", cache / "net/blobs/shared-model");
  fs::create_symlink("../../blobs/cd/cd02", cache / "net/blobs/shared-data");
  fs::create_symlink("../../token", cache / "net/blobs/astray");
  for (const char* name : {"own-model", "shared-model", "own-data", "shared-data", "astray"}) {
    fs::create_symlink(fs::path("../../blobs") / name, snapshot / name);
  }
  const auto read_from = [&](const char* model, const std::string& location) {
    const std::string bytes = onnx_model().add(external(location)).output("w", dtype::uint8).bytes();
    write_file(cache / "blobs/ab/ab01", bytes);
    write_file(cache / "net/blobs/own-model", bytes);
    return session(read_onnx(snapshot / model)).run({}).front();
  };
  for (const char* model : {"own-model", "shared-model"}) {
    CHECK(read_from(model, "own-data") == vector_tensor<std::uint8_t>({'A', 'B'}));
    CHECK(read_from(model, "shared-data") == vector_tensor<std::uint8_t>({'A', 'B'}));
    for (const char* location : {"../../blobs/own-data", "../../../blobs/cd/cd02", "../../../token", "astray"}) {
      CHECK_THROWS_WITH(read_from(model, location), Contains("outside the model's folder"));
    }
  }
}

TEST_CASE("a cut file is refused, and a damaged one is read or refused") {
  const temporary_folder folder;
  const std::string whole = from_x_to_y(9, shape{1, 1, 2, 2})
                                .constant("w", reals({1, 1, 1, 1}, {2}))
                                .node("Conv", {"x", "w"}, {"c"}, {{"kernel_shape", shape{1, 1}}})
                                .node("Upsample", {"c", "w"}, {"u"})
                                .node("Split", {"u"}, {"y", "z"}, {{"split", shape{1, 1}}})
                                .bytes();
  const auto read = [&](std::string_view bytes) {
    write_file(folder / "bad.onnx", bytes);
    read_onnx(folder / "bad.onnx");
  };
  for (std::size_t length = 0; length < whole.size(); ++length) {
    CHECK_THROWS_WITH_AS(read(whole.substr(0, length)), Contains("bad.onnx"), error);
  }
  random_source random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string damaged = whole;
    damaged[random.next() % damaged.size()] = static_cast<char>(random.next());
    try {
      read(damaged);
    } catch (const error& refusal) {
      CHECK(refusal.what() == Contains("bad.onnx"));
    }
  }
}

TEST_CASE("nodes may come in any order and without names") {
  const graph model =
      from_x_to_y().node("Neg", {"a"}, {"y"}).node("Relu", {"x"}, {"a"}).node("Exp", {"x"}, {"unused"}).read();
  CHECK(ops_of(model) == "Relu Neg");
  CHECK(model.nodes[0].name == "a");
  CHECK(model.values[model.outputs[0]].name == "y");
}

TEST_CASE("an initializer that is also listed as an input is a constant, and a symbolic axis stays open") {
  const graph model = from_x_to_y(8, shape{dynamic_extent, 1})
                          .input("w", shape{1})
                          .constant("w", reals({1}, {2}))
                          .node("Mul", {"x", "w"}, {"y"})
                          .read();
  REQUIRE(model.inputs.size() == 1);
  CHECK(model.values[model.inputs[0]].extents == shape{dynamic_extent, 1});
}

TEST_CASE("a broken graph is refused with the place named") {
  CHECK_THROWS_WITH(from_x_to_y().node("Neg", {"a"}, {"y"}).node("Relu", {"y"}, {"a"}).read(),
                    Contains("node 'y' is part of a cycle"));
  CHECK_THROWS_WITH(from_x_to_y().node("Neg", {"nowhere"}, {"y"}).read(),
                    Contains("(Neg): nothing computes 'nowhere'"));
  CHECK_THROWS_WITH(from_x_to_y().node("Neg", {"x"}, {"y"}).node("Abs", {"x"}, {"y"}).read(),
                    Contains("already written"));
  CHECK_THROWS_WITH(from_x_to_y().node("Neg", {"x"}, {"z"}).read(), Contains("output 'y': nothing computes"));
  CHECK_THROWS_WITH(from_x_to_y(6).node("Add", {"x", "x"}, {"y"}, {{"axis", std::int64_t{1}}}).read(),
                    Contains("attribute 'axis' is not supported"));
}

TEST_CASE("one message lists every missing operator") {
  auto model = from_x_to_y().node("Warp", {"x"}, {"a"}).node("Warp", {"a"}, {"b"}).add(call("Relu", "b", "y"));
  CHECK_THROWS_WITH(model.read(), Contains("unsupported operators: Warp (node 'a'), local.Relu (node 'y')"));
}

TEST_CASE("a float16 model keeps its types at the edges and computes in float32") {
  const auto half = [](float number) { return detail::converted(reals({1}, {number}), dtype::float16); };
  onnx_model model;
  model.input("x", shape{1}, dtype::float16).constant("w", half(1024)).output("y", dtype::float16);
  model.node("Mul", {"x", "w"}, {"past_the_largest_half"}).node("Div", {"past_the_largest_half", "w"}, {"y"});
  CHECK(model.run({half(100)}) == half(100));
}

TEST_CASE("functions are inlined, with their attributes and defaults") {
  const auto alpha = start_attribute("alpha", attribute_type::real).add(attribute_field::ref_attr_name, "slope");
  auto model = from_x_to_y().add(call("Leak", "x", "a", {{"slope", 0.5F}})).add(call("Leak", "a", "y"));
  model.functions = {function_of("Leak", {encode_node("", "LeakyRelu", {"x"}, {"y"}).add(node_field::attribute, alpha)})
                         .add(function_field::attribute_proto, encode_attribute("slope", 0.25F))};
  CHECK(model.run({reals({2}, {-8, 3})}) == reals({2}, {-1, 3}));
}

TEST_CASE("what inlining copies counts towards the memory limit") {
  auto model = from_x_to_y().add(call("F0", "x", "y"));
  model.functions = {function_of("F8", {encode_node(std::string(10'000, 'n'), "Neg", {"x"}, {"y"})})};
  for (int level = 0; level < 8; ++level) {
    const std::string next = detail::text("F", level + 1);
    model.functions.push_back(function_of(detail::text("F", level), {call(next, "x", "a"), call(next, "a", "y")}));
  }
  CHECK(model.read().nodes.size() == 256);
  const lowered_limits limits({.memory_bytes = 1 << 20});
  CHECK_THROWS_WITH(model.read(), Contains("the graph would take more than the memory limit"));
}

TEST_CASE("a Clip without an input is refused") {
  CHECK_THROWS_WITH(from_x_to_y().node("Clip", {}, {"y"}).read(), Contains("input 0 is missing"));
}

TEST_CASE("runaway functions and subgraphs are refused") {
  auto model = from_x_to_y().add(call("F0", "x", "y"));
  model.functions = {function_of("F0", {call("F0", "x", "y")})};
  CHECK_THROWS_WITH(model.read(), Contains("functions call themselves"));

  model.functions = {function_of("F30", {encode_node("", "Neg", {"x"}, {"y"})})};
  for (int level = 0; level < 30; ++level) {
    const std::string next = detail::text("F", level + 1);
    model.functions.push_back(function_of(detail::text("F", level), {call(next, "x", "a"), call(next, "a", "y")}));
  }
  CHECK_THROWS_WITH(model.read(), Contains("past the limit of 1048576 nodes"));

  onnx_model nested;
  for (int level = 0; level < 40; ++level) {
    const auto branch = encode_attribute("then_branch", nested.contents);
    nested = from_x_to_y().add(encode_node("", "If", {"x"}, {"y"}).add(node_field::attribute, branch));
  }
  CHECK_THROWS_WITH(nested.read(), Contains("nest deeper"));
}

TEST_CASE("old opsets keep their meaning") {
  const tensor x = reals({1, 2, 2}, {1, 2, 3, 4});
  const auto run = [&](std::int64_t opset, std::string_view op, const attribute_map& attributes) {
    return from_x_to_y(opset).node(op, {"x"}, {"y"}, attributes).run({x});
  };
  CHECK(run(9, "Slice", {{"starts", shape{1}}, {"ends", shape{2}}, {"axes", shape{2}}}) == reals({1, 2, 1}, {2, 4}));
  CHECK(run(9, "Pad", {{"pads", shape{0, 0, 1, 0, 0, 0}}, {"value", 9.0F}}) == reals({1, 2, 3}, {9, 1, 2, 9, 3, 4}));
  CHECK(run(9, "Clip", {{"max", 2.0F}}) == reals({1, 2, 2}, {1, 2, 2, 2}));
  CHECK(run(11, "Squeeze", {{"axes", shape{0}}}).extents() == shape{2, 2});
  CHECK(run(7, "Upsample", {{"scales", std::vector<float>{1, 1, 1.5F}}}) == reals({1, 2, 3}, {1, 1, 2, 3, 3, 4}));

  // Over all four numbers, then over each pair.
  const double e = std::exp(1.0);
  CHECK(run(11, "Softmax", {}).values<float>()[0] == doctest::Approx(1 / (1 + e + e * e + e * e * e)));
  CHECK(run(13, "Softmax", {}).values<float>()[0] == doctest::Approx(1 / (1 + e)));
}

TEST_CASE("channels are found at any rank, whether or not the file declares it") {
  for (const std::optional<shape>& declared : {std::optional<shape>(), std::optional(shape{1, 2, 2})}) {
    auto model = from_x_to_y(15, declared).constant("scale", reals({2}, {2, 6})).constant("bias", reals({2}, {0, 100}));
    model.constant("mean", reals({2}, {0, 3})).constant("variance", reals({2}, {0, 3}));
    model.node("BatchNormalization", {"x", "scale", "bias", "mean", "variance"}, {"n"}, {{"epsilon", 1.0F}});
    model.node("GlobalMaxPool", {"n"}, {"y"});
    CHECK(model.run({reals({1, 2, 2}, {1, 2, 3, 4})}) == reals({1, 2, 1}, {4, 103}));
  }
}

TEST_CASE("optimize spells plainly what the importer could not") {
  auto model = from_x_to_y(12, shape{8})
                   .constant("shape", vector_tensor(shape{2, 2, 2}))
                   .constant("like", tensor(dtype::float64, {}));
  model.node("Reshape", {"x", "shape"}, {"a"}).node("Softmax", {"a"}, {"b"}, {{"axis", std::int64_t{2}}});
  graph read = model.node("GlobalMaxPool", {"b"}, {"c"}).node("CastLike", {"c", "like"}, {"y"}).read();
  const std::vector x{reals({8}, {1, 2, 4, 3, 0, 5, 7, 7})};
  const std::vector<tensor> expected = session(read).run(x);
  optimize(read);
  CHECK(ops_of(read) == "Reshape Softmax Transpose GlobalMaxPool Cast Transpose");
  CHECK(session(read).run(x) == expected);
}

TEST_CASE("Clip takes bounds that only a run can tell") {
  auto model = from_x_to_y().input("top", shape{}).node("Clip", {"x", "", "top"}, {"y"});
  CHECK(model.run({reals({2}, {1, 5}), scalar_tensor(3.0F)}) == reals({2}, {1, 3}));
}

}  // namespace requant::test::formats_onnx_tests
