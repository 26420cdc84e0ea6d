// From the bytes of a `.rq` file to a plan, with no exception.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/outcome.hpp>
#include <requant/runtime/missing_operators.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/rq.hpp>

namespace requant {

/// Reads a `.rq` model and plans it for `input_shapes` or, if there are none, for its `declared_shapes`.
///
/// In a program that is built without exceptions it still reports a file that is damaged, cut short, of another kind
/// or too new, and operators that the registry lacks. Any other error then prints its message and aborts.
inline outcome<plan> try_load(std::span<const std::byte> bytes, const registry& operators,
                              const plan_options& options = {}, std::span<const shape> input_shapes = {}) noexcept {
  using loaded = outcome<plan>;
  const auto load = [&] {
    if (const std::string fault = detail::rq_format.fault_of(bytes); !fault.empty()) return loaded::failure(fault);
    graph model = from_rq(bytes);
    const std::string lack = detail::missing_operators::of(model, operators).message();
    if (!lack.empty()) return loaded::failure(lack);
    const std::vector<shape> shapes =
        input_shapes.empty() ? declared_shapes(model) : std::vector(input_shapes.begin(), input_shapes.end());
    return loaded(plan(std::move(model), shapes, options, operators));
  };
  return detail::catching<std::exception>(load,
                                          [](const std::exception& cause) { return loaded::failure(cause.what()); });
}

}  // namespace requant
