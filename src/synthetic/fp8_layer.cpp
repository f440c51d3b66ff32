#include "synthetic/fp8_layer.h"

#include "base/narrow_floats.h"
#include "ops/conv.h"
#include "ops/elementwise.h"

namespace kiln::synthetic {

ValueId fp8_conv(Net& net, ValueId x, int64_t filters, const Window& window) {
  const Float8Format& format = float8_format(DataType::float8e4m3fn);
  const auto rounded = [&](ValueId value, double factor) {
    value = net.graph.add(Elementwise{{ScalarOp::clip, -format.largest, format.largest}},
                          {net.mul(value, net.scalar(factor))});
    return net.graph.add(
        Elementwise{{ScalarOp::round_digits, static_cast<float>(format.fraction_bits), format.least_normal}}, {value});
  };
  const ValueId levels = rounded(net.constant({filters, net.channels(x), window.kernel[0], window.kernel[1]}), 300);
  const ValueId weights = net.mul(levels, net.constant({filters, 1, 1, 1}, 1e-4, 4e-4));
  const ValueId input = net.mul(rounded(x, 512), net.scalar(1.0 / 512));
  return net.graph.add(Conv{window, 1}, {input, weights, net.constant({filters})});
}

}  // namespace kiln::synthetic
