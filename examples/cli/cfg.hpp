// What the command gives a Compass job beside its fields.
#pragma once

#include <requant/compass/job.hpp>

#include "commands.hpp"

namespace cli {

requant::compass_options compass_options_for(const requant::plan_options& running, progress_function progress);

}  // namespace cli
