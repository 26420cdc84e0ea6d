// Import rules for ONNX Runtime's operators that take and give floats, and keep their weights as codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/import/fused_attention.hpp>
#include <requant/formats/onnx/import/fused_layers.hpp>
#include <requant/formats/onnx/import/quantized.hpp>

namespace requant::detail::onnx {

// ---- Products of codes, which are spelt as ONNX's own operators spell them ----

struct scaled_codes {
  value_id codes = no_value;
  value_id scale = no_value;
  value_id zero_point = no_value;  ///< optional
};

REQUANT_LAZY value_id scaled_product(node_import& in, const node_builder& make, const scaled_codes& a,
                                     const scaled_codes& b) {
  const value_id sums =
      in.add_main(ops::matmul::name, {centred(in, a.codes, a.zero_point), centred(in, b.codes, b.zero_point)});
  return make(ops::mul::name, {make.cast(sums, dtype::float32), make(ops::mul::name, {a.scale, b.scale})});
}

/// (A, B, A's scale, B's scale, A's zero point?, B's zero point?, bias?)
REQUANT_LAZY value_id matmul_integer_to_float(node_import& in, const node_builder& make) {
  const scaled_codes a{in.input(0), in.input(2), in.optional_input(4)};
  return plus_input(in, scaled_product(in, make, a, {in.input(1), in.input(3), in.optional_input(5)}), 6);
}

/// (A, B, B's scale, B's zero point?, bias?)
REQUANT_LAZY value_id dynamic_quantize_matmul(node_import& in, const node_builder& make) {
  const auto output = [&](std::string_view role) {
    return in.builder().model.add_value({.name = text(in.name, role)});
  };
  const scaled_codes a{output("/codes"), output("/scale"), output("/zero_point")};
  in.builder().add({.name = text(in.name, "/", ops::dynamic_quantize_linear::name),
                    .op = std::string(ops::dynamic_quantize_linear::name),
                    .inputs = {in.input(0)},
                    .outputs = {a.codes, a.scale, a.zero_point}});
  return plus_input(in, scaled_product(in, make, a, {in.input(1), in.input(2), in.optional_input(3)}), 4);
}

/// (input, weights, bias, their two scales, mask?, their two zero points?, past?) -> (output, present?)
REQUANT_LAZY void import_quantized_attention(node_import& in) {
  const node_builder make = in.make();
  const auto project = [&](value_id start, value_id end) {
    const auto of_columns = [&](value_id numbers) {
      return make.slice(make(ops::expand::name, {numbers, make.extent(in.input(1), 1)}), 0, start, end);
    };
    const scaled_codes weights{make.slice(in.input(1), 1, start, end), of_columns(in.input(4)),
                               in.has_input(7) ? of_columns(in.input(7)) : no_value};
    return scaled_product(in, make, {in.input(0), in.input(3), in.optional_input(6)}, weights);
  };
  import_projected_attention(in, project, {in.optional_input(5)}, in.optional_input(8));
}

// ---- Layers whose weights become floats ----

/// It is no DequantizeLinear, which would mark the model as one whose scales are all stated.
REQUANT_LAZY value_id float_weights(node_import& in, const node_builder& make, const scaled_codes& weights) {
  return make(ops::mul::name,
              {make.cast(centred(in, weights.codes, weights.zero_point), dtype::float32), weights.scale});
}

/// An LSTM whose W and R are transposed codes. Inputs 8 to 11 are their scales and zero points, by direction or by
/// gate.
REQUANT_LAZY void import_dynamic_lstm(node_import& in) {
  const node_builder make = in.make();
  for (const std::size_t index : {1, 2}) {
    const auto by_column = [&](std::size_t parameter) {
      return make.reshape(in.input(parameter), {make.extent(in.input(index), 0), make.integers({1, -1})});
    };
    const scaled_codes weights{in.input(index), by_column(6 + 2 * index), by_column(7 + 2 * index)};
    in.set_input(index, make.transpose(float_weights(in, make, weights), {0, 2, 1}));
  }
  in.inputs.resize(8);
  in.op = ops::lstm::name;
  import_recurrent(in);
}

/// The first eight inputs of EmbedLayerNormalization, then five scales and five zero points for its tables and vectors.
REQUANT_LAZY void import_quantized_embedding_normalisation(node_import& in) {
  const node_builder make = in.make();
  for (std::size_t index = 2; index <= 6; ++index) {
    if (!in.has_input(index)) continue;
    in.set_input(index, float_weights(in, make, {in.input(index), in.input(index + 6), in.input(index + 11)}));
  }
  in.inputs.resize(8);
  import_embedding_normalisation(in);
}

/// The weights [N, K] of MatMulNBits. Each row is cut into blocks, which have a scale and a zero point each.
class block_weights {
 public:
  REQUANT_LAZY explicit block_weights(node_import& in)
      : in_(in),
        rows_(positive("N")),
        columns_(positive("K")),
        block_size_(positive("block_size")),
        bits_(in.take("bits", std::int64_t{4})),
        blocks_((columns_ + block_size_ - 1) / block_size_) {
    require(bits_ == 2 || bits_ == 4 || bits_ == 8, "attribute 'bits' cannot be ", bits_);
    require(block_size_ % 8 == 0, "attribute 'block_size' cannot be ", block_size_);
  }

  REQUANT_LAZY tensor dequantized() const {
    const std::int64_t row_bytes = blocks_ * (block_size_ / 8 * bits_);
    const tensor& packed = stored(1, "B", {rows_, row_bytes});
    require(packed.type() == dtype::uint8, "input 'B' is ", packed.type(), ", not uint8");
    const std::vector<float> scales = to_vector<float>(stored(2, "scales", {rows_, blocks_}));
    const std::vector<float> zeros = zero_points();
    const shape blocks = block_of_each_column();

    tensor weights(dtype::float32, {rows_, columns_});
    auto weight = weights.values<float>().begin();
    for (std::int64_t row = 0; row < rows_; ++row) {
      const std::uint8_t* codes = &packed.values<std::uint8_t>()[row * row_bytes];
      for (std::int64_t column = 0; column < columns_; ++column) {
        const std::int64_t block = row * blocks_ + blocks[column];
        *weight++ = (code_at(codes, column) - zeros[block]) * scales[block];
      }
    }
    return weights;
  }

 private:
  REQUANT_LAZY std::int64_t positive(const std::string& name) const {
    const std::int64_t number = in_.take(name, std::int64_t{0});
    require(number > 0 && std::cmp_less_equal(number, max_elements), "attribute '", name, "' cannot be ", number);
    return number;
  }

  /// A constant input with as many elements as `extents` have. Files differ in how they shape it.
  REQUANT_LAZY const tensor& stored(std::size_t index, std::string_view role, const shape& extents) const {
    const tensor* contents = in_.constant(index);
    require(contents != nullptr, "input '", role, "' must be a constant");
    require(contents->size() == element_count(extents), "input '", role, "' has ", contents->size(), " elements, not ",
            element_count(extents));
    return *contents;
  }

  /// The low bits of a byte come first.
  REQUANT_LAZY float code_at(const std::uint8_t* packed, std::int64_t index) const {
    const std::int64_t bit = index * bits_;
    return static_cast<float>((packed[bit / 8] >> (bit % 8)) & ((1 << bits_) - 1));
  }

  /// They are packed as the weights are, with each row starting a byte; or floats; or else the middle code.
  REQUANT_LAZY std::vector<float> zero_points() const {
    std::vector<float> zeros(element_count(shape{rows_, blocks_}), static_cast<float>(1 << (bits_ - 1)));
    if (!in_.has_input(3)) return zeros;
    if (in_.constant(3) == nullptr || in_.constant(3)->type() != dtype::uint8) {
      return to_vector<float>(stored(3, "zero_points", {rows_, blocks_}));
    }
    const std::int64_t row_bytes = (blocks_ * bits_ + 7) / 8;
    const std::span<const std::uint8_t> packed =
        stored(3, "zero_points", {rows_, row_bytes}).template values<std::uint8_t>();
    for (std::int64_t block = 0; block < std::ssize(zeros); ++block) {
      zeros[block] = code_at(&packed[block / blocks_ * row_bytes], block % blocks_);
    }
    return zeros;
  }

  /// Input `g_idx` lists them, where a method such as GPTQ has put the columns in an order of its own.
  REQUANT_LAZY shape block_of_each_column() const {
    if (!in_.has_input(4)) {
      shape blocks(static_cast<std::size_t>(columns_));
      std::ranges::generate(blocks, [&, column = std::int64_t{0}]() mutable { return column++ / block_size_; });
      return blocks;
    }
    const bool is_padded = in_.constant(4) != nullptr && std::cmp_greater(in_.constant(4)->size(), columns_);
    shape blocks = to_vector<std::int64_t>(stored(4, "g_idx", {is_padded ? blocks_ * block_size_ : columns_}));
    for (const std::int64_t block : blocks) {
      require(0 <= block && block < blocks_, "input 'g_idx' names block ", block, " of ", blocks_);
    }
    return blocks;
  }

  node_import& in_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::int64_t block_size_;
  std::int64_t bits_;
  std::int64_t blocks_;  ///< in a row
};

/// (A, B, scales, zero points?, g_idx?, bias?)
REQUANT_LAZY value_id matmul_in_blocks(node_import& in, const node_builder&) {
  take_default(in, "weight_prepacked", std::int64_t{0});
  in.attributes.erase("accuracy_level");  // it only permits less precision
  const value_id weights = in.add_constant("weights", block_weights(in).dequantized());
  return plus_input(in, in.add_main(ops::matmul::name, {in.input(0), weights}, {{"transpose_b", 1}}), 5);
}

REQUANT_LAZY rule_table<node_reader> quantized_weight_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"com.microsoft.DynamicQuantizeLSTM", import_dynamic_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", spelt_out<dynamic_quantize_matmul>},
      {"com.microsoft.MatMulIntegerToFloat", spelt_out<matmul_integer_to_float>},
      {"com.microsoft.MatMulNBits", spelt_out<matmul_in_blocks>},
      {"com.microsoft.QAttention", import_quantized_attention},
      {"com.microsoft.QEmbedLayerNormalization", import_quantized_embedding_normalisation},
  };
  return rules;
}

}  // namespace requant::detail::onnx
