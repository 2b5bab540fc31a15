// A stand-in for a CUDA 12.0 driver. It has only what the tests call, and checks
// the state that the calling thread must be in.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

typedef unsigned long long u64;

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_READY = 600, CAPTURE_UNSUPPORTED = 900 };
enum { CONTEXT = 77, RELAXED = 2, STREAM_WITH_CONTEXT = 9 };

static _Thread_local uintptr_t current;
static _Thread_local int capture_mode;
int init_status;
uintptr_t launch_context;
char seen[256];

#define SEE(...) snprintf(seen, sizeof seen, __VA_ARGS__)
#define NEEDS_CONTEXT if (current != CONTEXT) return INVALID_CONTEXT
// As if another thread were capturing in global mode.
#define NEEDS_RELAXED NEEDS_CONTEXT; if (capture_mode != RELAXED) return CAPTURE_UNSUPPORTED

int cuDriverGetVersion(int *version) { *version = 12000; return 0; }
int cuInit(unsigned flags) { return init_status; }
int cuCtxPushCurrent_v2(uintptr_t c) { current = c; return 0; }
int cuCtxPopCurrent_v2(uintptr_t *c) { if (c) *c = current; current = 0; return 0; }

int cuThreadExchangeStreamCaptureMode(int *mode) {
	int old = capture_mode;
	capture_mode = *mode;
	*mode = old;
	return 0;
}

int cuEventQuery(uintptr_t e) { NEEDS_RELAXED; return e == 1 ? 0 : e == 2 ? NOT_READY : 700; }
int cuStreamQuery(void *s) { NEEDS_RELAXED; return NOT_READY; }
int cuEventElapsedTime(float *ms, void *start, void *end) { NEEDS_RELAXED; *ms = 1.5; return 0; }
int cuMemAllocFromPoolAsync(u64 *p, size_t size, void *pool, void *s) { NEEDS_RELAXED; *p = size; return 0; }
int cuMemFreeAsync(u64 p, void *s) { NEEDS_RELAXED; return 0; }
int cuMemPrefetchAsync(u64 p, size_t size, int device, void *s) { NEEDS_RELAXED; SEE("prefetch to %d", device); return 0; }
int cuMemAdvise(u64 p, size_t size, int advice, int device) { NEEDS_RELAXED; SEE("advice %d at %d", advice, device); return 0; }

int cuEventRecord(void) { NEEDS_CONTEXT; return 0; }
int cuStreamWaitEvent(void) { NEEDS_CONTEXT; return 0; }
int cuMemcpyAsync(void) { NEEDS_CONTEXT; return 0; }
int cuMemcpyHtoDAsync_v2(void) { NEEDS_CONTEXT; return 0; }
int cuMemcpyDtoHAsync_v2(void) { NEEDS_CONTEXT; return 0; }
int cuMemcpy2DAsync_v2(void) { NEEDS_CONTEXT; return 0; }
int cuMemsetD32Async(void) { NEEDS_CONTEXT; return 0; }
int cuMemsetD2D32Async(void) { NEEDS_CONTEXT; return 0; }
int cuPointerGetAttributes(void) { NEEDS_CONTEXT; return 0; }
int cuLaunchHostFunc(void *s, void (*fn)(void *), void *data) { NEEDS_CONTEXT; fn(data); return 0; }

int cuModuleLoadDataEx(void **m, const char *image, unsigned n, int *options, void **values) {
	NEEDS_RELAXED;
	if (n != 2 || options[0] != 5 || options[1] != 6 || (uintptr_t)image % 8) return INVALID_VALUE;
	snprintf(values[0], (uintptr_t)values[1], "cannot parse %s", image);
	return INVALID_PTX;
}

// Where the real linker would corrupt memory, this one fails: if a link changes threads.
static _Thread_local char this_thread;
#define NEEDS_SAME_THREAD NEEDS_RELAXED; if (link != &this_thread) return INVALID_VALUE

int cuLinkCreate_v2(unsigned n, int *options, void **values, char **link) { NEEDS_RELAXED; *link = &this_thread; return 0; }
int cuLinkComplete(char *link, const char **image, size_t *size) { NEEDS_SAME_THREAD; *image = "linked"; *size = 6; return 0; }
int cuLinkDestroy(char *link) { NEEDS_SAME_THREAD; return 0; }

int cuLinkAddData_v2(char *link) {
	NEEDS_SAME_THREAD;
	// Long enough for Go to give this thread's processor to another.
	for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;) {}
	return 0;
}

int cuLaunchKernel(void *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
	unsigned shared, uintptr_t s, char **args, void **extra) {
	launch_context = current;
	if (s != STREAM_WITH_CONTEXT) { NEEDS_CONTEXT; }
	SEE("%u %u %u, %u %u %u, %u, %d, %s %s", gx, gy, gz, bx, by, bz, shared, (int)s, args ? args[0] : "-", args ? args[1] : "-");
	return 0;
}

typedef struct { int id, pad; unsigned value[16]; } attribute;
typedef struct { unsigned g[3], b[3], shared; uintptr_t s; attribute *attrs; unsigned count; } config;

int cuLaunchKernelEx(config *c, void *f, char **args, void **extra) {
	int status = cuLaunchKernel(f, c->g[0], c->g[1], c->g[2], c->b[0], c->b[1], c->b[2], c->shared, c->s, args, extra);
	for (attribute *a = c->attrs; a < c->attrs + c->count; a++)
		sprintf(seen + strlen(seen), ", %d: %u %u %u", a->id, a->value[0], a->value[1], a->value[2]);
	return status;
}
