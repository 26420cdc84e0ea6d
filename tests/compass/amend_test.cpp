// The fields that act on written layers, against hand arithmetic. check_fields_in_compass.py runs them in Compass.
#include <doctest/doctest.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/job/amend/amend.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant::detail::cfg::amend_tests {
namespace {

struct outcome {
  layer amended;
  std::vector<std::string> warnings;
};

/// The layer stands for none of the source model's, so it has each field's value for the whole model.
outcome with_fields(layer subject, std::map<std::string, std::string> fields) {
  fields["graph"] = "tests/cli/fixtures/copy.onnx";
  configuration config(fields);
  const source_model source(config, builtin_operators());
  draft written({}, config, source);
  amend_weights(subject, {}, written);
  amend_biases(subject, written);
  amend_multipliers(subject, written);
  written.report(config);
  return {std::move(subject), config.warnings()};
}

port bytes_at(float scale) { return {.format = compass::format_of(dtype::int8), .scale = scale}; }

layer layer_of(const std::string& type, std::vector<port> bottoms, const port& top) {
  layer made;
  made.name = "subject";
  made.type = type;
  made.bottoms = std::move(bottoms);
  made.tops = {top};
  return made;
}

/// Its two channels have the ratios 1/100 and 1/400.
layer integer_layer(const shape& biases = {0, 0}) {
  layer made = layer_of("FullyConnected", {bytes_at(20)}, bytes_at(10));
  compass::set_integer_biases(made, vector_tensor(biases));
  made.set_constant("biases_scale", vector_tensor(std::vector{1000.0F, 4000.0F}));
  compass::set_multipliers(made, {{656, 16}, {164, 16}});
  return made;
}

layer float_layer(const std::vector<float>& row) {
  layer made = layer_of("FullyConnected", {port{}}, port{});
  made.set_constant("weights", tensor({1, std::ssize(row)}, row));
  return made;
}

TEST_CASE("multiplier_bits sets the width of each channel's mantissa, before the channels share a shift") {
  // 15 / 0.01 lies between 2^10 and 2^11, and 0.01 * 2^10 = 10.24.
  const layer shared = with_fields(integer_layer(), {{"multiplier_bits", "4"}}).amended;
  CHECK(shared.numbers("scale") == shape{40, 10});
  CHECK(shared.numbers("shift") == shape{12, 12});
  const layer apart =
      with_fields(integer_layer(), {{"multiplier_bits", "15"}, {"unify_shifts_for_aiff", "false"}}).amended;
  CHECK(apart.numbers("scale") == shape{20972, 20972});
  CHECK(apart.numbers("shift") == shape{21, 23});
}

TEST_CASE("multiplier_bits keeps the weights of a sum's operands, and a MatMul's factor") {
  layer sum = layer_of("Eltwise", {bytes_at(20), bytes_at(50)}, bytes_at(10));
  compass::set_multiplier(sum, {205, 11});  // 10 / (20 * 5)
  sum.set("scale_value", shape{205, 5, 2});
  sum = with_fields(sum, {{"multiplier_bits", "4"}}).amended;
  CHECK(sum.numbers("scale") == shape{13, 5, 2});
  CHECK(sum.integer("shift_value") == 7);

  layer product = layer_of("MatMul", {bytes_at(5), bytes_at(5)}, bytes_at(10));
  product.folded_factor = 0.25F;
  compass::set_multiplier(product, {205, 11});
  CHECK(compass::stored_multiplier(with_fields(product, {{"multiplier_bits", "4"}}).amended) == multiplier{13, 7});
}

TEST_CASE("force_shift_positive keeps a multiplier's value, or says that it cannot") {
  layer cast = layer_of("Cast", {bytes_at(1)}, bytes_at(600));
  compass::set_multiplier(cast, {150, -2});
  CHECK(compass::stored_multiplier(with_fields(cast, {{"force_shift_positive", "true"}}).amended) ==
        multiplier{600, 0});
  compass::set_multiplier(cast, {150, -8});
  CHECK(with_fields(cast, {{"force_shift_positive", "true"}}).warnings.at(0).find("negative: 'subject'") !=
        std::string::npos);
}

TEST_CASE("remain_shift is written only where the channels share their shift") {
  CHECK(with_fields(integer_layer(), {{"remain_shift", "9"}}).amended.integer("remain_shift") == 9);
  const outcome apart = with_fields(integer_layer(), {{"remain_shift", "9"}, {"unify_shifts_for_aiff", "false"}});
  CHECK(!apart.amended.has("remain_shift"));
  CHECK(apart.warnings.size() == 1);
}

TEST_CASE("biases are clamped to bias_bits, and lose the low bits beyond bias_effective_bits") {
  const outcome narrow = with_fields(integer_layer({100'001, -7}), {{"bias_bits", "16"}});
  CHECK(narrow.amended.numbers("biases") == shape{32767, -7});
  CHECK(narrow.amended.stored("biases").format.name == "int16");
  CHECK(narrow.warnings.at(0).find("clips") != std::string::npos);
  // 100,001 needs 18 bits.
  CHECK(with_fields(integer_layer({100'001, -7}), {{"bias_effective_bits", "16"}}).amended.numbers("biases") ==
        shape{100'000, -8});

  const std::int64_t large = (std::int64_t{1} << 32) + 3;
  CHECK(with_fields(integer_layer({large, 7}), {}).amended.numbers("biases") == shape{large - 3, 4});
  CHECK(with_fields(integer_layer({large, 7}), {{"min_compatible_zhouyi_target", "Z2"}}).amended.numbers("biases") ==
        shape{large, 7});
}

TEST_CASE("a bias that is just too large is clipped, if that spares the low bits of the others") {
  CHECK(best_bias_bits({32768, 1, 3, 5}, {1}, 32, 16) == 16);  // an error of 1, against three
  CHECK(best_bias_bits({40000, 1, 3, 5}, {1}, 32, 16) == 32);
}

TEST_CASE("a weight-only layer has a scale for each block") {
  std::map<std::string, std::string> fields{{"trigger_float_op", "float32_act_int_wht"},
                                            {"quantize_method_for_weight", "per_block_symmetric_restricted_range"},
                                            {"weight_bits", "4"},
                                            {"weight_block_size", "2"}};
  const layer blocks = with_fields(float_layer({3.5F, -1, 0.25F, 0.875F, 0, 0}), fields).amended;
  CHECK(blocks.numbers("weights") == shape{7, -2, 2, 7, 0, 0});
  CHECK(blocks.stored("weights").format.name == "aligned_int4");
  CHECK(to_vector<float>(blocks.constant("weights_scale")) == std::vector<float>{2, 8, 1});
  CHECK(blocks.integer("weight_block_size") == 2);

  const outcome ragged = with_fields(float_layer({3.5F, -1, 0.5F}), fields);
  CHECK(ragged.amended.numbers("weights") == shape{7, -2, 1});
  CHECK(ragged.warnings.at(0).find("does not divide") != std::string::npos);
}

TEST_CASE("weights of small floats are stored as bit patterns, and read back") {
  const layer four =
      with_fields(float_layer({3, -0.75F, 0.3F}), {{"trigger_float_op", "float16_act_fp4e2m1fn_wht"}}).amended;
  CHECK(four.numbers("weights") == shape{0b0111, 0b1011, 0b0001});  // 6, -1.5 and 0.5
  const std::vector<float> reals = to_vector<float>(compass::real_weights(four));
  CHECK(reals.at(1) == doctest::Approx(-0.75));
  CHECK(reals.at(2) == doctest::Approx(0.25));

  const layer eight = with_fields(float_layer({448, -1}), {{"trigger_float_op", "float16_act_fp8e4m3fn_wht"}}).amended;
  CHECK(eight.numbers("weights") == shape{0x7E, 0xB8});
  CHECK(eight.stored("weights").format.name == "float8_e4m3fn");
}

TEST_CASE("a mask that float16 cannot hold stays finite") {
  CHECK(to_vector<float>(saturated_to(vector_tensor(std::vector{-1e9F, 0.5F}), dtype::float16)) ==
        std::vector{-65504.0F, 0.5F});
}

TEST_CASE("optimize_wdc_for_x2 doubles a range until nearly all codes fit 6 bits") {
  const calibrator method = weight_calibrator_called({"extrema", "0.9", "2048", "true"});
  const std::vector<float> weights{-1, 1, 0.9F, -0.9F};
  const distribution numbers{.extrema = {-1, 1}, .weights = weights};
  CHECK(method.choose(numbers, scheme{}) == real_range{-8, 8});  // at 4, the largest code is 32
}

}  // namespace
}  // namespace requant::detail::cfg::amend_tests
