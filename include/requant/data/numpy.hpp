// Reading and writing NumPy's .npy and .npz files. Compressed archives need REQUANT_WITH_ZLIB, and zlib linked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/files/output_file.hpp>
#include <requant/graph/tensor.hpp>

namespace requant {

/// The names of the arrays in a .npz file or a pickled dictionary, in its order. A lone array's name is empty.
REQUANT_API std::vector<std::string> array_names(const std::filesystem::path& path);

/// The array called `name` in such a file, or a file's only array whatever it is called, read whole.
REQUANT_API tensor load_array(const std::filesystem::path& path, std::string_view name = {});

/// Stacks samples into arrays [samples, ...] as they come, without holding them. A .npz file gets an array for each
/// name, and a .npy file only the first. Nothing at the path changes until `commit`. bfloat16 is written as float32.
class array_writer {
 public:
  REQUANT_API array_writer(const std::filesystem::path& path, std::vector<std::string> names, std::size_t samples);
  ~array_writer();

  /// Takes one tensor for each name.
  REQUANT_API void append(std::span<const tensor> sample);

  REQUANT_API void commit();

 private:
  struct growing_array;

  REQUANT_API void start_array(const std::string& name, const tensor& first);
  REQUANT_API void extend(growing_array& array, std::span<const std::byte> bytes);

  std::string path_;
  bool is_archive_;
  detail::output_file file_;
  std::vector<std::string> names_;
  std::size_t samples_;
  std::size_t written_ = 0;
  std::uint64_t end_ = 0;
  std::vector<growing_array> arrays_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/numpy.ipp>
#endif
