// The kernels of package kernelbench in CUDA C, for nvcc -O3. Each takes its
// output, two inputs, of which it may use none, and then its sizes.

#define KERNEL extern "C" __global__ void
#define KERNEL_256 extern "C" __global__ void __launch_bounds__(256)

struct Sum { __device__ float operator()(float a, float b) const { return a + b; } };
struct Max { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

template <class Op> __device__ __forceinline__ float block_reduce(float v, Op op) {
  __shared__ float partials[8];
  for (int d = 16; d > 0; d /= 2) v = op(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x % 32 == 0) partials[threadIdx.x / 32] = v;
  __syncthreads();
  v = partials[0];
  for (int w = 1; w < 8; w++) v = op(v, partials[w]);
  __syncthreads();
  return v;
}

// cudagen unrolls a grid-stride loop, and so has four loads under way at once. nvcc
// does not, which makes it up to twice as slow. So this one is unrolled by hand.
template <class T, class F> __device__ __forceinline__ void grid_stride(const T* x, int n, F visit) {
  int i = blockIdx.x * 256 + threadIdx.x, stride = gridDim.x * 256;
  for (; i < n - 3 * stride; i += 4 * stride) {
    T a = x[i], b = x[i + stride], c = x[i + 2 * stride], d = x[i + 3 * stride];
    visit(a), visit(b), visit(c), visit(d);
  }
  for (; i < n; i += stride) visit(x[i]);
}

KERNEL saxpy(float* out, const float* x, const float* y, int n, float a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}

KERNEL_256 reduction(float* total, const float* x, const float*, int n) {
  float sum = 0;
  grid_stride(x, n, [&](float v) { sum += v; });
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

KERNEL_256 scan(int* out, const int* in, const int*, int cols) {
  __shared__ int totals[8];
  int row = blockIdx.x * cols, lane = threadIdx.x % 32, warp = threadIdx.x / 32, carry = 0;
  for (int start = 0; start < cols; start += 256) {
    int i = start + threadIdx.x;
    int v = i < cols ? in[row + i] : 0;
    for (int d = 1; d < 32; d *= 2) {
      int before = __shfl_up_sync(~0u, v, d);
      if (lane >= d) v += before;
    }
    if (lane == 31) totals[warp] = v;
    __syncthreads();
    v += carry;
    for (int w = 0; w < 8; w++) {
      if (w < warp) v += totals[w];
      carry += totals[w];
    }
    if (i < cols) out[row + i] = v;
    __syncthreads();
  }
}

KERNEL_256 histogram(unsigned* counts, const unsigned char* data, const unsigned char*, int n) {
  __shared__ unsigned local[256];
  local[threadIdx.x] = 0;
  __syncthreads();
  grid_stride(data, n, [&](unsigned char v) { atomicAdd(&local[v], 1); });
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

KERNEL stencil(float* out, const float* in, const float*, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  int i = y * width + x;
  out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

KERNEL_256 softmax(float* out, const float* in, const float*, int cols) {
  int start = blockIdx.x * cols;
  const float* x = in + start;
  float* y = out + start;
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < cols; i += 256) largest = fmaxf(largest, x[i]);
  largest = block_reduce(largest, Max());
  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += 256) sum += expf(x[i] - largest);
  float scale = 1 / block_reduce(sum, Sum());
  for (int i = threadIdx.x; i < cols; i += 256) y[i] = expf(x[i] - largest) * scale;
}

KERNEL_256 rmsNorm(float* out, const float* in, const float* weight, int cols) {
  int start = blockIdx.x * cols;
  const float* x = in + start;
  float* y = out + start;
  float squares = 0;
  for (int i = threadIdx.x; i < cols; i += 256) squares += x[i] * x[i];
  float scale = rsqrtf(block_reduce(squares, Sum()) / cols + 1e-6f);
  for (int i = threadIdx.x; i < cols; i += 256) y[i] = x[i] * scale * weight[i];
}

KERNEL_256 transpose(float* out, const float* in, const float*, int n) {
  __shared__ __align__(16) float tile[32][36];
  int id = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  int row = id / 8, col = id % 8 * 4;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.commit_group; cp.async.wait_all;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(&tile[row][col]))),
               "l"(__cvta_generic_to_global(&in[(top + row) * n + left + col]))
               : "memory");
  __syncthreads();
  for (int k = 0; k < 4; k++) {
    int x = id % 32, y = id / 32 + 8 * k;
    out[(left + y) * n + top + x] = tile[x][y];
  }
}

KERNEL_256 tiledProduct(float* c, const float* a, const float* b, int n) {
  __shared__ float as[16][16], bs[16][16];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, col = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k0 = 0; k0 < n; k0 += 16) {
    as[y][x] = a[row * n + k0 + x];
    bs[y][x] = b[(k0 + y) * n + col];
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += as[y][k] * bs[k][x];
    __syncthreads();
  }
  c[row * n + col] = sum;
}

KERNEL_256 blockedProduct(float* c, const float* a, const float* b, int n) {
  __shared__ float as[16][64], bs[16][64];
  int x = threadIdx.x, y = threadIdx.y, id = y * 16 + x, top = blockIdx.y * 64, left = blockIdx.x * 64;
  float sum[4][4] = {};
  for (int k0 = 0; k0 < n; k0 += 16) {
    for (int i = 0; i < 4; i++) {
      int e = id + i * 256;
      as[e % 16][e / 16] = a[(top + e / 16) * n + k0 + e % 16];
      bs[e / 64][e % 64] = b[(k0 + e / 64) * n + left + e % 64];
    }
    __syncthreads();
    for (int k = 0; k < 16; k++) {
      float u[4], v[4];
      for (int i = 0; i < 4; i++) u[i] = as[k][y * 4 + i], v[i] = bs[k][x * 4 + i];
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sum[i][j] += u[i] * v[j];
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(top + y * 4 + i) * n + left + x * 4 + j] = sum[i][j];
}

KERNEL_256 nBody(float4* accelerations, const float4* bodies, const float4*, int n) {
  __shared__ float4 tile[256];
  int index = blockIdx.x * 256 + threadIdx.x;
  float4 me = bodies[index], a = {};
  for (int start = 0; start < n; start += 256) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 256; j++) {
      float4 other = tile[j];
      float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
      float r = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      float pull = other.w * r * r * r;
      a.x += dx * pull;
      a.y += dy * pull;
      a.z += dz * pull;
    }
    __syncthreads();
  }
  accelerations[index] = a;
}

KERNEL mandelbrot(int* steps, const int*, const int*, int width, int height, int limit) {
  int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
  if (px >= width || py >= height) return;
  float cx = 3 * float(px) / width - 2, cy = 2 * float(py) / height - 1, x = 0, y = 0;
  int n = 0;
  for (; n < limit && x * x + y * y <= 4; n++) {
    float next = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next;
  }
  steps[py * width + px] = n;
}
