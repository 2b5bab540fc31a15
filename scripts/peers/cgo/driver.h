// The driver's functions, as the C side calls them. bind_driver in main.go finds them.
#include <stdint.h>

typedef int launch_kernel(uintptr_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
	unsigned, uintptr_t, void **, void **);

extern launch_kernel *launch_fn;
extern int (*synchronize_fn)(uintptr_t);
