// What a symbolic shape rule sees of a node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/analysis/symbolic/extent.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::symbolic {

/// An extent that is the same for inputs of every size. Its number is left to the operator's concrete shape rule.
inline extent as_noted() { return {dynamic_extent}; }

/// A question that has no answer throws, and then nothing is known of the node's outputs.
class node_facts {
 public:
  REQUANT_LAZY node_facts(const node& source, std::span<const fact> facts, symbol_table& table)
      : subject(source), symbols(table), facts_(facts) {}

  const node& subject;
  symbol_table& symbols;

  REQUANT_LAZY const fact& input(std::size_t index) const {
    require(subject.has_input(index), "an input is missing");
    return facts_[subject.inputs[index]];
  }

  REQUANT_LAZY const extents& axes(std::size_t index) const {
    require(input(index).axes.has_value(), "a rank is unknown");
    return *input(index).axes;
  }

  /// `position` may count from the end.
  REQUANT_LAZY const extent& axis(std::size_t index, std::int64_t position) const {
    return axes(index)[resolve_axis(position, axes(index).size())];
  }

  /// One for each element of a list, known or not.
  REQUANT_LAZY std::vector<element> elements(std::size_t index) const {
    if (input(index).elements) return *input(index).elements;
    const element count = product(axes(index));
    require(is_number(count) && count->factor <= longest_list, "a list is long, or its length is unknown");
    return std::vector<element>(static_cast<std::size_t>(count->factor));
  }

  REQUANT_LAZY shape integers(std::size_t index) const {
    shape numbers;
    for (const element& next : elements(index)) {
      require(is_number(next), "an integer is unknown");
      numbers.push_back(next->factor);
    }
    return numbers;
  }

  /// The axes of input 0 that input `index` lists; without it, the first `count`.
  REQUANT_LAZY std::vector<std::size_t> listed_axes(std::size_t index, std::size_t count) const {
    return distinct_axes(subject.has_input(index) ? integers(index) : first_axes(count), axes(0).size());
  }

  /// An axis of input 0, which may count from the end.
  REQUANT_LAZY std::size_t resolved(std::int64_t position) const { return resolve_axis(position, axes(0).size()); }

  REQUANT_LAZY extent unknown() const { return symbols.add(); }

  /// An extent that is worked out from others, which `is_fixed` says are all fixed.
  REQUANT_LAZY extent fixed_if(bool is_fixed) const { return is_fixed ? as_noted() : unknown(); }

  /// An element as an extent.
  REQUANT_LAZY extent extent_in(const element& wanted) const {
    return wanted && wanted->factor >= 0 ? *wanted : unknown();
  }

  static constexpr std::int64_t longest_list = 2 * max_rank;

 private:
  std::span<const fact> facts_;
};

}  // namespace requant::detail::symbolic
