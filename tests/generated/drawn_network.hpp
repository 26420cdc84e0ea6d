// A network that is put together node by node in its final types, and that knows how to draw its samples.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/networks.hpp"
#include "support/nodes.hpp"

namespace requant::test {

class drawn_network : public network {
 public:
  using codes_or_plain = std::optional<quantization>;

  /// An input with elements from `low` to `high`. The network must refuse one that is `bad`.
  value_id draw(dtype type, shape extents, std::int64_t low, std::int64_t high, std::optional<std::int64_t> bad = {}) {
    ranges_.push_back({low, high, bad});
    return input(std::move(extents), type);
  }

  /// An input with any of these codes.
  value_id draw(const quantization& quantized, shape extents) {
    const value_id id = draw(quantized.storage(), std::move(extents), quantized.codes.min, quantized.codes.max);
    model.values[id].quantized = quantized;
    return id;
  }

  value_id stored(const quantization& quantized, const shape& extents) {
    const value_id id = constant(elements(quantized.storage(), extents, {quantized.codes.min, quantized.codes.max}));
    model.values[id].quantized = quantized;
    return id;
  }

  /// Adds a node whose results are all outputs of the network, so that no fault hides behind a later node.
  std::vector<value_id> show_all(const std::string& op, std::vector<value_id> operands, attribute_map attributes,
                                 const std::vector<codes_or_plain>& results, std::vector<graph> bodies = {}) {
    std::vector<value_id> ids(results.size());
    std::ranges::transform(results, ids.begin(), [&](const codes_or_plain& quantized) {
      return model.outputs.emplace_back(
          model.add_value({.name = detail::text("y", model.outputs.size()), .quantized = quantized}));
    });
    model.nodes.push_back(
        {model.values[ids.front()].name, op, std::move(operands), ids, std::move(attributes), std::move(bodies)});
    return ids;
  }

  value_id show(const std::string& op, std::vector<value_id> operands, attribute_map attributes = {},
                const codes_or_plain& result = {}) {
    return show_all(op, std::move(operands), std::move(attributes), {result}).front();
  }

  sample_list drawn(std::size_t count) {
    std::vector<std::vector<tensor>> all(count);
    std::ranges::generate(all, [&] { return sample(); });
    return sample_list(std::move(all));
  }

  /// One for each input that has a bad element.
  std::vector<std::vector<tensor>> bad_samples() {
    std::vector<std::vector<tensor>> all;
    for (std::size_t i = 0; i < ranges_.size(); ++i) {
      if (!ranges_[i].bad) continue;
      tensor& spoilt = all.emplace_back(sample())[i];
      const tensor element = detail::converted(detail::scalar_tensor(*ranges_[i].bad), spoilt.type());
      std::ranges::copy(element.bytes(), spoilt.bytes().last(element.bytes().size()).begin());
    }
    return all;
  }

 private:
  struct element_range {
    std::int64_t low;
    std::int64_t high;
    std::optional<std::int64_t> bad{};
  };

  tensor elements(dtype type, const shape& extents, const element_range& range) {
    if (is_floating(type)) return noise(extents, static_cast<double>(range.low), static_cast<double>(range.high));
    shape numbers(detail::element_count(extents));
    std::ranges::generate(numbers, [&] { return source_.integer(range.low, range.high); });
    return detail::converted(tensor(extents, numbers), type);
  }

  std::vector<tensor> sample() {
    std::vector<tensor> inputs;
    for (const value_id id : model.inputs) {
      inputs.push_back(elements(model.values[id].type, *model.values[id].extents, ranges_[inputs.size()]));
    }
    return inputs;
  }

  std::vector<element_range> ranges_;
  random_source source_{7};
};

inline attribute_map to_type(dtype type) { return {{"to", static_cast<std::int64_t>(type)}}; }

}  // namespace requant::test
