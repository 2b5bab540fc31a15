// The three operations by bulk tensor copies, over maps of rank 3. A block
// moves one tile, and the many blocks of a multiprocessor keep its copy engine
// busy. The engine clips and pads the edges.

#pragma once

#include "combine.cuh"
#include "transpose.cuh"

struct Tiles {
  Order order;
  u32 side[3];    // of a tile, in elements
  int origin[3];  // of the box, in the source
  u32 bytes;      // of a tile
  Arithmetic arithmetic;
};

// open has a block's first thread set up its barrier to wait for some bytes.
__device__ inline void open(tile::Barrier& full, u32 bytes) {
  full.init(1);
  tile::fence_barrier_init();
  full.arrive_expect(bytes);
}

__device__ inline void store(const tile::TensorMap& dst, const void* from, int x, int y, int z) {
  tile::bulk_store(dst, from, x, y, z);
  tile::bulk_commit();
  tile::bulk_wait_read<0>();
}

// copy_bulk needs one thread.
__device__ inline void copy_bulk(const tile::TensorMap& dst, const tile::TensorMap& src, const Tiles& t) {
  __shared__ tile::Barrier full;
  char* box = tile::dynamic_shared<char>();
  const Point at = t.order[blockIdx.x];
  const int x = at.x * t.side[0], y = at.y * t.side[1], z = at.z * t.side[2];
  open(full, t.bytes);
  tile::bulk_load(box, src, full, x + t.origin[0], y + t.origin[1], z + t.origin[2]);
  full.wait(0);
  store(dst, box, x, y, z);
}

// reduce_bulk does its own arithmetic: the engine's is slower, and lacks most of
// the types, such as float32 for min and max.
template <int Threads> __device__ void reduce_bulk(const tile::TensorMap& dst, const tile::TensorMap& src, const Tiles& t) {
  __shared__ tile::Barrier full;
  Unit<16>* a = tile::dynamic_shared<Unit<16>>();
  Unit<16>* b = a + (t.bytes + 127) / 128 * 8;
  const Point at = t.order[blockIdx.x];
  const int x = at.x * t.side[0], y = at.y * t.side[1], z = at.z * t.side[2];
  if (threadIdx.x == 0) {
    open(full, 2 * t.bytes);
    tile::bulk_load(a, dst, full, x, y, z);
    tile::bulk_load(b, src, full, x, y, z);
  }
  __syncthreads();
  full.wait(0);
#pragma unroll 1
  for (u32 i = threadIdx.x; i < t.bytes / 16; i += Threads) a[i] = t.arithmetic(a[i], b[i]);
  tile::fence_bulk_store();
  __syncthreads();
  if (threadIdx.x == 0) store(dst, a, x, y, z);
}

// transpose_bulk turns a tile in place. Threads take its patches along the
// diagonals, so that neighbours use different banks both to read and to write.
template <int N, int Across> __device__ void transpose_bulk(const tile::TensorMap& dst, const tile::TensorMap& src, const Tiles& t) {
  constexpr int V = Patch<N>::Side, Side = Across * V;
  __shared__ __align__(128) Unit<16> square[Side][Across];
  __shared__ tile::Barrier full;
  const Point at = t.order[blockIdx.x];
  const int row = at.x * Side, col = at.y * Side;
  if (threadIdx.x == 0) {
    open(full, sizeof square);
    tile::bulk_load(square, src, full, col, row, at.z);
  }
  __syncthreads();
  full.wait(0);

  const u32 r = threadIdx.x % Across, c = (r + threadIdx.x / Across) % Across;
  Patch<N> patch;
#pragma unroll
  for (int i = 0; i < V; i++) patch.line[i] = square[r * V + i][c];
  __syncthreads();
#pragma unroll
  for (int j = 0; j < V; j++) square[c * V + j][r] = patch.column(j);
  tile::fence_bulk_store();
  __syncthreads();
  if (threadIdx.x == 0) store(dst, square, row, col, at.z);
}
