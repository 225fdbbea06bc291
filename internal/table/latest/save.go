package latest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bits-and-blooms/bitset"

	"github.com/frazil-io/frazil/internal/decode/changes"
	"github.com/frazil-io/frazil/internal/table"
	"github.com/frazil-io/frazil/internal/table/indexer"
	"github.com/frazil-io/frazil/metadata"
)

const (
	// A saved file is written again when more than 1/savedDeadRowDivisor of its rows are dead.
	savedDeadRowDivisor = 5
	// The smallest saved files are joined when more than maxSmallFiles are below smallFileBytes.
	maxSmallFiles  = 8
	smallFileBytes = 32 << 20
)

// SaveRows writes the live rows that only Kafka has to the warehouse, with every record committed so far. It removes
// the saved rows if the table's settings no longer keep any. It blocks loads only while it selects the rows.
func (tr *Tracker) SaveRows(ctx context.Context) error {
	if err := tr.saveLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer tr.saveLock.Release(1)
	// Key changes may follow one another without a pause, so their total delay is limited too.
	for deadline := time.Now().Add(5 * keyChangeTimeout); ; {
		switch err := tr.attemptSave(ctx, time.Now().Before(deadline)); {
		case errors.Is(err, errKeyChangePending):
			time.Sleep(keyChangeTimeout / 40)
		case !errors.Is(err, table.ErrFilesChanged): // another node may have saved rows meanwhile
			return err
		}
	}
}

func (tr *Tracker) attemptSave(ctx context.Context, waitsForKeyChanges bool) error {
	t := tr.table
	s, err := t.States.ReadState(ctx)
	if err != nil || s.GetCurrentSnapshot() == nil {
		return err
	}
	if !t.Offsets.SavesLatestRows() {
		if s.Latest == nil || !t.Offsets.HasDroppedLatestRows() {
			return nil
		}
		return t.Committer.SaveLatest(ctx, s.Latest.ID, table.LatestChange{})
	}
	var plan *savePlan
	err = tr.withLock(ctx, func() error {
		c, err := tr.readContents(ctx, t.Contents.ReadLiveContents)
		if err == nil {
			err = tr.updateIndex(ctx, c)
		}
		if err == nil && waitsForKeyChanges && tr.liveRows.keyChanges.hasPending() {
			return errKeyChangePending
		}
		if err == nil && tr.liveRows.rules.savesRows {
			plan, err = tr.liveRows.planSave(ctx, c)
		}
		return err
	})
	if err != nil || plan == nil {
		return err
	}
	change, err := plan.writeFiles(ctx, t)
	if err != nil {
		return err
	}
	return t.Committer.SaveLatest(ctx, plan.previousID, change)
}

// A savePlan has everything that a save needs of the index, so that it can run without the lock.
type savePlan struct {
	previousID int64
	state      table.LatestState // without its Files
	view       *changes.View
	rules      livenessRules
	// retainedFiles stay, with more dead rows. runs has the other live rows.
	retainedFiles []retainedFile
	runs          []rowRun
}

type retainedFile struct {
	*savedFile
	newDeadRows *bitset.BitSet
}

// A rowRun is the live rows of consecutive segments of one partition and generation, which become one saved segment.
type rowRun struct {
	base            int64
	transformations []*transformation
	// start and end are the offsets that it covers.
	start, end int64
	rowCount   int
	byteCount  int64
}

// planSave returns nil if the saved state already has the live rows.
func (l *liveRowIndex) planSave(ctx context.Context, c *table.Contents) (*savePlan, error) {
	plan := &savePlan{previousID: c.Latest.GetID(), view: l.view, rules: l.rules, state: table.LatestState{
		Revision: l.view.Mapping.Revision, ViewSignature: l.viewSignature, KeyRules: l.rules.savedID, LatestSummary: l.summary,
		CheckedMillis: c.Row.CheckedMillis,
	}}
	mustPurge := l.saved != nil && l.table.Offsets.FollowsCompaction() && c.Row.CheckedMillis != l.saved.CheckedMillis
	if mustPurge {
		if err := l.removeCompactedRows(ctx, c); err != nil {
			return nil, err
		}
	}
	for _, p := range l.partitions {
		base := p.generationBases[p.generation]
		plan.state.Positions = append(plan.state.Positions, table.LatestPosition{
			Rewinds: p.rewindCount, Generation: p.generation, SequenceBase: base, NextSequence: max(p.nextSequence, base+p.missingEnd),
			LastOrder: p.lastOrder, Newest: p.newest,
		})
	}
	for _, partition := range slices.Sorted(maps.Keys(l.appliedTruncations)) {
		plan.state.Truncations = append(plan.state.Truncations, l.appliedTruncations[partition])
	}
	isRewritten := plan.selectFiles(l, mustPurge)
	for _, p := range l.partitions {
		plan.addRuns(l, p, isRewritten)
	}
	hasNewDeadRows := slices.ContainsFunc(plan.retainedFiles, func(f retainedFile) bool { return f.newDeadRows.Any() })
	if l.saved != nil && len(isRewritten) == 0 && !hasNewDeadRows && !mustPurge && slices.Equal(plan.state.Positions, l.saved.Positions) &&
		plan.state.KeyRules == l.saved.KeyRules && plan.state.ViewSignature == l.saved.ViewSignature {
		return nil, nil
	}
	return plan, nil
}

// selectFiles sets plan.retainedFiles, and returns the other saved files. mustPurge leaves no dead row in any.
func (plan *savePlan) selectFiles(l *liveRowIndex, mustPurge bool) (isRewritten map[*savedFile]bool) {
	isRewritten = map[*savedFile]bool{}
	if l.saved == nil {
		return isRewritten
	}
	isOutdated := l.saved.ViewSignature != l.viewSignature || l.saved.KeyRules != l.rules.savedID
	var retained, small []retainedFile
	for _, f := range l.saved.files {
		rowCount := uint(metadata.GetFileCounts(f.file.File).RowCount)
		deadRows, hasTiedRows := bitset.New(rowCount), false
		for _, state := range l.getSegmentStates(f.file.Segments) {
			state.markDeadSourceRows(deadRows)
			hasTiedRows = hasTiedRows || l.partitions[state.id.Partition].hasTiedRows(state)
		}
		switch file := (retainedFile{f, deadRows.Difference(f.deadRows)}); {
		case isOutdated || hasTiedRows || deadRows.Count()*savedDeadRowDivisor > rowCount || (mustPurge && deadRows.Any()):
			isRewritten[f] = true
		case f.file.Size() < smallFileBytes:
			small = append(small, file)
		default:
			retained = append(retained, file)
		}
	}
	slices.SortFunc(small, func(a, b retainedFile) int { return cmp.Compare(a.file.Size(), b.file.Size()) })
	joinedCount, joinedBytes := 0, int64(0)
	// A file is joined only with others of about its size or more in total, so a row is written a logarithmic number of times.
	for len(small) > maxSmallFiles && joinedCount < len(small) && (joinedCount < maxSmallFiles/2 || small[joinedCount].file.Size() <= joinedBytes) {
		isRewritten[small[joinedCount].savedFile], joinedBytes = true, joinedBytes+small[joinedCount].file.Size()
		joinedCount++
	}
	plan.retainedFiles = append(retained, small[joinedCount:]...)
	return isRewritten
}

// addRuns adds the live rows of p that no retained file has.
func (plan *savePlan) addRuns(l *liveRowIndex, p *partitionState, isRewritten map[*savedFile]bool) {
	var run *rowRun
	for _, state := range p.states {
		if state.isSaved() && !isRewritten[state.savedFile] {
			run = nil // the ranges of saved segments must not overlap
			continue
		}
		if state.liveRowCount == 0 {
			continue
		}
		byteCount := state.part.CloneUncompressed().Size() / state.part.RowCount * int64(state.liveRowCount)
		if run == nil || run.base != state.base || run.rowCount+state.liveRowCount > indexer.MaxSegmentRows || run.byteCount+byteCount > indexer.MaxSegmentBytes {
			plan.runs = append(plan.runs, rowRun{base: state.base, start: state.id.Start})
			run = &plan.runs[len(plan.runs)-1]
			if first, _ := state.liveRows.NextSet(0); state.getSequence(int(first)) > state.getStart() {
				run.start = state.getSequence(int(first)) - state.base
			}
		}
		run.transformations = append(run.transformations, l.planTransformation(state))
		run.end, run.rowCount, run.byteCount = state.id.End, run.rowCount+state.liveRowCount, run.byteCount+byteCount
	}
}
