#pragma once

#include "synthetic/net.h"

namespace kiln::synthetic {

/// A convolution whose input and weights are quantized to E4M3 and dequantized, as the importer spells it.
ValueId fp8_conv(Net& net, ValueId x, int64_t filters, const Window& window);

}  // namespace kiln::synthetic
