//go:build cudagen

package intrinsic

// GPU is true in the code that the kernel compiler reads, and false in programs.
const GPU = true
