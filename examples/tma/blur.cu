#include "tile.cuh"

// A block makes one tile of the output. It loads the tile with a border: a row
// above and below, and 4 columns on each side, because a bulk copy must start on
// a multiple of 16 bytes. Outside the image, the copy engine supplies zeros.
template <int Rows, int Cols>
__global__ void blur(const __grid_constant__ tile::TensorMap dst, const __grid_constant__ tile::TensorMap src) {
  __shared__ __align__(128) float in[Rows + 2][Cols + 8];
  __shared__ __align__(128) float out[Rows][Cols];
  __shared__ tile::Barrier loaded;
  const int left = blockIdx.x * Cols, top = blockIdx.y * Rows;

  if (threadIdx.x == 0) {
    loaded.init(1);
    tile::fence_barrier_init();
    loaded.arrive_expect(sizeof in);
    tile::bulk_load(in, src, loaded, left - 4, top - 1);  // innermost coordinate first
  }
  __syncthreads();
  loaded.wait(0);

  for (int i = threadIdx.x; i < Rows * Cols; i += blockDim.x) {
    const int y = i / Cols, x = i % Cols;
    float sum = 0;
    for (int dy = 0; dy < 3; dy++)
      for (int dx = 0; dx < 3; dx++) sum += in[y + dy][x + 3 + dx];
    out[y][x] = sum / 9;
  }

  tile::fence_bulk_store();
  __syncthreads();
  if (threadIdx.x == 0) {
    tile::bulk_store(dst, out, left, top);  // clipped to the image
    tile::bulk_commit();
    tile::bulk_wait_read<0>();
  }
}
