#include "cpu/isa.h"

#include <cstdlib>
#include <fstream>

#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#define KILN_DECLARE_KERNELS(isa)            \
  namespace isa {                            \
  extern const Kernels kernels;              \
  extern const Int8Kernels int8_kernels;     \
  extern const PairedKernels paired_kernels; \
  extern const BFloatKernels bfloat_kernels; \
  extern const TileKernels tile_kernels;     \
  extern const HalfKernels half_kernels;     \
  }

namespace kiln::cpu {

KILN_DECLARE_KERNELS(portable)
KILN_DECLARE_KERNELS(avx2)
KILN_DECLARE_KERNELS(avx2_vnni)
KILN_DECLARE_KERNELS(avx512)
KILN_DECLARE_KERNELS(avx512_vnni)
KILN_DECLARE_KERNELS(avx512_bf16)
KILN_DECLARE_KERNELS(neon)
KILN_DECLARE_KERNELS(neon_fp16)
KILN_DECLARE_KERNELS(neon_dot)
KILN_DECLARE_KERNELS(neon_i8mm)

namespace {

#if defined(__x86_64__)
struct CpuidLeaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  CpuidLeaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

/// Linux must be asked for the tile registers. It refuses if it is old, or if a thread's signal stack is too small.
bool may_use_amx() {
  constexpr unsigned bf16_tile_int8 = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr int request_permission = 0x1023, tile_data = 18;
  return (CpuidLeaf(7, 0).edx & bf16_tile_int8) == bf16_tile_int8 &&
         syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}
#endif

std::vector<Isa> detect_isas() {
  std::vector<Isa> isas = {{"portable", &portable::kernels, &portable::int8_kernels}};
  // A copy of the best so far, under another name.
  [[maybe_unused]] const auto add = [&](std::string_view name) -> Isa& {
    Isa better = isas.front();
    better.name = name;
    return *isas.insert(isas.begin(), better);
  };
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (CpuidLeaf(1, 0).ecx & bit_F16C) != 0;
  constexpr unsigned avx_vnni_bit = 1U << 4, avx512_bf16_bit = 1U << 5;
  if (has_avx2) {
    isas.insert(isas.begin(), {"avx2", &avx2::kernels, &avx2::int8_kernels, &avx2::paired_kernels});
    if ((CpuidLeaf(7, 1).eax & avx_vnni_bit) != 0) add("avx2-vnni").int8 = &avx2_vnni::int8_kernels;
  }
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.insert(isas.begin(), {"avx512", &avx512::kernels, &avx512::int8_kernels, &avx512::paired_kernels});
    if (__builtin_cpu_supports("avx512vnni")) add("avx512-vnni").int8 = &avx512_vnni::int8_kernels;
    if ((CpuidLeaf(7, 1).eax & avx512_bf16_bit) != 0) {
      add("avx512-bf16").bfloat16 = &avx512_bf16::bfloat_kernels;
      if (may_use_amx()) add("amx").tiles = &avx512_bf16::tile_kernels;
    }
  }
#elif defined(__aarch64__)
  isas.insert(isas.begin(), {"neon", &neon::kernels, &neon::int8_kernels});
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0) add("neon-fp16").halves = &neon_fp16::half_kernels;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    add("neon-dot").int8 = &neon_dot::int8_kernels;
    constexpr uint64_t i8mm_bf16 = 1U << 13 | 1U << 14;
    if ((getauxval(AT_HWCAP2) & i8mm_bf16) == i8mm_bf16) {
      Isa& isa = add("neon-i8mm");
      isa.int8 = &neon_i8mm::int8_kernels;
      isa.bfloat16 = &neon_i8mm::bfloat_kernels;
    }
  }
#endif
  isas.push_back({"amx-emulated", &portable::kernels, &portable::int8_kernels, nullptr, &portable::bfloat_kernels,
                  &portable::tile_kernels, &portable::half_kernels});
  return isas;
}

}  // namespace

const std::vector<Isa>& available_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

const Isa& chosen_isa() {
  const char* setting = std::getenv("KILN_CPU_ISA");  // NOLINT(concurrency-mt-unsafe)
  if (setting == nullptr || *setting == '\0') return available_isas().front();
  std::string names;
  for (const Isa& isa : available_isas()) {
    if (isa.name == setting) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", isa.name);
  }
  throw Error(fmt::format("KILN_CPU_ISA is \"{}\", which is no instruction set of this processor", setting),
              fmt::format("unset it, or choose among {}", names));
}

bool has_separate_adders() {
#if defined(__x86_64__)
  constexpr unsigned zen_3_family = 0x19 - 0xf;  // as the extended field has it
  static const bool has =
      CpuidLeaf(0, 0).ebx == signature_AMD_ebx && (CpuidLeaf(1, 0).eax >> 20 & 0xff) >= zen_3_family;
  return has;
#else
  return false;
#endif
}

std::string processor_identity() {
#if defined(__x86_64__)
  return fmt::format("{:x}-{:x}", CpuidLeaf(0, 0).ebx, CpuidLeaf(1, 0).eax);
#else
  std::string identity;
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> identity;
  return identity;
#endif
}

}  // namespace kiln::cpu
