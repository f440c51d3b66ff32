#include "cuda/codegen/wgmma_code.h"

#include <fmt/core.h>

namespace kiln::cuda {

std::string wgmma_function(int columns, const WgmmaOperands& operands) {
  const bool int8 = operands.int8, from_memory = !operands.a_in_registers;
  const int count = columns / 2;
  std::string sums, bindings;
  for (int i = 0; i < count; ++i) {
    sums += fmt::format("{}%{}", i > 0 ? "," : "", i);
    bindings += fmt::format("{}\"+{}\"(d[{}])", i > 0 ? "," : "", int8 ? 'r' : 'f', i);
  }
  const std::string left = from_memory ? fmt::format("%{}", count + 2)
                                       : fmt::format("{{%{},%{},%{},%{}}}", count + 2, count + 3, count + 4, count + 5);
  const std::string instruction =
      int8 ? fmt::format("m64n{}k32.s32.s8.s8 {{{}}}, {}, %{}, p", columns, sums, left, count)
      : operands.e4m3
          ? fmt::format("m64n{}k32.f32.e4m3.e4m3 {{{}}}, {}, %{}, p, 1, 1", columns, sums, left, count)
          : fmt::format("m64n{}k16.f32.f16.f16 {{{}}}, {}, %{}, p, 1, 1{}, {:d}", columns, sums, left, count,
                        from_memory ? fmt::format(", {:d}", operands.a_transposed) : "", operands.b_transposed);
  return fmt::format(
      "DEVICE void wgmma(Accumulator (&d)[{}], {}, uint64_t b, int adds) {{\n"
      "  asm volatile(\"{{.reg .pred p; setp.ne.b32 p, %{}, 0; wgmma.mma_async.sync.aligned.{};}}\""
      " : {} : \"l\"(b), \"r\"(adds), {});\n}}\n",
      count, from_memory ? "uint64_t a" : "const uint32_t (&a)[4]", count + 1, instruction, bindings,
      from_memory ? R"("l"(a))" : R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))");
}

}  // namespace kiln::cuda
