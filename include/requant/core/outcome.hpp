// Errors as values, for callers that must not be thrown at.
#pragma once

#include <array>
#include <concepts>
#include <exception>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include <requant/core/error.hpp>

namespace requant {

/// A result, or the message that says why there is none.
template <class T>
class [[nodiscard]] outcome {
 public:
  explicit outcome(T result) : result_(std::move(result)) {}

  /// Allocates nothing, so it can report a lack of memory. A message is cut at 511 characters.
  static outcome failure(std::string_view message) noexcept {
    outcome failed;
    message.copy(failed.message_.data(), failed.message_.size() - 1);
    return failed;
  }

  explicit operator bool() const noexcept { return result_.has_value(); }

  /// There must be a result.
  T& operator*() noexcept { return *operator->(); }
  const T& operator*() const noexcept { return *operator->(); }
  T* operator->() noexcept { return result_ ? &*result_ : nullptr; }
  const T* operator->() const noexcept { return result_ ? &*result_ : nullptr; }

  /// Empty if there is a result.
  const char* message() const noexcept { return message_.data(); }

 private:
  outcome() = default;

  std::optional<T> result_;
  std::array<char, 512> message_{};
};

/// What `action()` returns, or the message of the `std::exception` that it throws. Nothing becomes `std::monostate`.
template <std::invocable Action>
auto attempt(Action&& action) noexcept {
  using returned = std::remove_cvref_t<std::invoke_result_t<Action>>;
  if constexpr (std::is_void_v<returned>) {
    return attempt([&] {
      action();
      return std::monostate{};
    });
  } else {
    return detail::catching<std::exception>(
        [&] { return outcome<returned>(action()); },
        [](const std::exception& cause) { return outcome<returned>::failure(cause.what()); });
  }
}

}  // namespace requant
