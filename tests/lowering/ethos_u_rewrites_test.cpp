// The layers that Vela lacks are rewritten, and the file that is written still computes them.
#include <requant/for_target.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/quantize.hpp>

#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

graph file_of(const graph& lowered) { return from_tflite(to_tflite(lowered)); }

/// How well the file for an Ethos-U55 follows the float model.
double file_db(const graph& model, data_source& samples, const std::string& scheme = "w8a16") {
  return pooled_db(model, file_of(quantize(model, samples, for_target("ethos-u55", {.scheme = scheme})).model),
                   samples);
}

/// The same for a network of one input, on seeded noise.
double file_db(network& net, value_id y, const std::string& scheme = "w8a16") {
  sample_list samples = net.samples(4, net.model.values[net.model.inputs[0]].extents.value(), -3, 3);
  return file_db(net.ending_in({y}), samples, scheme);
}

/// The largest difference, in codes, between a model of codes and the file that it is lowered to.
double change_by_lowering(graph model) {
  model.arithmetic = arithmetic_kind::ethos_u;
  const lower_result result = lower(model, ethos_u_target());
  require_accepted(ethos_u_target(), result.refused);
  graph file = file_of(result.model);
  strip_conversions(file);
  return largest_change(model, file);
}

/// A Table with these entries, and no function behind them.
graph table_of(const tensor& entries, const quantization& codes) {
  coded_network net;
  const value_id x = net.codes({16, 256}, codes);
  return net.giving(net.keep("Table", {x}, {{"entries", detail::share(entries)}}));
}

TEST_CASE("ethos-u: any table of int8 is written with every bit") {
  random_source random(3);
  for (int round = 0; round < 24; ++round) {
    CAPTURE(round);
    const std::int64_t roughness = std::int64_t{1} << (round % 9);
    shape entries{random.integer(-128, 127)};
    while (entries.size() < 256) {
      entries.push_back(qint<8>::codes.clamp(entries.back() + random.integer(round % 2 - roughness, roughness)));
    }
    const quantization codes = bytes_of(0.03F, static_cast<int>(random.integer(-128, 127)));
    CHECK(change_by_lowering(table_of(detail::converted(detail::vector_tensor(entries), dtype::int8), codes)) == 0);
  }
  CHECK(change_by_lowering(table_of(tensor(dtype::int8, {256}), bytes_of(1))) == 0);
}

TEST_CASE("ethos-u: a table of int16 is followed within a part in 3,000 of its codes") {
  for (const double turns : {0.25, 1.0, 5.0}) {
    std::vector<double> entries;
    for (int code = INT16_MIN; code <= INT16_MAX; ++code) {
      entries.push_back(32000 * std::sin(turns * code / 10000));
    }
    const tensor words = detail::converted(detail::vector_tensor(entries), dtype::int16);
    CHECK(change_by_lowering(table_of(words, codes_of<qint<16>>(1e-3F))) <= 21);
  }
}

TEST_CASE("ethos-u: functions of 16 bits keep more than 8 bits could") {
  for (const std::string op : {"Gelu", "HardSwish", "Swish", "Mish", "Elu", "Exp", "Abs", "Softplus", "Sin"}) {
    INFO(op);
    network net;
    CHECK(file_db(net, net.add(op, {net.input({4, 64})})) > 50);
  }
}

TEST_CASE("ethos-u: a normalisation holds for rows of any size beside large ones") {
  for (const std::string op : {"LayerNormalization", "RMSNormalization"}) {
    for (const float share : {1.0F, 0.1F, 0.01F}) {
      for (const float spike : {1.0F, 30.0F}) {
        INFO(op, " ", share, " ", spike);
        network net;
        const graph model =
            net.ending_in({net.add(op, {net.input({2, 384}), net.weights({384}, 0.5, 2), net.weights({384})})});
        tensor x = net.noise({2, 384});
        x.values<float>()[0] = spike;
        std::ranges::for_each(x.values<float>().subspan(384), [&](float& number) { number *= share * spike; });
        sample_list samples({{x}, {net.noise({2, 384})}});
        CHECK(file_db(model, samples) > 40);  // the smallest rows have only some dozens of codes
      }
    }
  }
}

TEST_CASE("ethos-u: a normalisation keeps its epsilon, its groups and a constant row") {
  network net;
  const value_id x = net.input({2, 6, 5, 8});
  const auto normalised = [&](const char* op, const attribute_map& attributes, const std::string& scheme = "w8a16") {
    return file_db(net, net.add(op, {x, net.weights({8}, 0.5, 2), net.weights({8})}, attributes), scheme);
  };
  CHECK(normalised("LayerNormalization", {{"epsilon", 5.0F}}) > 55);
  CHECK(normalised("LayerNormalization", {{"epsilon", 0.0F}, {"axis", whole(-2)}}) > 55);
  CHECK(normalised("LayerNormalization", {}, "w8a8") > 35);
  CHECK(normalised("GroupNormalization", {{"num_groups", whole(2)}}) > 55);
  CHECK(normalised("GroupNormalization", {{"num_groups", whole(8)}}) > 55);

  network flat;
  const graph model =
      flat.ending_in({flat.add("LayerNormalization", {flat.input({1, 4}), flat.weights({4}), flat.weights({4})})});
  sample_list samples({{floats({1, 4}, {2, 2, 2, 2})}, {floats({1, 4}, {-3, 0, 1, 2})}});
  CHECK(file_db(model, samples) > 55);
}

TEST_CASE("ethos-u: a product of two activations of 16 bits, LogSoftmax and PRelu are spelt out") {
  network net;
  const value_id x = net.input({3, 40, 32});
  const value_id first = net.add("Slice", {x, net.integers({0}), net.integers({1})});
  const value_id columns = net.add("Transpose", {first}, {{"perm", shape{0, 2, 1}}});
  CHECK(file_db(net, net.add("MatMul", {x, columns})) > 55);
  CHECK(file_db(net, net.add("MatMul", {first, x}, {{"transpose_b", whole(1)}})) > 55);
  CHECK(file_db(net, net.add("LogSoftmax", {x})) > 50);
  CHECK(file_db(net, net.add("LogSoftmax", {x}, {{"axis", whole(1)}})) > 50);
  CHECK(file_db(net, net.add("PRelu", {x, net.weights({32})})) > 45);
}

TEST_CASE("ethos-u: a mask hides its scores, whether it is constant or an input") {
  const float hidden = -std::numeric_limits<float>::infinity();
  const tensor mask = floats({2, 1, 4}, {0, hidden, 0, 0, hidden, hidden, 0, 0});
  network net;
  const value_id x = net.input({2, 8, 4});
  CHECK(file_db(net, net.add("Softmax", {net.add("Add", {x, net.constant(mask)})})) > 55);

  const graph model = net.ending_in({net.add("Softmax", {net.add("Add", {x, net.input({2, 1, 4})})})});
  sample_list samples({{net.noise({2, 8, 4}), mask}, {net.noise({2, 8, 4}), tensor(dtype::float32, {2, 1, 4})}});
  CHECK(file_db(model, samples) > 55);
}

TEST_CASE("ethos-u: large pools and long means are split") {
  network net;
  const value_id x = net.input({1, 300, 19, 2});
  const attribute_map padded{{"kernel_shape", shape{9, 11}}, {"pads", shape{4, 2, 4, 5}}, {"strides", shape{2, 5}}};
  const attribute_map high{{"kernel_shape", shape{260, 3}}, {"strides", shape{4, 2}}};
  CHECK(file_db(net, net.add("AveragePool", {x}, padded)) > 55);
  CHECK(file_db(net, net.add("AveragePool", {x}, high)) > 50);
  CHECK(file_db(net, net.add("MaxPool", {x}, padded)) > 70);
  CHECK(file_db(net, net.add("MaxPool", {x}, high)) > 70);

  network line;
  const value_id raised = line.add("Abs", {line.input({2, 8209, 3})});
  CHECK(file_db(line, line.add("ReduceMean", {raised, line.integers({1})})) > 70);
}

TEST_CASE("ethos-u: long strides, picks and positions keep every bit") {
  coded_network net;
  const value_id x = net.codes({1, 11, 13, 4});
  const attribute_map strided{{"strides", shape{4, 5}}, {"auto_pad", "SAME_UPPER"}};
  attribute_map depthwise = strided;
  depthwise["group"] = whole(4);
  for (const value_id y :
       {net.layer("Conv", x, {3, 5, 5, 4}, strided), net.layer("Conv", x, {4, 3, 3, 1}, depthwise),
        net.layer("ConvTranspose", x, {3, 2, 5, 4}, {{"strides", shape{3, 4}}, {"pads", shape{0, 2, 0, 1}}}),
        net.resize(x, 3), net.slice(x, 3, -1, -99, -2), net.slice(x, 3, 1, 4, 2),
        net.keep("Gather", {x, net.integers({3, -1, 0, 1})}, {{"axis", whole(2)}})}) {
    CAPTURE(y);
    CHECK(change_by_lowering(net.giving(y)) == 0);
  }
  for (const char* op : {"ArgMax", "ArgMin"}) {
    for (const quantization& codes : {bytes_of(0.02F, -9), codes_of<qint<16>>(1e-3F)}) {
      coded_network scores;
      graph model = scores.giving(scores.add(op, {scores.codes({2, 100, 3, 5}, codes)}, {{"axis", whole(1)}}));
      const lower_result result = lower(model, ethos_u_target());
      CHECK(result.refused.empty());
      CHECK(largest_change(model, result.model) == 0);
    }
  }
}

TEST_CASE("ethos-u: a transformer block is accepted whole, and its file gives the bits that were measured") {
  network net;
  const auto linear = [&](value_id x, std::int64_t before, std::int64_t after) {
    return net.add("Linear", {x, net.weights({after, before}, -0.3, 0.3), net.weights({after})});
  };
  const auto normalised = [&](value_id x) { return net.add("LayerNormalization", {x, net.weights({16}, 0.5, 1.5)}); };
  const value_id x = linear(net.input({1, 12, 8}), 8, 16);
  const value_id rows = normalised(x);
  const value_id queries = linear(rows, 16, 16);
  const value_id scores =
      net.add("MatMul", {queries, linear(rows, 16, 16)}, {{"transpose_b", whole(1)}, {"alpha", 0.25F}});
  const value_id mixed = net.add("Add", {x, net.add("MatMul", {net.add("Softmax", {scores}), rows})});
  const value_id hidden = net.add("Gelu", {linear(normalised(mixed), 16, 32)});
  const graph model = net.ending_in({net.add("Add", {mixed, linear(hidden, 32, 16)})});
  sample_list samples = net.samples(16, {1, 12, 8});
  for (const std::string target : {"ethos-u55", "ethos-u85"}) {
    for (const auto& [scheme, least_db] : {std::pair{"", 30}, std::pair{"w8a16", 40}}) {
      INFO(target, " ", scheme);
      const graph lowered = quantize(model, samples, for_target(target, {.scheme = scheme})).model;
      CHECK(pooled_db(model, lowered, samples) > least_db);
      CHECK(pooled_db(lowered, file_of(lowered), samples) > 120);
    }
  }
}

}  // namespace
}  // namespace requant::test::lowering_tests
