// A fuzzer's bytes in the forms that the readers take.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include <requant/runtime/byte_stream.hpp>

#include "fuzz/targets.hpp"
#include "support/temporary_folder.hpp"

namespace requant::fuzz {

inline std::string_view as_text(input bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// The same file every time, alone in its folder.
inline std::filesystem::path as_file(input bytes) {
  static const test::temporary_folder folder;
  std::filesystem::path path = folder / "input";
  std::filesystem::remove(path);  // some file systems flush a file that is rewritten in place
  std::ofstream(path, std::ios::binary) << as_text(bytes);
  return path;
}

/// With the length and the checksum of its envelope made to fit the payload, if there is one.
inline std::vector<std::byte> resealed(const detail::file_format& format, input bytes) {
  const std::size_t envelope = format.seal({}).size();
  if (bytes.size() <= envelope) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> file = format.seal(bytes.subspan(envelope));
  std::ranges::copy(bytes.first(format.magic.size() + sizeof format.version), file.begin());
  file.shrink_to_fit();
  return file;
}

using action_list = std::initializer_list<std::function<void()>>;

/// Calls every action, and gives the messages of those that throw.
inline std::vector<std::string> refusals_of(action_list actions) {
  std::vector<std::string> refusals;
  for (const auto& action : actions) {
    try {
      action();
    } catch (const error& refusal) {
      refusals.emplace_back(refusal.what());
    }
  }
  return refusals;
}

/// Throws only if every action does.
inline void try_each(action_list actions) {
  const std::vector<std::string> refusals = refusals_of(actions);
  detail::require(refusals.size() < actions.size(), refusals);
}

}  // namespace requant::fuzz
