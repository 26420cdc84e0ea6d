// Appending operators to a program: constants, moves of data, and steps of integer arithmetic.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tosa/program.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::tosa {

REQUANT_LAZY code_range codes_of(number_type type) { return code_range::of_width(8 * width_of(type), true); }
REQUANT_LAZY std::int64_t count_of(const shape& extents) { return static_cast<std::int64_t>(element_count(extents)); }

/// What a RESCALE does beside multiplying.
struct rescale_ends {
  number_type type = number_type::int32;  ///< of its result
  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;
  bool reads_unsigned = false;
};

/// The multiplier 1, in the form that lets a RESCALE take numbers of up to 30 bits.
inline constexpr multiplier unit_multiplier{1 << 30, 30};

/// New tensors are named after the node that they are made for.
REQUANT_LAZY class builder {
 public:
  builder(program& whole, std::string name) : program_(whole), name_(std::move(name)) {}

  const shape& dims(tensor_id id) const { return program_.operations[id].extents; }
  number_type type(tensor_id id) const { return program_.operations[id].type; }

  tensor_id emit(opcode code, std::vector<tensor_id> inputs, number_type result, shape extents,
                 std::vector<setting> settings = {}) const {
    return program_.add({code, std::move(inputs), result, std::move(extents), std::move(settings), {}, name_});
  }

  // ---- Constants ----

  tensor_id constant(const std::vector<std::int64_t>& numbers, number_type held, shape extents) const {
    const opcode code = held == number_type::shape ? opcode::const_shape : opcode::constant;
    return program_.add({code, {}, held, std::move(extents), {}, bytes_of(numbers, held), name_});
  }

  tensor_id constant(const tensor& contents, number_type held) const {
    return constant(to_vector<std::int64_t>(contents), held, contents.extents());
  }

  tensor_id list(const std::vector<std::int64_t>& numbers, number_type held) const {
    return constant(numbers, held, {std::ssize(numbers)});
  }

  /// One element that broadcasts to `partner`, and has its type.
  tensor_id number(std::int64_t element, tensor_id partner) const {
    return constant({element}, type(partner), shape(dims(partner).size(), 1));
  }

  // ---- Moves ----

  /// Reads through an earlier RESHAPE.
  tensor_id reshape(tensor_id x, const shape& extents) const {
    if (dims(x) == extents) return x;
    operation source = program_.operations[x];
    if (source.code == opcode::reshape) return reshape(source.inputs[0], extents);
    if (source.code != opcode::constant)
      return emit(opcode::reshape, {x, list(extents, number_type::shape)}, source.type, extents);
    source.extents = extents;
    return program_.add(std::move(source));
  }

  /// Axes of extent 1 stay out of it above four axes. It is a RESHAPE if no byte moves.
  tensor_id transpose(tensor_id x, const shape& order) const {
    const shape result = permuted(dims(x), order);
    shape moved = order;
    std::erase_if(moved, [&](std::int64_t axis) { return dims(x)[axis] == 1; });
    if (std::ranges::is_sorted(moved)) return reshape(x, result);
    if (order.size() <= 4 || moved == order) return emit(opcode::transpose, {x}, type(x), result, {order});
    shape kept = dims(x);
    std::erase(kept, 1);
    for (std::int64_t& axis : moved) {
      axis -= std::count(dims(x).begin(), dims(x).begin() + axis, 1);
    }
    return reshape(transpose(reshape(x, kept), moved), result);
  }

  tensor_id slice(tensor_id x, std::size_t axis, std::int64_t start, std::int64_t count) const {
    if (count == dims(x)[axis]) return x;
    shape starts(dims(x).size());
    shape counts = dims(x);
    starts[axis] = start;
    counts[axis] = count;
    return emit(opcode::slice, {x, list(starts, number_type::shape), list(counts, number_type::shape)}, type(x),
                counts);
  }

  /// `amounts` has the count in front and the count behind for each axis in turn. Later axes may be left out.
  tensor_id pad(tensor_id x, shape amounts, std::int64_t fill) const {
    shape extents = dims(x);
    amounts.resize(2 * extents.size());
    for (std::size_t place = 0; place < amounts.size(); ++place) {
      extents[place / 2] += amounts[place];
    }
    if (extents == dims(x)) return x;
    return emit(opcode::pad, {x, list(amounts, number_type::shape), list({fill}, type(x))}, type(x), extents);
  }

  /// Repeats each axis until it has its extent in `extents`, which may have more axes in front.
  tensor_id tile(tensor_id x, const shape& extents) const {
    x = reshape(x, with_rank(dims(x), extents.size()));
    if (dims(x) == extents) return x;
    shape copies = extents;
    std::ranges::transform(extents, dims(x), copies.begin(), [](auto wanted, auto held) { return wanted / held; });
    return emit(opcode::tile, {x, list(copies, number_type::shape)}, type(x), extents);
  }

  tensor_id concat(std::vector<tensor_id> parts, std::size_t axis) const {
    if (parts.size() == 1) return parts.front();
    if (std::ssize(parts) > level::max_list) {
      const auto middle = parts.begin() + std::ssize(parts) / 2;
      parts = {concat({parts.begin(), middle}, axis), concat({middle, parts.end()}, axis)};
    }
    shape extents = dims(parts.front());
    extents[axis] = 0;
    for (const tensor_id part : parts) {
      extents[axis] += dims(part)[axis];
    }
    return emit(opcode::concat, parts, type(parts.front()), extents, {static_cast<std::int32_t>(axis)});
  }

  /// The result has one axis for all of `indices`, which are int32 and not negative.
  tensor_id gather(tensor_id x, std::size_t axis, tensor_id indices) const {
    require(type(x) != number_type::boolean, "GATHER has no form for booleans");
    const auto [outer, extent, inner] = around(x, axis);
    const std::int64_t count = count_of(dims(indices));
    const tensor_id rows =
        reshape(transpose(reshape(x, {outer, extent, inner}), {1, 0, 2}), {1, extent, outer * inner});
    const tensor_id picked =
        emit(opcode::gather, {rows, reshape(indices, {1, count})}, type(x), {1, count, outer * inner});
    shape extents = dims(x);
    extents[axis] = count;
    return reshape(transpose(reshape(picked, {count, outer, inner}), {1, 0, 2}), extents);
  }

  /// The same for indices that are known. A few runs of evenly spaced ones need no GATHER.
  tensor_id pick(tensor_id x, std::size_t axis, const shape& sources) const {
    constexpr std::size_t most_runs = 4;
    std::vector<tensor_id> runs;
    for (std::size_t first = 0, end = 0; first < sources.size(); first = end) {
      if (runs.size() == most_runs) return gather(x, axis, list(sources, number_type::int32));
      const std::int64_t step = first + 1 < sources.size() ? sources[first + 1] - sources[first] : 1;
      end = first + 1;
      while (end < sources.size() && sources[end] - sources[end - 1] == step) {
        ++end;
      }
      runs.push_back(stride(x, axis, sources[first], static_cast<std::int64_t>(end - first), step));
    }
    return concat(runs, axis);
  }

  // ---- Arithmetic ----

  /// An elementwise operator. Its operands get the same rank, and its result has the type of the last.
  tensor_id combine(opcode code, std::vector<tensor_id> operands, std::vector<setting> settings = {}) const {
    shape extents;
    for (const tensor_id operand : operands) {
      extents = broadcast(extents, dims(operand));
    }
    for (tensor_id& operand : operands) {
      operand = reshape(operand, with_rank(dims(operand), extents.size()));
    }
    const bool compares = code == opcode::equal || code == opcode::greater || code == opcode::greater_equal;
    if (code == opcode::maximum || code == opcode::minimum) settings = {propagate_nan};
    return emit(code, operands, compares ? number_type::boolean : type(operands.back()), extents, std::move(settings));
  }

  tensor_id with_number(opcode code, tensor_id x, std::int64_t element) const {
    return combine(code, {x, number(element, x)});
  }

  /// a * b / 2^shift of int32, ties towards +infinity.
  tensor_id multiply(tensor_id a, tensor_id b, int shift = 0) const {
    const tensor_id shift_operand = list({shift}, number_type::int8);
    const tensor_id product = combine(opcode::mul, {a, b});
    program_.operations[product].inputs.push_back(shift_operand);
    return product;
  }

  /// x / 2^shift, ties towards +infinity.
  tensor_id shift_right(tensor_id x, tensor_id shift) const {
    return combine(opcode::arithmetic_right_shift, {x, shift}, {/*round*/ true});
  }

  tensor_id cast(tensor_id x, number_type result) const {
    return type(x) == result ? x : emit(opcode::cast, {x}, result, dims(x));
  }

  /// The axis stays, with an extent of 1.
  tensor_id reduce(opcode code, tensor_id x, std::size_t axis) const {
    if (dims(x)[axis] == 1) return x;
    shape extents = dims(x);
    extents[axis] = 1;
    std::vector<setting> settings{static_cast<std::int32_t>(axis)};
    if (code == opcode::reduce_max || code == opcode::reduce_min) settings.emplace_back(propagate_nan);
    return emit(code, {x}, type(x), extents, std::move(settings));
  }

  /// `scales` has one multiplier, or one for each index of the last axis. Sums of 48 bits take mantissas of 15.
  tensor_id rescale(tensor_id x, const std::vector<multiplier>& scales, const rescale_ends& ends) const {
    const bool has_long_mantissas = type(x) != number_type::int48;
    const number_type mantissa_type = has_long_mantissas ? number_type::int32 : number_type::int16;
    shape mantissas;
    shape shifts;
    for (const multiplier& scale : scales) {
      require(scale.mantissa >= 0 && codes_of(mantissa_type).contains(scale.mantissa) &&
                  code_range{2, 62}.contains(scale.shift),
              "RESCALE does not take the multiplier ", scale.mantissa, " / 2^", scale.shift);
      mantissas.push_back(scale.mantissa);
      shifts.push_back(scale.shift);
    }
    return emit(opcode::rescale,
                {x, list(mantissas, mantissa_type), list(shifts, number_type::int8), list({ends.input_zero}, type(x)),
                 list({ends.output_zero}, ends.type)},
                ends.type, dims(x),
                {has_long_mantissas, single_round, scales.size() > 1, ends.reads_unsigned, /*output_unsigned*/ false});
  }

  tensor_id clamp(tensor_id x, code_range kept) const {
    if (kept == codes_of(type(x))) return x;
    return emit(opcode::clamp, {x}, type(x), dims(x),
                {bytes_of({kept.min}, type(x)), bytes_of({kept.max}, type(x)), propagate_nan});
  }

  /// For int8, `entries` has one for each code. For int16 it has 513, and the result is int32 with 7 fraction bits.
  tensor_id look_up(tensor_id x, const std::vector<std::int64_t>& entries) const {
    const number_type result = type(x) == number_type::int8 ? number_type::int8 : number_type::int32;
    return emit(opcode::table, {x, list(entries, type(x))}, result, dims(x));
  }

 private:
  struct split_extents {
    std::int64_t outer;
    std::int64_t extent;
    std::int64_t inner;
  };

  split_extents around(tensor_id x, std::size_t axis) const {
    const axis_split split = split_at(dims(x), axis);
    return {static_cast<std::int64_t>(split.outer), dims(x)[axis], static_cast<std::int64_t>(split.inner)};
  }

  /// `count` indices from `start`, `step` apart. SLICE has no steps, so each step becomes a row, which is cut short.
  tensor_id stride(tensor_id x, std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t step) const {
    shape extents = dims(x);
    extents[axis] = count;
    if (step == 1 || count == 1) return slice(x, axis, start, count);
    if (step == 0) return tile(slice(x, axis, start, 1), extents);
    if (step < 0) {
      const tensor_id forwards = stride(x, axis, start + (count - 1) * step, count, -step);
      return emit(opcode::reverse, {forwards}, type(x), extents, {static_cast<std::int32_t>(axis)});
    }
    const auto [outer, extent, inner] = around(x, axis);
    const std::int64_t held = std::min(count * step, extent - start);
    const tensor_id part = reshape(slice(x, axis, start, held), {outer, held, inner});
    const tensor_id rows = reshape(pad(part, {0, 0, 0, count * step - held}, 0), {outer, count, step * inner});
    return reshape(slice(rows, 2, 0, inner), extents);
  }

  program& program_;
  std::string name_;
};

}  // namespace requant::detail::tosa
