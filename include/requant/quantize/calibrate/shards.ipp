// Gathering, saving and merging statistics.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/core/stable_sort.hpp>
#include <requant/files/output_file.hpp>
#include <requant/quantize/calibrate/layer_links.hpp>
#include <requant/quantize/calibrate/preparation.hpp>
#include <requant/quantize/calibrate/recording.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/quantize/calibrate/statistics_format.hpp>
#include <requant/quantize/calibrate/variation.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY std::string shard_name(const shard_origin& origin, std::size_t index) {
  return index == 0 ? text("0/", origin.count, " (or ", origin.count, "/", origin.count, ")")
                    : text(index, "/", origin.count);
}

/// A file whose envelope has been checked, and whose record is still to be read.
struct opened_shard {
  REQUANT_LAZY explicit opened_shard(const std::filesystem::path& path)
      : name(path.string()),
        file(path),
        rest(within(name, [&] { return statistics_format.open(file.bytes()); })),
        version(statistics_format.version_of(file.bytes())),
        origin(within(name, [&] { return take_origin(rest, version); })) {}

  std::string name;
  mapped_file file;
  byte_reader rest;
  std::uint32_t version;
  shard_origin origin;
};

[[noreturn]] inline void fail_missing(const std::string& name, const shard_origin& origin, std::size_t sample) {
  std::size_t index = 0;
  while (origin.start_of(index + 1) <= sample) {
    ++index;
  }
  fail(name, " is shard ", shard_name(origin, origin.index), " of ", origin.data_size, " samples, but their shard ",
       shard_name(origin, index), " is missing");
}

/// Puts the shards of one set of data in order, and refuses them unless they hold each sample once.
REQUANT_LAZY void check_coverage(std::vector<opened_shard*>& shards) {
  sort_stably(shards, {}, [](const opened_shard* part) { return part->origin.first(); });
  const opened_shard* latest = shards.front();
  std::size_t covered = 0;
  for (const opened_shard* part : shards) {
    if (part->origin.first() == part->origin.end()) continue;
    if (part->origin.first() > covered) fail_missing(part->name, part->origin, covered);
    require(part->origin.first() == covered, latest->name, " and ", part->name, " overlap: both hold sample ",
            part->origin.first(), " of the same data");
    covered = part->origin.end();
    latest = part;
  }
  if (covered < latest->origin.data_size) fail_missing(latest->name, latest->origin, covered);
}

/// The shards of each set of data together and in order; the sets in the order in which they first appear.
REQUANT_LAZY std::vector<opened_shard*> in_sample_order(std::vector<opened_shard>& shards) {
  std::vector<std::vector<opened_shard*>> sets;
  const auto data_of = [](const opened_shard* part) {
    return std::pair(part->origin.data_checksum, part->origin.data_size);
  };
  for (opened_shard& part : shards) {
    const opened_shard& first = shards.front();
    require(part.origin.model_checksum == first.origin.model_checksum, first.name, " and ", part.name,
            " were made from different models");
    require(part.origin.facts.masks == first.origin.facts.masks, first.name, " and ", part.name,
            " disagree on which inputs are masks: calibrate on shards of one set of data");
    auto set = std::ranges::find(sets, data_of(&part), [&](const auto& found) { return data_of(found.front()); });
    if (set == sets.end()) set = sets.emplace(set);
    set->push_back(&part);
  }
  std::vector<opened_shard*> ordered;
  for (std::vector<opened_shard*>& set : sets) {
    check_coverage(set);
    ordered.insert(ordered.end(), set.begin(), set.end());
  }
  return ordered;
}

REQUANT_API void check_statistics(const calibration_statistics& gathered, const graph& model) {
  const shard_origin& origin = gathered.origin;
  if (gathered.samples() < origin.data_size) fail_missing(gathered.name, origin, origin.first() > 0 ? 0 : origin.end());
  require(origin.model_checksum == checksum_of(model), gathered.name,
          ": the statistics were made from another model, or with other inputs made constant");
  const auto fits = [&](const kept_sample& kept) { return kept.inputs.size() == model.inputs.size(); };
  require(std::ranges::all_of(gathered.record.pool, fits), gathered.name,
          ": the statistics hold samples that do not fit the model");
}

}  // namespace detail

REQUANT_API void check_shard(const calibrate_options& options) {
  detail::require(options.shards >= 1 && options.shards <= detail::most_shards, "there may be 1 to ",
                  detail::most_shards, " shards, not ", options.shards);
  detail::require(options.shard <= options.shards, "there is no shard ", options.shard, " of ", options.shards);
}

REQUANT_API void check_variation(data_source& data, const graph& model) { detail::require_variation(data, model); }

REQUANT_API calibration_statistics calibrate(graph model, data_source& data, const calibrate_options& options,
                                             const registry& operators) {
  const scoped_limits own;
  check_shard(options);
  detail::shard_origin origin{.model_checksum = detail::checksum_of(model),
                              .data_size = data.size(),
                              .index = options.shard % options.shards,
                              .count = options.shards};
  detail::watched_model reference(detail::prepared(std::move(model), &data, origin.facts, operators).model,
                                  options.running, operators);
  origin.data_checksum = detail::checksum_of(data.sample(0));
  detail::require_variation(data, reference.model(), origin.facts.masks);
  const detail::wanted_statistics all{true, options.keeps_extremes || options.kept_samples > 0,
                                      detail::rescalable_channels(reference.model(), operators)};
  const auto report = [&](std::size_t done, std::size_t total) {
    if (options.progress) options.progress("calibrating", done, total);
  };
  const detail::pool_limit kept{.samples = options.kept_samples};
  return {data.name(), origin,
          detail::record_samples(reference, data, origin.first(), origin.end(), all, kept, report)};
}

REQUANT_API void save_statistics(const calibration_statistics& gathered, const std::filesystem::path& path) {
  detail::byte_writer payload;
  detail::put_origin(payload, gathered.origin);
  detail::put_record(payload, gathered.record);
  write_file(path, detail::statistics_format.seal(payload.bytes));
}

REQUANT_API calibration_statistics load_statistics(const std::vector<std::filesystem::path>& paths) {
  detail::require(!paths.empty(), "there is no file of statistics");
  std::vector<detail::opened_shard> shards(paths.begin(), paths.end());
  calibration_statistics merged{shards.front().name, shards.front().origin};
  for (detail::opened_shard* part : detail::in_sample_order(shards)) {
    detail::within(part->name,
                   [&] { merged.record.append(detail::take_record(part->rest, part->origin, part->version)); });
  }
  merged.origin.data_size = merged.samples();
  merged.origin.index = 0;
  merged.origin.count = 1;
  return merged;
}

}  // namespace requant
