// Import rules for sequences and optional values. A graph holds only tensors, so these are resolved on import.
//
// A sequence is the output of a stand-in node. The rules look through these, which leaves them unused. One that
// anything else reads is an unsupported operator.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Its inputs are the elements.
struct listed_sequence {
  static constexpr std::string_view name = "Sequence";
};

/// Its inputs are a tensor and the length of each part.
struct split_sequence {
  static constexpr std::string_view name = "SplitSequence";

  std::int64_t axis = 0;
  bool squeezes = false;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("squeezes", squeezes);
  }
};

REQUANT_LAZY value_id add_sequence(node_import& in, std::string_view kind, std::vector<value_id> operands,
                                   attribute_map attributes = {}) {
  const value_id sequence = in.add(kind, std::move(operands), std::move(attributes));
  in.builder().sequences[sequence] = &in.builder().model.nodes.back();
  return sequence;
}

/// The stand-in of input 0.
REQUANT_LAZY const node& find_sequence(const node_import& in) {
  const auto found = in.builder().sequences.find(in.input(0));
  require(found != in.builder().sequences.end(), "a sequence is supported only within the graph that makes it");
  return *found->second;
}

REQUANT_LAZY std::vector<value_id> sequence_elements(const node_import& in) {
  const node& source = find_sequence(in);
  require(source.is<listed_sequence>(), "the length of the sequence is not known");
  return source.inputs;
}

/// The constant position in input `index`, which may count back from `length`, and is at most `last`.
REQUANT_LAZY std::ptrdiff_t sequence_position(const node_import& in, std::size_t index, std::int64_t length,
                                              std::int64_t last) {
  require(!in.has_input(index) || (in.constant(index) != nullptr && in.constant(index)->size() == 1),
          "a position in a sequence must be one constant");
  const std::int64_t given = in.has_input(index) ? to_vector<std::int64_t>(*in.constant(index)).front() : last;
  const std::int64_t position = given < 0 ? given + length : given;
  require(0 <= position && position <= last, "position ", given, " is outside a sequence of ", length);
  return position;
}

REQUANT_LAZY value_id sequence_construct(node_import& in, const node_builder&) {
  in.attributes.erase("dtype");
  return add_sequence(in, listed_sequence::name, in.inputs);
}

REQUANT_LAZY value_id sequence_insert(node_import& in, const node_builder&) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t length = std::ssize(elements);
  elements.insert(elements.begin() + sequence_position(in, 2, length, length), in.input(1));
  return add_sequence(in, listed_sequence::name, elements);
}

REQUANT_LAZY value_id sequence_erase(node_import& in, const node_builder&) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t length = std::ssize(elements);
  elements.erase(elements.begin() + sequence_position(in, 1, length, length - 1));
  return add_sequence(in, listed_sequence::name, elements);
}

REQUANT_LAZY value_id split_to_sequence(node_import& in, const node_builder& make) {
  const std::int64_t axis = in.take("axis", std::int64_t{0});
  const bool squeezes = !in.take("keepdims", true) && !in.has_input(1);
  value_id lengths = in.has_input(1) ? make.cast(in.input(1), dtype::int64) : make.integer(1);
  const auto rank = in.has_input(1) ? in.builder().rank(in.input(1)) : 0;
  require(rank.has_value(), "the rank of input 'split' must be known");
  if (*rank == 0) {
    const value_id whole = make.extent(in.input(0), axis);
    lengths = make(ops::min::name,
                   {make(ops::sub::name, {whole, make(ops::range::name, {make.integer(0), whole, lengths})}), lengths});
  }
  return add_sequence(in, split_sequence::name, {in.input(0), lengths}, to_attributes(split_sequence{axis, squeezes}));
}

REQUANT_LAZY value_id sequence_at(node_import& in, const node_builder& make) {
  const node& source = find_sequence(in);
  const value_id position = in.input(1);
  if (source.is<listed_sequence>()) {
    const std::int64_t length = std::ssize(source.inputs);
    return source.inputs[static_cast<std::size_t>(sequence_position(in, 1, length, length - 1))];
  }
  const auto [axis, squeezes] = source.as<split_sequence>();
  const value_id lengths = source.inputs[1];
  const value_id end =
      make(ops::gather::name, {make(ops::cum_sum::name, {lengths, make.integer(0)}), make.as_extent(position)});
  const value_id part = make.slice(source.inputs[0], axis,
                                   make(ops::sub::name, {end, make(ops::gather::name, {lengths, position})}), end);
  return squeezes ? make(ops::squeeze::name, {part, make.integers({axis})}) : part;
}

REQUANT_LAZY value_id sequence_length(node_import& in, const node_builder& make) {
  const node& source = find_sequence(in);
  return source.is<listed_sequence>() ? make.integer(std::ssize(source.inputs))
                                      : make(ops::size::name, {source.inputs[1]});
}

REQUANT_LAZY value_id concat_from_sequence(node_import& in, const node_builder& make) {
  std::vector<value_id> elements = sequence_elements(in);
  const std::int64_t axis = in.take("axis", std::int64_t{0});
  if (in.take("new_axis", false)) {
    std::ranges::transform(elements, elements.begin(), [&](value_id x) { return make.unsqueeze(x, {axis}); });
  }
  return in.add_main(ops::concat::name, elements, {{"axis", axis}});
}

/// An optional value that is there is the value itself.
REQUANT_LAZY void import_optional(node_import& in) { in.set_output(0, in.input(0)); }

REQUANT_LAZY value_id optional_has_element(node_import& in, const node_builder& make) {
  return make.constant(scalar_tensor(in.has_input(0)));
}

REQUANT_LAZY rule_table<node_reader> sequence_readers() {
  static constexpr format_rule<node_reader> rules[] = {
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
  };
  return rules;
}

}  // namespace requant::detail::onnx
