// Samples to calibrate or judge on, with the states that --carry adds to them.
#pragma once

#include <memory>
#include <optional>

#include <requant/pipeline/feedback.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "machine.hpp"

namespace cli {

class calibration_samples {
 public:
  calibration_samples(const arguments& given, const data_arguments& data, const requant::graph& model,
                      const requant::plan_options& running)
      : stored_(open_data(data, model, "")) {
    if (data.carried.empty()) return;
    requant::detail::within(given.model.path.string(),
                            [&] { with_states_.emplace(*stored_, in_float_.emplace(model, running), carried(data)); });
  }
  calibration_samples(const calibration_samples&) = delete;
  calibration_samples& operator=(const calibration_samples&) = delete;

  requant::data_source& source() { return with_states_ ? *with_states_ : *stored_; }

 private:
  std::unique_ptr<requant::data_source> stored_;
  std::optional<requant::session> in_float_;
  std::optional<requant::carried_data> with_states_;
};

}  // namespace cli
