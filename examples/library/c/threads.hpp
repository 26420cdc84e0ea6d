// What a requant_threads is.
#pragma once

#include <requant/requant.h>

#include <memory>

#include <requant/core/executor.hpp>

struct requant_threads {
  std::shared_ptr<requant::executor> shared;
};

namespace c_interface {

inline std::shared_ptr<requant::executor> executor_of(const requant_threads* threads) {
  return threads == nullptr ? nullptr : threads->shared;
}

}  // namespace c_interface
