// The labels of samples: from --labels, or from the class folders in which they lie.
#pragma once

#include <requant/data/label_file.hpp>
#include <requant/graph/graph.hpp>

#include "commands.hpp"
#include "data.hpp"

namespace cli {

using requant::sample_labels;

/// None if --labels is not given and there are no class folders.
sample_labels open_labels(const data_arguments& given, const sample_set& samples, const requant::graph& model,
                          bool may_be_text = false);

}  // namespace cli
