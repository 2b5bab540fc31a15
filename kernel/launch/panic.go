package launch

import (
	"encoding/binary"
	"fmt"
	"math"
	"path"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/kernel"
)

// tags has, for each panic tag, the module of the kernel that it names.
var tags struct {
	sync.Mutex
	modules []*Module
}

func register(m *Module) {
	tags.Lock()
	defer tags.Unlock()
	m.firstTag = uint64(len(tags.modules))
	for range m.format.Kernels {
		tags.modules = append(tags.modules, m)
	}
}

// record is what a panicking thread writes.
type record struct {
	State, Site   uint32
	X, Y          uint64 // the numbers in the message
	Block, Thread [3]uint32
	Tag           uint64
}

func decodePanic(bytes [core.PanicRecordSize]byte) error {
	var r record
	_, _ = binary.Decode(bytes[:], binary.LittleEndian, &r) // the bytes are enough
	e := &kernel.PanicError{Block: dimOf(r.Block), Thread: dimOf(r.Thread), Message: "a panic whose record is damaged"}

	tags.Lock()
	defer tags.Unlock()
	if r.Tag < uint64(len(tags.modules)) {
		m := tags.modules[r.Tag]
		e.Kernel = m.format.Kernels[r.Tag-m.firstTag].Name
		if uint64(r.Site) < uint64(len(m.format.Sites)) {
			site := m.format.Sites[r.Site]
			e.File, e.Line, e.Message = path.Base(site.File), site.Line, r.fillIn(site.Text)
		}
	}
	return e
}

func dimOf(d [3]uint32) kernel.Dim { return kernel.Dim{X: int(d[0]), Y: int(d[1]), Z: int(d[2])} }

func (r *record) fillIn(text string) string {
	return strings.NewReplacer(
		"{{", "{",
		"{x}", fmt.Sprint(int64(r.X)), "{y}", fmt.Sprint(int64(r.Y)),
		"{ux}", fmt.Sprint(r.X), "{uy}", fmt.Sprint(r.Y),
		"{fx}", fmt.Sprint(math.Float64frombits(r.X)), "{bx}", fmt.Sprint(r.X != 0),
	).Replace(text)
}
