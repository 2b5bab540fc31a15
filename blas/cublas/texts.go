package cublas

import "github.com/purecuda/purecuda/internal/capi"

func (r Result) text() string { return capi.Text(texts[:], r) }

var texts = [...]string{
	StatusSuccess:         "success",
	StatusNotInitialized:  "cuBLAS could not be initialised, or the handle is not valid",
	StatusAllocFailed:     "cuBLAS could not allocate memory",
	StatusInvalidValue:    "an argument is not valid",
	StatusArchMismatch:    "the GPU lacks a feature that the operation needs",
	StatusMappingError:    "GPU memory could not be accessed",
	StatusExecutionFailed: "a kernel of cuBLAS failed to run",
	StatusInternalError:   "an operation inside cuBLAS failed",
	StatusNotSupported:    "cuBLAS does not support this combination of types, layouts and options",
	StatusLicenseError:    "the operation needs a licence that could not be confirmed",
}
