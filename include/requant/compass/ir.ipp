// The definitions of ir.hpp.
#pragma once

#include <requant/compass/ir.hpp>
#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/origins.hpp>

namespace requant {

REQUANT_API graph read_compass(const std::filesystem::path& path, const registry& operators) {
  const scoped_limits own;
  const auto source = detail::compass::read_document(path, compass_binary_path(path));
  return detail::within(path.string(), [&] { return detail::compass::import_document(source, operators); });
}

REQUANT_API std::map<std::string, real_range, std::less<>> compass_ranges(const std::filesystem::path& path) {
  const auto source = detail::compass::read_document(path, compass_binary_path(path));
  return detail::within(path.string(), [&] { return detail::compass::given_ranges(source); });
}

REQUANT_API void write_compass(const graph& model, const std::filesystem::path& path, const registry& operators) {
  const auto result = detail::within(path.string() + ": cannot be written as Compass IR", [&] {
    return detail::compass::export_document(model, path.stem().string(), operators);
  });
  detail::compass::write_document(result, path, compass_binary_path(path));
}

}  // namespace requant
