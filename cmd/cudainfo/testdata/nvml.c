// An NVML that knows the GPU of driver.c. FIXTURE says what is wrong with it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef unsigned long long u64;
enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, VERSION_MISMATCH = 18 };

static int is(const char *mode) { return getenv("FIXTURE") && !strcmp(getenv("FIXTURE"), mode); }

// A plain GPU supports none of the queries.
#define ANSWER(statement) { if (is("plain")) return NOT_SUPPORTED; statement; return 0; }

int nvmlSystemGetNVMLVersion(char *text, unsigned size) { strcpy(text, "12.550.54.15"); return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlInit_v2(void) {
	if (is("crash in NVML")) abort();
	return is("mismatch") ? VERSION_MISMATCH : 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **gpu) { return strcasecmp(id, "0000:3b:00.0") ? NOT_FOUND : 0; }

int nvmlDeviceGetCurrPcieLinkGeneration(void *gpu, unsigned *n) ANSWER(*n = 1)
int nvmlDeviceGetMaxPcieLinkGeneration(void *gpu, unsigned *n) ANSWER(*n = 3)
int nvmlDeviceGetGpuMaxPcieLinkGeneration(void *gpu, unsigned *n) ANSWER(*n = 4)
int nvmlDeviceGetCurrPcieLinkWidth(void *gpu, unsigned *n) ANSWER(*n = is("narrow") ? 4 : 16)
int nvmlDeviceGetMaxPcieLinkWidth(void *gpu, unsigned *n) ANSWER(*n = 16)
int nvmlDeviceGetClockInfo(void *gpu, int clock, unsigned *n) ANSWER(*n = clock == 1 ? 1410 : 0)
int nvmlDeviceGetTemperature(void *gpu, int sensor, unsigned *n) ANSWER(*n = 61)
int nvmlDeviceGetPowerUsage(void *gpu, unsigned *n) ANSWER(*n = 69500)
int nvmlDeviceGetEnforcedPowerLimit(void *gpu, unsigned *n) ANSWER(*n = 70000)
int nvmlDeviceGetMigMode(void *gpu, unsigned *now, unsigned *later) ANSWER(*now = is("divided"); *later = !*now)
int nvmlDeviceGetTotalEccErrors(void *gpu, int uncorrected, int kind, u64 *n) ANSWER(*n = uncorrected ? is("damaged") : 7)

// This is the function's older name.
int nvmlDeviceGetCurrentClocksThrottleReasons(void *gpu, u64 *bits) ANSWER(*bits = is("hot") ? 0x48 : 0x4)

struct memory { unsigned version; u64 total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(void *gpu, struct memory *m) {
	if (m->version != (sizeof *m | 2 << 24)) abort();
	ANSWER(m->free = (is("full") ? 24 : 724) << 20; m->used = (1024 << 20) - m->free)
}

struct process { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; };

// These numbers are above any that Linux gives to a process.
int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, unsigned *count, struct process *list) {
	unsigned room = *count;
	*count = is("crowded") ? 100 : 2;
	if (room < *count) return INSUFFICIENT_SIZE;
	ANSWER(for (unsigned i = 0; i < *count; i++) { list[i].pid = 5000000 + i; list[i].memory = (u64)(i + 1) * 100 << 20; })
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *gpu, unsigned *count, struct process *list) {
	*count = 2;
	list[0] = (struct process){5000000, 100 << 20};
	list[1] = (struct process){6000000, -1};
	return 0;
}

int nvmlSystemGetProcessName(unsigned pid, char *name, unsigned size) {
	if (pid != 5000001) return NOT_FOUND;
	snprintf(name, size, "/home/someone/bin/train");
	return 0;
}
