// A profiling tool that writes down the ranges that it is given.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void (*function)(void);
struct callbacks { size_t size; int (*get_table)(int module, function ***table, unsigned *size); };
struct versions { size_t size; uint32_t version, reserved; void (*set_version)(uint32_t); };

static char events[1000];
static uint64_t last_id = 1ULL << 40;

const char *tool_events(void) { return events; }

static uint64_t range_start(const char *name) {
	sprintf(events + strlen(events), "start %s;", name);
	return ++last_id;
}

static void range_end(uint64_t id) { sprintf(events + strlen(events), "end %llx;", (unsigned long long)id); }

int InitializeInjectionNvtx2(const void *(*get_export)(uint32_t)) {
	const struct versions *v = get_export(3);
	const struct callbacks *c = get_export(1);
	if (get_export(2) || v->size != sizeof *v || v->version != 3 || c->size != sizeof *c) return 0;
	v->set_version(3);

	function **table;
	unsigned size;
	for (int module = 6; module >= 1; module--) {
		if (!c->get_table(module, &table, &size) || table[0] || table[size]) return 0;
		for (unsigned i = 1; i < size; i++) *table[i] = 0;
	}
	*table[5] = (function)range_start;
	*table[7] = (function)range_end;
	return !c->get_table(7, &table, &size);
}
