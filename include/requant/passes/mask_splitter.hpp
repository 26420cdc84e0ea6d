// Taking masked scores apart, into the scores and the booleans that say which of them are hidden.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// exp(-10000) is zero in any precision.
inline bool hides(float number) noexcept { return number <= -1e4F; }

inline bool is_minus_infinity(float number) noexcept { return number == -std::numeric_limits<float>::infinity(); }

/// Which numbers count as hiding a score: `hides` or `is_minus_infinity`.
using hiding_test = bool (*)(float) noexcept;

/// Tells whether the graph's input of that name is itself a mask: zeros, and numbers that pass the test.
using mask_input_test = std::function<bool(const std::string& name, hiding_test)>;

/// Takes a float value apart: it is `finite` except where `hidden` is true.
class mask_splitter {
 public:
  struct parts {
    value_id finite = no_value;  ///< none: zero
    value_id hidden = no_value;  ///< none: nowhere
  };

  mask_splitter(pattern_rewriter& edit, hiding_test hiding, mask_input_test is_mask)
      : edit_(edit), hides_(hiding), is_mask_(std::move(is_mask)) {}

  /// Adds the nodes that compute the parts, and changes none that exist.
  parts split(value_id id, int depth = 0) {
    constexpr int deepest = 32;
    if (const auto found = known_.find(id); found != known_.end()) return found->second;
    parts result{id};
    if (edit_.is_float(id) && edit_.constant(id) != nullptr) {
      result = split_constant(id);
    } else if (edit_.is_float(id) && edit_.is_input(id) && is_mask_ && is_mask_(edit_[id].name, hides_)) {
      result = {.hidden = as_boolean(id)};
    } else if (const node* source = edit_.producer(id); source != nullptr && edit_.is_float(id) && depth < deepest) {
      result = split_node(*source, depth + 1).value_or(result);
    }
    return known_[id] = result;
  }

  value_id add(std::string_view op, std::vector<value_id> operands, value_id named_after, dtype type,
               attribute_map attributes = {}) {
    value result{.name = text(edit_[named_after].name, ":", op), .type = type};
    return edit_.add_node(op, std::move(operands), std::move(attributes), std::move(result));
  }

 private:
  bool always_hides(value_id id) const { return edit_.scalar(id) && hides_(*edit_.scalar(id)); }

  parts split_constant(value_id id) {
    tensor finite = converted(*edit_.constant(id), dtype::float32);
    if (std::ranges::none_of(finite.values<float>(), hides_)) return {is_zero(finite) ? no_value : id};
    tensor hidden(dtype::boolean, finite.extents());
    std::ranges::transform(finite.values<float>(), hidden.values<bool>().begin(), hides_);
    std::ranges::replace_if(finite.values<float>(), hides_, 0.0F);
    const std::string& name = edit_[id].name;
    return {is_zero(finite) ? no_value : edit_.add_constant(name + ":finite", std::move(finite)),
            edit_.add_constant(name + ":hidden", std::move(hidden))};
  }

  static bool is_zero(const tensor& reals) {
    return std::ranges::all_of(reals.values<float>(), [](float number) { return number == 0; });
  }

  std::optional<parts> split_node(const node& source, int depth) {
    if (source.outputs.size() != 1 || !source.has_input(0) || is_clamped(source)) return std::nullopt;
    if (source.is<ops::add>() && has_form(source, 2)) return split_sum(source, depth);
    if (source.is<ops::mul>() && has_form(source, 2)) return split_product(source);
    if (source.is<ops::where>() && has_form(source, 3)) return split_choice(source, depth);
    if (source.is<ops::constant_of_shape>()) return split_fill(source);
    if (!edit_.has(source, trait::rearranges) && !source.is<ops::trilu>()) return std::nullopt;

    const parts inner = split(source.inputs[0], depth);
    if (inner.hidden == no_value || inner.finite != no_value) return std::nullopt;
    if (source.is<ops::cast>()) return inner;
    std::vector<value_id> operands = source.inputs;
    operands[0] = inner.hidden;
    return parts{.hidden = add(source.op, operands, source.outputs[0], dtype::boolean, source.attributes)};
  }

  std::optional<parts> split_sum(const node& source, int depth) {
    const parts a = split(source.inputs[0], depth);
    const parts b = split(source.inputs[1], depth);
    if (a.hidden == no_value && b.hidden == no_value) return std::nullopt;
    const auto join = [&](std::string_view op, value_id x, value_id y, dtype type) {
      return x == no_value || y == no_value ? std::min(x, y) : add(op, {x, y}, source.outputs[0], type);
    };
    return parts{join(ops::add::name, a.finite, b.finite, dtype::float32),
                 join(ops::logical_or::name, a.hidden, b.hidden, dtype::boolean)};
  }

  /// (1 - keep) * lowest
  std::optional<parts> split_product(const node& source) {
    for (std::size_t side = 0; side < 2; ++side) {
      if (always_hides(source.inputs[side])) return parts{.hidden = as_boolean(source.inputs[1 - side])};
    }
    return std::nullopt;
  }

  std::optional<parts> split_fill(const node& source) {
    const shared_tensor fill = attribute_or(source.attributes, "value", shared_tensor{});
    if (!fill || fill->size() != 1 || !hides_(to_vector<float>(*fill).front())) return std::nullopt;
    return parts{.hidden = add(source.op, source.inputs, source.outputs[0], dtype::boolean,
                               {{"value", share(converted(*fill, dtype::boolean))}})};
  }

  std::optional<parts> split_choice(const node& source, int depth) {
    const value_id condition = source.inputs[0];
    const value_id result = source.outputs[0];
    parts chosen = split(source.inputs[1], depth);
    parts other = split(source.inputs[2], depth);
    if (chosen.hidden == no_value && other.hidden == no_value) return std::nullopt;
    // x.masked_fill(x.bool(), lowest) leaves only the zeros of x.
    const node* test = edit_.producer<ops::cast>(condition);
    if (test != nullptr && test->inputs[0] == other.finite) other.finite = no_value;

    const auto choose = [&](value_id a, value_id b, dtype type) {
      const auto or_zero = [&](value_id id) {
        return id == no_value ? edit_.add_constant(edit_[result].name + ":zero", tensor(type, {})) : id;
      };
      return a == no_value && b == no_value ? no_value
                                            : add(ops::where::name, {condition, or_zero(a), or_zero(b)}, result, type);
    };
    parts joined{.hidden = choose(chosen.hidden, other.hidden, dtype::boolean)};
    if (always_hides(source.inputs[1]) || always_hides(source.inputs[2])) {
      joined.finite = std::min(chosen.finite, other.finite);
    } else {
      joined.finite = choose(chosen.finite, other.finite, dtype::float32);
    }
    return joined;
  }

  value_id as_boolean(value_id id) {
    return add(ops::cast::name, {id}, id, dtype::boolean, {{"to", static_cast<std::int64_t>(dtype::boolean)}});
  }

  pattern_rewriter& edit_;
  hiding_test hides_;
  mask_input_test is_mask_;
  std::map<value_id, parts> known_;
};

}  // namespace requant::detail
