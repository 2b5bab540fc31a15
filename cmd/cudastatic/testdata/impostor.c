// Stands for a program that is installed at the loader's path and is not glibc's loader, as gcompat and
// nix-ld are. It creates the file "impostor-ran" if it is ever started.
#include <fcntl.h>
#include <sys/syscall.h>

static inline long call(long number, long a, long b, long c, long d) {
#ifdef __x86_64__
	register long r10 __asm__("r10") = d;
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
	return number;
#else
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
#endif
}

void _start(void) {
	call(SYS_openat, AT_FDCWD, (long)"impostor-ran", O_CREAT | O_WRONLY, 0666);
	call(SYS_exit_group, 127, 0, 0, 0);
}
