// The bytes of one array, whether they are a whole file, a member of an archive or a compressed one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#ifdef REQUANT_WITH_ZLIB
#include <zlib.h>
#endif

#include <requant/core/crc32.hpp>
#include <requant/core/error.hpp>
#include <requant/data/numpy/zip.hpp>
#include <requant/files/file.hpp>

namespace requant::detail {

class byte_source {
 public:
  explicit byte_source(std::uint64_t size) noexcept : size_(size) {}
  byte_source(const byte_source&) = delete;
  byte_source& operator=(const byte_source&) = delete;
  virtual ~byte_source() = default;

  std::uint64_t size() const noexcept { return size_; }

  /// Fills `target` from `offset`. Rising offsets are always fast.
  REQUANT_LAZY void read(std::uint64_t offset, std::span<std::byte> target) {
    require(offset <= size_ && target.size() <= size_ - offset, "the file is cut short");
    fetch(offset, target);
  }

 private:
  virtual void fetch(std::uint64_t offset, std::span<std::byte> target) = 0;

  std::uint64_t size_;
};

class file_range final : public byte_source {
 public:
  REQUANT_LAZY file_range(std::shared_ptr<const input_file> file, std::uint64_t start, std::uint64_t length)
      : byte_source(length), file_(std::move(file)), start_(start) {
    require(start <= file_->size() && length <= file_->size() - start, "the file is cut short");
  }

 private:
  void fetch(std::uint64_t offset, std::span<std::byte> target) override { file_->read(start_ + offset, target); }

  std::shared_ptr<const input_file> file_;
  std::uint64_t start_;
};

/// Bytes in memory, which `lender` keeps alive.
class held_bytes final : public byte_source {
 public:
  REQUANT_LAZY held_bytes(std::span<const std::byte> bytes, std::shared_ptr<const void> lender)
      : byte_source(bytes.size()), bytes_(bytes), lender_(std::move(lender)) {}

 private:
  void fetch(std::uint64_t offset, std::span<std::byte> target) override {
    std::ranges::copy(bytes_.subspan(static_cast<std::size_t>(offset), target.size()), target.begin());
  }

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> lender_;
};

/// Compares the checksum once every byte has been read in order, which a first pass over the samples does anyway.
class checked_bytes final : public byte_source {
 public:
  REQUANT_LAZY checked_bytes(std::unique_ptr<byte_source> source, std::uint32_t checksum)
      : byte_source(source->size()), source_(std::move(source)), expected_(checksum) {}

 private:
  void fetch(std::uint64_t offset, std::span<std::byte> target) override {
    source_->read(offset, target);
    if (offset != covered_) return;
    checksum_ = crc32_of(target, checksum_);
    covered_ += target.size();
    require(covered_ < size() || checksum_ == expected_, "the contents are damaged: their checksum is wrong");
  }

  std::unique_ptr<byte_source> source_;
  std::uint32_t expected_;
  std::uint32_t checksum_ = 0;
  std::uint64_t covered_ = 0;
};

#ifdef REQUANT_WITH_ZLIB

/// Inflates as it goes, in constant memory. Reading backwards starts again from the beginning.
class inflated_bytes final : public byte_source {
 public:
  REQUANT_LAZY inflated_bytes(std::unique_ptr<byte_source> compressed, std::uint64_t length)
      : byte_source(length), compressed_(std::move(compressed)), input_(chunk_size), skipped_(chunk_size) {
    constexpr std::uint64_t best_ratio = 1032;  // deflate spends at least 2 bits on 258 bytes
    require(length / best_ratio <= compressed_->size(), "the archive claims more bytes than it can hold");
    require(::inflateInit2_(&stream_, -MAX_WBITS, ZLIB_VERSION, sizeof stream_) == Z_OK, "zlib cannot start");
  }
  ~inflated_bytes() override { ::inflateEnd(&stream_); }

 private:
  static constexpr std::size_t chunk_size = 1 << 16;

  REQUANT_LAZY static std::span<std::byte> at_most(std::uint64_t count, std::span<std::byte> room) noexcept {
    return room.first(static_cast<std::size_t>(std::min<std::uint64_t>(count, room.size())));
  }

  void fetch(std::uint64_t offset, std::span<std::byte> target) override {
    if (offset < produced_) {
      ::inflateReset(&stream_);
      stream_.avail_in = 0;
      consumed_ = 0;
      produced_ = 0;
    }
    while (produced_ < offset) {
      inflate_some(at_most(offset - produced_, skipped_));
    }
    while (!target.empty()) {
      target = target.subspan(inflate_some(at_most(chunk_size, target)));
    }
  }

  /// Returns how many bytes it wrote.
  REQUANT_LAZY std::size_t inflate_some(std::span<std::byte> target) {
    if (stream_.avail_in == 0) {
      const auto chunk = at_most(compressed_->size() - consumed_, input_);
      compressed_->read(consumed_, chunk);
      consumed_ += chunk.size();
      stream_.next_in = reinterpret_cast<Bytef*>(chunk.data());
      stream_.avail_in = static_cast<uInt>(chunk.size());
    }
    stream_.next_out = reinterpret_cast<Bytef*>(target.data());
    stream_.avail_out = static_cast<uInt>(target.size());
    const int status = ::inflate(&stream_, Z_NO_FLUSH);
    const std::size_t written = target.size() - stream_.avail_out;
    require(status == Z_OK || (status == Z_STREAM_END && written > 0), "the compressed contents are damaged");
    produced_ += written;
    return written;
  }

  std::unique_ptr<byte_source> compressed_;
  std::vector<std::byte> input_;
  std::vector<std::byte> skipped_;
  z_stream stream_{};
  std::uint64_t consumed_ = 0;
  std::uint64_t produced_ = 0;
};

#endif

REQUANT_LAZY std::unique_ptr<byte_source> unchecked_member(const std::shared_ptr<const input_file>& file,
                                                           const zip::member& entry) {
  require(!entry.is_encrypted, "is encrypted");
  std::unique_ptr<byte_source> contents =
      std::make_unique<file_range>(file, zip::contents_offset(*file, entry), entry.compressed_size);
  if (entry.method != zip::stored) {
    require(entry.method == zip::deflated, "is compressed by zip method ", entry.method, ", and only deflate is read");
#ifdef REQUANT_WITH_ZLIB
    contents = std::make_unique<inflated_bytes>(std::move(contents), entry.size);
#else
    fail("is compressed: define REQUANT_WITH_ZLIB and link zlib, or save it with numpy.savez");
#endif
  }
  return contents;
}

REQUANT_LAZY std::unique_ptr<byte_source> open_member(const std::shared_ptr<const input_file>& file,
                                                      const zip::member& entry) {
  return std::make_unique<checked_bytes>(unchecked_member(file, entry), entry.checksum);
}

}  // namespace requant::detail
