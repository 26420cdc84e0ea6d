// Reading what people type, and wording what is printed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/core/shape.hpp>

namespace cli {

using requant::messages::fail;
using requant::messages::require;
using requant::messages::text;
using requant::messages::within;

std::string lower_case(std::string_view words);
bool same_but_for_case(std::string_view a, std::string_view b);

/// With its dot, in lower case.
std::string extension_of(const std::filesystem::path& path);

/// Without blanks at either end. A no-break space, as a paste from a web page brings, is a blank too.
std::string_view trimmed(std::string_view words);

/// The trimmed parts between the separators that no brackets enclose. Blank text has no parts.
std::vector<std::string> split(std::string_view words, char separator = ',');

/// The number that all of `words` spells, if any.
std::optional<std::int64_t> integer_in(std::string_view words);
std::optional<double> real_in(std::string_view words);

/// Such as "1.25 MB".
std::string describe_bytes(std::size_t bytes);

/// Such as "[?, 3, 224, 224]".
std::string describe_shape(const requant::shape& extents);

}  // namespace cli
