// Copy and Reduce by threads. The units of a box are numbered in one run, so
// that every thread has work whatever the shape.

#pragma once

#include "combine.cuh"

struct Box {
  i64 dst_step[3], src_step[3];  // in bytes
  i64 src_start;                 // from src to the box's corner, which may lie outside the tensor
  Order units;
  u32 first[3], length[3];  // the part of the box that the source has
  u32 padding;              // each word of the rest
  Arithmetic arithmetic;

  __device__ bool has(Point p) const {
    return p.x - first[0] < length[0] && p.y - first[1] < length[1] && p.z - first[2] < length[2];
  }
  template <int N> __device__ Unit<N>* in_dst(char* dst, Point p) const {
    return reinterpret_cast<Unit<N>*>(dst + p.dot(dst_step));
  }
  template <int N> __device__ const Unit<N>* in_src(const char* src, Point p) const {
    return reinterpret_cast<const Unit<N>*>(src + (src_start + p.dot(src_step)));
  }
  template <int N> __device__ Unit<N> pad() const {
    Unit<N> v;
    for (auto& w : v.w) w = padding;
    return v;
  }
};

// Each thread has all of its Steps loads in flight before its first store.
template <int N, int Threads, int Steps> __device__ void copy_plain(char* dst, const char* src, const Box& box) {
  const u32 start = blockIdx.x * (Threads * Steps) + threadIdx.x;
  Unit<N> v[Steps];
  Unit<N>* to[Steps];
#pragma unroll
  for (int k = 0; k < Steps; k++) {
    const u32 i = start + k * Threads;
    const Point p = box.units[i];
    to[k] = box.in_dst<N>(dst, p);
    v[k] = box.pad<N>();
    if (i < box.units.count && box.has(p)) v[k] = *box.in_src<N>(src, p);
  }
#pragma unroll
  for (int k = 0; k < Steps; k++)
    if (start + k * Threads < box.units.count) *to[k] = v[k];
}

template <int N, int Threads, int Steps> __device__ void reduce_plain(char* dst, const char* src, const Box& box) {
  const u32 start = blockIdx.x * (Threads * Steps) + threadIdx.x;
  Unit<N> a[Steps], b[Steps];
  Unit<N>* to[Steps];
#pragma unroll
  for (int k = 0; k < Steps; k++) {
    const u32 i = start + k * Threads;
    const Point p = box.units[i];
    to[k] = box.in_dst<N>(dst, p);
    if (i < box.units.count) a[k] = *to[k], b[k] = *box.in_src<N>(src, p);
  }
#pragma unroll
  for (int k = 0; k < Steps; k++)
    if (start + k * Threads < box.units.count) *to[k] = box.arithmetic(a[k], b[k]);
}

// Each thread keeps Stages of its Steps units on their way into a ring of its
// own, so the block needs no barrier.
template <int N, int Threads, int Steps, int Stages, bool Reduce>
__device__ void box_pipelined(char* dst, const char* src, const Box& box) {
  __shared__ Unit<N> ring[Stages][1 + Reduce][Threads];
  const u32 t = threadIdx.x, start = blockIdx.x * (Threads * Steps) + t;

  auto fetch = [&](int k) {
    const u32 i = start + k * Threads;
    if (k < Steps && i < box.units.count) {
      const Point p = box.units[i];
      auto& stage = ring[k % Stages];
      if (Reduce || box.has(p)) tile::async_copy<N>(&stage[0][t], box.in_src<N>(src, p));
      else stage[0][t] = box.pad<N>();
      if constexpr (Reduce) tile::async_copy<N>(&stage[1][t], box.in_dst<N>(dst, p));
    }
    tile::async_commit();
  };

#pragma unroll
  for (int k = 0; k < Stages; k++) fetch(k);
#pragma unroll 1
  for (int k = 0; k < Steps && start + k * Threads < box.units.count; k++) {
    tile::async_wait<Stages - 1>();
    Unit<N> v = ring[k % Stages][0][t];
    if constexpr (Reduce) v = box.arithmetic(ring[k % Stages][1][t], v);
    *box.in_dst<N>(dst, box.units[start + k * Threads]) = v;
    fetch(k + Stages);
  }
}
