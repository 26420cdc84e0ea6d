// Walking folders of samples.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <utility>

#include <requant/core/spelling.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/data/sample_files.hpp>
#include <requant/files/file.hpp>

namespace requant {
namespace detail {

/// A name whose runs of digits compare as numbers: each loses its leading zeros, and follows its length.
REQUANT_LAZY std::string number_order_key(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    const std::size_t zeros = std::min(name.find_first_not_of('0'), digits);
    const std::size_t taken = std::max<std::size_t>(digits, 1);
    if (digits > 0) key += {'0', static_cast<char>(digits - zeros)};
    key += name.substr(zeros, taken - zeros);
    name.remove_prefix(taken);
  }
  return key;
}

class sample_lister {
 public:
  using path = std::filesystem::path;

  sample_lister(file_order order, path labels) : order_(order), labels_(std::move(labels)) {}

  REQUANT_LAZY sample_listing list(const std::vector<path>& paths) && {
    require(!paths.empty(), "no data file is given");
    listed_.name = paths.front().string() + (paths.size() > 1 ? text(" and ", paths.size() - 1, " more") : "");
    for (const path& each : paths) {
      is_folder(each) ? add_folder(each) : add_file(each, {});
    }
    return std::move(listed_);
  }

 private:
  using order_conflict = sample_listing::order_conflict;

  struct contents {
    std::vector<path> files;
    std::vector<path> folders;
  };

  REQUANT_LAZY void add_folder(const path& folder) {
    contents found = contents_of(folder);
    const std::size_t before = listed_.files.size();
    const std::optional<order_conflict> conflict = put_in_order(found.folders);
    std::vector<std::string> names;
    for (const path& inner : found.folders) {
      add_tree(inner, names.size(), 0);
      names.push_back(inner.filename().string());
    }
    if (listed_.files.size() == before) {
      require(!found.files.empty(), folder.string(),
              ": the folder has no sample: no .npy or .npz file, picture or sound");
      add_files(std::move(found.files), {});
      return;
    }
    require(found.files.empty(), folder.string(), ": has samples both of its own and in folders, such as ",
            listed_.files[before].path.string(), "; name those that are meant");
    require(listed_.classes.empty() || listed_.classes == names, folder.string(),
            ": has other class folders than the data before it");
    listed_.classes = std::move(names);
    listed_.class_conflict = conflict;
  }

  REQUANT_LAZY void add_tree(const path& folder, std::size_t class_index, int depth) {
    constexpr int deepest = 8;
    require(depth < deepest, folder.string(), ": folders lie more than ", deepest, " deep; do links form a loop?");
    contents found = contents_of(folder);
    add_files(std::move(found.files), class_index);
    put_in_order(found.folders);
    for (const path& inner : found.folders) {
      add_tree(inner, class_index, depth + 1);
    }
  }

  REQUANT_LAZY void add_files(std::vector<path> found, std::optional<std::size_t> class_index) {
    const std::optional<order_conflict> conflict = put_in_order(found);
    if (!listed_.file_conflict) listed_.file_conflict = conflict;
    for (const path& file : found) {
      add_file(file, class_index);
    }
  }

  /// A file that was named outright holds arrays, unless its extension says otherwise.
  REQUANT_LAZY void add_file(const path& file, std::optional<std::size_t> class_index) {
    const sample_kind own = sample_kind_of(file).value_or(sample_kind::arrays);
    require(own != sample_kind::unreadable, file.string(), ": looks like a sample, but ", extension_of(file),
            " files cannot be read; convert it to .npy, .png, .jpg, .bmp, .wav or .flac, or move it away");
    if (listed_.files.empty()) listed_.kind = own;
    require(own == listed_.kind, file.string(), ": arrays, pictures and sounds cannot be mixed, and ",
            listed_.files.empty() ? "" : listed_.files.front().path.string(), " is of another kind");
    protected_inputs::add(file);
    listed_.files.push_back({file, class_index});
  }

  /// Without what is hidden, or is left by an archiver.
  REQUANT_LAZY contents contents_of(const path& folder) const {
    std::error_code problem;
    contents found;
    for (std::filesystem::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
      const path& next = entry->path();
      if (next.filename().string().starts_with('.') || next.filename() == "__MACOSX" || is_labels(next)) continue;
      if (is_folder(next)) {
        found.folders.push_back(next);
      } else if (sample_kind_of(next)) {
        found.files.push_back(next);
      }
    }
    require(!problem, folder.string(), ": cannot list the folder: ", problem.message());
    return found;
  }

  REQUANT_LAZY bool is_labels(const path& entry) const {
    std::error_code is_absent;
    if (!labels_.empty() && std::filesystem::equivalent(entry, labels_, is_absent)) return true;
    return spelling::same(entry.stem().string(), "labels") && sample_kind_of(entry) == sample_kind::arrays;
  }

  REQUANT_LAZY std::optional<order_conflict> put_in_order(std::vector<path>& entries) const {
    const auto key = [](const path& entry) { return number_order_key(entry.filename().string()); };
    std::ranges::sort(entries);
    const auto pair = std::ranges::is_sorted_until(entries, {}, key);
    if (pair == entries.end()) return std::nullopt;
    order_conflict conflict{*(pair - 1), *pair};
    if (order_ == file_order::number) sort_stably(entries, {}, key);
    return conflict;
  }

  file_order order_;
  path labels_;
  sample_listing listed_;
};

}  // namespace detail

REQUANT_API std::optional<sample_kind> sample_kind_of(const std::filesystem::path& file) {
  static constexpr auto extensions = std::to_array<std::string_view>(
      {" .npy .npz ", " .bmp .jfif .jpe .jpeg .jpg .png ", " .flac .wav .wave ",
       " .aac .aif .aiff .amr .au .avi .avif .dcm .dib .dng .exr .gif .h5 .hdf5 .hdr .heic .heif .j2k .jp2 .jxl .m4a "
       ".mat .mkv .mov .mp3 .mp4 .nii .oga .ogg .opus .pb .pbm .pcm .pgm .pickle .pkl .pnm .ppm .pt .raw .sph .tga .tif"
       " .tiff .webm .webp .wma .yuv "});
  const std::string word = detail::text(" ", detail::extension_of(file), " ");
  for (std::size_t kind = 0; kind < extensions.size(); ++kind) {
    if (extensions[kind].find(word) != std::string_view::npos) return static_cast<sample_kind>(kind);
  }
  return std::nullopt;
}

REQUANT_API sample_listing list_samples(const std::vector<std::filesystem::path>& paths, file_order order,
                                        const std::filesystem::path& labels) {
  return detail::sample_lister(order, labels).list(paths);
}

}  // namespace requant
