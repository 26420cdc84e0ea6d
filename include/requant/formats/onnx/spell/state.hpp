// Spelling out what keeps a state. ONNX remembers nothing between runs, so each state becomes an input `state.N` and an
// output `next_state.N`, which the caller carries. They hold real numbers, and all start as zeros.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/common/splice.hpp>
#include <requant/formats/onnx/spell/node_spelling.hpp>
#include <requant/graph/quantized_tensor.hpp>

namespace requant::detail::onnx {

class carried_state {
 public:
  REQUANT_LAZY carried_state(const node_spelling& out, const value& like, const std::optional<shape>& extents)
      : out_(out) {
    require(!out.is_in_body, "a state inside a branch or a loop cannot be carried");
    const auto is_taken = [&](const std::vector<value_id>& ends, const std::string& name) {
      return std::ranges::any_of(ends, [&](value_id id) { return out.part.values[id].name == name; });
    };
    std::size_t number = 0;
    while (is_taken(out.part.inputs, text("state.", number)) ||
           is_taken(out.part.outputs, text("next_state.", number))) {
      ++number;
    }
    const dtype type = like.quantized ? dtype::float32 : like.type;
    before_ = out.part.add_input(text("state.", number), type, extents);
    after_ = out.part.outputs.emplace_back(out.part.add_value({text("next_state.", number), type, extents}));
  }

  value_id before() const noexcept { return before_; }

  REQUANT_LAZY void leave(value_id next) const {
    const value_id numbers = out_.reals(next);
    out_.part.nodes.push_back({out_.part.values[after_].name, std::string(ops::identity::name), {numbers}, {after_}});
  }

 private:
  const node_spelling& out_;
  value_id before_ = no_value;
  value_id after_ = no_value;
};

REQUANT_LAZY bool is_all_zeros(const value& first) {
  if (!first.constant) return false;
  const auto numbers =
      to_vector<double>(first.quantized ? dequantize_tensor(*first.constant, *first.quantized) : *first.constant);
  return std::ranges::count(numbers, 0.0) == std::ssize(numbers);
}

/// A state that starts otherwise has a second one beside it, which tells whether a run has gone before.
REQUANT_LAZY value_id current_value(const node_spelling& out, const carried_state& state, std::size_t index) {
  const value& first = out.input(index);
  if (is_all_zeros(first)) return out.codes(state.before(), first);
  const carried_state has_run(out, {.type = dtype::boolean}, shape{1});
  has_run.leave(out.make.constant(broadcast_to(scalar_tensor(true), {1})));
  const value_id choice = out.make.reshape(has_run.before(), {out.make.integers({})});
  return out.codes(out.make(ops::where::name, {choice, state.before(), out.reals(out.input_id(index))}), first);
}

REQUANT_LAZY bool spell_with_state(const node_spelling& out) {
  const auto count = static_cast<std::size_t>(out.as<ops::with_state>().states);
  require(out.source.bodies.size() == 1 && count <= out.source.inputs.size(),
          "expected one body, and its first states");
  std::vector<carried_state> states;
  std::vector<value_id> operands = out.source.inputs;
  for (std::size_t index = 0; index < count; ++index) {
    operands[index] = current_value(out, states.emplace_back(out, out.input(index), out.input(index).extents), index);
  }
  const std::vector<value_id> results = splice(out.part, out.source.bodies[0], operands);
  for (std::size_t index = 0; index < results.size(); ++index) {
    index < count ? states[index].leave(results[index]) : out.give(results[index], index - count);
  }
  return true;
}

// ---- Streaming layers ----

/// The last `count` frames along a new first axis. The state holds all but the newest.
REQUANT_LAZY value_id last_frames(const node_spelling& out, std::int64_t count) {
  const node_builder& make = out.make;
  const value_id newest = out.move(ops::unsqueeze::name, {out.input_id(0), make.integers({0})});
  if (count == 1) return newest;
  shape kept = out.extents(0);
  kept.insert(kept.begin(), count - 1);
  const carried_state history(out, out.input(0), kept);
  const value_id frames =
      out.move(ops::concat::name, {out.codes(history.before(), out.input(0)), newest}, {{"axis", 0}});
  history.leave(out.move(ops::slice::name, {frames, make.integers({1}), make.integers({count})}));
  return frames;
}

REQUANT_LAZY bool spell_fifo(const node_spelling& out) {
  out.give(last_frames(out, out.as<ops::fifo>().size));
  return true;
}

/// The frames become the rows of an image, which one window covers from top to bottom.
REQUANT_LAZY bool spell_buffer_temp_conv(const node_spelling& out) {
  const node_builder& make = out.make;
  const auto op = out.as<ops::buffer_temp_conv>();
  const shape filter = out.constant(1).extents();
  const std::int64_t count = (filter.at(1) - 1) * op.dilation + 1;
  const value_id image =
      out.move(ops::reshape::name, {last_frames(out, count), make.integers({1, count, -1, filter.at(2) * op.group})});
  std::vector<value_id> operands = out.source.inputs;
  operands[0] = image;
  operands[1] = out.part.add_constant(
      out.input(1).name, reshaped(out.constant(1), {filter[0], filter[1], 1, filter[2]}), out.input(1).quantized);
  attribute_map attributes = out.source.attributes;
  attributes.erase("dilation");
  attributes["dilations"] = shape{op.dilation, 1};
  const value_id row = out.labelled(make.main(ops::conv::name, operands, attributes), out.output());
  const value_id extents = make.concat({make.extents(out.input_id(0), 0, -1), make.integers({filter[0]})});
  out.give(out.move(ops::reshape::name, {row, extents}));
  return true;
}

REQUANT_LAZY rule_table<node_speller> state_spellers() {
  static constexpr format_rule<node_speller> rules[] = {
      {ops::buffer_temp_conv::name, spell_buffer_temp_conv},
      {ops::fifo::name, spell_fifo},
      {ops::with_state::name, spell_with_state},
  };
  return rules;
}

}  // namespace requant::detail::onnx
