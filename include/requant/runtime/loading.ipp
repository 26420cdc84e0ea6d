// Checking a `.rq` file before anything can throw.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/loading.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant {

REQUANT_API outcome<plan> try_load(std::span<const std::byte> bytes, const registry& operators,
                                   const plan_options& options, std::span<const shape> input_shapes) noexcept {
  using loaded = outcome<plan>;
  const auto load = [&] {
    if (const std::string fault = detail::rq_fault(bytes); !fault.empty()) return loaded::failure(fault);
    const detail::shared_allowance allowed = detail::allowance_for(options.limits);
    const detail::allowance_use use(allowed);
    plan_options within_those = options;
    within_those.limits.reset();
    graph model = from_rq(bytes);
    const std::string lack = detail::missing_operators::of(model, operators).message();
    if (!lack.empty()) return loaded::failure(lack);
    const std::vector<shape> shapes =
        input_shapes.empty() ? declared_shapes(model) : std::vector(input_shapes.begin(), input_shapes.end());
    return loaded(plan(std::move(model), shapes, within_those, operators));
  };
  return detail::catching<std::exception>(load,
                                          [](const std::exception& cause) { return loaded::failure(cause.what()); });
}

}  // namespace requant
