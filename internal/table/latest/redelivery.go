package latest

import (
	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/storage/keyindex"
	"github.com/frazil-io/frazil/internal/table"
)

// After a crash, a connector sends again every event since its last checkpoint. To apply those would restore
// old rows for a time, and would lose the values that placeholders and keys from the value depend on.

// isRedelivered reports whether r, which has key and op, repeats an event that a later one has superseded. It must be
// called for each record of p, in order. sourceMillis is the time of its change, or nullValue. oldKey is the key in its old values, or nullKey.
//
// A lower log position alone is not enough: the transactions of Postgres interleave, and a restored or
// replaced database starts from a lower position. In both cases the events are later in time.
func (l *liveRowIndex) isRedelivered(p *partitionState, r *record, key, oldKey keyindex.Key, op changes.Op, sourceMillis int64) (bool, error) {
	staleKey := p.staleKey
	p.staleKey = nullKey
	switch {
	case r.order == nullValue: // a tombstone belongs to the delete event before it
		return op == changes.Delete && key == staleKey && key != nullKey, nil
	case sourceMillis > p.newest.Millis || r.order >= p.newest.Order:
		p.newest = table.SourcePosition{Order: r.order, Millis: max(sourceMillis, p.newest.Millis)}
		return false, nil
	case op == changes.Truncate: // it locks its table, so no later change can precede it
		return true, nil
	}
	isSuperseded := func(laterOrder int64) bool { return r.order < laterOrder && laterOrder <= p.newest.Order }
	isStale := sourceMillis != nullValue && isSuperseded(l.seenTruncations[r.Partition].Order)
	for _, k := range [...]keyindex.Key{key, oldKey} {
		current, exists, err := l.keyIndex.Find(k)
		if err != nil {
			return false, &indexError{err}
		}
		isStale = isStale || (exists && isSuperseded(current.Timestamp))
	}
	if isStale {
		p.staleKey = key
	}
	return isStale, nil
}
