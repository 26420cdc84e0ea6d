// If, Loop and Switch. Tensors cross into and out of a subgraph as their stored numbers, whatever their scales.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/operands.hpp>

namespace requant::detail::compass {

/// Makes output `index` of a body have the type and the codes of `wanted`.
REQUANT_LAZY void convert_output(graph& body, std::size_t index, const value& wanted) {
  const value found = body.values[body.outputs[index]];
  if (found.type == wanted.type && found.quantized == wanted.quantized) return;
  const node_builder make(body, found.name);
  const value_id stored = found.quantized ? make(ops::identity::name, {body.outputs[index]}) : body.outputs[index];
  body.values[stored].type = found.type;
  body.outputs[index] = make.cast(stored, wanted.type);
  value& result = body.values[body.outputs[index]];
  result = {result.name, wanted.type, found.extents, wanted.quantized};
}

/// Bottom `index` as input `wanted` of a body takes it.
REQUANT_LAZY value_id passed_in(layer_import& in, std::size_t index, const value& wanted) {
  const port& bottom = in.layer.bottom(index);
  require(bottom.extents == wanted.extents, "input ", index, " has the shape ", bottom.extents,
          ", but the subgraph's '", wanted.name, "' has ", *wanted.extents);
  return bottom.format.storage == wanted.type ? in.bottom(index) : raw_as(in, index, wanted.type);
}

// ---- If ----

/// Each branch has inputs of its own, but the operator's bodies both take them all.
REQUANT_LAZY void import_if(layer_import& in) {
  const layer& source = in.layer;
  node choice{.op = std::string(ops::branch::name), .inputs = {in.cast(in.raw(0), dtype::boolean)}};
  std::vector<value> taken;
  for (const char* key : {"then_branch", "else_branch"}) {
    const graph& body = choice.bodies.emplace_back(in.subgraph(key));
    require(source.integer(text(key, "_inputs_num")) == std::ssize(body.inputs) &&
                body.outputs.size() == source.tops.size(),
            "'", key, "' has ", body.inputs.size(), " inputs and ", body.outputs.size(), " outputs, which do not fit");
    for (const value_id id : body.inputs) {
      choice.inputs.push_back(passed_in(in, choice.inputs.size(), taken.emplace_back(body.values[id])));
    }
  }
  require(choice.inputs.size() == source.bottoms.size(), "it has more inputs than its branches take");

  graph& if_true = choice.bodies[0];
  graph& if_false = choice.bodies[1];
  const std::size_t then_count = if_true.inputs.size();
  for (std::size_t i = 0; i < taken.size(); ++i) {
    graph& other = i < then_count ? if_false : if_true;
    other.inputs.insert(other.inputs.begin() + static_cast<std::ptrdiff_t>(i), other.add_value(taken[i]));
  }
  for (std::size_t i = 0; i < source.tops.size(); ++i) {
    convert_output(if_true, i, in.declared(i));
    convert_output(if_false, i, in.declared(i));
  }
  const std::vector<value_id> results = in.with_bodies(std::move(choice), source.tops.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (const auto quantized = in.declared(i).quantized) in.labelled(results[i], *quantized);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.set_top(i, in.noted(results[i], in.declared(i).type, source.tops[i].extents));
  }
}

/// Each branch is passed only what it reads.
REQUANT_LAZY void write_if(node_export& out) {
  require(out.source.bodies.size() == 2, "expected two branches");
  std::vector bottoms{out.bottom(0)};
  fields settings;
  for (const std::size_t branch : {0U, 1U}) {
    graph body = out.source.bodies[branch];
    std::vector<port> operands;
    const std::vector<value_id> all = std::exchange(body.inputs, {});
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto reads = [&](const node& inner) { return std::ranges::count(inner.inputs, all[i]) > 0; };
      if (std::ranges::none_of(body.nodes, reads) && std::ranges::count(body.outputs, all[i]) == 0) continue;
      body.inputs.push_back(all[i]);
      bottoms.push_back(operands.emplace_back(out.bottom(1 + i)));
    }
    const std::string key = branch == 0 ? "then_branch" : "else_branch";
    settings.set(key, out.subgraph(body, operands));
    settings.set(key + "_inputs_num", operands.size());
  }
  out.add("If", bottoms, all_tops(out)).entries.merge(settings.entries);
}

// ---- Loop ----

/// Makes input `index` of a loop's body the scalar of `type` that the operator passes.
REQUANT_LAZY void take_scalar(graph& body, std::size_t index, dtype type) {
  const value_id declared = body.inputs[index];
  const value wanted = body.values[declared];
  const node_builder make(body, wanted.name);
  body.inputs[index] = body.add_value({wanted.name + "/scalar", type, shape{}});
  const value_id number = make.cast(body.inputs[index], wanted.type);
  body.nodes.push_back(
      {wanted.name, std::string(ops::reshape::name), {number, make.integers(*wanted.extents)}, {declared}});
}

/// The operator stacks the slices along a new axis, which is then joined with their first.
REQUANT_LAZY value_id joined_slices(layer_import& in, value_id stack, const value& slice, const port& top) {
  shape stacked = *slice.extents;
  const std::size_t trips = element_count(top.extents) / std::max<std::size_t>(element_count(stacked), 1);
  stacked.insert(stacked.begin(), static_cast<std::int64_t>(trips));
  shape joined = with_rank(top.extents, 1);
  joined.front() = -1;
  return in(ops::reshape::name, {in.noted(stack, slice.type, stacked), in.integers(joined)});
}

REQUANT_LAZY void import_loop(layer_import& in) {
  const layer& source = in.layer;
  const auto states = static_cast<std::size_t>(count_of(source, "dependency_inputs_num", 0));
  const std::size_t results = states + static_cast<std::size_t>(count_of(source, "scan_outputs_num", 0));
  graph body = in.subgraph("body");
  require(source.bottoms.size() >= 2 + states && source.tops.size() == results, "its operands do not fit ", states,
          " carried values and ", results - states, " scan outputs");
  require(body.inputs.size() == source.bottoms.size() && body.outputs.size() == 1 + results, "'body' has ",
          body.inputs.size(), " inputs and ", body.outputs.size(), " outputs, which do not fit");

  node loop{.op = std::string(ops::loop::name), .inputs = {raw_as(in, 0, dtype::int64), raw_as(in, 1, dtype::boolean)}};
  loop.attributes["states"] = static_cast<std::int64_t>(states);
  for (std::size_t i = 2; i < body.inputs.size(); ++i) {
    loop.inputs.push_back(passed_in(in, i, body.values[body.inputs[i]]));
    if (i < 2 + states) convert_output(body, i - 1, body.values[body.inputs[i]]);
  }
  take_scalar(body, 0, dtype::int64);
  take_scalar(body, 1, dtype::boolean);
  convert_output(body, 0, {.type = dtype::boolean});
  sort_nodes(body);
  loop.bodies.push_back(body);

  const std::vector<value_id> outputs = in.with_bodies(std::move(loop), results);
  const auto given = [&](std::size_t i) -> const value& { return body.values[body.outputs[1 + i]]; };
  for (std::size_t i = 0; i < results; ++i) {
    if (given(i).quantized) in.labelled(outputs[i], *given(i).quantized);
  }
  for (std::size_t i = 0; i < results; ++i) {
    const port& top = source.tops[i];
    in.set_top(i, i < states ? in.noted(outputs[i], given(i).type, top.extents)
                             : joined_slices(in, outputs[i], given(i), top));
  }
}

REQUANT_LAZY void write_loop(node_export& out) {
  const auto op = out.as<ops::loop>();
  const auto states = static_cast<std::size_t>(op.states);
  const shape& axes = op.scan_output_axes;
  require(out.source.bodies.size() == 1, "expected one body");
  require(std::ranges::count(axes, 0) == std::ssize(axes), "Compass stacks only along axis 0");
  graph body = out.source.bodies[0];
  require(body.inputs.size() >= 2 && body.outputs.size() == 1 + out.source.outputs.size(),
          "the body has other operands");

  const auto scalar = [&](std::size_t index, dtype type, std::int64_t fallback) {
    body.values[body.inputs[index]].type = type;
    return out.source.has_input(index) ? out.reshaped(out.bottom(index), {})
                                       : out.add_constant(scalar_tensor(fallback), plain_port(type, {}));
  };
  std::vector bottoms{scalar(0, dtype::int64, std::numeric_limits<std::int32_t>::max()), scalar(1, dtype::boolean, 1)};
  if (!out.source.has_input(1)) body.outputs[0] = body.inputs[1];  // such a loop ignores its body's condition
  for (std::size_t i = 2; i < out.source.inputs.size(); ++i) {
    bottoms.push_back(out.bottom(i));
  }

  // Compass joins the slices along their first axis, so each gets a new one. Rows of scalars become [trips, 1].
  std::vector<port> tops = all_tops(out);
  for (std::size_t i = states; i < tops.size(); ++i) {
    body.outputs[1 + i] = node_builder(body, tops[i].name).unsqueeze(body.outputs[1 + i], {0});
    value& slice = body.values[body.outputs[1 + i]];
    slice.quantized = out.output(i).quantized;
    if (tops[i].rank() == 1) tops[i] = out.temporary(tops[i].with_extents({tops[i].extents[0], 1}));
  }
  const std::string name = out.subgraph(body, bottoms);
  layer& added = out.add("Loop", bottoms, tops);
  added.set("body", name);
  added.set("dependency_inputs_num", states);
  added.set("scan_outputs_num", tops.size() - states);
  for (std::size_t i = states; i < tops.size(); ++i) {
    if (out.top(i).rank() == 1) out.add_reshape(tops[i], out.top(i));
  }
}

// ---- Switch ----

/// The first input that is not empty, or else the last. Where shapes are fixed, `optimize` makes the choice.
REQUANT_LAZY void import_switch(layer_import& in) {
  const dtype type = in.layer.top().format.storage;
  const auto candidate = [&](std::size_t index) { return in.cast(in.plain(in.unmeasured(index)), type); };
  in.layer.bottom(0);
  value_id chosen = candidate(in.layer.bottoms.size() - 1);
  for (std::size_t index = in.layer.bottoms.size() - 1; index-- > 0;) {
    const value_id earlier = candidate(index);
    node choice{.op = std::string(ops::branch::name),
                .inputs = {in.cast(in(ops::size::name, {earlier}), dtype::boolean), earlier, chosen}};
    for (const std::size_t branch : {0U, 1U}) {
      graph& body = choice.bodies.emplace_back();
      const node_builder make(body, in.name());
      const std::array operands{make.input(type), make.input(type)};
      body.outputs = {make(ops::identity::name, {operands[branch]})};
    }
    chosen = in.with_bodies(std::move(choice), 1).front();
  }
  in.set_top(0, chosen);
}

}  // namespace requant::detail::compass
