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

// Stores 23 arguments through the first, and then the current context.
int record24(
	word a0, word a1, word a2, word a3, word a4, word a5, word a6, word a7,
	word a8, word a9, word a10, word a11, word a12, word a13, word a14, word a15,
	word a16, word a17, word a18, word a19, word a20, word a21, word a22, word a23) {
	word all[] = {a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19, a20, a21, a22, a23, current()};
	memcpy((void *)a0, all, sizeof all);
	return -2;
}

// The functions below store each number that they are given, in order.
#define STORE(...) double all[] = {__VA_ARGS__}; memcpy(out, all, sizeof all)

// More integers and more floats than there are registers, so that they interleave on the stack.
double mixed(
	double *out, float a, int b, double c, int d, float e, int f, double g, int h, float i, int j,
	double k, int l, float m, int n, double o, int p, float q, int r, double s) {
	STORE(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s);
	return s - a;
}

float half_of(int x) { return x / 2.0f; }

typedef struct { unsigned x, y, z; } dim3;
typedef struct { unsigned char bytes[128]; } id;
typedef struct { float x, y; } float2;
typedef struct { float x, y, z; } float3;
typedef struct { double x, y, z, w; } double4;
typedef struct { int i; float f; double d; } blend;
typedef struct { unsigned char r, g, b; } rgb;

// The shape of ncclCommInitRank.
int by_id(double *out, int ranks, id v, int rank) {
	STORE(ranks, v.bytes[0], v.bytes[64], v.bytes[127], rank);
	v.bytes[0] = 0;
	return 3;
}

// The last dim3 finds one integer register left, on both System V and arm64.
void by_dims(double *out, rgb a, dim3 b, int c, dim3 d, dim3 e, int f) {
	STORE(a.r, a.g, a.b, b.x, b.y, b.z, c, d.x, d.y, d.z, e.x, e.y, e.z, f);
}

// The last float3 finds too few float registers on arm64.
float by_float_structs(double *out, float2 a, blend b, double4 c, float3 d, float e) {
	STORE(a.x, a.y, b.i, b.f, b.d, c.x, c.y, c.z, c.w, d.x, d.y, d.z, e);
	return -e;
}

// The address of the result takes the first integer register on x86-64.
format struct_in_and_out(dim3 a, dim3 b, dim3 c, const char *text, _Bool negate, const int *list) {
	return (format){a.x, b.y, c.z, strlen(text), negate ? -list[1] : list[1]};
}
