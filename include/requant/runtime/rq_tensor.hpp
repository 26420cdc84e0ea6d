// The parts of the .rq format that files of statistics share: tensors, quantizations, ids and attributes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/runtime/byte_stream.hpp>
#include <requant/runtime/packed_codes.hpp>

namespace requant::detail {

REQUANT_LAZY dtype take_dtype(byte_reader& in) {
  return static_cast<dtype>(in.take_below(dtype_names.size(), "a type"));
}

REQUANT_LAZY void check_zero_point(std::int64_t zero_point, const quantization& quantized) {
  const int bits = std::min(8 * static_cast<int>(size_of(quantized.storage())), 16);
  require(code_range::of_width(bits, quantized.codes.is_signed()).contains(zero_point),
          "a zero point does not fit the type of its codes");
}

REQUANT_LAZY void put_quantization(byte_writer& out, const quantization& quantized) {
  out.put(quantized.codes.min);
  out.put(quantized.codes.max);
  out.put(quantized.axis);
  out.put(quantized.block_size);
  const bool has_zero_points = std::ranges::any_of(quantized.maps, [](affine map) { return map.zero_point != 0; });
  out.put_unsigned(has_zero_points ? 1 : 0);
  out.put_unsigned(quantized.maps.size());
  for (const affine& map : quantized.maps) {
    check_zero_point(map.zero_point, quantized);  // or the file could not be read again
    out.put(map.scale);
    if (has_zero_points) out.put(std::int64_t{map.zero_point});
  }
}

REQUANT_LAZY quantization take_quantization(byte_reader& in) {
  quantization quantized;
  in.take(quantized.codes.min);
  in.take(quantized.codes.max);
  in.take(quantized.axis);
  in.take(quantized.block_size);
  const code_range codes = quantized.codes;
  require(qint<48>::codes.contains(codes.min) && qint<48>::codes.contains(codes.max) && codes.min < codes.max,
          "the range of codes is empty or too wide");
  require(quantized.block_size >= 0 && quantized.block_size <= max_elements, "the block size is out of range");
  const bool has_zero_points = in.take_flag();
  quantized.maps.resize(in.take_count());
  require(!quantized.maps.empty(), "there is no scale");
  for (affine& map : quantized.maps) {
    in.take(map.scale);
    const std::int64_t zero_point = has_zero_points ? in.take<std::int64_t>() : 0;
    require(std::isfinite(map.scale) && map.scale > 0, "a scale is not a positive number");
    check_zero_point(zero_point, quantized);
    map.zero_point = static_cast<std::int32_t>(zero_point);
  }
  return quantized;
}

/// The width at which codes are packed, if that is less than their storage's.
REQUANT_LAZY std::optional<int> packed_width(dtype type, const std::optional<quantization>& quantized) {
  if (!quantized || quantized->codes.bits() >= 8 * static_cast<int>(size_of(type))) return std::nullopt;
  return quantized->codes.bits();
}

REQUANT_LAZY std::uint64_t packed_bytes(std::uint64_t count, int width) noexcept {
  return (count * static_cast<std::uint64_t>(width) + 7) / 8;
}

/// The bytes that the elements of a constant take in a file.
REQUANT_LAZY std::size_t stored_bytes(const tensor& contents, const std::optional<quantization>& quantized) {
  const std::optional<int> width = packed_width(contents.type(), quantized);
  return width ? static_cast<std::size_t>(packed_bytes(contents.size(), *width)) : contents.bytes().size();
}

REQUANT_LAZY void put_tensor(byte_writer& out, const tensor& contents,
                             const std::optional<quantization>& quantized = {}) {
  out.put_unsigned(static_cast<std::uint64_t>(contents.type()));
  out.put(contents.extents());
  const std::optional<int> width = packed_width(contents.type(), quantized);
  if (!width) {
    out.put_bytes(contents.bytes());
    return;
  }
  std::uint64_t pending = 0;
  int pending_bits = 0;
  for (const std::int64_t code : to_vector<std::int64_t>(contents)) {
    require(quantized->codes.contains(code), "the code ", code, " is outside its range");
    pending |= static_cast<std::uint64_t>(code - quantized->codes.min) << pending_bits;
    for (pending_bits += *width; pending_bits >= 8; pending_bits -= 8, pending >>= 8) {
      out.put_fixed(static_cast<std::uint8_t>(pending));
    }
  }
  if (pending_bits > 0) out.put_fixed(static_cast<std::uint8_t>(pending));
}

/// Takes the bytes of `count` packed codes, and checks them.
REQUANT_LAZY std::span<const std::byte> take_packed_bytes(byte_reader& in, code_range codes, std::size_t count) {
  const auto packed = in.take_bytes(packed_bytes(count, codes.bits()));
  check_packed_codes(packed, codes, count);
  return packed;
}

REQUANT_LAZY tensor take_packed_codes(byte_reader& in, const quantization& quantized, const shape& extents) {
  const auto packed = take_packed_bytes(in, quantized.codes, element_count(extents));
  tensor contents(quantized.storage(), extents);
  visit_dtype(contents.type(), [&]<class Code>(std::type_identity<Code>) {
    if constexpr (std::is_integral_v<Code>) unpack_codes(packed, quantized.codes, contents.values<Code>());
  });
  return contents;
}

/// Kernels bound their sums by the range of the codes, so every code is checked against it.
REQUANT_LAZY void check_codes(const tensor& contents, code_range codes) {
  visit_dtype(contents.type(), [&]<class Code>(std::type_identity<Code>) {
    if constexpr (std::is_integral_v<Code>) {
      if (contents.size() == 0) return;
      Code least = contents.values<Code>().front();
      Code most = least;
      for (const Code code : contents.values<Code>()) {
        least = std::min(least, code);
        most = std::max(most, code);
      }
      require(codes.contains(static_cast<std::int64_t>(least)) && codes.contains(static_cast<std::int64_t>(most)),
              "a code is outside its range");
    }
  });
}

/// Takes the elements that follow a tensor's type and shape.
REQUANT_LAZY tensor take_elements(byte_reader& in, dtype type, const shape& extents,
                                  const std::optional<quantization>& quantized) {
  const std::size_t count = element_count(extents);
  require(!quantized || quantized->storage() == type, "the type is not the one that the codes need");
  if (packed_width(type, quantized)) return take_packed_codes(in, *quantized, extents);

  const std::span<const std::byte> elements = in.take_bytes(count * size_of(type));
  const auto is_boolean = [](std::byte element) { return element <= std::byte{1}; };
  require(type != dtype::boolean || std::ranges::all_of(elements, is_boolean), "a boolean is neither 0 nor 1");
  tensor contents(type, extents);
  std::ranges::copy(elements, contents.bytes().begin());
  if (quantized) check_codes(contents, quantized->codes);
  return contents;
}

REQUANT_LAZY tensor take_tensor(byte_reader& in) {
  const dtype type = take_dtype(in);
  return take_elements(in, type, in.take<shape>(), {});
}

/// Given a `lender` of the reader's bytes, codes of up to 8 bits stay where they are: they need no alignment.
REQUANT_LAZY shared_tensor take_constant(byte_reader& in, const std::optional<quantization>& quantized,
                                         const std::shared_ptr<const void>& lender) {
  const dtype type = take_dtype(in);
  const auto extents = in.take<shape>();
  if (!lender || !quantized || quantized->storage() != type || size_of(type) != 1) {
    return share(take_elements(in, type, extents, quantized));
  }
  if (packed_width(type, quantized)) {
    const std::size_t count = element_count(extents);
    const auto packed = take_packed_bytes(in, quantized->codes, count);
    require_memory(count, 1, "a tensor");
    return tensor::deferred(type, extents,
                            std::make_shared<lent_packed_codes>(packed, quantized->codes, count, lender));
  }
  const shared_tensor contents = tensor::lent(type, extents, in.take_bytes(element_count(extents)), lender);
  check_codes(*contents, quantized->codes);
  return contents;
}

/// Ids are stored plus one, so that `no_value` is 0.
REQUANT_LAZY void put_ids(byte_writer& out, const std::vector<value_id>& ids) {
  out.put_unsigned(ids.size());
  for (const value_id id : ids) {
    out.put_unsigned(id == no_value ? 0 : id + 1);
  }
}

REQUANT_LAZY void put_attribute(byte_writer& out, const attribute& setting) {
  out.put_unsigned(setting.index());
  if (const auto* contents = std::get_if<shared_tensor>(&setting)) {
    require(*contents != nullptr, "a tensor attribute is null");
    put_tensor(out, **contents);
    return;
  }
  std::visit(
      [&](const auto& held) {
        if constexpr (requires { out.put(held); }) out.put(held);
      },
      setting);
}

}  // namespace requant::detail
