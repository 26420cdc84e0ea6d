// The labels of samples: from --labels, or from the class folders in which they lie.
#pragma once

#include <memory>
#include <optional>

#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"
#include "data.hpp"

namespace cli {

/// At most one of the two is set.
struct sample_labels {
  std::optional<requant::tensor> stacked{};            ///< the leading axis counts samples
  std::shared_ptr<requant::data_source> from_files{};  ///< a file for each sample, so their shapes may differ

  bool are_given() const noexcept { return stacked || from_files; }
  const requant::tensor* array() const noexcept { return stacked ? &*stacked : nullptr; }
};

/// None if --labels is not given and there are no class folders.
sample_labels open_labels(const data_arguments& given, const sample_set& samples, const requant::graph& model);

}  // namespace cli
