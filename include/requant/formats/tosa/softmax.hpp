// Writing a Softmax that states its exponentials: each step of `kernels::table_softmax` as an operator on int32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/formats/tosa/elementwise.hpp>

namespace requant::detail::tosa {

REQUANT_LAZY class softmax_writer {
 public:
  static void write(const node_export& subject) {
    const auto op = subject.as<ops::softmax>();
    encoding_of(subject.input(0));
    require(op.table && subject.output().type == dtype::int16, "it does not state its exponentials");
    const softmax_writer steps(subject, op);
    const tensor_id shares = subject.input(0).type == dtype::int8 ? steps.of_bytes() : steps.of_words();
    subject.give(steps.saturated(shares));
  }

 private:
  softmax_writer(const node_export& subject, const ops::softmax& op)
      : make_(subject.make),
        x_(subject.in(0)),
        axis_(resolve_axis(op.axis, subject.extents(0).size())),
        table_(to_vector<std::int64_t>(*op.table)) {}

  /// Each code less the largest of its row.
  tensor_id differences() const {
    const tensor_id largest = make_.reduce(opcode::reduce_max, x_, axis_);
    return make_.combine(opcode::sub, {make_.cast(x_, number_type::int32), make_.cast(largest, number_type::int32)});
  }

  tensor_id saturated(tensor_id x) const { return make_.rescale(x, {unit_multiplier}, {number_type::int16}); }
  tensor_id times(tensor_id a, tensor_id b) const { return make_.multiply(a, b, 31); }
  tensor_id taken_from(std::int64_t whole, tensor_id x) const {
    return make_.combine(opcode::sub, {make_.number(whole, x), x});
  }

  /// The sum of each row, raised until its top bit is bit 30.
  struct row_sum {
    tensor_id raised;
    tensor_id leading_zeros;  ///< of the sum itself
  };

  row_sum sum_of(tensor_id terms, int term_bits) const {
    const std::int64_t longest = INT32_MAX >> term_bits;
    require(make_.dims(x_)[axis_] <= longest, "its rows have more than ", longest, " elements");
    const tensor_id sum = make_.reduce(opcode::reduce_sum, terms, axis_);
    const tensor_id zeros = make_.combine(opcode::clz, {sum});
    return {make_.combine(opcode::logical_left_shift, {sum, make_.with_number(opcode::sub, zeros, 1)}), zeros};
  }

  // ---- 8 bits ----

  /// A TABLE of int8 gives bytes, so each byte of the entries has its own.
  tensor_id byte_exponentials() const {
    const tensor_id places = make_.rescale(differences(), {unit_multiplier}, {number_type::int8, 0, INT8_MAX});
    const auto byte_at = [&](int shift) {
      std::vector<std::int64_t> entries(table_.rbegin(), table_.rend());
      for (std::int64_t& entry : entries) {
        entry = ((entry >> shift) & 0xFF) + INT8_MIN;
      }
      const tensor_id byte = make_.rescale(make_.look_up(places, entries), {unit_multiplier}, {.input_zero = INT8_MIN});
      return shift == 0 ? byte : make_.with_number(opcode::logical_left_shift, byte, shift);
    };
    tensor_id total = byte_at(24);
    for (const int shift : {16, 8, 0}) {
      const auto has_byte = [&](std::int64_t entry) { return ((entry >> shift) & 0xFF) != 0; };
      if (std::ranges::any_of(table_, has_byte)) total = make_.combine(opcode::add, {total, byte_at(shift)});
    }
    return total;
  }

  /// 2^61 / divisor for a divisor from 2^30 up, by the steps of `fixed_functions::over_one_plus`.
  tensor_id reciprocal(tensor_id divisor) const {
    constexpr std::int64_t start = 1'515'870'810;   // 48 / 17
    constexpr std::int64_t slope = -1'010'580'540;  // -32 / 17
    constexpr std::int64_t one = 1 << 29;
    tensor_id guess = make_.with_number(opcode::add, times(divisor, make_.number(slope, divisor)), start);
    for (int step = 0; step < 3; ++step) {
      const tensor_id correction = times(guess, taken_from(one, times(divisor, guess)));
      guess = make_.combine(opcode::add, {guess, make_.multiply(correction, make_.number(4, correction))});
    }
    // Twice the guess, saturated.
    return make_.combine(opcode::add, {make_.with_number(opcode::minimum, guess, 2 * one),
                                       make_.with_number(opcode::minimum, guess, 2 * one - 1)});
  }

  tensor_id of_bytes() const {
    const tensor_id exponentials = byte_exponentials();
    const row_sum sum = sum_of(make_.shift_right(exponentials, make_.number(12, exponentials)), 19);
    const tensor_id shares =
        make_.shift_right(times(exponentials, reciprocal(sum.raised)), taken_from(27, sum.leading_zeros));
    return make_.with_number(opcode::add, shares, INT16_MIN);
  }

  // ---- 16 bits ----

  /// `curve` is 0 for the exponential and 1 for the reciprocal.
  tensor_id on_curve(std::ptrdiff_t curve, tensor_id x) const {
    constexpr std::ptrdiff_t points = 513;
    const auto first = table_.begin() + curve * points;
    const tensor_id found = make_.look_up(saturated(x), {first, first + points});
    return make_.shift_right(found, make_.number(7, found));
  }

  tensor_id of_words() const {
    const multiplier scale{static_cast<std::int32_t>(table_.end()[-2]), static_cast<std::int32_t>(table_.back())};
    require(code_range{0, 31}.contains(scale.shift) && scale.value() < 0x1p13,
            "the scale of its input is out of range");
    const tensor_id below = differences();
    const tensor_id places = make_.multiply(below, make_.number(scale.mantissa, below), scale.shift);
    const tensor_id exponentials = on_curve(0, make_.with_number(opcode::add, places, INT16_MAX));
    const row_sum sum = sum_of(exponentials, 15);
    const tensor_id leading = make_.shift_right(sum.raised, make_.number(14, sum.raised));
    const tensor_id factor = on_curve(1, make_.with_number(opcode::sub, leading, std::int64_t{3} << 15));
    return make_.shift_right(make_.multiply(exponentials, factor), taken_from(31, sum.leading_zeros));
  }

  const builder<>& make_;
  tensor_id x_;
  std::size_t axis_;
  std::vector<std::int64_t> table_;
};

REQUANT_LAZY rule_table<node_writer> softmax_writers() {
  static constexpr format_rule<node_writer> rules[] = {{ops::softmax::name, softmax_writer<>::write}};
  return rules;
}

}  // namespace requant::detail::tosa
