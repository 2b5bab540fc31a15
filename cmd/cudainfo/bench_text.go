package main

import (
	"fmt"
	"slices"
	"strings"
)

var groups = []struct{ name, title string }{
	{"upload", "Upload, GB/s"},
	{"download", "Download, GB/s"},
	{"copy", "Copy on the device, GB/s"},
	{"launch", "Launch an empty kernel, µs"},
	{"allocation", "Allocate and free 1 MiB, µs"},
}

func (b benchmark) write(p *page) {
	b.writeTitle(p, "bench")
	if len(b.Results) > 0 {
		p.row("pinned", "a copy of pinned memory: the limit of the bus")
		p.row("pageable", "the driver's own copy of a Go slice")
		p.row("staged", "async.Upload or Download of the same slice")
	}
	for _, g := range groups {
		results := slices.DeleteFunc(slices.Clone(b.Results), func(r result) bool { return r.Group != g.name })
		if len(results) == 0 {
			continue
		}
		p.heading(g.title + when(b.Simulated, " (simulated)"))
		most := 0.0
		for _, r := range results {
			most = max(most, r.displayValue())
		}
		for i, r := range results {
			label := r.Name
			if r.Speed > 0 {
				label = fmt.Sprintf("%7s  %s", when(i == 0 || results[i-1].Bytes != r.Bytes, inBytes(r.Bytes)), r.Name)
			}
			p.line("  %-17s %8s  %s", label, threeDigits(r.displayValue()), p.paint(cyan, bar(r.displayValue()/most)))
		}
	}
	p.problems("Problem", red, b.Problems)
	if b.Simulated {
		p.line("\n%s", p.paint(yellow, "These are the simulator's times, which say nothing about any GPU."))
	}
}

// displayValue is the number shown: GB/s for a copy, and else microseconds.
func (r result) displayValue() float64 {
	if r.Speed > 0 {
		return r.Speed
	}
	return r.Nanoseconds / 1000
}

func threeDigits(x float64) string {
	decimals := 0
	for limit := 100.0; x < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f", decimals, x)
}

// bar draws a fraction as a bar, in eighths of a character. It is always at least one eighth long.
func bar(fraction float64) string {
	const width = 48
	eighths := max(1, int(fraction*width*8+0.5))
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
