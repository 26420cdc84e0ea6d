#pragma once

#include <type_traits>
#include <utility>

namespace requant {

template <class Signature>
class function_ref;

/// A reference to a callable, which it neither owns nor copies: passing one never allocates.
template <class Result, class... Arguments>
class function_ref<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, function_ref>) && requires(const Callable& callable, Arguments&&... arguments) {
      static_cast<Result>(callable(static_cast<Arguments&&>(arguments)...));
    }
  function_ref(const Callable& callable) noexcept : callable_(&callable), call_(&call<Callable>) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  template <class Callable>
  static Result call(const void* callable, Arguments... arguments) {
    return (*static_cast<const Callable*>(callable))(std::forward<Arguments>(arguments)...);
  }

  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace requant
