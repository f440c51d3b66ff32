#include "cpu/kernels/entries.h"
#include "cpu/kernels/tile.h"

namespace kiln::cpu::KILN_ISA {

extern const Kernels kernels = {
    .lanes = lanes,
    .tile_rows = tile_rows,
    .multiply = multiply_floats,
    .multiply_depthwise = multiply_depthwise,
    .multiply_dots = multiply_dots,
    .slide = find_slide,
    .finish = find_finish,
    .vector_function = find_vector_function,
    .copy = copy_matrix,
    .work_on_lines = work_on_lines,
    .advance_softmax = advance_softmax,
    .blend = blend_pixel,
    .winograd = find_winograd,
};

}  // namespace kiln::cpu::KILN_ISA
