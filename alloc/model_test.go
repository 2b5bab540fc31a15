package alloc_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

const modelStreams = 3

// clock counts, for each stream, the gates that some work comes after.
type clock [modelStreams]int

func (c clock) join(d clock) clock {
	for i := range c {
		c[i] = max(c[i], d[i])
	}
	return c
}

// modelBlock is a buffer, and the gates that must open before its work is over.
type modelBlock struct {
	buf        alloc.Buffer[uint32]
	born, used clock
	turn       int
}

func (b *modelBlock) overlaps(addr cu.DevicePtr, size int) bool {
	return overlap(b.buf.Addr(), b.buf.Size(), addr, size)
}

// model follows a resource while every use of a buffer is held behind a gate
// that only the test opens, so that it knows what work cannot have finished.
type model struct {
	*testing.T
	*rand.Rand
	from     alloc.MakeOption
	painters []painter

	gates        [modelStreams][]func()
	opened       clock
	after        [modelStreams]clock // what the next work on each stream comes after
	live, closed []*modelBlock

	earlyReuses, lateReuses int
}

func (m *model) allocate(s int) {
	size := 256 << m.IntN(3)
	switch m.IntN(16) {
	case 0, 1, 2:
		size = 4 * (modelStreams + m.IntN(1000))
	case 3:
		size = mib/2 + m.IntN(4)*mib/4
	}
	b := &modelBlock{buf: uninitialized(m, m.painters[s].s, size, m.from), born: m.after[s], turn: m.IntN(modelStreams)}
	for _, other := range m.live {
		require.False(m, other.overlaps(b.buf.Addr(), size), "two live blocks overlap")
	}
	safe := m.opened
	if b.buf.Kind() == alloc.DeviceMemory {
		safe = safe.join(m.after[s])
	}
	for _, old := range m.closed {
		if !old.overlaps(b.buf.Addr(), size) || old.used == (clock{}) {
			continue
		}
		require.Equal(m, safe, safe.join(old.used), "a block was reused on stream %d before its work was over", s)
		if m.opened.join(old.used) != m.opened {
			m.earlyReuses++
		} else {
			m.lateReuses++
		}
	}
	m.live = append(m.live, b)
}

func (m *model) use(b *modelBlock, s int) {
	m.gates[s] = append(m.gates[s], gputest.Stall(m, m.painters[s].s))
	// Streams keep apart within a buffer but meet across buffers, for the race detector.
	word := (s + b.turn) % modelStreams
	require.NoError(m, m.painters[s].paint(b.buf.Slice(word, word+1), 1))
	m.after[s][s]++
	m.after[s] = m.after[s].join(b.born)
	b.used = b.used.join(m.after[s])
}

func (m *model) open(s, gates int) {
	for ; m.opened[s] < min(gates, len(m.gates[s])); m.opened[s]++ {
		m.gates[s][m.opened[s]]()
	}
}

func (m *model) step() {
	s := m.IntN(modelStreams)
	switch action := m.IntN(20); {
	case action < 6 || len(m.live) == 0:
		m.allocate(s)
		if m.IntN(2) == 0 {
			m.use(m.live[len(m.live)-1], s)
		}
	case action < 10:
		m.use(m.live[m.IntN(len(m.live))], s)
	case action < 17:
		i := m.IntN(len(m.live))
		require.NoError(m, m.live[i].buf.Close())
		m.closed = append(m.closed, m.live[i])
		m.live = slices.Delete(m.live, i, i+1)
	case action < 19:
		m.open(s, m.opened[s]+1+m.IntN(3))
	default:
		m.finish()
	}
}

func (m *model) finish() {
	for s := range m.gates {
		m.open(s, len(m.gates[s]))
	}
	for _, p := range m.painters {
		require.NoError(m, p.s.Wait(m.Context()))
	}
}

func TestNoBlockOverlapsOrIsReusedEarly(t *testing.T) {
	for _, sub := range subjects() {
		if sub.waits || sub.name == "pool" { // the simulated pool never reuses an address
			continue
		}
		var early, late int
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(sub.name, "/", seed), func(t *testing.T) {
				dev := cudatest.Simulated(t, withPaint(cudatest.Seed(seed))...)
				m := &model{T: t, Rand: rand.New(rand.NewPCG(seed, uint64(len(sub.name)))), from: alloc.From(sub.build(t, dev))}
				m.painters = newPainters(t, dev, modelStreams)
				for range 400 {
					m.step()
				}
				m.finish()
				for _, b := range m.live {
					require.NoError(t, b.buf.Close())
				}
				early, late = early+m.earlyReuses, late+m.lateReuses
			})
		}
		require.Positive(t, late, "%s reused nothing", sub.name)
		require.Equal(t, sub.kind == alloc.DeviceMemory, early > 0, "%s: reuse in stream order", sub.name)
	}
}
