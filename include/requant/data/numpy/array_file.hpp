// A .npy or .npz file as a list of named arrays.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/data/numpy/array_column.hpp>
#include <requant/data/numpy/zip.hpp>
#include <requant/files/file.hpp>

namespace requant::detail {

/// An array is parsed only when it is opened, so an archive may also hold some that cannot be read, such as captions.
///
/// A pickled dictionary has an array for each key. So has a pickled list of records, one for each sample: those are
/// dictionaries, or lists of arrays that do not stack. Any other pickle is one array.
class array_file {
 public:
  REQUANT_LAZY explicit array_file(const std::filesystem::path& path, strings words = strings::refused)
      : path_(path.string()), file_(std::make_shared<const input_file>(path)), words_(words) {
    within(path_, [&] { list_arrays(path); });
  }

  /// A file of one array calls it by an empty name.
  const std::vector<std::string>& names() const noexcept { return names_; }

  /// All that a .npy file holds, if it is pickled.
  const std::optional<pickled>& objects() const noexcept { return objects_; }

  /// How a message refers to array `index`.
  REQUANT_LAZY std::string place(std::size_t index) const {
    return members_.empty() && names_[index].empty() ? path_ : text(path_, ": array '", names_[index], "'");
  }

  REQUANT_LAZY array_column open(std::size_t index) const {
    return within(place(index), [&] {
      if (objects_) return open_pickled(index);
      if (members_.empty()) return array_column(stored_array(whole_file()));
      std::unique_ptr<byte_source> bytes = open_member(file_, members_[index]);
      const npy_start start = read_npy_start(*bytes);
      if (!needs_objects(start)) return array_column(stored_array(std::move(bytes)));
      const auto held = std::make_shared<tensor>(dtype::uint8, shape{static_cast<std::int64_t>(bytes->size())});
      open_member(file_, members_[index])->read(0, held->bytes());
      return array_column::of(pickled::read(held->bytes(), held, start), words_);
    });
  }

 private:
  REQUANT_LAZY std::unique_ptr<byte_source> whole_file() const {
    return std::make_unique<file_range>(file_, 0, file_->size());
  }

  REQUANT_LAZY bool needs_objects(const npy_start& start) const {
    return start.holds_objects() || (start.holds_strings() && words_ == strings::as_bytes);
  }

  REQUANT_LAZY void list_arrays(const std::filesystem::path& path) {
    require(file_->size() > 0, "the file is empty");
    const std::string first = zip::read_record(*file_, 0, std::min<std::uint64_t>(file_->size(), npy_signature.size()));
    if (first.starts_with('\x80')) return list_objects(path, std::nullopt);
    if (first != npy_signature) {
      require(first.starts_with("PK"), "is not a .npy or .npz file");
      return list_members();
    }
    if (const npy_start start = read_npy_start(*whole_file()); needs_objects(start)) return list_objects(path, start);
    names_.emplace_back();
  }

  REQUANT_LAZY void list_members() {
    constexpr std::string_view suffix = ".npy";
    for (zip::member& entry : zip::read_members(*file_)) {
      if (!entry.name.ends_with(suffix) || entry.name.starts_with("__MACOSX/")) continue;
      names_.push_back(entry.name.substr(0, entry.name.size() - suffix.size()));
      members_.push_back(std::move(entry));
    }
    require(!members_.empty(), "the archive holds no .npy array");
  }

  REQUANT_LAZY void list_objects(const std::filesystem::path& path, const std::optional<npy_start>& start) {
    const auto mapped = std::make_shared<const mapped_file>(path);
    const pickled& root = objects_.emplace(pickled::read(mapped->bytes(), mapped, start));
    std::vector<pickled> rows = root.numbered_items().value_or(std::vector<pickled>{});
    const auto is_record = [&](const pickled& row) {
      return row.is_dictionary() || (root.is_list() && row.is_list() && !pickled::can_stack(row.items()));
    };
    if (!rows.empty() && is_record(rows.front())) {
      names_ = rows.front().keys();
      records_ = std::move(rows);
    } else {
      names_ = root.is_dictionary() ? root.keys() : std::vector<std::string>(1);
    }
    require(!names_.empty(), "the dictionary is empty");
  }

  REQUANT_LAZY array_column open_pickled(std::size_t index) const {
    if (records_.empty()) {
      return array_column::of(objects_->is_dictionary() ? objects_->item(index) : *objects_, words_);
    }
    std::vector<pickled> rows;
    for (const pickled& record : records_) {
      rows.push_back(within(text("sample ", rows.size()), [&] {
        return records_.front().is_list() ? record.item(index) : record.at(names_[index], index);
      }));
    }
    return {std::move(rows), words_};
  }

  std::string path_;
  std::shared_ptr<const input_file> file_;
  strings words_;
  std::vector<std::string> names_;
  std::vector<zip::member> members_;
  std::optional<pickled> objects_;
  std::vector<pickled> records_;
};

}  // namespace requant::detail
