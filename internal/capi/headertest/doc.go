// Package headertest checks the generated bindings against NVIDIA's headers as a
// C compiler reads them, and against NVIDIA's libraries. It has only tests.
//
// They skip unless scripts/fetch-headers has run. They read these variables:
//
//	PURECUDA_TEST_HEADERS    the directory that it printed; makes a skip a failure
//	PURECUDA_TEST_RELEASE    the release whose functions to call; the newest by default
//	PURECUDA_TEST_CC         the compiler, which may be a cross compiler
//	PURECUDA_TEST_LIBRARIES  real copies of libcuda and libcudart, as a path list
package headertest
