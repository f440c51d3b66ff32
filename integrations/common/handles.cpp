#include "common/handles.h"

#include <algorithm>
#include <functional>

namespace kiln::adapter {

void check(kiln_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<kiln_error, decltype(&kiln_error_free)> owner(error, kiln_error_free);
  const std::string_view hint = kiln_error_hint(error);
  fail("{}{}{}", kiln_error_message(error), hint.empty() ? "" : "; hint: ", hint);
}

Port::Port(const kiln_tensor_info& info)
    : name(info.name), type(info.type), shape(info.shape, info.shape + info.rank), bytes(info.bytes) {
  if (info.opt_shape == nullptr) return;
  min.assign(info.min_shape, info.min_shape + info.rank);
  opt.assign(info.opt_shape, info.opt_shape + info.rank);
  max.assign(info.max_shape, info.max_shape + info.rank);
}

bool Port::takes(const Shape& given) const {
  return std::ranges::equal(given, min, std::greater_equal()) && std::ranges::equal(given, max, std::less_equal());
}

Engine::Engine(kiln_engine* opened)
    : handle(opened, kiln_engine_free),
      inputs(ports_of(kiln_engine_input, opened, kiln_engine_input_count(opened))),
      outputs(ports_of(kiln_engine_output, opened, kiln_engine_output_count(opened))) {
  const std::string device = kiln_engine_device(opened);
  if (device != "cpu") gpu = std::stoi(device.substr(device.find(':') + 1));
}

}  // namespace kiln::adapter
