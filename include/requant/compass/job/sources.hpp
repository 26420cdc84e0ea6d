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

#include <requant/data/numpy/array_file.hpp>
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

/// The slices along one axis of each array in a file. Arrays called "shape", "shape_0", ... are notes, and are skipped.
REQUANT_LAZY class array_slices final : public data_source {
 public:
  /// The arrays come in the order of `wanted` if the file has all those names, and else in the file's.
  REQUANT_LAZY array_slices(const std::filesystem::path& path, std::optional<std::size_t> axis,
                            const std::vector<std::string>& wanted)
      : name_(path.string()), axis_(axis) {
    const array_file file(path);
    const auto position = [&](const std::string& array) {
      return static_cast<std::size_t>(std::ranges::find(file.names(), array) - file.names().begin());
    };
    const auto is_stored = [&](const std::string& array) { return position(array) < file.names().size(); };
    std::vector<std::string> chosen = file.names();
    std::erase_if(chosen, [](const std::string& array) { return array == "shape" || array.starts_with("shape_"); });
    if (!wanted.empty() && std::ranges::all_of(wanted, is_stored)) chosen = wanted;
    require(!chosen.empty(), name_, ": holds only shapes");
    for (const std::string& array : chosen) {
      add(file.open(position(array)), file.place(position(array)));
    }
  }

  std::string name() const override { return name_; }
  std::size_t size() const override { return size_; }

  std::vector<tensor> sample(std::size_t index) override {
    std::vector<tensor> slices;
    for (column& each : columns_) {
      slices.push_back(within(each.place, [&] { return slice(each, index); }));
    }
    return slices;
  }

 private:
  struct column {
    stored_array array;
    std::string place;
    std::optional<tensor>
        whole{};  ///< held, with the samples' axis first, if they do not follow each other in the file
  };

  REQUANT_LAZY void add(stored_array array, std::string place) {
    require(!axis_ || *axis_ < array.extents().size(), place, ": the shape ", array.extents(), " has no axis ",
            axis_.value_or(0), " to count samples");
    const auto count = static_cast<std::size_t>(axis_ ? array.extents()[*axis_] : 1);
    require(count > 0, place, ": holds no samples");
    require(columns_.empty() || count == size_, place, ": holds ", count, " samples, but the arrays before it ", size_);
    size_ = count;
    columns_.push_back({std::move(array), std::move(place)});
  }

  REQUANT_LAZY tensor slice(column& source, std::size_t index) const {
    if (!axis_) return source.array.whole();
    if (*axis_ == 0) return source.array.sample(index);
    if (!source.whole) source.whole = with_axis_moved(source.array.whole(), *axis_, 0);
    return row_of(*source.whole, index);
  }

  std::string name_;
  std::optional<std::size_t> axis_;
  std::vector<column> columns_;
  std::size_t size_ = 0;
};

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

using shared_source = std::shared_ptr<data_source>;

/// Each tensor of each sample goes through `change`, which also gets its position in the sample.
REQUANT_LAZY std::unique_ptr<data_source> changed(const shared_source& samples,
                                                  const std::function<tensor(tensor, std::size_t)>& change) {
  return std::make_unique<computed_samples>(samples->name(), samples->size(), [samples, change](std::size_t index) {
    std::vector<tensor> sample = samples->sample(index);
    for (std::size_t i = 0; i < sample.size(); ++i) {
      sample[i] = within(samples->name(), [&] { return change(std::move(sample[i]), i); });
    }
    return sample;
  });
}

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
