// The samples that a subcommand's arguments name.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <requant/data/sample_files.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"
#include "progress.hpp"

namespace cli {

requant::file_order order_of(const data_arguments& given);

/// Arrays, pictures or sounds, and the files that they come from; or a program's own samples.
class sample_set final : public requant::data_source {
 public:
  /// While they are read, a terminal shows a progress bar titled `activity`, unless that is empty.
  sample_set(const data_arguments& given, const requant::graph& model, std::string activity = {});
  sample_set(const sample_set&) = delete;
  sample_set& operator=(const sample_set&) = delete;

  std::string name() const override { return listing_.name; }
  std::size_t size() const override { return samples_->size(); }
  std::vector<requant::tensor> sample(std::size_t index) override;

  const requant::sample_listing& listing() const noexcept { return listing_; }
  const requant::sample_listing::file& file_of(std::size_t index) const { return listing_.files[files_[index]]; }

  /// Null if the samples are files.
  sample_supply* supply() const noexcept { return supply_.get(); }

  /// Whether each sample has a file of its own, and so a name.
  bool has_names() const noexcept { return size() == listing_.files.size(); }

  /// Why the order of the files is in doubt; empty if it is not, or if --order has settled it.
  const std::string& doubt_of_order() const noexcept { return doubt_; }

 private:
  requant::sample_listing listing_;
  std::unique_ptr<requant::data_source> samples_;
  std::vector<std::size_t> files_;  ///< for each sample, the position of its file
  std::string doubt_;
  std::string activity_;
  std::shared_ptr<sample_supply> supply_;
  progress_bar bar_;
};

}  // namespace cli
