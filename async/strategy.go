package async

import (
	"slices"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Strategy says which slots and components of a [StreamSet] share a stream. As
// text, for flag.TextVar and configuration files, it is the name beside each.
type Strategy uint8

// The strategies.
const (
	Single              Strategy = iota // "single": one stream for all
	PerSlot                             // "per-slot": one for each slot, which its components share
	PerComponent                        // "per-component": one for each component, which the slots share
	PerSlotAndComponent                 // "per-slot-and-component": nothing is shared
)

var strategyNames = []string{"single", "per-slot", "per-component", "per-slot-and-component"}

func (s Strategy) check() error {
	if int(s) >= len(strategyNames) {
		return errStrategy(s.String())
	}
	return nil
}

func errStrategy(name string) error {
	return cudaerr.Invalid("no strategy %q; there are %s", name, strings.Join(strategyNames, ", "))
}

func (s Strategy) String() string {
	if int(s) < len(strategyNames) {
		return strategyNames[s]
	}
	return "Strategy(" + strconv.Itoa(int(s)) + ")"
}

// MarshalText returns the strategy's name.
func (s Strategy) MarshalText() ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, cudaerr.Wrap("format strategy", err)
	}
	return []byte(s.String()), nil
}

// UnmarshalText reads a name. It ignores case, hyphens and underscores, so
// "PerSlot" and "per_slot" will do.
func (s *Strategy) UnmarshalText(text []byte) error {
	const op = "parse strategy"
	if s == nil {
		return cudaerr.Wrap(op, errNilTarget)
	}
	normalize := strings.NewReplacer("-", "", "_", "").Replace
	i := slices.IndexFunc(strategyNames, func(name string) bool { return strings.EqualFold(normalize(name), normalize(string(text))) })
	if i < 0 {
		return cudaerr.Wrap(op, errStrategy(string(text)))
	}
	*s = Strategy(i)
	return nil
}

// shape returns how many slots and components have streams of their own.
func (s Strategy) shape(slots, components int) (int, int) {
	if s == Single || s == PerComponent {
		slots = 1
	}
	if s == Single || s == PerSlot {
		components = 1
	}
	return slots, components
}
