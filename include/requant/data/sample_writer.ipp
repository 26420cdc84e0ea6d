// Naming and writing a file for each sample.
#pragma once

#include <algorithm>
#include <set>
#include <utility>

#include <requant/core/spelling.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/sample_writer.hpp>

namespace requant {

REQUANT_API sample_writer::sample_writer(const std::filesystem::path& folder, std::vector<std::string> names,
                                         std::size_t samples, const std::vector<std::string>& stems)
    : names_(std::move(names)) {
  std::set<std::string> distinct;
  for (const std::string& stem : stems) {
    distinct.insert(detail::spelling::lower(stem));
  }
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

REQUANT_API void sample_writer::append(std::span<const tensor> sample) {
  detail::require(written_ < files_.size(), "expected ", files_.size(), " samples of the arrays ", names_);
  array_writer file(files_[written_++], names_, 1);
  file.append(sample);
  file.commit();
}

}  // namespace requant
