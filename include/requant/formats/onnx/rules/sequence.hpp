// Import rules for sequences and optional values. A graph holds only tensors, so these are resolved on import.
//
// A sequence is the output of a stand-in node: a "Sequence", whose inputs are its elements, or a "SplitSequence". The
// rules look through these, which leaves them unused. One that anything else reads is an unsupported operator.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/onnx/composer.hpp>

namespace requant::detail::onnx {

inline value_id add_sequence(node_import& in, const std::string& kind, std::vector<value_id> operands,
                             attribute_map attributes = {}) {
  const value_id sequence = in.add(kind, std::move(operands), std::move(attributes));
  in.builder().sequences[sequence] = &in.builder().model.nodes.back();
  return sequence;
}

/// The stand-in of input 0.
inline const node& find_sequence(const node_import& in) {
  const auto found = in.builder().sequences.find(in.input(0));
  require(found != in.builder().sequences.end(), "a sequence is supported only within the graph that makes it");
  return *found->second;
}

inline std::vector<value_id> sequence_elements(const node_import& in) {
  const node& source = find_sequence(in);
  require(source.op == "Sequence", "the length of the sequence is not known");
  return source.inputs;
}

/// The constant position in input `index`, which may count back from `length`, and is at most `last`.
inline std::ptrdiff_t sequence_position(const node_import& in, std::size_t index, std::int64_t length,
                                        std::int64_t last) {
  require(!in.has_input(index) || (in.constant(index) != nullptr && in.constant(index)->size() == 1),
          "a position in a sequence must be one constant");
  const std::int64_t given = in.has_input(index) ? to_vector<std::int64_t>(*in.constant(index)).front() : last;
  const std::int64_t position = given < 0 ? given + length : given;
  require(0 <= position && position <= last, "position ", given, " is outside a sequence of ", length);
  return position;
}

inline value_id sequence_construct(node_import& in, const composer&) {
  in.attributes.erase("dtype");
  return add_sequence(in, "Sequence", in.inputs);
}

inline value_id sequence_insert(node_import& in, const composer&) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t length = std::ssize(elements);
  elements.insert(elements.begin() + sequence_position(in, 2, length, length), in.input(1));
  return add_sequence(in, "Sequence", elements);
}

inline value_id sequence_erase(node_import& in, const composer&) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t length = std::ssize(elements);
  elements.erase(elements.begin() + sequence_position(in, 1, length, length - 1));
  return add_sequence(in, "Sequence", elements);
}

/// The stand-in's inputs are the tensor and the length of each part.
inline value_id split_to_sequence(node_import& in, const composer& make) {
  const std::int64_t axis = in.take("axis", std::int64_t{0});
  const bool squeezes = !in.take("keepdims", true) && !in.has_input(1);
  value_id lengths = in.has_input(1) ? make.cast(in.input(1), dtype::int64) : make.integer(1);
  const auto rank = in.has_input(1) ? in.builder().rank(in.input(1)) : 0;
  require(rank.has_value(), "the rank of input 'split' must be known");
  if (*rank == 0) {
    const value_id whole = make.extent(in.input(0), axis);
    lengths = make("Min", {make("Sub", {whole, make("Range", {make.integer(0), whole, lengths})}), lengths});
  }
  return add_sequence(in, "SplitSequence", {in.input(0), lengths}, {{"axis", axis}, {"squeezes", squeezes ? 1 : 0}});
}

inline value_id sequence_at(node_import& in, const composer& make) {
  const node& source = find_sequence(in);
  const value_id position = in.input(1);
  if (source.op == "Sequence") {
    const std::int64_t length = std::ssize(source.inputs);
    return source.inputs[static_cast<std::size_t>(sequence_position(in, 1, length, length - 1))];
  }
  const std::int64_t axis = attribute_or(source.attributes, "axis", std::int64_t{0});
  const value_id lengths = source.inputs[1];
  const value_id end = make("Gather", {make("CumSum", {lengths, make.integer(0)}), make.as_extent(position)});
  const value_id part =
      make.slice(source.inputs[0], axis, make("Sub", {end, make("Gather", {lengths, position})}), end);
  return attribute_or(source.attributes, "squeezes", false) ? make("Squeeze", {part, make.integers({axis})}) : part;
}

inline value_id sequence_length(node_import& in, const composer& make) {
  const node& source = find_sequence(in);
  return source.op == "Sequence" ? make.integer(std::ssize(source.inputs)) : make("Size", {source.inputs[1]});
}

inline value_id concat_from_sequence(node_import& in, const composer& make) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t axis = in.take("axis", std::int64_t{0});
  if (in.take("new_axis", false)) {
    std::ranges::transform(elements, elements.begin(), [&](value_id x) { return make.unsqueeze(x, {axis}); });
  }
  return in.add_main("Concat", elements, {{"axis", axis}});
}

/// An optional value that is there is the value itself.
inline void import_optional(node_import& in) { in.set_output(0, in.input(0)); }

inline value_id optional_has_element(node_import& in, const composer& make) {
  return make.constant(scalar_tensor(in.has_input(0)));
}

inline constexpr auto sequence_rules = std::to_array<import_rule>({
    {"ConcatFromSequence", spelt_out<concat_from_sequence>},
    {"Optional", import_optional},
    {"OptionalGetElement", import_optional},
    {"OptionalHasElement", spelt_out<optional_has_element>},
    {"SequenceAt", spelt_out<sequence_at>},
    {"SequenceConstruct", spelt_out<sequence_construct>},
    {"SequenceEmpty", spelt_out<sequence_construct>},
    {"SequenceErase", spelt_out<sequence_erase>},
    {"SequenceInsert", spelt_out<sequence_insert>},
    {"SequenceLength", spelt_out<sequence_length>},
    {"SplitToSequence", spelt_out<split_to_sequence>},
});

}  // namespace requant::detail::onnx
