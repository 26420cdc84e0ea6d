// The layers that are read only in floating point. Each is run as it is read, as it is written back, and in integers.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "layer_case.hpp"
#include "support/nodes.hpp"

namespace float_layers {

using namespace layer_cases;
using doctest::Contains;

constexpr double log_2 = 0.69314718;
constexpr double log_3 = 1.09861229;

/// [images, 3, 4, 1], in which a pixel is 100 image + 10 y + x, and so is a point between pixels.
tensor ramps(std::int64_t images = 1) {
  std::vector<double> pixels;
  for (std::int64_t i = 0; i < 12 * images; ++i) {
    const std::int64_t number = i / 12 * 100 + i % 12 / 4 * 10 + i % 4;
    pixels.push_back(static_cast<double>(number));
  }
  return floats({images, 3, 4, 1}, pixels);
}

TEST_CASE("boxes are decoded from their anchors and clipped") {
  layer_case{
      "BoundingBox",
      "",
      {floats({1, 2, 4}, {0.2, 0.2, 0.6, 0.4, 0.5, 0.5, 1, 1}), floats({1, 2, 4}, {2.5, -5, 0, 5 * log_2, 5, 0, 0, 0})},
      {floats({1, 2, 4}, {0.3, 0, 0.7, 0.4, 0.75, 0.5, 1, 1})}}
      .check();
  layer_case{"MultiboxTransformLoc",
             "score_threshold=0.5 variance=[0.1,0.1,0.2,0.2]",
             {floats({1, 3, 2}, {0.9, 0.1, 0.05, 0.2, 0.05, 0.7}), floats({1, 8}, {0, 0, 0, 0, 1, 0, 0, 0}),
              floats({1, 2, 4}, {0, 0, 1, 1, 0.2, 0.2, 0.6, 0.4})},
             {floats({1, 2, 6}, {1, 0.7, 0.24, 0.2, 0.64, 0.4, -1, -1, -1, -1, -1, -1}), ints({1}, {1})}}
      .check();
  layer_case{"DetectionOutput",
             "anchor_mode=caffe_detection score_threshold=0.5 variance=[10,10,5,5] image_height=100 image_width=35",
             {floats({1, 1, 3}, {0.1, 0.2, 0.7}), floats({1, 1, 3, 4}, {1, 1, 1, 1, 2, 2, 2, 2, 5, 0, 0, 0}),
              floats({1, 1, 4}, {10, 20, 30, 60})},
             {floats({1, 2}, {0.7, 0}), floats({1, 2, 4}, {20, 20, 60, 35, 0, 0, 0, 0}), ints({1, 2}, {1, 0}),
              ints({1, 2}, {1, 0}), ints({1, 1}, {1})}}
      .check();
  layer_case{
      "Proposal",
      "height=16 width=32 score_threshold=0.5",
      {floats({1, 2, 2}, {0.9, 0.1, 0.2, 0.8}), floats({1, 2, 4}, {0, 0, 0, 0, 0, 0, 5 * log_2, 0})},
      {floats({1, 2}, {0.8, 0}), floats({1, 2, 4}, {2, 18, 16, 22, 0, 0, 0, 0}), ints({1, 1}, {1}), ints({1, 1}, {1})},
      {{"ycenter", floats({2}, {1, 10})},
       {"xcenter", floats({2}, {1, 20})},
       {"ha", floats({2}, {1, 8})},
       {"wa", floats({2}, {1, 4})}}}
      .check();
}

TEST_CASE("DecodeBox keeps the best of too many detections, and lists only the classes that it found") {
  layer_case{"DecodeBox",
             "class_num=3 score_threshold=0.5",
             {floats({1, 2, 4}, {0.9, 0.55, 0.1, 0.7, 0.9, 0.8, 0.2, 0.6}), floats({1, 2, 4}, {5, 0, 0, 0, 0, 0, 0, 0}),
              floats({2, 4}, {0.5, 0.5, 0.2, 0.4, 0.25, 0.25, 0.5, 0.5})},
             {floats({1, 3, 4}, {0, 0, 0.5, 0.5, 0.5, 0.3, 0.7, 0.7, 0, 0, 0.5, 0.5}), ints({1, 3}, {1, 2, 0}),
              ints({1, 1}, {2}), floats({1, 3}, {0.8, 0.7, 0.6}), ints({1, 3}, {0, 2, 0})}}
      .check();
}

TEST_CASE("GenerateProposals moves its anchors along a grid that is not square") {
  layer_case{
      "GenerateProposals",
      "pre_nms_topn=3 post_nms_topn=3 iou_threshold=0.5 min_size=2 image_height=32 image_width=32",
      {floats({1, 1, 2, 2}, {0.9, 0.8, 0.7, 0.1}), tensor(dtype::float32, {1, 1, 2, 8}), floats({1, 2}, {32, 32})},
      {floats({1, 3}, {0.9, 0.7, 0}), floats({1, 3, 4}, {0, 0, 16, 16, 16, 0, 31, 16, 0, 0, 0, 0}),
       ints({1, 3, 1}, {0, 0, 0}), ints({1, 1}, {2})},
      {{"weights", floats({2, 4}, {0, 0, 15, 15, 2, 0, 15, 15})}}}
      .check();
}

TEST_CASE("Region scores a class by its share of the objectness") {
  tensor cells(dtype::float32, {1, 2, 2, 1, 7});
  cells.values<float>()[2 * 7 + 6] = std::log(3.0F);  // row 1, column 0: 1/2 times 3/4, where all others have 1/4
  layer_case{"Region",
             "anchors=[1,0.5] obj_thresh=0.3",
             {cells},
             {floats({1, 2}, {0.375, 0}), floats({1, 2, 4}, {0.375, 0, 0.625, 0.25, 0, 0, 0, 0}), ints({1, 2}, {1, 0}),
              ints({1, 2}, {1, 0}), ints({1, 1}, {1})}}
      .check();
}

layer_case two_classes_to_suppress() {
  return {"NMS",
          "iou_threshold=0.5",
          {floats({1, 4, 4}, {0, 0, 10, 10, 0, 1, 10, 11, 20, 20, 30, 30, 0, 0, 10, 10}), ints({1, 2}, {3, 1}),
           ints({1, 1}, {2}), floats({1, 4}, {0.8, 0.9, 0.5, 0.6})},
          {floats({1, 4, 4}, {0, 1, 10, 11, 20, 20, 30, 30, 0, 0, 10, 10, 0, 0, 0, 0}), ints({1, 2}, {2, 1}),
           floats({1, 4}, {0.9, 0.5, 0.6, 0}), ints({1, 4}, {1, 2, 0, 0})}};
}

TEST_CASE("NMS suppresses each class by itself, and softly even among tiny boxes") {
  two_classes_to_suppress().check();
  const tensor halves = floats({1, 2, 4}, {0, 0, 0.002, 0.002, 0, 0, 0.002, 0.001});
  layer_case{"NMS",
             "method=GAUSSIAN soft_nms_sigma=0.5 score_threshold=0.1",
             {halves, ints({1, 1}, {2}), ints({1, 1}, {1}), floats({1, 2}, {0.9, 0.5})},
             {halves, ints({1, 1}, {2}), floats({1, 2}, {0.9, 0.5 * std::exp(-0.25)}), ints({1, 2}, {0, 1})}}
      .check();
}

layer_case kept_of_two_classes() {
  return {"PostNMS2",
          "proposal_cnt=3",
          {floats({1, 3, 4}, {1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6}), ints({1, 2}, {2, 1}), ints({1, 2}, {1, 1}),
           ints({1, 1}, {2}), ints({1, 2}, {0, 1}), ints({1, 3}, {1, 0, 0})},
          {floats({1, 3, 4}, {3, 3, 4, 4, 5, 5, 6, 6, 0, 0, 0, 0}), floats({1, 3}, {0, 0, 0}), ints({1}, {3})}};
}

TEST_CASE("the boxes that were kept are gathered once each") {
  kept_of_two_classes().check();
  layer_case{"PostNMS1",
             "proposal_cnt=2 image_height=5 image_width=10",
             {floats({1, 2, 4}, {1, 1, 2, 2, 3, 3, 4, 4}), ints({1, 2}, {1, 0}), ints({1, 1}, {1})},
             {floats({1, 2, 4}, {3, 3, 4, 4, 0, 0, 0, 0}), floats({1, 2, 4}, {0.3, 0.3, 0.4, 0.4, 0, 0, 0, 0})}}
      .check();
}

TEST_CASE("counts and indices from the data are checked") {
  layer_case lists = two_classes_to_suppress();
  lists.bottoms[1] = ints({1, 2}, {3, 2});
  CHECK_THROWS_WITH(lists.run(), Contains("a count of 2 does not fit a list of 4 boxes"));
  lists.bottoms[2] = ints({1, 1}, {3});
  CHECK_THROWS_WITH(lists.run(), Contains("room for 2 classes cannot have 3"));
  for (const std::int32_t index : {-1, 1}) {
    layer_case kept = kept_of_two_classes();
    kept.bottoms[5] = ints({1, 3}, {1, index, 0});
    CHECK_THROWS_WITH(kept.run(), Contains("is outside the boxes"));
  }
  const layer_case pool{
      "MaxRoiPool", "spatial=[1,1]", {ramps(), floats({1, 5}, {1, 0, 0, 1, 1})}, {floats({1, 1, 1, 1}, {0})}};
  CHECK_THROWS_WITH(pool.run(), Contains("a region is in image 1 of a batch of 1"));
}

TEST_CASE("lists are filtered and merged") {
  layer_case{"FilterBoxes",
             "score_threshold=0.3 min_size=[2,4] maxnum=2",
             {floats({1, 3, 4}, {0, 0, 5, 3, 0, 0, 3, 5, 0, 0, 9, 9}), floats({1, 3}, {0.9, 0.8, 0.2}),
              ints({1, 2}, {1, 2}), ints({1, 2}, {4, 7}), ints({1, 1}, {2})},
             {floats({1, 2, 4}, {0, 0, 3, 5, 0, 0, 0, 0}), floats({1, 2}, {0.8, 0}), ints({1, 2}, {1, 0}),
              ints({1, 2}, {7, 0}), ints({1, 1}, {1})}}
      .check();
  layer_case{"RegionFuse",
             "",
             {floats({1, 1}, {0.5}), floats({1, 2}, {0.6, 0.7}), floats({1, 1, 4}, {1, 1, 2, 2}),
              floats({1, 2, 4}, {3, 3, 4, 4, 5, 5, 6, 6}), ints({1, 1}, {1}), ints({1, 2}, {1, 1}), ints({1, 1}, {5}),
              ints({1, 2}, {2, 5}), ints({1, 1}, {1}), ints({1, 1}, {2})},
             {floats({1, 3}, {0.6, 0.5, 0.7}), floats({1, 3, 4}, {3, 3, 4, 4, 1, 1, 2, 2, 5, 5, 6, 6}),
              ints({1, 3}, {1, 2, 0}), ints({1, 3}, {2, 5, 0}), ints({1, 1}, {2})}}
      .check();
  layer_case{"GetValidCount",
             "score_threshold=0.5 score_index=1 id_index=0",
             {floats({2, 2, 2}, {-0.25, 0.9, 0, 0.8, 1, 0.7, 2, 0.4})},
             {ints({2}, {1, 1}), floats({2, 2, 2}, {0, 0.8, -1, -1, 1, 0.7, -1, -1}), ints({2, 2}, {1, -1, 0, -1})}}
      .check();
  layer_case{"Filter",
             "num=1 axis=1",
             {floats({2, 3}, {1, 2, 3, -4, 5, 6}), ints({3}, {0, 256, 1})},
             {floats({2, 3}, {2, 3, 0, 5, 6, 0}), ints({1}, {2})}}
      .check();
}

TEST_CASE("a keypoint lies at the top of the parabola through the whole parts of a heatmap") {
  layer_case{"HeatmapMaxKeypoint",
             "isSoftmax=0",
             {floats({1, 3, 3, 1}, {0, 2, 0, 1, 6.7, 3, 0, 2, 0}), floats({1, 4}, {0, 0, 30, 60})},
             {floats({1, 1, 1}, {6.0625}), floats({1, 1, 2}, {16.25, 30}), floats({1, 1, 1}, {0})}}
      .check();
}

TEST_CASE("regions are given y first, with a scale for each axis") {
  layer_case{"RoiAlign",
             "method=AVG coordinate_transformation_mode=OUTPUT_HALF_PIXEL pooled_shape=[1,1] sample=[1,3] "
             "spatial_scale_value=[0.5,0.25]",
             {ramps(2), floats({1, 5}, {1, 0, 0, 4, 12})},
             {floats({1, 1, 1, 1}, {111.5})}}
      .check();
  layer_case pool{"MaxRoiPool",
                  "spatial=[0.5,0.5]",
                  {ramps(2), floats({1, 5}, {1, 0, 0, 4, 2})},
                  {floats({1, 2, 1, 1}, {111, 121})}};
  pool.check();
  pool.bottoms[1] = floats({1, 5}, {1, -1, 0, 4, 2});  // -0.5 rounds up
  CHECK(pool.run() == pool.tops);
}

TEST_CASE("crops reach the image's edge, and extrapolate beyond it") {
  layer_case{"CropAndResize",
             "method=BILINEAR crop_size=[2,3] extrapolation_value=-7",
             {ramps(), floats({2, 4}, {0, 0, 1, 1, 0.5, 0, 1.5, 1}), ints({2}, {0, 0})},
             {floats({2, 2, 3, 1}, {0, 1.5, 3, 20, 21.5, 23, 10, 11.5, 13, -7, -7, -7})}}
      .check();
  layer_case{"ROIPooling", "", {ramps(), floats({1, 1, 4}, {0.4, 0.3, 0.9, 0.8})}, {floats({1, 1, 2, 1}, {11, 13})}}
      .check();
  layer_case{"GridSample",
             "method=BILINEAR padding_mode=BORDER align_corners=true",
             {ramps(), floats({1, 1, 2, 2}, {0, 0.5, 2, -1})},
             {floats({1, 1, 2, 1}, {16.5, 3})}}
      .check();
  layer_case{"AffineGrid",
             "align_corners=false",
             {floats({1, 2, 3}, {2, 0, 0, 0, 1, 0.5})},
             {floats({1, 1, 2, 2}, {-1, 0.5, 1, 0.5})},
             {},
             {ints({4}, {1, 1, 1, 2})}}
      .check();
}

TEST_CASE("the area of a box picks its level of the pyramid") {
  layer_case pyramid{
      "PyramidROIAlign",
      "sample=[2,2] spatial_scale_value=[0.001,0.001,0.001,0.001] coordinate_transformation_mode=HALF_PIXEL",
      {floats({1, 4, 4}, {0, 0, 500, 500, 0, 0, 100, 100, 0, 0, 300, 300, 0, 0, 150, 150})},
      {floats({4, 1, 1, 1}, {4, 1, 3, 2})}};
  for (const double level : {1.0, 2.0, 3.0, 4.0}) {
    pyramid.bottoms.push_back(floats({1, 1, 2, 1}, {level, level}));
  }
  pyramid.check();
  pyramid.settings = "proposal_normalized=true";
  pyramid.bottoms[0] = floats({1, 4, 4}, {0, 0, 0.5, 0.5, 0, 0, 0.05, 0.05, 0, 0, 0.2, 0.2, 0, 0, 0.1, 0.1});
  pyramid.check();
}

TEST_CASE("images are pooled to a given size") {
  layer_case{"AdaptivePool", "method=AVG output_size=[2,2]", {ramps()}, {floats({1, 2, 2, 1}, {5.5, 7.5, 15.5, 17.5})}}
      .check();

  // From the seed 5489, MT19937 gives 3499211612 and then 581869302.
  layer_case{"FractionalPool",
             "method=MAX pseudo=false overlap=false seed=5489",
             {ramps()},
             {floats({1, 2, 3, 1}, {11, 12, 13, 21, 22, 23}), ints({3}, {0, 2, 3}), ints({4}, {0, 2, 3, 4})}}
      .check();
  layer_case{"FractionalPool",
             "method=AVG pseudo=true overlap=true seed=5489",
             {ramps()},
             {floats({1, 2, 3, 1}, {5.5, 6.5, 7.5, 15.5, 16.5, 17.5}), ints({3}, {0, 1, 3}), ints({4}, {0, 1, 2, 4})}}
      .check();
}

TEST_CASE("morphology ignores the padding, and patches add up") {
  const std::string window =
      "kernel_y=1 kernel_x=2 stride_y=1 stride_x=1 dilation_y=1 dilation_x=1 pad_top=0 pad_bottom=0 pad_left=0 "
      "pad_right=1";
  const tensor row = floats({1, 1, 3, 1}, {1, 5, -2});
  const std::map<std::string, tensor> weights{{"weights", floats({1, 1, 2, 1}, {0, 2})}};
  layer_case{"Dilation", window, {row}, {floats({1, 1, 3, 1}, {7, 5, -2})}, weights}.check();
  layer_case{"Erosion", window, {row}, {floats({1, 1, 3, 1}, {-1, -2, -4})}, weights}.check();
  layer_case{"Col2Im",
             window,
             {floats({1, 2, 2}, {1, 2, 3, 4})},
             {floats({1, 1, 1, 2}, {1, 5})},
             {},
             {ints({2}, {1, 2}), ints({2}, {1, 2})}}
      .check();
  layer_case{"OverlapAdd", "frame_step=2", {floats({2, 3}, {1, 2, 3, 4, 5, 6})}, {floats({5}, {1, 2, 7, 5, 6})}}
      .check();
}

TEST_CASE("colours are converted to and from I420") {
  layer_case{"RgbToYuv",
             "coefficient=[0,0,0,0,128,100,1024,0,0,0,512,0,0,0,-1024] coefficient_shift=10",
             {floats({1, 2, 2, 3}, {10, 20, 130, 40, 0, 0, 70, 0, 0, 255, 0, 0})},
             {floats({1, 6}, {10.5, 40.5, 70.5, 255, 138.5, 0})}}
      .check();

  // With a shift of 10 the rounding term is 1/8, so this matrix shows the three planes as they are.
  layer_case{"YuvToRgb",
             "coefficient=[0,0,0,0,0,0,1024,0,0,0,1024,0,0,0,1024] coefficient_shift=10",
             {floats({1, 12}, {1, 2, 3, 4, 5, 6, 7, 8, 100, 200, 240, 240})},
             {floats({1, 2, 4, 3}, {1, 100, 240, 2, 125, 240, 3, 175, 240, 4, 200, 240,  //
                                    5, 100, 240, 6, 125, 240, 7, 175, 240, 8, 200, 240})}}
      .check();
}

TEST_CASE("recurrent layers have their gates in Compass's order") {
  const tensor one = floats({1, 1, 1}, {1});

  // i = 1/2, g = 1, f = 3/4 and o = 1/4, so the cell of 2 would stay 2 but for its clip.
  layer_case{"BasicLSTM",
             "cell_size=1 direction=forward out_sequence=[C,H] forget_bias=1.09861229 cell_clip=1.5",
             {one, floats({1, 1}, {0}), floats({1, 1}, {2})},
             {floats({1, 1}, {1.5}), floats({1, 1}, {std::tanh(1.5) / 4})},
             {{"weights", floats({4, 2}, {0, 0, 20, 0, 0, 0, 0, 0})}, {"biases", floats({4}, {0, 0, 0, -log_3})}}}
      .check();

  // r = 1/2 and z = 3/4.
  layer_case gated{"GRUv3",
                   "cell_size=1 direction=forward out_sequence=[Hn]",
                   {one, floats({1, 1}, {1})},
                   {floats({1, 1}, {0.75 + std::tanh(0.5) / 4})},
                   {{"weights", floats({3, 2}, {0, 0, 0, 0, 0, 1})}, {"biases", floats({3}, {0, log_3, 0})}}};
  gated.check();
  gated.type = "GRUv1";
  gated.constants["biases"] = floats({4}, {0, log_3, 0, 1});
  gated.tops = {floats({1, 1}, {0.75 + std::tanh(1.0) / 4})};
  gated.check();

  layer_case plain{"RNN",
                   "cell_size=1 direction=reverse activations=CLIP clip_min=-1 clip_max=2",
                   {floats({1, 3, 1}, {0.5, -4, 3}), floats({1, 1}, {0})},
                   {floats({1, 3, 1}, {-0.5, -1, 2}), floats({1, 1}, {-0.5})},
                   {{"weights", floats({1, 2}, {1, 1})}, {"biases", floats({1}, {0})}}};
  plain.check();
  plain.settings = "cell_size=1 direction=forward activations=SIGN_BIT";
  plain.tops = {floats({1, 3, 1}, {0, 1, 0}), floats({1, 1}, {0})};
  plain.check();
}

TEST_CASE("attention shares keys among heads, and pairs are turned by their position") {
  layer_case{"SDPAttention",
             "trans_q=false trans_k=true trans_v=false enable_gqa=true with_mask=true scale_factor=0.5",
             {floats({1, 2, 1, 1}, {2 * log_3, 0}), floats({1, 1, 2, 1}, {1, 0}), floats({1, 1, 2, 1}, {7, 0}),
              floats({1, 2}, {log_2, 0})},
             {floats({1, 2, 1, 1}, {6, 14.0 / 3})}}
      .check();
  layer_case{"RotaryEmbedding",
             "interleaved=true rotary_embedding_dim=2",
             {floats({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6})},
             {floats({1, 1, 2, 3}, {1, 2, 3, -5, 4, 6})},
             {},
             {floats({3, 1}, {1, 0, -1}), floats({3, 1}, {0, 1, 0})}}
      .check();
}

TEST_CASE("the view of a cache grows with the position") {
  layer_case cache{"CacheUpdate",
                   "block_index=1",
                   {floats({2, 1, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}), ints({1, 1}, {1}), floats({1, 2, 1, 1}, {-1, -2})},
                   {floats({1, 2, 2, 1}, {5, -1, 6, -2}), floats({2, 1, 2, 2}, {1, 2, 3, 4, 5, 6, -1, -2})}};
  cache.check();
  cache.bottoms[1] = ints({1, 1}, {0});
  CHECK(cache.run().front() == floats({1, 2, 1, 1}, {-1, -2}));
  cache.bottoms[1] = ints({1, 1}, {2});
  CHECK_THROWS_WITH(cache.run(), Contains("the index 2 is outside an axis of 2"));
}

TEST_CASE("scatters clamp their indices, and segments are summed") {
  layer_case{"ScatterElements",
             "axis=0 reduction=MUL",
             {floats({3}, {1, 2, 3}), ints({3}, {-9, 9, -1}), floats({3}, {-2, 0.5, 3})},
             {floats({3}, {-2, 2, 4.5})}}
      .check();
  layer_case{"ScatterND",
             "reduction=NONE",
             {floats({2, 2}, {1, 2, 3, 4}), ints({1, 2}, {0, 7}), floats({1}, {-5})},
             {floats({2, 2}, {1, -5, 3, 4})}}
      .check();
  layer_case{"SegmentReduce", "method=SUM", {floats({3}, {1, 2, 4}), ints({3}, {0, 0, 2})}, {floats({3}, {3, 0, 4})}}
      .check();
  layer_case{"SlotUpdate",
             "",
             {floats({1, 2, 2, 1}, {1, 2, 4, 8}), ints({1}, {2}), ints({2}, {0, 2})},
             {floats({1, 3, 1}, {4, 0, 9})}}
      .check();
  layer_case lookup{
      "EmbeddingLookupSparse",
      "combiner=SQRTN",
      {floats({2, 1}, {5, 10}), ints({3, 2}, {0, 0, 0, 1, 2, 0}), ints({3}, {0, 1, 1}), floats({3}, {3, 4, 0})},
      {floats({3, 1}, {11, 0, 0})}};
  lookup.check();
  lookup.settings = "combiner=MEAN";
  lookup.tops = {floats({3, 1}, {55.0 / 7, 0, 0})};
  lookup.check();
}

TEST_CASE("norms and moments are taken over the listed axes") {
  const tensor x = floats({2, 2}, {3, 1, 4, -1});
  layer_case{"MVN", "axis=[0] epsilon=0", {x}, {floats({2, 2}, {-1, 1, 1, -1})}}.check();
  layer_case{"RMSNorm",
             "axis=[0] epsilon=0",
             {floats({2, 2}, {1, 3, 7, -3})},
             {floats({2, 2}, {1.2, 2, 2.8, -2})},
             {{"weights", floats({2}, {1, 2})}, {"biases", floats({2}, {1, 0})}}}
      .check();
  layer_case{"Normalization", "method=L2 axis=[0] epsilon=4", {x}, {floats({2, 2}, {0.6, 0.5, 0.8, -0.5})}}.check();
  layer_case{"Moments", "axis=[0] keepdims=false", {x}, {floats({2}, {3.5, 0}), floats({2}, {0.25, 1})}}.check();
  layer_case{
      "SufficientStatistics", "axis=[0]", {x, floats({1}, {1})}, {floats({1, 2}, {5, -2}), floats({1, 2}, {13, 4})}}
      .check();
  layer_case{"NormalizedMoments",
             "counts=2",
             {floats({2}, {5, -2}), floats({2}, {13, 4}), floats({1}, {1})},
             {floats({2}, {3.5, 0}), floats({2}, {0.25, 1})}}
      .check();
  layer_case{"ZeroFraction", "", {floats({2, 2}, {0, 1, 0, 0})}, {floats({2}, {0.5, 1})}}.check();

  // The extra channel of an even size comes before.
  layer_case{"LRN",
             "method=ACROSS_CHANNELS size=2 bias=1 alpha=2 beta=1",
             {floats({1, 1, 1, 2}, {1, 2})},
             {floats({1, 1, 1, 2}, {0.5, 1.0 / 3})}}
      .check();
  layer_case{"LRN",
             "method=WITHIN_CHANNEL size=3 bias=0 alpha=1 beta=0.5",
             {floats({1, 1, 2, 1}, {1, 7})},
             {floats({1, 1, 2, 1}, {0.2, 1.4})}}
      .check();
}

TEST_CASE("short formulas") {
  const tensor a = floats({2}, {-7, 3});
  const tensor b = floats({2}, {4, 2});
  layer_case{"Div", "", {ints({2}, {-7, 3}), ints({2}, {4, 2})}, {floats({2}, {-1.75, 1.5})}}.check();
  layer_case{"Mod", "fmod=false", {a, b}, {floats({2}, {1, 1})}}.check();
  layer_case{"Mod", "fmod=false", {ints({2}, {-7, 3}), ints({2}, {4, -2})}, {ints({2}, {1, -1})}}.check();
  layer_case{"Mod", "fmod=true", {a, b}, {floats({2}, {-3, 1})}}.check();
  layer_case{"Pow", "", {a}, {floats({2}, {-343, 27})}, {}, {floats({2}, {3, 3})}}.check();
  layer_case{"SquaredDifference", "", {a, b}, {floats({2}, {121, 1})}}.check();
  layer_case{"Cumulate", "method=PROD axis=0 exclusive=true reverse=true", {a}, {floats({2}, {3, 1})}}.check();
  layer_case{"LogSoftmax", "axis=0", {floats({2}, {0, log_3})}, {floats({2}, {-2 * log_2, log_3 - 2 * log_2})}}.check();

  // The levels are -1 to 2.5, in halves, and the lowest is forbidden.
  layer_case{"FakeQuantWithMinMaxVars",
             "min=-1.1 max=2.4 num_bits=3 narrow_range=true",
             {floats({4}, {-3, 0.4, 1.1, 3})},
             {floats({4}, {-0.5, 0.5, 1, 2.5})}}
      .check();
}

TEST_CASE("a detector that found nothing in the samples can still give boxes in integers") {
  layer_case detector{"DecodeBox",
                      "class_num=1 score_threshold=0.5",
                      {floats({1, 1, 1}, {0.4}), floats({1, 1, 4}, {0, 0, 0, 0})},
                      {floats({1, 1, 4}, {0.25, 0.25, 0.75, 0.75}), ints({1, 1}, {1}), ints({1, 1}, {1}),
                       floats({1, 1}, {0.6}), ints({1, 1}, {0})},
                      {},
                      {floats({1, 4}, {0.5, 0.5, 0.5, 0.5})}};
  sample_list samples({detector.bottoms});
  const graph integers = quantize(detector.model(), samples, {.scheme = "w8a8", .allows_constant_data = true}).model;
  detector.bottoms[0] = floats({1, 1, 1}, {0.6});
  detector.check_results(integers, 1e-4);
}

TEST_CASE("coordinates keep 16 bits under an 8-bit scheme") {
  // At 8 bits a scale that holds 500 would take 0.6 to row 0.
  const layer_case pool{"MaxRoiPool",
                        "spatial=[1,0.5]",
                        {ramps(), floats({2, 5}, {0, 0, 0, 0.6, 0, 0, 0, 0, 500, 0})},
                        {floats({2, 1, 1, 1}, {10, 20})}};
  sample_list samples({pool.bottoms});
  pool.check_results(quantize(pool.model(), samples, {.scheme = "w8a8"}).model, 1e-2);
}

TEST_CASE("a quantized node that was not given Compass's own layer is refused by name") {
  const tensor codes(shape{1, 1, 1, 1}, std::vector<std::int8_t>{1});
  const quantization halves = test::codes_of<qint<8>>(0.5F);
  const graph pool =
      test::node_case{"AdaptivePool", {}, {test::fed(codes, halves)}, {halves}, arithmetic_kind::compass}.make_graph();
  CHECK_THROWS_WITH(compass::export_document(pool, "pool", builtin_operators()),
                    Contains("(AdaptivePool): Compass would round it differently"));
}

}  // namespace float_layers
