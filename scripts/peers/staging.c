// The most that staging can reach: pageable memory to and from the GPU through pinned
// memory, copied by threads that never sleep, with no checks, cancellation or sharing.
// For each size it prints the best of several chunk sizes and both kinds of store, as a
// speed over that of the driver's copy and of a pinned copy. It needs x86-64 with AVX.
//
//   nvcc -O2 -Xcompiler -mavx staging.c -lcuda -lpthread

#include <cuda.h>
#include <immintrin.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) \
  do { \
    CUresult status = (call); \
    if (status) fprintf(stderr, "%s: error %d\n", #call, status), exit(1); \
  } while (0)

enum { KiB = 1 << 10, MiB = 1 << 20, MOST = 64 * MiB, PIECE = 32 * KiB, MAX_CHUNKS = 64, RUNS = 9 };

// The thread counts are purecuda's, and include the main thread.
enum { FEW_THREADS = 4, MANY_THREADS = 11 };

static char *pageable, *pinned;
static CUdeviceptr device;
static CUstream stream;
static CUevent arrived[MAX_CHUNKS];

// The transfer in progress. Pieces are numbered on from one transfer to the next.
static int up, non_temporal;
static long size, chunk, first_piece;
static _Alignas(128) atomic_long ready_pieces;
static _Alignas(128) atomic_long claimed_pieces;
static _Alignas(128) atomic_long copied[MAX_CHUNKS];  // bytes of each chunk

static void copy_piece(void) {
  long piece = claimed_pieces;
  if (piece >= ready_pieces || !atomic_compare_exchange_weak(&claimed_pieces, &piece, piece + 1)) return;
  const long at = (piece - first_piece) * PIECE;
  char *to = (up ? pinned : pageable) + at, *from = (up ? pageable : pinned) + at;
  if (non_temporal) {
    for (int i = 0; i < PIECE; i += 32) {
      _mm_prefetch(from + i + 4096, _MM_HINT_T1);
      _mm256_stream_si256((__m256i *)(to + i), _mm256_load_si256((__m256i *)(from + i)));
    }
    _mm_sfence();
  } else {
    memcpy(to, from, PIECE);
  }
  copied[at / chunk] += PIECE;
}

static void *work(void *unused) {
  for (;;) copy_piece();
  return unused;
}

static void staged(void) {
  const int chunks = size / chunk;
  first_piece = claimed_pieces;
  for (int i = 0; i < chunks; i++) copied[i] = 0;
  if (up) {
    ready_pieces += size / PIECE;
    for (int i = 0; i < chunks; i++) {
      while (copied[i] < chunk) copy_piece();
      CHECK(cuMemcpyHtoDAsync(device + i * chunk, pinned + i * chunk, chunk, stream));
    }
    CHECK(cuStreamSynchronize(stream));
    return;
  }
  for (int queued = 0, done = 0; done < chunks;) {
    if (queued < chunks) {
      CHECK(cuMemcpyDtoHAsync(pinned + queued * chunk, device + queued * chunk, chunk, stream));
      CHECK(cuEventRecord(arrived[queued++], stream));
    } else {
      copy_piece();
    }
    while (done < queued && cuEventQuery(arrived[done]) == CUDA_SUCCESS) done++, ready_pieces += chunk / PIECE;
  }
  for (int i = 0; i < chunks; i++)
    while (copied[i] < chunk) copy_piece();
}

static void by_driver(char *host) {
  CHECK(up ? cuMemcpyHtoDAsync(device, host, size, stream) : cuMemcpyDtoHAsync(host, device, size, stream));
  CHECK(cuStreamSynchronize(stream));
}
static void from_pageable(void) { by_driver(pageable); }
static void from_pinned(void) { by_driver(pinned); }

static int by_value(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median_seconds(void (*transfer)(void)) {
  double times[RUNS];
  for (int i = 0; i < RUNS; i++) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    transfer();
    clock_gettime(CLOCK_MONOTONIC, &end);
    times[i] = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9;
  }
  qsort(times, RUNS, sizeof *times, by_value);
  return times[RUNS / 2];
}

static void compare(int threads) {
  double best = 1e9;
  for (chunk = 128 * KiB; chunk <= size && chunk <= 4 * MiB; chunk *= 2)
    for (non_temporal = 0; non_temporal < 2 && size / chunk <= MAX_CHUNKS; non_temporal++) {
      const double t = median_seconds(staged);
      if (t < best) best = t;
    }
  printf("%6ld KiB %-4s %2d threads: %5.1f GB/s, %.2f x-driver, %.2f x-pinned\n", size / KiB, up ? "up" : "down", threads,
         size / best / 1e9, median_seconds(from_pageable) / best, median_seconds(from_pinned) / best);
}

int main(void) {
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemAlloc(&device, MOST));
  CHECK(cuMemHostAlloc((void **)&pinned, MOST, 0));
  for (int i = 0; i < MAX_CHUNKS; i++) CHECK(cuEventCreate(&arrived[i], CU_EVENT_DISABLE_TIMING));
  long *data = malloc(MOST);
  pageable = aligned_alloc(4096, MOST);
  for (size_t i = 0; i < MOST / sizeof *data; i++) data[i] = random() << 32 ^ random();
  memcpy(pageable, data, MOST);

  int threads = 1;
  for (size = 512 * KiB; size <= MOST; size *= size < 16 * MiB ? 2 : 4) {
    for (pthread_t thread; threads < (size <= 4 * MiB ? FEW_THREADS : MANY_THREADS); threads++)
      if (pthread_create(&thread, NULL, work, NULL)) return fputs("cannot start a thread\n", stderr), 1;
    up = 1, compare(threads);
    memset(pageable, 0, size), memset(pinned, 0, size);
    up = 0, chunk = size / 4, staged();
    if (memcmp(pageable, data, size)) return fputs("the data changed on its way\n", stderr), 1;
    compare(threads);
  }
}
