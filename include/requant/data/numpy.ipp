// Whole arrays from NumPy's files, and stacks of samples into them.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/core/crc32.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY bool names_an_archive(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  require(extension == ".npy" || extension == ".npz", path.string(), ": the name must end in .npy or .npz");
  return extension == ".npz";
}

}  // namespace detail

REQUANT_API std::vector<std::string> array_names(const std::filesystem::path& path) {
  return detail::array_file(path).names();
}

REQUANT_API tensor load_array(const std::filesystem::path& path, std::string_view name) {
  const detail::array_file file(path);
  const std::vector<std::string>& names = file.names();
  const auto index = names.size() == 1 ? 0 : static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  detail::require(index < names.size(), path.string(), ": has no array '", name, "', only ", names);
  detail::array_column array = file.open(index);
  return detail::within(file.place(index), [&] { return array.whole(); });
}

struct array_writer::growing_array {
  dtype type;
  shape extents;  ///< of one sample
  detail::zip::member entry;
  std::uint64_t next_offset;
};

REQUANT_API array_writer::array_writer(const std::filesystem::path& path, std::vector<std::string> names,
                                       std::size_t samples)
    : path_(path.string()),
      is_archive_(detail::names_an_archive(path)),
      file_(path),
      names_(std::move(names)),
      samples_(samples) {
  detail::require(!names_.empty() && samples > 0, path_, ": there is nothing to write");
}

REQUANT_API_MEMBER array_writer::~array_writer() = default;

REQUANT_API void array_writer::append(std::span<const tensor> sample) {
  detail::require(sample.size() == names_.size() && written_ < samples_, path_, ": expected ", samples_,
                  " samples of the arrays ", names_);
  for (std::size_t index = 0; index < (is_archive_ ? sample.size() : 1); ++index) {
    const bool needs_widening = sample[index].type() == dtype::bfloat16;
    const tensor widened = needs_widening ? detail::converted(sample[index], dtype::float32) : tensor{};
    const tensor& part = needs_widening ? widened : sample[index];
    if (written_ == 0) start_array(names_[index], part);

    growing_array& array = arrays_[index];
    detail::require(part.type() == array.type && part.extents() == array.extents, path_, ": cannot stack '",
                    names_[index], "': sample 0 is ", array.type, " of shape ", array.extents, ", but sample ",
                    written_, " is ", part.type(), " of shape ", part.extents(),
                    "; write a file for each sample instead, with -o FOLDER/");
    extend(array, part.bytes());
  }
  ++written_;
}

REQUANT_API void array_writer::commit() {
  detail::require(written_ == samples_, path_, ": only ", written_, " of ", samples_, " samples were written");
  if (is_archive_) {
    const auto write_text = [&](std::uint64_t offset, std::string_view record) {
      file_.write(offset, std::as_bytes(std::span(record)));
    };
    std::vector<detail::zip::member> members;
    for (const growing_array& array : arrays_) {
      write_text(array.entry.header_offset, detail::zip::local_header(array.entry));
      members.push_back(array.entry);
    }
    write_text(end_, detail::zip::directory_of(members, end_));
  }
  file_.commit();
}

/// The first sample gives the array's size, and so the place of the next array.
REQUANT_API void array_writer::start_array(const std::string& name, const tensor& first) {
  shape stacked = first.extents();
  stacked.insert(stacked.begin(), static_cast<std::int64_t>(samples_));
  const std::string header = detail::format_npy_header(first.type(), stacked);
  const detail::zip::member entry{.name = name + ".npy",
                                  .header_offset = end_,
                                  .size = header.size() + std::uint64_t{samples_} * first.bytes().size()};
  const std::uint64_t start = end_ + (is_archive_ ? detail::zip::local_header(entry).size() : 0);
  end_ = start + entry.size;
  arrays_.push_back({first.type(), first.extents(), entry, start});
  extend(arrays_.back(), std::as_bytes(std::span(header)));
}

REQUANT_API void array_writer::extend(growing_array& array, std::span<const std::byte> bytes) {
  file_.write(array.next_offset, bytes);
  array.next_offset += bytes.size();
  if (is_archive_) array.entry.checksum = detail::crc32_of(bytes, array.entry.checksum);
}

}  // namespace requant
