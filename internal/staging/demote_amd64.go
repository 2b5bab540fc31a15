//go:build !noasm && !race

package staging

// canDemote says whether the processor has CLDEMOTE, as Xeons do from Sapphire Rapids on.
var canDemote = hasCLDEMOTE()

// hasCLDEMOTE asks the processor itself, because package cpu does not list the feature.
func hasCLDEMOTE() bool

// demote moves the cache lines of mem, but for a partial one at its end, from this core's
// own caches to the shared one. It is only a hint, which other processors ignore.
//
//go:noescape
func demote(mem []byte)
