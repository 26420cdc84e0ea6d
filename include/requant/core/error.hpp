// The one exception type, and the helpers that word its messages.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <requant/core/config.hpp>

namespace requant {

/// Bad input. The message names the file, node or field, then the cause.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

inline void append(std::string& message, std::string_view words) { message += words; }

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& message, Number number) {
  std::array<char, 32> digits{};
  message.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

/// An enumeration or a class joins a message through its own `to_string`.
template <class Named>
  requires(!std::is_arithmetic_v<Named>) && requires(const Named& named) { to_string(named); }
void append(std::string& message, const Named& named) {
  message += to_string(named);
}

template <class Item>
void append(std::string& message, const std::vector<Item>& items) {
  message += '[';
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) message += ", ";
    append(message, items[i]);
  }
  message += ']';
}

/// Refers to one part of a message. With its type erased, each of the library's thousands of checks compiles to a call.
class message_part {
 public:
  explicit message_part(const char* words) noexcept : subject_(words), append_(&append_words) {}

  template <class Subject>
  explicit message_part(const Subject& subject) noexcept : subject_(&subject), append_(&append_as<Subject>) {}

  void append_to(std::string& message) const { append_(message, subject_); }

 private:
  static void append_words(std::string& message, const void* words) { message += static_cast<const char*>(words); }

  template <class Subject>
  static void append_as(std::string& message, const void* subject) {
    append(message, *static_cast<const Subject*>(subject));
  }

  const void* subject_;
  void (*append_)(std::string&, const void*);
};

#ifdef __cpp_exceptions

/// `reason` is for programs that are built without exceptions.
template <class Thrown>
[[noreturn]] void throw_or_abort(const Thrown& thrown, const char* /*reason*/) {
  throw thrown;
}

/// What `action()` returns or, if it throws a `Thrown`, what `handle` makes of that.
template <class Thrown, class Action, class Handler>
auto catching(Action&& action, const Handler& handle) -> decltype(action()) {
  try {
    return action();
  } catch (const Thrown& thrown) {
    return handle(thrown);
  }
}

#else

template <class Thrown>
[[noreturn]] void throw_or_abort(const Thrown&, const char* reason) {
  std::fprintf(stderr, "requant: %s\n", reason);
  std::abort();
}

template <class Thrown, class Action, class Handler>
auto catching(Action&& action, const Handler&) -> decltype(action()) {
  return action();
}

#endif

REQUANT_LAZY std::string joined(std::initializer_list<message_part> parts) {
  std::string message;
  for (const message_part& part : parts) {
    part.append_to(message);
  }
  return message;
}

[[noreturn]] REQUANT_COLD REQUANT_NOINLINE inline void fail_with(std::initializer_list<message_part> parts) {
  const std::string message = joined(parts);
  throw_or_abort(error(message), message.c_str());
}

}  // namespace detail

/// For operators, passes and tools that word their errors as the library does.
namespace messages {

/// Joins words, numbers, lists and anything with a `to_string`.
template <class... Parts>
std::string text(const Parts&... parts) {
  return detail::joined({detail::message_part(parts)...});
}

/// Throws an `error` with that text.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  detail::fail_with({detail::message_part(parts)...});
}

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) detail::fail_with({detail::message_part(parts)...});
}

/// Calls `action`, and puts `place` (a file, a node) in front of the message of any error that it throws.
template <class Action>
decltype(auto) within(std::string_view place, Action&& action) {
  return detail::catching<error>(action,
                                 [&](const error& cause) -> decltype(action()) { fail(place, ": ", cause.what()); });
}

}  // namespace messages

namespace detail {

using messages::fail;
using messages::require;
using messages::text;
using messages::within;

}  // namespace detail
}  // namespace requant
