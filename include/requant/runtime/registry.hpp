// The operators that a program knows, indexed by name and type signature.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/layout_context.hpp>
#include <requant/graph/plan_context.hpp>
#include <requant/graph/quantize_context.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/graph/traits.hpp>

namespace requant {
namespace detail {

/// The type whose form also serves `type`, by conversion.
constexpr dtype widest_of_kind(dtype type) noexcept {
  if (type == dtype::wide) return type;
  return is_floating(type) ? dtype::float32 : dtype::int64;
}

/// One side of a signature, at run time.
struct type_pattern {
  enum class kind : std::uint8_t { any, any_quantized, centered, quantized, plain };

  kind matches = kind::any;
  dtype type = dtype::float32;

  /// Whether `subject` fits as it is or, if `may_convert`, after conversion to float32 or int64.
  REQUANT_LAZY bool accepts(const operand& subject, bool may_convert) const noexcept {
    switch (matches) {
      case kind::any: return true;
      case kind::any_quantized:
      case kind::centered: return subject.quantized.has_value();
      case kind::quantized: return subject.quantized && subject.type == type;
      case kind::plain: break;
    }
    return !subject.quantized && (subject.type == type || (may_convert && type == widest_of_kind(subject.type)));
  }
};

struct operator_form {
  type_pattern input;
  type_pattern output;
  step (*prepare)(const attribute_map&, plan_context&);
};

/// A pointwise operator's function; a unary one ignores the second number.
using pointwise_function = shared_function<double(double, double)>;

/// An operator with its type erased. The optional members are null where it lacks them.
struct operator_entry {
  std::string_view name;
  quantize_rule rule = quantize_rule::none;
  trait traits = trait::none;
  std::size_t keyed_input = 0;
  std::span<const operator_form> forms;
  bool (*has_attribute)(std::string_view) = nullptr;
  void (*infer)(const attribute_map&, shape_context&) = nullptr;
  void (*quantize)(const attribute_map&, quantize_context&) = nullptr;
  bool (*permute)(attribute_map&, layout_context&) = nullptr;
  pointwise_function (*pointwise)(const attribute_map&) = nullptr;
  double (*terms)(const attribute_map&, operand_shapes) = nullptr;
  bool (*uses_floats)(const node&, const graph&) = nullptr;

  /// The first form that fits without conversion, or else the first that fits with it.
  REQUANT_LAZY const operator_form* find_form(const operand& input, const operand& output) const noexcept {
    for (const bool may_convert : {false, true}) {
      for (const operator_form& form : forms) {
        if (form.input.accepts(input, may_convert) && form.output.accepts(output, may_convert)) return &form;
      }
    }
    return nullptr;
  }
};

}  // namespace detail

/// A set of operators. `register_operator` and `register_family` fill one; `builtin_operators()` has all of the
/// library's. It must outlive the plans that are made with it.
class registry {
 public:
  REQUANT_LAZY bool contains(std::string_view name) const { return find(name) != nullptr; }

  /// In alphabetical order.
  REQUANT_LAZY std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    all.reserve(entries_.size());
    for (const auto& named : entries_) {
      all.push_back(named.first);
    }
    return all;
  }

  /// Whether a node's operator has all of these traits. One that is not in the registry has none.
  REQUANT_LAZY bool has(const node& subject, trait wanted) const {
    const detail::operator_entry* entry = find(subject.op);
    return entry != nullptr && (entry->traits | wanted) == entry->traits;
  }

  /// How many elements of its inputs a node combines into each element of its output.
  REQUANT_LAZY double terms(const node& subject, operand_shapes inputs) const {
    const detail::operator_entry* entry = find(subject.op);
    return entry != nullptr && entry->terms != nullptr ? entry->terms(subject.attributes, inputs) : 1;
  }

  // The rest is for the library's own use.

  REQUANT_LAZY REQUANT_NOINLINE void add(const detail::operator_entry& entry) { entries_[entry.name] = entry; }

  REQUANT_LAZY const detail::operator_entry* find(std::string_view name) const {
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

  REQUANT_LAZY const detail::operator_entry& at(const node& subject) const {
    const detail::operator_entry* entry = find(subject.op);
    if (entry == nullptr) detail::fail(detail::describe(subject), ": the operator is not supported");
    return *entry;
  }

 private:
  std::map<std::string_view, detail::operator_entry> entries_;
};

}  // namespace requant
