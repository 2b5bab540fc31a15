package main

import (
	"cmp"
	"slices"
)

// emitResult writes the library's status type, its methods and the list of its values. The package
// supplies the method text by hand, since the descriptions in the headers are NVIDIA's.
func emitResult(lib *Library, api *API) *file {
	f := newFile(lib, lib.Dir, "zresults.go")
	codes := constsOf(api, "Result")
	slices.SortStableFunc(codes, func(a, b *Const) int { return cmp.Compare(a.Int(), b.Int()) })
	success := codes[slices.IndexFunc(codes, func(c *Const) bool { return c.Int() == 0 })]

	f.resultType(lib)
	f.doc("ParseResult returns the Result with a C name, such as %q.", codes[1].C)
	f.line("func ParseResult(name string) (Result, bool) { return results.Parse(name) }")

	f.doc("Err returns nil for [%s] and r for anything else. It does not allocate for any of this package's constants.", success.GoName())
	f.line("func (r Result) Err() error {\nif r == %s {\nreturn nil\n}\nreturn results.Err(r)\n}", success.GoName())

	f.doc("String returns r's C name.")
	f.line("func (r Result) String() string { return results.Name(r) }")

	f.doc("Text says in a few words what r means.")
	f.line("func (r Result) Text() string {\nif err := capi.Cause(r); err != nil {\nreturn err.Error()\n}\nreturn r.text()\n}")

	f.doc("Error returns r's text, C name and number.")
	f.line("func (r Result) Error() string { return results.Message(r, r.Text()) }")

	switch notSupported := lib.NotSupported; {
	case lib.DriverStatuses:
		f.doc("Is matches the driver's status of the same meaning, and [%s] for a function that the library lacks.", lib.goName(notSupported))
		f.line("func (r Result) Is(target error) bool {\nif capi.Missing(r) {\nreturn target == %s || target == cu.ErrorNotSupported\n}", lib.goName(notSupported))
		f.line("return target == cu.Result(r)\n}")
	case notSupported != "":
		f.doc("Is lets a function that the library lacks match [%s].", lib.goName(notSupported))
		f.line("func (r Result) Is(target error) bool { return target == %s && capi.Missing(r) }", lib.goName(notSupported))
	}

	f.doc("Unwrap returns the reason why a function was never called, or else nil.")
	f.line("func (r Result) Unwrap() error { return capi.Cause(r) }")

	f.line("\nvar results = capi.Codes[Result]{")
	for _, c := range codes {
		f.line("{Value: %s, Err: %[1]s, Name: %q},", c.GoName(), c.C)
	}
	f.line("}")
	return f
}

func (f *file) resultType(lib *Library) {
	f.doc("Result is %s, the status that every function returns. Compare it with ==, or turn it into an error with "+
		"[Result.Err]. Its methods need no library.", lib.Status)
	if lib.DriverStatuses {
		f.paragraph("A status that the driver API has too also matches that [cu.Result] with [errors.Is].")
	}
	matches := "[errors.ErrUnsupported]"
	if lib.NotSupported != "" {
		matches = "[" + lib.goName(lib.NotSupported) + "] and " + matches
	}
	lacks := "lacks the function"
	if lib.ReusesSymbols {
		lacks += ", or means something else by its name"
	}
	f.paragraph("A negative Result says that the function was never called, and its text names the function and the cause. "+
		"If %s could not be loaded, [errors.Is] matches it with ErrUnavailable of package driver. If the library %s, it "+
		"matches %s. The number itself means nothing outside this process.", lib.Title, lacks, matches)
	f.line("type Result int32")
}
