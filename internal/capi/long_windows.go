package capi

// Long is C's long.
type Long = int32

// ULong is C's unsigned long.
type ULong = uint32
