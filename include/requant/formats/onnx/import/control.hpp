// Import rules for control flow. A Scan becomes a Loop that gathers its own slices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY void append_ids(std::vector<value_id>& ids, std::span<const value_id> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

REQUANT_LAZY void set_outputs(node_import& in, std::span<const value_id> results) {
  require(results.size() >= in.outputs.size(), "its body has too few outputs");
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.set_output(i, results[i]);
  }
}

REQUANT_LAZY void import_if(node_import& in) {
  in.inputs = {in.input(0)};
  append_ids(in.inputs, in.captures);
  in.keep({in.take_body("then_branch"), in.take_body("else_branch")});
}

REQUANT_LAZY void import_loop(node_import& in) {
  if (in.inputs.size() < 2) in.inputs.resize(2, no_value);
  in.attributes["states"] = static_cast<std::int64_t>(in.inputs.size() - 2);
  append_ids(in.inputs, in.captures);
  graph body = in.take_body("body");
  require(!body.outputs.empty(), "its body has no outputs");
  const std::size_t count = body.outputs.size() - 1;
  set_outputs(in, in.make().with_bodies({.op = std::string(ops::loop::name),
                                         .inputs = in.inputs,
                                         .attributes = in.attributes,
                                         .bodies = {std::move(body)}},
                                        count));
}

/// A body (states..., slices..., captures...) -> (states..., slices...), and what it runs over.
struct scan {
  graph body{};
  std::vector<value_id> states{};
  std::vector<value_id> sequences;
  std::vector<value_id> captures{};

  // An entry for each sequence read or written, or none for all zeros.
  shape input_axes{};
  shape input_directions{};
  shape output_axes{};
  shape output_directions{};

  /// Adds the Loop, and returns its last states and its stacked slices.
  REQUANT_LAZY std::vector<value_id> add_to(const node_builder& outer) && {
    require(!sequences.empty() && body.inputs.size() == states.size() + sequences.size() + captures.size() &&
                body.outputs.size() >= states.size(),
            "its body does not fit its inputs");
    const std::size_t count = body.outputs.size();
    fill(input_axes, sequences.size());
    fill(input_directions, sequences.size());
    fill(output_axes, count - states.size());
    fill(output_directions, count - states.size());

    node loop{.op = std::string(ops::loop::name), .inputs = {length(outer), no_value}};
    loop.attributes = {{"states", std::ssize(states)}, {"scan_output_axes", output_axes}};
    append_ids(loop.inputs, states);
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      loop.inputs.push_back(input_directions[i] != 0 ? outer.reversed(sequences[i], input_axes[i]) : sequences[i]);
    }
    append_ids(loop.inputs, captures);
    make_loop_body(outer.name());
    loop.bodies.push_back(std::move(body));

    std::vector<value_id> results = outer.with_bodies(std::move(loop), count);
    for (std::size_t i = 0; i < output_axes.size(); ++i) {
      value_id& stack = results[states.size() + i];
      if (output_directions[i] != 0) stack = outer.reversed(stack, output_axes[i]);
    }
    return results;
  }

 private:
  REQUANT_LAZY static void fill(shape& settings, std::size_t count) {
    require(settings.empty() || settings.size() == count, "expected ", count, " axes or directions, not ", settings);
    settings.resize(count);
  }

  /// That of the longest sequence, so that a shorter one is an error.
  REQUANT_LAZY value_id length(const node_builder& outer) const {
    value_id longest = outer.extent(sequences[0], input_axes[0]);
    for (std::size_t i = 1; i < sequences.size(); ++i) {
      longest = outer(ops::max::name, {longest, outer.extent(sequences[i], input_axes[i])});
    }
    return longest;
  }

  REQUANT_LAZY void make_loop_body(const std::string& name) {
    const value_id trip = body.add_value({.name = name + "/trip", .type = dtype::int64});
    const value_id condition = body.add_value({.name = name + "/condition", .type = dtype::boolean});
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      value_id& input = body.inputs[states.size() + i];
      const value_id whole = body.add_value({.name = name + "/sequence", .type = body.values[input].type});
      const std::string gather(ops::gather::name);
      body.nodes.push_front({text(name, "/", gather), gather, {whole, trip}, {input}, {{"axis", input_axes[i]}}, {}});
      input = whole;
    }
    body.inputs.insert(body.inputs.begin(), {trip, condition});
    body.outputs.insert(body.outputs.begin(), node_builder(body, name)(ops::identity::name, {condition}));
  }
};

/// Opset 8 has a batch axis in front of every operand, which makes it a scan of scans.
REQUANT_LAZY scan over_batches(scan inner, const std::string& name) {
  scan outer{.sequences = inner.states, .captures = inner.captures};
  append_ids(outer.sequences, inner.sequences);
  const node_builder body(outer.body, name);
  for (std::vector<value_id>* operands : {&inner.states, &inner.sequences, &inner.captures}) {
    for (value_id& id : *operands) {
      id = body.input();
    }
  }
  outer.body.outputs = std::move(inner).add_to(body);
  return outer;
}

REQUANT_LAZY void import_scan(node_import& in) {
  const bool has_batches = in.opset < 9;
  require(!has_batches || !in.has_input(0), "input 'sequence_lens' is not supported");
  const std::ptrdiff_t first_state = has_batches ? 1 : 0;
  const std::int64_t sequences = in.take("num_scan_inputs", std::int64_t{0});
  require(0 < sequences && sequences <= std::ssize(in.inputs) - first_state, "attribute 'num_scan_inputs' is wrong");
  for (auto i = static_cast<std::size_t>(first_state); i < in.inputs.size(); ++i) {
    in.input(i);
  }
  scan steps{.body = in.take_body("body"),
             .states = {in.inputs.begin() + first_state, in.inputs.end() - sequences},
             .sequences = {in.inputs.end() - sequences, in.inputs.end()},
             .captures = in.captures,
             .input_axes = in.take("scan_input_axes", shape{}),
             .input_directions = in.take(has_batches ? "directions" : "scan_input_directions", shape{}),
             .output_axes = in.take("scan_output_axes", shape{}),
             .output_directions = in.take("scan_output_directions", shape{})};
  require_no_attributes(in);
  if (has_batches) steps = over_batches(std::move(steps), in.name);
  set_outputs(in, std::move(steps).add_to(in.make()));
}

REQUANT_LAZY rule_table<node_reader> control_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"If", import_if},
      {"Loop", import_loop},
      {"Scan", import_scan},
  };
  return rules;
}

}  // namespace requant::detail::onnx
