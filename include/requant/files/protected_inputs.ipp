// The files that each thread has read.
#pragma once

#include <utility>

#include <requant/core/error.hpp>
#include <requant/files/protected_inputs.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY protected_inputs*& innermost_protection() noexcept {
  thread_local protected_inputs* scope = nullptr;
  return scope;
}

}  // namespace detail

REQUANT_API_MEMBER protected_inputs::protected_inputs() : outer_(std::exchange(detail::innermost_protection(), this)) {}
REQUANT_API_MEMBER protected_inputs::~protected_inputs() { detail::innermost_protection() = outer_; }

REQUANT_API void protected_inputs::add(const std::filesystem::path& path) {
  if (detail::innermost_protection() == nullptr) return;
  const auto identity = detail::os::identity_of(path);
  if (!identity) return;
  for (protected_inputs* scope = detail::innermost_protection(); scope != nullptr; scope = scope->outer_) {
    scope->names_.try_emplace(*identity, path.string());
  }
}

REQUANT_API void protected_inputs::check(const std::filesystem::path& output) {
  const auto identity = detail::os::identity_of(output);
  if (!identity) return;
  for (const protected_inputs* scope = detail::innermost_protection(); scope != nullptr; scope = scope->outer_) {
    const auto found = scope->names_.find(*identity);
    if (found == scope->names_.end()) continue;
    detail::fail(output.string(), ": cannot write: it would replace ", found->second,
                 ", which is an input; choose another name for the output");
  }
}

}  // namespace requant
