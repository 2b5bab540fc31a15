// The least that a thread-safe cache of GPU memory can cost: a list of free blocks under
// a mutex, and a handle from malloc for each buffer. It has one size of block and no
// checks, knows nothing of streams, and a handle that is used after its close is a crash.
//
//   nvcc -O2 cache.c -lcuda -lpthread

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(call) \
  do { \
    CUresult status = (call); \
    if (status) fprintf(stderr, "%s: error %d\n", #call, status), exit(1); \
  } while (0)

enum { SIZE = 1 << 20, CYCLES = 100000, RUNS = 9 };

struct block { CUdeviceptr address; struct block *next; };
struct buffer { struct block *block; };

static CUstream stream;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *free_blocks;
static struct buffer *volatile in_use;  // keeps the compiler from removing the handle

static void from_cache(void) {
  in_use = malloc(sizeof *in_use);
  pthread_mutex_lock(&lock);
  in_use->block = free_blocks, free_blocks = free_blocks->next;
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  in_use->block->next = free_blocks, free_blocks = in_use->block;
  pthread_mutex_unlock(&lock);
  free(in_use);
}

static void from_driver(void) {
  CUdeviceptr address;
  CHECK(cuMemAllocAsync(&address, SIZE, stream));
  CHECK(cuMemFreeAsync(address, stream));
}

static int by_value(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median_nanoseconds(void (*cycle)(void)) {
  double times[RUNS];
  for (int i = 0; i < RUNS; i++) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int n = 0; n < CYCLES; n++) cycle();
    clock_gettime(CLOCK_MONOTONIC, &end);
    times[i] = ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / CYCLES;
  }
  qsort(times, RUNS, sizeof *times, by_value);
  return times[RUNS / 2];
}

int main(void) {
  CUcontext context;
  struct block block = {0};
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemAlloc(&block.address, SIZE));
  free_blocks = &block;
  const double cache = median_nanoseconds(from_cache), driver = median_nanoseconds(from_driver);
  printf("a bare free list: %.0f ns, %.1f times the speed of the driver's pool (%.0f ns)\n", cache, driver / cache, driver);
}
