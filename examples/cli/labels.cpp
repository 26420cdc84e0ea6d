#include "labels.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/files/file.hpp>

#include "folders.hpp"
#include "label_table.hpp"
#include "sample_supply.hpp"
#include "warning.hpp"
#include "words.hpp"

namespace cli {
namespace {

using path_list = std::vector<std::filesystem::path>;

/// The last extent of the first output that is not 1; 0 if that is not known.
std::size_t class_count(const requant::graph& model) {
  if (model.outputs.empty() || !is_floating(model.values[model.outputs.front()].type)) return 0;
  requant::shape extents = model.values[model.outputs.front()].extents.value_or(requant::shape{});
  std::erase(extents, 1);
  return extents.empty() ? 0 : static_cast<std::size_t>(std::max<std::int64_t>(extents.back(), 0));
}

path_list named_files(const sample_set& samples) {
  path_list files;
  for (std::size_t index = 0; samples.has_names() && index < samples.size(); ++index) {
    files.push_back(samples.file_of(index).path);
  }
  return files;
}

void require_known_order(const sample_set& samples) {
  require(samples.doubt_of_order().empty(), "the labels have no names, and ", samples.doubt_of_order());
}

requant::tensor labels_of_folders(const data_arguments& given, const sample_set& samples, const requant::graph& model) {
  const requant::sample_listing& listed = samples.listing();
  std::vector<std::int64_t> classes;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const requant::sample_listing::file& file = samples.file_of(index);
    if (!file.class_index) fail(file.path.string(), ": lies in no class folder, and so has no label");
    classes.push_back(static_cast<std::int64_t>(*file.class_index));
  }
  if (const auto& conflict = listed.class_conflict; conflict && given.order.empty()) {
    warn(text("the class folders are numbered in the order of their names, in which '",
              conflict->first_by_name.filename().string(), "' comes before '",
              conflict->first_by_number.filename().string(), "'; --order number changes that"));
  }
  if (const std::size_t count = class_count(model); count > 0 && count != listed.classes.size()) {
    warn(text(listed.name, " has ", listed.classes.size(), " class folders, which are taken for classes 0 to ",
              listed.classes.size() - 1, ", but the model has ", count, " classes"));
  }
  return requant::tensor({std::ssize(classes)}, classes);
}

requant::tensor labels_of_text(const std::filesystem::path& path, const sample_set& samples) {
  const requant::mapped_file file(path);
  return within(path.string(), [&] {
    label_table table = read_label_table(file.text(), samples.size(), sample_names(named_files(samples)));
    if (!table.is_by_name) require_known_order(samples);
    return std::move(table.labels);
  });
}

/// All the arrays of one file for each sample. A leading axis of 1 counts that sample.
class label_files final : public requant::data_source {
 public:
  label_files(std::string name, path_list files) : name_(std::move(name)), files_(std::move(files)) {}

  std::string name() const override { return name_; }
  std::size_t size() const override { return files_.size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    std::vector<requant::tensor> arrays;
    for (const std::string& array : requant::array_names(files_.at(index))) {
      requant::tensor& label = arrays.emplace_back(requant::load_array(files_[index], array));
      const requant::shape extents = label.extents();
      if (!extents.empty() && extents.front() == 1) label.reshape({extents.begin() + 1, extents.end()});
    }
    return arrays;
  }

 private:
  std::string name_;
  path_list files_;
};

/// The files go by the samples' names if they share any, and else by their order.
std::shared_ptr<label_files> labels_in_folder(const data_arguments& given, const sample_set& samples) {
  const requant::sample_listing listed = requant::list_samples({given.labels}, order_of(given));
  require(listed.kind == requant::sample_kind::arrays, listed.name, ": has no .npy or .npz file");
  const sample_names names(named_files(samples));
  path_list by_position;
  path_list by_name(names.size());
  for (const requant::sample_listing::file& file : listed.files) {
    by_position.push_back(file.path);
    if (const auto sample = names.find(std::filesystem::path(file.path).replace_extension().string()))
      by_name[*sample] = file.path;
  }
  if (std::ranges::all_of(by_name, &std::filesystem::path::empty)) {
    within(listed.name, [&] { require_known_order(samples); });
    require(!listed.file_conflict || !given.order.empty(), listed.name,
            ": the order of the files is ambiguous; choose with --order name or --order number");
    return std::make_shared<label_files>(listed.name, std::move(by_position));
  }
  const auto lacking = std::ranges::find_if(by_name, &std::filesystem::path::empty);
  if (lacking != by_name.end()) {
    fail(listed.name, ": has no file for ", names.file(static_cast<std::size_t>(lacking - by_name.begin())));
  }
  return std::make_shared<label_files>(listed.name, std::move(by_name));
}

}  // namespace

sample_labels open_labels(const data_arguments& given, const sample_set& samples, const requant::graph& model,
                          bool may_be_text) {
  const std::filesystem::path& path = given.labels;
  if (given.label_array) {
    require_known_order(samples);
    return {.stacked = *given.label_array};
  }
  if (path.empty()) {
    if (samples.supply() != nullptr) return samples.supply()->labels();
    if (samples.listing().classes.empty()) return {};
    return {.stacked = labels_of_folders(given, samples, model)};
  }
  if (is_folder(path)) return {.by_sample = labels_in_folder(given, samples)};
  if (requant::sample_kind_of(path) != requant::sample_kind::arrays) return {.stacked = labels_of_text(path, samples)};
  within(path.string(), [&] { require_known_order(samples); });
  return requant::load_labels(path, model, samples.size(), may_be_text);
}

}  // namespace cli
