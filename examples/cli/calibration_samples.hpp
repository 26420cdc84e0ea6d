// Samples to calibrate or judge on, with the states that --carry adds to them.
#pragma once

#include <optional>

#include <requant/evaluate/feedback.hpp>
#include <requant/quantize/calibrate/shards.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "machine.hpp"
#include "words.hpp"

namespace cli {

class calibration_samples {
 public:
  calibration_samples(const arguments& given, const data_arguments& data, const requant::graph& model,
                      const requant::plan_options& running)
      : stored_(data, model) {
    if (data.carried.empty()) return;
    within(given.model.name(), [&] {
      requant::check_variation(stored_, model);  // a state may vary although the samples do not
      with_states_.emplace(stored_, in_float_.emplace(model, running), carried(data));
    });
  }
  calibration_samples(const calibration_samples&) = delete;
  calibration_samples& operator=(const calibration_samples&) = delete;

  requant::data_source& source() {
    if (with_states_) return *with_states_;
    return stored_;
  }

  const sample_set& stored() const noexcept { return stored_; }

 private:
  sample_set stored_;
  std::optional<requant::session> in_float_;
  std::optional<requant::carried_data> with_states_;
};

}  // namespace cli
