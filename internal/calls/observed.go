package calls

// ObservedTable is a table that notes the work that is queued through it, for a profile.
type ObservedTable interface {
	// NoteLibraryCall notes work that another library, such as cuBLAS, is about to
	// queue, and returns the table that is being observed.
	NoteLibraryCall() Table
}

// NoteLibraryCall calls t's method of that name if it has one, and otherwise returns t.
func NoteLibraryCall(t Table) Table {
	if observed, ok := t.(ObservedTable); ok {
		return observed.NoteLibraryCall()
	}
	return t
}
