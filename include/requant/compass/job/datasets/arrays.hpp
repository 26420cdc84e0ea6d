// Data sets of plain arrays, and how any samples are fitted to a model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/job/dataset.hpp>
#include <requant/compass/job/sources.hpp>
#include <requant/data/data_files.hpp>
#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail::cfg {

/// What is done to each stored picture, in this order.
struct picture_changes {
  bool reverses_colours = false;  ///< along the last axis
  bool moves_channels_first = false;
  bool moves_channels_last = false;

  REQUANT_LAZY std::vector<tensor> operator()(std::vector<tensor> sample) const {
    for (tensor& picture : sample) {
      picture = of(std::move(picture));
    }
    return sample;
  }

  REQUANT_LAZY tensor of(tensor picture) const {
    require(picture.rank() == 3 && picture.size() > 0, "a sample of shape ", picture.extents(),
            " is not a picture, which has 3 axes");
    const std::size_t width = size_of(picture.type());
    const std::size_t pixel_bytes = width * static_cast<std::size_t>(picture.extents().back());
    for (std::size_t pixel = 0; reverses_colours && pixel < picture.bytes().size(); pixel += pixel_bytes) {
      for (std::size_t low = pixel, high = pixel + pixel_bytes - width; low < high; low += width, high -= width) {
        std::ranges::swap_ranges(picture.bytes().subspan(low, width), picture.bytes().subspan(high, width));
      }
    }
    if (moves_channels_first) return with_axis_moved(picture, 2, 0);
    return moves_channels_last ? with_axis_moved(picture, 0, 2) : picture;
  }
};

/// A sample is a whole input, or lacks the batch's axis, or differs from the input only in axes of 1.
REQUANT_LAZY tensor fitted_to(const value& input, tensor sample, std::size_t batch_axis) {
  shape extents = sample.extents();
  if (input.extents && input.extents->size() == extents.size() + 1 && batch_axis <= extents.size()) {
    extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(batch_axis), 1);
  }
  if (!accepts_shape(input, extents)) {
    extents = smallest_extents(input);
    require(squeezed(extents) == squeezed(sample.extents()), "a sample of shape ", sample.extents(),
            " does not fit input '", input.name, "' of shape ", describe_extents(*input.extents));
  }
  return converted_exactly(reshaped(std::move(sample), extents), input.type);
}

REQUANT_LAZY std::vector<tensor> fitted_to(const graph& model, std::vector<tensor> sample, std::size_t batch_axis = 0) {
  require(sample.size() == model.inputs.size(), "has ", sample.size(), " arrays for the inputs ",
          names_of(model, model.inputs));
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = fitted_to(model.values[model.inputs[i]], std::move(sample[i]), batch_axis);
  }
  return sample;
}

/// How many samples the model takes at once.
REQUANT_LAZY std::size_t batch_of(const value& input, const tensor& sample, std::size_t batch_axis) {
  if (!input.extents || input.extents->size() != sample.rank() + 1 || batch_axis > sample.rank()) return 1;
  return static_cast<std::size_t>(std::max<std::int64_t>((*input.extents)[batch_axis], 1));
}

/// Joins single samples, and their labels, into the model's batches, and gives them its shapes and types.
REQUANT_LAZY dataset fitted_dataset(const dataset_request& request, shared_source samples,
                                    std::unique_ptr<data_source> labels) {
  const graph& model = request.model;
  const std::vector<tensor> first = samples->sample(0);
  const std::size_t axis = request.data_axis.value_or(0);
  const bool has_input = !first.empty() && !model.inputs.empty();
  if (const std::size_t batch = has_input ? batch_of(model.values[model.inputs[0]], first[0], axis) : 1; batch > 1) {
    samples = batched(samples, batch, axis);
    if (labels) labels = batched(std::move(labels), batch, request.label_axis.value_or(0));
  }
  dataset opened{
      changed(samples, [model, axis](std::vector<tensor> sample) { return fitted_to(model, std::move(sample), axis); }),
      std::move(labels)};
  opened.samples->sample(0);  // so that a misfit is refused before any work is done
  if (opened.labels) opened.labels->sample(0);
  return opened;
}

/// Gives the labels of a request that has a file of them, for that many samples.
using label_reader = std::unique_ptr<data_source> (*)(const dataset_request& request, std::size_t samples);

REQUANT_LAZY std::unique_ptr<data_source> array_labels(const dataset_request& request, std::size_t) {
  return slices_of(request.labels, request.label_axis, names_of(request.model, request.model.outputs),
                   request.labels_may_be_text ? strings::as_bytes : strings::refused);
}

/// The samples of a file of arrays, each of which goes through `change` if there is one.
REQUANT_LAZY dataset open_arrays(const dataset_request& request, const sample_change& change = {},
                                 label_reader read_labels = array_labels<>) {
  const auto labels_for = [&](const data_source& samples) {
    return request.labels.empty() ? nullptr : read_labels(request, samples.size());
  };
  if (is_folder(request.data) && !change && request.data_axis == 0) {
    dataset opened{std::make_unique<data_files>(request.model, request.data)};
    opened.labels = labels_for(*opened.samples);
    return opened;
  }
  shared_source samples = slices_of(request.data, request.data_axis, names_of(request.model, request.model.inputs));
  if (change) samples = changed(samples, change);
  return fitted_dataset(request, samples, labels_for(*samples));
}

REQUANT_LAZY std::vector<tensor> without_leading_ones(std::vector<tensor> sample) {
  for (tensor& array : sample) {
    if (array.rank() > 0 && array.extents()[0] == 1)
      array.reshape({array.extents().begin() + 1, array.extents().end()});
  }
  return sample;
}

/// Each file is a sample: the first row of each of its arrays.
REQUANT_LAZY shared_source first_rows_of(const dataset_request& request,
                                         const std::vector<std::filesystem::path>& files) {
  const std::vector<std::string> inputs = names_of(request.model, request.model.inputs);
  return std::make_shared<computed_samples>(request.data.string(), files.size(), [files, inputs](std::size_t index) {
    return slices_of(files[index], 0, inputs)->sample(0);
  });
}

/// A file, or a folder with a file for each sample. The labels are then the files of the same names in another folder.
REQUANT_LAZY dataset open_file_pairs(const dataset_request& request) {
  if (!is_folder(request.data)) return open_arrays(request);
  std::vector<std::filesystem::path> files;
  for (const sample_listing::file& file : list_samples({request.data}).files) {
    files.push_back(file.path);
  }
  std::unique_ptr<data_source> labels;
  if (!request.labels.empty()) {
    const auto read = [files, folder = request.labels,
                       outputs = names_of(request.model, request.model.outputs)](std::size_t index) {
      return slices_of(folder / files[index].filename(), std::nullopt, outputs)->sample(0);
    };
    labels = std::make_unique<computed_samples>(request.labels.string(), files.size(), read);
  }
  return fitted_dataset(request, first_rows_of(request, files), std::move(labels));
}

/// The file lists a stem for each sample, whose arrays lie beside it in STEM0.npz, STEM1.npz and so on.
REQUANT_LAZY dataset open_listed_files(const dataset_request& request) {
  const array_file list(request.data, strings::as_bytes);
  const auto stems = list.objects() ? list.objects()->numbered_items() : std::nullopt;
  require(stems && !stems->empty(), request.data.string(), ": is not a list of the stems of files");
  std::vector<std::filesystem::path> files;
  for (const pickled& stem : *stems) {
    const std::string_view name = within(request.data.string(), [&] { return stem.string(); });
    files.push_back(request.data.parent_path() / text(name, files.size(), ".npz"));
  }
  return fitted_dataset(request, first_rows_of(request, files),
                        request.labels.empty() ? nullptr : array_labels(request, files.size()));
}

}  // namespace requant::detail::cfg
