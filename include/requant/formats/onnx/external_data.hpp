// The files in which a large model keeps its weights.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <requant/files/file.hpp>
#include <requant/formats/onnx/data_types.hpp>
#include <requant/formats/onnx/messages.hpp>

namespace requant::detail::onnx {

/// Maps each file once. A model may name only files in its own folder, so that it cannot read a user's other files.
/// Nor may a link there lead elsewhere, since an archive can hold links.
class external_files {
 public:
  /// `model` is empty for one that is in memory, and so has no folder.
  explicit external_files(std::filesystem::path model) : model_(std::move(model)) {}

  REQUANT_LAZY std::string_view data_of(const tensor_proto& source, const data_type& type) {
    const auto location = source.external_data.find("location");
    require(location != source.external_data.end(), "its external data has no location");
    require(!model_.empty(), "its data is in the file ", location->second, ", so the model has to be read by its path");
    const std::string_view file = contents_of(location->second);
    const std::size_t offset = number_or(source, "offset", 0);
    const std::size_t length = number_or(source, "length", type.bytes_for(element_count(source.dims)));
    require(offset <= file.size() && length <= file.size() - offset, "its data lies past the end of ",
            location->second);
    return file.substr(offset, length);
  }

 private:
  using path = std::filesystem::path;

  REQUANT_LAZY static std::size_t number_or(const tensor_proto& source, std::string_view key, std::size_t fallback) {
    const auto entry = source.external_data.find(key);
    if (entry == source.external_data.end()) return fallback;
    const std::string_view digits = entry->second;
    std::size_t number = 0;
    const auto [end, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    require(problem == std::errc{} && end == digits.data() + digits.size(), "its ", key, " '", digits,
            "' is no number");
    return number;
  }

  /// Every part must exist: `weakly_canonical` would leave the link in "absent/../link" as it is.
  REQUANT_LAZY static path resolved(const path& name) {
    std::error_code problem;
    path result = std::filesystem::canonical(name, problem);
    require(!problem, name.string(), ": cannot open: ", problem.message());
    return result;
  }

  REQUANT_LAZY static bool is_inside(const path& file, const path& folder) {
    return std::ranges::mismatch(folder, file).in1 == folder.end();
  }

  /// Where a download cache keeps the files of a model that is a link. The Hugging Face cache links each to the model's
  /// "blobs" folder, and may link that on to a subfolder of a "blobs" folder which all its models share.
  REQUANT_LAZY std::vector<path> stores() const {
    std::error_code is_no_link;
    const path linked = std::filesystem::read_symlink(model_, is_no_link);
    if (is_no_link) return {};
    const path own = resolved((folder() / linked).parent_path());
    const path last = resolved(model_).parent_path();
    std::vector<path> folders{own, last.parent_path().filename() == "blobs" ? last.parent_path() : last};
    if (own.filename() == "blobs") folders.push_back(own.parent_path().parent_path() / "blobs");
    return folders;
  }

  REQUANT_LAZY path folder() const { return resolved(model_.has_parent_path() ? model_.parent_path() : "."); }

  REQUANT_LAZY std::string_view contents_of(std::string_view location) {
    if (const auto known = files_.find(location); known != files_.end()) return known->second.text();
    require(location.find('\0') == std::string_view::npos, "the location of its data holds a null character");
    const path named = folder() / location;
    const path file = resolved(named);
    const auto holds_file = [&](const path& store) { return is_inside(file, store); };
    const bool is_stored =
        is_inside(resolved(named.parent_path()), folder()) && std::ranges::any_of(stores(), holds_file);
    require(holds_file(folder()) || is_stored, "its data, ", location, ", is outside the model's folder");
    return files_.try_emplace(location, named).first->second.text();
  }

  path model_;
  std::map<std::string_view, mapped_file> files_;
};

}  // namespace requant::detail::onnx
