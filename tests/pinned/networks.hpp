// Seeded float networks for the operator families that tests/generated/networks.hpp leaves out. Each has one input.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/networks.hpp"

namespace requant::test {

inline graph recurrent_cells() {
  constexpr std::int64_t features = 5;
  constexpr std::int64_t units = 3;
  network net;
  const value_id x = net.input({4, 2, features});
  const auto cell = [&](const std::string& op, std::int64_t gates, std::int64_t directions) {
    return net.add(op,
                   {x, net.weights({directions, gates * units, features}),
                    net.weights({directions, gates * units, units}), net.weights({directions, 2 * gates * units})},
                   {{"direction", directions == 2 ? "bidirectional" : "forward"}});
  };
  return net.ending_in({cell("RNN", 1, 1), cell("GRU", 3, 1), cell("LSTM", 4, 2)});
}

inline graph reductions() {
  network net;
  const value_id x = net.input({2, 3, 19});
  std::vector<value_id> outputs;
  for (const char* op : {"ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceMin"}) {
    outputs.push_back(net.add(op, {x, net.integers({2})}));
  }
  outputs.push_back(net.add("ReduceProd", {x, net.integers({1})}));
  outputs.push_back(net.add("CumSum", {x, net.integers({2})}));
  outputs.push_back(net.add("ArgMax", {x}, {{"axis", 2}}));
  outputs.push_back(net.add("Hardmax", {x}));
  return net.ending_in(std::move(outputs));
}

inline graph comparisons_and_quotients() {
  network net;
  const value_id x = net.input({3, 21});
  const value_id positive = net.add("Add", {net.add("Abs", {x}), net.weights({21}, 0.5, 1)});
  const value_id above = net.add("Greater", {x, net.weights({21})});
  const value_id between = net.add("And", {above, net.add("LessOrEqual", {x, net.number(0.5F)})});
  return net.ending_in({net.add("Where", {between, x, positive}), net.add("Div", {x, positive}),
                        net.add("Pow", {positive, x}), net.add("Hypot", {x, positive}), between});
}

/// Few, since a 16-bit table can take 128 kB.
inline graph functions() {
  network net;
  const value_id x = net.input({2, 37});
  const value_id curved = net.add("Celu", {net.add("Asin", {x})});
  return net.ending_in({net.add("Gelu", {curved}), net.add("Log1p", {net.add("Exp", {x})})});
}

inline graph resizing() {
  network net;
  const value_id x = net.input({1, 3, 4, 5});
  const value_id scales = net.constant({{4}, std::vector{1.0F, 2.0F, 1.5F, 1.0F}});
  return net.ending_in({net.add("Resize", {x, no_value, scales}, {{"mode", "linear"}}),
                        net.add("Resize", {x, no_value, scales}, {{"mode", "cubic"}})});
}

}  // namespace requant::test
