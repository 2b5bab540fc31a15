// The CUDA C baselines: a launch loop, and a launch that is waited for.
// Usage: cuda KERNELS.ptx
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(CUresult r) {
  if (r != CUDA_SUCCESS) {
    std::fprintf(stderr, "CUDA error %d\n", r);
    std::exit(1);
  }
}

// The median over rounds of fn's time, in nanoseconds.
template <class F> static double median(int rounds, F fn) {
  std::vector<double> times;
  for (int i = 0; i < rounds; i++) {
    auto start = std::chrono::steady_clock::now();
    fn();
    times.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[rounds / 2];
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  CUcontext context;
  CUstream stream;
  CUmodule module;
  CUfunction scale, empty;
  CUdeviceptr buffer;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  check(cuModuleLoad(&module, argv[1]));
  check(cuModuleGetFunction(&scale, module, "scale"));
  check(cuModuleGetFunction(&empty, module, "empty"));
  const int batch = 10000, width = 32;
  check(cuMemAlloc(&buffer, batch * width * sizeof(float)));

  double loop = median(15, [&] {
    for (int i = 0; i < batch; i++) {
      CUdeviceptr x = buffer + i * width * sizeof(float);
      float a = -1;
      long long n = width;
      void *args[] = {&x, &a, &n};
      check(cuLaunchKernel(scale, 1, 1, 1, width, 1, 1, 0, stream, args, nullptr));
    }
    check(cuStreamSynchronize(stream));
  });
  double wait = median(5001, [&] {
    check(cuLaunchKernel(empty, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
    check(cuStreamSynchronize(stream));
  });
  std::printf("CUDA C: %.0f ns a launch, %.0f ns to launch and wait\n", loop / batch, wait);
}
