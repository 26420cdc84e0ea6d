#pragma once

#include <cstddef>
#include <span>
#include <string>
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
  detail::put_graph(payload, model);
  return detail::rq_format.seal(payload.bytes);
}

REQUANT_API graph from_rq(std::span<const std::byte> bytes) {
  const scoped_limits own;
  detail::byte_reader payload = detail::rq_format.open(bytes);
  std::size_t node_count = 0;
  graph model = detail::take_graph(payload, 0, node_count);
  detail::require(payload.remaining() == 0, "bytes follow the graph");
  detail::check_structure(model);
  return model;
}

}  // namespace requant
