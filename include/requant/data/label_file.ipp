// Choosing the arrays of a file that are labels.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/label_file.hpp>
#include <requant/data/numpy/array_slices.hpp>

namespace requant {

REQUANT_API sample_labels load_labels(const std::filesystem::path& path, const graph& model, std::size_t samples,
                                      bool may_be_text) {
  const detail::strings words = may_be_text ? detail::strings::as_bytes : detail::strings::refused;
  const detail::array_file file(path, words);
  const std::vector<std::string>& names = file.names();
  const auto labels_of = [&](detail::array_column column, const std::string& place) -> sample_labels {
    if (column.is_stacked()) return {.stacked = detail::within(place, [&] { return column.whole(); })};
    const auto slices = std::make_shared<detail::array_slices<>>(path.string());
    slices->add(std::move(column), place);
    return {.by_sample = slices};
  };

  if (file.objects() && file.objects()->is_dictionary() && samples != model.outputs.size()) {
    const auto rows = file.objects()->numbered_items();
    if (rows && rows->size() == samples && !rows->front().is_dictionary()) {
      return labels_of({*rows, words}, path.string());
    }
  }
  const auto index =
      names.size() == 1 ? 0 : static_cast<std::size_t>(std::ranges::find(names, "labels") - names.begin());
  if (index < names.size()) return labels_of(file.open(index), file.place(index));

  detail::require(file.objects().has_value(), path.string(), ": has no array 'labels', only ", names);
  const auto slices = std::make_shared<detail::array_slices<>>(path.string());
  std::vector<std::string> outputs;
  for (const value_id output : model.outputs) {
    outputs.push_back(model.values[output].name);
  }
  slices->add_all(file, outputs, names);
  return {.by_sample = slices};
}

}  // namespace requant
