#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cpu/kernels/kernels.h"

namespace kiln::cpu {

/// An instruction set, and the kernels compiled for it.
struct Isa {
  std::string_view name;
  const Kernels* kernels;
  const Int8Kernels* int8;
  // These are null where it has none.
  const PairedKernels* paired = nullptr;
  const BFloatKernels* bfloat16 = nullptr;
  const TileKernels* tiles = nullptr;
  const HalfKernels* halves = nullptr;
};

/// Those that this processor can run, the best first. The last emulates AMX and FP16, slowly, for tests.
const std::vector<Isa>& available_isas();

/// The one that KILN_CPU_ISA names, or else the best. Throws Error for a name that is not available.
const Isa& chosen_isa();

/// Whether the processor adds vectors in units of their own, at full speed beside its multiply-adds.
bool has_separate_adders();

/// Tells kinds of processor apart, for keeping timings.
std::string processor_identity();

}  // namespace kiln::cpu
