// The files that hold samples, as people keep them: side by side in a folder, or in a folder for each class.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <requant/core/config.hpp>

namespace requant {

/// By name, "img10" comes before "img2"; by number, after it.
enum class file_order : std::uint8_t { name, number };

/// A file is `unreadable` if it looks like a sample, but has a format that requant does not read, such as TIFF.
enum class sample_kind : std::uint8_t { arrays, picture, sound, unreadable };

/// What a file's extension says that it holds; nothing for notes, labels, models and the like.
REQUANT_API std::optional<sample_kind> sample_kind_of(const std::filesystem::path& file);

struct sample_listing {
  struct file {
    std::filesystem::path path;
    std::optional<std::size_t> class_index;  ///< if it lies in a class folder
  };

  /// Two neighbours by name that come the other way round by number.
  struct order_conflict {
    std::filesystem::path first_by_name;
    std::filesystem::path first_by_number;
  };

  std::string name{};  ///< for messages
  sample_kind kind = sample_kind::arrays;
  std::vector<file> files{};
  std::vector<std::string> classes{};  ///< the names of the class folders, if there are any
  std::optional<order_conflict> file_conflict{};
  std::optional<order_conflict> class_conflict{};
};

/// Lists the samples of files and folders. A file that looks like a sample is never passed over in silence. `labels` is
/// a file to leave out, and so are arrays that are called "labels".
REQUANT_API sample_listing list_samples(const std::vector<std::filesystem::path>& paths,
                                        file_order order = file_order::name, const std::filesystem::path& labels = {});

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/sample_files.ipp>
#endif
