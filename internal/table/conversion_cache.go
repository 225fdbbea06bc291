package table

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/frazil-io/frazil/internal/parquet/segment"
	"github.com/frazil-io/frazil/internal/table/datafile"
)

// A conversionCache has the segments that were rewritten, so that an interrupted conversion continues. It is safe for concurrent use.
type conversionCache struct {
	tableID string
	now     func() time.Time
	// archiveTTL is how long a result with an archived segment is valid. No file references that segment yet, so it is collected later.
	archiveTTL time.Duration

	mu      sync.Mutex
	entries map[sourceKey]conversionEntry
}

// A sourceKey identifies a segment's description.
type sourceKey struct {
	id                        datafile.ID
	revision, widenedRevision int32
	isArchived                bool
}

// getSourceKey distinguishes segments with equal bytes, whose files may differ in field ids and types.
func getSourceKey(tableID string, seg *segment.Segment) sourceKey {
	return sourceKey{datafile.GetID(tableID, seg), seg.Revision, seg.WidenedRevision, seg.Archived}
}

type conversionEntry struct {
	result    convertedSegments
	epoch     int32
	createdAt time.Time
}

func hasArchivedSegment(segments []segment.Segment) bool {
	return slices.ContainsFunc(segments, func(seg segment.Segment) bool { return seg.Archived })
}

func (c *conversionCache) getResult(source *segment.Segment, epoch int32) (convertedSegments, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries[getSourceKey(c.tableID, source)]
	isExpired := hasArchivedSegment(entry.result.segments) && c.now().Sub(entry.createdAt) > c.archiveTTL
	return entry.result, ok && entry.epoch == epoch && !isExpired
}

func (c *conversionCache) putResult(source *segment.Segment, epoch int32, result convertedSegments) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[sourceKey]conversionEntry{}
	}
	c.entries[getSourceKey(c.tableID, source)] = conversionEntry{result, epoch, c.now()}
}

// pruneResults removes all results but those of retainedSources.
func (c *conversionCache) pruneResults(retainedSources ...[]segment.Segment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.entries) == 0 {
		return
	}
	isRetained := map[sourceKey]bool{}
	for _, sources := range retainedSources {
		for i := range sources {
			isRetained[getSourceKey(c.tableID, &sources[i])] = true
		}
	}
	maps.DeleteFunc(c.entries, func(key sourceKey, _ conversionEntry) bool { return !isRetained[key] })
}
