// Which operators have a C++ form, and the files for C. tests/generated/ compiles and runs what is written.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <requant/files/file.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/cpp/rules.hpp>
#include <requant/model_files.hpp>

#include "support/nodes.hpp"
#include "support/temporary_folder.hpp"

namespace requant::formats_tests {
namespace {

struct operators_without_writer {
  std::string_view reason;
  std::vector<std::string_view> names;
};

const std::vector<operators_without_writer> without_writer{
    {"the output is the input's memory", {"BitCast", "Identity"}},
    {"the result follows from constants and shapes, so it is known when the model is written",
     {"ConstantOfShape", "DftMatrix", "EyeLike", "MelWeightMatrix", "Noise", "PixelCentres", "Range", "Shape", "Size"}},
    {"the result's shape depends on data", {"NonMaxSuppression", "NonZero", "Unique"}},
    {"it computes in floats, whatever its operands are", {"DequantizeLinear", "QuantizeLinear"}},
};

/// Whether each form that takes anything but floats has a rule.
bool has_writers(std::string_view name) {
  using kind = detail::type_pattern::kind;
  const registry& operators = builtin_operators();
  const node subject{.op = std::string(name)};
  if (detail::cpp::general_rule_for(subject, operators) != nullptr) return true;
  return std::ranges::all_of(operators.at(subject).forms, [&](const detail::operator_form& form) {
    const bool is_plain = form.input.matches == kind::plain;
    if (is_plain && is_floating(form.input.type)) return true;
    return detail::cpp::computing_rule_for(subject, !is_plain) != nullptr;
  });
}

graph doubling() {
  const auto codes = test::codes_of<qint<8>>(0.5F, -3);
  const test::argument x = test::fed(tensor(dtype::int8, {2, 3}), codes);
  return test::node_case{"Add", {}, {x, x}, {codes}}.make_graph();
}

}  // namespace

TEST_CASE("each operator with an integer form has a C++ writer, or a reason to lack one") {
  std::set<std::string_view> excused;
  for (const auto& [reason, names] : without_writer) {
    excused.insert(names.begin(), names.end());
  }
  for (const std::string_view name : builtin_operators().names()) {
    CAPTURE(name);
    CHECK(has_writers(name) != (excused.erase(name) > 0));
  }
  CHECK(excused.empty());
}

TEST_CASE("a broadcast operand is read at the position that NumPy's rule gives") {
  using detail::cpp::broadcast_position;
  CHECK(broadcast_position({2, 3, 4}, {2, 3, 4}) == "i");
  CHECK(broadcast_position({}, {2, 3, 4}) == "0");
  CHECK(broadcast_position({4}, {2, 3, 4}) == "i % 4");
  CHECK(broadcast_position({3, 1}, {2, 3, 4}) == "i / 4 % 3");
  CHECK(broadcast_position({2, 1, 4}, {2, 3, 4}) == "i % 4 + i / 12 * 4");
}

TEST_CASE("the header for C describes each port, and keeps its name as text") {
  const test::temporary_folder folder;
  graph model = doubling();
  model.values[model.inputs[0]].name = "$name */\n#error";
  save_model(model, folder / "Wake Word.h");

  const std::string header(mapped_file(folder / "Wake Word.h").text());
  for (const char* line :
       {"typedef int8_t wake_word_model_input_0_t;\n",
        "#define WAKE_WORD_MODEL_INPUT_0_NAME \"$name \\052/\\012#error\"\n",
        "#define WAKE_WORD_MODEL_OUTPUT_0_SIZE 6\n", "#define WAKE_WORD_MODEL_OUTPUT_0_SHAPE {2, 3}\n",
        "#define WAKE_WORD_MODEL_OUTPUT_0_SCALE 0.5F\n", "#define WAKE_WORD_MODEL_OUTPUT_0_ZERO_POINT (-3)\n"}) {
    CAPTURE(line);
    CHECK(header.find(line) != std::string::npos);
  }
  CHECK(std::filesystem::exists(folder / "Wake Word.cpp"));
}

TEST_CASE("the files for C replace an earlier pair, but no source file of the user's") {
  const test::temporary_folder folder;
  write_c(doubling(), folder / "model.h");
  CHECK_NOTHROW(write_c(doubling(), folder / "model.h"));

  write_file(folder / "own.h", "int own(void);\n");
  write_file(folder / "own.cpp", "int own() { return 1; }\n");
  const doctest::Contains refusal("own.cpp: cannot write: it exists, and requant did not write it");
  CHECK_THROWS_WITH_AS(check_model_writable(folder / "own.h"), refusal, error);
  CHECK_THROWS_WITH_AS(write_c(doubling(), folder / "own.h"), refusal, error);
  CHECK(std::filesystem::file_size(folder / "own.h") == 15);
  CHECK(std::filesystem::file_size(folder / "own.cpp") == 24);
}

TEST_CASE("a model that has no C++ form leaves no files for C") {
  const test::temporary_folder folder;
  const graph in_float = test::node_case{"Relu", {}, {test::fed(tensor(dtype::float32, {2}))}}.make_graph();
  CHECK_THROWS_WITH_AS(write_c(in_float, folder / "model.h"), doctest::Contains("only a quantized model"), error);
  CHECK(std::filesystem::is_empty(folder.path()));
}

}  // namespace requant::formats_tests
