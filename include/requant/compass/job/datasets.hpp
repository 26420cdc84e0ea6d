// Compass's data set plug-ins, by name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <requant/compass/job/dataset.hpp>
#include <requant/compass/job/sources.hpp>
#include <requant/data/data_files.hpp>
#include <requant/evaluate/metrics/arguments.hpp>

namespace requant::detail::cfg {

/// What is done to each stored picture, in this order.
struct picture_changes {
  bool reverses_colours = false;  ///< along the last axis
  bool moves_channels_first = false;
  bool moves_channels_last = false;

  bool operator==(const picture_changes&) const = default;

  REQUANT_LAZY tensor operator()(tensor picture, std::size_t) const {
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

/// A sample either is a whole input, or lacks the batch's axis.
REQUANT_LAZY tensor fitted_to(const value& input, tensor sample, std::size_t batch_axis) {
  shape extents = sample.extents();
  if (input.extents && input.extents->size() == extents.size() + 1 && batch_axis <= extents.size()) {
    extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(batch_axis), 1);
  }
  require(accepts_shape(input, extents), "a sample of shape ", sample.extents(), " does not fit input '", input.name,
          "' of shape ", describe_extents(input.extents.value_or(shape{})));
  return converted_exactly(reshaped(std::move(sample), extents), input.type);
}

/// How many samples the model takes at once.
REQUANT_LAZY std::size_t batch_of(const value& input, const tensor& sample, std::size_t batch_axis) {
  if (!input.extents || input.extents->size() != sample.rank() + 1 || batch_axis > sample.rank()) return 1;
  return static_cast<std::size_t>(std::max<std::int64_t>((*input.extents)[batch_axis], 1));
}

REQUANT_LAZY dataset open_arrays(const dataset_request& request, const picture_changes& changes) {
  const graph& model = request.model;
  spelling::with_defaults(request.arguments, {});
  require(!request.data.empty(), "needs a file of samples");
  dataset opened;
  if (!request.labels.empty()) {
    opened.labels =
        std::make_unique<array_slices<>>(request.labels, request.label_axis, names_of(model, model.outputs));
  }
  if (is_folder(request.data) && changes == picture_changes{} && request.data_axis == 0) {
    opened.samples = std::make_unique<data_files>(model, request.data);
    return opened;
  }

  shared_source samples =
      std::make_shared<array_slices<>>(request.data, request.data_axis, names_of(model, model.inputs));
  if (changes != picture_changes{}) samples = changed(samples, changes);
  const std::vector<tensor> first = samples->sample(0);
  require(first.size() == model.inputs.size(), samples->name(), ": has ", first.size(), " arrays for the inputs ",
          names_of(model, model.inputs));
  const std::size_t axis = request.data_axis.value_or(0);
  if (const std::size_t batch = batch_of(model.values[model.inputs[0]], first[0], axis); batch > 1) {
    samples = batched(samples, batch, axis);
    if (opened.labels) opened.labels = batched(std::move(opened.labels), batch, request.label_axis.value_or(0));
  }
  opened.samples = changed(samples, [model, axis](tensor sample, std::size_t position) {
    return fitted_to(model.values[model.inputs[position]], std::move(sample), axis);
  });
  opened.samples->sample(0);  // so that a misfit is refused before any work is done
  return opened;
}

}  // namespace requant::detail::cfg
