package latest

import (
	"context"

	"github.com/frazil-io/frazil/internal/table"
)

// readContents returns the result of read, which may be nil. If the saved rows have a column whose type has changed, it first gives the
// table _kafka_extra. They need it for values that do not convert, which no record in Kafka may have.
func (tr *Tracker) readContents(ctx context.Context, read func(context.Context) (*table.Contents, error)) (*table.Contents, error) {
	c, err := read(ctx)
	if c == nil || err != nil || c.Latest == nil || c.Mapping.Columns.Extra {
		return c, err
	}
	saved, err := tr.table.Mappings.GetMapping(ctx, c.Latest.Revision)
	if err != nil || saved.Epoch == c.Mapping.Epoch {
		return c, err
	}
	if err := tr.table.Mappings.RequireExtraColumn(ctx); err != nil {
		return nil, err
	}
	return read(ctx)
}
