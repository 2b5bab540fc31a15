module github.com/purecuda/purecuda/scripts/peers/cgo

go 1.25.0

require github.com/purecuda/purecuda v0.0.0

require (
	github.com/ebitengine/purego v0.11.3 // indirect
	golang.org/x/sys v0.47.0 // indirect
	golang.org/x/text v0.41.0 // indirect
)

replace github.com/purecuda/purecuda => ../../..
