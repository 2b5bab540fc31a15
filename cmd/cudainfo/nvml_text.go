package main

import (
	"fmt"

	"github.com/purecuda/purecuda/internal/diagnose"
)

// writeState shows what NVML said about a GPU, if anything.
func writeState(p *page, s *diagnose.State) {
	if s == nil {
		return
	}
	f := fmt.Sprintf
	if l := s.Link; l != nil {
		p.items("PCIe link", f("generation %d of %d", l.Generation, l.MaxGeneration), f("%d of %d lanes", l.Width, l.MaxWidth),
			when(l.GPUGeneration > l.MaxGeneration, f("the GPU could do generation %d in another slot", l.GPUGeneration)))
	}

	var readings []string
	if s.ClockMHz != nil {
		readings = append(readings, f("%d MHz", *s.ClockMHz))
	}
	if s.Celsius != nil {
		readings = append(readings, f("%d °C", *s.Celsius))
	}
	if s.Milliwatts != nil && s.MilliwattLimit != nil {
		readings = append(readings, f("%d of %d W", *s.Milliwatts/1000, *s.MilliwattLimit/1000))
	}
	p.items("now", readings...)

	if s.Throttles != nil {
		p.items("throttled by", textsOrNone(*s.Throttles)...)
	}
	if e := s.ECC; e != nil {
		p.items("ECC errors", f("%d corrected", e.Corrected), f("%d uncorrected", e.Uncorrected))
	}
	if s.MIG != nil {
		p.row("MIG", map[bool]string{true: "on: this process sees only a part of the GPU", false: "off"}[*s.MIG])
	}
	if m := s.Memory; m != nil {
		p.items("memory in use", mebibytes(m.Used)+" by all processes", mebibytes(m.Free)+" free")
	}
	if s.Processes != nil {
		p.items("processes", textsOrNone(*s.Processes)...)
	}
}

func textsOrNone[T fmt.Stringer](list []T) []string {
	texts := []string{when(len(list) == 0, "none")}
	for _, item := range list {
		texts = append(texts, item.String())
	}
	return texts
}
