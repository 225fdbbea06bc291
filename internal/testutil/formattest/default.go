package formattest

import (
	"encoding/json"
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
)

// CheckDefaults fails the test if a field of typ has a Default that is not JSON, or is null.
func CheckDefaults(t testing.TB, typ *format.Type) {
	t.Helper()
	for f := range typ.AllFields() {
		if f.Default == "null" || (f.Default != "" && !json.Valid([]byte(f.Default))) {
			t.Errorf("field %q has the default %q", f.Name, f.Default)
		}
	}
}
