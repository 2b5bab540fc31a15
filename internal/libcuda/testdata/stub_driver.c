// Like the toolkit's stub, which answers 34 to everything.
int cuDriverGetVersion(int *version) { return 34; }
int cuInit(unsigned flags) { return 34; }
