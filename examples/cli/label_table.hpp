// Labels in a CSV, TSV or text file: beside the names of the samples' files, or one for each sample in order.
#pragma once

#include <cstddef>
#include <string_view>

#include <requant/graph/tensor.hpp>

#include "sample_names.hpp"

namespace cli {

struct label_table {
  requant::tensor labels;  ///< [samples], or [samples, columns]
  bool is_by_name = false;
};

/// `names` has the samples' files, or none if the samples have no files of their own. Errors name the line.
label_table read_label_table(std::string_view contents, std::size_t samples, const sample_names& names);

}  // namespace cli
