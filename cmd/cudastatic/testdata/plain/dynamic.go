//go:build dynamic

package main

import _ "github.com/ebitengine/purego"
