// Saving the outputs of samples whose shapes differ.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/graph/tensor.hpp>

namespace requant {

/// Writes a .npz file for each sample into a folder, with an array [1, ...] for each name.
class sample_writer {
 public:
  /// The files are called `stems`, if there is one for each sample and no two are alike, and else are numbered from 0.
  REQUANT_API sample_writer(const std::filesystem::path& folder, std::vector<std::string> names, std::size_t samples,
                            const std::vector<std::string>& stems = {});

  /// Takes one tensor for each name.
  REQUANT_API void append(std::span<const tensor> sample);

 private:
  std::vector<std::string> names_;
  std::vector<std::filesystem::path> files_;
  std::size_t written_ = 0;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/sample_writer.ipp>
#endif
