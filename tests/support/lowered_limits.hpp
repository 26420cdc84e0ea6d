// Other limits for the length of a test.
#pragma once

#include <requant/core/limits.hpp>

namespace requant::test {

class lowered_limits {
 public:
  explicit lowered_limits(const resource_limits& limits) noexcept { set_limits(limits); }
  lowered_limits(const lowered_limits&) = delete;
  lowered_limits& operator=(const lowered_limits&) = delete;
  ~lowered_limits() { set_limits(usual_); }

 private:
  resource_limits usual_ = current_limits();
};

}  // namespace requant::test
