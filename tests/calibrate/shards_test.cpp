#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <requant/files/output_file.hpp>
#include <requant/quantize/calibrate/statistics_format.hpp>
#include <requant/quantize/refine/refinement_job.hpp>
#include <requant/runtime/rq.hpp>

#include "models.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::calibrate_tests {
namespace {

using file_list = std::vector<std::filesystem::path>;

/// A normalisation, which is smoothed, and then a channel so large that the default scheme has to mend it.
graph uneven_block(network& net) {
  tensor gains = net.noise({32}, 0.5, 1);
  gains.values<float>()[3] = 40;
  tensor offsets(dtype::float32, {32});
  offsets.values<float>()[0] = 2000;
  tensor last = net.noise({8, 32});
  for (std::size_t row = 0; row < 8; ++row) {
    last.values<float>()[32 * row] = 0;
  }
  const value_id normal = net.add("LayerNormalization", {net.input(rows), net.constant(gains)});
  const value_id hidden = net.add("Linear", {normal, net.weights({32, 32}), net.constant(offsets)});
  return net.ending_in({net.add("Linear", {net.add("Relu", {hidden}), net.constant(last)})});
}

/// y = 2 x[0] - x[1]
graph difference() {
  network net;
  const tensor weights({1, 2}, std::vector<float>{2, -1});
  return net.ending_in({net.model.add_node("y", "Linear", {net.input({1, 2}), net.constant(weights)})});
}

sample_list three_pairs() {
  const auto pair = [](float first, float second) { return std::vector{tensor({1, 2}, std::vector{first, second})}; };
  return sample_list({pair(1, 2), pair(4, -1), pair(-2, 0.5F)});
}

struct sharded {
  network net;
  graph model = uneven_block(net);
  sample_list data = net.samples(41, rows);
  temporary_folder folder;

  std::filesystem::path saved(const std::string& name, const calibration_statistics& gathered) const {
    save_statistics(gathered, folder / name);
    return folder / name;
  }

  std::filesystem::path shard(std::size_t index, std::size_t count) {
    return saved(detail::text(index, "of", count),
                 calibrate(model, data, {.shard = index, .shards = count, .kept_samples = 128}));
  }

  sample_list picked(std::size_t first, std::size_t end, bool backwards = false) {
    std::vector<std::vector<tensor>> samples;
    for (std::size_t index = first; index < end; ++index) {
      samples.insert(backwards ? samples.begin() : samples.end(), data.sample(index));
    }
    return sample_list(samples);
  }
};

}  // namespace

TEST_CASE_FIXTURE(sharded, "merged shards give the same bytes as one run, with smoothing, equalising and any method") {
  const calibration_statistics merged = load_statistics({shard(2, 3), shard(3, 3), shard(1, 3)});
  CHECK(merged.samples() == 41);
  const quantize_result whole = quantize(model, data);
  CHECK(whole.notes.at(0).starts_with("equalised"));
  CHECK(to_rq(whole.reference) != to_rq(quantize(model, data, {.scheme = "w8a8"}).reference));
  CHECK(to_rq(quantize(model, merged).model) == to_rq(whole.model));
  CHECK(quantize(model, merged).sqnr_db == whole.sqnr_db);
  for (const char* method : {"mse", "mean:0.7,4", "kld", "std:2"}) {
    for (const char* scheme : {"", "w4a8"}) {
      const quantize_options options{.scheme = scheme, .calibration = calibrator_called(method)};
      CHECK_MESSAGE(to_rq(quantize(model, merged, options).model) == to_rq(quantize(model, data, options).model),
                    method);
    }
  }
}

TEST_CASE_FIXTURE(sharded, "shards that keep few samples give the model of one file that keeps as many") {
  file_list files;
  for (std::size_t index = 0; index < 3; ++index) {
    files.push_back(
        saved(detail::text("few", index), calibrate(model, data, {.shard = index, .shards = 3, .kept_samples = 8})));
  }
  const calibration_statistics whole = calibrate(model, data, {.kept_samples = 8});
  CHECK(to_rq(quantize(model, load_statistics(files)).model) == to_rq(quantize(model, whole).model));
}

TEST_CASE_FIXTURE(sharded, "the model does not depend on the order of the samples, nor on how their files were split") {
  const quantize_options options{.calibration = calibrator_called("percentile:99")};
  const auto expected = to_rq(quantize(model, data, options).model);
  sample_list backwards = picked(0, 41, true);
  CHECK(to_rq(quantize(model, backwards, options).model) == expected);

  sample_list early = picked(0, 2);
  sample_list late = picked(2, 41);
  file_list files{saved("late", calibrate(model, late, {.kept_samples = 128}))};
  for (std::size_t index = 0; index < 3; ++index) {  // one of them is empty
    files.push_back(saved(detail::text("early", index),
                          calibrate(model, early, {.shard = index, .shards = 3, .kept_samples = 128})));
  }
  CHECK(to_rq(quantize(model, load_statistics(files), options).model) == expected);
}

TEST_CASE("the statistics of a smoothed value are those that running the smoothed model shows") {
  network net;
  const graph model = uneven_block(net);
  sample_list data = net.samples(20, rows);
  const quantize_options options;
  const detail::calibration derived(model, data, options, builtin_operators());
  detail::calibration measured(model, data, options, builtin_operators());
  measured.recalibrate(derived.reference(), data);
  for (const auto& [name, seen] : measured.statistics()) {
    CHECK(derived.statistics().at(name).extrema().min == doctest::Approx(seen.extrema().min));
    CHECK(derived.statistics().at(name).extrema().max == doctest::Approx(seen.extrema().max));
    CHECK(seen.spread.counts.empty());  // nothing asked for a histogram
  }
}

TEST_CASE("a streaming model is checked on its first frames in order, and cannot be split into shards") {
  network net;
  const value_id frames = net.add("Fifo", {net.input({1, 4})}, {{"size", std::int64_t{3}}});
  const graph model = net.ending_in({net.add("Linear", {frames, net.weights({2, 4})})});
  sample_list data = net.samples(20, {1, 4});
  const temporary_folder folder;
  save_statistics(calibrate(model, data, {.kept_samples = 256}), folder / "all");
  const calibration_statistics stored = load_statistics({folder / "all"});
  REQUIRE(stored.record.pool.size() == 20);
  CHECK(stored.record.pool[7].inputs == data.sample(7));
  CHECK(quantize(model, stored).sqnr_db > 35);
  CHECK_THROWS_WITH(calibrate(model, data, {1, 2}), doctest::Contains("cannot be split into shards"));
}

TEST_CASE("statistics stop growing") {
  detail::value_statistics seen;
  for (std::uint64_t sample = 0; sample < 5000; ++sample) {
    seen.add_recent({sample, {0, 1}});
  }
  CHECK(seen.recent.size() == 4096);
  CHECK(seen.recent.back().sample == 4999);
}

TEST_CASE_FIXTURE(sharded, "files that do not belong together are refused by name") {
  using doctest::Contains;
  CHECK_THROWS_WITH(load_statistics({shard(0, 3), shard(2, 3)}),
                    Contains("2of3 is shard 2/3 of 41 samples, but their shard 1/3 is missing"));
  CHECK_THROWS_WITH(load_statistics({shard(1, 2)}), Contains("0/2 (or 2/2) is missing"));
  CHECK_THROWS_WITH(load_statistics({shard(0, 2), shard(1, 2), shard(2, 2)}), Contains("2of2 overlap"));
  CHECK_THROWS_WITH(load_statistics({shard(0, 2), shard(1, 3), shard(2, 3)}), Contains("both hold sample 13"));
  CHECK_THROWS_WITH(quantize(model, calibrate(model, data, {0, 2})), Contains("1/2 is missing"));
  CHECK_THROWS_WITH(calibrate(model, data, {3, 2}), Contains("no shard 3 of 2"));

  sample_list other_data = net.samples(41, rows);
  CHECK_THROWS_WITH(load_statistics({shard(0, 2), saved("other", calibrate(model, other_data, {1, 2}))}),
                    Contains("is missing"));

  graph retrained = model;
  value& weights = retrained.values[retrained.nodes.back().inputs[1]];
  weights.constant = detail::share(net.noise(weights.constant->extents()));
  CHECK_THROWS_WITH(quantize(retrained, load_statistics({shard(0, 1)})),
                    Contains("0of1: the statistics were made from"));
  CHECK_THROWS_WITH(load_statistics({shard(0, 2), saved("new", calibrate(retrained, data, {1, 2}))}),
                    Contains("new were made from different models"));

  const refinement idle{"idle", [](detail::refinement_job&) {}};
  const calibration_statistics gathered = calibrate(model, data);
  CHECK_THROWS_WITH(quantize(model, gathered, {.refine = {idle}}), Contains("refinements need the samples"));
  CHECK(to_rq(quantize(model, gathered, data, {.refine = {idle}}).model) == to_rq(quantize(model, data).model));
}

TEST_CASE("a damaged file is refused by name, even where its checksum was made to fit") {
  const temporary_folder folder;
  const std::filesystem::path path = folder / "damaged";
  const mapped_file whole("tests/calibrate/fixtures/version2.rqs");
  std::vector<std::byte> bytes(whole.bytes().begin(), whole.bytes().end());
  write_file(path, std::span(bytes).first(bytes.size() / 2));
  CHECK_THROWS_WITH(load_statistics({path}), doctest::Contains("damaged: the file is cut short"));
  write_file(path, to_rq(difference()));
  CHECK_THROWS_WITH(load_statistics({path}), doctest::Contains("damaged: this is not a file of calibration"));
  bytes.back() ^= std::byte{1};
  write_file(path, bytes);
  CHECK_THROWS_WITH(load_statistics({path}), doctest::Contains("damaged: the file is damaged"));

  constexpr std::size_t envelope = 24;
  std::size_t refused = 0;
  for (std::size_t position = 0; position + envelope < whole.bytes().size(); ++position) {
    std::vector<std::byte> payload(whole.bytes().begin() + envelope, whole.bytes().end());
    if (position >= 140 && payload[position] == std::byte{0}) continue;  // the empty bins of histograms
    payload[position] ^= std::byte{0x7E};
    write_file(path, detail::statistics_format.seal(payload));
    try {
      quantize(difference(), load_statistics({path}), {.calibration = calibrator_called("mse")});
    } catch (const error&) {
      ++refused;
    }
  }
  CHECK(refused > 40);
}

TEST_CASE("a file of each version opens") {
  for (const char* file : {"tests/calibrate/fixtures/version1.rqs", "tests/calibrate/fixtures/version2.rqs"}) {
    const calibration_statistics stored = load_statistics({file});
    CHECK(stored.samples() == 3);
    CHECK(stored.record.values.at("y").extrema() == real_range{-4.5F, 9});
    sample_list data = three_pairs();
    for (const char* method : {"headroom", "mean", "percentile:80"}) {
      const quantize_options options{.calibration = calibrator_called(method)};
      CHECK(to_rq(quantize(difference(), stored, options).model) == to_rq(quantize(difference(), data, options).model));
    }
  }
}

TEST_CASE_FIXTURE(sharded, "statistics hold nothing of single samples unless asked to") {
  const mapped_file file(saved("plain", calibrate(model, data)));
  for (std::size_t index = 0; index < data.size(); ++index) {
    const tensor sample = data.sample(index)[0];
    CHECK(std::ranges::search(file.bytes(), sample.bytes().first(16)).empty());
  }
  const calibration_statistics stored = load_statistics({folder / "plain"});
  CHECK(stored.record.pool.empty());
  CHECK(std::ranges::all_of(stored.record.values, [](const auto& named) { return named.second.recent.empty(); }));
  CHECK(load_statistics({saved("some", calibrate(model, data, {.kept_samples = 20}))}).record.pool.size() == 20);
}

TEST_CASE_FIXTURE(sharded, "without samples, what has to check its result is refused, and the rest is the same") {
  using doctest::Contains;
  const calibration_statistics bare = calibrate(model, data);
  CHECK_THROWS_WITH(quantize(model, bare), Contains("add a few with --calib, or calibrate with --keep-samples"));
  CHECK_THROWS_WITH(quantize(model, bare, {.scheme = "w4a8", .budget = {.max_bytes = 9999}}),
                    Contains("a budget needs"));
  CHECK(to_rq(quantize(model, bare, data).model) == to_rq(quantize(model, data).model));

  const quantize_result unchecked = quantize(model, bare, {.scheme = "w8a8"});
  CHECK(to_rq(unchecked.model) == to_rq(quantize(model, data, {.scheme = "w8a8"}).model));
  CHECK(std::isnan(unchecked.sqnr_db));
  CHECK(unchecked.warnings.at(0).starts_with("the result was not checked"));

  const quantize_options running_mean{.scheme = "w8a8", .calibration = calibrator_called("mean")};
  CHECK_THROWS_WITH(quantize(model, bare, running_mean), Contains("--keep-extremes"));
  CHECK(to_rq(quantize(model, calibrate(model, data, {.keeps_extremes = true}), running_mean).model) ==
        to_rq(quantize(model, data, running_mean).model));
}

}  // namespace requant::test::calibrate_tests
