// Reading .npy and raw .bin files as inputs.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include <requant/data/model_inputs.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/tensor_files.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY tensor read_raw(const std::filesystem::path& path, dtype type, const shape& extents) {
  const input_file file(path);
  return within(path.string(), [&] {
    const std::size_t bytes = element_count(extents) * size_of(type);
    require(file.size() == bytes, "has ", file.size(), " bytes, but ", type, " of shape ", extents, " takes ", bytes);
    tensor elements(type == dtype::boolean ? dtype::uint8 : type, extents);
    file.read(0, elements.bytes());
    return converted_exactly(std::move(elements), type);
  });
}

/// An empty `path` stands for zeros.
REQUANT_LAZY tensor read_input(const value& input, const std::filesystem::path& path,
                               const std::optional<shape>& extents) {
  if (path.empty()) return {input.type, extents ? *extents : smallest_extents(input)};
  if (extension_of(path) == ".bin") {
    require(extents || (input.extents && is_static(*input.extents)), path.string(),
            ": a .bin file needs a shape, since the model does not fix that of input '", input.name, "'");
    return read_raw(path, input.type, extents ? *extents : *input.extents);
  }
  tensor stored = load_array(path, input.name);
  return within(path.string(), [&] {
    require(!extents || *extents == stored.extents(), "has the shape ", stored.extents(), ", not the one given");
    return converted_exactly(std::move(stored), input.type);
  });
}

}  // namespace detail

REQUANT_API std::vector<tensor> load_inputs(const graph& model, const std::vector<std::filesystem::path>& files,
                                            const std::vector<shape>& shapes) {
  const std::size_t count = model.inputs.size();
  detail::require(files.empty() || files.size() == count, "the model has ", count, " inputs, but the files number ",
                  files.size());
  detail::require(shapes.empty() || shapes.size() == count, "the model has ", count, " inputs, but the shapes number ",
                  shapes.size());
  std::vector<tensor> inputs;
  for (std::size_t i = 0; i < count; ++i) {
    const value& input = model.values[model.inputs[i]];
    const auto extents = shapes.empty() ? std::nullopt : std::optional(shapes[i]);
    if (extents) detail::require_shape(input, *extents);
    inputs.push_back(detail::read_input(input, files.empty() ? std::filesystem::path{} : files[i], extents));
    detail::require_shape(input, inputs.back().extents());
  }
  return inputs;
}

}  // namespace requant
