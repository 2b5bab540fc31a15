// One of each test kernel, to check that nvcc takes the header in its host pass
// and for old and new targets.

#include "header.cu"

const void* kernels[] = {
    (const void*)loads<Cache::streaming, Evict::normal, true, 0>,
    (const void*)copies<16, Fill::nan, Evict::first, 128, true>,
    (const void*)groups<2>,
    (const void*)spaces<1024>,
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    (const void*)bulk_loads<2, Evict::last, 1>,
    (const void*)multicasts<3, Evict::normal, 1>,
    (const void*)bulk_stores<4, Evict::first>,
    (const void*)bulk_reduces<5, Op::min, Evict::normal>,
    (const void*)phases<16>,
    (const void*)neighbours<4>,
#endif
};
