// Keeping a job from writing over the files that it reads.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <requant/files/system.hpp>

namespace requant {

/// While one lives, the library refuses to replace any file that it has read on this thread since, by whatever path or
/// link: models with their external data, samples, labels and statistics. They may nest.
class protected_inputs {
 public:
  protected_inputs();
  protected_inputs(const protected_inputs&) = delete;
  protected_inputs& operator=(const protected_inputs&) = delete;
  ~protected_inputs();

  /// Counts a file as read. The library does so for each that it opens or lists.
  REQUANT_API static void add(const std::filesystem::path& path);

  /// Refuses a path to one of those files.
  REQUANT_API static void check(const std::filesystem::path& output);

 private:
  protected_inputs* outer_;
  std::map<detail::os::file_identity, std::string> names_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/files/protected_inputs.ipp>
#endif
