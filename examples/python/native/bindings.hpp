// The parts of the module, which requant/_native.pyi declares.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace binding {

namespace nb = nanobind;

using without_lock = nb::call_guard<nb::gil_scoped_release>;

void bind_models(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_running(nb::module_& module);
void bind_compass(nb::module_& module);

}  // namespace binding
