#include "bindings.h"
#include "detector.h"
#include "kiln/log.h"

namespace kiln::python {
namespace {

nb::object package_member(const char* module, const char* name) { return nb::module_::import_(module).attr(name); }

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = package_member("kilnrt._messages", "Error");
    PyErr_SetObject(type.ptr(), type(text(error.what()), text(error.hint())).ptr());
  }
}

void forward_message(LogLevel level, std::string_view message) {
  const nb::gil_scoped_acquire acquire;
  package_member("kilnrt._messages", "receive")(static_cast<int>(level), text(message));
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_core, module) {
  using namespace kiln::python;
  module.attr("version") = KILN_VERSION;
  // Engines in global variables and reference cycles outlive the interpreter, which is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  kiln::set_log_callback(forward_message);
  // An inference that the fork waits for may need the GIL, to log.
  package_member("os", "register_at_fork")(
      nb::arg("before") = nb::cpp_function(kiln::pause_for_fork, nb::call_guard<nb::gil_scoped_release>()),
      nb::arg("after_in_parent") = nb::cpp_function(kiln::resume_after_fork));
  bind_engine(module);
  bind_detector(module);
  bind_doctor(module);
  bind_exchange(module);
  bind_gpu(module);
  bind_pipeline(module);
  bind_tensorrt(module);
}
