package sim

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// ipcHandle is the content of a legacy handle: where to find a file in the
// exporting process. A checksum follows it.
type ipcHandle struct {
	Kind    ipcKind
	PID, FD int32
	Inode   uint64 // tells the file from a later one with the same descriptor
	Sim     uint64
	Device  [16]byte
}

// ipcKind also versions the encoding.
type ipcKind uint32

const (
	ipcMemory ipcKind = 0x316D6973 + iota<<24
	ipcEvent
)

const ipcChecksumAt = len(calls.IPCHandle{}) - 4

func (s *Sim) encodeHandle(k ipcKind, f *memFile, d *device) (h calls.IPCHandle, err error) {
	_, err = binary.Encode(h[:], binary.LittleEndian, ipcHandle{k, int32(os.Getpid()), int32(f.fd), f.inode, s.id, d.uuid})
	binary.LittleEndian.PutUint32(h[ipcChecksumAt:], crc32.ChecksumIEEE(h[:ipcChecksumAt]))
	return h, err
}

// decodeHandle refuses the simulator's own handles, as the driver refuses those
// of its own process. Another simulator in the process counts as another process.
func (s *Sim) decodeHandle(k ipcKind, raw calls.IPCHandle) (h ipcHandle, err error) {
	_, err = binary.Decode(raw[:], binary.LittleEndian, &h)
	switch {
	case err != nil || h.Kind != k || binary.LittleEndian.Uint32(raw[ipcChecksumAt:]) != crc32.ChecksumIEEE(raw[:ipcChecksumAt]):
		if k == ipcEvent {
			return h, cu.ErrorMapFailed
		}
		return h, cu.ErrorInvalidValue
	case int(h.PID) == os.Getpid() && h.Sim == s.id:
		return h, cu.ErrorInvalidContext
	}
	return h, nil
}

func (h ipcHandle) open() (*memFile, error) {
	f, err := openMemFile(int(h.PID), int(h.FD))
	if err == nil && f.inode == h.Inode {
		return f, nil
	}
	if err == nil {
		f.close()
	}
	if _, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", h.PID)); err != nil {
		return nil, explain(cu.ErrorInvalidHandle, "process %d, which made the handle, has ended", h.PID)
	}
	return nil, explain(cu.ErrorInvalidValue, "process %d has released what the handle names", h.PID)
}

// enterIPC is enter for a call that needs legacy handles. One attribute stands
// for those of both events and memory.
func (s *Sim) enterIPC(call string, c cu.Context) (*context, error) {
	x, err := s.enter(call, c)
	if err == nil && canShare && !x.dev.has(cu.DeviceAttributeIpcEventSupported) {
		return nil, cu.ErrorNotSupported
	}
	return x, err
}

// IpcGetMemHandle implements [calls.Sharing].
func (s *Sim) IpcGetMemHandle(c cu.Context, p cu.DevicePtr) (calls.IPCHandle, error) {
	_, err := s.enterIPC("cuIpcGetMemHandle", c)
	defer s.leave()
	if err != nil {
		return calls.IPCHandle{}, err
	}
	r := s.regionAt(uint64(p))
	for r != nil && r.export == nil && r.running > 0 {
		s.stopped.Wait()
	}
	if r == nil || r.freed || r.kind != deviceMemory {
		return calls.IPCHandle{}, cu.ErrorInvalidValue
	}
	if r.export == nil {
		if err := r.moveToFile(); err != nil {
			return calls.IPCHandle{}, err
		}
	}
	return s.encodeHandle(ipcMemory, r.export, r.dev)
}

// moveToFile puts the region's bytes where other processes can map them. No work may be running on it.
func (r *region) moveToFile() error {
	f, err := newMemFile("memory", r.size)
	if err != nil {
		return err
	}
	var data []byte
	if err = f.write(r.bytes()); err == nil {
		data, err = f.view()
	}
	if err != nil {
		f.close()
		return err
	}
	if r.release != nil {
		r.release()
	}
	r.data.Store(&data)
	r.export, r.release = f, func() { unmap(data) }
	return nil
}

// importRef counts the opens of one handle in one context.
type importRef struct {
	handle ipcHandle
	opens  int
}

// deviceByUUID finds the device with a UUID, and checks that x can reach its memory.
func (s *Sim) deviceByUUID(x *context, uuid [16]byte) (*device, error) {
	for _, d := range s.devices {
		switch {
		case d.uuid != uuid:
		case d != x.dev && s.cfg.NoPeerAccess:
			return nil, cu.ErrorPeerAccessUnsupported
		default:
			return d, nil
		}
	}
	return nil, explain(cu.ErrorInvalidDevice, "the memory is on a device that this process cannot see")
}

// IpcOpenMemHandle implements [calls.Sharing].
func (s *Sim) IpcOpenMemHandle(c cu.Context, raw calls.IPCHandle) (cu.DevicePtr, error) {
	x, err := s.enterIPC("cuIpcOpenMemHandle", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	h, err := s.decodeHandle(ipcMemory, raw)
	if err != nil {
		return 0, err
	}
	for _, r := range s.regions {
		if r.ctx == x && r.imported != nil && r.imported.handle == h {
			r.imported.opens++
			return cu.DevicePtr(r.base), nil
		}
	}
	home, err := s.deviceByUUID(x, h.Device)
	if err != nil {
		return 0, err
	}
	f, err := h.open()
	if err != nil {
		return 0, err
	}
	defer f.close()
	data, err := f.view()
	if err != nil {
		return 0, err
	}
	r := s.addRegion(importedMemory, x, newDeviceAddress(len(data)), data)
	r.dev, r.imported, r.release = home, &importRef{h, 1}, func() { unmap(data) }
	return cu.DevicePtr(r.base), nil
}

// IpcCloseMemHandle implements [calls.Sharing].
func (s *Sim) IpcCloseMemHandle(c cu.Context, p cu.DevicePtr) error {
	_, err := s.enter("cuIpcCloseMemHandle", c)
	defer s.leave()
	if err != nil {
		return err
	}
	r, err := s.allocation(uint64(p), importedMemory)
	if err != nil {
		return err
	}
	if r.imported.opens--; r.imported.opens > 0 {
		return nil
	}
	return s.free(r)
}

// sharedEvent is an event's progress, in memory that other processes map.
type sharedEvent struct {
	file   *memFile
	page   []byte
	counts *struct{ recorded, completed atomic.Uint64 }
	refs   int // the event, and work queued on it
}

func newSharedEvent() (*sharedEvent, error) {
	f, err := newMemFile("event", pageSize)
	if err != nil {
		return nil, err
	}
	return mapSharedEvent(f)
}

// mapSharedEvent takes over f.
func mapSharedEvent(f *memFile) (*sharedEvent, error) {
	page, err := f.view()
	if err != nil {
		f.close()
		return nil, err
	}
	counts := (*struct{ recorded, completed atomic.Uint64 })(unsafe.Pointer(&page[0])) // aligned, and outside Go's heap
	return &sharedEvent{file: f, page: page, counts: counts, refs: 1}, nil
}

func (e *sharedEvent) unref() {
	if e.refs--; e.refs == 0 {
		unmap(e.page)
		e.file.close()
	}
}

func (e *sharedEvent) newest() uint64        { return e.counts.recorded.Load() }
func (e *sharedEvent) reached(n uint64) bool { return e.counts.completed.Load() >= n }

// record starts a record, and returns the function that completes it.
func (e *sharedEvent) record() (complete func()) {
	n := e.counts.recorded.Add(1)
	e.refs++
	return func() {
		for old := uint64(0); old < n && !e.counts.completed.CompareAndSwap(old, n); {
			old = e.counts.completed.Load()
		}
		e.unref()
	}
}

// wait returns the parts of work in x that waits for the newest record.
func (e *sharedEvent) wait(x *context) (run func(*op) error, retire func()) {
	n := e.newest()
	e.refs++
	return func(*op) error {
		for !e.reached(n) {
			select {
			case <-x.faulted:
				return nil
			case <-time.After(100 * time.Microsecond):
			}
		}
		return nil
	}, e.unref
}

// IpcGetEventHandle implements [calls.Sharing].
func (s *Sim) IpcGetEventHandle(c cu.Context, h cu.Event) (calls.IPCHandle, error) {
	e, err := enterWith[*event](s, "cuIpcGetEventHandle", c, "event", uintptr(h))
	defer s.leave()
	switch {
	case err != nil:
		return calls.IPCHandle{}, err
	case !e.interprocess:
		return calls.IPCHandle{}, cu.ErrorInvalidHandle
	case e.shared == nil:
		return calls.IPCHandle{}, cu.ErrorNotSupported
	}
	return s.encodeHandle(ipcEvent, e.shared.file, e.ctx.dev)
}

// IpcOpenEventHandle implements [calls.Sharing].
func (s *Sim) IpcOpenEventHandle(c cu.Context, raw calls.IPCHandle) (cu.Event, error) {
	x, err := s.enterIPC("cuIpcOpenEventHandle", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	h, err := s.decodeHandle(ipcEvent, raw)
	if err != nil {
		return 0, err
	}
	f, err := h.open()
	if err != nil {
		return 0, err
	}
	shared, err := mapSharedEvent(f)
	if err != nil {
		return 0, err
	}
	return cu.Event(s.add(&event{owned: owned{x}, shared: shared})), nil
}
