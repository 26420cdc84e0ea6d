// Matching the arrays of files with a model's inputs.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include <requant/data/data_files.hpp>
#include <requant/data/numpy/array_file.hpp>

namespace requant {
namespace detail {

/// The shape that one sample of a stored array has as a value of `input`.
REQUANT_LAZY shape sample_extents(const value& input, const shape& stored) {
  require(!stored.empty(), "a lone number cannot feed input '", input.name, "': the leading axis must count samples");
  require(stored.front() > 0, "holds no samples: its shape is ", stored);
  shape extents(stored.begin() + 1, stored.end());
  if (input.extents && input.extents->size() == stored.size()) extents.insert(extents.begin(), 1);
  if (accepts_shape(input, extents)) return extents;

  shape channels_first = extents;
  if (extents.size() > 2) std::rotate(channels_first.begin() + 1, channels_first.end() - 1, channels_first.end());
  fail("the shape ", stored, ", whose leading axis counts samples, does not fit input '", input.name, "' of shape ",
       describe_extents(*input.extents),
       accepts_shape(input, channels_first) ? "; the model wants channels first" : "");
}

/// One file's arrays, matched with a model's inputs.
REQUANT_LAZY class sample_file final : public data_source {
 public:
  sample_file(const std::filesystem::path& path, const std::vector<fed_input>& inputs) : name_(path.string()) {
    const array_file file(path);
    const std::vector<std::string>& names = file.names();
    const auto is_named_optional = [&](const fed_input& fed) {
      return fed.is_optional && fed.declared.name == names.front();
    };
    const bool name_is_free = names.size() == 1 && std::ranges::count(inputs, false, &fed_input::is_optional) == 1 &&
                              std::ranges::none_of(inputs, is_named_optional);
    for (const fed_input& fed : inputs) {
      const value& input = fed.declared;
      auto found = std::ranges::find(names, input.name);
      if (name_is_free && !fed.is_optional) found = names.begin();
      if (found != names.end()) {
        add_array(input, file, static_cast<std::size_t>(found - names.begin()));
      } else if (!fed.is_optional) {
        require(!names.front().empty(), path.string(),
                ": the model has several inputs, so its data must be a .npz file with an array for each, such as '",
                input.name, "'");
        fail(path.string(), ": has no array for input '", input.name, "', only ", names);
      } else {
        feeds_.push_back({input, fed.zeros().extents()});
      }
    }
    if (size_ == 0) size_ = count_samples_of_any(file);
  }

  std::string name() const override { return name_; }
  std::size_t size() const override { return size_; }

  std::vector<tensor> sample(std::size_t index) override {
    std::vector<tensor> tensors;
    for (feed& source : feeds_) {
      if (!source.array) {
        tensors.emplace_back(source.input.type, source.zeros);
        continue;
      }
      tensor stored = within(source.place, [&] { return source.array->sample(index); });
      within(source.place, [&] { stored.reshape(extents_as_input(source.input, stored.extents())); });
      tensors.push_back(within(text(source.place, ": sample ", index, " for input '", source.input.name, "'"),
                               [&] { return converted_exactly(std::move(stored), source.input.type); }));
    }
    return tensors;
  }

 private:
  struct feed {
    value input;
    shape zeros;  ///< their shape, if there is no array
    std::optional<array_column> array{};
    std::string place{};
  };

  /// The samples of a pickled list may differ in shape.
  shape extents_as_input(const value& input, shape extents) const {
    extents.insert(extents.begin(), static_cast<std::int64_t>(size_));
    return sample_extents(input, extents);
  }

  void add_array(const value& input, const array_file& file, std::size_t index) {
    array_column array = file.open(index);
    within(file.place(index), [&] {
      const shape stored = array.extents();
      sample_extents(input, stored);
      const auto samples = static_cast<std::size_t>(stored.front());
      require(size_ == 0 || samples == size_, "holds ", samples, " samples, but the arrays before it hold ", size_);
      size_ = samples;
      feeds_.push_back({input, {}, std::move(array), file.place(index)});
    });
  }

  /// A model that needs no array still runs once for each sample in the file.
  static std::size_t count_samples_of_any(const array_file& file) {
    const shape extents = file.open(0).extents();
    require(!extents.empty() && extents.front() > 0, file.place(0), ": holds no samples");
    return static_cast<std::size_t>(extents.front());
  }

  std::string name_;
  std::vector<feed> feeds_;
  std::size_t size_ = 0;
};

}  // namespace detail

REQUANT_API data_files::data_files(const sample_listing& listed, std::vector<fed_input> inputs) : name_(listed.name) {
  detail::require(listed.kind == sample_kind::arrays, name_, ": has no .npy or .npz file");
  open_ = [files = listed.files, fed = std::move(inputs)](std::size_t file) {
    return std::make_unique<detail::sample_file<>>(files[file].path, fed);
  };
  for (std::size_t file = 0; file < listed.files.size(); ++file) {
    open_file_ = open_(file);
    open_index_ = file;
    starts_.push_back(starts_.back() + open_file_->size());
  }
}

REQUANT_API data_files::data_files(const graph& model, const std::vector<std::filesystem::path>& paths,
                                   const std::vector<std::string>& optional_inputs, file_order order)
    : data_files{list_samples(paths, order), fed_inputs(model, optional_inputs)} {}

REQUANT_API data_files::data_files(const graph& model, const std::filesystem::path& path)
    : data_files(model, std::vector{path}, {}) {}

REQUANT_API_MEMBER std::vector<tensor> data_files::sample(std::size_t index) {
  detail::require(index < size(), name_, ": has no sample ", index);
  const std::size_t file = file_of(index);
  if (file != open_index_) {
    open_file_ = open_(file);
    open_index_ = file;
  }
  return open_file_->sample(index - starts_[file]);
}

REQUANT_API std::size_t data_files::file_of(std::size_t index) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin()) - 1;
}

}  // namespace requant
