// requant run
#include <cstddef>
#include <vector>

#include <requant/io/numpy.hpp>
#include <requant/pipeline/feedback.hpp>
#include <requant/runtime/session.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "machine.hpp"
#include "models.hpp"

void cli::run(const arguments& given) {
  using requant::detail::within;
  const std::string model_name = given.model.path.string();
  const machine cpu(given.machine);
  requant::session model(load(given.model, {.raw = given.raw}), cpu.options());
  requant::feedback loop = within(model_name, [&] { return requant::feedback(model, carried(given.data)); });
  const auto data = open_data(given.data, model.model(), "running");

  requant::array_writer writer(given.output, requant::detail::names_of(model.model(), model.model().outputs),
                               data->size());
  for (std::size_t index = 0; index < data->size(); ++index) {
    std::vector<requant::tensor> inputs = data->sample(index);
    writer.append(within(requant::detail::text(model_name, ", sample ", index), [&] { return loop.run(inputs); }));
  }
  writer.commit();
}
