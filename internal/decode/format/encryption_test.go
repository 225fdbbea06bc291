package format_test

import (
	"testing"

	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

func TestEncryptionPathsUseConfluentWildcards(t *testing.T) {
	for _, c := range []struct {
		pattern, fullName string
		isExpected        bool
	}{
		{"shop.Order.ssn", "shop.Order.ssn", true},
		{"shop.Order.ssn", "shop_Order.ssn", false},
		{"Order.ssn", "shop.Order.ssn", false},
		{"*.ssn", "Order.ssn", true},
		{"*.ssn", "shop.Order.ssn", false},
		{"**.ssn", "shop.Order.ssn", true},
		{"**.ssn", "shop.Order.ssn2", false},
		{"shop**.*", "shop", true},
		{"Order.ss?", "Order.ssn", true},
		{"Order?ssn", "Order.ssn", false},
		{"$.items*.ssn", "$.items[0].ssn", true},
		{"Order.[", "Order.[", false},
	} {
		matcher := format.NewEncryptionMatcher(&schema.Encryption{Paths: []string{c.pattern}})
		if actual := matcher.MatchField(c.fullName, nil); actual != c.isExpected {
			t.Errorf("pattern %q, name %q: %t", c.pattern, c.fullName, actual)
		}
	}
}
