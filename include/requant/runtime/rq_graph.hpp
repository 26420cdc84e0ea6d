// The bytes of a graph's values, attributes and nodes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/runtime/byte_stream.hpp>
#include <requant/runtime/rq_tensor.hpp>

namespace requant::detail {

inline constexpr file_format rq_format{"a .rq model", "\x89RQM\r\n\x1A\n", 2};

/// How a value's elements are stored. Version 1 has only the first two.
enum class stored_elements : std::uint8_t { none, here, shared };

/// Values that hold one large tensor, each with scales of its own, store it once: a tied embedding.
class constant_writer {
 public:
  REQUANT_LAZY void put(byte_writer& out, const graph& model, value_id id) {
    constexpr std::size_t least_shared_bytes = 1024;
    const value& stored = model.values[id];
    if (!stored.constant) return out.put_unsigned(static_cast<std::uint64_t>(stored_elements::none));
    const value_id first = firsts_.try_emplace({&model, stored.constant.get()}, id).first->second;
    const bool is_shared = first != id && stored.constant->bytes().size() >= least_shared_bytes &&
                           have_same_codes(stored, model.values[first]);
    out.put_unsigned(static_cast<std::uint64_t>(is_shared ? stored_elements::shared : stored_elements::here));
    is_shared ? out.put_unsigned(first) : put_tensor(out, *stored.constant, stored.quantized);
    if (is_shared) version_ = 2;
  }

  /// The earliest that can hold what was put.
  std::uint32_t version() const noexcept { return version_; }

  REQUANT_LAZY static bool have_same_codes(const value& a, const value& b) {
    return a.quantized && b.quantized && a.quantized->codes == b.quantized->codes;
  }

 private:
  std::map<std::pair<const graph*, const tensor*>, value_id> firsts_;
  std::uint32_t version_ = 1;
};

/// What the graphs of one file share while they are read.
struct graph_reading {
  std::shared_ptr<const void> lender{};  ///< see `take_constant`
  std::size_t node_count = 0;            ///< of a graph and of all its bodies, each of which counts as one more
};

REQUANT_LAZY std::vector<value_id> take_ids(byte_reader& in, const graph& model) {
  std::vector<value_id> ids(in.take_count());
  for (value_id& id : ids) {
    id = static_cast<value_id>(in.take_below(model.values.size() + 1, "the number of a value")) - 1;
  }
  return ids;
}

/// All but its elements.
REQUANT_LAZY void put_value(byte_writer& out, const value& stored) {
  out.put(stored.name);
  out.put_unsigned(static_cast<std::uint64_t>(stored.type));
  out.put_unsigned(stored.extents ? 1 : 0);
  if (stored.extents) out.put(*stored.extents);
  out.put_unsigned(stored.quantized ? 1 : 0);
  if (stored.quantized) put_quantization(out, *stored.quantized);
}

REQUANT_LAZY value take_value(byte_reader& in, const graph& model, const graph_reading& reading) {
  value stored{.name = in.take<std::string>()};
  within(text("value '", stored.name, "'"), [&] {
    stored.type = take_dtype(in);
    if (in.take_flag()) stored.extents = in.take<shape>();
    if (stored.extents) check_declared_shape(*stored.extents);
    if (in.take_flag()) stored.quantized = take_quantization(in);
    const auto elements = static_cast<stored_elements>(in.take_below(3, "a flag"));
    if (elements == stored_elements::none) return;
    if (elements == stored_elements::here) {
      stored.constant = take_constant(in, stored.quantized, reading.lender);
    } else {
      const value& first = model.values[in.take_below(model.values.size(), "the number of a value")];
      require(first.constant && constant_writer::have_same_codes(stored, first), "it cannot share the elements of '",
              first.name, "'");
      stored.constant = first.constant;
    }
    stored.type = stored.constant->type();
    stored.extents = stored.constant->extents();
  });
  return stored;
}

REQUANT_LAZY attribute take_attribute(byte_reader& in) {
  switch (in.take_below(std::variant_size_v<attribute>, "the type of an attribute")) {
    case 0: return in.take<std::int64_t>();
    case 1: return in.take<float>();
    case 2: return in.take<std::string>();
    case 3: return in.take<std::vector<std::int64_t>>();
    case 4: return in.take<std::vector<float>>();
    case 5: return in.take<std::vector<std::string>>();
    default: return share(take_tensor(in));
  }
}

REQUANT_LAZY void put_graph(byte_writer& out, const graph& model, constant_writer& constants) {
  out.put_unsigned(static_cast<std::uint64_t>(model.arithmetic));
  out.put_unsigned(model.values.size());
  for (value_id id = 0; id < model.values.size(); ++id) {
    put_value(out, model.values[id]);
    constants.put(out, model, id);
  }
  out.put_unsigned(model.nodes.size());
  for (const node& current : model.nodes) {
    out.put(current.name);
    out.put(current.op);
    put_ids(out, current.inputs);
    put_ids(out, current.outputs);
    out.put_unsigned(current.attributes.size());
    for (const auto& [name, setting] : current.attributes) {
      out.put(name);
      put_attribute(out, setting);
    }
    out.put_unsigned(current.bodies.size());
    for (const graph& body : current.bodies) {
      put_graph(out, body, constants);
    }
  }
  put_ids(out, model.inputs);
  put_ids(out, model.outputs);
}

REQUANT_LAZY graph take_graph(byte_reader& in, std::size_t depth, graph_reading& reading) {
  require_nesting(depth);
  graph model;
  model.arithmetic = static_cast<arithmetic_kind>(in.take_below(arithmetic_names.size(), "the arithmetic"));
  for (std::size_t values = in.take_count(); values > 0; --values) {
    model.add_value(take_value(in, model, reading));
  }
  const std::size_t nodes = in.take_count();
  reading.node_count += nodes + (depth > 0 ? 1 : 0);
  require_node_count(reading.node_count);
  while (model.nodes.size() < nodes) {
    node& current = model.nodes.emplace_back();
    in.take(current.name);
    in.take(current.op);
    current.inputs = take_ids(in, model);
    current.outputs = take_ids(in, model);
    for (std::size_t attributes = in.take_count(); attributes > 0; --attributes) {
      auto name = in.take<std::string>();
      current.attributes.insert_or_assign(std::move(name), take_attribute(in));
    }
    for (std::size_t bodies = in.take_count(); bodies > 0; --bodies) {
      current.bodies.push_back(take_graph(in, depth + 1, reading));
    }
  }
  model.inputs = take_ids(in, model);
  model.outputs = take_ids(in, model);
  return model;
}

}  // namespace requant::detail
