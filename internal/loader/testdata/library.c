// Stands in for any CUDA library. Tests rewrite the digits of `answer` in their copies.
#include <stdlib.h>

char answer[] = "status=000 version=00000";

static int status(void) { return atoi(answer + 7); }
static int version(void) { return atoi(answer + 19); }

int cuDriverGetVersion(int *v) {
	*v = version();
	return status();
}

int cudaRuntimeGetVersion(int *v) { return cuDriverGetVersion(v); }

int nvrtcVersion(int *major, int *minor) {
	*major = version() / 1000;
	*minor = version() % 1000 / 10;
	return status();
}
