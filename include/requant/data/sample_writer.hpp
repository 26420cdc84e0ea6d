// Saving the outputs of samples whose shapes differ.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy.hpp>

namespace requant {

/// Writes a .npz file for each sample into a folder, with an array [1, ...] for each name.
class sample_writer {
 public:
  /// The files are called `stems`, if there is one for each sample and no two are alike, and else are numbered from 0.
  sample_writer(const std::filesystem::path& folder, std::vector<std::string> names, std::size_t samples,
                const std::vector<std::string>& stems = {})
      : names_(std::move(names)) {
    std::set<std::string> distinct;
    std::ranges::transform(stems, std::inserter(distinct, distinct.end()), detail::spelling::lower);
    const bool has_stems = stems.size() == samples && distinct.size() == samples;
    const std::size_t digits = std::to_string(std::max<std::size_t>(samples, 1) - 1).size();
    for (std::size_t index = 0; index < samples; ++index) {
      const std::string number = std::to_string(index);
      files_.push_back(folder /
                       ((has_stems ? stems[index] : std::string(digits - number.size(), '0') + number) + ".npz"));
      protected_inputs::check(files_.back());
    }
    detail::make_folder(folder);
  }

  /// Takes one tensor for each name.
  void append(std::span<const tensor> sample) {
    detail::require(written_ < files_.size(), "expected ", files_.size(), " samples of the arrays ", names_);
    array_writer file(files_[written_++], names_, 1);
    file.append(sample);
    file.commit();
  }

 private:
  std::vector<std::string> names_;
  std::vector<std::filesystem::path> files_;
  std::size_t written_ = 0;
};

}  // namespace requant
