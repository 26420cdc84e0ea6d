// One .npy array that stays in its file, and is read a sample at a time.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy/byte_source.hpp>
#include <requant/data/numpy/header.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// All that comes before the elements of a .npy array.
struct npy_start {
  std::string dictionary;
  std::size_t size = 0;  ///< in bytes

  REQUANT_LAZY bool holds_objects() const { return npy_type_code(dictionary).starts_with('O'); }
  REQUANT_LAZY bool holds_strings() const { return npy_type_code(dictionary).find_first_of("US") == 0; }
};

REQUANT_LAZY npy_start read_npy_start(byte_source& bytes) {
  constexpr std::size_t longest_header = 1 << 20;
  std::size_t offset = 0;
  const auto take = [&](std::size_t length) {
    std::string characters(length, '\0');
    bytes.read(offset, std::as_writable_bytes(std::span(characters)));
    offset += length;
    return characters;
  };
  const std::string start = take(npy_signature.size() + 2);
  require(start.starts_with(npy_signature), "is not a .npy array");
  const int version = static_cast<unsigned char>(start[npy_signature.size()]);
  require(1 <= version && version <= 3, "has .npy format version ", version, "; versions 1 to 3 are read");
  const std::size_t length =
      version == 1 ? zip::field<std::uint16_t>(take(2), 0) : zip::field<std::uint32_t>(take(4), 0);
  require(length <= longest_header, "the header's ", length, " bytes are past the limit of ", longest_header);
  std::string dictionary = take(length);
  return {std::move(dictionary), offset};
}

class stored_array {
 public:
  /// Reads only the header, and checks it against the number of bytes that follow.
  REQUANT_LAZY explicit stored_array(std::unique_ptr<byte_source> bytes) : bytes_(std::move(bytes)) {
    const npy_start start = read_npy_start(*bytes_);
    data_offset_ = start.size;
    header_ = parse_npy_dictionary(start.dictionary);
    check_size();
  }

  /// From elements that no header precedes.
  REQUANT_LAZY stored_array(std::unique_ptr<byte_source> elements, npy_header header)
      : bytes_(std::move(elements)), header_(std::move(header)) {
    check_size();
  }

  dtype type() const noexcept { return header_.type; }
  const shape& extents() const noexcept { return header_.extents; }

  REQUANT_LAZY tensor whole() { return read(0, extents()); }

  /// The array at `index` along the leading axis.
  REQUANT_LAZY tensor sample(std::size_t index) {
    require(!extents().empty() && std::cmp_less(index, extents().front()), "has no sample ", index);
    const shape inner(extents().begin() + 1, extents().end());
    const std::size_t count = element_count(inner);
    if (!header_.is_fortran_order || count <= 1) return read(std::uint64_t{index} * count, inner);

    tensor elements(type(), inner);
    if (index < block_first_ || index >= block_first_ + block_samples_) load_block(index, count);
    const std::size_t width = size_of(type());
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(&elements.bytes()[i * width], &block_[(i * block_samples_ + index - block_first_) * width], width);
    }
    return normalised(std::move(elements));
  }

 private:
  static constexpr std::int64_t most_empty_samples = 1 << 20;  // which the file's size does not bound
  static constexpr std::size_t block_bytes = 32 << 20;
  static constexpr std::size_t chunk_bytes = 64 << 10;

  REQUANT_LAZY void check_size() const {
    const std::uint64_t available = bytes_->size() - data_offset_;
    std::uint64_t needed = std::ranges::count(extents(), 0) > 0 ? 0 : size_of(type());
    for (const std::int64_t extent : extents()) {
      require(needed == 0 || static_cast<std::uint64_t>(extent) <= available / needed,
              "the file is cut short: ", available, " bytes cannot hold ", type(), " of shape ", extents());
      needed *= static_cast<std::uint64_t>(extent);
    }
    require(needed <= available, "the file is cut short: it has no elements");
    const std::int64_t most_samples = needed > 0 ? max_elements : most_empty_samples;
    require(extents().empty() || extents().front() <= most_samples, "the shape ", extents(), " is past the limit of ",
            most_samples, " samples");
    require(needed == available, available - needed, " bytes follow the array; was more than one saved to this file?");
  }

  REQUANT_LAZY tensor read(std::uint64_t first_element, const shape& part) {
    tensor elements(type(), part);
    bytes_->read(data_offset_ + first_element * size_of(type()), elements.bytes());
    return normalised(std::move(elements));
  }

  /// In Fortran order the file is a matrix [elements of a sample, samples], so reading one sample crosses all of it.
  /// One crossing therefore keeps as many neighbouring columns as `block_bytes` allow.
  REQUANT_LAZY void load_block(std::size_t first, std::size_t rows) {
    const std::size_t width = size_of(type());
    const auto samples = static_cast<std::size_t>(extents().front());
    const std::size_t columns = std::clamp<std::size_t>(block_bytes / (rows * width), 1, samples - first);
    const std::size_t rows_per_read = std::max<std::size_t>(chunk_bytes / (samples * width), 1);
    block_samples_ = 0;
    block_.resize(rows * columns * width);
    std::vector<std::byte> chunk;
    for (std::size_t row = 0; row < rows; row += rows_per_read) {
      const std::size_t count = std::min(rows_per_read, rows - row);
      chunk.resize(((count - 1) * samples + columns) * width);
      bytes_->read(data_offset_ + (std::uint64_t{row} * samples + first) * width, chunk);
      for (std::size_t i = 0; i < count; ++i) {
        std::memcpy(&block_[(row + i) * columns * width], &chunk[i * samples * width], columns * width);
      }
    }
    block_first_ = first;
    block_samples_ = columns;
  }

  /// From the file's byte order and axis order to ours.
  REQUANT_LAZY tensor normalised(tensor elements) const {
    const std::span<std::byte> raw = elements.bytes();
    if (type() == dtype::boolean) {
      std::ranges::replace_if(raw, [](std::byte flag) { return flag != std::byte{0}; }, std::byte{1});
    }
    const std::size_t width = size_of(type());
    for (std::size_t offset = 0; header_.is_big_endian && offset < raw.size(); offset += width) {
      std::ranges::reverse(raw.subspan(offset, width));
    }
    if (!header_.is_fortran_order) return elements;
    shape strides = row_major_strides({elements.extents().rbegin(), elements.extents().rend()});
    std::ranges::reverse(strides);
    return gather_strided(elements, elements.extents(), strides);
  }

  std::unique_ptr<byte_source> bytes_;
  npy_header header_;
  std::uint64_t data_offset_ = 0;
  std::vector<std::byte> block_;
  std::size_t block_first_ = 0;
  std::size_t block_samples_ = 0;
};

}  // namespace requant::detail
