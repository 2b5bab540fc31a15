// The arithmetic of Reduce. It is Go's: integers wrap, a NaN wins min and max,
// -0 is less than +0, and subnormal numbers are kept.
//
// The type and the operation are run-time values. These kernels wait for
// memory, so the branch is free, and the PTX has one kernel in place of 36.

#pragma once

#include "common.cuh"

enum Operation : u32 { Add, Min, Max };
enum Type : u32 { I8, U8, I16, U16, F16, BF16, I32, U32, F32, I64, U64, F64 };

struct Half {
  u16 bits;

  enum : short { infinity = 0x7c00 };

  __device__ Half operator+(Half b) const {
    // float has enough spare bits that rounding twice changes nothing.
    Half sum;
    asm("{ .reg .f32 x, y; cvt.f32.f16 x, %1; cvt.f32.f16 y, %2; add.rn.f32 x, x, y; cvt.rn.f16.f32 %0, x; }"
        : "=h"(sum.bits) : "h"(bits), "h"(b.bits));
    return sum;
  }
};

struct Brain {
  u16 bits;

  enum : short { infinity = 0x7f80 };

  __device__ Brain operator+(Brain b) const {
    const float sum = __uint_as_float(u32(bits) << 16) + __uint_as_float(u32(b.bits) << 16);
    const u32 s = __float_as_uint(sum);
    return {u16(sum != sum ? 0x7fff : (s + 0x7fff + (s >> 16 & 1)) >> 16)};
  }
};

// extreme is min or max of two floating-point numbers, given as their bits in a
// signed integer.
template <Operation O, class S> __device__ S extreme(S a, S b, S infinity) {
  constexpr S magnitude = S(~0ull >> (65 - 8 * sizeof(S)));
  if ((a & magnitude) > infinity || (b & magnitude) > infinity) return magnitude;
  const bool less = (a & b) < 0 ? a > b : a < b;
  return less == (O == Min) ? a : b;
}

template <int N, class T, class F> __device__ Unit<N> each(Unit<N> a, Unit<N> b, F f) {
  if constexpr (sizeof(T) <= N) {
    T x[N / sizeof(T)], y[N / sizeof(T)];
    memcpy(x, &a, N);
    memcpy(y, &b, N);
#pragma unroll
    for (int i = 0; i < int(N / sizeof(T)); i++) x[i] = f(x[i], y[i]);
    memcpy(&a, x, N);
  }
  return a;
}

template <int N, class T> __device__ Unit<N> add(Unit<N> a, Unit<N> b) {
  return each<N, T>(a, b, [](T x, T y) { return T(x + y); });
}

template <int N, Operation O, class T> __device__ Unit<N> integers(Unit<N> a, Unit<N> b) {
  return each<N, T>(a, b, [](T x, T y) { return (x < y) == (O == Min) ? x : y; });
}

template <int N, Operation O, class S> __device__ Unit<N> floats(Unit<N> a, Unit<N> b, S infinity) {
  return each<N, S>(a, b, [=](S x, S y) { return extreme<O>(x, y, infinity); });
}

template <int N, Operation O> __device__ Unit<N> extremes(Unit<N> a, Unit<N> b, Type type) {
  switch (type) {
    case I8: return integers<N, O, signed char>(a, b);
    case U8: return integers<N, O, unsigned char>(a, b);
    case I16: return integers<N, O, short>(a, b);
    case U16: return integers<N, O, u16>(a, b);
    case I32: return integers<N, O, int>(a, b);
    case U32: return integers<N, O, u32>(a, b);
    case I64: return integers<N, O, i64>(a, b);
    case U64: return integers<N, O, u64>(a, b);
    case F16:
    case BF16: return floats<N, O, short>(a, b, type == F16 ? short(Half::infinity) : short(Brain::infinity));
    case F32: return floats<N, O, int>(a, b, 0x7f800000);
    default: return floats<N, O, i64>(a, b, 0x7ff0000000000000);
  }
}

// Arithmetic is what to do with each pair of elements.
struct Arithmetic {
  Operation operation;
  Type type;

  template <int N> __device__ Unit<N> operator()(Unit<N> a, Unit<N> b) const {
    if (operation == Min) return extremes<N, Min>(a, b, type);
    if (operation == Max) return extremes<N, Max>(a, b, type);
    switch (type) {
      case F32: return add<N, float>(a, b);
      case F16: return add<N, Half>(a, b);
      case BF16: return add<N, Brain>(a, b);
      case F64: return add<N, double>(a, b);
      case I8:
      case U8: return add<N, unsigned char>(a, b);
      case I16:
      case U16: return add<N, u16>(a, b);
      case I32:
      case U32: return add<N, u32>(a, b);
      default: return add<N, u64>(a, b);
    }
  }
};
