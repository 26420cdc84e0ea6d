// Recording two runs, and writing their tensors.
#pragma once

#include <algorithm>
#include <cctype>

#include <requant/data/numpy/header.hpp>
#include <requant/evaluate/layer_comparison.hpp>
#include <requant/evaluate/layer_dump.hpp>
#include <requant/files/output_file.hpp>

namespace requant {

REQUANT_API std::string layer_file_stem(std::size_t position, std::string_view name) {
  constexpr std::size_t longest_name = 100;
  std::string stem(name.substr(0, longest_name));
  std::ranges::replace_if(stem, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  const std::string number = std::to_string(position);
  return detail::text(std::string(4 - std::min<std::size_t>(number.size(), 4), '0'), number, "_", stem);
}

namespace detail {

REQUANT_LAZY void save_npy(const std::filesystem::path& path, const tensor& contents) {
  std::string file = format_npy_header(contents.type(), contents.extents());
  file.append(reinterpret_cast<const char*>(contents.bytes().data()), contents.bytes().size());
  write_file(path, file);
}

REQUANT_API void dump_layers(const graph& reference, const graph& quantized, std::span<const tensor> inputs,
                             const std::filesystem::path& folder, const plan_options& options,
                             const registry& operators) {
  value_recorder floats;
  value_recorder integers;
  runner::observed(reference, options, operators, floats).run(inputs);
  runner::observed(quantized, options, operators, integers).run(inputs);
  make_folder(folder / "float32");
  make_folder(folder / "quant");
  std::size_t position = 0;
  for (const compared_layer& layer : comparable_layers(reference, quantized)) {
    const std::string file = layer_file_stem(position++, layer.source->name) + ".npy";
    const auto reals = floats.values.find(layer.value);
    const auto codes = integers.values.find(quantized.values[layer.source->outputs[0]].name);
    if (reals == floats.values.end() || codes == integers.values.end()) continue;
    save_npy(folder / "float32" / file, converted(reals->second, dtype::float32));
    save_npy(folder / "quant" / file, codes->second);
  }
}

}  // namespace detail
}  // namespace requant
