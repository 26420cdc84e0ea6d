// From each of ONNX's encodings of a tensor to its elements. The size of the data is checked before the tensor is made.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include <requant/formats/onnx/data_types.hpp>
#include <requant/formats/onnx/external_data.hpp>
#include <requant/formats/onnx/messages.hpp>
#include <requant/formats/onnx/wire.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail::onnx {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is copied as it is");

/// Element `index` of a stream of `bits`-bit patterns, the first of which is in the lowest bits.
REQUANT_LAZY std::uint8_t pattern_at(std::string_view stream, std::size_t index, int bits) {
  const std::size_t first_bit = index * static_cast<std::size_t>(bits);
  std::uint16_t window = 0;
  stream.copy(reinterpret_cast<char*>(&window), sizeof window, first_bit / 8);
  return static_cast<std::uint8_t>((window >> (first_bit % 8)) & ((1 << bits) - 1));
}

/// `stream` gives each element `bits` bits: its type's, or 8.
REQUANT_LAZY tensor unpack(const data_type& type, const shape& extents, std::string_view stream, int bits) {
  const std::size_t count = element_count(extents);
  const std::size_t needed = bits == type.bits ? type.bytes_for(count) : count;
  require(stream.size() == needed, "it has ", stream.size(), " bytes of data, but ", type.name, extents, " takes ",
          needed);
  tensor result(type.held_as, extents);
  if (type.decode != nullptr) {
    const std::span<float> numbers = result.values<float>();
    for (std::size_t i = 0; i < count; ++i) {
      numbers[i] = type.decode(pattern_at(stream, i, bits));
    }
  } else if (!type.is_native()) {
    const int sign_bit = type.codes().is_signed() ? 1 << (bits - 1) : 0;
    for (std::size_t i = 0; i < count; ++i) {
      result.bytes()[i] = static_cast<std::byte>((pattern_at(stream, i, bits) ^ sign_bit) - sign_bit);
    }
  } else if (type.held_as == dtype::boolean) {
    std::ranges::transform(stream, result.values<bool>().begin(), [](char byte) { return byte != 0; });
  } else if (count > 0) {
    std::memcpy(result.bytes().data(), stream.data(), needed);
  }
  return result;
}

/// The lowest `width` bytes of each entry of a repeated field: the same elements as raw data.
template <class Entry>
std::string listed_bytes(const tensor_proto& source, tensor_field wanted, std::size_t width) {
  std::vector<Entry> entries;
  decoding([&] {
    for (field_reader<tensor_field> in(source.message); in.next();) {
      if (in.field() == wanted) in.append_to(entries);
    }
  });
  std::string stream(entries.size() * width, '\0');
  for (std::size_t i = 0; i < entries.size(); ++i) {
    std::memcpy(&stream[i * width], &entries[i], width);
  }
  return stream;
}

REQUANT_LAZY std::string listed_bytes(const tensor_proto& source, const data_type& type) {
  const auto width = static_cast<std::size_t>((type.bits + 7) / 8);
  switch (type.is_native() ? type.held_as : dtype::uint8) {
    case dtype::float32: return listed_bytes<float>(source, tensor_field::float_data, width);
    case dtype::float64: return listed_bytes<double>(source, tensor_field::double_data, width);
    case dtype::int64: return listed_bytes<std::int64_t>(source, tensor_field::int64_data, width);
    case dtype::uint32:
    case dtype::uint64: return listed_bytes<std::int64_t>(source, tensor_field::uint64_data, width);
    default: return listed_bytes<std::int64_t>(source, tensor_field::int32_data, width);
  }
}

REQUANT_LAZY tensor decode(const tensor_proto& source, external_files& files) {
  return within(text("tensor '", source.name, "'"), [&] {
    const data_type& type = data_type_numbered(source.data_type);
    if (source.is_external) return unpack(type, source.dims, files.data_of(source, type), type.bits);
    if (source.raw_data) return unpack(type, source.dims, *source.raw_data, type.bits);
    // Listed 2- and 4-bit elements are packed as in raw data, but a 6-bit element has an entry to itself.
    return unpack(type, source.dims, listed_bytes(source, type), type.bits == 6 ? 8 : type.bits);
  });
}

/// Indices are positions in the flattened tensor, [count], or coordinates, [count, rank].
REQUANT_LAZY tensor decode(const sparse_tensor_proto& source, external_files& files) {
  const tensor values = decode(source.values, files);
  const tensor indices = decode(source.indices, files);
  return within(text("sparse tensor '", source.values.name, "'"), [&] {
    const std::size_t count = element_count(source.dims);
    const shape axes = indices.rank() == 1 ? shape{static_cast<std::int64_t>(count)} : source.dims;
    require(indices.size() == std::uint64_t{values.size()} * axes.size(), "its indices do not match its values");

    tensor result(values.type(), source.dims);
    const std::size_t width = size_of(values.type());
    auto coordinate = indices.values<std::int64_t>().begin();
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::int64_t position = 0;
      for (const std::int64_t extent : axes) {
        require(*coordinate >= 0 && *coordinate < extent, "the index ", *coordinate, " is outside its shape");
        position = position * extent + *coordinate++;
      }
      std::memcpy(&result.bytes()[static_cast<std::size_t>(position) * width], &values.bytes()[i * width], width);
    }
    return result;
  });
}

}  // namespace requant::detail::onnx
