// Calibrating apart from quantizing: once for many schemes, or in shards on many machines.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/quantize/calibrate/sample_record.hpp>
#include <requant/quantize/calibrate/shard_origin.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {

struct calibrate_options {
  /// Which of `shards` equal runs of the samples to take: 1 to `shards`, or 0 to `shards` - 1. The last of the one
  /// numbering is the first of the other.
  std::size_t shard = 0;
  std::size_t shards = 1;

  plan_options running{};
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress{};

  /// How many of the samples themselves to keep, so that `quantize` can tune and judge its result without the
  /// data. It uses up to 128, and 512 of a stream.
  std::size_t kept_samples = 0;

  /// Whether to keep each tensor's least and greatest number in each sample, which the calibrator "mean" needs. For a
  /// small tensor that is much of the sample. They are also kept if samples are.
  bool keeps_extremes = false;
};

/// What calibration saw, which serves any scheme. It holds no sample, unless it was asked to.
struct calibration_statistics {
  std::string name{};  ///< how messages refer to it
  // These two are for the library's own use.
  detail::shard_origin origin{};
  detail::sample_record record{};

  std::size_t samples() const noexcept { return record.samples; }
  std::size_t kept_samples() const noexcept { return record.pool.size(); }

  /// How many samples there are in all the shards together.
  std::size_t data_size() const noexcept { return origin.data_size; }
};

namespace detail {

/// Refuses statistics that are not those of `model` over a whole set of data.
REQUANT_API void check_statistics(const calibration_statistics& gathered, const graph& model);

}  // namespace detail

/// Throws if `options` name a shard that does not exist, as `calibrate` would.
REQUANT_API void check_shard(const calibrate_options& options);

/// Throws if each input of `model` is one number throughout `data`, as `calibrate` and `quantize` would. Call it on
/// samples that are to become `carried_data`, whose states may vary although they do not.
REQUANT_API void check_variation(data_source& data, const graph& model);

/// Runs `model` in float on one shard of `data`, by default on all of it.
REQUANT_API calibration_statistics calibrate(graph model, data_source& data, const calibrate_options& options = {},
                                             const registry& operators = builtin_operators());

/// On failure, a file that was at `path` stays as it was.
REQUANT_API void save_statistics(const calibration_statistics& gathered, const std::filesystem::path& path);

/// Merges files into exactly what one run over all their samples gives. They are all the shards of one set of data, in
/// any order, or those of several sets, which are then joined in the order given.
REQUANT_API calibration_statistics load_statistics(const std::vector<std::filesystem::path>& paths);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/shards.ipp>
#endif
