#pragma once

#include "support/random.h"
#include "synthetic/net.h"

namespace kiln::test {

using synthetic::Net;
using synthetic::square_window;

}  // namespace kiln::test
