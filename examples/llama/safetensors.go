package main

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// A tensor is a row-major array in a safetensors file.
type tensor struct {
	Type    string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"` // of its first byte and after its last, from the header's end

	data *io.SectionReader
}

// elementSizes has the types that can be loaded.
var elementSizes = map[string]int64{"BF16": 2, "F16": 2, "F32": 4}

// readSafetensors lists the tensors of a file, which is the length of a header in 8 bytes, that
// header in JSON, and the tensors' data with no gaps. It reads only the header.
func readSafetensors(file io.ReaderAt, size int64) (map[string]*tensor, error) {
	var prefix [8]byte
	if size < int64(len(prefix)) {
		return nil, fmt.Errorf("the file is truncated: it has only %d bytes", size)
	}
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), prefix[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case string(prefix[:]) == "version ":
		return nil, errors.New("the file is a Git LFS pointer; fetch the weights with git lfs pull")
	case length > maxJSON:
		return nil, fmt.Errorf("this is not a safetensors file, or its header is larger than %d MiB: it starts with %q", maxJSON>>20, prefix)
	case int64(length) > size-8:
		return nil, fmt.Errorf("the file is truncated: it has %d bytes, and its header alone needs %d", size, 8+length)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(file, 8, size-8), header); err != nil {
		return nil, err
	}
	tensors, err := parseHeader(header)
	if err != nil {
		return nil, err
	}

	start, end := 8+int64(length), int64(0)
	for _, name := range slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(slices.Compare(tensors[a].Offsets, tensors[b].Offsets), strings.Compare(a, b))
	}) {
		t := tensors[name]
		if t.Offsets[0] != end {
			return nil, fmt.Errorf("tensor %.100q starts at byte %d of the data, but what comes before it ends at %d", name, t.Offsets[0], end)
		}
		if end = t.Offsets[1]; end > size-start {
			return nil, fmt.Errorf("the file is truncated: it ends in tensor %.100q, after %d bytes", name, size)
		}
		t.data = io.NewSectionReader(file, start+t.Offsets[0], end-t.Offsets[0])
	}
	if extra := size - start - end; extra > 0 {
		return nil, fmt.Errorf("the file has %d bytes after its last tensor", extra)
	}
	return tensors, nil
}

func parseHeader(header []byte) (map[string]*tensor, error) {
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(header, &entries); err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	delete(entries, "__metadata__")
	tensors := make(map[string]*tensor, len(entries))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		t := new(tensor)
		if err := cmp.Or(json.Unmarshal(entries[name], t), t.check()); err != nil {
			return nil, fmt.Errorf("tensor %.100q: %w", name, err)
		}
		tensors[name] = t
	}
	return tensors, nil
}

// check compares the tensor's shape with its length in bytes.
func (t *tensor) check() error {
	const maxSides, maxBytes = 8, 1 << 50
	bytes, ok := elementSizes[t.Type]
	switch {
	case !ok:
		return fmt.Errorf("its dtype is %.20q, and only BF16, F16 and F32 are supported", t.Type)
	case len(t.Offsets) != 2 || t.Offsets[0] < 0 || t.Offsets[1] < t.Offsets[0]:
		return errors.New("its data_offsets are not a start and an end")
	case len(t.Shape) > maxSides:
		return fmt.Errorf("it has more than %d dimensions", maxSides)
	}
	for _, side := range t.Shape {
		if side < 0 || int64(side) > maxBytes/max(bytes, 1) {
			return fmt.Errorf("its shape, %v, is negative or too large", t.Shape)
		}
		bytes *= int64(side)
	}
	if has := t.Offsets[1] - t.Offsets[0]; has != bytes {
		return fmt.Errorf("it has %d bytes, but %v of %s needs %d", has, t.Shape, t.Type, bytes)
	}
	return nil
}
