// Choosing the checks, and running models on them.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <requant/analysis/infer.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/quantize/calibrate/ranges.hpp>
#include <requant/quantize/judge/judge.hpp>
#include <requant/quantize/judge/other_lengths.hpp>
#include <requant/quantize/precision/work.hpp>

namespace requant::detail {

/// `all` without the numbers that are also among `some`. The last is never taken.
REQUANT_LAZY leaders leaders_without(const leaders& all, const leaders& some) {
  std::vector<float> rest(all.numbers().begin(), all.numbers().end());
  for (const float number : some.numbers()) {
    const auto same =
        std::ranges::find_if(rest, [&](float other) { return std::abs(other - number) <= 1e-4F * std::abs(number); });
    if (same != rest.end() && rest.size() > 1) rest.erase(same);
  }
  leaders kept;
  std::ranges::for_each(rest, [&](float number) { kept.add(number); });
  return kept;
}

REQUANT_API judge::judge(calibration& calibrated) : calibrated_(calibrated) {
  if (calibrated.pool().empty()) return;
  choose_samples();
  views_ =
      view_finder(calibrated, calibrated.runner_of(calibrated.reference()).run(run_.front().inputs), scored_.size())
          .found;

  std::vector<bool> has_output;
  runner in_float = calibrated.runner_of(with_witnesses(calibrated.reference(), has_output));
  series own{.first_scored = run_.size() - scored_.size()};
  for (const kept_sample& sample : run_) {
    own.checks.push_back({sample.inputs});
  }
  add_series(std::move(own), in_float);
  if (!calibrated.is_ordered()) add_other_lengths(in_float);
}

/// A stream is run from its start, so that errors build up in its state, and its second half is scored.
REQUANT_API void judge::choose_samples() {
  constexpr double stream_work = 2e10;
  constexpr double affordable_elements = 3e7;
  const std::span<const kept_sample> pool = calibrated_.pool();
  double elements = 1;
  for (const value_id id : calibrated_.fused().outputs) {
    elements += elements_of(calibrated_.fused().values[id], calibrated_.statistics());
  }
  double most = affordable_elements / elements;
  if (calibrated_.is_ordered()) most = std::min(most, stream_work / work_of(calibrated_));
  const auto affordable = static_cast<std::size_t>(std::clamp(most, 4.0, 1e6));

  run_ = scored_ = fitting_ = pool;
  if (pool.size() < 4) return;
  if (calibrated_.is_ordered()) {
    run_ = pool.first(std::min(pool.size(), 2 * affordable));
    scored_ = run_.last(run_.size() / 2);
    fitting_ = run_.first(run_.size() - scored_.size());
  } else {
    run_ = scored_ = pool.first(std::min(std::max<std::size_t>(ceil_div(pool.size(), std::size_t{4}), 2), affordable));
    fitting_ = pool.subspan(scored_.size());
  }
}

REQUANT_API void judge::add_series(series added, runner& in_float) {
  for (std::size_t index = 0; index < added.checks.size(); ++index) {
    check& next = added.checks[index];
    next.expected = in_float.run(next.inputs);
    if (index == 0 || !calibrated_.is_ordered()) continue;
    next.carried =
        carried_between(std::span(added.checks[index - 1].expected).first(calibrated_.own_outputs()), next.inputs);
  }
  for (const view& each : views_.views) {
    std::vector<const tensor*> expected;
    for (const check& scored : std::span(added.checks).subspan(added.first_scored)) {
      expected.push_back(&scored.expected[each.position]);
    }
    added.meters.emplace_back(each, expected);
  }
  added.first_check = checks_;
  checks_ += added.checks.size();
  runs_ += added.length * static_cast<double>(added.checks.size());
  series_.push_back(std::move(added));
}

/// A model need not take every length, so one that it refuses is left out. A small model gets several of each.
REQUANT_API void judge::add_other_lengths(runner& in_float) {
  constexpr double cheap_work = 1e8;
  constexpr double most_work = 3e10;
  const double work = work_of(calibrated_);
  const bool is_cheap = work < cheap_work / 16;
  for (const double factor : {is_cheap ? 16.0 : 4.0, 0.25}) {
    if (factor * work > most_work) continue;
    series other{.length = factor};
    for (std::size_t first = 0; first < std::min<std::size_t>(is_cheap ? 4 : 1, scored_.size()); ++first) {
      other.checks.push_back(
          {at_other_length(calibrated_.fused(), scored_.subspan(first), factor, calibrated_.operators())});
    }
    if (other.checks.front().inputs.empty()) return;
    catching<error>([&] { add_series(std::move(other), in_float); }, [](const error&) {});
  }
}

REQUANT_API graph judge::with_witnesses(graph model, std::vector<bool>& has_output) const {
  has_output.assign(model.outputs.size(), true);
  for (const std::string& name : views_.witnesses) {
    const auto reader = std::ranges::find(model.nodes, name, &node::name);
    has_output.push_back(reader != model.nodes.end());
    model.outputs.push_back(has_output.back() ? reader->inputs[0] : model.outputs.front());
  }
  return model;
}

REQUANT_API judge::selection judge::worst_checks(const verdict& seen, double runs) const {
  if (runs >= runs_ || seen.noise_of_checks.size() != checks_) return {};
  if (calibrated_.is_ordered()) return {.share_of_stream = runs / runs_};

  struct candidate {
    std::size_t position;
    double length;
    double noise;
  };
  std::vector<candidate> candidates;
  double all_noise = 0;
  for (const series& each : series_) {
    for (std::size_t position = each.first_check; position < each.first_check + each.checks.size(); ++position) {
      candidates.push_back({position, each.length, seen.noise_of_checks[position]});
      all_noise += candidates.back().noise;
    }
  }
  sort_stably(candidates, std::greater{}, [](const candidate& each) { return each.noise / each.length; });

  selection chosen{std::vector<bool>(checks_)};
  double runs_left = std::max(runs, 1.0);
  double chosen_noise = 0;
  for (const auto& [position, length, noise] : candidates) {
    if (length > runs_left) continue;
    chosen.has_check[position] = true;
    runs_left -= length;
    chosen_noise += noise;
  }
  if (chosen_noise > 0) chosen.factor = all_noise / chosen_noise;
  return chosen;
}

REQUANT_API verdict judge::operator()(const graph& model, const selection& chosen) const {
  std::vector<bool> has_output;
  runner candidate = calibrated_.runner_of(with_witnesses(model, has_output));
  std::size_t done = 0;
  return score(candidate.model(), has_output, chosen, [&](std::span<const tensor> inputs) {
    calibrated_.report("judging", ++done, checks_);
    return candidate.run(inputs);
  });
}

REQUANT_API verdict judge::operator()(observer& meddler, const selection& chosen) {
  std::vector<bool> has_output;
  if (!meddled_)
    meddled_.emplace(with_witnesses(calibrated_.reference(), has_output), calibrated_.options().running,
                     calibrated_.operators());
  has_output.assign(meddled_->model().outputs.size(), true);
  meddled_->reset();
  return score(meddled_->model(), has_output, chosen,
               [&](std::span<const tensor> inputs) { return meddled_->run(inputs, meddler); });
}

/// A target may have fixed the shapes of a model that took other lengths.
REQUANT_LAZY bool takes_shapes_of(const graph& model, std::span<const tensor> inputs) {
  return std::ranges::equal(model.inputs, inputs, [&](value_id id, const tensor& given) {
    return !has_static_shape(model.values[id]) || model.values[id].extents == given.extents();
  });
}

REQUANT_API verdict judge::score(const graph& watched, const std::vector<bool>& has_output, const selection& chosen,
                                 run_function run) const {
  const graph& reference = calibrated_.reference();
  const auto run_in_reals = [&](std::span<const tensor> inputs) {
    std::vector<tensor> results = run(inputs);
    for (std::size_t i = reference.outputs.size(); i < results.size(); ++i) {
      if (const auto& codes = watched.values[watched.outputs[i]].quantized)
        results[i] = dequantize_tensor(results[i], *codes);
    }
    return results;
  };
  verdict found{.noise_of_checks = std::vector<double>(checks_)};
  for (std::size_t output = 0; output < calibrated_.own_outputs(); ++output) {
    found.outputs.push_back({reference.values[reference.outputs[output]].name, found.sqnr_db});
  }
  for (const series& each : series_) {
    if (each.length != 1 && !takes_shapes_of(watched, each.checks.front().inputs)) continue;
    score_series(each, has_output, chosen, run_in_reals, found);
  }
  return found;
}

REQUANT_API void judge::score_series(const series& each, const std::vector<bool>& has_output, const selection& chosen,
                                     run_function run, verdict& found) const {
  const auto part_of = [&](std::size_t count) {
    return static_cast<std::size_t>(chosen.share_of_stream * static_cast<double>(count));
  };
  const std::size_t scored = std::max<std::size_t>(part_of(each.checks.size() - each.first_scored), 1);
  std::vector<noise_meter> totals;
  for (const view_meter& meter : each.meters) {
    totals.push_back({.signal = has_output[meter.looks_at().position] ? meter.signal_of_first(scored) : 0});
  }

  std::vector<tensor> actual;
  for (std::size_t index = each.first_scored - part_of(each.first_scored); index < each.first_scored + scored;
       ++index) {
    if (!chosen.has_check.empty() && !chosen.has_check[each.first_check + index]) continue;
    const check& next = each.checks[index];
    std::vector<tensor> inputs = next.inputs;
    for (const state_link& link : actual.empty() ? std::vector<state_link>{} : next.carried) {
      if (actual[link.output].extents() == inputs[link.input].extents()) inputs[link.input] = actual[link.output];
    }
    actual = run(inputs);
    for (std::size_t i = 0; index >= each.first_scored && i < totals.size(); ++i) {
      if (totals[i].signal == 0) continue;
      const view& seen = each.meters[i].looks_at();
      const double noise =
          each.meters[i].noise_of(index - each.first_scored, next.expected[seen.position], actual[seen.position]);
      totals[i].noise += chosen.factor * noise;
      found.noise_of_checks[each.first_check + index] += seen.weight * std::log1p(noise / totals[i].signal);
    }
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    note(each.meters[i].looks_at(), totals[i], each.length != 1, found);
  }
}

/// An error far above the signal is no worse than one as large as it, and must not hide the other views.
REQUANT_API void judge::note(const view& seen, const noise_meter& meter, bool has_other_length, verdict& found) const {
  if (meter.signal == 0) return;
  const double figure = meter.sqnr_db();
  found.noise += seen.weight * std::log1p(meter.ratio());
  found.least_db = std::min(found.least_db, figure - 10 * std::log10(seen.weight));
  if (!seen.output) return;
  output_accuracy& output = found.outputs[*seen.output];
  found.worst_db = std::min(found.worst_db, figure);
  if (has_other_length) {
    output.other_lengths_db = std::min(output.other_lengths_db.value_or(figure), figure);
  } else {
    output.sqnr_db = std::min(output.sqnr_db, figure);
    found.sqnr_db = std::min(found.sqnr_db, figure);
  }
}

REQUANT_API const std::optional<model_statistics>& judge::unseen_statistics() {
  if (unseen_) return *unseen_;
  std::optional<model_statistics>& unseen = unseen_.emplace();
  if (!holds_aside()) return unseen;
  // The frames of a stream resemble their neighbours, so its records say little of another stretch.
  const model_statistics earlier = calibrated_.is_ordered() ? calibrated_.statistics_of(fitting_) : model_statistics{};
  for (const auto& [name, aside] : calibrated_.statistics_of(scored_)) {
    const auto all = calibrated_.statistics().find(name);
    if (all == calibrated_.statistics().end() || all->second.samples <= aside.samples) continue;
    value_statistics rest{.samples = all->second.samples - aside.samples,
                          .highs = leaders_without(all->second.highs, aside.highs),
                          .negated_lows = leaders_without(all->second.negated_lows, aside.negated_lows)};
    if (const auto stretch = earlier.find(name); stretch != earlier.end()) rest = stretch->second;
    const real_range held = with_headroom(rest, 8);
    if (held.min <= aside.extrema().min && aside.extrema().max <= held.max) continue;
    if (!unseen) unseen = calibrated_.statistics();
    value_statistics& changed = unseen->at(name);
    changed.highs = rest.highs;
    changed.negated_lows = rest.negated_lows;
    changed.samples = rest.samples;
  }
  return unseen;
}

}  // namespace requant::detail
