// The C side of the call-path tests.
#include <pthread.h>
#include <stdint.h>
#include <string.h>

typedef uintptr_t word;

// A stack of contexts for each thread, as the driver keeps.
static __thread word contexts[8];
static __thread int depth;
static int pops;

// Destroys every register in which an argument might have been left.
static void scramble(word a, word b, word c, word d, word e, word f, word g, word h) {}
static void (*volatile scrambler)(word, word, word, word, word, word, word, word) = scramble;
static void (*on_push)(void);

void set_on_push(void (*f)(void)) { on_push = f; }

int push(word ctx) {
	if (on_push) on_push();
	scrambler(-1, -1, -1, -1, -1, -1, -1, -1);
	if (ctx == 0) return 201;
	contexts[depth++] = ctx;
	return 0;
}

int pop(word *ctx) {
	*ctx = contexts[--depth];
	__atomic_add_fetch(&pops, 1, __ATOMIC_RELAXED);
	return 77; // must not be taken for the call's status
}

// Each thread's capture mode.
static __thread int mode;

int exchange(int *other) {
	int old = mode;
	mode = *other;
	*other = old;
	scrambler(-1, -1, -1, -1, -1, -1, -1, -1);
	return 78; // nor must this
}

int current_mode(void) { return mode; }
int pop_count(void) { return pops; }
int current(void) { return depth ? contexts[depth - 1] : 0; }
int current_depth(void) { return depth; }

word identity(word x) { return x; }
const char *greeting(void) { return "hello"; }

// The stack pointer's distance from a multiple of 16, which must be 0.
int misalignment(void) {
	_Alignas(16) char x;
	volatile word at = (word)&x;
	return at % 16;
}

// Stores its arguments through the first, and then the current context.
int record(
	word a0, word a1, word a2, word a3, word a4, word a5, word a6, word a7,
	word a8, word a9, word a10, word a11, word a12, word a13, word a14, word a15) {
	word all[] = {a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, current()};
	memcpy((void *)a0, all, sizeof all);
	return -2;
}

int call_then_store(void (*f)(word), word arg, int *out) {
	f(arg);
	*out = 42;
	return 5;
}

int call_for_result(int (*f)(int)) { return f(-3); }

struct job { void (*f)(word); word arg; };

static void *run_job(void *p) {
	struct job *j = p;
	j->f(j->arg);
	return 0;
}

// Calls back from a thread that Go has never seen, as the driver does for host functions.
int call_on_new_thread(void (*f)(word), word arg) {
	struct job j = {f, arg};
	pthread_t t;
	return pthread_create(&t, 0, run_job, &j) || pthread_join(t, 0);
}

typedef struct { int x, y, z, w, f; } format;

format make_format(int x, int y, int z, int w, int f) { return (format){x, y, z, w, f}; }

int by_float(float *out, float a, word b, float c, float d) {
	out[0] = a;
	out[1] = c;
	out[2] = d;
	return b;
}
