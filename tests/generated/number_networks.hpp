// Networks of the operators that compute: on plain integers, on wide numbers and on codes.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "generated/drawn_network.hpp"

namespace requant::test {

inline constexpr std::array comparisons{"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"};

/// Reductions and running totals of x[2, 3, 4]. `sums` are the codes of those that rescale.
inline void show_folds(drawn_network& net, value_id x, const drawn_network::codes_or_plain& sums = {}) {
  const drawn_network::codes_or_plain same = net.model.values[x].quantized;
  net.show("ReduceSum", {x, net.integers({0, 2})}, {}, sums);
  net.show("ReduceMean", {x, net.integers({1})}, {{"keepdims", 0}}, sums);
  net.show("ReduceL1", {x, net.integers({2})}, {}, sums);
  net.show("ReduceL2", {x, net.integers({0})}, {}, sums);
  net.show("ReduceSumSquare", {x, net.integers({1})}, {}, sums);
  net.show("ReduceProd", {x, net.integers({1})}, {}, sums);
  net.show("ReduceMax", {x, net.integers({0, 2})}, {}, same);
  net.show("ReduceMin", {x, net.integers({1, 2})}, {}, same);
  net.show("VectorNorm", {x}, {}, sums);
  net.show("CumSum", {x, net.integers({1})}, {{"reverse", 1}}, sums);
  net.show("CumProd", {x, net.integers({2})}, {{"exclusive", 1}}, sums);
  net.show("ArgMax", {x}, {{"axis", 1}});
  net.show("ArgMin", {x}, {{"axis", 2}, {"select_last_index", 1}});
  net.show_all("TopK", {x, net.integers({2})}, {{"axis", 1}, {"largest", 0}}, {same, {}});
}

inline drawn_network plain_integers() {
  drawn_network net;
  const value_id a = net.draw(dtype::int32, {2, 3, 4}, -70000, 70000);
  const value_id b = net.draw(dtype::int32, {2, 1, 4}, -3, 3);
  for (const char* op :
       {"Add", "Mul", "Max", "Min", "PRelu", "Pow", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "RoundingShift"}) {
    net.show(op, {a, b});
  }
  for (const char* op : {"Neg", "Abs", "Sign", "Relu", "BitwiseNot", "BitLength"}) {
    net.show(op, {a});
  }
  net.show("Mul", {a, a});
  net.show("Sub", {b, a}, {{"min", -500.0F}, {"max", 9000.0F}});
  net.show("Clip", {a}, {{"min", -2.5F}});
  net.show("Div", {a, net.draw(dtype::int32, {3, 1}, -9, -1, 0)});
  net.show("Mod", {a, net.draw(dtype::int32, {4}, 1, 99, 0)});
  net.show_all("DivMod", {a, b}, {}, {{}, {}});
  net.show("BitShift", {a, b}, {{"direction", "RIGHT"}});
  net.show("MatMul", {a, b}, {{"transpose_b", 1}});
  net.show("Histogram", {a}, {{"lower", -50000.0F}, {"upper", 60000.0F}, {"bins", 5}});
  net.show("ConvInteger", {a, net.draw(dtype::int32, {2, 2, 2}, -70000, 70000)}, {{"group", 2}, {"pads", shape{1, 0}}});
  net.show("Quantize", {a}, {}, codes_of<qint<8>>(400, 5));
  show_folds(net, a);

  const value_id huge = net.show("Cast", {a}, to_type(dtype::uint64));
  const value_id small = net.show("CastLike", {b, huge});
  net.show("Max", {huge, small});
  net.show("Greater", {huge, small});
  net.show("BitShift", {huge, small}, {{"direction", "LEFT"}});
  net.show("Cast", {huge}, to_type(dtype::float32));
  net.show("Cast", {net.draw(dtype::float32, {9}, -300, 300)}, to_type(dtype::int8));

  const value_id truth = net.show("Cast", {b}, to_type(dtype::boolean));
  const value_id less = net.show("Less", {a, b});
  for (const char* op : {"And", "Or", "Xor", "Equal"}) {
    net.show(op, {truth, less});
  }
  net.show("Where", {net.show("Not", {truth}), a, b});

  const attribute_map digits{{"radix", 3}, {"group_size", 5}};
  const value_id packed = net.show("Pack", {net.draw(dtype::uint8, {2, 13}, 0, 2, 3)}, digits);
  net.show("Unpack", {packed, net.integers({13})}, digits);
  return net;
}

inline drawn_network wide_numbers() {
  drawn_network net;
  const auto wide = [&](const shape& extents, std::int64_t low, std::int64_t high) {
    return net.add("Cast", {net.draw(dtype::float32, extents, low, high)}, to_type(dtype::wide));
  };
  const auto weights = [&](const shape& extents) {
    return net.constant(detail::converted(net.noise(extents), dtype::wide));
  };
  const value_id a = wide({2, 3, 4}, -2, 2);
  const value_id b = wide({3, 1}, -3, 3);

  // These come out side by side, since a port for each would only make the test slower to compile.
  std::vector<value_id> results;
  for (const char* op : {"Abs",        "Acos",      "Acosh", "Asin",  "Asinh",          "Atan",
                         "Atanh",      "Ceil",      "Celu",  "Cos",   "Cosh",           "Elu",
                         "Erf",        "Exp",       "Expm1", "Floor", "Gelu",           "HardSigmoid",
                         "HardSwish",  "LeakyRelu", "Log",   "Log1p", "Mish",           "Neg",
                         "Reciprocal", "Relu",      "Relu6", "Round", "Selu",           "Shrink",
                         "Sigmoid",    "Sign",      "Sin",   "Sinh",  "Softplus",       "Softsign",
                         "Sqrt",       "Swish",     "Tan",   "Tanh",  "ThresholdedRelu"}) {
    results.push_back(net.add(op, {a}));
  }
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Hypot", "Max", "Min", "PRelu"}) {
    results.push_back(net.add(op, {a, b}));
  }
  net.show("Concat", results, {{"axis", 0}});
  net.show("Gelu", {a}, {{"approximate", "tanh"}});
  net.show("Clip", {a}, {{"max", 0.7F}});
  net.show("Add", {a, b}, {{"min", 0.0F}});
  net.show("Where", {net.show("Less", {a, b}), a, b});
  net.show("Softmax", {a, net.draw(dtype::boolean, {3, 1}, 0, 1)}, {{"axis", 1}});
  net.show("LogSoftmax", {a});
  net.show("LayerNormalization", {a, weights({4}), weights({4})});
  net.show("RMSNormalization", {a, weights({4})});
  net.show("GroupNormalization", {a, weights({4}), weights({4})}, {{"num_groups", 2}});
  net.show("Linear", {a, weights({5, 4}), weights({5})}, {{"min", -0.5F}});
  net.show("MatMul", {a, wide({2, 4, 2}, -9, 9)}, {{"alpha", 0.3F}});
  net.show("Pad", {a, net.integers({0, 1, 0, 0, 0, 2})});
  net.show("Cast", {a}, to_type(dtype::float32));
  net.show("Cast", {a}, to_type(dtype::int16));
  net.show("Dequantize", {net.show("Quantize", {a}, {}, codes_of<quint<8>>(0.013F, 120))}, to_type(dtype::wide));
  net.show("Dequantize", {net.draw(codes_of<qint<24>>(1e-3F, 9), {5})}, to_type(dtype::wide));
  show_folds(net, a);

  network chain;
  const graph function = chain.ending_in({chain.add("Sin", {chain.add("Exp", {chain.input({2, 3, 4}, dtype::wide)})})});
  net.show_all("Table", {a}, {}, {{}}, {function});
  return net;
}

/// `Q` is the type of most of its codes.
template <quantized_type Q>
drawn_network functions_of_codes(arithmetic_kind arithmetic) {
  drawn_network net;
  net.model.arithmetic = arithmetic;
  const auto spanning = [](float width, std::int32_t zero_point) {
    return codes_of<Q>(width / (1 << Q::bits), zero_point);
  };
  const quantization narrow = spanning(4, 100);
  const quantization broad = spanning(23, 90);
  const value_id a = net.draw(narrow, {2, 3, 4});
  const value_id b = net.draw(codes_of<qint<8>>(0.021F, -7), {3, 1});
  const value_id alike = net.draw(narrow, {4});
  for (const char* op : {"Div", "Mod", "Pow", "Hypot"}) {
    net.show(op, {a, b}, {}, broad);
  }
  for (const char* op : comparisons) {
    net.show(op, {a, b});
  }
  const value_id bound = net.stored(codes_of<qint<20>>(narrow.per_tensor().scale / 2048), {4});
  const value_id partly_a = net.show("Where", {net.show("Less", {a, bound}), a, alike}, {}, narrow);
  for (const char* op : comparisons) {
    net.show(op, {a, partly_a});
  }
  net.show("Cast", {net.show("Identity", {a}, {}, spanning(900, 100))}, to_type(dtype::int8));
  net.show("Cast", {a}, to_type(dtype::boolean));
  net.show("Hardmax", {a}, {{"axis", 1}}, narrow);
  net.show("Histogram", {a}, {{"lower", -1.0F}, {"bins", 4}});
  show_folds(net, a, broad);

  const attribute_map weighted{{"mantissas", shape{20000, 3, 5}}, {"shifts", shape{17, 0, 0}}, {"min", -1.0F}};
  net.show("Add", {a, b}, weighted, broad);
  net.show("Sub", {a, alike}, weighted, broad);
  net.show("Mul", {a, b}, {{"mantissas", shape{31000}}, {"shifts", shape{22}}}, broad);

  const quantization sums = codes_of<qint<48>>(1);
  const quantization filter = codes_of<quint<8>>(0.002F, 131);
  net.show("Linear", {a, net.stored(filter, {5, 4}), net.weights({5})}, {{"keep_sums", 1}}, sums);
  net.show("Conv", {a, net.stored(filter, {6, 2, 2})}, {{"keep_sums", 1}, {"group", 2}, {"pads", shape{1, 1}}}, sums);

  const quantization per_row{{{0.02F, 3}, {0.011F, -9}, {0.5F, 0}}, qint<8>::codes, 1};
  const value_id rows = net.add("Quantize", {net.draw(dtype::float32, {2, 3, 4}, -3, 3)});
  net.model.values[rows].quantized = per_row;
  net.show("Dequantize", {rows});
  return net;
}

}  // namespace requant::test
