// Transposes, most of them through shared memory, a tile at a time.

#pragma once

#include "common.cuh"

struct Matrices {
  i64 dst_row, dst_plane, src_row, src_plane;  // in bytes
  u32 rows, cols;                              // of the source, in elements
  Order tiles;                                 // x runs down the source, so along the destination
};

// transpose_plain moves single elements, so it takes any alignment.
template <int N, int Side, int Threads> __device__ void transpose_plain(char* dst, const char* src, const Matrices& m) {
  constexpr int Lines = Threads / Side, Steps = Side / Lines;
  __shared__ Unit<N> square[Side][Side + (N < 4 ? 4 / N : 1)];
  const Point at = m.tiles[blockIdx.x];
  const u32 row = at.x * Side, col = at.y * Side, x = threadIdx.x % Side, y = threadIdx.x / Side;

  src += at.z * m.src_plane + (row + y) * m.src_row + i64(col + x) * N;
  Unit<N> v[Steps] = {};
#pragma unroll
  for (int k = 0; k < Steps; k++)
    if (row + y + k * Lines < m.rows && col + x < m.cols)
      v[k] = *reinterpret_cast<const Unit<N>*>(src + k * Lines * m.src_row);
#pragma unroll
  for (int k = 0; k < Steps; k++) square[y + k * Lines][x] = v[k];
  __syncthreads();

  dst += at.z * m.dst_plane + (col + y) * m.dst_row + i64(row + x) * N;
#pragma unroll
  for (int k = 0; k < Steps; k++)
    if (col + y + k * Lines < m.cols && row + x < m.rows)
      *reinterpret_cast<Unit<N>*>(dst + k * Lines * m.dst_row) = square[x][y + k * Lines];
}

// transpose_unaligned is for destination rows that do not start on a sector, the 32
// bytes in which memory is written. Two blocks that each wrote part of a sector would
// be slow. So each column of a tile starts up to a sector higher in the source, where
// its destination is aligned.
template <int N, int Rows, int Cols, int Threads> __device__ void transpose_unaligned(char* dst, const char* src, const Matrices& m) {
  constexpr int Sector = 32 / N, Height = Sector + Rows;
  __shared__ Unit<N> slab[Height][Cols + 1];
  const Point at = m.tiles[blockIdx.x];
  const u32 col = at.y * Cols;
  {
    constexpr int Lines = Threads / Cols;
    const u32 x = threadIdx.x % Cols, y = threadIdx.x / Cols;
    const int row = at.x * Rows + y - Sector;
    src += at.z * m.src_plane + row * m.src_row + i64(col + x) * N;
#pragma unroll
    for (int k = 0; k < Height; k += Lines)
      if (y + k < Height && u32(row + k) < m.rows && col + x < m.cols)
        tile::async_copy<N, tile::Fill::none, tile::Evict::normal, 128>(&slab[y + k][x], reinterpret_cast<const Unit<N>*>(src + k * m.src_row));
  }
  tile::async_wait_all();
  __syncthreads();

  constexpr int Lines = Threads / Rows;
  const u32 x = threadIdx.x % Rows, y = threadIdx.x / Rows;
  dst += at.z * m.dst_plane + (col + y) * m.dst_row;
#pragma unroll
  for (int k = 0; k < Cols; k += Lines) {
    Unit<N>* line = reinterpret_cast<Unit<N>*>(dst + k * m.dst_row);
    const u32 shift = u32(reinterpret_cast<u64>(line)) / N % Sector, row = at.x * Rows + x - shift;
    if (col + y + k < m.cols && row < m.rows) line[row] = slab[Sector + x - shift][y + k];
  }
}

// transpose_narrow is for a source of a few columns, which would leave tiles nearly
// empty. A thread takes whole rows, so stores are contiguous, and the first-level cache
// gathers the loads. A group of threads, which is a warp unless the matrix is small,
// takes Steps times as many adjacent rows. m.tiles numbers the threads of a group, the
// groups of a plane, and the planes.
template <int N, int Threads, int Steps> __device__ void transpose_narrow(char* dst, const char* src, const Matrices& m) {
  constexpr int Batch = N < 4 ? 4 : 8;  // columns that are loaded before any is stored
  const u32 thread = blockIdx.x * Threads + threadIdx.x;
  if (thread >= m.tiles.count) return;
  const Point at = m.tiles[thread];
  const u32 group = m.tiles.cols.value, row = at.y * group * Steps + at.x;
  src += at.z * m.src_plane + row * m.src_row;
  dst += at.z * m.dst_plane + i64(row) * N;
#pragma unroll 1
  for (u32 col = 0; col < m.cols; col += Batch, src += Batch * N, dst += Batch * m.dst_row) {
    Unit<N> v[Steps][Batch];
#pragma unroll
    for (int k = 0; k < Steps; k++)
#pragma unroll
      for (int c = 0; c < Batch; c++)
        if (col + c < m.cols && row + k * group < m.rows) v[k][c] = reinterpret_cast<const Unit<N>*>(src + k * group * m.src_row)[c];
#pragma unroll
    for (int c = 0; c < Batch; c++)
#pragma unroll
      for (int k = 0; k < Steps; k++)
        if (col + c < m.cols && row + k * group < m.rows) reinterpret_cast<Unit<N>*>(dst + c * m.dst_row)[k * group] = v[k][c];
  }
}

// Patch is the square of elements, 16 bytes wide, that one thread turns in its registers.
template <int N> struct Patch {
  enum { Side = 16 / N };
  Unit<16> line[Side];

  __device__ Unit<16> column(int j) const {
    Unit<16> out;
#pragma unroll
    for (int w = 0; w < 4; w++) {
      if constexpr (N >= 4) {
        out.w[w] = line[w / (N / 4)].w[j * (N / 4) + w % (N / 4)];
      } else if constexpr (N == 2) {
        out.w[w] = __byte_perm(line[2 * w].w[j / 2], line[2 * w + 1].w[j / 2], j % 2 ? 0x7632 : 0x5410);
      } else {
        const u32 pairs = j % 4 < 2 ? 0x5140 : 0x7362;
        out.w[w] = __byte_perm(__byte_perm(line[4 * w].w[j / 4], line[4 * w + 1].w[j / 4], pairs),
                               __byte_perm(line[4 * w + 2].w[j / 4], line[4 * w + 3].w[j / 4], pairs),
                               j % 2 ? 0x7632 : 0x5410);
      }
    }
    return out;
  }
};

// transpose_pipelined has a thread for each of a tile's Across x Across patches.
// A block takes one tile, so the stages of the pipeline are the blocks that share
// a multiprocessor, which is quicker than a ring of tiles in each. Addresses,
// strides and both sides of the matrix are multiples of 16 bytes.
template <int N, int Across> __device__ void transpose_pipelined(char* dst, const char* src, const Matrices& m) {
  constexpr int V = Patch<N>::Side, Side = Across * V;
  // Patch column c of patch row r is kept at c ^ r, which spreads both a row
  // and a column of patches over all the banks.
  __shared__ Unit<16> square[Side][Across];
  const u32 x = threadIdx.x % Across, y = threadIdx.x / Across;
  const Point at = m.tiles[blockIdx.x];

  if (const u32 row = at.x * Side + y * V, col = at.y * Side + x * V; row < m.rows && col < m.cols) {
    src += at.z * m.src_plane + row * m.src_row + i64(col) * N;
#pragma unroll
    for (int i = 0; i < V; i++)
      tile::async_copy<16>(&square[y * V + i][x ^ y], reinterpret_cast<const Unit<16>*>(src + i * m.src_row));
  }
  tile::async_wait_all();
  __syncthreads();

  if (const u32 row = at.x * Side + x * V, col = at.y * Side + y * V; row < m.rows && col < m.cols) {
    Patch<N> patch;
#pragma unroll
    for (int i = 0; i < V; i++) patch.line[i] = square[x * V + i][x ^ y];
    dst += at.z * m.dst_plane + col * m.dst_row + i64(row) * N;
#pragma unroll
    for (int j = 0; j < V; j++) *reinterpret_cast<Unit<16>*>(dst + j * m.dst_row) = patch.column(j);
  }
}
