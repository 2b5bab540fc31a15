package headertest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestLayouts has the C compiler confirm each size, offset and value that Go
// computes, in the release that the declaration came from.
func TestLayouts(t *testing.T) {
	for _, lib := range libraries {
		claims := map[string][]string{}
		for _, f := range lib.types {
			claims[f.release] = append(claims[f.release], layoutClaims(t, f)...)
		}
		for _, f := range lib.consts {
			claims[f.release] = append(claims[f.release], valueClaim(f))
		}
		for release, claims := range claims {
			t.Run(lib.Name+"/"+release, func(t *testing.T) {
				out, err := check(t, lib, release, claims)
				require.NoError(t, err, out)
				t.Logf("%d claims hold", len(claims))
			})
		}
	}
}

func TestAFalseClaimIsCaught(t *testing.T) {
	out, err := check(t, libraries[0], newest, []string{"sizeof(CUuuid) == 15"})
	assert.Error(t, err)
	assert.Contains(t, out, "sizeof(CUuuid) == 15")
}

func check(t *testing.T, lib library, release string, claims []string) (string, error) {
	var source strings.Builder
	source.WriteString(lib.includeHeader())
	for _, claim := range claims {
		fmt.Fprintf(&source, "_Static_assert(%s, %[1]q);\n", claim)
	}
	return compile(source.String(), "-fsyntax-only", "-I", include(t, release))
}

func valueClaim(f constFact) string {
	switch v := f.value.(type) {
	case string:
		return fmt.Sprintf("__builtin_strcmp(%s, %q) == 0", f.c, v)
	case float64:
		return fmt.Sprintf("(%s) == %x", f.c, v)
	case uint64:
		return fmt.Sprintf("(%s) > 0 && (%[1]s) == %dULL", f.c, v)
	}
	return fmt.Sprintf("(long long)(%s) == %dLL", f.c, f.value)
}

func layoutClaims(t *testing.T, f typeFact) []string {
	claims := []string{
		fmt.Sprintf("sizeof(%s) == %d", f.c, f.goType.Size()),
		// Go aligns to 8 at most. TestCalls covers the types that need more.
		fmt.Sprintf("(_Alignof(%s) > 8 ? 8 : _Alignof(%[1]s)) == %d", f.c, f.goType.Align()),
	}
	for pair := range strings.SplitSeq(f.members, ", ") {
		c, name, ok := strings.Cut(pair, " ")
		if !ok {
			continue
		}
		offset, goType := member(t, f.goType, name)
		value := fmt.Sprintf("((%s *)0)->%s", f.c, c)
		claims = append(claims,
			fmt.Sprintf("offsetof(%s, %s) == %d", f.c, c, offset),
			fmt.Sprintf("sizeof(%s) == %d", value, goType.Size()),
			fmt.Sprintf("_Generic(%s, float: 1, double: 1, default: 0) == %d", value, bit(reflect.Zero(goType).CanFloat())))
	}
	return claims
}

// member finds a field, or calls the method that points into a union.
func member(t *testing.T, outer reflect.Type, name string) (offset uintptr, _ reflect.Type) {
	if field, ok := outer.FieldByName(name); ok {
		return field.Offset, field.Type
	}
	value := reflect.New(outer)
	method := value.MethodByName(name)
	require.True(t, method.IsValid(), "%s has no member %s", outer, name)
	inner := method.Call(nil)[0]
	return inner.Pointer() - value.Pointer(), inner.Type().Elem()
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
