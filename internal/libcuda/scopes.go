package libcuda

import "github.com/purecuda/purecuda/internal/ffi"

// Scopes returns the two ways to prepare a thread for one call, for the packages that
// call other libraries. It may be called once [Open] has succeeded.
func Scopes() (contextOnly, withRelaxedCapture ffi.Scope) { return scope, relaxed }
