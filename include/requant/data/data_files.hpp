// Samples for a model, from .npy and .npz files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <requant/data/model_inputs.hpp>
#include <requant/data/sample_files.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/shared_function.hpp>

namespace requant {

/// The samples of .npy and .npz files, one file after another, read as they are asked for.
///
/// An array's leading axis counts samples. With one axis more than its input, the array holds whole inputs; with as
/// many, it holds them without their first axis, which must be 1 or symbolic. Arrays are matched with inputs by name,
/// but a lone array feeds a lone input whatever it is called. Any numeric type converts to the input's, if an integer
/// input can hold the values exactly. Files may differ along symbolic axes.
class data_files final : public data_source {
 public:
  /// A folder stands for its .npy and .npz files, or for those of its class folders. An input in `optional_inputs` is
  /// zeros where a file lacks it, and empty along a symbolic axis that the model appends to.
  REQUANT_API data_files(const graph& model, const std::vector<std::filesystem::path>& paths,
                         const std::vector<std::string>& optional_inputs = {}, file_order order = file_order::name);
  REQUANT_API data_files(const graph& model, const std::filesystem::path& path);

  /// Every file is checked now, so that a bad one is refused before any work is done.
  REQUANT_API data_files(const sample_listing& listed, std::vector<fed_input> inputs);

  std::string name() const override { return name_; }
  std::size_t size() const override { return starts_.back(); }
  std::vector<tensor> sample(std::size_t index) override;

  /// The position, among the files, of the one that holds a sample.
  REQUANT_API std::size_t file_of(std::size_t index) const;

 private:
  std::string name_;
  shared_function<std::unique_ptr<data_source>(std::size_t file)> open_;
  std::vector<std::size_t> starts_{0};      ///< the number of each file's first sample, then the total
  std::unique_ptr<data_source> open_file_;  ///< one at a time, however many there are
  std::size_t open_index_ = 0;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/data_files.ipp>
#endif
