// Writing a model as a C++ header.
#pragma once

#include <fstream>

#include <requant/files/file_pair.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/cpp/c_interface.hpp>
#include <requant/formats/cpp/model_writer.hpp>

namespace requant {

REQUANT_API std::string to_cpp(const graph& model, std::string_view name, cpu_family cpu, const registry& operators) {
  return detail::cpp::model_writer(model, operators, cpu).source_code(detail::cpp::namespace_for(name));
}

REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path, cpu_family cpu,
                           const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_cpp(model, path.stem().string(), cpu, operators); }));
}

REQUANT_API std::string to_cpp(const graph& model, std::string_view name, const registry& operators) {
  return to_cpp(model, name, cpu_family::portable, operators);
}

REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_cpp(model, path, cpu_family::portable, operators);
}

namespace detail {

/// The first line of both files. It has no version, so that any release knows it.
inline constexpr std::string_view c_banner =
    "/* The C functions of a quantized model, written by requant. Do not edit. */";

REQUANT_API void check_c_source_replaceable(const std::filesystem::path& header) {
  const std::filesystem::path source = c_source_path(header);
  std::error_code is_absent;
  if (!std::filesystem::exists(source, is_absent)) return;
  std::string start(c_banner.size(), ' ');
  if (std::filesystem::is_regular_file(source, is_absent)) std::ifstream(source).read(start.data(), std::ssize(start));
  require(start == c_banner, source.string(),
          ": cannot write: it exists, and requant did not write it; remove it, or choose another name");
}

}  // namespace detail

REQUANT_API std::filesystem::path c_source_path(const std::filesystem::path& header) {
  return std::filesystem::path(header).replace_extension(".cpp");
}

REQUANT_API void write_c(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_c(model, path, cpu_family::portable, operators);
}

REQUANT_API void write_c(const graph& model, const std::filesystem::path& path, cpu_family cpu,
                         const registry& operators) {
  detail::check_c_source_replaceable(path);
  detail::file_pair files(path, c_source_path(path));
  detail::within(path.string(), [&] {
    const std::string name = path.stem().string();
    std::string layers = to_cpp(model, name, cpu, operators);
    constexpr std::string_view guard = "#pragma once\n";  // compilers warn of it in a source file
    layers.erase(layers.find(guard), guard.size());

    // The source repeats the header, whose name could not always be spelt in an #include.
    const detail::cpp::c_interface functions(model, detail::cpp::namespace_for(name), operators);
    const std::string header = detail::text(detail::c_banner, "\n", functions.declarations());
    files.model.append(header);
    files.constants.append(header + "\n" + layers + functions.definitions());
  });
  files.commit();
}

}  // namespace requant
