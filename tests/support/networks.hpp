// Building small float networks, for the tests of passes and of the quantizer.
#pragma once

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/runtime/session.hpp>

#include "support/random.hpp"

namespace requant::test {

class network {
 public:
  value_id input(shape extents, dtype type = dtype::float32) {
    return model.add_input(detail::text("x", model.inputs.size()), type, std::move(extents));
  }

  value_id constant(tensor contents) { return model.add_constant(next_name(), std::move(contents)); }
  value_id number(float real) { return constant(detail::scalar_tensor(real)); }
  value_id integers(const shape& elements) { return constant(detail::vector_tensor(elements)); }
  value_id weights(const shape& extents, double low = -1, double high = 1) {
    return constant(noise(extents, low, high));
  }

  value_id add(std::string op, std::vector<value_id> operands, attribute_map attributes = {}) {
    return model.add_node(op + next_name(), op, std::move(operands), std::move(attributes));
  }

  /// A convolution of a channel-first tensor, between transposes, as an importer writes it.
  value_id conv(value_id x, const shape& filter, attribute_map attributes = {}) {
    const value_id channel_last = add("Transpose", {x}, {{"perm", shape{0, 2, 3, 1}}});
    return add("Transpose", {add("Conv", {channel_last, weights(filter)}, std::move(attributes))},
               {{"perm", shape{0, 3, 1, 2}}});
  }

  graph ending_in(std::vector<value_id> outputs) {
    model.outputs = std::move(outputs);
    return model;
  }

  tensor noise(const shape& extents, double low = -1, double high = 1) {
    return {extents, random_.reals(detail::element_count(extents), low, high)};
  }

  /// Samples for a network with one float input.
  sample_list samples(std::size_t count, const shape& extents, double low = -1, double high = 1) {
    std::vector<std::vector<tensor>> all(count);
    std::ranges::generate(all, [&] { return std::vector{noise(extents, low, high)}; });
    return sample_list(std::move(all));
  }

  graph model;

 private:
  std::string next_name() const { return detail::text("_", model.values.size()); }

  random_source random_{2026};
};

/// The operators of a graph in order, as in "Conv Relu".
inline std::string operators_of(const graph& model) {
  std::string list;
  for (const node& current : model.nodes) {
    list += (list.empty() ? "" : " ") + current.op;
  }
  return list;
}

inline double sqnr_db(const tensor& expected, const tensor& actual) {
  if (expected.extents() != actual.extents()) return -999;
  const auto wanted = detail::to_vector<double>(expected);
  const auto found = detail::to_vector<double>(actual);
  double signal = 0;
  double noise = 1e-30;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    signal += wanted[i] * wanted[i];
    noise += (wanted[i] - found[i]) * (wanted[i] - found[i]);
  }
  return 10 * std::log10(signal / noise);
}

/// How well the first output of `changed` follows that of `original`.
inline double agreement_db(const graph& original, const graph& changed, const std::vector<tensor>& inputs) {
  return sqnr_db(session(original).run(inputs)[0], session(changed).run(inputs)[0]);
}

/// The same for one output over all of `data`.
inline double pooled_db(const graph& original, const graph& changed, data_source& data, std::size_t output = 0) {
  const auto results_of = [&](const graph& model) {
    session running(model);
    std::vector<double> all;
    for (std::size_t index = 0; index < data.size(); ++index) {
      std::ranges::copy(detail::to_vector<double>(running.run(data.sample(index))[output]), std::back_inserter(all));
    }
    return detail::vector_tensor(all);
  };
  return sqnr_db(results_of(original), results_of(changed));
}

}  // namespace requant::test
