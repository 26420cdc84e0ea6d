// From tensors and builtin operators to the bytes of a .tflite file.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <requant/formats/common/flatbuffers.hpp>
#include <requant/formats/tflite/export/file_graph.hpp>
#include <requant/formats/tflite/export/types.hpp>

namespace requant::detail::tflite::writing {

/// The name under which LiteRT's signature runner finds the model.
inline constexpr std::string_view signature_key = "serving_default";

#ifdef REQUANT_HAS_FLATBUFFERS

/// A flatbuffer is built from its leaves up, so whatever a table refers to is made before the table starts.
REQUANT_LAZY class encoder {
 public:
  std::vector<std::byte> encode(const file_model& model) {
    require_room(model);
    buffers_.emplace_back(out_.EndTable(out_.StartTable()));  // buffer 0 is always empty
    std::vector parts{subgraph(model.main, "main")};
    if (!model.start.operators.empty()) parts.push_back(subgraph(model.start, "start"));
    std::vector<reference> codes;
    for (const builtin code : codes_) {
      codes.push_back(operator_code(code));
    }
    const reference code_list = list(codes);
    const reference part_list = list(parts);
    const reference buffer_list = list(buffers_);
    const reference signatures = list(std::vector{signature(model.main)});
    const reference description = words("requant");

    const auto start = out_.StartTable();
    put(model_fields::version, model.dialect.format.version);
    refer(model_fields::operator_codes, code_list);
    refer(model_fields::subgraphs, part_list);
    refer(model_fields::description, description);
    refer(model_fields::buffers, buffer_list);
    refer(model_fields::signature_defs, signatures);
    out_.Finish(reference(out_.EndTable(start)), std::string(model.dialect.format.identifier).c_str());
    const auto bytes = std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

 private:
  using reference = flatbuffers::Offset<void>;

  /// Offsets have 31 bits, and the builder only asserts that they suffice.
  static void require_room(const file_model& model) {
    constexpr std::uint64_t room_for_tables = 512;
    std::uint64_t bytes = 0;
    for (const file_graph* part : {&model.main, &model.start}) {
      for (const file_tensor& each : part->tensors) {
        bytes += room_for_tables + 2 * each.name.size() + (each.constant ? each.constant->bytes().size() : 0);
        bytes += each.quantized ? each.quantized->maps.size() * (sizeof(float) + sizeof(std::int64_t)) : 0;
      }
    }
    require(bytes < INT32_MAX, "the model takes more than the 2 GiB that the format holds");
  }

  template <class T>
  void put(field<T> which, std::type_identity_t<T> number) {
    if constexpr (std::is_enum_v<T>) {
      out_.AddElement(which.slot(), static_cast<std::underlying_type_t<T>>(number));
    } else {
      out_.AddElement(which.slot(), number);
    }
  }

  void refer(auto which, reference target) { out_.AddOffset(which.slot(), target); }
  reference words(std::string_view given) { return out_.CreateString(given.data(), given.size()).Union(); }

  template <class T>
  reference list(const std::vector<T>& items) {
    return out_.CreateVector(items).Union();
  }

  /// The first field held the code until there were more than 127, and old runtimes still read that.
  reference operator_code(builtin code) {
    const auto start = out_.StartTable();
    put(operator_code_fields::deprecated_builtin_code,
        static_cast<std::int8_t>(std::min(static_cast<int>(code), INT8_MAX)));
    put(operator_code_fields::builtin_code, code);
    return out_.EndTable(start);
  }

  /// Microcontrollers read constants where they lie, with vector instructions.
  std::uint32_t buffer(const shared_tensor& contents) {
    constexpr std::size_t alignment = 16;
    if (!contents) return 0;
    const auto [found, is_new] = buffer_ids_.try_emplace(contents.get(), static_cast<std::uint32_t>(buffers_.size()));
    if (!is_new) return found->second;
    const std::span<const std::byte> bytes = contents->bytes();
    out_.ForceVectorAlignment(bytes.size(), 1, alignment);
    const reference data = out_.CreateVector(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()).Union();
    const auto start = out_.StartTable();
    refer(buffer_fields::data, data);
    buffers_.emplace_back(out_.EndTable(start));
    return found->second;
  }

  reference scales_of(const quantization& given) {
    std::vector<float> scales;
    std::vector<std::int64_t> zero_points;
    for (const affine& map : given.maps) {
      scales.push_back(map.scale);
      zero_points.push_back(map.zero_point);
    }
    const reference scale_list = list(scales);
    const reference zero_list = list(zero_points);
    const auto start = out_.StartTable();
    refer(quantization_fields::scale, scale_list);
    refer(quantization_fields::zero_point, zero_list);
    put(quantization_fields::quantized_dimension, given.is_per_tensor() ? 0 : static_cast<std::int32_t>(given.axis));
    return out_.EndTable(start);
  }

  reference tensor_of(const file_tensor& given) {
    const std::uint32_t contents = buffer(given.constant);
    const reference dims = list(std::vector<std::int32_t>(given.dims().begin(), given.dims().end()));
    const reference name = words(given.name);
    const reference scales = given.quantized ? scales_of(*given.quantized) : reference();
    const auto start = out_.StartTable();
    refer(tensor_fields::shape, dims);
    put(tensor_fields::type, given.is_resource ? tensor_type::resource : file_type_of(given));
    put(tensor_fields::buffer, contents);
    refer(tensor_fields::name, name);
    refer(tensor_fields::quantization, scales);
    put(tensor_fields::has_rank, true);
    return out_.EndTable(start);
  }

  reference options_of(const file_options& given) {
    std::map<std::uint16_t, reference> strings;
    for (const auto& [slot, setting] : given.fields) {
      if (const auto* held = std::get_if<std::string>(&setting)) strings[slot] = words(*held);
    }
    const auto start = out_.StartTable();
    for (const auto& [slot, setting] : given.fields) {
      if (const auto* byte = std::get_if<std::int8_t>(&setting)) out_.AddElement(slot, *byte);
      if (const auto* integer = std::get_if<std::int32_t>(&setting)) out_.AddElement(slot, *integer);
      if (const auto* real = std::get_if<float>(&setting)) out_.AddElement(slot, *real);
      if (strings.contains(slot)) out_.AddOffset(slot, strings[slot]);
    }
    return out_.EndTable(start);
  }

  reference operator_of(const file_operator& given) {
    if (std::ranges::count(codes_, given.code) == 0) codes_.push_back(given.code);
    const reference inputs = list(given.inputs);
    const reference outputs = list(given.outputs);
    const reference options = given.options.type == options_type::none ? reference() : options_of(given.options);
    const auto start = out_.StartTable();
    put(operator_fields::opcode_index,
        static_cast<std::uint32_t>(std::ranges::find(codes_, given.code) - codes_.begin()));
    refer(operator_fields::inputs, inputs);
    refer(operator_fields::outputs, outputs);
    put(operator_fields::builtin_options_type, given.options.type);
    refer(operator_fields::builtin_options, options);
    return out_.EndTable(start);
  }

  reference subgraph(const file_graph& part, std::string_view called) {
    std::vector<reference> tensors;
    for (const file_tensor& each : part.tensors) {
      tensors.push_back(tensor_of(each));
    }
    std::vector<reference> operators;
    for (const file_operator& each : part.operators) {
      operators.push_back(operator_of(each));
    }
    const reference tensor_list = list(tensors);
    const reference operator_list = list(operators);
    const reference inputs = list(part.inputs);
    const reference outputs = list(part.outputs);
    const reference name = words(called);
    const auto start = out_.StartTable();
    refer(subgraph_fields::tensors, tensor_list);
    refer(subgraph_fields::inputs, inputs);
    refer(subgraph_fields::outputs, outputs);
    refer(subgraph_fields::operators, operator_list);
    refer(subgraph_fields::name, name);
    return out_.EndTable(start);
  }

  reference named_ends(const file_graph& part, const std::vector<tensor_id>& ends) {
    std::vector<reference> entries;
    for (const tensor_id id : ends) {
      const reference name = words(part[id].name);
      const auto start = out_.StartTable();
      refer(tensor_map_fields::name, name);
      put(tensor_map_fields::tensor_index, static_cast<std::uint32_t>(id));
      entries.emplace_back(out_.EndTable(start));
    }
    return list(entries);
  }

  reference signature(const file_graph& part) {
    const reference inputs = named_ends(part, part.inputs);
    const reference outputs = named_ends(part, part.outputs);
    const reference key = words(signature_key);
    const auto start = out_.StartTable();
    refer(signature_fields::inputs, inputs);
    refer(signature_fields::outputs, outputs);
    refer(signature_fields::signature_key, key);
    return out_.EndTable(start);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::vector<reference> buffers_;
  std::map<const tensor*, std::uint32_t> buffer_ids_;
  std::vector<builtin> codes_;
};

REQUANT_LAZY std::vector<std::byte> encoded(const file_model& model) { return encoder<>().encode(model); }

#else

REQUANT_LAZY std::vector<std::byte> encoded(const file_model&) { fail_without_flatbuffers(); }

#endif

}  // namespace requant::detail::tflite::writing
