//go:build !nocuda && ((linux && !android && (amd64 || arm64)) || (windows && amd64))

package main

import "github.com/ebitengine/purego"

var bind = purego.RegisterLibFunc
