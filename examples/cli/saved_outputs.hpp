// Where run puts its outputs: stacked in one file, or in a folder with a file for each sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/data/sample_writer.hpp>
#include <requant/evaluate/feedback.hpp>

#include "folders.hpp"
#include "words.hpp"

namespace cli {

class saved_outputs {
 public:
  /// `stems` are the names of the samples, if they have any.
  saved_outputs(std::filesystem::path path, std::vector<std::string> names, std::vector<requant::carry> carried,
                std::size_t samples, const std::vector<std::string>& stems)
      : path_(std::move(path)), names_(std::move(names)), carried_(std::move(carried)), samples_(samples) {
    if (!path_.has_filename() || is_folder(path_)) {
      folder_.emplace(path_, names_, samples, stems);
    } else {
      stacked_.emplace(path_, names_, samples);
    }
  }

  bool are_stacked() const noexcept { return !folder_; }

  /// The first sample waits for the second, which shows whether a carried output changes its shape.
  void append(std::vector<requant::tensor> outputs) {
    if (folder_) return folder_->append(outputs);
    if (appended_++ == 0 && samples_ > 1) {
      first_ = std::move(outputs);
      return;
    }
    if (appended_ == 2) {
      leave_out_growing(outputs);
      stack(std::move(first_));
    }
    stack(std::move(outputs));
  }

  void commit() {
    if (stacked_) stacked_->commit();
  }

 private:
  void leave_out_growing(const std::vector<requant::tensor>& second) {
    std::vector<std::string> kept;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const bool is_carried = std::ranges::count(carried_, names_[i], &requant::carry::output) > 0;
      if (is_carried && first_[i].extents() != second[i].extents()) {
        left_out_.push_back(i);
      } else {
        kept.push_back(names_[i]);
      }
    }
    if (left_out_.empty()) return;
    require(!kept.empty(), path_.string(), ": cannot stack outputs whose shapes change; write a file",
            " for each sample instead, with -o FOLDER/");
    std::cout << "left out the carried outputs whose shapes change; -o FOLDER/ saves them too\n";
    stacked_.emplace(path_, std::move(kept), samples_);
  }

  void stack(std::vector<requant::tensor> outputs) {
    for (auto position = left_out_.rbegin(); position != left_out_.rend(); ++position) {
      outputs.erase(outputs.begin() + static_cast<std::ptrdiff_t>(*position));
    }
    if (stacked_) stacked_->append(outputs);
  }

  std::filesystem::path path_;
  std::vector<std::string> names_;
  std::vector<requant::carry> carried_;
  std::size_t samples_;
  std::optional<requant::sample_writer> folder_;
  std::optional<requant::array_writer> stacked_;
  std::size_t appended_ = 0;
  std::vector<requant::tensor> first_;
  std::vector<std::size_t> left_out_;
};

}  // namespace cli
