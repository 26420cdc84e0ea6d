#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/evaluate/noise_meter.hpp>
#include <requant/quantize/finetune.hpp>
#include <requant/quantize/refine/learned/student.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/train/blocks.hpp>

#include "support/networks.hpp"

namespace requant::test::train_tests {
namespace {

namespace train = detail::train;

const shape features{6, 8};

value_id dense(network& net, value_id x, std::int64_t inputs, std::int64_t outputs, attribute_map attributes = {}) {
  return net.add("Linear", {x, net.weights({outputs, inputs}, -0.5, 0.5), net.weights({outputs}, -0.2, 0.2)},
                 std::move(attributes));
}

/// Inputs that vary in three directions only, as real ones do in few, through a residual block and a classifier.
struct small_task {
  network net;
  graph model;
  sample_list data = draw(48);
  sample_list unseen = draw(16);

  small_task() {
    const value_id x = net.input(features);
    const value_id hidden = dense(net, dense(net, x, 8, 16, {{"min", 0.0F}}), 16, 8);
    model = net.ending_in({dense(net, net.add("Relu", {net.add("Add", {hidden, x})}), 8, 8)});
  }

  static sample_list draw(std::size_t count) {
    const std::vector<float> directions = random_source(1).reals(3 * 8);
    random_source random(count);
    std::vector<std::vector<tensor>> all;
    while (all.size() < count) {
      const std::vector<float> amounts = random.reals(6 * 3);
      const std::span<float> numbers = all.emplace_back(1, tensor(dtype::float32, features))[0].values<float>();
      for (std::size_t i = 0; i < 3 * numbers.size(); ++i) {
        numbers[i / 3] += amounts[i / 24 * 3 + i % 3] * directions[i % 24];
      }
    }
    return sample_list(std::move(all));
  }

  double unseen_db(const graph& integer) {
    session in_float(model);
    session in_integers(integer);
    detail::noise_meter meter;
    for (std::size_t index = 0; index < unseen.size(); ++index) {
      meter.add(in_float.run(unseen.sample(index)), in_integers.run(unseen.sample(index)));
    }
    return meter.sqnr_db();
  }

  graph refined(const std::string& scheme, std::vector<refinement> steps, std::uint64_t seed = 0) {
    return quantize(model, data, {.scheme = scheme, .refine = std::move(steps), .seed = seed}).model;
  }
};

/// Four epochs in batches of two, unless `numbers` says otherwise.
refinement briefly(const char* method, layer_filter layers = {}, std::vector<double> numbers = {48, 4, 2}) {
  return refinement_called(method, std::move(numbers), std::move(layers));
}

std::vector<value> weights_of(const graph& integer) {
  std::vector<value> found;
  for (const node& current : integer.nodes) {
    if (current.op == "Linear") found.push_back(integer.values[current.inputs[1]]);
  }
  return found;
}

/// Every way of passing codes on: a cast, a join of unlike parts, a pool, a table, a constant operand and a mean.
graph mixed_cnn(network& net) {
  const attribute_map same{{"pads", shape{1, 1, 1, 1}}};
  const value_id pixels =
      net.add("Cast", {net.input({1, 6, 6, 2}, dtype::uint8)}, {{"to", static_cast<std::int64_t>(dtype::float32)}});
  const value_id x = net.add("Sub", {net.add("Mul", {pixels, net.number(1 / 128.0F)}), net.weights({2}, 0.5, 1)});
  const value_id stem = net.add("Relu", {net.add("Conv", {x, net.weights({4, 3, 3, 2}), net.weights({4})}, same)});
  const value_id branch = net.add("HardSwish", {net.add("Conv", {stem, net.weights({3, 1, 1, 4})})});
  const value_id joined = net.add("Concat", {stem, branch}, {{"axis", std::int64_t{3}}});
  const value_id pooled = net.add("MaxPool", {joined}, {{"kernel_shape", shape{2, 2}}, {"strides", shape{2, 2}}});
  return net.ending_in({dense(net, net.add("Flatten", {net.add("GlobalAveragePool", {pooled})}), 7, 12)});
}

}  // namespace

TEST_CASE("the simulated model gives the integer model's outputs, before and after it has learned") {
  network net;
  const graph model = mixed_cnn(net);
  random_source random(7);
  std::vector<std::vector<tensor>> pictures(8);
  std::ranges::generate(pictures, [&] { return std::vector{tensor({1, 6, 6, 2}, random.codes<quint<8>>(72))}; });
  sample_list data(pictures);

  const auto compare = [&](detail::refinement_job& job) {
    const graph integer = job.calibrated.convert(job.choices);
    const train::simulated_model simulated = train::simulator::of(job, integer);
    train::student learner(simulated, simulated.model, job, {0.01F, 0.01F, 0.02F, 0.05F});
    const auto count_equal = [&](const graph& real) {
      session in_integers(real);
      return std::ranges::count_if(pictures, [&](const std::vector<tensor>& picture) {
        learner.network().forward(picture);
        return sqnr_db(in_integers.run(picture)[0], *learner.network().output(0).contents) > 70;
      });
    };
    CHECK(count_equal(integer) >= 7);  // float and integer sums may fall on either side of a tie

    learner.start();
    session in_float(job.calibrated.reference());
    for (const detail::kept_sample& sample : job.calibrated.pool()) {
      learner.network().forward(sample.inputs);
      train::add_squared_error(learner.network(), in_float.run(sample.inputs), 1);
      learner.network().backward();
      learner.learn(0);
    }
    CHECK(count_equal(job.calibrated.convert(learner.settled(job.choices))) >= 7);
    CHECK(count_equal(integer) == 0);
  };
  for (const char* scheme : {"w4a4", "w4b4a3"}) {
    INFO(std::string(scheme));
    quantize(model, data, {.scheme = scheme, .refine = {{"compare", compare}}});
  }
}

TEST_CASE("each reconstruction gains on unseen samples, beyond what its first choice of steps does") {
  small_task task;
  const double plain_db = task.unseen_db(task.refined("w3a8", {}));
  const double idle_db = task.unseen_db(task.refined("w3a8", {briefly("adaround", {}, {48, 1, 48, 0})}));
  for (const char* method : {"adaround", "adaquant", "brecq", "qdrop"}) {
    const double learned_db = task.unseen_db(task.refined("w3a8", {briefly(method, {}, {48, 10, 2})}));
    CHECK(learned_db > std::max(plain_db, idle_db) + 1);
  }
}

TEST_CASE("learned activation steps gain where the weights have nothing to learn") {
  small_task task;
  const double plain_db = task.unseen_db(task.refined("w8a3", {}));
  const double learned_db = task.unseen_db(task.refined("w8a3", {briefly("adaquant", {}, {48, 4, 2, 0, 0, 0})}));
  CHECK(learned_db > plain_db + 0.3);
}

TEST_CASE("adaround only rounds up or down, only in the layers that it is given, and alike for a seed") {
  small_task task;
  const node& last = task.model.nodes.back();
  const refinement scoped = briefly("adaround", [&](const node& layer) { return layer.name == last.name; });
  const graph learned = task.refined("w3a8", {scoped});
  const std::vector<value> before = weights_of(task.refined("w3a8", {}));
  const std::vector<value> after = weights_of(learned);
  CHECK(*after[0].constant == *before[0].constant);
  CHECK(*after[1].constant == *before[1].constant);

  const auto nearest = detail::to_vector<float>(
      detail::quantize_tensor(*task.model.values[last.inputs[1]].constant, *after[2].quantized));
  const auto codes = detail::to_vector<float>(*after[2].constant);
  CHECK(codes != nearest);
  CHECK(std::ranges::equal(codes, nearest, [](float a, float b) { return std::abs(a - b) <= 1; }));

  CHECK(to_rq(task.refined("w3a8", {scoped})) == to_rq(learned));
}

TEST_CASE("a reconstruction starts from the one before it, and qdrop is not brecq") {
  small_task task;
  const graph first = task.refined("w3a4", {briefly("brecq")});
  const graph second = task.refined("w3a4", {briefly("brecq"), briefly("adaround", {}, {48, 1, 48, 0})});
  CHECK(std::ranges::equal(weights_of(first), weights_of(second),
                           [](const value& a, const value& b) { return *a.constant == *b.constant; }));
  CHECK(to_rq(task.refined("w3a4", {briefly("qdrop")})) != to_rq(first));
}

TEST_CASE("a block ends after a residual sum, and before an operator with no gradient") {
  network net;
  const value_id x = net.input(features);
  const value_id sum = net.add("Add", {dense(net, dense(net, dense(net, x, 8, 8), 8, 8), 8, 8), x});
  const value_id next = net.add("Add", {dense(net, dense(net, dense(net, sum, 8, 8), 8, 8), 8, 8), sum});
  const value_id single = dense(net, next, 8, 8);
  const value_id totals = net.add("CumSum", {single, net.constant(detail::scalar_tensor<std::int64_t>(0))});
  graph model = net.ending_in({dense(net, totals, 8, 8)});
  annotate(model, builtin_operators(), std::vector<shape>{features});

  std::vector<std::string> found;
  for (const train::block& part : train::block_finder(model, builtin_operators()).blocks()) {
    found.push_back(operators_of(train::cut_out(model, part)));
  }
  CHECK(found == std::vector<std::string>{"Linear Linear Linear Add", "Linear Linear Linear Add", "Linear", "Linear"});

  sample_list data = net.samples(4, features);
  CHECK(quantize(model, data, {.scheme = "w4a8", .refine = {briefly("brecq")}}).notes.back().ends_with("4 blocks"));
  CHECK_THROWS_WITH(finetune(model, data, {.scheme = "w4a8"}),
                    doctest::Contains("(CumSum): the operator has no gradient"));
}

TEST_CASE("finetune distils the float model, alike for a seed, and never ends worse than it began") {
  small_task task;
  const graph plain = task.refined("w3a4", {});
  const finetune_options training{.epochs = 4, .batch_size = 2};
  const graph tuned = finetune(task.model, task.data, {.scheme = "w3a4"}, training).model;
  CHECK(float_nodes(tuned).empty());
  CHECK(task.unseen_db(tuned) > task.unseen_db(plain) + 2);
  CHECK(to_rq(finetune(task.model, task.data, {.scheme = "w3a4"}, training).model) == to_rq(tuned));
  CHECK(to_rq(finetune(task.model, task.data, {.scheme = "w3a4", .seed = 1}, training).model) != to_rq(tuned));

  const quantize_result wild = finetune(task.model, task.data, {.scheme = "w8a8"}, {.epochs = 1, .learning_rate = 0.1});
  CHECK(wild.notes.back() == "no epoch did better on the 6 samples held aside, so the model is not fine-tuned");
  CHECK(to_rq(wild.model) == to_rq(task.refined("w8a8", {})));
}

TEST_CASE("finetune gains under every arithmetic, and with scales that are powers of two") {
  small_task task;
  std::vector<quantize_options> settings{{.scheme = "w3a4", .power_of_two = true}};
  for (std::size_t kind = 1; kind < detail::arithmetic_names.size(); ++kind) {
    settings.push_back({.scheme = "w3a4", .arithmetic = static_cast<arithmetic_kind>(kind)});
  }
  for (const quantize_options& options : settings) {
    INFO(detail::text(detail::arithmetic_names.at(static_cast<std::size_t>(options.arithmetic))));
    const graph tuned = finetune(task.model, task.data, options, {.epochs = 3, .batch_size = 2}).model;
    CHECK(task.unseen_db(tuned) > task.unseen_db(quantize(task.model, task.data, options).model) + 1);
  }
}

TEST_CASE("attention over sequences of several lengths is trained whole, and by blocks") {
  small_task task;
  network& net = task.net = {};
  const value_id x = net.input({dynamic_extent, 8});
  const value_id normal = net.add("LayerNormalization", {x, net.weights({8}, 0.5, 1.5), net.weights({8})});
  const value_id scores = net.add("MatMul", {dense(net, normal, 8, 8), dense(net, normal, 8, 8)},
                                  {{"transpose_b", std::int64_t{1}}, {"alpha", 0.25F}});
  const value_id mixed = net.add("MatMul", {net.add("Softmax", {scores}), dense(net, normal, 8, 8)});
  const value_id stream = net.add("Add", {x, dense(net, mixed, 8, 8)});
  const value_id fed = dense(net, net.add("Gelu", {dense(net, stream, 8, 16)}), 16, 8);
  task.model = net.ending_in({net.add("Reshape", {fed, net.add("Shape", {x})})});
  std::vector<std::vector<tensor>> sequences;
  for (std::size_t index = 0; index < task.data.size(); ++index) {
    std::vector<float> numbers = detail::to_vector<float>(task.data.sample(index)[0]);
    numbers.resize(8 * (4 + index % 3));
    sequences.push_back({tensor({std::ssize(numbers) / 8, 8}, numbers)});
  }
  task.data = sample_list(sequences);

  const double plain_db = task.unseen_db(task.refined("w3a8", {}));
  CHECK(task.unseen_db(task.refined("w3a8", {briefly("brecq")})) > plain_db + 3);
  CHECK(task.unseen_db(finetune(task.model, task.data, {.scheme = "w3a8"}, {.epochs = 3, .batch_size = 2}).model) >
        plain_db + 3);
}

TEST_CASE("finetune learns classes that the float model does not know, from logits or probabilities") {
  small_task task;
  const auto classes_of = [](sample_list& samples) {
    std::vector<std::int64_t> classes;
    for (std::size_t index = 0; index < samples.size(); ++index) {
      const std::vector<float> numbers = detail::to_vector<float>(samples.sample(index)[0]);
      for (std::size_t row = 0; row < 6; ++row) {
        classes.push_back(numbers[8 * row] > 0 ? 5 : 2);
      }
    }
    return tensor({static_cast<std::int64_t>(samples.size()), 6}, classes);
  };
  const tensor labels = classes_of(task.data);
  const tensor unseen_labels = classes_of(task.unseen);
  const auto top1 = [&](const graph& model) {
    session running(model);
    int hits = 0;
    for (std::size_t row = 0; row < unseen_labels.size(); ++row) {
      const std::vector<float> all = detail::to_vector<float>(running.run(task.unseen.sample(row / 6))[0]);
      const std::span scores = std::span(all).subspan(row % 6 * 8, 8);
      hits += std::ranges::max_element(scores) - scores.begin() == unseen_labels.values<std::int64_t>()[row] ? 1 : 0;
    }
    return hits / static_cast<double>(unseen_labels.size());
  };
  CHECK(top1(task.model) < 0.5);
  const finetune_options training{.labels = &labels, .epochs = 4, .batch_size = 2, .learning_rate = 0.01};
  for (const graph& model : {task.model, task.net.ending_in({task.net.add("Softmax", task.model.outputs)})}) {
    CHECK(top1(finetune(model, task.data, {.scheme = "w4a8"}, training).model) > 0.85);
  }
}

TEST_CASE("one-hot labels train as the indices of their classes do") {
  small_task task;
  tensor indices(dtype::int64, {48, 6});
  tensor one_hot(dtype::float32, {48, 6, 8});
  for (std::size_t row = 0; row < indices.size(); ++row) {
    indices.values<std::int64_t>()[row] = static_cast<std::int64_t>(row % 8);
    one_hot.values<float>()[8 * row + row % 8] = 1;
  }
  const auto trained_on = [&](const tensor& labels) {
    finetune_options training;
    training.labels = &labels;
    training.epochs = 1;
    return finetune(task.model, task.data, {.scheme = "w4a8"}, training);
  };
  const quantize_result expected = trained_on(indices);
  const quantize_result found = trained_on(one_hot);
  CHECK(found.notes == expected.notes);
  CHECK(found.sqnr_db == expected.sqnr_db);
}

TEST_CASE("finetune names what is wrong with its labels, its samples and its settings") {
  small_task task;
  const auto refuses = [&](const finetune_options& training, const char* cause) {
    CHECK_THROWS_WITH(finetune(task.model, task.data, {.scheme = "w8a8"}, training), doctest::Contains(cause));
  };
  const tensor too_few(dtype::int64, {47, 6});
  const tensor no_class(dtype::float32, {48, 6, 8});
  const tensor other_rows(dtype::int64, {48, 5});
  const tensor too_high({48, 6}, std::vector<std::int32_t>(48 * 6, 8));
  refuses({.labels = &too_few}, "the labels have the shape [47, 6], but the samples holds 48 samples");
  refuses({.labels = &no_class}, "must be one-hot");
  refuses({.labels = &other_rows}, "a label is the index of a class");
  refuses({.labels = &too_high}, "the label 8 is not one of the classes 0 to 7");
  refuses({.batch_size = 0}, "must be at least 1");
  refuses({.learning_rate = NAN}, "the learning rate must be");
  refuses({.layers = [](const node&) { return false; }}, "no convolution or fully-connected layer to train");
  task.data = small_task::draw(1);
  refuses({}, "one sample is too few");
}

}  // namespace requant::test::train_tests
