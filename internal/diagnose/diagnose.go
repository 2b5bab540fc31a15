// Package diagnose works out why CUDA is unusable, from the errors of its libraries and
// the state of the machine. It never calls the driver, and only reads files.
//
// The JSON names of its types are part of cudainfo's stored formats.
package diagnose

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/catalog"
)

// List is a slice that is [] in JSON when it is empty, and never null.
type List[T any] []T

// MarshalJSON implements [json.Marshaler].
func (l List[T]) MarshalJSON() ([]byte, error) { return json.Marshal(append([]T{}, l...)) }

// A Problem is one thing that is wrong, and what to do about it.
type Problem struct {
	ID      string       `json:"id"` // stable, unlike the wording of the other fields
	Summary string       `json:"summary"`
	Remedy  string       `json:"remedy"`
	Details List[string] `json:"details"` // the evidence, a line each
}

// Evidence is what is known after an attempt to start CUDA. The fields of steps that
// the attempt did not reach are zero.
type Evidence struct {
	Machine  Machine
	Driver   Library
	Optional []Library // the rest of the catalogue, as far as the attempt got

	// NVMLFailure is the error from starting an NVML that did load, or from finding a GPU in it.
	NVMLFailure string

	// Failure is the error from starting a driver that did load, or from listing its GPUs.
	Failure string
	Code    cu.Result

	// Confined says that the driver was kept from loading modules and creating nodes.
	Confined bool
}

// Find returns what is known of an optional library, or the zero Library.
func (e Evidence) Find(entry *catalog.Library) Library {
	if i := slices.IndexFunc(e.Optional, func(l Library) bool { return l.Name == entry.Title }); i >= 0 {
		return e.Optional[i]
	}
	return Library{}
}

// Problems returns the reasons why CUDA cannot start, the likeliest first, or none.
func (e Evidence) Problems() []Problem {
	switch {
	case e.Driver.Error != "":
		p := e.loadProblem()
		if runtime := e.Find(catalog.Runtime); runtime.Loaded() && e.Driver.Reason != reasonStub {
			p.Details = append(p.Details, fmt.Sprintf(
				"libcudart %s calls this error 35, \"insufficient driver\", though no driver loads at all", runtime.Version))
		}
		return []Problem{p}
	case e.Failure != "":
		problems := e.initProblems()
		for i := range problems {
			problems[i].Details = append(problems[i].Details, e.describeFailure())
		}
		return problems
	}
	return nil
}

func (e Evidence) describeFailure() string {
	if e.Code > 0 {
		return "the driver answered: " + e.Code.Error()
	}
	return e.Failure
}

func problem(id, summary, remedy string, details ...string) Problem {
	return Problem{ID: id, Summary: summary, Remedy: remedy, Details: details}
}
