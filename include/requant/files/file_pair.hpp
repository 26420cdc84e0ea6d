// Writing a model that lies in two files: one that the user names, and its constants beside it.
#pragma once

#include <filesystem>
#include <system_error>

#include <requant/files/output_file.hpp>

namespace requant::detail {

/// Both files are complete before either replaces an earlier one. The earlier pair is set aside meanwhile, as
/// ".NAME.earlier.EXTENSION": a kill cannot leave a model beside the constants of another, and loses neither.
class file_pair {
 public:
  /// The user did not name the constants' file, so one that belongs to no earlier model is not replaced.
  REQUANT_LAZY file_pair(const std::filesystem::path& model_path, const std::filesystem::path& constants_path)
      : model(model_path), constants(constants_path) {
    const bool has_owner = is_there(model.target()) || is_there(aside(model));
    require(has_owner || !is_there(constants.target()), constants_path.string(), ": cannot write: it exists, and ",
            model_path.string(), " does not, so it belongs to something else; remove it, or choose another name");
  }

  output_file model;
  output_file constants;

  REQUANT_LAZY void commit() {
    model.finish();
    constants.finish();
    const naming_lock lock;
    try {
      set_aside();
      constants.commit();
      model.commit();
    } catch (const error&) {
      put_back(constants);
      put_back(model);
      throw;
    }
    discard(aside(model));
    discard(aside(constants));
  }

 private:
  using path = std::filesystem::path;

  REQUANT_LAZY static bool is_there(const path& file) {
    std::error_code is_absent;
    return std::filesystem::exists(file, is_absent);
  }

  REQUANT_LAZY static void discard(const path& file) {
    std::error_code is_absent;
    std::filesystem::remove(file, is_absent);
  }

  REQUANT_LAZY static path aside(const output_file& file) {
    const path& target = file.target();
    return target.parent_path() / text(".", target.stem().string(), ".earlier", target.extension().string());
  }

  REQUANT_LAZY static void move_aside(const output_file& file) {
    std::error_code problem;
    std::filesystem::rename(file.target(), aside(file), problem);
    require(!problem, file.target().string(), ": cannot write: ", problem.message());
  }

  REQUANT_LAZY static void put_back(const output_file& file) {
    std::error_code stays_aside;
    std::filesystem::rename(aside(file), file.target(), stays_aside);
  }

  /// Without the model's file, what lies aside is from a write that was killed, and is the pair to keep.
  REQUANT_LAZY void set_aside() const {
    if (is_there(model.target())) {
      discard(aside(model));
      discard(aside(constants));
      move_aside(model);
    }
    if (is_there(constants.target()) && !is_there(aside(constants))) move_aside(constants);
  }
};

}  // namespace requant::detail
