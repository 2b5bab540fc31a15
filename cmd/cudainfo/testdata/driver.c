// A driver with one GPU that can be listed and not opened. FIXTURE says how it misbehaves.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int is(const char *mode) { return getenv("FIXTURE") && !strcmp(getenv("FIXTURE"), mode); }
static int number(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static void hang(void) {
	FILE *f = fopen(getenv("FIXTURE_FILE"), "w");
	fprintf(f, "%d", getpid());
	fclose(f);
	for (;;) pause();
}

__attribute__((constructor)) static void load(void) {
	if (is("crash loading")) abort();
}

int cuDriverGetVersion(int *version) { *version = number("FIXTURE_VERSION", 12040); return 0; }

int cuInit(unsigned flags) {
	if (is("hang")) hang();
	if (is("crash")) *(volatile int *)0 = 0;
	if (is("exit")) { fputs("fatal \033[31mtrouble\n", stderr); _exit(0); }
	if (is("noise")) { printf("{\"unfinished"); fflush(stdout); }
	if (is("mknod")) mknod(getenv("FIXTURE_FILE"), S_IFIFO | 0600, 0);
	if (is("spawn")) (void)!system(": > \"$FIXTURE_FILE\"");
	if (unlink("") && errno != ENOENT) return 304; // as NVIDIA's does
	if (is("needs freedom") && chmod(getenv("FIXTURE_FILE"), 0600) && errno == EPERM) return 304;
	return number("FIXTURE_INIT", 0);
}

int cuCtxPushCurrent_v2(void) { return 0; }
int cuCtxPopCurrent_v2(void) { return 0; }
int cuDeviceGetCount(int *n) { *n = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int n, int device) { strcpy(name, "Fixture"); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, 0xab, 16); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { return cuDeviceGetUuid_v2(uuid, device); }
int cuDeviceGetPCIBusId(char *id, int n, int device) { strcpy(id, "0000:3B:00.0"); return 0; }
int cuDeviceTotalMem_v2(size_t *size, int device) { *size = 1 << 30; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
	enum { SMS = 16, MODE = 20, MAJOR = 75, MINOR = 76, POOLS = 115, TENSOR_MAPS = 127 };
	*value = attribute == SMS ? 40 : attribute == MAJOR ? 7 : attribute == MINOR ? 5 : attribute == POOLS;
	if (attribute == MODE) *value = is("prohibited") ? 2 : 0;
	return attribute == TENSOR_MAPS; // as a driver that predates it
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
	if (is("hang opening")) hang();
	if (is("crash opening")) abort();
	return 46;
}

// The same file stands in for libcudart.
int cudaRuntimeGetVersion(int *version) {
	if (is("crash in runtime")) abort();
	*version = 13020;
	return 0;
}
