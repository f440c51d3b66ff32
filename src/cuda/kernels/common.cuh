// What every kernel has. Kernels are C++17 for NVRTC 11 and later, and include no system header.
#pragma once

#define DEVICE __device__ __forceinline__

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

constexpr uint32_t ALL_LANES = ~0u;

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

// FP8. It is moved as a byte, and from sm_89 on a float can be stored as one.
enum E4m3 : uint8_t {};

struct alignas(64) TensorMap {
  char opaque[128];
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool FIRST, class A, class B>
struct EitherOf {
  using Type = A;
};
template <class A, class B>
struct EitherOf<false, A, B> {
  using Type = B;
};
template <bool FIRST, class A, class B>
using Either = typename EitherOf<FIRST, A, B>::Type;

// A constant as a value, to specialise a generic lambda.
template <int N>
struct Int {
  static constexpr int value = N;
};

// A pixel of a batch of pictures.
struct Position {
  int n, y, x;
  bool valid;
};

// Divides non-negative ints by a multiplication and a shift.
struct Divisor {
  int value;
  uint32_t multiplier, shift;

  DEVICE operator int() const { return value; }
};
DEVICE int operator/(int n, const Divisor& d) { return (__umulhi(n, d.multiplier) + n) >> d.shift; }
DEVICE int operator%(int n, const Divisor& d) { return n - n / d * d.value; }

// Under programmatic dependent launch, from sm_90 on, a kernel starts while the one before it still runs. Every kernel
// must call this before it reads anything but constants, and before it writes anything: the arena reuses memory.
DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, once every block of this one has called it or ended. Best called just after
// wait_for_inputs(): any sooner, and a queue of waiting kernels crowds the GPU.
DEVICE void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// How a kernel begins that has nothing to prepare.
DEVICE void begin_kernel() {
  wait_for_inputs();
  launch_dependents();
}

// The host turns this into an error. The kernel must skip the access.
DEVICE void report_bad_index(uint32_t* status) { *static_cast<volatile uint32_t*>(status) = 1; }

// An element as it is computed with.
template <class T>
DEVICE T widen(T value) {
  return value;
}
DEVICE float widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

DEVICE float widen(BFloat16 value) { return __uint_as_float(uint32_t(value.bits) << 16); }

template <class T>
using Wide = decltype(widen(T()));

DEVICE uint16_t two_e4m3(float low, float high) {
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  return pair;
}

// A computed value as it is stored.
template <class T, class Value>
DEVICE T narrow(Value value) {
  if constexpr (is_same<T, Half>) {
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(float(value)));
    return half;
  } else if constexpr (is_same<T, BFloat16>) {
    const uint32_t bits = __float_as_uint(float(value));
    return T{uint16_t(value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (is_same<T, E4m3> && is_same<Value, float>) {
    return T(uint8_t(two_e4m3(value, 0.f)));
  } else {
    return T(value);
  }
}

DEVICE uint32_t two_halves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  return narrow<Half>(low).bits | uint32_t(narrow<Half>(high).bits) << 16;
#endif
}

// Floats near this one are a unit apart, so adding it rounds, and leaves the integer in the low bits.
constexpr float ROUNDER = 3 << 22;

// An int8_t that is still to be rounded and clamped, which is quicker for four at once.
struct NearByte {
  float value;

  // Adding an odd zero point before the rounding would send ties the other way.
  template <int ZERO, bool HAS_TIES>
  static DEVICE NearByte of(float value) {
    if constexpr (ZERO % 2 != 0 && HAS_TIES) return {__fadd_rn(__fadd_rn(value, ROUNDER), ZERO - ROUNDER)};
    return {ZERO == 0 ? value : value + ZERO};
  }
  DEVICE explicit operator int8_t() const {
    return int8_t(__float_as_int(fminf(fmaxf(value, -128.f), 127.f) + ROUNDER));
  }
};

// N neighbouring elements, moved at once. They must be aligned to their size, or to 16 bytes if that is less.
template <class T, int N, bool IN_WORDS = (sizeof(T) < 4 && sizeof(T) * N >= 4)>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T items[N];

  DEVICE auto operator[](int i) const { return widen(items[i]); }
  DEVICE float as_float(int i) const { return items[i]; }
  template <class Value>
  DEVICE void set(const Value (&values)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) items[i] = narrow<T>(values[i]);
  }
};

// Small elements stay packed in their registers until they are used.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack<T, N, true> {
  static constexpr int PER_WORD = 4 / sizeof(T), BITS = 8 * sizeof(T);
  uint32_t words[N / PER_WORD];

  DEVICE auto operator[](int i) const {
    const uint32_t bits = words[i / PER_WORD] >> i % PER_WORD * BITS;
    if constexpr (is_same<T, Half> || is_same<T, BFloat16>) {
      return widen(T{uint16_t(bits)});
    } else {
      return T(bits & ((1u << BITS) - 1));
    }
  }
  // An int8_t as a float, by placing it in the low bits of a large one: a conversion would take three instructions.
  DEVICE float as_float(int i) const {
    return __uint_as_float(__byte_perm(words[i / 4] ^ 0x80808080, __float_as_uint(ROUNDER), 0x7650 + i % 4)) -
           (ROUNDER + 128);
  }
  template <class Value>
  DEVICE void set(const Value (&values)[N]) {
#pragma unroll
    for (int w = 0; w < N / PER_WORD; ++w) {
      const Value* v = values + w * PER_WORD;
      if constexpr (is_same<T, Half>) {
        words[w] = two_halves(v[0], v[1]);
      } else if constexpr (is_same<T, BFloat16>) {
        words[w] = narrow<T>(v[0]).bits | uint32_t(narrow<T>(v[1]).bits) << 16;
      } else if constexpr (is_same<T, E4m3> && is_same<Value, float>) {
        words[w] = __byte_perm(two_e4m3(v[0], v[1]), two_e4m3(v[2], v[3]), 0x5410);
#if __CUDA_ARCH__ >= 860
      } else if constexpr (is_same<Value, NearByte>) {
        asm("{.reg .b32 a, b, c, d; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3;"
            " cvt.rni.s32.f32 d, %4; cvt.pack.sat.s8.s32.b32 c, d, c, 0; cvt.pack.sat.s8.s32.b32 %0, b, a, c;}"
            : "=r"(words[w])
            : "f"(v[0].value), "f"(v[1].value), "f"(v[2].value), "f"(v[3].value));
#endif
      } else if constexpr (PER_WORD == 2) {
        words[w] = __byte_perm(T(v[0]), T(v[1]), 0x5410);
      } else {
        words[w] = __byte_perm(__byte_perm(T(v[0]), T(v[1]), 0x40), __byte_perm(T(v[2]), T(v[3]), 0x40), 0x5410);
      }
    }
  }
};

template <int N, class T>
DEVICE Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <class T, class Value, int N>
DEVICE void store_pack(T* to, const Value (&values)[N]) {
  Pack<T, N> pack;
  pack.set(values);
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// To global memory, and without a branch: that would keep the arithmetic of neighbouring stores from overlapping.
template <class T, int N>
DEVICE void store_if(bool wanted, T* to, const Pack<T, N>& pack) {
  constexpr int BYTES = sizeof(pack);
  if constexpr (BYTES < 4) {
    if (wanted) *reinterpret_cast<Pack<T, N>*>(to) = pack;
  } else {
    uint32_t words[BYTES / 4];
    memcpy(words, &pack, BYTES);
#pragma unroll
    for (int i = 0; i < BYTES / 4; i += 4) {
      const size_t address = __cvta_generic_to_global(to) + 4 * i;
      if constexpr (BYTES == 4) {
        asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2;}" ::"r"(int(wanted)),
                     "l"(address), "r"(words[0]));
      } else if constexpr (BYTES == 8) {
        asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3};}" ::"r"(int(wanted)),
                     "l"(address), "r"(words[0]), "r"(words[1]));
      } else {
        asm volatile(
            "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(int(wanted)),
            "l"(address), "r"(words[i]), "r"(words[i + 1]), "r"(words[i + 2]), "r"(words[i + 3]));
      }
    }
  }
}

template <class T, class Value, int N>
DEVICE void store_pack_if(bool wanted, T* to, const Value (&values)[N]) {
  Pack<T, N> pack;
  pack.set(values);
  store_if(wanted, to, pack);
}
