#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>

namespace requant {
namespace detail {

REQUANT_API std::string rq_fault(std::span<const std::byte> bytes) { return rq_format.fault_of(bytes); }

}  // namespace detail

REQUANT_API std::vector<std::byte> to_rq(const graph& model) {
  detail::check_structure(model);
  detail::byte_writer payload;
  detail::constant_writer constants;
  detail::put_graph(payload, model, constants);
  return detail::rq_format.seal(payload.bytes, constants.version());
}

REQUANT_API graph from_rq(std::span<const std::byte> bytes, std::shared_ptr<const void> lender) {
  const scoped_limits own;
  detail::byte_reader payload = detail::rq_format.open(bytes);
  detail::graph_reading reading{std::move(lender)};
  graph model = detail::take_graph(payload, 0, reading);
  detail::require(payload.remaining() == 0, "bytes follow the graph");
  detail::check_structure(model);
  return model;
}

}  // namespace requant
