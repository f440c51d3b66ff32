#pragma once

#include "engine/device.h"
#include "plan/queue.h"

namespace kiln {

std::unique_ptr<Queue> make_queue(const Device& device);

}  // namespace kiln
