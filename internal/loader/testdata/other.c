// A library that has nothing to do with CUDA.
int other(void) { return 7; }
