// The native module of the Python package.
#include <cstring>
#include <exception>

#include <requant/core/error.hpp>

#include "bindings.hpp"
#include "cli/commands.hpp"

namespace binding {
namespace {

/// A message may quote a file's own bytes, which need not be UTF-8.
void raise_as(nb::handle errors, const char* name, const char* message) {
  const auto length = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object words = nb::steal(PyUnicode_DecodeUTF8(message, length, "backslashreplace"));
  PyErr_SetObject(nb::getattr(errors, name).ptr(), words.ptr());
}

void translate(const std::exception_ptr& thrown, void* errors) {
  try {
    std::rethrow_exception(thrown);
  } catch (const cli::usage_error& mistake) {
    raise_as(static_cast<PyObject*>(errors), "UsageError", mistake.what());
  } catch (const requant::error& failure) {
    raise_as(static_cast<PyObject*>(errors), "Error", failure.what());
  }
}

}  // namespace
}  // namespace binding

NB_MODULE(_native, module) {
  namespace nb = nanobind;
  nb::register_exception_translator(binding::translate, nb::module_::import_("requant._errors").release().ptr());
  module.attr("version") = REQUANT_VERSION;
  module.def("isas", cli::isa_names);
  binding::bind_models(module);
  binding::bind_jobs(module);
  binding::bind_running(module);
  binding::bind_compass(module);
}
