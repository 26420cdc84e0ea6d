// Encoding the messages of onnx.proto.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <protozero/pbf_writer.hpp>

#include <requant/core/config.hpp>
#include <requant/formats/onnx/data_types.hpp>
#include <requant/formats/onnx/messages.hpp>
#include <requant/graph/attributes.hpp>

namespace requant::detail::onnx {

/// No protobuf reader takes a larger message.
inline constexpr std::size_t max_message_bytes = (std::size_t{1} << 31) - 1;

/// One message, encoded as its fields are added. A list is added as a repeated field.
template <class Field>
class message {
 public:
  message& add(Field field, std::int64_t number) {
    protozero::pbf_writer(bytes_).add_int64(tag(field), number);
    return *this;
  }

  message& add(Field field, float number) {
    protozero::pbf_writer(bytes_).add_float(tag(field), number);
    return *this;
  }

  message& add(Field field, std::string_view contents) {
    require(bytes_.size() + contents.size() < max_message_bytes, "the model is past ONNX's limit of 2 GiB in one file");
    protozero::pbf_writer(bytes_).add_bytes(tag(field), contents.data(), contents.size());
    return *this;
  }

  template <class Inner>
  message& add(Field field, const message<Inner>& inner) {
    return add(field, inner.bytes());
  }

  template <class Item>
  message& add(Field field, const std::vector<Item>& items) {
    for (const Item& item : items) {
      add(field, item);
    }
    return *this;
  }

  std::string_view bytes() const noexcept { return bytes_; }

 private:
  static protozero::pbf_tag_type tag(Field field) { return static_cast<protozero::pbf_tag_type>(field); }

  std::string bytes_;
};

/// Two 4-bit codes to a byte, the first in the low half.
REQUANT_LAZY std::string packed_nibbles(std::span<const std::byte> codes) {
  std::string packed((codes.size() + 1) / 2, '\0');
  for (std::size_t i = 0; i < codes.size(); ++i) {
    packed[i / 2] = static_cast<char>(packed[i / 2] | (static_cast<int>(codes[i]) & 0xF) << (4 * (i % 2)));
  }
  return packed;
}

/// All of a tensor but its elements.
REQUANT_LAZY message<tensor_field> start_tensor(std::string_view name, const shape& extents, const data_type& type) {
  message<tensor_field> result;
  result.add(tensor_field::dims, extents).add(tensor_field::data_type, type.number).add(tensor_field::name, name);
  return result;
}

/// `type` is the tensor's own, or a 4-bit integer type that holds its elements.
REQUANT_LAZY std::string raw_data_of(const tensor& contents, const data_type& type) {
  const std::span<const std::byte> bytes = contents.bytes();
  return type.is_native() ? std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size())
                          : packed_nibbles(bytes);
}

REQUANT_LAZY message<tensor_field> encode_tensor(std::string_view name, const tensor& contents, const data_type& type) {
  message<tensor_field> result = start_tensor(name, contents.extents(), type);
  result.add(tensor_field::raw_data, raw_data_of(contents, type));
  return result;
}

/// Completes a tensor whose elements lie in the file `location`.
REQUANT_LAZY void refer_to_external_data(message<tensor_field>& started, std::string_view location,
                                         std::uint64_t offset, std::size_t length) {
  const auto add_entry = [&](std::string_view key, std::string_view words) {
    started.add(tensor_field::external_data,
                message<entry_field>().add(entry_field::key, key).add(entry_field::value, words));
  };
  add_entry("location", location);
  add_entry("offset", text(offset));
  add_entry("length", text(length));
  started.add(tensor_field::data_location, std::int64_t{1});
}

REQUANT_LAZY message<tensor_field> encode_tensor(std::string_view name, const tensor& contents) {
  return encode_tensor(name, contents, data_type_of(contents.type()));
}

REQUANT_LAZY message<attribute_field> start_attribute(std::string_view name, attribute_type type) {
  return message<attribute_field>()
      .add(attribute_field::name, name)
      .add(attribute_field::type, static_cast<std::int64_t>(type));
}

REQUANT_LAZY message<attribute_field> encode_attribute(std::string_view name, const attribute& setting) {
  using type = attribute_type;
  using field = attribute_field;
  // In the order of `attribute`'s alternatives.
  constexpr std::array types{type::integer, type::real,  type::text,  type::integers,
                             type::reals,   type::texts, type::tensor};
  constexpr std::array fields{field::integer, field::real,  field::text,  field::integers,
                              field::reals,   field::texts, field::tensor};
  message<attribute_field> result = start_attribute(name, types[setting.index()]);
  const auto add_held = [&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, shared_tensor>) {
      result.add(field::tensor, encode_tensor("", *held));
    } else {
      result.add(fields[setting.index()], held);
    }
  };
  std::visit(add_held, setting);
  return result;
}

REQUANT_LAZY message<attribute_field> encode_attribute(std::string_view name, const message<graph_field>& body) {
  return start_attribute(name, attribute_type::graph).add(attribute_field::graph, body);
}

REQUANT_LAZY message<node_field> encode_node(std::string_view name, std::string_view op,
                                             const std::vector<std::string>& inputs,
                                             const std::vector<std::string>& outputs,
                                             const attribute_map& attributes = {}) {
  message<node_field> result;
  result.add(node_field::input, inputs).add(node_field::output, outputs);
  result.add(node_field::name, name).add(node_field::op_type, op);
  for (const auto& [attribute_name, setting] : attributes) {
    result.add(node_field::attribute, encode_attribute(attribute_name, setting));
  }
  return result;
}

/// Each symbolic axis gets a symbol of its own, since a graph does not record which are equal.
REQUANT_LAZY message<value_info_field> encode_value_info(std::string_view name, dtype type,
                                                         const std::optional<shape>& extents) {
  message<tensor_type_field> declared;
  declared.add(tensor_type_field::elem_type, data_type_of(type).number);
  if (extents) {
    message<shape_field> dims;
    for (std::size_t axis = 0; axis < extents->size(); ++axis) {
      message<dimension_field> dim;
      const std::int64_t extent = (*extents)[axis];
      dims.add(shape_field::dim, extent == dynamic_extent ? dim.add(dimension_field::dim_param, text(name, "_", axis))
                                                          : dim.add(dimension_field::dim_value, extent));
    }
    declared.add(tensor_type_field::shape, dims);
  }
  const auto kind = message<type_field>().add(type_field::tensor_type, declared);
  return message<value_info_field>().add(value_info_field::name, name).add(value_info_field::type, kind);
}

REQUANT_LAZY message<opset_field> encode_opset(std::string_view domain, std::int64_t version) {
  return message<opset_field>().add(opset_field::domain, domain).add(opset_field::version, version);
}

REQUANT_LAZY message<model_field> encode_model(const message<graph_field>& contents, std::int64_t opset) {
  // The oldest version of the format that allows each opset from 21.
  constexpr auto ir_versions = std::to_array<std::int64_t>({10, 10, 11, 12, 13, 13, 13, 14, 14});
  message<model_field> result;
  result.add(model_field::ir_version, ir_versions.at(std::max<std::int64_t>(opset - 21, 0)));
  result.add(model_field::producer_name, "requant").add(model_field::producer_version, REQUANT_VERSION);
  result.add(model_field::graph, contents).add(model_field::opset_import, encode_opset("", opset));
  return result;
}

}  // namespace requant::detail::onnx
