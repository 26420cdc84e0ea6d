#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include <requant/core/config.hpp>

namespace requant {
namespace detail {

using shared_object = std::shared_ptr<void>;

/// One type of deleter gives one type of control block, whatever the object is.
REQUANT_NOINLINE inline shared_object share(void* object, void (*destroy)(void*)) { return {object, destroy}; }

template <class Object>
void destroy_as(void* object) {
  delete static_cast<Object*>(object);
}

}  // namespace detail

template <class Signature>
class shared_function;

/// Owns a callable, which its copies share. The library has hundreds of types of step, and `std::function` compiles
/// five times as many functions for each.
template <class Result, class... Arguments>
class shared_function<Result(Arguments...)> {
 public:
  shared_function() = default;
  shared_function(std::nullptr_t) noexcept {}

  template <class Callable>
    requires(!std::is_same_v<Callable, shared_function>) &&
                requires(Callable& callable, Arguments... arguments) { callable(arguments...); }
  shared_function(Callable callable)
      : callable_(detail::share(static_cast<void*>(new Callable(static_cast<Callable&&>(callable))),
                                &detail::destroy_as<Callable>)),
        call_(&call<Callable>) {}

  explicit operator bool() const noexcept { return callable_ != nullptr; }
  bool operator==(std::nullptr_t) const noexcept { return callable_ == nullptr; }

  Result operator()(Arguments... arguments) const { return call_(callable_.get(), arguments...); }

 private:
  template <class Callable>
  static Result call(void* callable, Arguments... arguments) {
    return static_cast<Result>((*static_cast<Callable*>(callable))(arguments...));
  }

  detail::shared_object callable_;
  Result (*call_)(void*, Arguments...) = nullptr;
};

}  // namespace requant
