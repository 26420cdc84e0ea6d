#include "machine.hpp"

void cli::limit_process(const machine_arguments& given) { requant::set_limits(limits_of(given)); }
