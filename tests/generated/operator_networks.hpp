// Networks that between them use the operators with a C++ form that networks.hpp lacks.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/quantize.hpp>

#include "generated/drawn_network.hpp"
#include "generated/number_networks.hpp"

namespace requant::test {

/// Each input of indices serves one node, so that a bad one tries that node's check.
inline drawn_network indexing() {
  drawn_network net;
  const quantization codes = codes_of<qint<16>>(0.001F, 40);
  const value_id x = net.draw(codes, {2, 5, 3});
  const auto along_five = [&](const shape& extents) { return net.draw(dtype::int64, extents, -5, 4, 5); };
  const auto show = [&](const char* op, std::vector<value_id> operands, attribute_map attributes = {}) {
    return net.show(op, std::move(operands), std::move(attributes), codes);
  };
  show("Gather", {net.stored(codes, {11, 4}), net.draw(dtype::int32, {2, 3}, -11, 10, -12)});
  show("Gather", {x, net.draw(dtype::int64, {4}, 0, 4, INT64_MIN)}, {{"axis", 1}});
  show("GatherElements", {x, along_five({2, 4, 2})}, {{"axis", 1}});
  show("GatherElements", {x, net.draw(dtype::int8, {2, 5, 4}, -9, 9)}, {{"axis", 2}, {"outside_is_last", 1}});
  show("GatherND", {x, net.draw(dtype::int64, {2, 4, 2}, -3, 2, 3)}, {{"batch_dims", 1}});
  show("BatchGather", {x, net.draw(dtype::uint8, {2, 4}, 0, 5, 6)}, {{"axis", 1}, {"batch_dims", 1}});
  for (const char* reduction : {"none", "add", "mul", "mean"}) {
    show("ScatterElements", {x, along_five({2, 4, 3}), net.draw(codes, {2, 4, 3})},
         {{"axis", 1}, {"reduction", reduction}});
  }
  show("ScatterND", {x, net.draw(dtype::int64, {3, 2}, -2, 1, 7), net.draw(codes, {3, 3})}, {{"reduction", "max"}});
  show("TensorScatter", {x, net.draw(codes, {2, 2, 3}), net.draw(dtype::int64, {2}, 0, 3, 4)});
  show("TensorScatter", {x, net.draw(codes, {2, 3, 3}), net.draw(dtype::int64, {2}, 0, INT64_MAX / 2, -1)},
       {{"mode", "circular"}});
  show("OneHot", {net.draw(dtype::int32, {2, 3}, -6, 6), net.integers({4}), net.stored(codes, {2})}, {{"axis", 1}});
  show("Trilu", {x, net.draw(dtype::int64, {}, -6, 4)});
  show("Trilu", {x}, {{"upper", 0}});
  show("ReverseSequence", {x, net.draw(dtype::int64, {2}, 0, 5, 6)}, {{"batch_axis", 0}, {"time_axis", 1}});
  net.show_all("Compact", {x, net.draw(dtype::int8, {4}, 0, 1)}, {{"axis", 1}}, {codes, {}});
  net.show_all("MaxPool", {x}, {{"kernel_shape", shape{2}}, {"flatten", "HWC"}}, {codes, {}});
  show("Unpool", {x, net.draw(dtype::int32, {2, 5, 3}, 0, 8, 9)}, {{"sizes", shape{9}}, {"flatten", "HW"}});

  // These give plain integers, and still pad with the zero point of their input.
  net.show("Pad", {x, net.integers({0, 1, 0, 0, 0, 2})});
  net.show("Trilu", {x});

  const value_id labels = net.draw(dtype::int16, {2, 5}, 0, 2);
  const value_id lengths = net.draw(dtype::int32, {2}, -1, 6);
  net.show("CtcGreedyDecoder", {x, lengths}, {{"length", 5}});
  net.show_all("CollapseRepeated", {labels, lengths}, {{"length", 3}}, {{}, {}});
  net.show_all("AccidentalHits", {labels, lengths}, {{"length", 4}}, {{}, {}, {}});
  net.show("NonZeroRows", {labels});
  net.show("Repeat", {lengths, net.draw(dtype::int32, {2}, 0, 3, 8)}, {{"length", 7}});
  return net;
}

inline drawn_network images() {
  drawn_network net;
  const quantization codes = codes_of<qint<8>>(0.02F, -20);
  const quantization other = codes_of<quint<16>>(1e-4F, 30000);
  const value_id x = net.draw(codes, {2, 5, 6, 4});
  const value_id sizes = net.integers({2, 8, 4, 4});
  const value_id crop = net.constant({{8}, std::vector{0.0F, -0.2F, 0.1F, 0.0F, 1.0F, 0.9F, 1.3F, 1.0F}});
  const attribute_map cropping{{"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 0.7F}};
  attribute_map linear_cropping = cropping;
  linear_cropping["mode"] = "linear";
  net.show("Resize", {x, no_value, no_value, sizes}, {{"mode", "linear"}}, other);
  net.show("Resize", {x, no_value, no_value, sizes}, {{"mode", "cubic"}, {"antialias", 1}}, codes);
  net.show("Resize", {x, crop, no_value, sizes}, cropping, codes);
  net.show("Resize", {x, crop, no_value, sizes}, linear_cropping, codes);

  const value_id grid = net.draw(codes_of<qint<16>>(4e-5F), {2, 3, 2, 2});
  net.show("GridSample", {x, grid}, {}, other);
  net.show("GridSample", {x, grid}, {{"mode", "cubic"}, {"padding_mode", "reflection"}, {"align_corners", 1}}, codes);
  const attribute_map bins{{"output_height", 2}, {"output_width", 4}};
  net.show("RoiAlign", {x, net.draw(codes_of<quint<8>>(0.03F), {3, 4}), net.draw(dtype::int64, {3}, 0, 1, 2)}, bins,
           other);
  const value_id numbered = net.draw(codes_of<quint<8>>(1.4F / 255), {3, 5});
  net.show("RoiAlign", {x, numbered}, {{"mode", "max"}, {"spatial_scale", 3.5F}}, codes);
  net.show("MaxRoiPool", {x, numbered}, {{"pooled_shape", shape{2, 2}}, {"spatial_scale", 4.0F}}, codes);
  attribute_map mean_bins = bins;
  mean_bins["mode"] = "avg";
  net.show("AdaptivePool", {x}, mean_bins, other);
  net.show("FractionalPool", {x}, bins, codes);

  const attribute_map padded{{"pads", shape{1, 1, 0, 1}}};
  const value_id element = net.stored(codes_of<qint<16>>(1e-5F), {4, 2, 3, 1});
  net.show("Dilation", {x, element}, padded, other);
  net.show("Erosion", {x, element}, padded, codes);
  const value_id kernel = net.integers({2, 3});
  net.show("DeformedPatches",
           {x, net.draw(codes, {2, 5, 6, 12}), kernel, net.draw(codes_of<quint<8>>(0.004F), {2, 5, 6, 6})}, padded,
           other);
  net.show("Col2Im", {net.draw(codes, {1, 12, 6}), net.integers({3, 5}), kernel}, {}, other);

  // Those that only lowering makes.
  const quantization filter = codes_of<qint<8>>(0.002F);
  net.show("EthosuIdentity", {x}, {}, codes_of<qint<8>>(0.031F, 4));
  net.show("EthosuUpscalePool", {x}, {{"kernel_shape", shape{2, 2}}, {"pads", shape{0, 0, 1, 1}}}, codes);
  net.show("Im2Row", {x}, {{"kernel_shape", shape{2, 3}}, {"pads", shape{1, 1, 0, 1}}}, codes);
  net.show("TransposedIm2Row", {x}, {{"kernel_shape", shape{2, 2}}, {"strides", shape{2, 1}}}, codes);
  net.show("FlippedConvTranspose", {x, net.stored(filter, {3, 2, 3, 4})}, {{"strides", shape{2, 1}}}, codes);
  net.show("FullyConnected", {net.draw(codes, {1, 7}), net.stored(filter, {3, 7})}, {}, codes);
  return net;
}

inline drawn_network detectors() {
  drawn_network net;
  const quantization share = codes_of<quint<8>>(1.0F / 256);
  const quantization offset = codes_of<qint<8>>(0.01F, 5);
  const quantization fine = codes_of<qint<16>>(1.0F / 1024);
  const std::vector<drawn_network::codes_or_plain> list{fine, fine, {}, {}, {}};
  const auto listing = [](attribute_map attributes) {
    attributes.insert({{"max_boxes", 9}, {"max_classes", 3}});
    return attributes;
  };
  const value_id deltas = net.draw(offset, {2, 6, 4});
  const value_id anchors = net.stored(share, {6, 4});
  const std::vector<float> variances{0.1F, 0.1F, 0.2F, 0.2F};
  net.show("DecodeBoxes", {deltas, anchors}, {{"variances", variances}}, fine);
  const std::vector<value_id> decoded = net.show_all(
      "DecodeDetections", {net.draw(share, {2, 6, 4}), deltas, anchors},
      listing({{"classes", 3}, {"score_threshold", 0.3F}, {"center_point_box", 1}, {"keep_best", 1}}), list);
  const std::vector<value_id> found =
      net.show_all("YoloRegion", {net.draw(offset, {2, 2, 3, 2, 7})},
                   listing({{"anchors", std::vector{1.0F, 0.5F, 2.0F, 1.5F}}, {"score_threshold", 0.25F}}), list);
  net.show_all("FilterDetections", decoded, listing({{"min_size", std::vector{0.2F, 0.1F}}}), list);
  std::vector<value_id> both = decoded;
  both.insert(both.end(), found.begin(), found.end());
  net.show_all("MergeDetections", both, listing({}), list);
  const std::vector<value_id> kept =
      net.show_all("SuppressDetections", {found.begin(), found.end() - 1}, listing({{"iou_threshold", 0.3F}}), list);
  net.show_all("SuppressDetections",
               {decoded[0], decoded[1], net.draw(dtype::int32, {2, 3}, 0, 3, 10), net.constant({{2, 1}, shape{2, 3}})},
               listing({{"soft_nms_sigma", 0.5F}, {"score_threshold", 0.35F}}), list);
  net.show("GatherDetections", {found[0], kept[4], kept[2], found[2]}, {{"max_boxes", 5}}, fine);
  net.show_all("MultiboxTransformLoc", {net.draw(share, {2, 3, 6}), net.draw(offset, {2, 24}), anchors},
               {{"score_threshold", 0.6F}}, {fine, {}});
  net.show_all(
      "GenerateProposals",
      {net.draw(share, {1, 1, 3, 2}), net.draw(offset, {1, 1, 3, 8}), net.stored(codes_of<quint<8>>(0.06F), {6, 4})},
      {{"pre_nms_topn", 5}, {"post_nms_topn", 3}, {"iou_threshold", 0.4F}, {"image_size", std::vector{14.0F, 16.0F}}},
      {fine, share, {}});
  net.show_all("GetValidCount", {deltas}, {{"score_index", 1}, {"id_index", 3}}, {fine, {}, {}});
  net.show_all("HeatmapMaxKeypoint", {net.draw(codes_of<qint<8>>(0.2F), {2, 3, 4, 2}), net.draw(fine, {2, 4})}, {},
               {fine, fine});

  const attribute_map size{{"output_height", 2}, {"output_width", 3}};
  const value_id x = net.draw(offset, {2, 5, 6, 2});
  net.show("CropAndResize",
           {x, net.draw(codes_of<quint<8>>(0.005F, 20), {3, 4}), net.draw(dtype::int32, {3}, 0, 1, -1)}, size, fine);
  net.show("SampleRegions", {x, net.draw(share, {2, 2, 4})}, size, offset);
  attribute_map pyramid = size;
  pyramid["spatial_scales"] = std::vector{0.02F, 0.01F, 0.005F, 0.0025F};
  const value_id coarse = net.draw(share, {2, 3, 3, 2});
  net.show("PyramidRoiAlign", {net.draw(codes_of<quint<8>>(2), {2, 5, 4}), x, coarse, x, coarse}, pyramid, fine);
  return net;
}

/// (trip, true, a, b, table) -> (whether to go on, b, a + table[trip], the sums of that)
inline graph swapping_trip(bool may_stop) {
  network body;
  const value_id trip = body.input({}, dtype::int64);
  const value_id goes_on = body.input({}, dtype::boolean);
  const value_id a = body.input({2, 3}, dtype::int64);
  const value_id b = body.input({2, 3}, dtype::int64);
  const value_id next = body.add("Add", {a, body.add("Gather", {body.input({4, 3}, dtype::int64), trip})});
  if (!may_stop) return body.ending_in({goes_on, b, next, body.add("ReduceSum", {next, body.integers({1})})});
  return body.ending_in({body.add("Less", {body.add("ReduceSum", {next}), body.integers({20})}), b, next});
}

inline drawn_network control_flow() {
  drawn_network net;
  const value_id a = net.draw(dtype::int64, {2, 3}, -9, 9);
  const value_id table = net.draw(dtype::int64, {4, 3}, -9, 9);
  const value_id zeros = net.constant(tensor(dtype::int64, {2, 3}));
  const value_id condition = net.draw(dtype::boolean, {}, 0, 1);
  net.show_all("Loop", {net.integers({4}), no_value, a, zeros, table}, {{"states", 2}, {"scan_output_axes", shape{1}}},
               {{}, {}, {}}, {swapping_trip(false)});
  net.show_all("Loop", {net.draw(dtype::int64, {}, -1, 4), condition, a, zeros, table}, {{"states", 2}}, {{}, {}},
               {swapping_trip(true)});

  network dividing;
  const value_id dividend = dividing.input({2, 3}, dtype::int64);
  const graph quotient = dividing.ending_in({dividing.add("Div", {dividend, dividing.input({3}, dtype::int64)})});
  network fixed;
  fixed.input({2, 3}, dtype::int64);
  fixed.input({3}, dtype::int64);
  const graph constant = fixed.ending_in({fixed.constant({{2, 3}, shape{1, 2, 3, 4, 5, 6}})});
  const value_id divisor = net.draw(dtype::int64, {3}, 1, 4);
  net.show_all("If", {condition, a, divisor}, {}, {{}}, {quotient, constant});
  net.show_all("If", {net.constant(detail::scalar_tensor(true)), a, divisor}, {}, {{}}, {quotient, constant});
  net.show_all("CompassLayer", {a, net.draw(dtype::int64, {3}, 1, 4, 0)}, {}, {{}}, {quotient});

  network summing;
  const value_id total = summing.input({2, 3}, dtype::int64);
  const value_id term = summing.input({2, 3}, dtype::int64);
  const graph running_sum = summing.ending_in({summing.add("Add", {total, term}), total});
  net.show_all("WithState", {a, a}, {{"states", 1}}, {{}}, {running_sum});
  return net;
}

inline drawn_network recurrent_layers(const std::string& scheme) {
  drawn_network net;
  const value_id x = net.draw(dtype::float32, {4, 2, 150}, -1, 1);
  const auto operands = [&](std::int64_t directions, std::int64_t gates) {
    return std::vector{x, net.weights({directions, 6 * gates, 150}, -0.2, 0.2), net.weights({directions, 6 * gates, 6}),
                       net.weights({directions, 12 * gates})};
  };
  std::vector<value_id> full = operands(2, 4);
  full.insert(full.end(), {net.draw(dtype::int32, {2}, 0, 4, 5), net.draw(dtype::float32, {2, 2, 6}, -1, 1),
                           net.draw(dtype::float32, {2, 2, 6}, -2, 2), net.weights({2, 18})});
  net.show_all("LSTM", full, {{"direction", "bidirectional"}, {"clip", 2.5F}, {"cell_clip", 1.5F}}, {{}, {}, {}});
  net.show("LSTM", operands(1, 4), {{"input_forget", 1}, {"layout", 1}});
  net.show_all("GRU", operands(1, 3), {{"direction", "reverse"}}, {{}, {}});
  net.show("GRU", operands(1, 3),
           {{"linear_before_reset", 1}, {"activations", std::vector<std::string>{"SignBit", "Clip"}}});
  net.show("RNN", operands(1, 1), {{"activations", std::vector<std::string>{"LeakyRelu"}}});
  sample_list calibration = net.drawn(8);
  net.model = quantize(net.model, calibration, {.scheme = scheme}).model;
  return net;
}

inline std::map<std::string, drawn_network> operator_networks() {
  return {{"integers", plain_integers()},
          {"wide", wide_numbers()},
          {"bytes", functions_of_codes<quint<8>>(arithmetic_kind::exact)},
          {"words", functions_of_codes<qint<16>>(arithmetic_kind::tflite)},
          {"indexing", indexing()},
          {"images", images()},
          {"detectors", detectors()},
          {"control", control_flow()},
          {"recurrent_w8a8", recurrent_layers("w8a8")},
          {"recurrent_w16a16", recurrent_layers("w16a16")}};
}

}  // namespace requant::test
