package evolution

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/registry"
)

// subjectBaseRank is below the rank of every version of the topic's subject, and above that of every other writer.
const subjectBaseRank = 1 << 50

// A table load waits at most registryCheckTimeout for the registry. After a timeout,
// loads skip the registry for registryCheckBackoff.
const (
	registryCheckTimeout = time.Second
	registryCheckBackoff = 10 * time.Second
)

func (l *Log) getSubject(part decode.RecordPart) string { return l.topic + "-" + part.String() }

// listSyncedParts returns the record parts whose subject versions get columns before any record uses them.
func listSyncedParts(m *decode.Mapping) (parts []decode.RecordPart) {
	// A topic that began as plain JSON may have started to use its subject since.
	usesSubject := slices.ContainsFunc(m.Columns.Events, func(e schema.Event) bool { return e.InSubject })
	if f := m.Formats[decode.Value]; f == decode.Undecided || f == decode.Registry || (f == decode.JSON && usesSubject) {
		parts = append(parts, decode.Value)
	}
	if m.Formats[decode.Key] == decode.Registry {
		parts = append(parts, decode.Key)
	}
	return parts
}

// IsBehindRegistry reports whether the topic's subjects have a version that the mapping
// lacks. It returns false if the registry request fails: a load must not fail because
// of columns that no record uses yet.
func (l *Log) IsBehindRegistry(ctx context.Context) bool {
	if time.Now().UnixNano() < l.backoffUntil.Load() {
		return false
	}
	checkCtx, cancel := context.WithTimeout(ctx, registryCheckTimeout)
	defer cancel()
	m := l.GetLatestMapping()
	for _, part := range listSyncedParts(m) {
		v, err := l.registry.GetVersion(checkCtx, l.getSubject(part), registry.LatestVersion)
		if err == nil && !isInSubject(m.GetWriter(part, v.Ref.String())) {
			return true
		}
		if checkCtx.Err() != nil && ctx.Err() == nil {
			l.backoffUntil.Store(time.Now().Add(registryCheckBackoff).UnixNano())
		}
	}
	return false
}

func isInSubject(w *decode.Writer) bool { return w != nil && w.InSubject }

// SyncSubjects adds the new versions of the topic's subjects to the mapping.
func (l *Log) SyncSubjects(ctx context.Context) error {
	for {
		base, done := l.GetLatestMapping(), false
		next, err := l.commitEdit(ctx, base, func(e *decode.Edit) error {
			for _, part := range listSyncedParts(base) {
				if err := l.addSubjectVersions(ctx, e, part, nil); err != nil {
					return err
				}
			}
			done = e.GetRevision() == nil
			return nil
		})
		if err != nil || done || next == base {
			return err
		}
	}
}

// addSubjectVersions adds a subject's new versions, oldest first, so that renames
// chain. An older version gets columns only if it matches an event type in expected,
// since subjects often start with an experimental schema. If expected is nil, it defaults
// to the table's event types or, while none has a name, to those of the newest version.
func (l *Log) addSubjectVersions(ctx context.Context, e *decode.Edit, part decode.RecordPart, expected *schema.Table) error {
	versions, err := l.listNewVersions(ctx, e, part)
	if err != nil || len(versions) == 0 {
		return err
	}
	rank := int64(subjectBaseRank)
	for _, w := range e.ListWriters() {
		rank = max(rank, w.Rank)
	}
	var added []*decode.Writer
	for _, v := range versions {
		src, err := l.registry.GetVersionSchema(ctx, v)
		if err != nil && !errors.Is(err, registry.ErrNotFound) {
			return err
		}
		rank++
		if err == nil {
			added = append(added, e.AddWriter(decode.Writer{Part: part, Name: v.Ref.String(), Source: src, Rank: rank, InSubject: true}))
		}
	}
	if len(added) == 0 {
		return nil
	}
	newest := added[len(added)-1]
	doc, err := newest.GetDocument()
	if err != nil {
		return nil //nolint:nilerr // Writer.Error stores the error, which its records report
	}
	if part == decode.Key {
		for _, w := range added {
			bindDefaultTypes(e, w)
		}
		return nil
	}
	if expected == nil {
		expected = e.GetColumns()
		if !expected.HasNamedEvent() {
			probeEdit := e.GetBase().NewProbeEdit()
			probeEdit.BindTypes(probeEdit.AddWriter(*newest), doc.ListDefaultTypes()...)
			expected = probeEdit.GetColumns()
			e.ForceStruct = len(expected.Events) > 1
		}
	}
	for _, w := range added {
		e.BindUnusedTypes(w, w.ListMatchingTypes(expected)...)
	}
	bindDefaultTypes(e, newest)
	return nil
}

// listNewVersions returns the versions after the newest that the draft has, oldest first.
func (l *Log) listNewVersions(ctx context.Context, e *decode.Edit, part decode.RecordPart) (versions []registry.Version, err error) {
	numbers, err := l.registry.ListVersions(ctx, l.getSubject(part))
	for i := len(numbers) - 1; i >= 0 && err == nil; i-- {
		var v registry.Version
		v, err = l.registry.GetVersion(ctx, l.getSubject(part), numbers[i])
		if err != nil || isInSubject(e.GetWriter(part, v.Ref.String())) {
			break
		}
		versions = append(versions, v)
	}
	slices.Reverse(versions)
	if errors.Is(err, registry.ErrNotFound) {
		err = nil
	}
	return versions, err
}

// ListRecoveredSchemas returns the names of the schemas that were recorded as missing and that the registry now has.
func (l *Log) ListRecoveredSchemas(ctx context.Context) (found []string, err error) {
	if l.registry == nil {
		return nil, nil
	}
	names, err := l.store.ListMissingSchemas(ctx, l.tableID)
	for _, name := range names {
		ref, _ := registry.ParseRef(name)
		switch _, err := l.registry.GetSchema(ctx, ref); {
		case err == nil:
			found = append(found, name)
		case !errors.Is(err, registry.ErrNotFound):
			return nil, err
		}
	}
	return found, err
}
