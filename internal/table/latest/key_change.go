package latest

import (
	"errors"
	"maps"
	"time"

	"github.com/frazil-io/frazil/internal/storage/keyindex"
)

// Debezium sends a change of the primary key as a delete and a create, which may be in two partitions. They have these headers.
const newKeyHeader, oldKeyHeader = "__debezium.newkey", "__debezium.oldkey"

// keyChangeTimeout is how long a save waits for the second event of a key change.
const keyChangeTimeout = 2 * time.Second

// errKeyChangePending means that a save would separate a row from the deleted one that has its values.
var errKeyChangePending = errors.New("only one of the two events of a key change has been read")

// keyChanges has, by order, the key changes of which more deletes than creates have been read, or fewer.
type keyChanges map[int64]keyChangeBalance

type keyChangeBalance struct {
	deleteExcess int
	firstReadAt  time.Time
}

// addEvent takes 1 for a delete and -1 for a create.
func (kc keyChanges) addEvent(order int64, deleteCount int) {
	balance, exists := kc[order]
	if !exists {
		balance.firstReadAt = time.Now()
	}
	balance.deleteExcess += deleteCount
	kc[order] = balance
	if balance.deleteExcess == 0 {
		delete(kc, order)
	}
}

// hasPending forgets the changes that have timed out, and reports whether any remain.
func (kc keyChanges) hasPending() bool {
	maps.DeleteFunc(kc, func(_ int64, balance keyChangeBalance) bool {
		return time.Since(balance.firstReadAt) > keyChangeTimeout
	})
	return len(kc) > 0
}

// A removal is the last row of a key before a record deleted it. A row whose key has changed continues from it.
type removal struct {
	removed rowPosition
	deleter rowPosition
	order   int64
}

// findOldKeyRow returns the row that a key had before it changed at order, or noPosition. isFinal is false if a record that is not yet read may change the result.
func (l *liveRowIndex) findOldKeyRow(key keyindex.Key, order int64) (row rowPosition, isFinal bool) {
	removals := l.removals[key]
	for _, r := range removals {
		if r.order == order {
			return r.removed, true
		}
	}
	// The two events may differ in order if that is a time. The delete is then the key's last, unless the key has been used again.
	current, _, err := l.keyIndex.Find(key)
	if state, index := l.findRow(rowPosition{current.Partition, current.Offset}); len(removals) == 0 || err != nil || (state != nil && state.isLive(index)) {
		return noPosition, false
	}
	return removals[len(removals)-1].removed, false
}
