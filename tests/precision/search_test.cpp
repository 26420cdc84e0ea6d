// What the one search promises, whichever remedies it takes.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <requant/runtime/rq.hpp>

#include "precision/models.hpp"
#include "refine/models.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::precision_tests {
namespace {

std::vector<refine_tests::refinement_case> flawed_networks() {
  return {refine_tests::perceptron(), refine_tests::convolutions(), refine_tests::unlike_channels(),
          refine_tests::outlier_channel(0.025)};
}

/// Three shards, saved with as many samples as `quantize` uses, and merged out of order.
calibration_statistics merged_shards(const graph& model, sample_list& data) {
  const temporary_folder folder;
  std::vector<std::filesystem::path> files;
  for (const std::size_t shard : {2U, 3U, 1U}) {
    files.push_back(folder / detail::text("shard", shard));
    save_statistics(calibrate(model, data, {.shard = shard, .shards = 3, .kept_samples = 128}), files.back());
  }
  return load_statistics(files);
}

void check_shards_match_one_run(const graph& model, sample_list& data, std::string_view remedy) {
  INFO(std::string(remedy));
  const quantize_result whole = quantize(model, data);
  CHECK(mentions(whole.notes, remedy));
  const quantize_result merged = quantize(model, merged_shards(model, data));
  CHECK(to_rq(merged.model) == to_rq(whole.model));
  CHECK(merged.sqnr_db == whole.sqnr_db);
}

}  // namespace

TEST_CASE("best is never worse than the default on the samples held aside, however few") {
  for (refine_tests::refinement_case& subject : flawed_networks()) {
    INFO(operators_of(subject.model));
    CHECK(subject.refined("", "best").sqnr_db >= subject.refined("", "").sqnr_db);
  }
}

TEST_CASE("with 32 samples to calibrate on, best is no worse than the default on others") {
  network net;
  for (refine_tests::refinement_case& subject : flawed_networks()) {
    INFO(operators_of(subject.model));
    const shape extents = declared_shapes(subject.model).front();
    subject.calibration = net.samples(32, extents);
    subject.unseen = net.samples(64, extents);
    constexpr double chance_db = 0.1;  // between two models that are as good, on so many samples
    const double usual_db = subject.unseen_db(subject.refined("", "").model);
    CHECK(subject.unseen_db(subject.refined("", "best").model) >= usual_db - chance_db);
  }
}

TEST_CASE_FIXTURE(positioned_layer, "best keeps what the default does for other positions") {
  const graph best = quantize(model, data, {.refine = parse_refinements("best")}).model;
  const std::vector later = sample(5000, 160);
  CHECK(agreement_db(model, best, later) >= agreement_db(model, quantize(model, data).model, later));
}

TEST_CASE_FIXTURE(unlike_outputs, "a budget for the SQNR holds for a small output beside a large one") {
  const graph quantized = quantize(model, data, {.scheme = "w8a8", .budget = {.min_sqnr_db = 30}}).model;
  CHECK(pooled_db(model, quantized, data, 1) >= 30);
}

TEST_CASE("merged shards give the model of one run, whatever the default scheme does to it") {
  refine_tests::refinement_case tuned = refine_tests::perceptron(150);  // more samples than a pool holds
  check_shards_match_one_run(tuned.model, tuned.calibration, "GPTQ");
  refine_tests::refinement_case unlike = refine_tests::unlike_channels();
  check_shards_match_one_run(unlike.model, unlike.calibration, "equalised");
  unlike_outputs uneven;
  check_shards_match_one_run(uneven.model, uneven.data, "widened to 16 bits");
  positioned_layer positioned;
  check_shards_match_one_run(positioned.model, positioned.data, "wide integers");
  pooled_powers pooled;
  check_shards_match_one_run(pooled.model, pooled.data, "wide integers");
}

}  // namespace requant::test::precision_tests
