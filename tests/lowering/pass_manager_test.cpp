#include <doctest/doctest.h>

#include <sstream>
#include <string>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/pass_manager.hpp>

#include "support/networks.hpp"

namespace requant::lowering_tests {
namespace {

using doctest::Contains;
using test::network;
using test::operators_of;

/// Neg(Neg(x)) is x.
bool cancel_negations(node& outer, graph_editor& edit) {
  if (!outer.is<ops::neg>()) return false;
  const node* inner = edit.producer<ops::neg>(outer.inputs[0]);
  if (inner == nullptr) return false;
  return edit.bypass(outer, inner->inputs[0]);
}

pass renaming(const std::string& from, const std::string& to, int level = 0) {
  return pattern_pass(from + "-to-" + to, level, [=](node& root, graph_editor&) {
    if (root.op != from) return false;
    root.op = to;
    return true;
  });
}

/// The operators in turn, on four floats.
graph chain_of(const std::vector<std::string>& ops) {
  network net;
  value_id last = net.input({4});
  for (const std::string& op : ops) {
    last = net.add(op, {last});
  }
  return net.ending_in({last});
}

TEST_CASE("a user's pattern runs, is verified and prints its difference") {
  graph model = chain_of({"Neg", "Neg", "Exp"});
  sample_list samples = network().samples(2, {4});
  std::ostringstream log;

  const std::vector<pass> passes{pattern_pass("cancel-negations", 1, cancel_negations)};
  const auto applied = run_passes(model, passes, {.changes = &log, .verify = &samples});

  CHECK(operators_of(model) == "Exp");
  REQUIRE(applied.size() == 1);
  CHECK(applied[0].name == "cancel-negations");
  CHECK(applied[0].largest_change == 0.0);
  CHECK(log.str() ==
        "cancel-negations\n"
        "- Neg_1: float32[4] = Neg(x0)\n"
        "- Neg_2: float32[4] = Neg(Neg_1)\n"
        "- Exp_3: float32[4] = Exp(Neg_2)\n"
        "+ Exp_3: float32[4] = Exp(x0)\n");
}

TEST_CASE("passes above the optimisation level are left out") {
  graph model = chain_of({"Sin", "Exp"});
  run_passes(model, {renaming("Sin", "Cos", 1), renaming("Exp", "Abs", 2)}, {.opt_level = 1});
  CHECK(operators_of(model) == "Cos Exp");
  CHECK_THROWS_WITH(run_passes(model, {}, {.opt_level = 4}), Contains("from 0 to 3"));
}

TEST_CASE("passes repeat until nothing changes, but for those that run once") {
  std::vector passes{renaming("Cos", "Abs"), renaming("Sin", "Cos")};
  graph model = chain_of({"Sin"});
  CHECK(run_passes(model, passes).size() == 2);
  CHECK(operators_of(model) == "Abs");

  passes[0].repeats = false;
  model = chain_of({"Sin"});
  run_passes(model, passes);
  CHECK(operators_of(model) == "Cos");
}

TEST_CASE("passes that undo each other are named, and the model stays as it was") {
  graph model = chain_of({"Sin"});
  CHECK_THROWS_WITH(run_passes(model, {renaming("Cos", "Sin"), renaming("Sin", "Cos")}, {.most_rounds = 5}),
                    "the passes [Cos-to-Sin, Sin-to-Cos] still change the graph in round 5");
  CHECK(operators_of(model) == "Sin");
}

TEST_CASE("a pass that breaks the graph is named") {
  graph model = chain_of({"Sin", "Exp"});
  CHECK_THROWS_WITH(run_passes(model, {renaming("Sin", "Add")}),
                    "pass 'Sin-to-Add': it breaks node 'Sin_1' (Add): input 1 is missing");

  const auto drop_first = [](graph& edited, const registry&) {
    edited.nodes.pop_front();
    return true;
  };
  CHECK_THROWS_WITH(run_passes(model, {{"drop", 0, drop_first}}), Contains("pass 'drop': node 'Exp_2' (Exp) reads"));
}

TEST_CASE("dead code goes and shapes are inferred after a pass") {
  const auto add_nodes = [](graph& edited, const registry&) {
    edited.add_node("dead", "Cos", {edited.inputs[0]});
    edited.outputs[0] = edited.add_node("twice", "Concat", {edited.outputs[0], edited.outputs[0]});
    return true;
  };
  graph model = chain_of({"Sin"});
  run_passes(model, {{.name = "grow", .apply = add_nodes, .repeats = false}});
  CHECK(operators_of(model) == "Sin Concat");
  CHECK(model.values[model.outputs[0]].extents == shape{8});
}

TEST_CASE("verifying names the first pass that changes the result, unless it says that it may") {
  sample_list samples({{tensor({4}, std::vector{0.0F, 0.0F, 0.0F, 0.0F})}});
  std::vector passes{pattern_pass("cancel", 0, cancel_negations), renaming("Sin", "Cos"), renaming("Abs", "Floor")};
  graph model = chain_of({"Neg", "Neg", "Sin", "Abs"});
  CHECK_THROWS_WITH(run_passes(model, passes, {.verify = &samples}),
                    "pass 'Sin-to-Cos': it changes the result: output 'Abs_4' moves by 1 on sample 0 of the samples");

  passes[1].keeps_result = false;
  CHECK(run_passes(model, passes, {.verify = &samples})[1].largest_change == 1.0);
}

TEST_CASE("verifying allows a float graph its rounding, and an integer graph nothing") {
  const pass nudge = pattern_pass("nudge", 0, [](node& root, graph_editor& edit) {
    if (root.op == "Mul" && edit.scalar(root.inputs[1]) == 1.0F) {
      edit.set_input(root, 1, edit.add_constant("nudged", detail::scalar_tensor(1.000001F)));
      return true;
    }
    auto& codes = edit[root.outputs[0]].quantized;
    return root.op == "Identity" && std::exchange(codes->maps[0].scale, 1.000001F) == 1;
  });
  network net;
  sample_list samples = net.samples(2, {4}, 1, 100);
  const value_id x = net.input({4});
  graph reals = net.ending_in({net.add("Mul", {x, net.number(1)})});
  CHECK(run_passes(reals, {nudge}, {.verify = &samples})[0].largest_change > 0.0);

  const value_id codes = net.add("Quantize", {x});
  const value_id relabelled = net.add("Identity", {codes});
  net.model.values[codes].quantized = net.model.values[relabelled].quantized = {{affine{}}, qint<8>::codes};
  graph integers = net.ending_in({net.add("Dequantize", {relabelled})});
  CHECK_THROWS_WITH(run_passes(integers, {nudge}, {.verify = &samples}), Contains("it changes the result"));
}

TEST_CASE("optimize is a pass too") {
  graph model = chain_of({"Identity", "Sin"});
  CHECK(run_passes(model, {optimizing_pass()}).size() == 1);
  CHECK(operators_of(model) == "Sin");
  CHECK(run_passes(model, {optimizing_pass()}).empty());
}

}  // namespace
}  // namespace requant::lowering_tests
