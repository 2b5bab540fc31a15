// A stand-in for a CUDA 12.2 driver and a libcudart 13 at once, with one
// function for each shape of signature. It needs no CUDA header, so it can be
// built for any platform. Each function describes its arguments in `seen`.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef unsigned long long u64;
typedef struct { unsigned char bytes[64]; } handle;
typedef struct { int type, id; } location;
typedef struct { unsigned x, y, z; } dim3;
typedef struct { size_t width, height, depth; } extent;
typedef struct { void *ptr; size_t pitch, xsize, ysize; } pitched;
typedef struct { int x, y, z, w, kind; } channel;
typedef struct { int type, device; void *on_device, *on_host; long reserved[8]; } attributes;

static char seen[512];
#define SEE(...) snprintf(seen, sizeof seen, __VA_ARGS__)
#define U(x) ((unsigned long)(x))
#define HALVES(x) U((u64)(x) >> 32), U((u64)(x) & 0xffffffff)

int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }
const char *cudaGetErrorString(int error) { return error == 2 ? seen : NULL; }

int cuCtxSynchronize(void) { SEE("nothing"); return 999; }

int cuMemsetD16Async(u64 dst, unsigned short value, size_t count, void *stream) {
	SEE("%lx:%lx %u %lx:%lx %lu", HALVES(dst), value, HALVES(count), U((uintptr_t)stream));
	return 0;
}

int cuDeviceGet(int *device, int ordinal) { SEE("%d", ordinal); *device = -ordinal; return 0; }

int cuTexRefSetMipmapLevelClamp(void *tex, float low, float high) {
	SEE("%lu %.2f %.2f", U((uintptr_t)tex), low, high);
	return 0;
}

int cuParamSetf(void *f, int offset, float value) {
	SEE("%lu %d %.2f", U((uintptr_t)f), offset, value);
	return 0;
}

int cuMemPrefetchAsync_v2(u64 p, size_t count, location to, unsigned flags, void *stream) {
	SEE("%lu %lu {%d %d} %u %lu", U(p), U(count), to.type, to.id, flags, U((uintptr_t)stream));
	return 0;
}

static void (*host_fn)(void *);

int cuLaunchHostFunc(void *stream, void (*fn)(void *), void *data) {
	host_fn = fn;
	fn(data);
	return 0;
}

// Calls back into Go, if there is a host function, before it writes its result.
int cuIpcOpenMemHandle_v2(u64 *p, handle h, unsigned flags) {
	SEE("%.64s %u", h.bytes, flags);
	if (host_fn) host_fn(NULL);
	*p = 0x123456789a;
	return 0;
}

int cuStreamAddCallback(void *stream, void (*fn)(void *, int, void *), void *data, unsigned flags) {
	fn(stream, 700, data);
	return 0;
}

int cuOccupancyMaxPotentialBlockSize(int *grid, int *block, void *f, size_t (*shared)(int), size_t fixed, int limit) {
	*block = shared(limit);
	return 0;
}

int cuTensorMapEncodeIm2col(u64 *map, int type, unsigned rank, void *base, const u64 *dims, const u64 *strides,
	const int *lower, const int *upper, unsigned channels, unsigned pixels, const unsigned *steps,
	int interleave, int swizzle, int promotion, int fill) {
	SEE("%lu %lu %d %u %d %lu %lu %d %d %u %u %u %d %d %d %d", U((uintptr_t)map % 128), U(map[0]), type, rank, *(char *)base,
		U(*dims), U(*strides), *lower, *upper, channels, pixels, *steps, interleave, swizzle, promotion, fill);
	map[15] = 99;
	return 0;
}

int cudaLaunchKernel(const char *f, dim3 grid, dim3 block, void **args, size_t shared, void *stream) {
	SEE("%d {%u %u %u} {%u %u %u} %d %lu %lu", *f, grid.x, grid.y, grid.z, block.x, block.y, block.z,
		*(char *)args[0], U(shared), U((uintptr_t)stream));
	return 0;
}

int cudaMemset3DAsync(pitched p, int value, extent e, void *stream) {
	SEE("{%d %lu %lu %lu} %d {%lu %lu %lu} %lu", *(char *)p.ptr, U(p.pitch), U(p.xsize), U(p.ysize), value,
		U(e.width), U(e.height), U(e.depth), U((uintptr_t)stream));
	return 0;
}

channel cudaCreateChannelDesc(int x, int y, int z, int w, int kind) { return (channel){x, y, z, w, kind}; }

// Its struct has a long, which is narrower on Windows.
int cudaPointerGetAttributes(attributes *a, const void *p) {
	SEE("%lu", U(sizeof *a));
	return 0;
}
