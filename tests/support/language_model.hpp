// A language model of one attention layer, with a key and value cache, as an exporter writes it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <requant/evaluate/feedback.hpp>

#include "support/networks.hpp"

namespace requant::test {

/// Inputs: input_ids, attention_mask?, position_ids?, past.key, past.value. Outputs: logits, present.key,
/// present.value.
class language_model {
 public:
  static constexpr std::int64_t vocabulary = 40;
  static constexpr std::int64_t heads = 2;
  static constexpr std::int64_t head_size = 8;

  struct features {
    bool has_mask = true;
    bool has_positions = true;
  };

  static graph with(features wanted) { return language_model(wanted).net_.model; }
  static std::vector<carry> caches() { return {{"present.*", "past.*"}}; }

  static tensor tokens(random_source& random, std::int64_t batch, std::int64_t count) {
    tensor ids(dtype::int64, {batch, count});
    std::ranges::generate(ids.values<std::int64_t>(), [&] { return random.integer(0, vocabulary - 1); });
    return ids;
  }

  /// `ids`, empty caches, and a mask and positions that are left to be filled.
  static std::vector<tensor> sample_of(const graph& model, const tensor& ids) {
    const std::int64_t batch = ids.extents().front();
    std::vector inputs{ids};
    inputs.resize(model.inputs.size() - 2, tensor(dtype::int64, {batch, 0}));
    inputs.resize(model.inputs.size(), tensor(dtype::float32, {batch, heads, 0, head_size}));
    return inputs;
  }

 private:
  static constexpr std::int64_t width = heads * head_size;
  static constexpr std::int64_t longest = 64;

  explicit language_model(features wanted) {
    const value_id ids = token_input("input_ids");
    const value_id mask = wanted.has_mask ? token_input("attention_mask") : no_value;
    const value_id positions = wanted.has_positions ? token_input("position_ids") : no_value;
    const value_id past_key = cache_input("past.key");
    const value_id past_value = cache_input("past.value");

    const value_id past = extent_of(past_key, 2);
    const value_id total = net_.add("Add", {past, extent_of(ids, 1)});
    const value_id places = net_.add("Range", {past, total, integer(1)});
    const value_id x =
        net_.add("Add", {look_up(vocabulary, ids), look_up(longest, wanted.has_positions ? positions : places)});
    const value_id keys = append("present.key", past_key, heads_of(x));
    const value_id values = append("present.value", past_value, heads_of(x));
    const value_id mixed = attend(heads_of(x), keys, values, visible(places, total, mask));
    const value_id logits = net_.add("Linear", {net_.add("Add", {x, mixed}), net_.weights({vocabulary, width})});
    net_.model.outputs = {logits, keys, values};
  }

  value_id token_input(const std::string& name) {
    return net_.model.add_input(name, dtype::int64, shape{dynamic_extent, dynamic_extent});
  }

  value_id cache_input(const std::string& name) {
    return net_.model.add_input(name, dtype::float32, shape{dynamic_extent, heads, dynamic_extent, head_size});
  }

  value_id integer(std::int64_t number) { return net_.constant(detail::scalar_tensor(number)); }
  value_id extent_of(value_id x, std::int64_t axis) {
    return net_.add("Gather", {net_.add("Shape", {x}), integer(axis)});
  }
  value_id look_up(std::int64_t rows, value_id ids) { return net_.add("Gather", {net_.weights({rows, width}), ids}); }
  value_id transposed(value_id x, const shape& order) { return net_.add("Transpose", {x}, {{"perm", order}}); }

  value_id heads_of(value_id x) {
    const value_id projected = net_.add("Linear", {x, net_.weights({width, width}, -0.4, 0.4)});
    return transposed(net_.add("Reshape", {projected, net_.integers({0, 0, heads, head_size})}), {0, 2, 1, 3});
  }

  value_id append(const std::string& name, value_id past, value_id added) {
    return net_.model.add_node(name, "Concat", {past, added}, {{"axis", std::int64_t{2}}});
  }

  /// Whether the token at each of `places` may see each of all.
  value_id visible(value_id places, value_id total, value_id mask) {
    const value_id all = net_.add("Range", {integer(0), total, integer(1)});
    const value_id causal = net_.add("LessOrEqual", {all, net_.add("Unsqueeze", {places, net_.integers({1})})});
    if (mask == no_value) return causal;
    const value_id present = net_.add("Cast", {mask}, {{"to", static_cast<std::int64_t>(dtype::boolean)}});
    return net_.add("And", {causal, net_.add("Unsqueeze", {present, net_.integers({1, 2})})});
  }

  value_id attend(value_id queries, value_id keys, value_id values, value_id kept) {
    const value_id scores = net_.add("MatMul", {queries, transposed(keys, {0, 1, 3, 2})});
    const value_id hiding =
        net_.add("Where", {kept, net_.number(0), net_.number(std::numeric_limits<float>::lowest())});
    const value_id shares = net_.add("Softmax", {net_.add("Add", {scores, hiding})}, {{"axis", std::int64_t{-1}}});
    const value_id mixed = transposed(net_.add("MatMul", {shares, values}), {0, 2, 1, 3});
    return net_.add("Reshape", {mixed, net_.integers({0, 0, width})});
  }

  network net_;
};

}  // namespace requant::test
