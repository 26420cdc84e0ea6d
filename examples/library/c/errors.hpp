// Turning exceptions into the errors of the C interface.
#pragma once

#include <requant/requant.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cli/commands.hpp"

namespace c_interface {

/// A callback has ended the work. It is no `requant::error`, since the library recovers from some of those.
class stopped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// To be called while an exception is handled.
requant_error* current_error() noexcept;

template <class Action>
requant_error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

/// `pointer`, which is the argument called `name`, if it is not null.
template <class Pointer>
Pointer required(Pointer pointer, std::string_view name) {
  if (pointer == nullptr) throw cli::usage_error("the argument '" + std::string(name) + "' is null");
  return pointer;
}

/// Hands the caller the object that `make` gives, or null.
template <class Object, class Make>
requant_error* created(Object** place, std::string_view name, const Make& make) noexcept {
  return guarded([&] {
    *required(place, name) = nullptr;
    *place = make().release();
  });
}

}  // namespace c_interface
