// Errors and versions.
#include "errors.hpp"

#include <new>

#include <requant/core/config.hpp>

struct requant_error {
  requant_error_kind kind;
  std::string message;
};

namespace c_interface {
namespace {

/// Making an error takes memory, so this one is there beforehand.
requant_error out_of_memory{REQUANT_OUT_OF_MEMORY, "out of memory"};

requant_error* new_error(requant_error_kind kind, const char* message) noexcept {
  try {
    return new requant_error{kind, message};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace

requant_error* current_error() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const cli::usage_error& mistake) {
    return new_error(REQUANT_BAD_USAGE, mistake.what());
  } catch (const stopped& reason) {
    return new_error(REQUANT_STOPPED, reason.what());
  } catch (const std::exception& failure) {
    return new_error(REQUANT_BAD_INPUT, failure.what());
  } catch (...) {
    return new_error(REQUANT_STOPPED, "a callback has thrown an exception");
  }
}

}  // namespace c_interface

int requant_interface_version() { return REQUANT_INTERFACE_VERSION; }
const char* requant_version() { return REQUANT_VERSION; }

int requant_error_code(const requant_error* error) { return error == nullptr ? 0 : error->kind; }
const char* requant_error_message(const requant_error* error) { return error == nullptr ? "" : error->message.c_str(); }

void requant_error_free(requant_error* error) {
  if (error != &c_interface::out_of_memory) delete error;
}
