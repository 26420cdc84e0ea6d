// A decoder against the same model run at exact lengths, with its caches fed back.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/quantize.hpp>
#include <requant/runtime/decoder.hpp>

#include "support/language_model.hpp"
#include "support/literals.hpp"

namespace requant::test::decoder_tests {
namespace {

const graph& float_model() {
  static const graph model = language_model::with({});
  return model;
}

graph quantized_model(const quantize_options& options) {
  random_source random(1);
  std::vector<std::vector<tensor>> sequences;
  for (int index = 0; index < 12; ++index) {
    sequences.push_back(language_model::sample_of(float_model(), language_model::tokens(random, 1, 24)));
  }
  sample_list texts(std::move(sequences));
  session reference(float_model());
  carried_data data(texts, reference, language_model::caches());
  return quantize(float_model(), data, options).model;
}

/// The plain way to run the model, which copies its caches out and in.
class plain_decoder {
 public:
  explicit plain_decoder(const graph& model) : running_(model), loop_(running_, language_model::caches()) {}

  tensor logits(const tensor& ids) {
    std::vector<tensor> inputs = language_model::sample_of(running_.model(), ids);
    return loop_.run(inputs).front();
  }

 private:
  session running_;
  feedback loop_;
};

/// Gives both `counts` tokens at a time, from the start of a sequence.
void check_follows(decoder& subject, const graph& model, std::int64_t batch, const shape& counts, double tolerance) {
  plain_decoder plain(model);
  random_source random(static_cast<std::uint64_t>(batch + counts.front()));
  std::size_t length = 0;
  for (const std::int64_t count : counts) {
    INFO(count, " tokens after ", length);
    const tensor ids = language_model::tokens(random, batch, count);
    const std::vector<tensor> outputs = subject.run({ids});
    REQUIRE(outputs.size() == 1);
    check_close(outputs.front(), plain.logits(ids), tolerance);
    length += static_cast<std::size_t>(count);
    CHECK(subject.length() == length);
  }
}

constexpr double float_tolerance = 1e-4;

/// From a capacity of 4, these fill it exactly, double it by one token, and double it twice at once.
const shape growing_counts{3, 1, 1, 1, 1, 1, 1, 2, 1, 25, 1, 1};

const std::vector<language_model::features> all_features{{true, true}, {true, false}, {false, true}, {false, false}};

std::int64_t likeliest_token(const tensor& logits) {
  const std::span<const float> last = logits.values<float>().last(language_model::vocabulary);
  return std::ranges::max_element(last) - last.begin();
}

}  // namespace

TEST_CASE("a decoder generates the text that the plain model does") {
  const graph model = quantized_model({});
  const tensor prompt = longs({1, 3}, {5, 7, 11});
  constexpr std::size_t longest = 12;

  requant::decoder text(model);
  requant::tensor logits = text.run({prompt}).front();
  while (text.length() < longest) {
    const requant::tensor next({1, 1}, std::vector{likeliest_token(logits)});
    logits = text.run({next}).front();
  }

  plain_decoder plain(model);
  tensor expected = plain.logits(prompt);
  for (std::size_t length = prompt.size(); length < longest; ++length) {
    expected = plain.logits(longs({1, 1}, {likeliest_token(expected)}));
  }
  CHECK(logits == expected);
}

TEST_CASE("a decoder's last step gives what the whole text gives at once") {
  random_source random(2);
  const tensor ids = language_model::tokens(random, 1, 11);
  decoder subject(float_model(), {.capacity = 2});
  tensor last;
  for (const std::int64_t id : ids.values<std::int64_t>()) {
    last = subject.run({longs({1, 1}, {id})}).front();
  }
  std::vector<tensor> inputs = language_model::sample_of(float_model(), ids);
  inputs[1] = longs({1, 11}, shape(11, 1));
  inputs[2] = longs({1, 11}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  const auto whole = detail::to_vector<float>(session(float_model()).run(inputs).front());
  check_close(last, floats(last.extents(), {whole.end() - language_model::vocabulary, whole.end()}), float_tolerance);
}

TEST_CASE("a float decoder follows the model as its cache grows, with or without a mask and positions") {
  for (const language_model::features features : all_features) {
    for (const std::int64_t batch : {1, 2}) {
      INFO("mask ", features.has_mask, ", positions ", features.has_positions, ", batch ", batch);
      const graph model = language_model::with(features);
      decoder subject(model, {.capacity = 4});
      check_follows(subject, model, batch, growing_counts, float_tolerance);
    }
  }
}

TEST_CASE("a quantized decoder follows the model bit for bit as its cache grows") {
  for (const char* scheme : {"", "w8a8", "w8a16"}) {
    const graph model = quantized_model({.scheme = scheme});
    for (const std::int64_t batch : {1, 2}) {
      INFO("scheme '", std::string(scheme), "', batch ", batch);
      decoder subject(model, {.capacity = 4});
      check_follows(subject, model, batch, growing_counts, 0);
    }
  }
}

TEST_CASE("a decoder that is reset forgets its tokens, and may take another batch") {
  decoder subject(float_model(), {.capacity = 4});
  check_follows(subject, float_model(), 1, {5, 1, 4}, float_tolerance);
  CHECK_THROWS_WITH(subject.run({longs({2, 1}, {1, 2})}), "the batch has 1 sequences until the decoder is reset");
  subject.reset();
  CHECK(subject.length() == 0);
  check_follows(subject, float_model(), 2, {2, 1, 1, 1}, float_tolerance);
}

TEST_CASE("a run that fails adds no tokens") {
  for (const language_model::features features : all_features) {
    for (const std::int64_t count : {1, 7}) {
      INFO("mask ", features.has_mask, ", positions ", features.has_positions, ", tokens that fail ", count);
      const graph model = language_model::with(features);
      decoder subject(model, {.capacity = 4});
      plain_decoder plain(model);
      const tensor prompt = longs({1, 3}, {5, 6, 7});
      check_close(subject.run({prompt}).front(), plain.logits(prompt), float_tolerance);

      CHECK_THROWS_AS(subject.run({longs({1, count}, shape(count, language_model::vocabulary))}), error);
      CHECK(subject.length() == 3);
      const tensor next = longs({1, 1}, {8});
      check_close(subject.run({next}).front(), plain.logits(next), float_tolerance);
    }
  }
}

TEST_CASE("a decoder fills a mask and positions that have other names") {
  graph renamed = float_model();
  renamed.values[renamed.inputs[1]].name = "seen";
  renamed.values[renamed.inputs[2]].name = "places";
  decoder subject(renamed, {.mask = "seen", .positions = "places", .capacity = 4});
  check_follows(subject, float_model(), 1, {3, 1, 1}, float_tolerance);
}

TEST_CASE("a decoder refuses a model without a cache, and one that reads its cache before appending to it") {
  graph model = float_model();
  model.outputs.resize(1);
  CHECK_THROWS_WITH(decoder{model}, "the model has no cache: no output is one of its inputs with something appended");

  model = float_model();
  model.outputs.push_back(model.add_node("peek", "Neg", {model.inputs.back()}));
  CHECK_THROWS_WITH(decoder{model}, "node 'peek' (Neg) reads the cache 'past.value' before it is appended to");
}

TEST_CASE("a decoder refuses inputs of the wrong count, type or shape") {
  decoder subject(float_model());
  const tensor id = longs({1, 1}, {3});
  CHECK_THROWS_WITH(subject.run({id, id}), "the decoder takes 1 inputs, not 2");
  CHECK_THROWS_WITH(subject.run({floats({1, 1}, {3})}), "input 'input_ids' takes int64, not float32");
  CHECK_THROWS_WITH(subject.run({longs({1}, {3})}), "input 'input_ids' has the shape [-1, -1], not [1]");
  CHECK_THROWS_WITH(subject.run({longs({1, 0}, {})}), "expected tokens of the shape [batch, count] but found [1, 0]");
  CHECK(subject.length() == 0);
}

}  // namespace requant::test::decoder_tests
