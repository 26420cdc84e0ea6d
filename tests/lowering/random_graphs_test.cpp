#include <set>

#include <requant/compass/zhouyi/target.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/onnx.hpp>

#include "lowering/rows.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::lowering_tests {
namespace {

/// A chain of random layers on an image, with shortcuts, that ends in a classifier. Every layer's result is also an
/// output now and then, so that no later layer can hide a difference.
class random_graph {
 public:
  random_graph(std::uint64_t seed, bool holds_codes, arithmetic_kind arithmetic) : random_(seed) {
    net_.model.arithmetic = arithmetic;
    const shape image{pick(0, 1) == 0 ? 1 : dynamic_extent, pick(5, 9), pick(5, 9), pick(1, 4)};
    x_ = holds_codes ? net_.codes(image) : net_.input(image);
    for (int layer = 0; layer < 6; ++layer) {
      add_layer(extents());
      if (pick(0, 2) == 0) outputs_.push_back(x_);
    }
    const shape last = extents();
    outputs_.push_back(net_.layer("Linear", net_.keep("Flatten", {x_}), {pick(1, 5), last[1] * last[2] * last[3]}));
  }

  graph model() { return net_.ending_in(outputs_); }

 private:
  std::int64_t pick(std::int64_t low, std::int64_t high) { return random_.integer(low, high); }

  shape extents() {
    graph so_far = net_.giving(x_);
    detail::tidy(so_far, builtin_operators());
    return *so_far.values[so_far.outputs[0]].extents;
  }

  /// A window that fits `x`, with less padding than it spans.
  attribute_map window(const shape& x, const shape& kernel) {
    return {{"strides", shape{pick(1, 2), pick(1, x[2] > 3 ? 3 : 1)}},
            {"pads",
             shape{pick(0, kernel[0] - 1), pick(0, kernel[1] - 1), pick(0, kernel[0] - 1), pick(0, kernel[1] - 1)}}};
  }

  value_id pool(const std::string& op, const shape& x, const shape& kernel) {
    attribute_map attributes = window(x, kernel);
    attributes["kernel_shape"] = kernel;
    attributes["ceil_mode"] = pick(0, 3) / 3;
    if (op == "AveragePool") attributes["count_include_pad"] = pick(0, 1);
    return net_.keep(op, {x_}, attributes);
  }

  /// `op` along the rows, as one axis.
  value_id along_one_axis(const shape& x) {
    const value_id line = net_.keep("Reshape", {x_, net_.integers({-1, x[1] * x[2], x[3]})});
    const attribute_map same{{"auto_pad", "SAME_UPPER"}};
    const value_id filtered = net_.layer("Conv", line, {x[3], 3, x[3]}, same);
    const value_id pooled =
        net_.keep("AveragePool", {filtered}, {{"auto_pad", "SAME_UPPER"}, {"kernel_shape", shape{2}}});
    return net_.keep("Reshape", {pooled, net_.integers({-1, x[1], x[2], x[3]})});
  }

  value_id move_data(const shape& x) {
    const std::int64_t axis = pick(1, 3);
    shape amounts(8);
    switch (pick(0, 5)) {
      case 0: return net_.slice(x_, axis, pick(0, x[axis] - 1) / 2, x[axis], pick(1, 2));
      case 1: return net_.keep("Tile", {x_, net_.integers({1, 1, pick(1, 2), pick(1, 2)})});
      case 2: return net_.keep("Transpose", {x_}, {{"perm", pick(0, 1) == 0 ? shape{0, 2, 1, 3} : shape{0, 3, 1, 2}}});
      case 3: {
        const std::vector parts =
            net_.split(net_.keep("Concat", {x_, x_}, {{"axis", axis}}), axis, {1, 2 * x[axis] - 1});
        return net_.keep("Concat", {parts[1], parts[0]}, {{"axis", axis}});
      }
      case 4: amounts[axis] = x[axis] > 1 ? -1 : 0; break;
      default: amounts[axis] = amounts[4 + axis] = pick(1, 2);
    }
    return net_.keep("Pad", {x_, net_.integers(amounts)});
  }

  void add_layer(const shape& x) {
    const shape kernel{pick(1, std::min<std::int64_t>(x[1], 3)), pick(1, std::min<std::int64_t>(x[2], 3))};
    const bool is_small = x[1] * x[2] < 100;
    const bool has_bias = pick(0, 1) == 0;
    attribute_map attributes = window(x, kernel);
    switch (pick(is_small ? 0 : 3, 13)) {
      case 0:
        attributes.erase("pads");
        x_ = net_.layer("ConvTranspose", x_, {pick(1, 4), kernel[0], kernel[1], x[3]}, attributes, has_bias);
        break;
      case 1: x_ = net_.resize(x_, static_cast<float>(pick(1, 2))); break;
      case 2: x_ = net_.resize(x_, 2, {{"mode", "linear"}, {"coordinate_transformation_mode", "asymmetric"}}); break;
      case 3: attributes["min"] = pick(0, 1) == 0 ? 0 : -0.5F; [[fallthrough]];
      case 4: x_ = net_.layer("Conv", x_, {pick(1, 5), kernel[0], kernel[1], x[3]}, attributes, has_bias); break;
      case 5:
        attributes["group"] = x[3];
        x_ = net_.layer("Conv", x_, {x[3], kernel[0], kernel[1], 1}, attributes, has_bias);
        break;
      case 6: x_ = pool("MaxPool", x, kernel); break;
      case 7: x_ = pool("AveragePool", x, kernel); break;
      case 8: x_ = net_.function(pick(0, 1) == 0 ? "Mish" : "Tanh", x_); break;
      case 9: {
        const attribute_map dilated{{"auto_pad", "SAME_LOWER"}, {"dilations", shape{2, 1}}};
        x_ = net_.compute(has_bias ? "Add" : "Mul", {x_, net_.layer("Conv", x_, {x[3], 2, 3, x[3]}, dilated)});
        break;
      }
      case 10: x_ = along_one_axis(x); break;
      case 11: x_ = net_.model.values[x_].quantized ? net_.compute("Requantize", {x_}) : net_.add("Relu", {x_}); break;
      default: x_ = move_data(x);
    }
  }

  random_source random_;
  coded_network net_;
  value_id x_ = no_value;
  std::vector<value_id> outputs_;
};

/// Lowers random graphs, and checks the whole pipeline's result, read back from `.rq`. Gives the passes that fired.
std::set<std::string> check_random_graphs(const lowering_target& target, bool holds_codes) {
  std::set<std::string> fired;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const graph model = random_graph(seed, holds_codes, target.arithmetic).model();
    const lower_result result = lower(model, target, {.opt_level = seed % 3 == 0 ? static_cast<int>(seed % 4) : 3});
    for (const applied_pass& applied : result.passes) {
      fired.insert(applied.name);
    }
    sample_list samples = samples_for(model);
    CHECK(detail::compare_results(model, from_rq(to_rq(result.model)), samples, {}, builtin_operators()).breach == "");
  }
  return fired;
}

void check_fired(const std::set<std::string>& fired, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    CHECK_MESSAGE(fired.contains(name), name);
  }
}

TEST_CASE("random graphs keep their results on ethos-u") {
  // The bilinear pool is allowed one code, but rounds as Resize does. The passes that are left out give new bits.
  lowering_target target = ethos_u_target();
  std::erase_if(target.passes, [](const pass& listed) {
    return listed.name == "fix-batch" || (!listed.keeps_result && listed.name != "bilinear-resize-to-pool");
  });
  check_fired(check_random_graphs(target, true),
              {"table-to-identity", "requantize-to-identity", "nearest-resize-to-pool", "bilinear-resize-to-pool",
               "add-identity-after-move", "linear-to-conv"});
  check_random_graphs(target, false);
}

/// Without the passes that may change a result.
lowering_target keeping_results(lowering_target target) {
  std::erase_if(target.passes, [](const pass& listed) { return !listed.keeps_result; });
  return target;
}

TEST_CASE("random graphs keep their results on circle") {
  check_random_graphs(keeping_results(circle_target()), true);
  check_random_graphs(circle_target(), false);
}

TEST_CASE("random graphs keep their results on cadence") {
  for (const bool holds_codes : {true, false}) {
    check_fired(check_random_graphs(keeping_results(cadence_target()), holds_codes),
                {"add-zero-bias", "conv-to-target-form", "conv-to-im2row", "transposed-conv-to-im2row",
                 "tile-to-concats", "move-to-outermost-axis", "average-pool-to-image", "transpose-to-swap"});
  }
}

TEST_CASE("what each target makes of random graphs can be written as ONNX") {
  for (const lowering_target& target : device_targets()) {
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
      INFO(target.name, " ", seed);
      const bool holds_codes = seed % 4 != 0;
      graph model = random_graph(seed, holds_codes, target.arithmetic).model();
      model.values[model.inputs[0]].extents->front() = 1;
      const graph lowered = lower(model, target).model;
      const temporary_folder folder;
      write_onnx(lowered, folder / "m.onnx");
      sample_list samples = samples_for(lowered);
      const graph written = read_onnx(folder / "m.onnx");
      const auto db_against = [&](const graph& other) {
        return pooled_db(other, written, samples, written.outputs.size() - 1);
      };
      // Half the means of two codes are ties. The file rounds them as the target does only where it spells that out.
      graph with_other_ties = target.name == "akida" ? lowered : model;  // Akida's passes give values new scales
      with_other_ties.arithmetic = arithmetic_kind::onnx;
      CHECK(std::max(db_against(lowered), db_against(with_other_ties)) > (holds_codes ? 20 : 100));
    }
  }
}

TEST_CASE("random graphs keep their results on zhouyi, however they are tiled") {
  const auto check_tiled = [](const tiling_options& tiling, bool holds_codes) {
    lowering_target target = zhouyi_target({.tiling = tiling});
    std::erase_if(target.passes, [](const pass& listed) { return listed.name == "use-compass-layers"; });  // new bits
    check_fired(check_random_graphs(target, holds_codes), {"tile-feature-maps"});
  };
  check_tiled({.rows = 2, .columns = 3, .most_overlap = 2}, true);
  check_tiled({.sram_bytes = 400}, true);
  check_tiled({.rows = 3}, false);
}

}  // namespace
}  // namespace requant::test::lowering_tests
