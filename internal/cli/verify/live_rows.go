package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/frazil-io/frazil/internal/parquet/reader"
	"github.com/frazil-io/frazil/internal/schema"
)

// The field ids of a position delete file's columns, from the Iceberg specification.
const (
	deletePathID     = 2147483546
	deletePositionID = 2147483545
)

// cachedGroupCount is the number of decoded row groups in memory. Those of one partition overlap only where small ones are joined.
const cachedGroupCount = 4

// A rowLocation is the position of a live row in Kafka, and in its file.
type rowLocation struct {
	offset     int64
	generation int32
	group      *group
	index      int
}

// liveRows locates the rows of a load that no delete file removes.
type liveRows struct {
	table *loadedTable
	// locations are by partition, in offset order.
	locations map[int32][]rowLocation
	cache     *lru.Cache[*group, []reader.Struct]
}

func readLiveRows(ctx context.Context, t *loadedTable) (*liveRows, error) {
	type filePosition struct {
		path     string
		position int64
	}
	isDeleted := map[filePosition]bool{}
	for _, f := range t.deleteFiles {
		err := t.scanFile(ctx, f, reader.Selection{}, func(_ int64, row reader.Struct) {
			path, _ := row[deletePathID].(string)
			position, _ := row[deletePositionID].(int64)
			isDeleted[filePosition{path, position}] = true
		})
		if err != nil {
			return nil, err
		}
	}
	groupsByFile := map[*dataFile][]*group{}
	for _, groups := range t.groups {
		for i := range groups {
			groupsByFile[groups[i].file] = append(groupsByFile[groups[i].file], &groups[i])
		}
	}
	live := &liveRows{table: t, locations: map[int32][]rowLocation{}}
	live.cache, _ = lru.New[*group, []reader.Struct](cachedGroupCount) // it fails only for a size below 1
	for f, groups := range groupsByFile {
		slices.SortFunc(groups, func(a, b *group) int { return cmp.Compare(a.Index, b.Index) })
		var firstPosition int64
		err := t.scanFile(ctx, f, reader.Selection{Columns: []int{schema.PartitionID, schema.OffsetID, schema.GenerationID}}, func(position int64, row reader.Struct) {
			if position == firstPosition+groups[0].RowCount {
				firstPosition, groups = position, groups[1:]
			}
			getInteger := func(id int) int64 {
				n, _ := row[id].(int64)
				return n
			}
			if partition := int32(getInteger(schema.PartitionID)); !isDeleted[filePosition{f.path, position}] {
				live.locations[partition] = append(live.locations[partition],
					rowLocation{getInteger(schema.OffsetID), int32(getInteger(schema.GenerationID)), groups[0], int(position - firstPosition)})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, locations := range live.locations {
		slices.SortFunc(locations, func(a, b rowLocation) int { return cmp.Compare(a.offset, b.offset) })
	}
	return live, nil
}

func (t *loadedTable) scanFile(ctx context.Context, f *dataFile, selection reader.Selection, visit func(int64, reader.Struct)) error {
	if err := t.openFile(ctx, f); err != nil {
		return err
	}
	err := f.parquet.Scan(selection, func(position int64, row reader.Struct) error {
		visit(position, row)
		return ctx.Err()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

func (l *liveRows) readRow(ctx context.Context, at rowLocation) (reader.Struct, error) {
	rows, isCached := l.cache.Get(at.group)
	if !isCached {
		err := l.table.scanGroup(ctx, *at.group, func(row reader.Struct) error {
			rows = append(rows, row)
			return nil
		})
		if err != nil {
			return nil, err
		}
		l.cache.Add(at.group, rows)
	}
	return rows[at.index], nil
}
