// The lists that all of a file's subgraphs share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/tflite/stored_tensor.hpp>
#include <requant/formats/tflite/verified_table.hpp>

namespace requant::detail::tflite::reading {

class model_file {
 public:
  REQUANT_LAZY model_file(std::span<const std::byte> bytes, const file_format& format)
      : file_(bytes, format),
        root_(table::root_of(file_)),
        subgraphs_(root_[model_fields::subgraphs]),
        codes_(root_[model_fields::operator_codes]),
        buffers_(root_[model_fields::buffers]) {
    // Circle's tools take no notice of the version.
    require(root_.is_of_circle() || root_[model_fields::version] == schema_version, "version ",
            root_[model_fields::version], " of the schema is not supported");
    for (const table& part : subgraphs_) {
      require(!part.is_of_circle() || part[circle_fields::data_format] == 0,
              "its images must have their channels last");
    }
  }
  model_file(const model_file&) = delete;
  model_file& operator=(const model_file&) = delete;

  REQUANT_LAZY const table& subgraph(std::int64_t index) const { return numbered(subgraphs_, index, "subgraph"); }

  /// Such as "CONV_2D" or "custom TFLite_Detection_PostProcess".
  REQUANT_LAZY std::string kind_of(const table& operation) const {
    const table& entry = numbered(codes_, operation[operator_fields::opcode_index], "operator code");
    const auto old_code = static_cast<builtin>(entry[operator_code_fields::deprecated_builtin_code]);
    const builtin new_code = entry[operator_code_fields::builtin_code];
    const bool is_circles_own = entry.is_of_circle() && std::min(old_code, new_code) < builtin::add;
    const builtin code = is_circles_own ? std::min(old_code, new_code) : std::max(old_code, new_code);
    if (code == builtin::custom) return "custom " + entry[operator_code_fields::custom_code];
    const std::string_view name = is_circles_own ? circle_name_of(code) : name_of(code);
    return name.empty() ? text("builtin ", static_cast<int>(code)) : std::string(name);
  }

  /// Null if the file does not hold the tensor's elements.
  REQUANT_LAZY shared_tensor elements_of(const table& source) const {
    const std::span bytes = buffer(source[tensor_fields::buffer]);
    const shape extents = as_shape(source[tensor_fields::shape]);
    if (bytes.empty() && element_count(extents) > 0) return nullptr;
    return share(decoded_tensor(bytes, format_of(source[tensor_fields::type]), extents));
  }

  /// The names that the first signature of subgraph 0 gives to its inputs or outputs, by their tensors.
  REQUANT_LAZY std::map<std::int64_t, std::string> signature_names(field<vector_of<table_ref>> side) const {
    std::map<std::int64_t, std::string> names;
    for (const table& signature : root_[model_fields::signature_defs]) {
      if (signature[signature_fields::subgraph_index] != 0) continue;
      for (const table& entry : signature[side]) {
        names.emplace(entry[tensor_map_fields::tensor_index], entry[tensor_map_fields::name]);
      }
      break;
    }
    return names;
  }

 private:
  REQUANT_LAZY std::span<const std::byte> buffer(std::uint32_t index) const {
    if (index == 0) return {};  // it stands for none
    const table& entry = numbered(buffers_, index, "buffer");
    const std::uint64_t offset = entry[buffer_fields::offset];
    const std::uint64_t size = entry[buffer_fields::size];
    if (offset <= 1) return entry[buffer_fields::data];
    require(offset <= file_.bytes.size() && size <= file_.bytes.size() - offset, "buffer ", index,
            " lies outside the file");
    return file_.bytes.subspan(static_cast<std::size_t>(offset), static_cast<std::size_t>(size));
  }

  verified_file file_;
  table root_;
  std::vector<table> subgraphs_;
  std::vector<table> codes_;
  std::vector<table> buffers_;
};

}  // namespace requant::detail::tflite::reading
