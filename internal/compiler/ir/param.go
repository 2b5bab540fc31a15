package ir

import "go/types"

// Param is one parameter of an entry point.
type Param struct {
	Kind        ParamKind
	Name        string     // in PTX
	Path        string     // the Go expression that it comes from, such as "x" or "p.Weights"
	Type        types.Type // of that expression; nil for the panic record and tag
	Size, Align int
	Small       bool // the fast entry takes it only within a limit
}

// ParamKind says what a parameter holds.
type ParamKind int

// The kinds of parameter. The panic record and tag are the last two of every entry.
const (
	ValueParam         ParamKind = iota // a value without pointers, laid out as on amd64
	SliceDataParam                      // the address of a slice's first element
	SliceLenParam                       // its length, which is also its capacity
	PointerParam                        // an address
	TensorMapParam                      // a CUtensorMap
	TensorMapWordParam                  // field 1 of a kernel.TensorMap
	PanicRecordParam                    // the address at which the first panic is described
	PanicTagParam                       // a number that is copied to the panic record
)
