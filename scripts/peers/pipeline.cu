// The plain CUDA C way through 4 GiB: pageable copy, kernel, pageable copy. It
// confirms the baseline that BenchmarkMapGoMemory makes through package cu.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(cudaError_t e) {
  if (e != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(e));
    std::exit(1);
  }
}

__global__ void affine(unsigned *x) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = 3 * x[i] + 1;
}

int main() {
  const size_t n = 1 << 30, size = n * sizeof(unsigned);
  std::vector<unsigned> src(n), dst(n);
  for (size_t i = 0; i < n; i++) src[i] = i * 0x9e3779b97f4a7c15 >> 32;
  unsigned *x;
  check(cudaMalloc(&x, size));

  double times[3];
  for (double &ms : times) {
    auto start = std::chrono::steady_clock::now();
    check(cudaMemcpy(x, src.data(), size, cudaMemcpyHostToDevice));
    affine<<<n / 256, 256>>>(x);
    check(cudaMemcpy(dst.data(), x, size, cudaMemcpyDeviceToHost));
    ms = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  for (size_t i = 0; i < n; i++) {
    if (dst[i] != 3 * src[i] + 1) {
      std::fprintf(stderr, "element %zu is wrong\n", i);
      return 1;
    }
  }
  std::sort(times, times + 3);
  std::printf("CUDA C: %.0f ms for 4 GiB through upload, kernel and download\n", times[1]);
}
