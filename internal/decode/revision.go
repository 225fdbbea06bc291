package decode

import (
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
)

// A Revision is the stored change from one mapping to the next.
type Revision struct {
	// Version is the version of the mapping rules, from 1 to [format.MaxVersion]. It never decreases.
	Version format.Version `json:"version"`
	Formats [2]Format      `json:"formats"`
	Columns *schema.Table  `json:"columns"`
	// ResetsValueColumns drops the earlier value writers, which no record has used.
	ResetsValueColumns bool `json:"restart,omitempty"`
	// Writers are new, or replace those of the same name.
	Writers []*Writer `json:"writers,omitempty"`

	// The remaining fields require version 2.

	RemovedWriters []WriterKey `json:"removed_writers,omitempty"`
	Conversion     Conversion  `json:"conversion,omitempty"`
	// ChangesFormat means that every earlier record must be decoded again.
	ChangesFormat bool `json:"changes_format,omitempty"`
	// Overrides identify, by part, the settings that the formats follow.
	Overrides [2]string `json:"overrides,omitzero"`
	Detection Detection `json:"detection,omitzero"`
}

// A Detection qualifies the detected format of a topic's values.
type Detection struct {
	// IsTentative means that the sample had no JSON object and no schema ID. The first such value is cause to detect the format again.
	IsTentative bool `json:"tentative,omitempty"`
	// HasTextLines means that in the format JSON, text other than an object is a string in the column "value".
	HasTextLines bool `json:"text_lines,omitempty"`
	// IsMongoDB means that in the format JSON, values are MongoDB's change events, whose documents are expanded.
	IsMongoDB bool `json:"mongodb,omitempty"`
}
