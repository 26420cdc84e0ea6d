// Formulas on int64 values, whose operators add nodes to a layer's graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/operands.hpp>

namespace requant::detail::compass {

class term {
 public:
  term(layer_import& in, value_id id) noexcept : in_(&in), id_(id) {}

  operator value_id() const noexcept { return id_; }  // NOLINT(google-explicit-constructor): it is that value

  /// Another value of the same layer.
  term with(value_id id) const noexcept { return {*in_, id}; }
  REQUANT_LAZY term number(std::int64_t n) const { return with(in_->integer(n)); }

  REQUANT_LAZY term apply(std::string_view op, std::vector<value_id> others = {}, attribute_map attributes = {}) const {
    others.insert(others.begin(), id_);
    return with((*in_)(op, std::move(others), std::move(attributes)));
  }

  // The right operand is a term or a number. Division drops the fraction, and >> rounds down.

  term operator+(const auto& b) const { return apply(ops::add::name, {operand(b)}); }
  term operator-(const auto& b) const { return apply(ops::sub::name, {operand(b)}); }
  term operator*(const auto& b) const { return apply(ops::mul::name, {operand(b)}); }
  term operator/(const auto& b) const { return apply(ops::div::name, {operand(b)}); }
  term operator&(const auto& b) const { return apply(ops::bitwise_and::name, {operand(b)}); }
  term operator>>(const auto& b) const { return with(shifted_down(*in_, id_, operand(b))); }
  term operator<<(const auto& b) const { return with(shifted_up(*in_, id_, operand(b))); }
  term at_least(const auto& b) const { return apply(ops::max::name, {operand(b)}); }
  term at_most(const auto& b) const { return apply(ops::min::name, {operand(b)}); }

  /// Divides by 2^shift, ties to even.
  term rounded_by(const auto& shift) const { return apply(ops::rounding_shift::name, {operand(shift)}); }

  /// Divides by a positive number, ties to even.
  term nearest_quotient(const auto& divisor) const { return with(divided_by(*in_, id_, operand(divisor))); }

  /// `chosen` where this equals `b`, or is less than it, and elsewhere `otherwise`.
  term if_equal(const auto& b, const auto& chosen, const auto& otherwise) const {
    return apply(ops::equal::name, {operand(b)}).apply(ops::where::name, {operand(chosen), operand(otherwise)});
  }

  term if_below(const auto& b, const auto& chosen, const auto& otherwise) const {
    return apply(ops::less::name, {operand(b)}).apply(ops::where::name, {operand(chosen), operand(otherwise)});
  }

  REQUANT_LAZY term within(code_range bounds) const { return with(clamped(*in_, id_, bounds)); }
  REQUANT_LAZY term scaled(multiplier scale) const { return with(rescaled(*in_, id_, scale)); }
  REQUANT_LAZY term magnitude() const { return apply(ops::abs::name); }
  REQUANT_LAZY term bit_length() const { return apply(ops::bit_length::name); }

  /// The layer's table `key` at this position, an unsigned number of `bits` bits.
  REQUANT_LAZY term through(std::string_view key, int bits) const { return with(looked_up(*in_, key, id_, bits)); }

  /// 1 where this is greater than `b`, or equal to it, and elsewhere 0.
  term exceeds(const auto& b) const { return with(operand(b)).if_below(*this, 1, 0); }
  term equals(const auto& b) const { return if_equal(b, 1, 0); }

  /// `chosen` where this is other than 0.
  term picks(const auto& chosen, const auto& otherwise) const { return if_equal(0, otherwise, chosen); }

  REQUANT_LAZY shape extents() const { return in_->settled(id_).extents.value(); }

  // Shapes. Reductions keep their axes.

  REQUANT_LAZY term shaped(const shape& extents) const { return with(in_shape(*in_, id_, extents)); }
  REQUANT_LAZY term permuted(const shape& order) const { return with(in_order(*in_, id_, order)); }
  REQUANT_LAZY term sum(const shape& axes) const { return apply(ops::reduce_sum::name, {in_->integers(axes)}); }
  REQUANT_LAZY term greatest(const shape& axes) const { return apply(ops::reduce_max::name, {in_->integers(axes)}); }

  REQUANT_LAZY term gathered(value_id indices, std::int64_t axis = 0) const {
    return apply(ops::gather::name, {indices}, {{"axis", axis}});
  }

  /// The slice at `index`, which keeps its axis.
  REQUANT_LAZY term at(std::int64_t index, std::int64_t axis) const { return gathered(in_->integers({index}), axis); }

 private:
  static value_id operand(const term& b) noexcept { return b.id_; }
  REQUANT_LAZY value_id operand(std::int64_t b) const { return in_->integer(b); }

  layer_import* in_;
  value_id id_;
};

/// A bottom's q, and its q + zp.
REQUANT_LAZY term codes_of(layer_import& in, std::size_t index) { return {in, wide(in, index)}; }
REQUANT_LAZY term steps_of(layer_import& in, std::size_t index) { return {in, centred(in, index)}; }

REQUANT_LAZY term constant_term(layer_import& in, const shape& extents, const shape& numbers) {
  return {in, in.constant(tensor(extents, numbers))};
}

/// 0, 1, 2 ... in the shape `extents`.
REQUANT_LAZY term numbered_term(layer_import& in, const shape& extents) {
  require_table(extents);
  return term(in, counting(in, 0, static_cast<std::int64_t>(element_count(extents)))).shaped(extents);
}

/// The layer's constant `key`.
REQUANT_LAZY term stored_term(layer_import& in, std::string_view key) {
  return {in, in.cast(in.stored(key), dtype::int64)};
}

/// An attribute that is a shift, and one that is a code, a size or a factor.
REQUANT_LAZY std::int64_t shift_in(const layer& source, std::string_view key) {
  return integer_within(source, key, {0, 40});
}
REQUANT_LAZY std::int64_t number_in(const layer& source, std::string_view key) {
  return saturate<qint<32>>(round_half_even(source.parsed(key, to_real<>)));
}

/// A bottom's codes in the table `key`, whose first entry is for the lowest code of the type.
REQUANT_LAZY term bottom_through(layer_import& in, std::size_t index, std::string_view key) {
  const element_format& format = in.layer.bottom(index).format;
  return (codes_of(in, index) - format.codes().min).through(key, format.bits);
}

/// a / b without the fraction, and 0 where b is.
REQUANT_LAZY term quotient_or_zero(const term& a, const term& b) { return b.if_equal(0, 0, a / b.if_equal(0, 1, b)); }

/// Sets top 0 from steps that the layer's one multiplier brings to its scale.
REQUANT_LAZY void set_rescaled_top(layer_import& in, const term& steps) {
  set_top_steps(in, 0, steps.scaled(stored_multiplier(in.layer)));
}

/// Codes that stand for themselves, on which an operator's integer form compares and moves stored numbers.
REQUANT_LAZY quantization unit_codes(code_range codes) { return {{affine{}}, codes}; }

REQUANT_LAZY value_id as_unit_codes(layer_import& in, value_id numbers, code_range codes) {
  require(codes.bits() <= 16, "its operands have more than 16 bits");
  return in.labelled(in.cast(numbers, storage_for(codes)), unit_codes(codes));
}

/// A layer whose steps are spelt out one by one has at most this many.
REQUANT_LAZY void require_few_steps(std::int64_t count) {
  constexpr std::int64_t most = 1024;
  require(count <= most, "its ", count, " steps are past the limit of ", most);
}

}  // namespace requant::detail::compass
