package sim

import (
	"encoding/binary"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// TensorMap is a tensor map as a simulated kernel's parameter.
type TensorMap [128]byte

// tensorMapFields is the encoding, which is the simulator's own.
type tensorMapFields struct {
	Base                                                      uint64
	Dims                                                      [5]uint64
	Strides                                                   [4]uint64
	Box                                                       [5]uint32
	ElementStrides                                            [5]uint32
	DataType, Rank, Interleave, Swizzle, L2Promotion, OOBFill uint8
	Magic                                                     uint16
}

const tensorMapMagic = 0x6D74

// Tiling returns what the map was made from. It faults the calling kernel if the
// bytes are not a simulated tensor map.
func (m TensorMap) Tiling() calls.Tiling {
	t, ok := m.decode()
	if !ok {
		panic(explain(cu.ErrorIllegalInstruction, "not a tensor map"))
	}
	return t
}

func (m TensorMap) decode() (t calls.Tiling, ok bool) {
	var f tensorMapFields
	if _, err := binary.Decode(m[:], binary.LittleEndian, &f); err != nil || f.Magic != tensorMapMagic {
		return t, false
	}
	return calls.Tiling{
		DataType: uint32(f.DataType), Rank: int(f.Rank), Base: cu.DevicePtr(f.Base),
		Dims: f.Dims, Strides: f.Strides, Box: f.Box, ElementStrides: f.ElementStrides,
		Interleave: uint32(f.Interleave), Swizzle: uint32(f.Swizzle), L2Promotion: uint32(f.L2Promotion), OOBFill: uint32(f.OOBFill),
	}, true
}

// TensorMapEncodeTiled implements [calls.Modules].
func (s *Sim) TensorMapEncodeTiled(c cu.Context, t *calls.Tiling) (m [128]byte, err error) {
	x, err := s.enter("cuTensorMapEncodeTiled", c)
	defer s.leave()
	if err != nil {
		return m, err
	}
	if !x.dev.has(cu.DeviceAttributeTensorMapAccessSupported) {
		return m, cu.ErrorNotSupported
	}
	if why := checkTiling(t, x.dev); why != "" {
		return m, explain(cu.ErrorInvalidValue, "%s", why)
	}
	_, err = binary.Encode(m[:], binary.LittleEndian, tensorMapFields{
		uint64(t.Base), t.Dims, t.Strides, t.Box, t.ElementStrides,
		uint8(t.DataType), uint8(t.Rank), uint8(t.Interleave), uint8(t.Swizzle), uint8(t.L2Promotion), uint8(t.OOBFill), tensorMapMagic,
	})
	return m, err
}

// tensorElementSizes is indexed by the driver's data types, of which the first six are integers.
var tensorElementSizes = [...]uint64{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4}

// checkTiling returns the constraint that t breaks, or "".
func checkTiling(t *calls.Tiling, d *device) string {
	const firstFloat, interleave32 = 6, 2
	align := uint64(16)
	if t.Interleave == interleave32 {
		align = 32
	}
	switch {
	case t.DataType >= uint32(len(tensorElementSizes)) || t.Interleave > 2 || t.Swizzle > 3 || t.L2Promotion > 3 || t.OOBFill > 1:
		return "an enumeration is out of range"
	case t.Rank < 1 || t.Rank > len(t.Dims) || t.Interleave != 0 && t.Rank < 3:
		return "the rank is out of range"
	case uint64(t.Base)%align != 0:
		return "the base address is misaligned"
	case t.OOBFill != 0 && t.DataType < firstFloat:
		return "NaN fill needs a floating-point type"
	}
	size := tensorElementSizes[t.DataType]
	boxBytes := size
	for i := range t.Rank {
		switch {
		case t.Dims[i] == 0 || t.Dims[i] > 1<<32:
			return "a dimension is out of range"
		case i > 0 && (t.Strides[i-1]%align != 0 || t.Strides[i-1] >= 1<<40):
			return "a stride is misaligned or too large"
		case t.Box[i] == 0 || t.Box[i] > 256:
			return "a side of the box is out of range"
		case t.ElementStrides[i] == 0 || t.ElementStrides[i] > 8:
			return "an element stride is out of range"
		}
		boxBytes *= uint64((t.Box[i] + t.ElementStrides[i] - 1) / t.ElementStrides[i])
	}
	switch row := size * uint64(t.Box[0]); {
	case t.Interleave == 0 && row%16 != 0:
		return "a row of the box is not a multiple of 16 bytes"
	case t.Interleave == 0 && t.Swizzle != 0 && row > 16<<t.Swizzle:
		return "a row of the box is wider than the swizzle"
	case boxBytes > uint64(d.attrs[cu.DeviceAttributeMaxSharedMemoryPerMultiprocessor]):
		return "the box does not fit in shared memory"
	}
	return ""
}
