// A .npy or .npz file as a list of named arrays.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/data/numpy/stored_array.hpp>
#include <requant/data/numpy/zip.hpp>
#include <requant/files/file.hpp>

namespace requant::detail {

/// An array is parsed only when it is opened, so an archive may also hold some that cannot be read, such as captions.
class array_file {
 public:
  REQUANT_LAZY explicit array_file(const std::filesystem::path& path)
      : path_(path.string()), file_(std::make_shared<const input_file>(path)) {
    within(path_, [&] { list_arrays(); });
  }

  /// A .npy file has one array, whose name is empty.
  const std::vector<std::string>& names() const noexcept { return names_; }

  /// How a message refers to array `index`.
  REQUANT_LAZY std::string place(std::size_t index) const {
    return members_.empty() ? path_ : text(path_, ": array '", names_[index], "'");
  }

  REQUANT_LAZY stored_array open(std::size_t index) const {
    return within(place(index), [&] {
      if (members_.empty()) return stored_array(std::make_unique<file_range>(file_, 0, file_->size()));
      return stored_array(open_member(file_, members_[index]));
    });
  }

 private:
  REQUANT_LAZY void list_arrays() {
    constexpr std::string_view suffix = ".npy";
    require(file_->size() > 0, "the file is empty");
    const std::string start = zip::read_record(*file_, 0, std::min<std::uint64_t>(file_->size(), npy_signature.size()));
    if (start == npy_signature) {
      names_.emplace_back();
      return;
    }
    require(!start.starts_with('\x80'), "is a Python pickle; save the arrays with numpy.save or numpy.savez");
    require(start.starts_with("PK"), "is not a .npy or .npz file");
    for (zip::member& entry : zip::read_members(*file_)) {
      if (!entry.name.ends_with(suffix) || entry.name.starts_with("__MACOSX/")) continue;
      names_.push_back(entry.name.substr(0, entry.name.size() - suffix.size()));
      members_.push_back(std::move(entry));
    }
    require(!members_.empty(), "the archive holds no .npy array");
  }

  std::string path_;
  std::shared_ptr<const input_file> file_;
  std::vector<std::string> names_;
  std::vector<zip::member> members_;
};

}  // namespace requant::detail
