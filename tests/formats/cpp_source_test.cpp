// The parts of the C++ writer. tests/generated/run.sh compiles and runs what it writes.
#include <doctest/doctest.h>
#include <algorithm>
#include <string_view>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/cpp.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/runtime/register.hpp>

#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::formats_tests {

namespace cpp = detail::cpp;

TEST_CASE("any file name gives a namespace that is no keyword") {
  CHECK(cpp::namespace_for("model") == "model");
  CHECK(cpp::namespace_for("Wake-Word") == "wake_word_model");
  CHECK(cpp::namespace_for("my_model.v2") == "my_model_v2");
  CHECK(cpp::namespace_for("int") == "int_model");
  CHECK(cpp::namespace_for("8 bit") == "model_8_bit");
  CHECK(cpp::namespace_for("__x{};\n\xC3\xA9") == "x_model");
  CHECK(cpp::namespace_for("") == "model");
}

TEST_CASE("names and numbers become literals") {
  CHECK(cpp::string_literal("a\"\\\n*/\xFF") == R"("a\042\134\012\052/\377")");
  CHECK(cpp::literal(3.0F) == "3.0F");
  CHECK(cpp::literal(1e-5F) == "1e-05F");
  CHECK(cpp::literal(std::numeric_limits<float>::infinity()) == "std::bit_cast<float>(2139095040U)");
  CHECK(cpp::literal(std::numeric_limits<std::int64_t>::min()) == "INT64_MIN");
}

std::multiset<cpp::offset_pair> moves_in(const std::vector<cpp::copy_box>& boxes) {
  std::multiset<cpp::offset_pair> all;
  for (const cpp::copy_box& box : boxes) {
    std::vector<cpp::offset_pair> moves{box.corner};
    for (const cpp::box_axis& axis : box.axes) {
      const std::vector<cpp::offset_pair> inner = std::exchange(moves, {});
      for (std::int64_t i = 0; i < axis.count; ++i) {
        for (const cpp::offset_pair move : inner) {
          moves.push_back({move.from + i * axis.stride.from, move.to + i * axis.stride.to});
        }
      }
    }
    all.insert(moves.begin(), moves.end());
  }
  return all;
}

TEST_CASE("boxes cover each move once, and a transposition is one box") {
  test::random_source random(9);
  for (std::int64_t count = 0; count < 300; count += 7) {
    std::vector<cpp::offset_pair> moves;
    for (std::int64_t to = 0; to < count; ++to) {
      moves.push_back({random.next() % 4 == 0 ? random.integer(0, 5) : to % 9, to});
    }
    CHECK(moves_in(cpp::boxes_covering(moves)) == std::multiset(moves.begin(), moves.end()));
  }
  const tensor turned = detail::transposed(cpp::numbered({4, 5, 6}, 0), {1, 0, 2});
  CHECK(cpp::boxes_covering(cpp::moves_of(turned, 0, 120)).size() == 1);
}

namespace {

/// Reverses the order of all the elements.
template <trait Traits>
struct backwards {
  static constexpr std::string_view name = "Backwards";
  static constexpr trait traits = Traits;
  static constexpr quantize_rule rule = quantize_rule::pass_through;
  using signatures = forms<signature<any_type>>;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  step prepare(auto, plan_context& context) const {
    return [count = context.input(0).size(), bytes = size_of(context.input(0).type)](const frame& run) {
      for (std::size_t i = 0; i < count; ++i) {
        std::copy_n(&run.input(0)[i * bytes], bytes, &run.output(0)[(count - 1 - i) * bytes]);
      }
    };
  }
};

}  // namespace

TEST_CASE("a user's operator that rearranges is written as copies") {
  const auto codes = test::codes_of<qint<8>>(0.5F);
  const graph model =
      test::node_case{"Backwards", {}, {test::fed(tensor(dtype::int8, {3}), codes)}, {codes}}.make_graph();

  registry declared;
  register_operator<backwards<trait::rearranges>>(declared);
  // Three elements go from index 2 downwards to index 0 upwards.
  CHECK(to_cpp(model, "model", declared).find("{2, 0, {3}, {-1}, {1}}") != std::string::npos);

  registry silent;
  register_operator<backwards<trait::none>>(silent);
  CHECK_THROWS_WITH_AS(to_cpp(model, "model", silent),
                       "as C++ source: unsupported operator: Backwards (node 'subject')", error);
}

TEST_CASE("what has no C++ form is refused by name") {
  const auto codes = test::codes_of<qint<8>>(0.5F);
  const test::argument x = test::fed(tensor(dtype::int8, {2, 3}), codes);
  const auto source_of = [](const test::node_case& single) { return to_cpp(single.make_graph(), "model"); };

  CHECK_THROWS_WITH_AS(source_of({"Relu", {}, {test::fed(tensor(dtype::float32, {2}))}}),
                       "only a quantized model can be written as C++", error);
  CHECK_THROWS_WITH_AS(source_of({"Pad", {}, {x, test::fed(tensor(dtype::int64, {4}))}, {codes}}),
                       "node 'subject' (Pad): a shape depends on data", error);

  graph in_float = test::node_case{"Dequantize", {}, {x}}.make_graph();
  in_float.outputs = {in_float.add_node("last", "Exp", in_float.outputs)};
  CHECK_THROWS_WITH_AS(to_cpp(in_float, "model"), "node 'last' (Exp): it computes on float32, not on integers", error);

  graph symbolic = test::node_case{"Add", {}, {x, x}, {codes}}.make_graph();
  symbolic.values[symbolic.inputs[1]].extents = {2, dynamic_extent};
  CHECK_THROWS_WITH_AS(to_cpp(symbolic, "model"),
                       "input 'x1' has a symbolic axis besides its first, so its shape has to be given", error);
}

}  // namespace requant::formats_tests
