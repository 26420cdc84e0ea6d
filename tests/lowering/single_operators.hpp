// Seeded models of one operator, on both sides of each of Vela's limits.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/for_target.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::lowering_tests {

/// The kinds take turns, so that a run of seeds has as many of each. No expression draws twice, unless it is a list in
/// braces, since compilers differ in the order of a call's arguments.
class single_operator {
 public:
  explicit single_operator(std::uint64_t seed) : random_(seed) {
    using self = single_operator;
    constexpr std::array kinds{&self::conv,       &self::depthwise,    &self::transposed, &self::linear,   &self::pool,
                               &self::large_pool, &self::reduction,    &self::product,    &self::resize,   &self::slice,
                               &self::transpose,  &self::softmax,      &self::position,   &self::function, &self::pair,
                               &self::movement,   &self::normalisation};
    scheme = one_of({"w8a8", "w8a16"});
    model = net_.ending_in({(this->*kinds[seed % kinds.size()])()});
    op = model.nodes.back().op;
  }

  graph model;
  std::string op;
  std::string scheme;

  sample_list samples() {
    std::vector<std::vector<tensor>> all(2);
    for (std::vector<tensor>& sample : all) {
      for (const value_id id : model.inputs) {
        sample.push_back(net_.noise(model.values[id].extents.value(), lowest_, 3));
      }
    }
    return sample_list(std::move(all));
  }

 private:
  std::int64_t pick(std::int64_t low, std::int64_t high) { return random_.integer(low, high); }
  bool flip() { return pick(0, 1) == 1; }
  std::int64_t around(std::int64_t limit) { return limit + pick(-1, 2); }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[pick(0, std::ssize(choices) - 1)];
  }

  shape small(std::int64_t least_rank = 1, std::int64_t most_rank = 5) {
    shape extents(static_cast<std::size_t>(pick(least_rank, most_rank)));
    std::ranges::generate(extents, [&] { return pick(1, 5); });
    return extents;
  }

  std::int64_t axis_of(const shape& extents) { return pick(0, std::ssize(extents) - 1); }
  std::int64_t batch() { return one_of({1, 1, 1, 2}); }

  /// Gives an image that the window fits, at times with room for one window only. For a U85, Vela takes minutes over a
  /// large window with a long stride, so those do not go together.
  value_id slide(attribute_map& attributes, const shape& kernel, const shape& dilations, std::int64_t channels) {
    const std::int64_t longest = kernel[0] * kernel[1] > 100 ? 3 : 5;
    const shape strides{pick(1, longest), pick(1, longest)};
    shape image{batch(), 0, 0, channels};
    for (const std::size_t axis : {0U, 1U}) {
      image[axis + 1] = (kernel[axis] - 1) * dilations[axis] + 1 + one_of({0, 1, 4, 7});
    }
    attributes.insert({{"strides", strides}, {"dilations", dilations}});
    if (flip()) {
      attributes["auto_pad"] = std::string("SAME_UPPER");
    } else if (flip()) {
      attributes["pads"] =
          shape{pick(0, 1) % kernel[0], pick(0, 1) % kernel[1], pick(0, 1) % kernel[0], pick(0, 1) % kernel[1]};
    }
    return net_.input(image);
  }

  value_id convolution(std::int64_t groups, std::int64_t in_group) {
    const shape filter{groups * pick(1, 2), pick(1, 4), pick(1, 4), in_group};
    attribute_map attributes{{"group", groups}};
    const value_id x =
        slide(attributes, {filter[1], filter[2]}, {one_of({1, 1, 2, 3}), one_of({1, 1, 1, 4})}, groups * in_group);
    return net_.add("Conv", {x, net_.weights(filter)}, attributes);
  }

  value_id conv() { return convolution(one_of({1, 1, 2}), 3); }
  value_id depthwise() { return convolution(pick(2, 4), 1); }

  value_id transposed() {
    const shape image{batch(), one_of({1, 3}), one_of({1, 4}), 2};
    const shape filter{3, one_of({1, 2, 3}), one_of({1, 2, 4}), 2};
    attribute_map attributes{{"strides", shape{one_of({1, 2, 2, 3}), one_of({1, 2, 2, 3})}}};
    if (flip()) attributes["auto_pad"] = std::string("SAME_UPPER");
    return net_.add("ConvTranspose", {net_.input(image), net_.weights(filter)}, attributes);
  }

  /// Weights that are all alike have the code 127, so 65,536 of them add up to the limit. A large bias has 40 bits or
  /// so.
  value_id linear() {
    const bool is_deep = flip();
    shape x = is_deep ? shape{batch(), 1} : small(2, 4);
    x.back() = is_deep ? around(65536) : 8;
    const double bias = is_deep ? 1 : std::ldexp(1, static_cast<int>(pick(0, 1)) * 20) * random_.real(0.3, 3);
    return net_.add(
        "Linear", {net_.input(x), net_.weights({2, x.back()}, is_deep ? 1 : -1, 1), net_.weights({2}, bias / 2, bias)});
  }

  value_id pool_of(const shape& kernel) {
    attribute_map attributes{{"kernel_shape", kernel}};
    const value_id x = slide(attributes, kernel, {1, 1}, 2);
    if (flip()) return net_.add("MaxPool", {x}, attributes);
    attributes["count_include_pad"] = pick(0, 3) / 3;
    return net_.add("AveragePool", {x}, attributes);
  }

  value_id pool() { return pool_of({one_of({1, 2, 3, 8, 9}), one_of({1, 2, 3, 8, 9})}); }
  value_id large_pool() { return pool_of({one_of({2, 255, 256, 257}), one_of({1, 3, 3, 256, 258})}); }

  value_id reduction() {
    const std::string name = one_of({"ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"});
    if (pick(0, 3) == 0) return net_.add(name, {net_.input({1, around(256), 256, 1}), net_.integers({1, 2})});
    shape x = small(1, 4);
    const std::int64_t axis = axis_of(x);
    x[axis] = flip() ? around(4096) : pick(2, 9);
    return net_.add(name, {net_.input(x), net_.integers({axis})});
  }

  value_id product() {
    shape a = small(2, 4);
    shape b = a;
    if (a.size() > 2 && flip()) b.front() = 1;
    b.back() = pick(1, 5);
    b.end()[-2] = a.back();
    if (pick(0, 7) == 0) {
      a = {1, around(65536)};
      b = {a.back(), 2};
    }
    return net_.add("MatMul", {net_.input(a), net_.input(b)});
  }

  value_id resize() {
    const shape x{batch(), one_of({1, 2, 3, 4}), one_of({1, 2, 5}), 2};
    const std::string coordinates = one_of({"asymmetric", "half_pixel", "align_corners"});
    const std::int64_t less = coordinates == "align_corners" ? 1 : 0;
    const std::int64_t down = one_of({1, 2, 2, 3, 4, 8, 16});
    const std::int64_t across = pick(0, 2) == 0 ? one_of({1, 2, 4}) : down;
    const shape y{x[0], (x[1] - less) * down + less, (x[2] - less) * across + less, 2};
    return net_.add("Resize", {net_.input(x), no_value, no_value, net_.integers(y)},
                    {{"mode", one_of({"nearest", "linear"})},
                     {"coordinate_transformation_mode", coordinates},
                     {"nearest_mode", coordinates == "asymmetric" ? "floor" : "round_prefer_ceil"}});
  }

  value_id slice() {
    shape x = small();
    const std::int64_t axis = axis_of(x);
    const std::int64_t step = one_of({1, 2, 2, 3, -1, -2});
    x[axis] += 4;
    return net_.add("Slice", {net_.input(x), net_.integers({step > 0 ? 1 : -2}), net_.integers({step > 0 ? 99 : -99}),
                              net_.integers({axis}), net_.integers({step})});
  }

  value_id transpose() {
    shape x = small(2);
    if (flip())
      x = one_of<shape>(
          {{around(65536), 2}, {1, 2, around(65536), 2}, {2, 2, around(256), 256}, {2, 1, around(256), 256}});
    shape order = detail::first_axes(x.size());
    for (std::size_t i = order.size() - 1; i > 0; --i) {
      std::swap(order[i], order[pick(0, static_cast<std::int64_t>(i) - (i == 1 ? 1 : 0))]);
    }
    return net_.add("Transpose", {net_.input(x)}, {{"perm", order}});
  }

  value_id softmax() {
    const bool is_large = pick(0, 3) == 0;
    const shape x = is_large ? shape{around(256), 256, 2} : small(1, 4);
    const std::int64_t axis = is_large ? -1 : axis_of(x);
    return net_.add(one_of({"Softmax", "Softmax", "LogSoftmax"}), {net_.input(x)}, {{"axis", axis}});
  }

  value_id position() {
    shape x = small(1, 4);
    const std::int64_t axis = flip() ? std::ssize(x) - 1 : axis_of(x);
    x[axis] = flip() ? around(127) : pick(2, 9);
    const value_id scores = net_.input(x);
    const attribute_map attributes{{"axis", axis}, {"keepdims", pick(0, 1)}};
    return net_.add(one_of({"ArgMax", "ArgMax", "ArgMin"}), {scores}, attributes);
  }

  value_id function() {
    const std::string name = one_of({"Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Gelu", "Elu", "Exp",
                                     "Abs", "Neg", "Relu", "Sin", "Floor", "Mish", "Sqrt", "Log"});
    if (name == "Sqrt" || name == "Log") lowest_ = 0.1;
    return net_.add(name, {net_.input(small())});
  }

  value_id pair() {
    const std::string name = one_of({"Add", "Sub", "Mul", "Max", "Min", "PRelu"});
    shape a = small();
    shape b = a;
    b[axis_of(b)] = 1;
    if (name != "PRelu" && flip()) a[axis_of(a)] = 1;
    return net_.add(name, {net_.input(a), flip() ? net_.input(b) : net_.weights(b)});
  }

  value_id movement() {
    shape extents = small(1, 4);
    const std::int64_t axis = axis_of(extents);
    extents[axis] += 2;
    const value_id x = net_.input(extents);
    shape amounts(2 * extents.size());
    amounts[axis] = pick(1, 2);
    shape repeats(extents.size(), 1);
    repeats[axis] = pick(2, 3);
    switch (pick(0, 3)) {
      case 0: return net_.add("Gather", {x, net_.integers({2, 0, 1})}, {{"axis", axis}});
      case 1: return net_.add("Pad", {x, net_.integers(amounts)}, {{"mode", one_of({"constant", "reflect", "edge"})}});
      case 2: return net_.add("Tile", {x, net_.integers(repeats)});
      default: return net_.add("Concat", {x, net_.input(extents)}, {{"axis", axis}});
    }
  }

  value_id normalisation() {
    const std::string name = one_of({"LayerNormalization", "RMSNormalization", "GroupNormalization"});
    shape x = small(3, 4);
    x.back() = 4 * pick(2, 40);
    const attribute_map attributes =
        name == "GroupNormalization" ? attribute_map{{"num_groups", one_of<std::int64_t>({1, 2})}} : attribute_map{};
    return net_.add(name, {net_.input(x), net_.weights({x.back()}, 0.5, 2), net_.weights({x.back()})}, attributes);
  }

  random_source random_;
  network net_;
  double lowest_ = -2;
};

/// One way to take a case to one NPU.
struct placement {
  std::string label;
  lower_result lowered;
  std::optional<std::vector<std::byte>> file;  ///< none if a node is no builtin at all
};

/// The case for each NPU: first with no more passes than LiteRT has, which tries the limits alone, and then with all.
inline std::vector<placement> placements_of(single_operator& subject) {
  quantize_options options = for_target("ethos-u", {.scheme = subject.scheme, .allows_constant_data = true});
  options.target.lower = nullptr;
  sample_list samples = subject.samples();
  const graph quantized = quantize(subject.model, samples, options).model;

  std::vector<placement> all;
  for (const bool rewrites : {false, true}) {
    for (const ethos_u_npu npu : {ethos_u_npu::u55, ethos_u_npu::u65, ethos_u_npu::u85}) {
      lowering_target target = ethos_u_target(npu);
      if (!rewrites) {
        target.passes = litert_target().passes;
        target.last_passes = 0;
      }
      placement& next =
          all.emplace_back(placement{target.name + (rewrites ? "" : "-plain"), lower(quantized, target), {}});
      detail::complaint_of([&] { next.file = to_tflite(next.lowered.model); });
    }
  }
  return all;
}

}  // namespace requant::test::lowering_tests
