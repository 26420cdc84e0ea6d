// What is filled in for a language model whose samples are tokens alone.
#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

#include <requant/data/model_inputs.hpp>
#include <requant/evaluate/feedback.hpp>

#include "support/language_model.hpp"
#include "support/literals.hpp"

namespace requant::test::feedback_tests {
namespace {

using names = std::vector<std::string>;

shape cache_of(std::int64_t batch, std::int64_t length) {
  return {batch, language_model::heads, length, language_model::head_size};
}

}  // namespace

TEST_CASE("a mask and positions are optional only beside a cache that is carried") {
  const graph model = language_model::with({});
  CHECK(optional_inputs(model, language_model::caches()) ==
        names{"past.key", "past.value", "attention_mask", "position_ids"});
  CHECK(optional_inputs(model, {}).empty());
  CHECK(optional_inputs(language_model::with({.has_mask = false}), language_model::caches()) ==
        names{"past.key", "past.value", "position_ids"});

  graph fixed_state = model;
  fixed_state.values[model.inputs.back()].extents = cache_of(dynamic_extent, 5);
  CHECK(optional_inputs(fixed_state, {{"present.value", "past.value"}}) == names{"past.value"});
}

TEST_CASE("a mask, positions and caches that the data lacks start empty") {
  const graph model = language_model::with({});
  const std::vector<fed_input> inputs = fed_inputs(model, optional_inputs(model, language_model::caches()));
  CHECK_FALSE(inputs[0].is_optional);
  CHECK(inputs[1].zeros().extents() == shape{1, 0});
  CHECK(inputs[2].zeros().extents() == shape{1, 0});
  CHECK(inputs[3].zeros().extents() == cache_of(1, 0));
}

TEST_CASE("an empty mask and positions are filled for the tokens so far") {
  session running(language_model::with({}));
  feedback loop(running, language_model::caches());
  const auto inputs_of_run = [&](const tensor& ids) {
    std::vector<tensor> inputs = language_model::sample_of(running.model(), ids);
    loop.run(inputs);
    return inputs;
  };
  const std::vector<tensor> prompt = inputs_of_run(longs({2, 3}, {1, 2, 3, 4, 5, 6}));
  CHECK(prompt[1] == longs({2, 3}, shape(6, 1)));
  CHECK(prompt[2] == longs({2, 3}, {0, 1, 2, 0, 1, 2}));

  const std::vector<tensor> step = inputs_of_run(longs({2, 2}, {7, 8, 9, 10}));
  CHECK(step[1] == longs({2, 5}, shape(10, 1)));
  CHECK(step[2] == longs({2, 2}, {3, 4, 3, 4}));
  CHECK(step[3].extents() == cache_of(2, 3));

  loop.reset();
  CHECK(inputs_of_run(longs({1, 1}, {7}))[2] == longs({1, 1}, {0}));
}

TEST_CASE("a mask that a sample brings is kept") {
  session running(language_model::with({}));
  std::vector<tensor> inputs = language_model::sample_of(running.model(), longs({1, 3}, {1, 2, 3}));
  inputs[1] = longs({1, 3}, {1, 0, 1});
  feedback(running, language_model::caches()).run(inputs);
  CHECK(inputs[1] == longs({1, 3}, {1, 0, 1}));
  CHECK(inputs[2] == longs({1, 3}, {0, 1, 2}));
}

TEST_CASE("each sequence of tokens gives a prompt and a step, in whatever order they are asked for") {
  session running(language_model::with({}));
  const auto sample_of = [&](const tensor& ids) { return language_model::sample_of(running.model(), ids); };
  sample_list texts({sample_of(longs({1, 4}, {1, 2, 3, 4})), sample_of(longs({2, 3}, {5, 6, 7, 8, 9, 10})),
                     sample_of(longs({1, 1}, {11}))});
  carried_data data(texts, running, language_model::caches());
  REQUIRE(data.size() == 6);

  const std::vector<tensor> step = data.sample(3);
  CHECK(step[0] == longs({2, 1}, {7, 10}));
  CHECK(step[1] == longs({2, 3}, shape(6, 1)));
  CHECK(step[2] == longs({2, 1}, {2, 2}));

  CHECK(data.sample(0)[0] == longs({1, 3}, {1, 2, 3}));
  const std::vector<tensor> prompt = data.sample(2);
  CHECK(prompt[0] == longs({2, 2}, {5, 6, 8, 9}));
  CHECK(prompt[3].extents() == cache_of(2, 0));
  const std::vector<tensor> outputs = running.run(prompt);
  CHECK(step[3] == outputs[1]);
  CHECK(step[4] == outputs[2]);

  CHECK_THROWS_WITH(data.sample(4), "the samples: sequence 2 needs at least two tokens, for a prompt and a step");
}

}  // namespace requant::test::feedback_tests
