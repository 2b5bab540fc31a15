// Stands in for libcuda, libcudart and NVRTC, and reports what C code sees of the process.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }
int nvrtcVersion(int *major, int *minor) { *major = 13; *minor = 0; return 0; }

// Appends a byte to the file that FIXTURE_LOG names, each time that a process initialises the library.
__attribute__((constructor)) static void log_load(void) {
	if (!getenv("FIXTURE_LOG")) return;
	int fd = open(getenv("FIXTURE_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
	(void)!write(fd, "x", 1);
	close(fd);
}

static __thread unsigned long argument = 21;

static void *thread_main(void *callback) {
	((void (*)(unsigned long))callback)(2 * argument);
	return NULL;
}

// Calls back with 42, from a thread that Go did not start.
void call_on_new_thread(void *callback) {
	pthread_t thread;
	pthread_create(&thread, NULL, thread_main, callback);
	pthread_join(thread, NULL);
}

static int count_dynamic(struct dl_phdr_info *program, size_t size, void *unused) {
	int n = 0;
	for (int i = 0; i < program->dlpi_phnum; i++) n += program->dlpi_phdr[i].p_type == PT_DYNAMIC;
	return program->dlpi_addr == 0 && n == 1 ? 1 : -1; // either ends the iteration at the program itself
}

// Unwinders and profilers find the program's headers in this way.
int sees_dynamic_program(void) { return dl_iterate_phdr(count_dynamic, NULL) == 1; }

int is_secure(void) { return getauxval(AT_SECURE); }
const char *get_variable(const char *name) { return getenv(name); }
const char *program_name(void) { return program_invocation_short_name; }
