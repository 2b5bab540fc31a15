// Kernels that between them call every function of tile.cuh. The tests choose
// the template arguments, and compare what comes back with the CPU's answer.

#define TILE_WAIT_LIMIT_NS 5000000000
#include "tile.cuh"

using namespace tile;
using byte = unsigned char;
using u64 = unsigned long long;

// Record has a field of every width, and two that load must split.
struct alignas(16) Wide { float v[8]; };
struct Three { int v[3]; };
struct Record {
  Wide wide;
  double eight;
  Three three;
  float four;
  short two[2];
  signed char one[4];
};

template <Cache C, Evict E, bool ReadOnly, int Prefetch> __global__ void loads(Record* out, const Record* in) {
  out += threadIdx.x, in += threadIdx.x;
  out->wide = load<C, E, ReadOnly, Prefetch>(&in->wide);
  out->eight = load<C, E, ReadOnly, Prefetch>(&in->eight);
  out->three = load<C, E, ReadOnly, Prefetch>(&in->three);
  out->four = load<C, E, ReadOnly, Prefetch>(&in->four);
  for (int i = 0; i < 2; i++) out->two[i] = load<C, E, ReadOnly, Prefetch>(&in->two[i]);
  for (int i = 0; i < 4; i++) out->one[i] = load<C, E, ReadOnly, Prefetch>(&in->one[i]);
}

// Each of 64 threads copies its own Bytes, of which t % (Bytes + 1) are valid
// if there is a fill, and writes out its neighbour's.
template <int Bytes, Fill F, Evict E, int Prefetch, bool BypassL1> __global__ void copies(float* out, const float* in) {
  constexpr int N = Bytes / 4;
  __shared__ __align__(16) float staged[64 * N];
  const int t = threadIdx.x;
  for (int i = 0; i < N; i++) staged[t * N + i] = 123.456f;
  __syncthreads();
  if constexpr (F == Fill::none) async_copy<Bytes, F, E, Prefetch, BypassL1>(staged + t * N, in + t * N);
  else async_copy<Bytes, F, E, Prefetch, BypassL1>(staged + t * N, in + t * N, t % (Bytes + 1));
  async_wait_all();
  __syncthreads();
  for (int i = 0; i < N; i++) out[(t ^ 33) * N + i] = staged[(t ^ 33) * N + i];
}

// 64 threads copy 16 rows of 64 words through a ring of Stages rows.
template <int Stages> __global__ void groups(int* out, const int* in) {
  __shared__ int ring[Stages][64];
  const int t = threadIdx.x;
  for (int k = 0; k < 16 + Stages - 1; k++) {
    if (k < 16) async_copy<4>(&ring[k % Stages][t], in + k * 64 + t);
    async_commit();
    async_wait<Stages - 1>();
    __syncthreads();
    if (const int done = k - (Stages - 1); done >= 0) out[done * 64 + 63 - t] = ring[done % Stages][63 - t];
    __syncthreads();
  }
}

__constant__ int in_constant = 3;

// One thread writes, for a global, a shared, a constant and a local word, the
// mask of the spaces that claim it and its value after a round trip.
template <int Align> __global__ void spaces(int* out, const int* global) {
  int* shared = dynamic_shared<int, Align>();
  __shared__ volatile byte before;
  int local[2] = {4, 4};
  before = 1, *shared = 2;
  const int* volatile word[] = {global, shared, &in_constant, local};
  for (int i = 0; i < 4; i++)
    out[i] = in_space<Space::global>(word[i]) | in_space<Space::shared>(word[i]) << 1 |
             in_space<Space::constant>(word[i]) << 2 | in_space<Space::local>(word[i]) << 3 |
             in_space<Space::generic>(word[i]) << 4;
  volatile u64 address[] = {to_space<Space::global>(word[0]), to_space<Space::shared>(word[1]),
                            to_space<Space::constant>(word[2]), to_space<Space::local>(word[3]),
                            to_space<Space::generic>(word[1])};
  out[4] = *from_space<Space::global, int>(address[0]);
  out[5] = *from_space<Space::shared, int>(address[1]);
  out[6] = *from_space<Space::constant, int>(address[2]);
  out[7] = *from_space<Space::local, int>(address[3]);
  out[8] = *from_space<Space::generic, int>(address[4]);
  out[9] = address[1] % Align + before - 1;
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900

struct Corner { int c[5]; };

template <int Rank, class F> __device__ void spread(const Corner& at, F f) {
  if constexpr (Rank == 1) f(at.c[0]);
  if constexpr (Rank == 2) f(at.c[0], at.c[1]);
  if constexpr (Rank == 3) f(at.c[0], at.c[1], at.c[2]);
  if constexpr (Rank == 4) f(at.c[0], at.c[1], at.c[2], at.c[3]);
  if constexpr (Rank == 5) f(at.c[0], at.c[1], at.c[2], at.c[3], at.c[4]);
}

__device__ void move(byte* to, const byte* from, int bytes) {
  for (int i = threadIdx.x; i < bytes; i += blockDim.x) to[i] = from[i];
}

template <int Rank, Evict E, int Group> __device__ void load_box(const TensorMap& map, Corner at, byte* out, int bytes) {
  __shared__ Barrier full;
  byte* box = dynamic_shared<byte, 1024>();
  if (threadIdx.x == 0) {
    full.init(1);
    fence_barrier_init();
    full.arrive_expect(bytes);
    spread<Rank>(at, [&](auto... c) { bulk_load<E, Group>(box, map, full, c...); });
  }
  __syncthreads();
  full.wait(0);
  move(out, box, bytes);
}

template <int Rank, Evict E, int Group>
__global__ void bulk_loads(const __grid_constant__ TensorMap map, Corner at, byte* out, int bytes) {
  load_box<Rank, E, Group>(map, at, out, bytes);
}

// Block 1 of a cluster of 4 loads a box into the other three, and all write out
// what they have.
template <int Rank, Evict E, int Group>
__global__ void __cluster_dims__(4, 1, 1) multicasts(const __grid_constant__ TensorMap map, Corner at, byte* out, int bytes) {
  __shared__ Barrier full;
  byte* box = dynamic_shared<byte>();
  const unsigned rank = cluster_rank();
  for (int i = threadIdx.x; i < bytes; i += blockDim.x) box[i] = 0xa5;
  fence_bulk_store();
  if (threadIdx.x == 0) {
    full.init(1);
    fence_barrier_init();
    if (rank != 1) full.expect(bytes);
    full.arrive();
  }
  cluster_sync();
  if (rank == 1 && threadIdx.x == 0)
    spread<Rank>(at, [&](auto... c) { bulk_load_multicast<E, Group>(box, map, full, 0b1101, c...); });
  full.wait(0);
  move(out + rank * bytes, box, bytes);
  cluster_sync();
}

__device__ byte* stage(const byte* in, int bytes) {
  byte* box = dynamic_shared<byte>();
  move(box, in, bytes);
  fence_bulk_store();
  __syncthreads();
  return box;
}

// Spoiling the tile shows a bulk_wait_read that returns too soon.
template <int Rank, Evict E>
__global__ void bulk_stores(const __grid_constant__ TensorMap map, Corner at, const byte* in, int bytes) {
  byte* box = stage(in, bytes);
  if (threadIdx.x != 0) return;
  spread<Rank>(at, [&](auto... c) { bulk_store<E>(map, box, c...); });
  bulk_commit();
  bulk_commit();
  bulk_wait_read<1>();
  *reinterpret_cast<volatile u64*>(box) = 0;
  bulk_wait<0>();
}

template <int Rank, Op O, Evict E>
__global__ void bulk_reduces(const __grid_constant__ TensorMap map, Corner at, const byte* in, int bytes) {
  byte* box = stage(in, bytes);
  if (threadIdx.x != 0) return;
  spread<Rank>(at, [&](auto... c) { bulk_reduce<O, E>(map, box, c...); });
  bulk_commit();
  bulk_wait<0>();
}

// 64 threads copy Rows rows of 64 words, each in a phase of one barrier. Then the
// barrier's memory becomes a barrier with another count, and the last row
// reports whether try_wait saw its phase end before and after the last arrival.
template <int Rows> __global__ void phases(int* out, const int* in) {
  __shared__ Barrier full;
  __shared__ int row[64];
  const int t = threadIdx.x;
  if (t == 0) full.init(64);
  __syncthreads();
  for (int k = 0; k < Rows; k++) {
    async_copy<4>(row + t, in + k * 64 + t);
    full.arrive_after_copies();
    full.wait(k);
    out[k * 64 + 63 - t] = row[63 - t];
    __syncthreads();
  }
  if (t != 0) return;
  full.invalidate();
  full.init(2);
  full.arrive();
  out[Rows * 64] = full.try_wait(0);
  full.arrive();
  out[Rows * 64 + 1] = full.try_wait(0);
}

// One thread in each block of a cluster sends a word to the next block, and
// reports what it was sent and which spaces claim the next block's memory.
template <int Blocks> __global__ void __cluster_dims__(Blocks, 1, 1) neighbours(int* out) {
  __shared__ Barrier sent;
  __shared__ int inbox;
  const unsigned rank = cluster_rank(), next = (rank + 1) % Blocks;
  sent.init(1);
  fence_barrier_init();
  cluster_sync();
  int* volatile theirs = in_block(&inbox, next);
  volatile u64 address = to_space<Space::shared_cluster>(theirs);
  *from_space<Space::shared_cluster, int>(address) = 100 + rank;
  sent.arrive_in_block(next);
  sent.wait<Space::shared_cluster>(0);
  out[3 * rank] = inbox;
  out[3 * rank + 1] = in_space<Space::shared_cluster>(theirs);
  out[3 * rank + 2] = in_space<Space::shared_cluster>(out);
  cluster_sync();
}

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1203
// The kernel loads through a copy of the map that it makes in global memory.
template <int Rank>
__global__ void edited_maps(const __grid_constant__ TensorMap map, Corner at, byte* out, int bytes, TensorMap* copy) {
  if (threadIdx.x == 0) {
    *copy = map;
    fence_map_release();
    fence_map_acquire(*copy);
  }
  load_box<Rank, Evict::normal, 1>(*copy, at, out, bytes);
}
#endif

#endif
