package nccl

import "github.com/purecuda/purecuda/internal/capi"

func (r Result) text() string { return capi.Text(texts[:], r) }

var texts = [...]string{
	Success:            "success",
	UnhandledCudaError: "a CUDA call inside NCCL failed",
	SystemError:        "a system call or the network failed",
	InternalError:      "a check inside NCCL failed",
	InvalidArgument:    "an argument is not valid",
	InvalidUsage:       "NCCL was used wrongly",
	RemoteError:        "another rank has gone, or the network to it failed",
	InProgress:         "the operation has not finished yet",
	NumResults:         "the number of statuses, which no function returns",
}
