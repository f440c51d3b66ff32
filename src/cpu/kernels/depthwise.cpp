#include "cpu/kernels/entries.h"
#include "cpu/kernels/slide.h"

namespace kiln::cpu::KILN_ISA {

Slide find_slide(int64_t width, int64_t stride) { return slide_for<float>(width, stride); }

}  // namespace kiln::cpu::KILN_ISA
