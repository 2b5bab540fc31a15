// Stands in for any CUDA library. Tests rewrite the digits of `answer` in their copies.
#include <stdio.h>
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

int cublasGetProperty(int which, int *v) {
	*v = which == 0 ? version() / 1000 : which == 1 ? version() % 1000 / 10 : 4;
	return status();
}

int cublasLtGetProperty(int which, int *v) { return cublasGetProperty(which, v); }
int ncclGetVersion(int *v) { return cuDriverGetVersion(v); }

int nvmlSystemGetNVMLVersion(char *text, unsigned size) {
	snprintf(text, size, "%d.580.1", version() / 1000);
	return status();
}
