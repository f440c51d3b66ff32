#pragma once

#include "synthetic/random.h"

namespace kiln::test {

using synthetic::Random;
using synthetic::random_inputs;

}  // namespace kiln::test
