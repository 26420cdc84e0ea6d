// Compass IR: its text, its files, and the integer arithmetic of its core layers, worked out by hand.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/analysis/summary.hpp>
#include <requant/compass/ir.hpp>
#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/origins.hpp>
#include <requant/compass/ir/parse.hpp>
#include <requant/compass/layers.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "support/literals.hpp"
#include "support/nodes.hpp"
#include "support/temporary_folder.hpp"

namespace core_layers {

using namespace requant;
using detail::text;
using doctest::Contains;
using test::floats;
namespace compass = detail::compass;

std::string replaced(std::string words, std::string_view from, std::string_view to) {
  for (std::size_t at = words.find(from); at != std::string::npos; at = words.find(from, at + to.size())) {
    words.replace(at, from.size(), to);
  }
  return words;
}

/// The two files of a model, built a layer at a time. Keys are given with spaces between them.
struct files {
  std::string lines = "model_name=test\n\n";
  std::vector<std::byte> constants;
  int layers = 0;

  /// The keys of a new constant.
  std::string constant(const std::string& key, const tensor& contents) {
    const std::size_t offset = constants.size();
    constants.insert(constants.end(), contents.bytes().begin(), contents.bytes().end());
    return text(" ", key, "_type=", contents.type(), " ", key, "_offset=", offset, " ", key,
                "_size=", contents.bytes().size(), " ", key, "_shape=", compass::spell(contents.extents()));
  }

  /// The layer and its one top are both called `name`.
  files& add(const std::string& type, const std::string& name, const std::string& bottoms, const shape& extents,
             const std::string& keys) {
    const std::string all =
        text("layer_id=", layers++, " layer_name=", name, " layer_type=", type, " layer_bottom=[", bottoms,
             "] layer_top=[", name, "] layer_top_shape=[", compass::spell(extents), "] ", keys);
    lines += replaced(all, " ", "\n") + "\n\n";
    return *this;
  }

  compass::document parse() const {
    compass::constant_reader binary([&] { return std::span<const std::byte>(constants); });
    return compass::parse_document(lines, binary);
  }

  graph read() const { return compass::import_document(parse(), builtin_operators()); }

  files with(std::string_view from, std::string_view to) const { return {replaced(lines, from, to), constants}; }
};

const std::string real_top = "layer_top_type=[float32] ";
const std::string input_codes = "layer_top_type=[int8] layer_top_scale=[10.0] layer_top_zp=[2] ";
const std::string output_codes = "layer_top_type=[int8] layer_top_scale=[7.0] layer_top_zp=[1] ";

tensor bytes(shape extents, const std::vector<std::int8_t>& elements) { return {std::move(extents), elements}; }

shape raw_result(graph model, const tensor& x) {
  strip_conversions(model);
  return detail::to_vector<std::int64_t>(session(std::move(model)).run(std::vector{x}).front());
}

graph written_and_read(const graph& model) {
  const test::temporary_folder folder;
  write_compass(model, folder / "model.txt");
  return read_compass(folder / "model.txt");
}

/// The codes that a quantized model gives. It must be integer-only, and give the same after a trip through each format.
shape codes_of(const files& source, const tensor& x) {
  const graph model = source.read();
  CHECK(float_nodes(model).empty());
  shape result = raw_result(model, x);
  CHECK(raw_result(from_rq(to_rq(model)), x) == result);
  CHECK(raw_result(written_and_read(model), x) == result);
  return result;
}

/// One layer of `type` on codes with the zero point 2.
shape through(const std::string& type, const tensor& x, const shape& extents, const std::string& keys,
              const std::string& bottoms = "x") {
  return codes_of(files{}.add("Input", "x", "", x.extents(), input_codes).add(type, "y", bottoms, extents, keys), x);
}

/// y = relu([[1, 2], [-1, 1]] x + [0.5, -6])
files float_dense() {
  files model;
  const std::string weights = model.constant("weights", floats({2, 2}, {1, 2, -1, 1}));
  const std::string biases = model.constant("biases", floats({2}, {0.5F, -6}));
  return model.add("Input", "x", "", {1, 2}, real_top + "layer_top_range=[[-1.5,4]]")
      .add("FullyConnected", "y", "x", {1, 2}, real_top + "num_output=2" + weights + biases + " with_activation=RELU");
}

tensor float_result(const graph& model, const tensor& x) { return session(model).run(std::vector{x}).front(); }

// ---- Text ----

TEST_CASE("Compass IR reads the same however it was saved") {
  const files clean = float_dense();
  const files marked{"\xEF\xBB\xBF" + clean.lines, clean.constants};
  const files shouted{detail::spelling::upper(clean.lines), clean.constants};
  const files whispered{detail::spelling::lower(clean.lines), clean.constants};
  for (const files& saved : {clean, marked, shouted, whispered, clean.with("\n", "\r\n"), clean.with("\n", "\r"),
                             clean.with("\n", " \t\n"), clean.with("\n\n", "\n\n\n\n"), clean.with("=", " = "),
                             clean.with(",", ", "), clean.with("RELU", "RELU\xC2\xA0")}) {
    CHECK(float_result(saved.read(), floats({1, 2}, {3, -1})) == floats({1, 2}, {1.5F, 0}));
  }
}

TEST_CASE("Compass IR that cannot be read for certain is refused with the place and the cause") {
  const files clean = float_dense();
  const auto refuses = [&](std::string_view from, std::string_view to, const char* message) {
    CHECK_THROWS_WITH_AS(clean.with(from, to).read(), Contains(message), error);
  };
  refuses("\nwith_activation", "\n\nwith_activation", "'layer_id' is missing");
  refuses("\n\nlayer_id=1", "\nlayer_id=1", "a blank line must come between layers");
  refuses("with_activation", "#with_activation", "is not a key");
  refuses("num_output=2", "num_output 2", "line 19: expected key=value");
  refuses("model_name", "\xFF\xFEmodel_name", "UTF-16");
  refuses("=RELU", "=GELU", "layer 'y' (FullyConnected): 'with_activation' is 'GELU'");
  refuses("biases_offset=16", "biases_offset=17", "constant 'biases': its 8 bytes at offset 17 lie outside");
  refuses("biases_offset=16", "biases_offset=-1", "lie outside");
  refuses("biases_size=8", "biases_size=4", "its size is 4 bytes");
  refuses("weights_shape=[2,2]", "weights_shape=[4000000000,4000000000]", "past the limit");
  refuses("weights_shape=[2,2]", "weights_shape=[2,2", "is not closed");
  refuses("layer_bottom=[x]", "layer_bottom=[z]", "reads 'z', which no layer writes");
  refuses("layer_bottom=[x]", "layer_bottom=[y]", "is part of a cycle");
  refuses("[y]\nlayer_top_shape=[[1,2]]", "[y]\nlayer_top_shape=[[1,3]]", "'y' is declared as [1, 3]");
  refuses("model_name=test", "model_name=test\ncompat_quantized_model=true", "'compat_quantized_model'");
}

/// A layer that reads one input, perhaps twice, and what is wrong with it.
struct bad_layer {
  const char* type;
  shape input;
  shape output;
  std::string keys;
  const char* complaint;
  const char* bottoms = "x";

  void check(const std::string& input_keys, const std::string& output_keys) const {
    files model;
    model.add("Input", "x", "", input, input_keys).add(type, "y", bottoms, output, output_keys + keys);
    INFO(keys);
    CHECK_THROWS_WITH_AS(model.read(), Contains(text("layer 'y' (", type, "): ", complaint).c_str()), error);
  }
};

const std::string least_integer = "-9223372036854775808";
const std::string unpadded =
    " stride_y=1 stride_x=1 pad_top=0 pad_bottom=0 pad_left=0 pad_right=0 dilation_x=1 dilation_y=";
constexpr std::int64_t vast = std::int64_t{1} << 31;

TEST_CASE("a float layer whose numbers would overflow or fill the memory is refused by name") {
  const std::vector<bad_layer> cases{
      {"Abs", {1}, {-1}, "axis=0", "'layer_top_shape': a shape has the negative extent -1"},
      {"Abs", {1}, {1}, "layer_top=[] layer_top_shape=[] layer_top_type=[]", "'layer_top' names no output"},
      {"Pad", {2}, {1}, "mode=SYMMETRIC pads=[[9223372036854775807,0]]", "'pads' does not lead to the declared shape"},
      {"Pad", {1}, {vast}, "mode=SYMMETRIC pads=[[0,2147483647]]", "a table of shape [2147483648] would take more"},
      {"DataStride", {1, vast, 1, 1}, {1, vast, 1, 1}, "kernel_y=1 stride_y=1", "a table of shape [2147483648]"},
      {"SpaceToDepth", {1, 0, 0, vast}, {1}, "block_size_y=16777216 block_size_x=16777216", "the shape [16777216, "},
      {"GlobalPool",
       {1, vast, 1, 1},
       {1, vast, 1, 1},
       "method=MAX kernel_y=1 kernel_x=1" + unpadded + "1073741824",
       "attribute 'kernel' cannot hold 2147483648"},
      {"MatMulInteger", {1, 1}, {1, 1}, "a_zero_point=" + least_integer, "'a_zero_point' cannot be -9", "x,x"},
      {"LRN", {1, 1, 1, 1}, {1, 1, 1, 1}, "size=0", "'size' cannot be 0"},
      {"FakeQuantWithMinMaxVars", {1}, {1}, "num_bits=200", "'num_bits' cannot be 200"},
      {"Softmax", {1}, {1}, "axis=nan", "'axis': 'nan' is not a number"},
      {"Mod", {1}, {1}, "fmod=true", "input 1 is missing"},
  };
  for (const bad_layer& each : cases) {
    each.check(real_top, real_top);
  }
}

TEST_CASE("so is a quantized layer") {
  const shape pixel{1, 1, 1, 1};
  const shape image{1, 65536, 32768, 1};
  const std::vector<bad_layer> cases{
      {"Abs", {1}, {1}, "layer_top_zp=[2147483647]", "'layer_top_zp' cannot be 2147483647"},
      {"Abs", {1}, {1}, "layer_top_scale=[0]", "'layer_top_scale' cannot be 0"},
      {"Abs", {1}, {1}, "layer_top_range=[[5,5]]", "'layer_top_range' holds only the code 5"},
      {"Abs", {1}, {1}, "scale_value=1 shift_value=200", "the multiplier 1 / 2^200 is out of range"},
      {"LeakyRELU",
       {1},
       {1},
       "negative_slope_value=1 negative_slope_shift=200",
       "'negative_slope_shift' cannot be 200"},
      {"LayerNorm",
       {1},
       {1},
       "norm_scale_value=1 norm_shift_value=0 var_shift_value=-1",
       "'var_shift_value' cannot be"},
      {"Reduce", {2}, {1}, "method=PROD axis=[0] shift_value=" + least_integer, "'shift_value' cannot be -9"},
      {"Resize", pixel, image, "method=BILINEAR mode=HALF_PIXEL interp_shift_value=13",
       "a table of shape [65536, 32768]"},
      {"Resize", pixel, {1, 1, vast / 2, 1}, "method=BICUBIC mode=HALF_PIXEL", "a table of shape [1073741824, 4]"},
      {"Pooling", image, image, "method=AVG kernel_y=1 kernel_x=1" + unpadded + "1", "a table of shape [65536, 32768]"},
  };
  for (const bad_layer& each : cases) {
    each.check(input_codes, output_codes);
  }
}

TEST_CASE("one message lists all the unsupported layers") {
  files model;
  model.add("Input", "x", "", {2, 2}, input_codes).add("RgbToYuv", "a", "x,x", {2, 2}, output_codes);
  model.add("Telepathy", "b", "a", {2, 2}, output_codes);
  CHECK_THROWS_WITH(model.read(), "unsupported operators: Telepathy (node 'b'), quantized RgbToYuv (node 'a')");
}

TEST_CASE("layers may come in any order") {
  files model;
  model.add("Mul", "y", "s,x", {1}, real_top)
      .add("Add", "s", "x,x", {1}, real_top)
      .add("Input", "x", "", {1}, real_top);
  CHECK(float_result(model.read(), floats({1}, {3})) == floats({1}, {18}));
}

TEST_CASE("a subgraph that contains itself is refused") {
  files model;
  const std::string choice = real_top + "then_branch=b else_branch=b then_branch_inputs_num=1 else_branch_inputs_num=1";
  model.add("Input", "x", "", {1}, real_top).add("If", "y", "x,x,x", {1}, choice);
  model.lines += "subgraph_name=b\nlayer_number=2\ninput_tensors=[x]\n\n";
  model.add("Input", "x", "", {1}, real_top).add("If", "y", "x,x,x", {1}, choice);
  CHECK_THROWS_WITH_AS(model.read(), Contains("subgraph 'b' contains itself"), error);
  CHECK_THROWS_WITH_AS(model.with("layer_number=2", "layer_number=3").read(), Contains("'layer_number' is 3"), error);
}

TEST_CASE("a document tells the ranges that it states, and the layer behind each node") {
  const compass::document source = float_dense().parse();
  CHECK(compass::given_ranges(source).at("x") == real_range{-1.5F, 4});
  CHECK(compass::layer_index(source).find("y/Reshape#2")->id == 1);
  CHECK(compass::layer_index(source).find("z") == nullptr);
}

// ---- Integer layers ----

/// Its sums for the codes [3, -1] are [5, -10], and its multiplier of 3 / 4 is not the one that its scales imply.
files integer_dense(const std::string& keys, const std::string& top = output_codes) {
  files model;
  std::string constants = model.constant("weights", bytes({2, 2}, {1, 2, -1, 1}));
  constants += model.constant("biases", test::list<std::int32_t>({4, -6}));
  constants += model.constant("negative_slope", test::list<std::int16_t>({0, 2048}));
  return model.add("Input", "x", "", {1, 2}, input_codes)
      .add("FullyConnected", "y", "x", {1, 2}, top + keys + " scale_value=3 shift_value=2" + constants);
}

TEST_CASE("a weighted layer uses its stored multiplier, after its fused activation") {
  const auto result = [](const std::string& activation) {
    return codes_of(integer_dense("with_activation=" + activation), bytes({1, 2}, {3, -1}));
  };
  CHECK(result("NONE") == shape{3, -9});  // 3.75 and -7.5
  CHECK(result("RELU") == shape{3, -1});
  CHECK(result("LEAKYRELU negative_slope_value=64") == shape{3, -3});  // -2.5 becomes -2, then -1.5 does
  CHECK(result("PRELU negative_slope_shift=12") == shape{3, -5});
  CHECK(result("CLIP clip_min=-600 clip_max=640") == shape{1, -3});
}

TEST_CASE("weights must fit their type, and have a positive scale") {
  files dense = integer_dense("with_activation=NONE").with("weights_type=int8", "weights_type=aligned_int4");
  CHECK(raw_result(dense.read(), bytes({1, 2}, {3, -1})) == shape{3, -9});
  dense.constants.front() = std::byte{8};
  CHECK_THROWS_WITH_AS(dense.read(), Contains("'weights' holds numbers that are not aligned_int4"), error);
  CHECK_THROWS_WITH_AS(integer_dense("weights_scale=0", real_top).read(), Contains("must be positive"), error);
}

TEST_CASE("an output of 32 bits drops the fraction") {
  CHECK(codes_of(integer_dense("with_activation=NONE", "layer_top_type=[int32] "), bytes({1, 2}, {3, -1})) ==
        shape{3, -7});
}

TEST_CASE("a quantized model takes and gives floats") {
  const graph model = integer_dense("with_activation=NONE").read();
  test::check_close(float_result(model, floats({1, 2}, {0.5F, 0.1F})), floats({1, 2}, {4.0F / 7, -8.0F / 7}));
}

TEST_CASE("a convolution pads with the zero point, which its bias holds too") {
  files model;
  std::string keys = model.constant("weights", bytes({1, 1, 2, 1}, {1, 3}));
  keys += model.constant("biases", test::list<std::int32_t>({8}));
  keys += " kernel_y=1 kernel_x=2 stride_y=1 stride_x=1 dilation_y=1 dilation_x=1 pad_top=0 pad_bottom=0 pad_left=1";
  model.add("Input", "x", "", {1, 1, 2, 1}, input_codes);
  model.add("Convolution", "y", "x", {1, 1, 2, 1},
            output_codes + "pad_right=0 group=1 scale_value=1 shift_value=0" + keys);
  const tensor x = bytes({1, 1, 2, 1}, {3, -1});
  CHECK(codes_of(model, x) == shape{-2 + 9 + 8 - 1, 3 - 3 + 8 - 1});
  CHECK(codes_of(model.with("=Convolution", "=ConvTranspose"), x) == shape{15 + 1 - 1, 3 - 1});
}

TEST_CASE("Eltwise weighs each operand, and Concat rescales each") {
  const tensor x = bytes({2}, {3, -1});  // 5 and 1 steps
  const auto result = [&](const std::string& method, const std::string& multipliers) {
    return through("Eltwise", x, {2}, output_codes + "shift_value=3 method=" + method + " scale_value=" + multipliers,
                   "x,x");
  };
  CHECK(result("ADD", "[5,2,3]") == shape{15, 2});
  CHECK(result("SUB", "[5,2,3]") == shape{-4, -2});
  CHECK(result("MAX", "[5,2,3]") == shape{8, 1});
  CHECK(result("MUL", "5") == shape{15, 0});
  CHECK(through("Concat", x, {4}, output_codes + "axis=0 scale_value=[1,3] shift_value=[1,0]", "x,x") ==
        shape{1, -1, 14, 2});
}

TEST_CASE("MatMul rescales the products of centred codes") {
  const std::string keys = output_codes + "trans_a=true trans_b=false scale_value=1 shift_value=1";
  CHECK(through("MatMul", bytes({1, 2}, {3, -1}), {2, 2}, keys, "x,x") == shape{11, 1, 1, -1});  // 25, 5, 5 and 1
}

TEST_CASE("average pooling divides by a multiplier of 8 bits") {
  const std::string window = "method=AVG kernel_x=3 stride_x=3 dilation_x=1 pad_left=0 pad_right=0";
  const tensor x = bytes({1, 4, 1}, {98, 98, 99, 28});
  // 301 * 171 / 512 = 100.53. The last window hangs over the end.
  CHECK(through("Pooling", x, {1, 2, 1}, input_codes + window) == shape{99, 8});
  CHECK(through("Pooling", x, {1, 2, 1}, input_codes + window + " count_include_pad=false") == shape{99, 28});
}

TEST_CASE("Reduce rounds its mean to even, and halves a product that leaves 16 bits") {
  const std::string keys = output_codes + "axis=[0] scale_value=1 ";
  CHECK(through("Reduce", bytes({4}, {1, 2, 4, 7}), {1}, keys + "method=VARIANCE shift_value=0") == shape{22 - 1});
  CHECK(through("Reduce", bytes({3}, {98, 98, 98}), {1}, keys + "method=PROD shift_value=14") == shape{61 - 1});
}

TEST_CASE("Softmax has a table, or works in powers of two") {
  const std::string top = "layer_top_type=[uint8] layer_top_scale=[255.0] axis=0 ";
  const std::string powers = "adjust_q=1 pow2_out_q=29 input_scale_value=1 input_shift_value=0";
  CHECK(through("Softmax", bytes({3}, {5, 4, 2}), {3}, top + powers) == shape{128, 64, 16});

  std::vector<std::uint32_t> entries(256);
  entries[254] = 100;
  entries[255] = 300;
  files model;
  const std::string table = model.constant("lut", test::list(entries));
  model.add("Input", "x", "", {3}, input_codes)
      .add("Softmax", "y", "x", {3}, top + "scale_value=200 shift_value=0" + table);
  CHECK(codes_of(model, bytes({3}, {5, 4, -9})) == shape{150, 50, 0});
}

TEST_CASE("LayerNorm multiplies by an inverse root from a table") {
  const std::string keys =
      "epsilon=1e-05 var_shift_value=0 norm_scale_value=1 norm_shift_value=0 scale_value=1 shift_value=0";
  // 2^15 / sqrt(128) = 2896, and 8 * 2896 / 256 = 90.5
  CHECK(through("LayerNorm", bytes({1, 4}, {-5, 3, 3, 11}), {1, 4}, output_codes + keys) == shape{-91, -1, -1, 89});
}

TEST_CASE("bilinear resizing rounds raw codes to even") {
  const std::string keys = input_codes + "method=BILINEAR mode=HALF_PIXEL interp_shift_value=13";
  CHECK(through("Resize", bytes({1, 1, 2, 1}, {0, 10}), {1, 1, 4, 1}, keys) == shape{0, 2, 8, 10});
}

TEST_CASE("float layers run among integer ones") {
  files model;
  model.add("Input", "x", "", {2}, input_codes).add("DeQuantize", "real", "x", {2}, real_top + "unquantifiable=true");
  model.add("Mul", "square", "real,real", {2}, real_top + "unquantifiable=true");
  model.add("Quantize", "y", "square", {2}, output_codes + "unquantifiable=true");
  const tensor x = bytes({2}, {18, -12});  // 2 and -1
  CHECK(raw_result(model.read(), x) == shape{27, 6});
  CHECK(raw_result(written_and_read(model.read()), x) == shape{27, 6});
}

TEST_CASE("RoundingShift sends ties to even, and BitLength leaves the sign out") {
  const auto numbers = test::fed(test::longs({6}, {5, 7, -5, -6, INT64_MIN, 255}));
  const auto shifts = test::stored(test::longs({6}, {1, 1, 1, -2, 63, 64}));
  CHECK(test::run_node("RoundingShift", {}, {numbers, shifts}) == test::longs({6}, {2, 4, -2, -24, -1, 0}));
  CHECK(test::run_node("BitLength", {}, {numbers}) == test::longs({6}, {3, 3, 3, 3, 63, 8}));
}

// ---- Writing ----

tensor noise(const shape& extents, std::uint32_t seed) {
  tensor numbers(dtype::float32, extents);
  for (float& number : numbers.values<float>()) {
    seed = seed * 1'664'525 + 1'013'904'223;
    number = static_cast<float>(seed >> 8) * 0x1p-23F - 1;
  }
  return numbers;
}

/// A node of each kind that is written here, with names that the syntax cannot hold.
graph assorted_network() {
  graph model;
  const auto weights = [&](const shape& extents) {
    return model.add_constant("weights", noise(extents, static_cast<std::uint32_t>(model.values.size())));
  };
  const value_id x = model.add_input("the [x], = 1", dtype::float32, shape{dynamic_extent, 6, 6, 4});
  const attribute_map clamped{{"auto_pad", "SAME_UPPER"}, {"strides", shape{2, 2}}, {"min", -1.0F}, {"max", 2.0F}};
  const value_id small = model.add_node("007", "Conv", {x, weights({4, 3, 3, 4}), weights({4})}, clamped);
  const attribute_map doubling{{"strides", shape{2, 2}}, {"group", 2}};
  const value_id spread = model.add_node("true", "ConvTranspose", {small, weights({4, 2, 2, 2})}, doubling);
  const value_id sizes = model.add_constant("sizes", test::longs({2}, {6, 6}));
  const attribute_map linear{{"mode", "linear"}, {"axes", shape{1, 2}}};
  const value_id resized = model.add_node("int8", "Resize", {small, no_value, no_value, sizes}, linear);
  const value_id sum = model.add_node("sum", "Add", {spread, x}, {{"min", 0.0F}});
  const value_id joined = model.add_node("joined", "Concat", {sum, resized}, {{"axis", -1}});
  const attribute_map window{{"kernel_shape", shape{3, 3}}, {"strides", shape{2, 2}}, {"ceil_mode", 1}};
  const value_id pooled = model.add_node("pooled", "AveragePool", {joined}, window);
  const value_id normal = model.add_node("normal", "LayerNormalization", {pooled, weights({8}), weights({8})});
  const value_id scores = model.add_node("scores", "Linear", {normal, weights({5, 8})});
  model.outputs = {model.add_node("y", "Softmax", {scores})};
  return model;
}

struct noise_samples final : data_source {
  std::string name() const override { return "noise"; }
  std::size_t size() const override { return 16; }
  std::vector<tensor> sample(std::size_t index) override {
    return {noise({1, 6, 6, 4}, static_cast<std::uint32_t>(index))};
  }
};

TEST_CASE("a float model is written with safe names, and computes the same") {
  const graph model = assorted_network();
  const graph again = written_and_read(model);
  CHECK(again.values[again.inputs[0]].name == "the__x_____1");
  for (const char* name : {"_007", "_true", "_int8"}) {
    CHECK(std::ranges::count(again.nodes, name, &node::name) == 1);
  }
  test::check_close(float_result(again, noise({1, 6, 6, 4}, 99)), float_result(model, noise({1, 6, 6, 4}, 99)));
}

TEST_CASE("a model that is quantized for Compass is written with the same integers") {
  noise_samples samples;
  for (const char* scheme : {"w8a8", "w4a8", "w8a16"}) {
    const quantize_result result = quantize(
        assorted_network(), samples, with_compass_layers({.scheme = scheme, .arithmetic = arithmetic_kind::compass}));
    CHECK(float_nodes(result.model).empty());
    CHECK(result.sqnr_db > (scheme[1] == '4' ? 12 : 25));
    graph raw = result.model;
    strip_conversions(raw);
    const tensor x = detail::quantize_tensor(noise({1, 6, 6, 4}, 99), *raw.values[raw.inputs[0]].quantized);
    CHECK(raw_result(written_and_read(result.model), x) == raw_result(result.model, x));
  }
}

TEST_CASE("what Compass would compute otherwise is refused, and the earlier files stay") {
  const test::temporary_folder folder;
  const std::filesystem::path path = folder / "model.txt";
  write_compass(assorted_network(), path);
  write_compass(float_dense().read(), path);

  const quantization codes = test::codes_of<qint<8>>(0.1F);
  test::node_case softmax{"Softmax", {}, {test::fed(bytes({2}, {1, 2}), codes)}, {codes}};
  CHECK_THROWS_WITH_AS(write_compass(softmax.make_graph(), path), Contains("the arithmetic 'exact'"), error);
  softmax.arithmetic = arithmetic_kind::compass;
  CHECK_THROWS_WITH_AS(write_compass(softmax.make_graph(), path), Contains("(Softmax): Compass would round"), error);
  const test::node_case determinant{"Det", {}, {test::fed(floats({1, 1}, {1}))}};
  CHECK_THROWS_WITH_AS(write_compass(determinant.make_graph(), path), Contains("operator: Det"), error);

  CHECK(float_result(read_compass(path), floats({1, 2}, {3, -1})) == floats({1, 2}, {1.5F, 0}));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 2);
}

}  // namespace core_layers
