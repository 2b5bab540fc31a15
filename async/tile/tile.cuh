// tile.cuh: asynchronous copies between global and shared memory, for kernels.
//
// The header includes nothing and needs C++17 and CUDA 12, from NVRTC or nvcc.
// Whatever the target cannot do is a compile error that says why. Pointers are
// ordinary (generic) ones, and must point into the space that the parameter's
// name gives.
//
// Define TILE_WAIT_LIMIT_NS before including it to make Barrier::wait trap
// after that many nanoseconds, instead of hanging on a wrong byte count.
//
// SPDX-License-Identifier: Apache-2.0

#ifndef PURECUDA_TILE_CUH
#define PURECUDA_TILE_CUH

#define TILE_FN __device__ __forceinline__

namespace tile {

// Space is an address space.
enum class Space { generic, global, shared, shared_cluster, constant, local };

// Cache is a cache operation: PTX's ca, cg, cs, lu, cv, wb and wt.
enum class Cache { always, global, streaming, last_use, fetch_again, write_back, write_through };

// Evict says how soon a cache should give a line up.
enum class Evict { normal, first, last, unchanged, no_allocate };

// Fill is what async_copy writes in place of the bytes that it does not read.
enum class Fill { none, zero, nan };

// Op is how bulk_reduce combines a tile with global memory.
enum class Op { add, min, max, inc, dec, bit_and, bit_or, bit_xor };

// TensorMap describes a tensor and a box. Take it as a "const __grid_constant__ tile::TensorMap"
// parameter: the copy engine cannot read a thread's private copy.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

namespace detail {

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// Functions take the target as a defaulted template argument, so that only a
// call to one that the target lacks is an error.
#ifdef __CUDA_ARCH__
constexpr int arch = __CUDA_ARCH__ / 10;
#else
constexpr int arch = 1000;  // nvcc's host pass, which emits no device code
#endif

constexpr int cuda = __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__;

#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM101_ALL) || \
    (defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200)
constexpr bool block_pairs = true;
#else
constexpr bool block_pairs = false;
#endif

template <class T, class U> constexpr bool same = false;
template <class T> constexpr bool same<T, T> = true;
template <class T, class... U> constexpr bool one_of = (same<T, U> || ...);
template <class T>
constexpr bool integer = one_of<T, bool, char, signed char, unsigned char, short, u16, int, u32, long,
                                unsigned long, long long, u64>;

// Bits is N bytes that move in one access.
template <int N> struct alignas(N) Bits { u32 w[N / 4]; };
template <> struct Bits<2> { u16 w[1]; };
template <> struct Bits<1> { unsigned char w[1]; };

TILE_FN u32 shared_address(const void* p) { return static_cast<u32>(__cvta_generic_to_shared(p)); }
TILE_FN u64 global_address(const void* p) { return __cvta_generic_to_global(p); }

template <Evict E> TILE_FN u64 policy() {
  static_assert(E == Evict::normal || E == Evict::first || E == Evict::last,
                "tile: an asynchronous copy evicts normal, first or last: it has an L2 policy only");
  u64 p = 0;
  if constexpr (arch >= 80 && E == Evict::first) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(p));
  if constexpr (arch >= 80 && E == Evict::last) asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(p));
  return p;
}

template <int Prefetch> TILE_FN void check_prefetch() {
  static_assert(Prefetch == 0 || Prefetch == 64 || Prefetch == 128 || Prefetch == 256,
                "tile: L2 prefetches 0, 64, 128 or 256 bytes");
}

}  // namespace detail

// An instruction's qualifiers must be literal text, so each choice is a macro
// that appends its text to `head` and hands over to the next.
#define TILE_PREFETCH(next, head, ...)                                     \
  if constexpr (Prefetch == 64) { next(head ".L2::64B", __VA_ARGS__) }     \
  else if constexpr (Prefetch == 128) { next(head ".L2::128B", __VA_ARGS__) } \
  else if constexpr (Prefetch == 256) { next(head ".L2::256B", __VA_ARGS__) } \
  else { next(head, __VA_ARGS__) }

#define TILE_NEEDS_SM90(what) static_assert(Arch >= 90, "tile: " what " sm_90 or later")

// ---------------------------------------------------------------------------
// Address spaces and clusters

// in_space reports whether p points into S.
template <Space S, int Arch = detail::arch> TILE_FN bool in_space(const void* p) {
  if constexpr (S == Space::global) return __isGlobal(p);
  else if constexpr (S == Space::shared) return __isShared(p);
  else if constexpr (S == Space::constant) return __isConstant(p);
  else if constexpr (S == Space::local) return __isLocal(p);
  else if constexpr (S == Space::shared_cluster) {
    TILE_NEEDS_SM90("clusters need");
    unsigned in;
    asm("{ .reg .pred p; isspacep.shared::cluster p, %1; selp.u32 %0, 1, 0, p; }" : "=r"(in) : "l"(p));
    return in;
  } else return true;
}

// to_space gives p's address within S, as PTX instructions take it.
template <Space S, int Arch = detail::arch> TILE_FN unsigned long long to_space(const void* p) {
  if constexpr (S == Space::global) return __cvta_generic_to_global(p);
  else if constexpr (S == Space::shared) return __cvta_generic_to_shared(p);
  else if constexpr (S == Space::constant) return __cvta_generic_to_constant(p);
  else if constexpr (S == Space::local) return __cvta_generic_to_local(p);
  else if constexpr (S == Space::shared_cluster) {
    TILE_NEEDS_SM90("clusters need");
    unsigned long long address;
    asm("cvta.to.shared::cluster.u64 %0, %1;" : "=l"(address) : "l"(p));
    return address;
  } else return reinterpret_cast<unsigned long long>(p);
}

// from_space undoes to_space.
template <Space S, class T, int Arch = detail::arch> TILE_FN T* from_space(unsigned long long address) {
  if constexpr (S == Space::global) return static_cast<T*>(__cvta_global_to_generic(address));
  else if constexpr (S == Space::shared) return static_cast<T*>(__cvta_shared_to_generic(address));
  else if constexpr (S == Space::constant) return static_cast<T*>(__cvta_constant_to_generic(address));
  else if constexpr (S == Space::local) return static_cast<T*>(__cvta_local_to_generic(address));
  else if constexpr (S == Space::shared_cluster) {
    TILE_NEEDS_SM90("clusters need");
    T* p;
    asm("cvta.shared::cluster.u64 %0, %1;" : "=l"(p) : "l"(address));
    return p;
  } else return reinterpret_cast<T*>(address);
}

// dynamic_shared is the uninitialised shared memory whose size the launch gave.
// Every call gives the same memory. Bulk copies need an Align of 128, and of
// 1024 with the widest swizzle.
template <class T, int Align = 128> TILE_FN T* dynamic_shared() {
  static_assert(Align > 0 && Align <= 1024 && (Align & (Align - 1)) == 0,
                "tile: shared memory aligns to a power of two up to 1024");
  static_assert(Align >= alignof(T), "tile: the alignment is less than the type needs");
  if constexpr (Align <= 128) {
    extern __shared__ __align__(128) unsigned char tile_shared_128[];
    return reinterpret_cast<T*>(tile_shared_128);
  } else {
    extern __shared__ __align__(1024) unsigned char tile_shared_1024[];
    return reinterpret_cast<T*>(tile_shared_1024);
  }
}

// cluster_rank is this block's number within its cluster.
template <int Arch = detail::arch> TILE_FN unsigned cluster_rank() {
  TILE_NEEDS_SM90("clusters need");
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// cluster_sync is __syncthreads for a whole cluster.
template <int Arch = detail::arch> TILE_FN void cluster_sync() {
  TILE_NEEDS_SM90("clusters need");
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// in_block gives the same place in the shared memory of another block of the
// cluster, which must have started and not yet ended.
template <class T, int Arch = detail::arch> TILE_FN T* in_block(T* shared, unsigned rank) {
  TILE_NEEDS_SM90("clusters need");
  T* p;
  asm("mapa.u64 %0, %1, %2;" : "=l"(p) : "l"(shared), "r"(rank));
  return p;
}

// ---------------------------------------------------------------------------
// Loads with cache hints

#define TILE_LD(head, v)                                                                                      \
  if constexpr (N == 16)                                                                                      \
    asm volatile(head ".v4.u32 {%0, %1, %2, %3}, [%4];"                                                       \
                 : "=r"(v.w[0]), "=r"(v.w[1]), "=r"(v.w[2]), "=r"(v.w[3]) : "l"(from) : "memory");            \
  else if constexpr (N == 8)                                                                                  \
    asm volatile(head ".v2.u32 {%0, %1}, [%2];" : "=r"(v.w[0]), "=r"(v.w[1]) : "l"(from) : "memory");         \
  else if constexpr (N == 4) asm volatile(head ".u32 %0, [%1];" : "=r"(v.w[0]) : "l"(from) : "memory");       \
  else if constexpr (N == 2) asm volatile(head ".u16 %0, [%1];" : "=h"(v.w[0]) : "l"(from) : "memory");       \
  else {                                                                                                      \
    u32 wide;                                                                                                 \
    asm volatile(head ".u8 %0, [%1];" : "=r"(wide) : "l"(from) : "memory");                                   \
    v.w[0] = static_cast<unsigned char>(wide);                                                                \
  }

#define TILE_LD_HINTS(nc, v)                                                                                  \
  if constexpr (C == Cache::global) { TILE_PREFETCH(TILE_LD, "ld.global.cg" nc, v) }                          \
  else if constexpr (C == Cache::streaming) { TILE_PREFETCH(TILE_LD, "ld.global.cs" nc, v) }                  \
  else if constexpr (E == Evict::first) { TILE_PREFETCH(TILE_LD, "ld.global" nc ".L1::evict_first", v) }      \
  else if constexpr (E == Evict::last) { TILE_PREFETCH(TILE_LD, "ld.global" nc ".L1::evict_last", v) }        \
  else if constexpr (E == Evict::unchanged) { TILE_PREFETCH(TILE_LD, "ld.global" nc ".L1::evict_unchanged", v) } \
  else if constexpr (E == Evict::no_allocate) { TILE_PREFETCH(TILE_LD, "ld.global" nc ".L1::no_allocate", v) } \
  else { TILE_PREFETCH(TILE_LD, "ld.global" nc, v) }

namespace detail {

template <int N, Cache C, Evict E, bool ReadOnly, int Prefetch> TILE_FN Bits<N> load_bits(u64 from) {
  Bits<N> v;
  if constexpr (C == Cache::last_use) { TILE_PREFETCH(TILE_LD, "ld.global.lu", v) }
  else if constexpr (C == Cache::fetch_again) { TILE_PREFETCH(TILE_LD, "ld.global.cv", v) }
  else if constexpr (ReadOnly) { TILE_LD_HINTS(".nc", v) }
  else { TILE_LD_HINTS("", v) }
  return v;
}

}  // namespace detail

// load reads *global with cache hints. T is any plain type, read in pieces as
// wide as its alignment, up to 16 bytes, and every piece carries every hint.
// E is the L1 policy. ReadOnly promises that nothing writes the memory while
// the kernel runs. Prefetch is the number of bytes to bring into L2.
template <Cache C = Cache::always, Evict E = Evict::normal, bool ReadOnly = false, int Prefetch = 0, class T,
          int Arch = detail::arch>
TILE_FN T load(const T* global) {
  static_assert(C != Cache::write_back && C != Cache::write_through,
                "tile: write_back and write_through are for stores, not loads");
  static_assert(!ReadOnly || (C != Cache::last_use && C != Cache::fetch_again),
                "tile: a read-only load cannot be last_use or fetch_again");
  static_assert(C == Cache::always || E == Evict::normal,
                "tile: a load takes a cache operation or an eviction policy, not both");
  static_assert(E == Evict::normal || Arch >= 70, "tile: a load's eviction policy needs sm_70 or later");
  detail::check_prefetch<Prefetch>();
  static_assert(Prefetch == 0 || Arch >= 75, "tile: a load's prefetch needs sm_75 or later");
  static_assert(Prefetch != 256 || Arch >= 80, "tile: a prefetch of 256 bytes needs sm_80 or later");

  constexpr int N = alignof(T) < 16 ? alignof(T) : 16;
  detail::Bits<N> pieces[sizeof(T) / N];
#pragma unroll
  for (int i = 0; i < int(sizeof(T)) / N; i++)
    pieces[i] = detail::load_bits<N, C, E, ReadOnly, Prefetch>(detail::global_address(global) + i * N);
  T value;
  memcpy(&value, pieces, sizeof(T));
  return value;
}

// ---------------------------------------------------------------------------
// cp.async: each thread copies a few bytes

#define TILE_CP(head, operands)                                                                     \
  asm volatile(head " [%0], [%1], %2" operands ";" ::"r"(shared_address(shared)),                   \
               "l"(global_address(global)), "n"(Bytes), "r"(valid), "l"(hint) : "memory");

#define TILE_CP_HINTS(head, operands)                                           \
  if constexpr (E == Evict::normal) { TILE_PREFETCH(TILE_CP, head, operands) }  \
  else { TILE_PREFETCH(TILE_CP, head ".L2::cache_hint", operands ", %4") }

#define TILE_CP_CACHE(operands)                                                 \
  if constexpr (BypassL1) { TILE_CP_HINTS("cp.async.cg.shared.global", operands) } \
  else { TILE_CP_HINTS("cp.async.ca.shared.global", operands) }

namespace detail {

template <int Bytes, Fill F, Evict E, int Prefetch, bool BypassL1>
TILE_FN void async_copy(void* shared, const void* global, int valid) {
  static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16, "tile: async_copy moves 4, 8 or 16 bytes");
  static_assert(!BypassL1 || Bytes == 16, "tile: only a copy of 16 bytes can bypass L1");
  check_prefetch<Prefetch>();
  [[maybe_unused]] const u64 hint = policy<E>();

  if constexpr (arch >= 80 && F == Fill::zero) {
    TILE_CP_CACHE(", %3")
  } else if (valid == Bytes) {
    if constexpr (arch >= 80) { TILE_CP_CACHE("") }
    else *static_cast<Bits<Bytes>*>(shared) = *static_cast<const Bits<Bytes>*>(global);
  } else {
    // A value with every bit set is a NaN in each floating-point format.
    Bits<Bytes> v;
#pragma unroll
    for (int i = 0; i < Bytes / 4; i++) v.w[i] = F == Fill::nan ? ~0u : 0u;
    *static_cast<Bits<Bytes>*>(shared) = v;
    for (int i = 0; i < valid; i++) static_cast<char*>(shared)[i] = static_cast<const char*>(global)[i];
  }
}

}  // namespace detail

// async_copy starts a copy of Bytes bytes, between addresses aligned to Bytes.
// E is the L2 policy, and Prefetch the number of bytes to bring into L2.
// Before sm_80 it is a plain load and store, and the hints do nothing.
template <int Bytes, Fill F = Fill::none, Evict E = Evict::normal, int Prefetch = 0, bool BypassL1 = Bytes == 16,
          class T>
TILE_FN void async_copy(T* shared, const T* global) {
  static_assert(F == Fill::none, "tile: a fill needs the number of valid bytes as a third argument");
  detail::async_copy<Bytes, F, E, Prefetch, BypassL1>(shared, global, Bytes);
}

// This async_copy reads only the first `valid` bytes, 0 to Bytes, and fills the
// rest. With 0, `global` is not read.
template <int Bytes, Fill F = Fill::none, Evict E = Evict::normal, int Prefetch = 0, bool BypassL1 = Bytes == 16,
          class T>
TILE_FN void async_copy(T* shared, const T* global, int valid) {
  static_assert(F != Fill::none, "tile: a partial copy needs Fill::zero or Fill::nan");
  static_assert(F != Fill::nan || !detail::integer<T>, "tile: integers have no NaN");
  detail::async_copy<Bytes, F, E, Prefetch, BypassL1>(shared, global, valid);
}

// async_commit makes a group of this thread's copies since the last commit.
TILE_FN void async_commit() {
  if constexpr (detail::arch >= 80) asm volatile("cp.async.commit_group;" ::: "memory");
}

// async_wait returns when at most this thread's newest Pending groups are
// unfinished. Other threads see the data after a __syncthreads.
template <int Pending> TILE_FN void async_wait() {
  static_assert(Pending >= 0, "tile: the number of pending groups cannot be negative");
  if constexpr (detail::arch >= 80) asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// async_wait_all waits for all of this thread's copies, committed or not.
TILE_FN void async_wait_all() {
  if constexpr (detail::arch >= 80) asm volatile("cp.async.wait_all;" ::: "memory");
}

// ---------------------------------------------------------------------------
// Barriers and fences

// Barrier is an mbarrier, and lives in shared memory. A phase ends when the
// arrivals given to init and all expected bytes have come; the next then starts.
struct alignas(8) Barrier {
  unsigned long long state;

  // One thread calls init, then fence_barrier_init, and then all synchronise.
  template <int Arch = detail::arch> TILE_FN void init(unsigned arrivals) {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }

  // invalidate lets the memory be used for something else.
  template <int Arch = detail::arch> TILE_FN void invalidate() {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(address()) : "memory");
  }

  template <int Arch = detail::arch> TILE_FN void arrive() {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  // arrive_in_block arrives at this barrier's twin in another block of the cluster.
  template <int Arch = detail::arch> TILE_FN void arrive_in_block(unsigned rank) {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; "
                 "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [a]; }" ::"r"(address()), "r"(rank)
                 : "memory");
  }

  // arrive_after_copies arrives once this thread's async_copy calls so far have finished.
  template <int Arch = detail::arch> TILE_FN void arrive_after_copies() {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address()) : "memory");
  }

  // expect adds to the bytes that this phase waits for. A bulk load brings its
  // whole box, out-of-range parts included.
  template <int Arch = detail::arch> TILE_FN void expect(unsigned bytes) {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  // arrive_expect is expect and then arrive.
  template <int Arch = detail::arch> TILE_FN void arrive_expect(unsigned bytes) {
    TILE_NEEDS_SM90("Barrier needs");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  // try_wait waits a short while and reports whether the phase has ended.
  // Phases count from 0, and only the current and the previous can be asked for.
  // With S = Space::shared_cluster it also makes visible what other blocks
  // wrote before their arrive_in_block.
  template <Space S = Space::shared, int Arch = detail::arch> TILE_FN bool try_wait(unsigned phase) {
    TILE_NEEDS_SM90("Barrier needs");
    static_assert(S == Space::shared || S == Space::shared_cluster, "tile: a Barrier orders a block or a cluster");
    unsigned ended;
#define TILE_TRY_WAIT(scope)                                                                             \
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire." scope ".shared::cta.b64 p, [%1], %2; " \
               "selp.u32 %0, 1, 0, p; }" : "=r"(ended) : "r"(address()), "r"(phase & 1) : "memory")
    if constexpr (S == Space::shared) TILE_TRY_WAIT("cta");
    else TILE_TRY_WAIT("cluster");
    return ended;
  }

  // wait repeats try_wait until the phase has ended.
  template <Space S = Space::shared, int Arch = detail::arch> TILE_FN void wait(unsigned phase) {
#ifdef TILE_WAIT_LIMIT_NS
    const unsigned long long start = now();
    while (!try_wait<S, Arch>(phase))
      if (now() - start > TILE_WAIT_LIMIT_NS) __trap();
#else
    while (!try_wait<S, Arch>(phase)) {}
#endif
  }

 private:
  TILE_FN unsigned address() const { return detail::shared_address(this); }

  static TILE_FN unsigned long long now() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
  }
};

// fence_barrier_init shows initialised barriers to the copy engine and, with a
// cluster_sync after it, to the cluster.
template <int Arch = detail::arch> TILE_FN void fence_barrier_init() {
  TILE_NEEDS_SM90("the fences need");
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

// fence_bulk_store shows this thread's writes to shared memory to the copy
// engine. Every writer calls it, then the block synchronises, then one stores.
template <int Arch = detail::arch> TILE_FN void fence_bulk_store() {
  TILE_NEEDS_SM90("the fences need");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// fence_map_release follows a write to a TensorMap in global memory.
template <int Arch = detail::arch, int Cuda = detail::cuda> TILE_FN void fence_map_release() {
  TILE_NEEDS_SM90("the fences need");
  static_assert(Cuda >= 1203, "tile: the tensor map fences need CUDA 12.3 or later");
  asm volatile("fence.proxy.tensormap::generic.release.sys;" ::: "memory");
}

// fence_map_acquire comes before a block's first use of a TensorMap so written.
template <int Arch = detail::arch, int Cuda = detail::cuda> TILE_FN void fence_map_acquire(const TensorMap& map) {
  TILE_NEEDS_SM90("the fences need");
  static_assert(Cuda >= 1203, "tile: the tensor map fences need CUDA 12.3 or later");
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(&map) : "memory");
}

// ---------------------------------------------------------------------------
// Bulk tensor copies: one thread moves a whole box
//
// Each takes the coordinates of the box's first element, one for each of the
// map's dimensions and INNERMOST FIRST: x, y, z. The innermost must fall on a
// multiple of 16 bytes, or the kernel faults. A load's may be negative; a
// store's may not. The tile in shared memory is aligned to 128 bytes. E is the
// L2 policy.

#define TILE_BULK_ASM(text)                                                                                 \
  asm volatile(text ";" ::"r"(detail::shared_address(shared)), "l"(&map), "r"(at.c[0]), "r"(at.c[1]),       \
               "r"(at.c[2]), "r"(at.c[3]), "r"(at.c[4]), "r"(signal), "h"(blocks), "l"(hint) : "memory");

#define TILE_BULK_HINT(head, operands)                              \
  if constexpr (E == Evict::normal) { TILE_BULK_ASM(head operands) } \
  else { TILE_BULK_ASM(head ".L2::cache_hint" operands ", %9") }

#define TILE_BULK(name, kind, before, after)                                                                \
  if constexpr (Rank == 1) { TILE_BULK_HINT(name ".1d" kind, before "[%1, {%2}]" after) }                   \
  else if constexpr (Rank == 2) { TILE_BULK_HINT(name ".2d" kind, before "[%1, {%2, %3}]" after) }          \
  else if constexpr (Rank == 3) { TILE_BULK_HINT(name ".3d" kind, before "[%1, {%2, %3, %4}]" after) }      \
  else if constexpr (Rank == 4) { TILE_BULK_HINT(name ".4d" kind, before "[%1, {%2, %3, %4, %5}]" after) }  \
  else { TILE_BULK_HINT(name ".5d" kind, before "[%1, {%2, %3, %4, %5, %6}]" after) }

#define TILE_BULK_IN(scope, kind, after) \
  TILE_BULK("cp.async.bulk.tensor", ".shared::" scope ".global.mbarrier::complete_tx::bytes" kind, " [%0], ", ", [%7]" after)

#define TILE_BULK_OUT(name, op) TILE_BULK(name, ".global.shared::cta" op ".tile.bulk_group", " ", ", [%0]")

namespace detail {

template <int Rank, int Arch = arch> struct Corner {
  TILE_NEEDS_SM90("bulk tensor copies need");
  static_assert(Rank >= 1 && Rank <= 5, "tile: a bulk tensor copy takes 1 to 5 coordinates");
  int c[Rank > 5 ? Rank : 5];
};

template <int Group> TILE_FN u32 barrier_address(Barrier& barrier) {
  static_assert(Group == 1 || Group == 2, "tile: a block group has 1 or 2 blocks");
  static_assert(Group != 2 || block_pairs, "tile: a group of 2 blocks needs sm_100a or its family");
  return static_cast<u32>(to_space<Group == 2 ? Space::shared_cluster : Space::shared>(&barrier));
}

}  // namespace detail

// bulk_load starts a copy of a box into shared memory, and counts its bytes on
// the barrier. What lies outside the tensor reads as the map's padding. With a
// Group of 2 the barrier may be in the other block of a pair.
//
// For sm_120 and sm_121, compile with CUDA 12.8 or later. Older PTX can only
// load into .shared::cluster, for which those GPUs call into the driver, and it
// then reserves gigabytes of memory for as long as the context lives.
template <Evict E = Evict::normal, int Group = 1, class... Int>
TILE_FN void bulk_load(void* shared, const TensorMap& map, Barrier& barrier, Int... coordinates) {
  constexpr int Rank = sizeof...(Int);
  const detail::Corner<Rank> at{{static_cast<int>(coordinates)...}};
  const unsigned signal = detail::barrier_address<Group>(barrier);
  const detail::u64 hint = detail::policy<E>();
  const detail::u16 blocks = 0;
  if constexpr (Group == 2) { TILE_BULK_IN("cluster", ".cta_group::2", "") }
  else if constexpr (detail::cuda >= 1208) { TILE_BULK_IN("cta", "", "") }
  else { TILE_BULK_IN("cluster", "", "") }
}

// bulk_load_multicast is bulk_load into each block of the cluster whose rank's
// bit is set in `blocks`: at the same place, counted on that block's own
// barrier. It is fastest when compiled for sm_90a. Avoid it on sm_120 and
// sm_121, where it always makes the call that bulk_load describes.
template <Evict E = Evict::normal, int Group = 1, class... Int>
TILE_FN void bulk_load_multicast(void* shared, const TensorMap& map, Barrier& barrier, unsigned short blocks,
                                 Int... coordinates) {
  constexpr int Rank = sizeof...(Int);
  const detail::Corner<Rank> at{{static_cast<int>(coordinates)...}};
  const unsigned signal = detail::barrier_address<Group>(barrier);
  const detail::u64 hint = detail::policy<E>();
  if constexpr (Group == 2) { TILE_BULK_IN("cluster", ".multicast::cluster.cta_group::2", ", %8") }
  else { TILE_BULK_IN("cluster", ".multicast::cluster", ", %8") }
}

// bulk_store starts a copy of a box out of shared memory. What lies outside the
// tensor is dropped, but only in whole pieces of 16 bytes: if the tensor's rows
// are not a multiple of 16 bytes long, it also writes the rest of their last piece.
template <Evict E = Evict::normal, class... Int>
TILE_FN void bulk_store(const TensorMap& map, const void* shared, Int... coordinates) {
  constexpr int Rank = sizeof...(Int);
  const detail::Corner<Rank> at{{static_cast<int>(coordinates)...}};
  const detail::u64 hint = detail::policy<E>();
  const detail::u16 blocks = 0;
  const unsigned signal = 0;
  TILE_BULK_OUT("cp.async.bulk.tensor", "")
}

// bulk_reduce is bulk_store that combines each element, atomically, with the
// one in the tensor. The map's element type must suit O, or the kernel faults:
//
//   add                       int32, uint32, uint64, float32, both halves
//   min, max                  32- and 64-bit integers, both halves
//   inc, dec                  uint32
//   bit_and, bit_or, bit_xor  int32, uint32, uint64
template <Op O, Evict E = Evict::normal, class... Int>
TILE_FN void bulk_reduce(const TensorMap& map, const void* shared, Int... coordinates) {
  constexpr int Rank = sizeof...(Int);
  const detail::Corner<Rank> at{{static_cast<int>(coordinates)...}};
  const detail::u64 hint = detail::policy<E>();
  const detail::u16 blocks = 0;
  const unsigned signal = 0;
  if constexpr (O == Op::add) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".add") }
  else if constexpr (O == Op::min) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".min") }
  else if constexpr (O == Op::max) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".max") }
  else if constexpr (O == Op::inc) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".inc") }
  else if constexpr (O == Op::dec) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".dec") }
  else if constexpr (O == Op::bit_and) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".and") }
  else if constexpr (O == Op::bit_or) { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".or") }
  else { TILE_BULK_OUT("cp.reduce.async.bulk.tensor", ".xor") }
}

// bulk_commit makes a group of this thread's stores and reductions since the
// last commit.
template <int Arch = detail::arch> TILE_FN void bulk_commit() {
  TILE_NEEDS_SM90("bulk tensor copies need");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// bulk_wait returns when at most this thread's newest Pending groups are unfinished.
template <int Pending, int Arch = detail::arch> TILE_FN void bulk_wait() {
  TILE_NEEDS_SM90("bulk tensor copies need");
  static_assert(Pending >= 0, "tile: the number of pending groups cannot be negative");
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(Pending) : "memory");
}

// bulk_wait_read waits only until the groups have read their shared memory,
// which is enough to reuse it or to end the block.
template <int Pending, int Arch = detail::arch> TILE_FN void bulk_wait_read() {
  TILE_NEEDS_SM90("bulk tensor copies need");
  static_assert(Pending >= 0, "tile: the number of pending groups cannot be negative");
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace tile

#undef TILE_BULK
#undef TILE_BULK_ASM
#undef TILE_BULK_HINT
#undef TILE_BULK_IN
#undef TILE_BULK_OUT
#undef TILE_CP
#undef TILE_CP_CACHE
#undef TILE_CP_HINTS
#undef TILE_FN
#undef TILE_LD
#undef TILE_LD_HINTS
#undef TILE_NEEDS_SM90
#undef TILE_PREFETCH
#undef TILE_TRY_WAIT

#endif  // PURECUDA_TILE_CUH
