// Compass's data sets of speech and of text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/job/datasets/arrays.hpp>
#include <requant/data/numpy.hpp>
#include <requant/evaluate/metrics/ctc.hpp>

namespace requant::detail::cfg {

/// Frames [time, features] are cut or padded with zeros to a fixed time.
struct padded_speech {
  std::int64_t frames;

  /// The steps that the model makes of that time. If not 0, a second input says how many of them are speech.
  std::int64_t steps = 0;

  REQUANT_LAZY std::vector<tensor> operator()(const std::vector<tensor>& sample) const {
    const tensor& spoken = sample.front();
    require(sample.size() == 1 && spoken.rank() == 2, "a sample of shape ", spoken.extents(),
            " is not [time, features]");
    std::vector<tensor> inputs{tensor(spoken.type(), {frames, spoken.extents()[1]})};
    const std::size_t kept = std::min(spoken.bytes().size(), inputs[0].bytes().size());
    std::ranges::copy(spoken.bytes().first(kept), inputs[0].bytes().begin());
    if (steps > 0) inputs.push_back(scalar_tensor(steps * std::min(spoken.extents()[0], frames) / frames));
    return inputs;
  }
};

/// Each label, and then its length.
REQUANT_LAZY std::unique_ptr<data_source> labels_with_length(const dataset_request& request, std::size_t samples) {
  return changed(array_labels(request, samples), [](std::vector<tensor> label) {
    if (label.size() == 1 && label[0].rank() > 0) label.push_back(scalar_tensor(label[0].extents()[0]));
    return label;
  });
}

/// The labels are tokens, or records that all name the same files: "gt" of translations, of which the first "lines"
/// count, and "vocab". A label is then the text of its translation, and the name of the vocabulary.
REQUANT_LAZY dataset open_translations(const dataset_request& request) {
  if (request.labels.empty() || std::ranges::count(array_names(request.labels), "gt") == 0) return open_arrays(request);
  const shared_source sentences = slices_of(request.data);
  return within(request.labels.string(), [&] {
    const pickled all = objects_in(request.labels);
    const pickled record = all.numbered_items() ? all.item(0) : all;
    const std::vector<std::string> lines = lines_of(record.at("gt").string());
    const std::vector<std::int64_t> wanted = indices_in(record.at("lines").numbers(), "'lines'");
    require(wanted.size() == 1 && wanted[0] > 0, "'lines' is ", wanted, ", not a count");
    const std::size_t count = std::min(sentences->size(), static_cast<std::size_t>(wanted[0]));
    require(count <= lines.size(), record.at("gt").string(), " has ", lines.size(), " lines for ", count, " samples");
    const auto sentence = [sentences](std::size_t index) { return sentences->sample(index); };
    const auto label = [lines, vocabulary = bytes_of(record.at("vocab").string())](std::size_t index) {
      return std::vector{bytes_of(lines[index]), vocabulary};
    };
    return fitted_dataset(request, std::make_shared<computed_samples>(sentences->name(), count, sentence),
                          std::make_unique<computed_samples>(request.labels.string(), count, label));
  });
}

/// The last steps of `history`, as many as `cache` has. Both are [..., steps, features].
REQUANT_LAZY tensor last_steps(const tensor& history, const tensor& cache) {
  require(history.rank() >= 2 && cache.rank() >= 2, "a cache has an axis of steps and one of features");
  const std::size_t axis = history.rank() - 2;
  const tensor by_step = with_axis_moved(history, axis, 0);
  shape extents = by_step.extents();
  extents[0] = std::min(extents[0], cache.extents()[cache.rank() - 2]);
  tensor last(history.type(), extents);
  std::ranges::copy(by_step.bytes().last(last.bytes().size()), last.bytes().begin());
  return with_axis_moved(last, 0, axis);
}

/// Five arrays, which are gone through twice. The last two are the caches of keys and values: at first zeros, and then
/// the end of the model's second and third outputs.
REQUANT_LAZY dataset open_cached_text(const dataset_request& request) {
  const shared_source stored = slices_of(request.data, 0, names_of(request.model, request.model.inputs));
  const auto make = [stored, model = request.model](std::size_t index, const std::vector<tensor>& outputs) {
    std::vector<tensor> sample = stored->sample(index % stored->size());
    require(sample.size() == 5 && model.outputs.size() >= 3, "expected five arrays, and a model with three outputs");
    for (const std::size_t input : {3, 4}) {
      tensor& cache = sample[input];
      cache = outputs.empty() ? tensor(cache.type(), cache.extents()) : last_steps(outputs[input - 2], cache);
    }
    return fitted_to(model, std::move(sample));
  };
  return {std::make_unique<fed_back_samples<>>(request, std::vector<bool>(2 * stored->size()), make)};
}

}  // namespace requant::detail::cfg
