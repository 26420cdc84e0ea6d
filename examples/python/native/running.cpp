// Sessions and decoders. They run without the interpreter's lock, and so each has a lock of its own.
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/evaluate/feedback.hpp>
#include <requant/runtime/decoder.hpp>
#include <requant/runtime/session.hpp>

#include "bindings.hpp"
#include "cli/calls.hpp"
#include "cli/machine.hpp"
#include "cli/sample_supply.hpp"
#include "job.hpp"

namespace binding {
namespace {

requant::plan_options with_own_limits(const cli::machine& cpu, const job& asked) {
  requant::plan_options options = cpu.options();
  options.limits = cli::limits_of(asked.given.machine);
  return options;
}

/// The interpreter's lock is let go first, so that no thread waits for `own` while it holds that.
template <class Action>
auto in_turn(std::mutex& own, const Action& action) {
  const nb::gil_scoped_release unlocked;
  const std::scoped_lock turn(own);
  return action();
}

class shared_session {
 public:
  shared_session(const cli::held_model& model, const job& asked)
      : cpu_(asked.given.machine),
        session_(*model.graph, with_own_limits(cpu_, asked)),
        loop_(session_, cli::carried(asked.given.data)),
        inputs_(requant::fed_inputs(*model.graph, optional_inputs(*model.graph, cli::carried(asked.given.data)))) {}

  std::vector<std::string> required_inputs() const {
    std::vector<std::string> names;
    for (const requant::fed_input& input : inputs_) {
      if (!input.is_optional) names.push_back(input.declared.name);
    }
    return names;
  }

  nb::list run(const std::vector<std::optional<array>>& arrays) {
    std::vector<std::optional<requant::tensor>> views(arrays.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i]) views[i] = view_of(*arrays[i]);
    }
    return arrays_of(in_turn(turn_, [&] {
      std::vector<requant::tensor> tensors = cli::fitted_to_inputs(inputs_, std::move(views));
      return loop_.run(tensors);
    }));
  }

  void reset() {
    in_turn(turn_, [&] { loop_.reset(); });
  }

 private:
  cli::machine cpu_;
  requant::session session_;
  requant::feedback loop_;
  std::vector<requant::fed_input> inputs_;
  std::mutex turn_;
};

class shared_decoder {
 public:
  shared_decoder(const cli::held_model& model, const job& asked, const requant::decoder_options& choices)
      : cpu_(asked.given.machine), decoder_(*model.graph, choices, with_own_limits(cpu_, asked)) {}

  nb::list run(const std::vector<array>& arrays) {
    std::vector<requant::tensor> views;
    std::ranges::transform(arrays, std::back_inserter(views), view_of);
    return arrays_of(in_turn(turn_, [&] { return decoder_.run(views); }));
  }

  std::size_t length() {
    return in_turn(turn_, [&] { return decoder_.length(); });
  }

  void reset() {
    in_turn(turn_, [&] { decoder_.reset(); });
  }

 private:
  cli::machine cpu_;
  requant::decoder decoder_;
  std::mutex turn_;
};

}  // namespace

void bind_running(nb::module_& module) {
  nb::class_<shared_session>(module, "Session")
      .def(nb::init<const cli::held_model&, const job&>(), without_lock())
      .def("required_inputs", &shared_session::required_inputs)
      .def("run", &shared_session::run)
      .def("reset", &shared_session::reset);

  nb::class_<requant::decoder_options>(module, "DecoderOptions")
      .def(nb::init<>())
      .def_rw("mask", &requant::decoder_options::mask)
      .def_rw("positions", &requant::decoder_options::positions)
      .def_rw("capacity", &requant::decoder_options::capacity);

  nb::class_<shared_decoder>(module, "Decoder")
      .def(nb::init<const cli::held_model&, const job&, const requant::decoder_options&>(), without_lock())
      .def("run", &shared_decoder::run)
      .def("length", &shared_decoder::length)
      .def("reset", &shared_decoder::reset);
}

}  // namespace binding
