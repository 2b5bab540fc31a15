package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/runtime/cudart"
)

type explanation struct {
	header
	Code        int    `json:"code"`
	DriverName  string `json:"driver_name,omitempty"`
	RuntimeName string `json:"runtime_name,omitempty"`
	Meaning     string `json:"meaning"`
	Cause       string `json:"cause,omitempty"`
	Remedy      string `json:"remedy,omitempty"`
}

// moreAdvice covers codes that package cudaerr has no advice for, because the safe packages
// either never return them or describe the particular case.
var moreAdvice = map[cudart.Result]cudaerr.Advice{
	cudart.ErrorMemoryAllocation: {
		Cause:  "This process, its caches or other processes hold the GPU's memory.",
		Remedy: "See what is free with cudainfo -memory, and who holds the rest with nvidia-smi.",
	},
	cudart.ErrorInitializationError: {
		Cause:  "cuInit was not called or failed, or the process forked after using CUDA.",
		Remedy: "Run cudainfo to see whether the driver starts. Start children with exec.",
	},
	cudart.ErrorInsufficientDriver: {
		Cause:  "The runtime says this both when there is no driver and when the driver is for an older major version of CUDA.",
		Remedy: "Run cudainfo to see which, with both versions. Install or update the driver, or use an older libcudart.",
	},
	cudart.ErrorInvalidDevice: {
		Cause:  "Ordinals count from 0 among the GPUs that CUDA_VISIBLE_DEVICES leaves.",
		Remedy: "Run cudainfo to list them, and name a GPU by its UUID.",
	},
	cudart.ErrorDeviceUninitialized: {
		Cause:  "A raw call ran on a thread with no context, often because its goroutine changed threads.",
		Remedy: "Make such calls inside Device.Do.",
	},
}

// explain looks up an error by its number, or by its name in C or Go, in any case
// and with or without its prefix.
func explain(query string) (explanation, error) {
	for code := range int(cudart.ErrorApiFailureBase) + 1 {
		e := explanation{Code: code}
		if _, known := cu.ParseResult(cu.Result(code).String()); known {
			e.DriverName = cu.Result(code).String()
		}
		if _, known := cudart.ParseResult(cudart.Result(code).String()); known {
			e.RuntimeName = cudart.Result(code).String()
		}
		for _, name := range []string{e.DriverName, e.RuntimeName} {
			if name != "" && (query == strconv.Itoa(code) || normalizeName(query) == normalizeName(name)) {
				return e.complete(name == e.DriverName), nil
			}
		}
	}
	return explanation{}, fmt.Errorf("%q is not the number or name of an error in CUDA 12 or 13", query)
}

func (e explanation) complete(ofDriver bool) explanation {
	e.header, e.Meaning = newHeader("explain"), cudart.Result(e.Code).Text()
	if ofDriver {
		e.Meaning = cu.Result(e.Code).Text()
	}
	advice, ok := cudaerr.Advise(cu.Result(e.Code))
	if !ok {
		advice = moreAdvice[cudart.Result(e.Code)]
	}
	e.Cause, e.Remedy = advice.Cause, advice.Remedy
	return e
}

// normalizeName reduces an error's name to lower-case letters and digits, without its prefix.
func normalizeName(name string) string {
	name = strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name))
	for _, prefix := range []string{"cudart.", "cu.", "cuda", "error"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}

func (explanation) ok() bool { return true }

func (e explanation) write(p *page) {
	p.line("%s", p.paint(bold, fmt.Sprintf("%d: %s", e.Code, e.Meaning)))
	p.row("driver API", e.DriverName)
	p.row("runtime API", e.RuntimeName)
	p.row("likely cause", e.Cause)
	p.row("remedy", e.Remedy)
}
