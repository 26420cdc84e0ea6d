// From a program to the bytes of a .tosa file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <requant/formats/common/flatbuffers.hpp>
#include <requant/formats/tosa/program.hpp>

namespace requant::detail::tosa {

#ifdef REQUANT_HAS_FLATBUFFERS

/// The file has one region with one block, and both are called "main". Operators know their operands by name.
REQUANT_LAZY class encoder {
 public:
  explicit encoder(const program& source) : source_(source) {}

  std::vector<std::byte> encode() && {
    const reference region = table({words("main"), list({block()})});
    const reference version = table({/*major*/ 1, /*minor*/ 0, /*patch*/ 0, /*draft*/ std::uint8_t{0}});
    out_.Finish(table({version, list({region})}), file_identifier);
    const auto bytes = std::as_bytes(std::span(out_.GetBufferPointer(), out_.GetSize()));
    return {bytes.begin(), bytes.end()};
  }

 private:
  using reference = flatbuffers::Offset<void>;
  using table_field = std::variant<std::uint8_t, std::int32_t, reference>;

  /// `fields` are the first of a table's, in the order of the schema.
  reference table(const std::vector<table_field>& fields) {
    const auto start = out_.StartTable();
    for (std::size_t id = 0; id < fields.size(); ++id) {
      const auto slot = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(id));
      if (const auto* byte = std::get_if<std::uint8_t>(&fields[id])) out_.AddElement(slot, *byte);
      if (const auto* number = std::get_if<std::int32_t>(&fields[id])) out_.AddElement(slot, *number);
      if (const auto* target = std::get_if<reference>(&fields[id])) out_.AddOffset(slot, *target);
    }
    return out_.EndTable(start);
  }

  reference words(const std::string& given) { return out_.CreateSharedString(given).Union(); }
  reference list(const std::vector<reference>& items) { return out_.CreateVector(items).Union(); }

  reference names_of(const std::vector<tensor_id>& ids) {
    std::vector<reference> names;
    for (const tensor_id id : ids) {
      names.push_back(words(source_.operations[id].name));
    }
    return list(names);
  }

  table_field field_of(bool flag) { return static_cast<std::uint8_t>(flag); }
  table_field field_of(std::int32_t number) { return number; }

  table_field field_of(const shape& numbers) {
    return out_.CreateVector(std::vector<std::int32_t>(numbers.begin(), numbers.end())).Union();
  }

  /// Offsets have 31 bits, and the builder only asserts that they suffice.
  table_field field_of(const byte_list& bytes) {
    constexpr std::size_t room_for_tables = std::size_t{1} << 26;
    require(out_.GetSize() + bytes.size() < INT32_MAX - room_for_tables,
            "the model takes more than the 2 GiB that the format holds");
    out_.ForceVectorAlignment(bytes.size(), 1, 8);
    return out_.CreateVector(bytes).Union();
  }

  reference operator_of(tensor_id id) {
    const operation& given = source_.operations[id];
    std::vector<table_field> attributes;
    for (const setting& each : given.settings) {
      attributes.push_back(std::visit([&](const auto& held) { return this->field_of(held); }, each));
    }
    return table({static_cast<std::int32_t>(given.code), static_cast<std::uint8_t>(given.code), table(attributes),
                  names_of(given.inputs), names_of({id})});
  }

  reference block() {
    std::vector<reference> operators;
    std::vector<reference> tensors;
    std::vector<reference> shapes;
    for (tensor_id id = 0; id < source_.operations.size(); ++id) {
      const operation& given = source_.operations[id];
      if (given.code != opcode::none) operators.push_back(operator_of(id));
      if (given.type == number_type::shape) {
        const auto rank = static_cast<std::int32_t>(given.extents.front());
        shapes.push_back(table({words(given.name), rank, field_of(given.contents)}));
      } else {
        const auto type = static_cast<std::int32_t>(given.type);
        tensors.push_back(table({words(given.name), field_of(given.extents), type, field_of(given.contents)}));
      }
    }
    return table({words("main"), list(operators), list(tensors), names_of(source_.inputs), names_of(source_.outputs),
                  list(shapes)});
  }

  const program& source_;
  flatbuffers::FlatBufferBuilder out_;
};

REQUANT_LAZY std::vector<std::byte> encoded(const program& source) { return encoder<>(source).encode(); }

#else

REQUANT_LAZY std::vector<std::byte> encoded(const program&) { fail_without_flatbuffers(); }

#endif

}  // namespace requant::detail::tosa
