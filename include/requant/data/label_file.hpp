// The labels of samples, from one .npy or .npz file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>

#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

namespace requant {

/// At most one of the two is set.
struct sample_labels {
  std::optional<tensor> stacked{};           ///< the leading axis counts samples
  std::shared_ptr<data_source> by_sample{};  ///< where their shapes differ, or a label is several arrays

  bool are_given() const noexcept { return stacked || by_sample; }
  const tensor* array() const noexcept { return stacked ? &*stacked : nullptr; }
};

/// The array called "labels", or a file's only one. Failing that, a pickled dictionary gives each sample's label under
/// its number, or else several arrays: those with the names of `model`'s outputs, or all. With `may_be_text`, a string
/// becomes the bytes of its UTF-8.
REQUANT_API sample_labels load_labels(const std::filesystem::path& path, const graph& model, std::size_t samples,
                                      bool may_be_text = false);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/label_file.ipp>
#endif
