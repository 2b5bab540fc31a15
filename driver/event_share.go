package driver

import (
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/share"
)

// Interprocess makes an event that [Event.Export] can share with other
// processes. It excludes [Timing].
func Interprocess() EventOption { return func(o *eventOptions) { o.interprocess = true } }

const interprocessFlags = calls.EventInterprocess | calls.EventDisableTiming

// ownEvents is the events that this process has made with Interprocess.
var ownEvents share.Exports[ownEvent]

type ownEvent struct {
	handle cu.Event
	record share.Record
}

func checkSharesEvents(d *core.Device) error {
	return d.Require(cu.DeviceAttributeIpcEventSupported, "interprocess events")
}

// createShared gives e a new interprocess event.
func (e *Event) createShared(d *core.Device) (err error) {
	if err := checkSharesEvents(d); err != nil {
		return err
	}
	t, c := d.Calls()
	e.exported.Type = share.Event
	if e.exported.GPU, err = share.UUID(d); err != nil {
		return err
	}
	if e.handle, err = t.EventCreate(c, e.flags); err != nil {
		return err
	}
	destroy := func() error { return t.EventDestroy(c, e.handle) }
	if e.exported.Raw, err = t.IpcGetEventHandle(c, e.handle); err != nil {
		return errors.Join(err, destroy())
	}
	e.drop = ownEvents.Add(t, e.exported.Raw, ownEvent{e.handle, e.exported}, destroy)
	return nil
}

// Export returns the handle with which other processes open the event, which was
// made with [Interprocess]. Keep the event open until they have closed theirs.
func (e *Event) Export() (h EventHandle, err error) {
	err = e.with("export event", func(*core.Device) error {
		if e.exported.Type == 0 {
			return cudaerr.Invalid("only an event made by NewEvent with the Interprocess option can be exported")
		}
		h.record = e.exported
		return nil
	})
	return h, err
}

// OpenEvent returns the event that [Event.Export] or [RawEventHandle] named. d is
// of the GPU that it was made on. The caller closes it, or leaves that to the device.
//
// Either process may record it or wait for it. A wait covers only a Record that
// has already returned, so the producer must say when it has recorded. A handle
// may be opened any number of times, in the exporting process too.
//
// If a process dies before its stream passes a Record, the event is never done.
// [Event.Wait] then ends with its context, but a stream that waits is stuck for good.
func (d *Device) OpenEvent(h EventHandle) (*Event, error) {
	return d.newEvent("open event", interprocessFlags, func(e *Event, d *core.Device) (err error) {
		if err := errors.Join(h.record.Check(), h.record.CheckGPU(d)); err != nil {
			return err
		}
		t, c := d.Calls()
		if own, drop := ownEvents.Open(t, h.record.Raw); drop != nil {
			if err := own.record.CheckGPU(d); err != nil {
				return errors.Join(err, drop())
			}
			e.handle, e.drop = own.handle, drop
			return nil
		}
		if err := checkSharesEvents(d); err != nil {
			return err
		}
		if e.handle, err = t.IpcOpenEventHandle(c, h.record.Raw); err != nil {
			return cudaerr.Explain(err, "the exporter must be another process on this machine that still has the event")
		}
		return nil
	})
}

// EventHandle names an event to another process on the same machine. It is plain,
// comparable data that owns nothing. Its binary and text forms carry a version
// and a checksum.
type EventHandle struct{ record share.Record }

// RawEventHandle returns the handle of an event that other software exported as
// a CUipcEventHandle or cudaIpcEventHandle_t.
func RawEventHandle(raw [64]byte) EventHandle {
	return EventHandle{share.Record{Type: share.Event, Raw: raw}}
}

// Raw returns the CUipcEventHandle, for other software.
func (h EventHandle) Raw() [64]byte { return h.record.Raw }

// GPU returns the GPU that the event was made on, or zero for a [RawEventHandle].
func (h EventHandle) GPU() UUID { return h.record.GPU }

// MarshalBinary returns the handle as 116 bytes.
func (h EventHandle) MarshalBinary() ([]byte, error) {
	data, err := h.record.Encode()
	return data, cudaerr.Wrap("marshal event handle", err)
}

// MarshalText returns the handle as one word that needs no quoting.
func (h EventHandle) MarshalText() ([]byte, error) {
	text, err := h.record.EncodeText()
	return text, cudaerr.Wrap("marshal event handle", err)
}

// UnmarshalBinary reads what MarshalBinary wrote. An error leaves h as it was.
func (h *EventHandle) UnmarshalBinary(data []byte) error { return h.set(share.Decode(data)) }

// UnmarshalText reads what MarshalText wrote. An error leaves h as it was.
func (h *EventHandle) UnmarshalText(text []byte) error { return h.set(share.DecodeText(text)) }

func (h *EventHandle) set(r share.Record, err error) error {
	switch {
	case err != nil:
	case h == nil:
		err = cudaerr.Invalid("the handle is nil")
	case r.Type != share.Event:
		err = cudaerr.Invalid("the handle is of memory, not of an event")
	default:
		h.record = r
	}
	return cudaerr.Wrap("unmarshal event handle", err)
}
