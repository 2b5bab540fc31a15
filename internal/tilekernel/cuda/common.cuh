// What the kernels share. Their parameter structs have twins in params.go.

#pragma once

#include "tile.cuh"

using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// Unit is the N bytes that a thread moves in one access.
template <int N> struct alignas(N) Unit { u32 w[N / 4]; };
template <> struct Unit<2> { u16 w[1]; };
template <> struct Unit<1> { unsigned char w[1]; };

// Divisor divides numbers below 2^31 with one multiplication.
struct Divisor {
  u32 value, magic, shift;

  // split leaves the quotient in n and returns the remainder.
  __device__ u32 split(u32& n) const {
    const u32 whole = n;
    n = (__umulhi(whole, magic) + whole) >> shift;
    return whole - n * value;
  }
};

// Point is a position in a box, innermost first.
struct Point {
  u32 x, y, z;

  __device__ i64 dot(const i64 (&step)[3]) const { return x * step[0] + y * step[1] + z * step[2]; }
};

// Order numbers the points of a box, x fastest.
struct Order {
  u32 count;
  Divisor cols, rows;

  __device__ Point operator[](u32 i) const {
    const u32 x = cols.split(i), y = rows.split(i);
    return {x, y, i};
  }
};
