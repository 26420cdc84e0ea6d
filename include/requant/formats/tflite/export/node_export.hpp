// What a rule of the .tflite writer sees of its node, and how it hands over the results.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <utility>

#include <requant/formats/common/export_context.hpp>
#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/tflite/export/file_builder.hpp>

namespace requant::detail::tflite::writing {

/// The tensor that holds each value that has been written.
using tensor_ids = std::map<value_id, tensor_id>;

class node_export : public export_context {
 public:
  REQUANT_LAZY node_export(const graph& whole, const node& subject, file_model& written, tensor_ids& ids)
      : export_context(whole, subject), file(written), make(written.main, subject.name), ids_(ids) {}

  file_model& file;
  file_builder<> make;

  /// The tensor of an input. A constant gets one when it is first read.
  REQUANT_LAZY tensor_id in(std::size_t index) const {
    const auto found = ids_.find(input_id(index));
    if (found != ids_.end()) return found->second;
    const value& given = input(index);
    file_type_of(given);
    require(!given.quantized || given.quantized->is_per_tensor(), "'", given.name, "' has more than one scale");
    return ids_[input_id(index)] = file.main.add(given);
  }

  /// The same for an input that a builtin computes with.
  REQUANT_LAZY tensor_id real_in(std::size_t index) const {
    require_real(input(index));
    require(input(index).type == output().type, "it mixes ", input(index).type, " and ", output().type);
    require_real(output());
    return in(index);
  }

  /// The same for one whose elements are handed on as they are.
  REQUANT_LAZY tensor_id moved_in(std::size_t index) const {
    require(have_same_codes(input(index), output()), "'", input(index).name, "' does not have the scale of its result");
    return in(index);
  }

  REQUANT_LAZY const shape& result_shape(std::size_t index = 0) const {
    const std::optional<shape>& extents = output(index).extents;
    if (!extents || !is_static(*extents)) fail("the shape of its result is not fixed");
    return *extents;
  }

  /// `id` holds the elements of an output in their order, in any shape.
  REQUANT_LAZY void give(tensor_id id, std::size_t index = 0) const {
    ids_[output_id(index)] = make.reshape(id, result_shape(index));
  }

  /// The tensor that an output was given, if any.
  REQUANT_LAZY std::optional<tensor_id> given(std::size_t index) const {
    const auto found = ids_.find(source.outputs[index]);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  tensor_ids& ids_;
};

using node_writer = void (*)(const node_export&);

}  // namespace requant::detail::tflite::writing
