// Data sources that read arrays as Compass does, rearrange samples, or make them up.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/job/dataset.hpp>
#include <requant/data/numpy/array_slices.hpp>
#include <requant/data/tensor_files.hpp>
#include <requant/evaluate/evaluate.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY tensor with_axis_moved(const tensor& source, std::size_t from, std::size_t to) {
  require(std::max(from, to) < source.rank(), "the shape ", source.extents(), " has no axis ", std::max(from, to));
  if (from == to) return source;
  return transposed(source,
                    order_moving(static_cast<std::int64_t>(from), static_cast<std::int64_t>(to), source.rank()));
}

using shared_source = std::shared_ptr<data_source>;

/// The slices along one axis of each array in a file; without an axis, the whole arrays are one sample. They come in
/// the order of `wanted` if the file has all those names, and else in the file's. Arrays called "shape", "shape_0", ...
/// are notes, and are skipped.
REQUANT_LAZY std::unique_ptr<data_source> slices_of(const std::filesystem::path& path,
                                                    std::optional<std::size_t> axis = 0,
                                                    const std::vector<std::string>& wanted = {},
                                                    strings words = strings::refused) {
  const array_file file(path, words);
  std::vector<std::string> all = file.names();
  std::erase_if(all, [](const std::string& array) { return array == "shape" || array.starts_with("shape_"); });
  auto slices = std::make_unique<array_slices<>>(path.string());
  slices->add_all(file, wanted, all, [axis](array_column array) {
    if (axis == 0) return array;
    if (axis) return array_column::of(with_axis_moved(array.whole(), *axis, 0));
    tensor whole = array.whole();
    shape extents = whole.extents();
    extents.insert(extents.begin(), 1);
    return array_column::of(reshaped(std::move(whole), extents));
  });
  require(slices->size() > 0, path.string(), ": holds only shapes");
  return slices;
}

/// Samples that a function computes from their index.
class computed_samples final : public data_source {
 public:
  REQUANT_LAZY computed_samples(std::string title, std::size_t count,
                                std::function<std::vector<tensor>(std::size_t)> compute)
      : name_(std::move(title)), size_(count), compute_(std::move(compute)) {}

  std::string name() const override { return name_; }
  std::size_t size() const override { return size_; }
  std::vector<tensor> sample(std::size_t index) override { return compute_(index); }

 private:
  std::string name_;
  std::size_t size_;
  std::function<std::vector<tensor>(std::size_t)> compute_;
};

using sample_change = std::function<std::vector<tensor>(std::vector<tensor>)>;

REQUANT_LAZY std::unique_ptr<data_source> changed(const shared_source& samples, const sample_change& change) {
  return std::make_unique<computed_samples>(samples->name(), samples->size(), [samples, change](std::size_t index) {
    std::vector<tensor> sample = samples->sample(index);
    return within(samples->name(), [&] { return change(std::move(sample)); });
  });
}

/// A sample for each of the records that a pickled file holds.
REQUANT_LAZY std::unique_ptr<data_source> from_records(const std::filesystem::path& path,
                                                       const std::vector<pickled>& records,
                                                       const std::function<std::vector<tensor>(const pickled&)>& read) {
  return std::make_unique<computed_samples>(path.string(), records.size(), [=](std::size_t index) {
    return within(text(path.string(), ": sample ", index), [&] { return read(records[index]); });
  });
}

REQUANT_LAZY pickled objects_in(const std::filesystem::path& path) {
  const array_file file(path);
  require(file.objects().has_value(), path.string(),
          ": holds plain arrays, where a pickled dictionary or list is expected");
  return *file.objects();
}

/// A list's items, or a dictionary's for the keys 0, 1, ..., of which those past the `samples` are not needed.
REQUANT_LAZY std::vector<pickled> records_in(const std::filesystem::path& path, std::size_t samples) {
  const pickled all = objects_in(path);
  std::vector<pickled> records = all.numbered_items().value_or(std::vector<pickled>{});
  require(!records.empty(), path.string(), ": is neither a list nor a dictionary with the keys 0, 1, 2 and so on");
  while (all.is_dictionary() && records.size() > samples) {
    records.pop_back();
  }
  return records;
}

/// Samples that hold what the model gave for the one before. Going back starts again at the first of the sequence.
REQUANT_LAZY class fed_back_samples final : public data_source {
 public:
  /// It gets no outputs for the first sample of a sequence.
  using maker = std::function<std::vector<tensor>(std::size_t index, const std::vector<tensor>& last_outputs)>;

  /// `starts` says of each sample whether it is the first of a sequence.
  fed_back_samples(const dataset_request& request, std::vector<bool> starts, maker make)
      : name_(request.data.string()), run_(request.run), starts_(std::move(starts)), make_(std::move(make)) {}

  std::string name() const override { return name_; }
  std::size_t size() const override { return starts_.size(); }

  std::vector<tensor> sample(std::size_t index) override {
    require(index < size(), name_, ": has no sample ", index);
    if (held_index_ == index) return held_;
    std::size_t next = index;
    while (!is_start(next) && held_index_ != next - 1) {
      --next;
    }
    for (; next <= index; ++next) {
      held_ = within(text(name_, ": sample ", next),
                     [&] { return make_(next, is_start(next) ? std::vector<tensor>{} : run_(held_)); });
      held_index_ = next;
    }
    return held_;
  }

 private:
  bool is_start(std::size_t index) const { return index == 0 || starts_[index]; }

  std::string name_;
  std::function<std::vector<tensor>(const std::vector<tensor>&)> run_;
  std::vector<bool> starts_;
  maker make_;
  std::optional<std::size_t> held_index_;
  std::vector<tensor> held_;
};

/// Each `batch` samples in a row are joined along a new axis.
REQUANT_LAZY std::unique_ptr<data_source> batched(const shared_source& samples, std::size_t batch, std::size_t axis) {
  require(samples->size() % batch == 0, samples->name(), ": ", samples->size(),
          " samples are not a multiple of the model's batch of ", batch);
  return std::make_unique<computed_samples>(samples->name(), samples->size() / batch, [=](std::size_t index) {
    std::vector<tensor> stacks;
    for (std::size_t row = 0; row < batch; ++row) {
      const std::vector<tensor> sample = samples->sample(index * batch + row);
      for (std::size_t i = 0; i < sample.size(); ++i) {
        shape extents = sample[i].extents();
        extents.insert(extents.begin(), static_cast<std::int64_t>(batch));
        if (row == 0) stacks.emplace_back(sample[i].type(), extents);
        require(sample.size() == stacks.size() || row == 0, samples->name(), ": the samples differ in their arrays");
        require(stacks[i].extents() == extents && stacks[i].type() == sample[i].type(), samples->name(),
                ": samples that differ in shape or type cannot share the model's batch of ", batch);
        std::ranges::copy(sample[i].bytes(), stacks[i].bytes().subspan(row * sample[i].bytes().size()).begin());
      }
    }
    std::ranges::transform(stacks, stacks.begin(),
                           [&](const tensor& stack) { return with_axis_moved(stack, 0, axis); });
    return stacks;
  });
}

/// The same order on every run and with every standard library.
REQUANT_LAZY std::unique_ptr<data_source> shuffled(const shared_source& samples) {
  std::vector<std::size_t> order(samples->size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 random;
  for (std::size_t rest = order.size(); rest > 1; --rest) {
    std::swap(order[rest - 1], order[random() % rest]);
  }
  return std::make_unique<computed_samples>(
      samples->name(), order.size(), [samples, order](std::size_t index) { return samples->sample(order[index]); });
}

/// Real inputs are drawn from the standard normal distribution, and the others are zeros.
REQUANT_LAZY std::unique_ptr<data_source> random_samples(const graph& model, std::size_t count) {
  return std::make_unique<computed_samples>(
      "the random samples", count, [zeros = load_inputs(model)](std::size_t index) {
        std::mt19937_64 random(index);
        std::normal_distribution<float> normal;
        std::vector<tensor> sample = zeros;
        for (tensor& input : sample) {
          if (!is_floating(input.type())) continue;
          tensor reals(dtype::float32, input.extents());
          std::ranges::generate(reals.values<float>(), [&] { return normal(random); });
          input = converted(reals, input.type());
        }
        return sample;
      });
}

}  // namespace requant::detail::cfg
