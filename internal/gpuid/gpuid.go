// Package gpuid prints and reads the IDs of GPUs, as nvidia-smi and
// CUDA_VISIBLE_DEVICES spell them.
package gpuid

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// GPU is what the driver says of a GPU, or of a MIG instance.
type GPU struct {
	Ordinal    int
	UUID       [16]byte
	Parent     [16]byte // of the whole GPU if this is a MIG instance, and else zero
	PCIAddress string
}

// instances is the set of the UUIDs that Identify has found to be MIG instances'.
// The bytes alone do not tell.
var instances sync.Map

// Identify returns the UUID of a device, and if it is a MIG instance, its parent's.
func Identify(t calls.Table, dev cu.Device) (uuid, parent [16]byte, err error) {
	if uuid, err = t.DeviceGetUUID(dev); err != nil {
		return uuid, parent, err
	}
	whole, err := t.DeviceGetParentUUID(dev)
	switch {
	case errors.Is(err, cu.ErrorNotSupported): // the function is superseded, so a driver may lack it
		return uuid, parent, nil
	case err == nil && whole != uuid:
		parent = whole
		instances.Store(uuid, nil)
	}
	return uuid, parent, err
}

// Format returns a UUID as nvidia-smi prints it.
func Format(u [16]byte) string {
	prefix := "GPU"
	if _, ok := instances.Load(u); ok {
		prefix = "MIG"
	}
	return fmt.Sprintf("%s-%x-%x-%x-%x-%x", prefix, u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

func normalize(id string) string { return strings.ToLower(strings.TrimSpace(id)) }

// Matches reports whether id is g's ordinal, UUID or PCI address. The UUID and the
// address of a whole GPU also match its MIG instances.
func (g GPU) Matches(id string) bool {
	id = normalize(id)
	if address, ok := parsePCI(id); ok {
		own, ok := parsePCI(g.PCIAddress)
		return ok && address == own
	}
	if digits, ok := parseUUID(id); ok {
		return strings.HasPrefix(hex.EncodeToString(g.UUID[:]), digits) ||
			g.Parent != [16]byte{} && !strings.HasPrefix(id, "mig-") && strings.HasPrefix(hex.EncodeToString(g.Parent[:]), digits)
	}
	ordinal, err := strconv.ParseUint(id, 10, 31)
	return err == nil && int(ordinal) == g.Ordinal
}

const uuidDigits = 32

// Abbreviated reports whether id is only the start of a UUID, which may match
// several GPUs.
func Abbreviated(id string) bool {
	digits, ok := parseUUID(normalize(id))
	return ok && len(digits) < uuidDigits
}

// parseUUID returns the digits of a UUID. One that starts with gpu- or mig- may be
// cut short.
func parseUUID(id string) (digits string, ok bool) {
	rest := strings.TrimPrefix(strings.TrimPrefix(id, "mig-"), "gpu-")
	digits = strings.ReplaceAll(rest, "-", "")
	return digits, len(digits) == uuidDigits || rest != id && digits != ""
}

// parsePCI reads domain:bus:device.function, in which either the domain or the
// function may be left out. Tools pad the domain differently.
func parsePCI(s string) (address [4]uint64, ok bool) {
	s, function, hasFunction := strings.Cut(s, ".")
	switch {
	case !hasFunction:
		function = "0"
	case strings.Count(s, ":") == 1:
		s = "0:" + s
	}
	parts := append(strings.Split(s, ":"), function)
	if len(parts) != len(address) {
		return address, false
	}
	for n, part := range parts {
		var err error
		if address[n], err = strconv.ParseUint(part, 16, 32); err != nil {
			return address, false
		}
	}
	return address, true
}
