// The layers that apply a function, test, rank, pick or move elements, and those with subgraphs. Expected values are
// worked out by hand from each layer's definition.
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "layer_case.hpp"

namespace moving_layers {

using namespace layer_cases;
using doctest::Contains;

tensor bytes(shape extents, const std::vector<std::uint8_t>& elements) { return {std::move(extents), elements}; }

/// 0, 1, 2, ...
tensor ramp(const shape& extents) {
  std::vector<double> elements(detail::element_count(extents));
  std::iota(elements.begin(), elements.end(), 0);
  return floats(extents, elements);
}

/// Runs a model that was quantized for Compass, and the IR that it is written as.
void check_written_integers(const graph& model, const std::vector<std::vector<tensor>>& inputs) {
  sample_list samples(inputs);
  const graph integers = quantize(model, samples, with_compass_layers({.arithmetic = arithmetic_kind::compass})).model;
  const test::temporary_folder folder;
  write_compass(integers, folder / "integers.txt");
  const graph again = read_compass(folder / "integers.txt");
  for (const std::vector<tensor>& sample : inputs) {
    const std::vector<tensor> expected = session(integers).run(sample);
    const std::vector<tensor> actual = session(again).run(sample);
    REQUIRE(actual.size() == expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      test::check_close(actual[i], expected[i]);
    }
  }
}

void check(const layer_case& subject) {
  subject.check();
  INFO(subject.type, " ", subject.settings);
  check_written_integers(subject.model(), {subject.bottoms});
}

/// How a tensor of a quantized layer is declared. Without `codes` it has all those of its type.
struct coding {
  float scale = 2;
  std::int64_t zp = 0;
  std::optional<code_range> codes{};
};

/// Runs a layer of a quantized file on stored numbers. `codings` lists its bottoms, then its tops.
void check_exact(const layer_case& subject, const std::vector<coding>& codings) {
  INFO(subject.type, " ", subject.settings);
  compass::document file = subject.document();
  file.is_quantized = true;
  compass::layer& last = file.main.layers.back();
  for (std::size_t i = 0; i < codings.size(); ++i) {
    compass::port& coded = i < last.bottoms.size() ? last.bottoms[i] : last.tops[i - last.bottoms.size()];
    coded.scale = codings[i].scale;
    coded.zp = codings[i].zp;
    coded.codes = codings[i].codes.value_or(coded.codes);
    if (i < last.bottoms.size()) file.main.layers[i].tops = {coded};
  }
  graph model = compass::import_document(file, builtin_operators());
  compass::leave_conversions_to_host(model);
  subject.check_results(model, 0);
}

tensor int8s(const std::vector<std::int8_t>& codes) { return test::list(codes); }
tensor int16s(const std::vector<std::int16_t>& codes) { return test::list(codes); }
tensor reals(const std::vector<double>& elements) { return floats({std::ssize(elements)}, elements); }
tensor whole(const std::vector<std::int32_t>& elements) { return test::list(elements); }

TEST_CASE("functions of one number have Compass's names and parameters") {
  const tensor x = reals({-2.5, -0.25, 1.5, 7.25});
  check({"Trunc", "", {x}, {reals({-2, 0, 1, 7})}});
  check({"Square", "", {x}, {reals({6.25, 0.0625, 2.25, 52.5625})}});
  check({"Rsqrt", "", {reals({0.25, 4})}, {reals({2, 0.5})}});
  check({"BNLL", "", {reals({0, 1.09861229})}, {reals({0.69314718, 1.38629436})}});
  check({"RELU6", "", {x}, {reals({0, 0, 1.5, 6})}});
  check({"Negative", "", {x}, {reals({2.5, 0.25, -1.5, -7.25})}});
  check({"CRELU", "", {x}, {reals({0, 0, 1.5, 7.25, 2.5, 0.25, 0, 0})}});
  check({"SHRINK", "lambd=1 bias=0.5", {x}, {reals({-2, 0, 1, 6.75})}});
  check({"HardSigmoid", "alpha=0.5 beta=0.25 clip_min=-0.5 clip_max=2", {x}, {reals({-0.5, 0.125, 1, 2})}});
  check({"Activation", "method=LeakyRelu negative_slope_value=0.5", {x}, {reals({-1.25, -0.125, 1.5, 7.25})}});
  check({"PRELU", "", {x}, {reals({-0.5, 3, 1.5, 7.25})}, {{"negative_slope", reals({0.2, -12, 3, 4})}}});
  CHECK_THROWS_WITH_AS((layer_case{"Activation", "method=COSH", {x}, {x}}.model()),
                       "layer 'subject' (Activation): 'method' is 'COSH', which is no activation function", error);
}

TEST_CASE("a short table is interpolated, rounding down, and is level after its last entry") {
  const tensor lut = int8s({0, 100, -7, 50});  // an entry for every 64 codes
  const tensor x = int8s({-127, -96, -63, 0, 127});
  check_exact({"Tanh", "", {x}, {int8s({1, 50, 98, -7, 50})}, {{"lut", lut}}}, {{}, {}});

  // A restricted range starts at entry 1, except in a few layers.
  const coding restricted{.codes = code_range{-127, 127}};
  check_exact({"Tanh", "", {x}, {int8s({1, 50, 98, -7, 50})}, {{"lut", lut}}}, {restricted, {}});
  check_exact({"Sqrt", "", {x}, {int8s({0, 48, 100, -6, 50})}, {{"lut", lut}}}, {restricted, {}});

  // A wide angle is q / 2 entries, ties to even, modulo their number.
  check_exact(
      {"Sine", "scale_value=1 shift_value=1", {int16s({-2, 1, 3, 10})}, {int8s({50, 0, -7, 100})}, {{"lut", lut}}},
      {{}, {}});
  CHECK_THROWS_WITH_AS(check_exact({"Exp", "", {x}, {x}, {{"lut", int8s({1, 2, 3})}}}, {{}, {}}), Contains("3 entries"),
                       error);
}

TEST_CASE("quantized rectifiers round as Compass does") {
  const tensor x = int8s({-9, -2, 0, 2, 120});  // steps of -8, -1, 1, 3 and 121
  const std::vector<coding> codings{{.zp = 1}, {.zp = 3}};
  const std::string by_3_halves = "scale_value=3 shift_value=1";
  check_exact({"RELU", by_3_halves, {x}, {int8s({-3, -3, -1, 1, 127})}}, codings);
  check_exact({"Abs", by_3_halves, {x}, {int8s({9, -1, -1, 1, 127})}}, codings);
  check_exact({"Negative", "", {x}, {int8s({5, -2, -4, -6, -124})}}, codings);
  check_exact({"Sign", "", {x}, {int8s({-1, -1, 1, 1, 1})}}, codings);
  check_exact({"LeakyRELU", by_3_halves + " negative_slope_value=128", {x}, {int8s({-9, -3, -1, 1, 127})}}, codings);
  check_exact({"Clip", by_3_halves + " clip_min=-640 clip_max=1408", {x}, {int8s({-5, -5, -1, 1, 3})}}, codings);
}

TEST_CASE("truth values are bytes") {
  const tensor a = reals({-1, 0, 2, 2});
  const tensor b = reals({-1, 3, 0, 2});
  check({"Logical", "method=NOT_EQUAL", {a, b}, {bytes({4}, {0, 1, 1, 0})}});
  check({"Logical", "method=GREATER_EQUAL", {a, b}, {bytes({4}, {1, 0, 1, 1})}});
  check({"Logical", "method=XOR", {a, b}, {bytes({4}, {0, 1, 1, 0})}});
  check({"Where", "", {bytes({4}, {7, 0, 1, 0}), a, b}, {reals({-1, 3, 2, 2})}});
  const double infinity = std::numeric_limits<double>::infinity();
  CHECK(layer_case{"IsInf", "detect_negative=false", {reals({infinity, -infinity, 1})}, {bytes({3}, {0, 0, 0})}}
            .run()[0] == bytes({3}, {1, 0, 0}));
  check_exact({"Logical", "method=LESS scale_value=[2,3]", {int8s({2, 2}), int8s({2, 3})}, {bytes({2}, {0, 1})}},
              {{.zp = 1}, {}});
  check_exact({"Where",
               "scale_value=[1,3] shift_value=[1,0]",
               {bytes({2}, {1, 0}), int8s({5, 5}), int8s({1, 1})},
               {int8s({1, 8})}},
              {{.scale = 1}, {}, {.zp = 2}, {.zp = 1}});
}

TEST_CASE("integers are shifted, masked and divided") {
  check({"BitShift", "direction=LEFT", {int8s({96, -3}), bytes({1}, {1})}, {int8s({-64, -6})}});
  check({"Bitwise", "method=XOR", {whole({12, -1}), whole({10, 5})}, {whole({6, -6})}});
  const std::vector operands{whole({7, -7, 7, 5}), whole({2, 2, -2, 0})};
  check({"DivMod", "", operands, {whole({3, -4, -4, 0}), whole({1, 1, -1, 0})}});
  check({"DivMod", "mode=TRUNC", operands, {whole({3, -3, -3, 0}), whole({1, -1, 1, 0})}});
}

TEST_CASE("ties are broken as each layer says") {
  const tensor x = floats({1, 4}, {3, 1, 3, 2});
  check({"ArgMinMax", "method=MAX axis=1 select_last_index=true", {x}, {ints({1, 1}, {2})}});
  check({"Hardmax", "axis=1", {x}, {floats({1, 4}, {1, 0, 0, 0})}});
  check({"TopK", "k=3 axis=1", {x}, {floats({1, 3}, {3, 3, 2}), ints({1, 3}, {2, 0, 3})}});
  check({"TopK", "k=1 axis=1 select_index=first", {x}, {floats({1, 1}, {3}), ints({1, 1}, {0})}});
  check({"Sort", "descending=false", {x}, {floats({1, 4}, {1, 2, 3, 3}), ints({1, 4}, {1, 3, 0, 2})}});
  check({"InTopK", "k=1", {floats({2, 3}, {3, 1, 3, 1, 2, 3}), whole({2, 1})}, {bytes({2}, {1, 0})}});
}

TEST_CASE("lists are padded to their declared length") {
  const tensor sparse = floats({2, 2}, {0, -1, 5, 0});
  constexpr std::int32_t end = std::numeric_limits<std::int32_t>::max();
  check({"Where", "", {sparse}, {ints({4, 2}, {0, 1, 1, 0, end, end, 0, 0})}});
  check({"Repeat", "axis=0", {reals({-1, 2, 3}), whole({2, 0, 1})}, {reals({-1, -1, 3, 0})}});
  check({"QueryRebatch",
         "",
         {floats({1, 3, 1}, {-1, 2, 3}), whole({2}), whole({1, 0})},
         {floats({1, 2, 2, 1}, {3, 0, 2, -1})}});
  check({"AccidentalHits",
         "",
         {ints({2, 2}, {4, 9, 7, 4}), whole({7, 4})},
         {whole({0, 1, 1, 0}), whole({1, 0, 1, 0}), whole({3})}});
  check({"CollapseRepeated",
         "",
         {ints({2, 4}, {1, 1, 2, 2, 5, 6, 6, 5}), whole({4, 1})},
         {ints({2, 3}, {1, 2, 0, 5, 0, 0}), whole({2, 1})}});

  const tensor scores = floats({1, 5, 2}, {1, 0, 1, 0, 0, 1, 1, 0, 1, 0});  // a, a, blank, a, a
  check({"CTCGreedyDecoder", "merge_repeated=true", {scores, whole({0})}, {ints({1, 3, 1, 1}, {0, 0, end})}});
  check({"CTCGreedyDecoder", "merge_repeated=false", {scores, whole({4})}, {ints({1, 3, 1, 1}, {0, 0, 0})}});
}

TEST_CASE("the length of a list may differ from the declared one") {
  const layer_case listing{"NonZero", "", {reals({0, -1, 5})}, {ints({1, 2}, {1, 2}), whole({2})}};
  check(listing);
  const test::temporary_folder folder;
  write_compass(listing.model(), folder / "again.txt");
  CHECK(session(read_compass(folder / "again.txt")).run(std::vector{reals({1, 2, 3})})[1] == whole({3}));
  check({"Unique",
         "sorted=false",
         {reals({2, -1, 2})},
         {reals({2, -1}), whole({0, 1}), whole({0, 1, 0}), whole({2, 1})}});
  check({"Compress", "axis=0", {reals({1, 2}), bytes({3}, {0, 1, 1})}, {reals({2})}});
  check({"ConstantOfShape", "value=2.5", {whole({1, 2})}, {floats({1, 2}, {2.5, 2.5})}});
}

TEST_CASE("a histogram counts its upper bound only if it is discrete") {
  const tensor x = ints({1, 6}, {-1, 0, 2, 3, 6, 7});
  check({"Count", "min=0 max=6 nbins=2", {x}, {ints({1, 2}, {2, 2})}});
  check({"Count", "min=0 max=6 nbins=2 discrete=false", {x}, {ints({1, 2}, {2, 1})}});
  check({"Count", "min=-1 max=1 nbins=4", {floats({1, 4}, {-0.7, 0.2, 0.4, 3})}, {ints({1, 4}, {1, 0, 2, 0})}});
}

TEST_CASE("indices outside their axis are treated as each layer says") {
  const tensor x = floats({2, 3}, {1, 2, 3, 4, 5, 6});
  check({"Gather", "axis=1 batch_dims=1", {x, ints({2, 2}, {3, -1, 1, 0})}, {floats({2, 2}, {3, 0, 5, 4})}});
  check({"GatherElements", "axis=1", {x, ints({2, 2}, {9, 0, -9, -2})}, {floats({2, 2}, {3, 1, 6, 5})}});
  check({"GatherND", "", {x, ints({1, 2}, {5, 1})}, {reals({5})}});
  check({"OneHot",
         "axis=0 depth=2 values=[-0.5,2]",
         {whole({1, -1, 2})},
         {floats({2, 3}, {-0.5, -0.5, -0.5, 2, -0.5, -0.5})}});

  const auto refuses = [](const layer_case& subject, const char* cause) {
    CHECK_THROWS_WITH_AS(subject.run(), Contains(cause), error);
  };
  const tensor pixel = ramp({1, 1, 1, 1});
  refuses({"Gather", "axis=1 batch_dims=0", {x, whole({4})}, {ramp({2, 1})}}, "the index 4 is outside an axis of 3");
  refuses({"Repeat", "", {reals({1}), whole({3})}, {ramp({2})}}, "the count 3");
  refuses({"MaxUnpool", "flatten_dim=HW", {pixel, ints({1, 1, 1, 1}, {4})}, {ramp({1, 2, 2, 1})}}, "the position 4");
}

TEST_CASE("unpooling undoes pooling, however the positions are counted") {
  const tensor x = floats({2, 1, 2, 2}, {0, 2, 1, 0, 3, 0, 0, 4});
  const tensor maxima = floats({2, 1, 1, 2}, {1, 2, 3, 4});
  const std::string window =
      " kernel_x=2 kernel_y=1 stride_x=2 stride_y=1 dilation_x=1 dilation_y=1 pad_left=0 pad_right=0 pad_top=0 "
      "pad_bottom=0";
  const std::map<std::string, std::vector<std::int32_t>> numberings{
      {"HW", {1, 0, 0, 1}}, {"HWC", {2, 1, 0, 3}}, {"NHWC", {2, 1, 4, 7}}, {"NCHW", {1, 2, 4, 7}}};
  for (const auto& [axes, numbers] : numberings) {
    const tensor positions = ints({2, 1, 1, 2}, numbers);
    const std::string flatten = "flatten_dim=" + axes;
    check({"MaxPoolingWithArgMax", flatten + window, {x}, {maxima, positions}});
    check({"UpsampleByIndex", flatten, {maxima, positions}, {x}});
  }
}

TEST_CASE("blocks move between the batch, the plane and the channels") {
  const std::string pair = "block_size_x=2 block_size_y=1 ";
  check({"DepthToSpace", pair + "mode=CRD", {ramp({1, 1, 1, 4})}, {floats({1, 1, 2, 2}, {0, 2, 1, 3})}});
  check({"SpaceToDepth",
         "block_size_x=2 block_size_y=2",
         {ramp({1, 2, 4, 1})},
         {floats({1, 1, 2, 4}, {0, 1, 4, 5, 2, 3, 6, 7})}});
  check({"BatchToDepth", "block_size=2", {ramp({2, 1, 2, 1})}, {floats({1, 1, 2, 2}, {0, 2, 1, 3})}});
  check({"BatchToSpace",
         pair + "crop_left=1 crop_right=0 crop_top=0 crop_bottom=0",
         {ramp({2, 1, 2, 1})},
         {floats({1, 1, 3, 1}, {2, 1, 3})}});
  check({"ChannelShuffle", "group=2 splits=2", {ramp({1, 6})}, {floats({1, 3}, {0, 3, 1}), floats({1, 3}, {4, 2, 5})}});
  check({"DataStride",
         "kernel_x=2 kernel_y=2 stride_x=1 stride_y=1",
         {ramp({1, 2, 3, 1})},
         {floats({1, 2, 4, 1}, {0, 1, 1, 2, 3, 4, 4, 5})}});
  check_exact({"SpaceToBatch",
               pair + "pad_left=1 pad_right=0 pad_top=0 pad_bottom=0",
               {detail::reshaped(int8s({1, 2, 3}), {1, 1, 3, 1})},
               {detail::reshaped(int8s({-9, 2, 1, 3}), {2, 1, 2, 1})}},
              {{.zp = 9}, {.zp = 9}});
}

TEST_CASE("tensors are cut, padded and reversed") {
  const tensor x = reals({1, 2, 3});
  check({"Crop", "crops=[[-2,9]]", {x}, {reals({2, 3})}});
  check({"StridedSlice", "begin=[2] end=[-4] strides=[-2]", {x}, {reals({3, 1})}});
  check({"Slice", "", {x, whole({1}), whole({3}), whole({0}), whole({1})}, {reals({2, 3}), whole({2})}});
  check({"Pad", "mode=SYMMETRIC pads=[[4,1]]", {x}, {reals({3, 3, 2, 1, 1, 2, 3, 3})}});
  check({"Pad", "mode=CONSTANT pads=[[1,0]] constant_value=-5", {x}, {reals({-5, 1, 2, 3})}});
  check({"ReverseSequence",
         "batch_axis=2 time_axis=1",
         {ramp({1, 3, 2}), whole({3, 2})},
         {floats({1, 3, 2}, {4, 3, 2, 1, 0, 5})}});
  check({"Meshgrid", "indexing=xy", {whole({1, 2}), whole({7})}, {ints({1, 2}, {1, 2}), ints({1, 2}, {7, 7})}});
  check_exact({"Pad", "mode=CONSTANT pads=[[1,0]] constant_value=30.0", {int8s({1})}, {int8s({30, 1})}},
              {{.zp = 4}, {.zp = 4}});
}

// ---- Subgraphs ----

/// A section of IR. `tops` and `bottoms` are names, and `shapes` and `types` lists, all without their brackets.
std::string section(const std::string& type, const std::string& bottoms, const std::string& tops,
                    const std::string& shapes, const std::string& types, const std::string& settings = "") {
  return detail::text("layer_id=0\nlayer_name=", type, "\nlayer_type=", type, "\nlayer_bottom=[", bottoms,
                      "]\nlayer_top=[", tops, "]\nlayer_top_shape=[", shapes, "]\nlayer_top_type=[", types, "]\n",
                      settings, "\n\n");
}

std::string input(const std::string& name, const std::string& extents = "[1,2]", const std::string& type = "float32") {
  return section("Input", "", name, extents, type);
}

std::string header(const std::string& title, int layers, const std::string& inputs, const std::string& outputs) {
  return detail::text(title, "\nlayer_number=", layers, "\ninput_tensors=[", inputs, "]\noutput_tensors=[", outputs,
                      "]\n\n");
}

graph model_of(const std::string& lines) {
  compass::constant_reader none([] { return std::span<const std::byte>(); });
  return compass::import_document(compass::parse_document(lines, none), builtin_operators());
}

/// Checks the model as it is read, as it is written back, and in integers.
void check_runs(const graph& model, const std::vector<std::vector<tensor>>& inputs,
                const std::vector<std::vector<tensor>>& outputs) {
  const test::temporary_folder folder;
  write_compass(model, folder / "again.txt");
  sample_list samples(inputs);
  const graph integers = quantize(model, samples, {.scheme = "w8a16"}).model;
  CHECK(float_nodes(integers, float_use::operands).empty());
  for (const graph& candidate : {model, read_compass(folder / "again.txt"), integers}) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      layer_case{.bottoms = inputs[i], .tops = outputs[i]}.check_results(candidate, 2e-3);
    }
  }
  check_written_integers(model, inputs);
}

std::string choice(const std::string& else_branch) {
  return header("model_name=choice", 4, "c,a,b", "y") + input("c", "[1]", "uint8") + input("a") + input("b") +
         section("If", "c,a,a,b", "y", "[1,2]", "float32",
                 "then_branch=yes\nthen_branch_inputs_num=1\nelse_branch_inputs_num=2\nelse_branch=" + else_branch) +
         header("subgraph_name=yes", 2, "a", "y") + input("a") + section("Abs", "a", "y", "[1,2]", "float32") +
         header("subgraph_name=no", 3, "a,b", "y") + input("a") + input("b") +
         section("Sub", "a,b", "y", "[1,2]", "float32");
}

TEST_CASE("each branch of an If gets its own inputs") {
  const tensor a = floats({1, 2}, {-1, 2});
  const tensor b = floats({1, 2}, {3, 1});
  check_runs(model_of(choice("no")), {{bytes({1}, {1}), a, b}, {bytes({1}, {0}), a, b}},
             {{floats({1, 2}, {1, 2})}, {floats({1, 2}, {-4, 1})}});
  CHECK_THROWS_WITH_AS(model_of(choice("yes")), Contains("'else_branch' has 1 inputs and 1 outputs, which do not fit"),
                       error);
  CHECK_THROWS_WITH_AS(model_of(choice("maybe")), Contains("there is no subgraph 'maybe'"), error);
}

TEST_CASE("a Loop carries its state, joins its slices and obeys its count and its condition") {
  const std::string operands = input("n", "[1]", "int32") + input("c", "[1]", "uint8") + input("s") + input("step") +
                               input("last", "[1]", "int32");
  const graph sums = model_of(header("model_name=sums", 6, "n,c,s,step,last", "total,all") + operands +
                              section("Loop", "n,c,s,step,last", "total,all", "[1,2],[3,2]", "float32,float32",
                                      "body=trip\ndependency_inputs_num=1\nscan_outputs_num=1") +
                              header("subgraph_name=trip", 7, "n,c,s,step,last", "more,next,s") + operands +
                              section("Logical", "n,last", "more", "[1]", "uint8", "method=LESS") +
                              section("Add", "s,step", "next", "[1,2]", "float32"));
  const auto given = [](std::int32_t trips, std::int32_t last) {
    return std::vector{whole({trips}), bytes({1}, {1}), floats({1, 2}, {1, 0}), floats({1, 2}, {1, -2}), whole({last})};
  };
  const std::vector three_trips{floats({1, 2}, {4, -6}), floats({3, 2}, {1, 0, 2, -2, 3, -4})};
  check_runs(sums, {given(3, 9), given(9, 2)}, {three_trips, three_trips});
  CHECK(session(sums).run(given(9, 1))[1] == floats({2, 2}, {1, 0, 2, -2}));
}

TEST_CASE("Switch takes the first input that is not empty in this run") {
  const graph merge =
      model_of(header("model_name=merge", 5, "a,keep,b", "y") + input("a") + input("keep", "[1]", "uint8") +
               input("b") + section("Compress", "a,keep", "kept", "[1,2]", "float32", "axis=0") +
               section("Switch", "kept,b", "y", "[1,2]", "float32"));
  const tensor a = floats({1, 2}, {1, 2});
  const tensor b = floats({1, 2}, {3, 4});
  CHECK(session(merge).run(std::vector{a, bytes({1}, {1}), b})[0] == a);
  CHECK(session(merge).run(std::vector{a, bytes({1}, {0}), b})[0] == b);
  check({"Switch", "", {ramp({0, 2}), b}, {b}});
}

}  // namespace moving_layers
