// Quantized layers with an integer algorithm of their own, worked out by hand.
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "compass_ir/layer_case.hpp"

namespace layer_cases {
namespace {

tensor numbers(dtype type, shape extents, const shape& elements) {
  return detail::converted(tensor(std::move(extents), elements), type);
}

tensor int8s(shape extents, const shape& elements) { return numbers(dtype::int8, std::move(extents), elements); }
tensor uint8s(shape extents, const shape& elements) { return numbers(dtype::uint8, std::move(extents), elements); }
tensor level_table(std::int64_t entry) { return numbers(dtype::int16, {256}, shape(256, entry)); }

/// The layer gives exactly its tops, also after a trip through each format.
void check_integers(const layer_case& subject) {
  INFO(subject.type, " ", subject.settings);
  compass::document file = subject.document();
  file.is_quantized = true;
  const graph model = compass::import_document(file, builtin_operators());
  subject.check_results(model, 0);
  subject.check_results(from_rq(to_rq(model)), 0);
}

}  // namespace

TEST_CASE("quantized quotients and differences") {
  shape reciprocals(256);
  for (std::int64_t divisor = 1; divisor < 256; ++divisor) {
    reciprocals[divisor] = 1024 / divisor;
  }
  // 10 * 512 / 256, -10 * 256 / 256, and -7 * 128 / 256, which is a tie.
  check_integers({"Div",
                  "scale_value=1 shift_value=8",
                  {int8s({3}, {10, -10, 7}), int8s({3}, {2, 4, -8})},
                  {int8s({3}, {20, -10, -4})},
                  {{"lut", numbers(dtype::uint16, {256}, reciprocals)}}});

  const std::vector operands{int8s({3}, {7, -7, 5}), int8s({3}, {3, 3, 0})};
  check_integers({"Mod", "fmod=false scale_value=[1,1] shift_value=[0,0]", operands, {int8s({3}, {1, 2, 0})}});
  check_integers({"Mod", "fmod=true scale_value=[1,1] shift_value=[0,0]", operands, {int8s({3}, {1, -1, 0})}});

  // (2 * 3 - 1)^2 / 4 and (2 * -1 - 1)^2 / 4
  check_integers({"SquaredDifference",
                  "scale_value=[1,2,1] shift_value=[2,0,0]",
                  {int8s({2}, {3, -1}), int8s({2}, {1, 1})},
                  {int8s({2}, {6, 2})}});
}

TEST_CASE("quantized running totals") {
  check_integers({"Cumulate",
                  "method=SUM axis=0 exclusive=true reverse=true scale_value=3 shift_value=1",
                  {int8s({3}, {1, 2, 4})},
                  {int8s({3}, {9, 6, 0})}});
  // A million is halved five times, to 31250, and those halvings come off the shift of 14.
  check_integers({"Cumulate",
                  "method=PROD axis=0 exclusive=false reverse=false scale_value=[1,1,1] shift_value=[0,7,14]",
                  {int8s({3}, {100, 100, 100})},
                  {int8s({3}, {100, 78, 61})}});
}

TEST_CASE("quantized norms and moments") {
  check_integers({"Normalization",
                  "method=L1 axis=[0] scale_value=100 shift_value=0",
                  {int8s({2}, {1, -3})},
                  {int8s({2}, {25, -75})}});
  check_integers({"Normalization",
                  "method=L2 axis=[0] scale_value=100 shift_value=0 reciprocal_shift_value=0",
                  {int8s({2}, {3, 4})},
                  {int8s({2}, {60, 80})}});
  // The variance is floor(38 / 4), times 3 / 2.
  check_integers({"Moments",
                  "axis=[0] input_scale_value=1 input_shift_value=0 var_scale_value=3 var_shift_value=1",
                  {int8s({4}, {1, 2, 4, 9})},
                  {int8s({1}, {4}), uint8s({1}, {14})}});
  // The gain is 2^15 / 4 / 2^4, so 4 becomes 8, and then 40.
  check_integers({"RMSNorm",
                  "axis=[1] epsilon=0.0 norm_scale_value=1 norm_shift_value=4 scale_value=5 shift_value=0",
                  {int8s({1, 4}, {4, -4, 4, 4})},
                  {int8s({1, 4}, {40, -40, 40, 40})}});
}

TEST_CASE("quantized scatters and sums of patches") {
  // The index 9 is held to the last element, which becomes (2 * 3 + 3 * 3) / 2.
  check_integers({"ScatterND",
                  "reduction=ADD scale_value=[1,2,3] shift_value=1",
                  {int8s({3}, {1, 2, 3}), ints({3, 1}, {2, 2, 9}), int8s({3}, {1, 1, 1})},
                  {int8s({3}, {1, 2, 8})}});
  check_integers({"OverlapAdd",
                  "frame_step=2 scale_value=1 shift_value=0",
                  {int8s({2, 3}, {1, 2, 3, 10, 20, 30})},
                  {int8s({5}, {1, 2, 13, 20, 30})}});
  // The bins share the middle pixel. A third is 171 / 512.
  check_integers({"AdaptivePool",
                  "method=AVG output_size=[1,2]",
                  {int8s({1, 1, 5, 1}, {3, 6, 9, 0, -30})},
                  {int8s({1, 1, 2, 1}, {6, -7})}});
}

TEST_CASE("a quantized rotary embedding scales each product by its own factor") {
  check_integers({"RotaryEmbedding",
                  "rotate_rescale_cos=0.5 rotate_rescale_sin=1.0 not_rotate_rescale=1.0",
                  {int8s({1, 1, 1, 2}, {10, 20}), int8s({1, 1}, {3}), int8s({1, 1}, {1})},
                  {int8s({1, 1, 1, 2}, {15 - 20, 10 + 30})}});
}

TEST_CASE("quantized sampling of an image") {
  const tensor image = int8s({1, 2, 2, 1}, {0, 40, 80, 120});
  check_integers({"CropAndResize",
                  "method=BILINEAR crop_size=[3,3] extrapolation_value=0 scale_value=1 shift_value=7",
                  {image, uint8s({1, 4}, {0, 0, 128, 128}), ints({1}, {0})},
                  {int8s({1, 3, 3, 1}, {0, 20, 40, 40, 60, 80, 80, 100, 120})}});
  // One sample lies between all four pixels. The second region is of an image that is not there.
  check_integers({"RoiAlign",
                  "method=AVG coordinate_transformation_mode=OUTPUT_HALF_PIXEL pooled_shape=[1,1] sample=[1,1] "
                  "spatial_scale_value=[1024,1024] spatial_shift_value=10 scale_value=[1,1] shift_value=[0,0] "
                  "bin_scale_value=[1,1] bin_shift_value=[0,0] grid_scale_value=[1,1] grid_shift_value=[1,1]",
                  {image, uint8s({2, 5}, {0, 0, 0, 1, 1, 3, 0, 0, 1, 1})},
                  {int8s({2, 1, 1, 1}, {60, 0})}});
  // The peak moves right by 42 / 256 of a pixel: (256 + 128 + 42) * 30 / 256.
  check_integers({"HeatmapMaxKeypoint",
                  "score_scale_value=1 score_shift_value=0 box_scale_value=1 box_shift_value=0",
                  {uint8s({1, 3, 3, 1}, {0, 70, 0, 60, 100, 80, 0, 70, 0}), uint8s({1, 4}, {0, 0, 30, 30})},
                  {uint8s({1, 1, 1}, {101}), uint8s({1, 1, 2}, {50, 45})}});
}

TEST_CASE("a quantized DecodeBox lists boxes by class, and keeps the best of too many") {
  layer_case subject{"DecodeBox",
                     "class_num=2 score_threshold_uint8=5 box_shift=4 image_height=22 image_width=22",
                     {uint8s({1, 2, 3}, {0, 9, 1, 0, 7, 8}), int8s({1, 2, 4}, shape(8))},
                     {ints({1, 4, 4}, {6, 8, 14, 12, 17, 17, 22, 22, 17, 17, 22, 22, 0, 0, 0, 0}), ints({1, 2}, {2, 1}),
                      ints({1, 1}, {2}), uint8s({1, 4}, {9, 7, 8, 0}), ints({1, 2}, {0, 1})},
                     {{"ycenter", ints({2}, {10, 20})},
                      {"xcenter", ints({2}, {10, 20})},
                      {"ha", ints({2}, {8, 6})},
                      {"wa", ints({2}, {4, 6})},
                      {"ty_lut", level_table(0)},
                      {"tx_lut", level_table(0)},
                      {"th_lut", level_table(16)},
                      {"tw_lut", level_table(16)}}};
  check_integers(subject);

  subject.tops = {ints({1, 2, 4}, {6, 8, 14, 12, 17, 17, 22, 22}), ints({1, 2}, {1, 1}), ints({1, 1}, {2}),
                  uint8s({1, 2}, {9, 8}), ints({1, 2}, {0, 1})};
  check_integers(subject);
}

TEST_CASE("a quantized NMS suppresses within each class") {
  // The second box covers 90 of the first's 100. The last is the first again, in another class.
  check_integers({"NMS",
                  "method=HARD iou_threshold=128 iou_thresh_shift=8 areas_shift=0 scale_value=1 shift_value=0",
                  {uint8s({1, 4, 4}, {0, 0, 10, 10, 0, 0, 10, 9, 20, 20, 30, 30, 0, 0, 10, 10}), ints({1, 2}, {3, 1}),
                   ints({1, 1}, {2}), uint8s({1, 4}, {50, 90, 40, 30})},
                  {uint8s({1, 4, 4}, {0, 0, 10, 9, 20, 20, 30, 30, 0, 0, 10, 10, 0, 0, 0, 0}), ints({1, 2}, {2, 1}),
                   uint8s({1, 4}, {90, 40, 30, 0}), ints({1, 4}, {1, 2, 0, 0})}});
}

TEST_CASE("quantized recurrent layers") {
  shape ramp(256);
  std::iota(ramp.begin(), ramp.end(), INT8_MIN);
  const tensor same = int8s({256}, ramp);
  // The gates are 10, 3, 6 and 12, so the memory is 10 * 3 + 6 * 8 / 2 = 54, c = 54 / 4 and h = 12 * 14 / 8.
  // Then they are 33, -14, 8 and 18: the memory is -462 + 56, and h saturates.
  check_integers(
      {"BasicLSTM",
       "direction=forward out_sequence=[Y,H,C] scale_value=1 shift_value=[0,0,0,2,3,1,2,1,2] diff_shifts=[0,0]",
       {int8s({1, 2, 1}, {4, 6}), int8s({1, 1}, {2}), int8s({1, 1}, {8})},
       {int8s({1, 2, 1}, {21, -127}), int8s({1, 1}, {-127}), int8s({1, 1}, {-102})},
       {{"weights", int8s({4, 2}, {2, 1, 1, -1, 1, 0, 3, 0})},
        {"biases", ints({4}, {0, 1, 2, 0})},
        {"lut_it", same},
        {"lut_ct", same},
        {"lut_ft", same},
        {"lut_ot", same},
        {"lut_h", same}}});

  // The reset gate is 64 and the update 30. The candidate is 4 + 3 * (64 * 8 / 256), and h = (97 * 10 / 2 + 240) / 8.
  layer_case gru{"GRUv3",
                 "direction=forward out_sequence=[Hn] scale_value=1 shift_value=[0,0,0,0,1,3]",
                 {int8s({1, 1, 1}, {4}), int8s({1, 1}, {8})},
                 {int8s({1, 1}, {91})},
                 {{"weights", int8s({3, 2}, {8, 4, 5, 1, 1, 3})},
                  {"biases", ints({3}, {0, 2, 0})},
                  {"lut_rt", same},
                  {"lut_ht", same}}};
  check_integers(gru);
  // Now it is 4 + 64 * (25 / 2) / 256, and h = (97 * 7 / 2 + 240) / 8, with two ties.
  gru.type = "GRUv1";
  gru.settings =
      "direction=forward out_sequence=[Hn] scale_value=1 shift_value=[0,0,8,0,1,3] hidden_scale_value=1 "
      "hidden_shift_value=1";
  gru.constants["biases"] = ints({4}, {0, 2, 0, 1});
  gru.tops = {int8s({1, 1}, {72})};
  check_integers(gru);
}

TEST_CASE("quantized Gemm, BiasAdd and GetValidCount") {
  // ((1 * 3 + 2 * 4) * 2 - 5 * 3) * 6 / 2
  check_integers({"Gemm",
                  "trans_a=false trans_b=false alpha=0.5 beta=-1 scale_value=[6,2,3] shift_value=1",
                  {int8s({1, 2}, {1, 2}), int8s({2, 1}, {3, 4}), int8s({1, 1}, {5})},
                  {int8s({1, 1}, {21})}});
  check_integers({"BiasAdd",
                  "scale_value=3 shift_value=1",
                  {int8s({1, 2}, {1, 2})},
                  {int8s({1, 2}, {6, -3})},
                  {{"biases", ints({2}, {3, -4})}}});
  check_integers({"GetValidCount",
                  "score_index=1 id_index=0 score_threshold_value=5",
                  {int8s({1, 3, 2}, {0, 5, -1, 9, 2, 6})},
                  {ints({1}, {1}), int8s({1, 3, 2}, {2, 6, -1, -1, -1, -1}), ints({1, 3}, {2, -1, -1})}});
}

TEST_CASE("a quantized running product may have a shift of more than 63") {
  // 2^(4 n) / 2^(4 n - 1)
  shape shifts(20);
  std::ranges::generate(shifts, [shift = -1]() mutable { return shift += 4; });
  check_integers(
      {"Cumulate",
       "method=PROD axis=0 exclusive=false reverse=false",
       {int8s({20}, shape(20, 16))},
       {int8s({20}, shape(20, 2))},
       {{"scale", numbers(dtype::uint16, {20}, shape(20, 1))}, {"shift", numbers(dtype::int32, {20}, shifts)}}});
}

}  // namespace layer_cases
