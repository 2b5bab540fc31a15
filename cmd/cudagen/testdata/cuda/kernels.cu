#include "params.cuh"
#include "tile.cuh"

#define N 4  // also the name of a field in Go

extern "C" __global__ void scale(float* __restrict__ x, const float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= a;
}

namespace shapes {
enum class Mode : unsigned char { plain, negated };

__global__ void __launch_bounds__(64) sum_fields(double* out, /* by value */ Params params, const Params* more,
                                                 Mode type, size_t range) {
  double sum = params.n + params.row_count + params.colour.w + params.inner[1].weight + more[1].row_count + range;
  *out = type == Mode::negated ? -sum : sum;
}
}  // namespace shapes

__global__ void Every(bool, char c, short2 s, const uint4* v, void* raw, float** rows, const float (*grid)[N],
                      const __grid_constant__ tile::TensorMap map) {}
