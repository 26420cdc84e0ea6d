// A float graph that rounds wherever an integer model does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/quantize/convert/activation_ranges.hpp>
#include <requant/quantize/refine/refinement_job.hpp>
#include <requant/train/gradients.hpp>

namespace requant::detail::train {

/// The codes of one computed value, or of several that must share them.
struct activation_grid {
  quantization start;
  value_id map = no_value;         ///< the constant [step, zero point] that its FakeQuantize nodes read
  std::vector<std::string> names;  ///< of the values whose ranges set it; none if no range does
  const node* origin = nullptr;    ///< the first node to need it
};

/// A convolution or a matrix product with integer weights.
struct layer_site {
  const node* source;
  value_id weights;
  value_id bias;
  std::size_t input_grid;
  std::size_t output_grid;
};

/// The values of the float graph keep their ids, and stand for what is left after rounding. Constants hold the integer
/// model's codes.
struct simulated_model {
  graph model;
  std::vector<activation_grid> grids{};
  std::vector<layer_site> layers{};
  std::vector<value_id> twins;  ///< for each value of the float graph, the same in the integer one, or `no_value`
};

/// Reads where to round from the integer model itself, so that no operator's quantize rule is stated twice.
class simulator {
 public:
  /// `integer` must be the job's choices, converted. The result points into the job's float graph.
  REQUANT_LAZY static simulated_model of(const refinement_job& job, const graph& integer) {
    simulator builder(job, job.calibrated.fused(), integer);
    for (const node& current : job.calibrated.fused().nodes) {
      builder.add_node(current);
    }
    return std::move(builder.result_);
  }

 private:
  REQUANT_LAZY simulator(const refinement_job& job, const graph& fused, const graph& integer)
      : fused_(fused),
        integer_(integer),
        operators_(job.calibrated.operators()),
        integer_producers_(find_producers(integer)),
        range_names_(range_names_of(job, fused)),
        result_{.model = {.values = fused.values, .inputs = fused.inputs, .outputs = fused.outputs},
                .twins = std::vector<value_id>(fused.values.size(), no_value)} {
    for (const node& current : integer.nodes) {
      twin_nodes_.emplace(current.name, &current);
    }
    for (std::size_t i = 0; i < fused.inputs.size(); ++i) {
      result_.twins[fused.inputs[i]] = integer.inputs.at(i);
    }
  }

  REQUANT_LAZY static std::vector<std::string> range_names_of(const refinement_job& job, graph model) {
    const graph_editor links(model, job.calibrated.operators());
    const activation_ranges ranges(job.calibrated.statistics(), job.choices);
    std::vector<std::string> names;
    for (value_id id = 0; id < model.values.size(); ++id) {
      names.push_back(model.values[ranges.range_owner(id, links)].name);
    }
    return names;
  }

  REQUANT_LAZY void add_node(const node& source) {
    node copy = source;
    if (source.is<ops::cast>() && is_floating(fused_.values[source.outputs[0]].type)) {
      copy.attributes["to"] = static_cast<std::int64_t>(dtype::float32);
    }
    const auto found = twin_nodes_.find(source.name);
    if (found == twin_nodes_.end()) {
      result_.model.nodes.push_back(std::move(copy));
      return;
    }
    const node& twin = *found->second;
    const bool has_codes_for_weights = is_layer(source, fused_, operators_) && is_layer(twin, integer_, operators_) &&
                                       integer_.values[twin.inputs[1]].quantized;
    const bool keeps_operands = twin.op == source.op || twin.is<ops::identity>();
    if (has_codes_for_weights) copy.inputs.resize(3, no_value);  // an integer layer always has a bias
    for (std::size_t i = 0; keeps_operands && i < copy.inputs.size(); ++i) {
      if (twin.has_input(i)) copy.inputs[i] = as_read(source, copy.inputs[i], twin.inputs[i]);
    }
    node& added = result_.model.nodes.emplace_back(std::move(copy));
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      if (source.has_output(i) && twin.has_output(i)) added.outputs[i] = as_written(source, twin, i);
    }
    if (has_codes_for_weights && grids_.contains(twin.inputs[0])) {
      result_.layers.push_back(
          {&source, added.inputs[1], added.inputs[2], grids_.at(twin.inputs[0]), grids_.at(twin.outputs[0])});
    }
  }

  /// The value that a node reads in place of `id`, where its twin reads `codes`.
  REQUANT_LAZY value_id as_read(const node& source, value_id id, value_id codes) {
    const value& read = integer_.values[codes];
    if (!read.quantized) return id;
    if (read.constant) {
      const tensor* own = id == no_value ? nullptr : fused_.values[id].constant.get();
      const bool is_same_operand =
          is_layer(source, fused_, operators_) || (own != nullptr && own->extents() == read.constant->extents());
      return is_same_operand ? result_.model.add_value(read) : id;
    }
    if (id == no_value || codes == result_.twins[id] || !read.quantized->is_per_tensor()) return id;

    // The converter has put a Quantize or a Requantize here. A join brings its parts to the range of its output.
    const bool is_joined =
        source.is<ops::concat, ops::where>() || integer_.nodes[integer_producers_[codes]].is<ops::requantize>();
    grids_[codes] = grid_for(*read.quantized, range_names_[is_joined ? source.outputs[0] : id], source);
    const value_id rounded = result_.model.add_value({.name = fused_.values[id].name + ":rounded"});
    add_rounding(id, grids_[codes], rounded);
    return rounded;
  }

  /// The value that a node writes in place of its output `index`.
  REQUANT_LAZY value_id as_written(const node& source, const node& twin, std::size_t index) {
    const value_id id = source.outputs[index];
    const value_id codes = twin.outputs[index];
    result_.twins[id] = codes;
    const std::optional<quantization>& written = integer_.values[codes].quantized;
    if (!written || !written->is_per_tensor()) return id;

    const quantize_rule rule = operators_.at(twin).rule;
    const bool has_own_range = rule == quantize_rule::weighted || rule == quantize_rule::rescale;
    const auto kept = std::ranges::find_if(twin.inputs, [&](value_id input) {
      return grids_.contains(input) && integer_.values[input].quantized == written;
    });
    if (!has_own_range && kept != twin.inputs.end()) {
      grids_[codes] = grids_[*kept];
      std::vector<std::string>& names = result_.grids[grids_[codes]].names;
      if (!names.empty()) names.push_back(fused_.values[id].name);
      if (rule == quantize_rule::pass_through || copies_elements(source, operators_)) return id;
    } else if (twin.is<ops::identity>()) {  // the same codes, read in another way
      grids_[codes] = grid_for(*written, {}, source);
      return id;
    } else {
      grids_[codes] = grid_for(*written, range_names_[id], source);
    }
    const value_id exact = result_.model.add_value({.name = fused_.values[id].name + ":exact"});
    add_rounding(exact, grids_[codes], id);
    return exact;
  }

  REQUANT_LAZY std::size_t grid_for(const quantization& codes, const std::string& name, const node& origin) {
    const auto named = grids_by_name_.find(name);
    if (named != grids_by_name_.end() && result_.grids[named->second].start == codes) return named->second;
    const affine& map = codes.per_tensor();
    const tensor numbers = vector_tensor<float>({map.scale, static_cast<float>(map.zero_point)});
    activation_grid added{codes, result_.model.add_constant(name + ":map", numbers), {}, &origin};
    if (!name.empty() && grids_by_name_.emplace(name, result_.grids.size()).second) added.names = {name};
    result_.grids.push_back(std::move(added));
    return result_.grids.size() - 1;
  }

  REQUANT_LAZY void add_rounding(value_id from, std::size_t grid, value_id to) {
    const code_range codes = result_.grids[grid].start.codes;
    result_.model.nodes.push_back(
        {.name = result_.model.values[to].name + ":rounding",
         .op = std::string(fake_quantize::name),
         .inputs = {from, result_.grids[grid].map},
         .outputs = {to},
         .attributes = {{"lowest", static_cast<float>(codes.min)}, {"highest", static_cast<float>(codes.max)}}});
  }

  const graph& fused_;
  const graph& integer_;
  const registry& operators_;
  std::vector<std::size_t> integer_producers_;
  std::vector<std::string> range_names_;  ///< for each value, the name under which a recipe keeps its range
  std::map<std::string_view, const node*> twin_nodes_;
  std::map<value_id, std::size_t> grids_;  ///< by a value of the integer model
  std::map<std::string, std::size_t> grids_by_name_;
  simulated_model result_;
};

}  // namespace requant::detail::train
