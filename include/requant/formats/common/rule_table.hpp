// The tables in which a format says how it reads and writes each operator.
//
// A format has one table for reading and another for writing, so that a program compiles only the one that it uses.
// A table, or each family of a large one, is a function with a static list:
//
//   inline rule_table<node_writer> pooling_writers() {
//     static constexpr format_rule<node_writer> rules[] = {
//         {ops::max_pool::name, write_max_pool},
//         {each_of<ops::global_average_pool, ops::global_max_pool>, write_global_pool},
//     };
//     return rules;
//   }
//
// A writer's rows name operators by their types. A reader's rows have the format's own names, as strings.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>

#include <requant/core/function_ref.hpp>
#include <requant/graph/structure.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail {

/// The names of a row that serves several operators.
template <class... Operators>
inline constexpr std::array<std::string_view, sizeof...(Operators)> each_of{Operators::name...};

/// One name, or a static list of them.
class rule_names {
 public:
  constexpr rule_names(const char* name) noexcept : only_(name) {}
  constexpr rule_names(std::string_view name) noexcept : only_(name) {}

  template <std::size_t Count>
  constexpr rule_names(const std::array<std::string_view, Count>& names) noexcept : several_(names) {}

  constexpr const std::string_view* begin() const noexcept { return several_.empty() ? &only_ : several_.data(); }
  constexpr const std::string_view* end() const noexcept { return begin() + (several_.empty() ? 1 : several_.size()); }

 private:
  std::string_view only_;
  std::span<const std::string_view> several_;
};

/// `Action` is a pointer to a function of the format's context, or a struct of several.
template <class Action>
struct format_rule {
  rule_names names;
  Action action;
};

template <class Action>
using rule_table = std::span<const format_rule<Action>>;

/// The first row with a name that `fits`, or null.
template <class Action>
const format_rule<Action>* find_rule_if(std::initializer_list<rule_table<Action>> families,
                                        function_ref<bool(std::string_view)> fits) {
  for (const rule_table<Action> rules : families) {
    for (const format_rule<Action>& rule : rules) {
      for (const std::string_view name : rule.names) {
        if (fits(name)) return &rule;
      }
    }
  }
  return nullptr;
}

/// The first row for `wanted`, or null.
template <class Action>
const format_rule<Action>* find_rule(std::initializer_list<rule_table<Action>> families, std::string_view wanted) {
  return find_rule_if(families, [wanted](std::string_view name) { return name == wanted; });
}

/// Notes each node of `model` and of its bodies that has no row, so that `missing.report()` lists them all at once.
REQUANT_LAZY void note_missing_rules(const graph& model, function_ref<bool(const node&)> has_rule,
                                     missing_operators& missing) {
  for_each_graph(model, [&](const graph& part) {
    for (const node& current : part.nodes) {
      if (!has_rule(current)) missing.add(current.op, current.name);
    }
  });
}

}  // namespace requant::detail
