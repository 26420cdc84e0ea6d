// Inputs that hold what an earlier run gave: the state of a cell, or a cache.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/quantize/calibrate/sample_record.hpp>

namespace requant::detail {

/// The positions of an output, and of the input that it feeds.
struct state_link {
  std::size_t output = 0;
  std::size_t input = 0;
};

/// The `inputs` of a sample that are `outputs` of the one before, but for the rounding of another runtime's floats.
REQUANT_LAZY std::vector<state_link> carried_between(std::span<const tensor> outputs, std::span<const tensor> inputs) {
  constexpr double same_db = 60;
  std::vector<state_link> links;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const auto feeds = [&](const tensor& output) {
      const tensor& state = inputs[input];
      if (!is_floating(state.type()) || output.type() != state.type() || output.extents() != state.extents())
        return false;
      noise_meter meter;
      meter.add(to_vector<float>(state), to_vector<float>(output));
      return meter.signal > 0 && meter.sqnr_db() > same_db;
    };
    const auto source = std::ranges::find_if(outputs, feeds);
    if (source != outputs.end()) links.push_back({static_cast<std::size_t>(source - outputs.begin()), input});
  }
  return links;
}

inline constexpr std::size_t unreached = std::numeric_limits<std::size_t>::max();

/// For each value, the fewest nodes between `start` and it.
REQUANT_LAZY std::vector<std::size_t> distances_from(value_id start, const graph& model) {
  std::vector<std::size_t> distances(model.values.size(), unreached);
  distances[start] = 0;
  for (const node& current : model.nodes) {
    std::size_t least = unreached;
    for (const value_id id : current.inputs) {
      if (id != no_value) least = std::min(least, distances[id]);
    }
    for (const value_id id : current.outputs) {
      if (id != no_value && least != unreached) distances[id] = least + 1;
    }
  }
  return distances;
}

REQUANT_LAZY bool can_feed(const tensor& output, const value& input) {
  const auto fits = [](std::int64_t given, std::int64_t wanted) { return wanted == dynamic_extent || given == wanted; };
  return output.type() == input.type && input.extents && std::ranges::equal(output.extents(), *input.extents, fits);
}

/// The positions of the real inputs that are zero or empty in all of `pool`, the last first.
REQUANT_LAZY std::vector<std::size_t> blank_inputs(std::span<const kept_sample> pool) {
  std::vector<std::size_t> blanks;
  for (std::size_t input = pool.empty() ? 0 : pool.front().inputs.size(); input-- > 0;) {
    const auto is_blank = [&](const kept_sample& sample) {
      return is_floating(sample.inputs[input].type()) && summarise(to_vector<float>(sample.inputs[input])).peak() == 0;
    };
    if (std::ranges::all_of(pool, is_blank)) blanks.push_back(input);
  }
  return blanks;
}

/// Pairs each of `blanks` with the nearest output that follows from it and has its shape. `outputs` are those of any
/// sample. Among equals, later inputs take later outputs.
REQUANT_LAZY std::vector<state_link> feeding_outputs(const graph& model, std::span<const std::size_t> blanks,
                                                     std::span<const tensor> outputs) {
  std::vector<state_link> links;
  for (const std::size_t input : blanks) {
    const value& state = model.values[model.inputs[input]];
    const std::vector<std::size_t> distances = distances_from(model.inputs[input], model);
    state_link nearest{.input = input};
    std::size_t least = unreached;
    for (std::size_t output = outputs.size(); output-- > 0;) {
      const bool is_free = std::ranges::count(links, output, &state_link::output) == 0;
      if (!is_free || !can_feed(outputs[output], state) || distances[model.outputs[output]] >= least) continue;
      least = distances[model.outputs[output]];
      nearest.output = output;
    }
    if (least != unreached) links.push_back(nearest);
  }
  return links;
}

struct fed_samples {
  std::vector<kept_sample> samples{};  ///< in place of the first of the pool
  bool grows = false;                  ///< the states are caches, which each run makes longer
};

/// Samples in which each blank state is what `run` made of the sample before. There are none if no input is such a
/// state, or if feeding it makes it run away, which shows that it is something else.
template <class Run>
fed_samples with_states_fed(const graph& model, std::size_t own_outputs, std::span<const kept_sample> pool,
                            const Run& run) {
  constexpr std::size_t longest_cache = 4;  // in samples
  constexpr float runaway = 1000;
  const std::vector<std::size_t> blanks = blank_inputs(pool);
  if (blanks.empty() || blanks.size() == model.inputs.size()) return {};
  std::vector<tensor> outputs = run(pool.back().inputs);
  const std::vector<state_link> links = feeding_outputs(model, blanks, std::span(outputs).first(own_outputs));
  if (links.empty()) return {};

  const auto peak_of_states = [&] {
    float peak = 0;
    for (const state_link& link : links) {
      peak = std::max(peak, summarise(to_vector<float>(outputs[link.output])).peak());
    }
    return peak;
  };
  const float first_peak = peak_of_states();
  fed_samples fed{.grows = outputs[links[0].output].extents() != pool.back().inputs[links[0].input].extents()};
  for (const kept_sample& sample : pool.first(fed.grows ? std::min(longest_cache, pool.size()) : pool.size())) {
    std::vector<tensor>& inputs = fed.samples.emplace_back(sample).inputs;
    std::ranges::for_each(links, [&](const state_link& link) { inputs[link.input] = outputs[link.output]; });
    outputs = run(inputs);
    if (peak_of_states() > runaway * first_peak) return {};
  }
  return fed;
}

}  // namespace requant::detail
