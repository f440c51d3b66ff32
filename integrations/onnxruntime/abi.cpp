#include "onnxruntime/abi.h"

#include <stdexcept>

namespace kiln::ort {

void check(Status* status) {
  if (status != nullptr) throw std::runtime_error(status_message(OwnedStatus(status).get()));
}

}  // namespace kiln::ort
