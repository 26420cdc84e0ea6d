// tests/sanitize.sh also runs this under ThreadSanitizer, and compiles only the operators that it needs.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <future>
#include <type_traits>
#include <vector>

#include <requant/runtime/context.hpp>
#include <requant/runtime/register.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/nodes.hpp"

namespace requant::shared_plan_test {
namespace {

constexpr std::int64_t side = 24;
constexpr std::int64_t channels = 16;

const registry& convolutions() {
  static const registry operators = [] {
    registry made;
    register_operator<ops::conv>(made);
    return made;
  }();
  return operators;
}

graph box_filter_of(const tensor& image, const tensor& ones) {
  if (is_floating(image.type()))
    return test::node_case{"Conv", {}, {test::fed(image), test::stored(ones)}}.make_graph();
  const quantization units = test::codes_of<qint<8>>(1);
  const test::node_case subject{
      "Conv", {}, {test::fed(image, units), test::stored(ones, units)}, {test::codes_of<qint<8>>(144)}};
  return subject.make_graph();
}

/// Each output is the sum of 3 x 3 x 16 = 144 inputs.
template <class Element>
graph box_filter() {
  const shape filter{channels, 3, 3, channels};
  const tensor ones(filter, std::vector<Element>(detail::element_count(filter), 1));
  const tensor image(dtype_of<Element>, {1, side, side, channels});
  return box_filter_of(image, ones);
}

/// Four users run one plan at once, on inputs of their own; two of them share a pool of threads.
template <class Element>
void check_users(int gain) {
  thread_pool pool(3);
  const std::vector<shape> shapes{{1, side, side, channels}};
  const plan planned(box_filter<Element>(), shapes, {.threads = &pool}, convolutions());
  const auto is_always_right = [&](int user) {
    context own(planned, user < 2 ? &pool : nullptr);
    for (int level = user; level < 12; level += 4) {
      std::ranges::fill(own.input<Element>(0), static_cast<Element>(level));
      own.run();
      const auto is_right = [&](Element sum) { return std::abs(static_cast<double>(sum) - gain * level) < 0.01; };
      if (!std::ranges::all_of(own.output<Element>(0), is_right)) return false;
    }
    return true;
  };
  std::vector<std::future<bool>> users;
  for (int user = 0; user < 4; ++user) {
    users.push_back(std::async(std::launch::async, is_always_right, user));
  }
  for (std::future<bool>& user : users) {
    CHECK(user.get());
  }
}

}  // namespace

TEST_CASE("one plan of a threaded convolution serves many threads at once") {
  check_users<float>(144);
  check_users<std::int8_t>(1);
}

}  // namespace requant::shared_plan_test
