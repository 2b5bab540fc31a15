package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// console is standard output or error. terminal says whether it understands escape sequences.
type console struct {
	io.Writer
	terminal bool
}

func consoleFor(f *os.File) console {
	stat, err := f.Stat()
	capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	return console{f, err == nil && stat.Mode()&os.ModeCharDevice != 0 && capable}
}

// progress replaces the terminal's current line. With "" it clears it.
func (s console) progress(text string) {
	if s.terminal {
		fmt.Fprint(s, "\r\x1b[K"+when(text != "", text+" ..."))
	}
}

type colour string

const (
	bold   colour = "1"
	dim    colour = "2"
	red    colour = "1;31"
	green  colour = "1;32"
	yellow colour = "1;33"
	cyan   colour = "36"
)

const (
	pageWidth  = 80
	labelWidth = 15
)

// page lays out text. Its width is fixed, so that it looks the same when pasted.
type page struct {
	text     strings.Builder
	coloured bool
}

func render(doc document, coloured bool) string {
	p := page{coloured: coloured}
	doc.write(&p)
	return p.text.String()
}

func (p *page) line(format string, args ...any) {
	p.text.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
}

func (p *page) paint(c colour, text string) string {
	if text = printable(text); !p.coloured || strings.TrimSpace(text) == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// printable replaces control characters, so that a path or a variable cannot send commands
// to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
}

func (p *page) title(command, version string, simulated bool) {
	p.line("%s %s", p.paint(bold, command), p.paint(dim, version))
	if simulated {
		p.line("%s", p.paint(yellow, "SIMULATED: no real GPU or driver was used."))
	}
}

func (p *page) heading(text string) { p.line("\n%s", p.paint(bold, text)) }

func (p *page) verdict(good bool, text string) {
	p.line("\n%s", p.paint(map[bool]colour{true: green, false: red}[good], text))
}

// wrap writes lead, which is indent columns wide, and then words, wrapped with a hanging indent.
func (p *page) wrap(lead string, indent int, words []string) {
	line, width := lead, indent
	for i, word := range words {
		n := utf8.RuneCountInString(word)
		if i > 0 && width+1+n > pageWidth {
			p.line("%s", line)
			line, width = strings.Repeat(" ", indent), indent
		} else if i > 0 {
			line, width = line+" ", width+1
		}
		line, width = line+printable(word), width+n
	}
	p.line("%s", line)
}

func (p *page) labelled(label string, words []string) {
	if len(words) > 0 {
		p.wrap("  "+p.paint(dim, fmt.Sprintf("%-*s", labelWidth, label)), 2+labelWidth, words)
	}
}

// row writes a label and its text, unless that is empty.
func (p *page) row(label, text string) { p.labelled(label, strings.Fields(text)) }

// items writes a label and a comma-separated list. It leaves out empty items, and breaks lines
// only between items.
func (p *page) items(label string, items ...string) {
	items = slices.DeleteFunc(items, func(s string) bool { return s == "" })
	for i := range len(items) - 1 {
		items[i] += ","
	}
	p.labelled(label, items)
}

func (p *page) problems(kind string, c colour, list problems) {
	for _, problem := range list {
		p.line("\n%s %s", p.paint(c, kind), p.paint(dim, "("+problem.ID+")"))
		p.row("what", problem.Summary)
		p.row("remedy", problem.Remedy)
		for i, detail := range problem.Details {
			p.row(when(i == 0, "evidence"), detail)
		}
	}
}

// when returns text if condition holds, and otherwise "".
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func count(n int, noun string) string { return fmt.Sprintf("%d %s%s", n, noun, when(n != 1, "s")) }

// inBytes writes a size exactly, in the largest unit that allows it.
func inBytes(n int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for n != 0 && n%1024 == 0 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprint(n, " ", units[0])
}
