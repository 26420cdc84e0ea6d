// A .tosa file before it is encoded: a list of operators, each with the one tensor that it gives.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <requant/formats/tosa/schema.hpp>
#include <requant/graph/graph.hpp>

namespace requant::detail::tosa {

/// An index into `program::operations`.
using tensor_id = std::size_t;

using byte_list = std::vector<std::uint8_t>;

/// One field of an operator's attributes.
using setting = std::variant<bool, std::int32_t, shape, byte_list>;

struct operation {
  opcode code = opcode::none;
  std::vector<tensor_id> inputs{};
  number_type type = number_type::int32;
  shape extents{};
  std::vector<setting> settings{};  ///< in the order of the schema
  byte_list contents{};             ///< of a constant
  std::string name{};
};

struct program {
  std::deque<operation> operations{};  ///< a deque, so that references outlive an addition
  std::vector<tensor_id> inputs{};
  std::vector<tensor_id> outputs{};

  REQUANT_LAZY tensor_id add(operation added) {
    const std::size_t count = element_count(added.extents);
    require(std::ssize(added.extents) <= level::max_rank, "it needs more than ", level::max_rank, " axes");
    require(added.type == number_type::shape || (count > 0 && count <= std::size_t{INT32_MAX} / width_of(added.type)),
            "it needs a tensor of ", count, " elements");
    operations.push_back(std::move(added));
    return operations.size() - 1;
  }

  /// The inputs and what leads to an output, each after its operands from first to last. The order in which they were
  /// added would do, but it is the compiler's choice wherever two arguments of a call both add one.
  REQUANT_LAZY program in_order_of_use() && {
    program ordered;
    std::vector<std::optional<tensor_id>> moved(operations.size());
    const auto is_waiting = [&](tensor_id id) { return !moved[id]; };
    const auto placed = [&](tensor_id end) {
      for (std::vector pending{end}; is_waiting(end);) {
        operation& next = operations[pending.back()];
        if (const auto operand = std::ranges::find_if(next.inputs, is_waiting); operand != next.inputs.end()) {
          pending.push_back(*operand);
          continue;
        }
        std::ranges::transform(next.inputs, next.inputs.begin(), [&](tensor_id id) { return *moved[id]; });
        moved[pending.back()] = ordered.add(std::move(next));
        pending.pop_back();
      }
      return *moved[end];
    };
    std::ranges::transform(inputs, std::back_inserter(ordered.inputs), placed);
    std::ranges::transform(outputs, std::back_inserter(ordered.outputs), placed);
    return ordered;
  }
};

/// The low bytes of each number, the lowest first. The whole is padded to a multiple of eight bytes.
REQUANT_LAZY byte_list bytes_of(const std::vector<std::int64_t>& numbers, number_type type) {
  byte_list bytes;
  for (const std::int64_t number : numbers) {
    for (int place = 0; place < width_of(type); ++place) {
      bytes.push_back(static_cast<std::uint8_t>(number >> (8 * place)));
    }
  }
  bytes.resize(round_up(bytes.size(), 8));
  return bytes;
}

}  // namespace requant::detail::tosa
