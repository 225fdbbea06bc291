package avro

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A versionRules has everything in this package that depends on the mapping version. The zero value is [format.Version1].
type versionRules struct {
	// readsDefaults means that fields have a Default.
	readsDefaults bool
	// flagsInfinity means that an infinite date or timestamp gets a substitute and a flag.
	flagsInfinity bool
	encryption    *format.EncryptionMatcher
}

func newVersionRules(src schema.Source, version format.Version) versionRules {
	if version == format.Version1 {
		return versionRules{}
	}
	return versionRules{readsDefaults: true, flagsInfinity: true, encryption: format.NewEncryptionMatcher(src.Encryption)}
}
