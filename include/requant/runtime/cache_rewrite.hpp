// Finding a model's key and value caches, and making it append to them in place.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/movement/family.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Overwrites the end of input 0 along `axis` with input 1, and gives input 0. No file holds this operator.
struct append_to_cache {
  static constexpr std::string_view name = "AppendToCache";
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }

  REQUANT_LAZY void infer(shape_context& context) const {
    const operand& cache = context.input(0);
    const operand& added = context.input(1);
    const std::size_t along = resolve_axis(axis, cache.rank());
    shape expected = cache.extents;
    if (added.rank() == cache.rank()) expected[along] = std::min(added.extents[along], cache.extents[along]);
    require(added.extents == expected && added.type == cache.type, "a cache of shape ", cache.extents, " cannot take ",
            added.extents);
    context.set_output(0, cache.type, cache.extents);
  }

  step prepare(auto, plan_context& context) const {
    const operand& cache = context.input(0);
    const std::size_t parts = split_at(cache.extents, resolve_axis(axis, cache.rank())).outer;
    context.view();
    return [parts, part = cache.bytes() / parts, added = context.input(1).bytes() / parts](const frame& run) {
      for (std::size_t i = 0; i < parts; ++i) {
        std::memcpy(run.output(0).data() + (i + 1) * part - added, run.input(1).data() + i * added, added);
      }
    };
  }
};

/// One cache of a rewritten model.
struct cache_link {
  value_id past;   ///< the model's own input, of which only the shape is still read
  value_id cache;  ///< a new input, with room for the added tokens at its end
  std::size_t axis;
};

class cache_rewrite {
 public:
  /// A cache is an output that is one of the inputs with something appended. `model` loses those outputs.
  REQUANT_LAZY static std::vector<cache_link> apply(graph& model, const registry& operators) {
    cache_rewrite work(model);
    std::erase_if(model.outputs, [&](value_id id) { return work.take_cache(id); });
    work.leave_only_shapes(operators);
    return std::move(work.links_);
  }

 private:
  explicit cache_rewrite(graph& model) : model_(model), producers_(find_producers(model)) {}

  /// What `id` was converted from, or else itself.
  REQUANT_LAZY value_id unconverted(value_id id) const {
    while (id < producers_.size() && producers_[id] != no_node) {
      const node& source = model_.nodes[producers_[id]];
      const bool converts = source.is<ops::quantize, ops::dequantize, ops::requantize, ops::cast, ops::concat>();
      if (!converts || source.inputs.size() != 1) break;
      id = source.inputs[0];
    }
    return id;
  }

  REQUANT_LAZY bool take_cache(value_id output) {
    const value_id present = unconverted(output);
    if (producers_[present] == no_node) return false;
    node& join = model_.nodes[producers_[present]];
    if (!join.is<ops::concat>() || join.inputs.size() != 2) return false;
    const value_id past = unconverted(join.inputs[0]);
    const value& declared = model_.values[past];
    if (std::ranges::count(model_.inputs, past) == 0 || !declared.extents) return false;
    const std::size_t axis = resolve_axis(join.as<ops::concat>().axis, declared.extents->size());
    if ((*declared.extents)[axis] != dynamic_extent) return false;

    const value& joined = model_.values[present];
    const dtype type = joined.type == dtype::wide ? dtype::wide : declared.type;
    const value_id cache = model_.add_value({declared.name + ":cache", type, declared.extents, joined.quantized});
    model_.inputs.push_back(cache);
    join.op = append_to_cache::name;
    join.inputs[0] = cache;
    links_.push_back({past, cache, axis});
    return true;
  }

  REQUANT_LAZY bool is_past(value_id id) const { return std::ranges::count(links_, id, &cache_link::past) > 0; }

  REQUANT_LAZY void leave_only_shapes(const registry& operators) {
    for (node& current : model_.nodes) {
      if (!operators.has(current, trait::reads_shape) || !current.has_input(0)) continue;
      if (const value_id origin = unconverted(current.inputs[0]); is_past(origin)) current.inputs[0] = origin;
    }
    sort_nodes(model_);
    for (const node& current : model_.nodes) {
      for (const value_id id : current.inputs) {
        if (operators.has(current, trait::reads_shape) || !is_past(id)) continue;
        fail(describe(current), " reads the cache '", model_.values[id].name, "' before it is appended to");
      }
    }
  }

  graph& model_;
  std::vector<std::size_t> producers_;
  std::vector<cache_link> links_;
};

}  // namespace requant::detail
