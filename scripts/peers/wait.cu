// The least that a wait can be late, measured as BenchmarkWake in package driver does:
// from before the launch of a kernel of known length, less that length. One waiter spins
// all the time. The other knows the length, and sleeps through most of it.
//
//   nvcc -O2 -arch=native wait.cu

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

using namespace std::chrono;

static void check(cudaError_t status) {
  if (status) fprintf(stderr, "wait: %s\n", cudaGetErrorString(status)), exit(1);
}

__device__ long long now() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

__global__ void spin(long long ns) {
  for (const long long end = now() + ns; now() < end;) {}
}

static double median_microseconds_late(cudaStream_t stream, microseconds length, double share_asleep) {
  std::vector<double> late(std::clamp<long>(milliseconds(300) / length, 9, 301));
  for (double& microseconds_late : late) {
    const nanoseconds kernel = length + nanoseconds(random() % 100000);
    const auto start = steady_clock::now();
    spin<<<1, 1, 0, stream>>>(kernel.count());
    if (share_asleep > 0) std::this_thread::sleep_until(start + length * share_asleep);
    check(cudaStreamSynchronize(stream));
    microseconds_late = duration<double, std::micro>(steady_clock::now() - start - kernel).count();
  }
  check(cudaGetLastError());
  std::sort(late.begin(), late.end());
  return late[late.size() / 2];
}

int main() {
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  for (const int us : {1000, 5000, 100000}) {
    const double spinning = median_microseconds_late(stream, microseconds(us), 0);
    const double sleeping = median_microseconds_late(stream, microseconds(us), 0.75);
    printf("wait for %3d ms: %5.1f us late spinning, %5.1f after a sleep\n", us / 1000, spinning, sleeping);
  }
}
