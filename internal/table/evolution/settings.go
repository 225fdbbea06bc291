package evolution

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/schema"
	"github.com/frazil-io/frazil/internal/storage/store"
)

// A FormatOverride overrides format detection for the keys or the values of a topic.
type FormatOverride struct {
	Format decode.Format `json:"format,omitempty"`
	// Schema is for the format Pinned.
	Schema *schema.Source `json:"schema,omitempty"`
}

// getID returns the identifier under which a mapping records that it follows o.
func (o FormatOverride) getID() string {
	if o.Schema == nil {
		return string(o.Format)
	}
	text, _ := json.Marshal(o.Schema) // a Source has only strings
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// Settings are those of a table's settings that its mapping follows.
type Settings struct {
	overrides   [2]FormatOverride
	overrideIDs [2]string
	fixedTypes  map[string]string
	timeColumn  string
}

// NewSettings takes overrides by [decode.RecordPart], and the FixedTypes and TimeColumn of a [schema.Table].
func NewSettings(overrides [2]FormatOverride, fixedTypes map[string]string, timeColumn string) Settings {
	return Settings{overrides, [2]string{overrides[0].getID(), overrides[1].getID()}, fixedTypes, timeColumn}
}

// IsAppliedTo reports whether [Log.ApplySettings] has nothing to change in m.
func (s Settings) IsAppliedTo(m *decode.Mapping) bool {
	return m.Version >= format.Version2 && m.Overrides == s.overrideIDs &&
		maps.Equal(m.Columns.FixedTypes, s.fixedTypes) && m.Columns.TimeColumn == s.timeColumn && !m.HasUnresolvedPrimaries()
}

// ApplySettings reloads the log, moves it to the newest mapping version that all live nodes support, and makes
// it follow the settings. readSettings must return the stored settings as of its call, so that a node never undoes newer ones.
func (l *Log) ApplySettings(ctx context.Context, readSettings func(context.Context) (Settings, error)) (*decode.Mapping, error) {
	m, err := l.Reload(ctx)
	for base := (*decode.Mapping)(nil); err == nil && m != base; {
		base = m
		m, err = l.commitEdit(ctx, base, func(e *decode.Edit) error {
			s, err := readSettings(ctx)
			if err != nil || s.IsAppliedTo(base) {
				return err
			}
			if base.Version == format.Version1 {
				err = l.store.RequireWriteVersion(ctx, 2)
			}
			if _, hasOldNode := errors.AsType[*store.OldNodeError](err); err != nil && !hasOldNode {
				return err
			}
			s.applyToEdit(e, err == nil)
			return nil
		})
	}
	return m, err
}

// PreviewMapping returns the mapping that m would become under s. It stores nothing.
func (s Settings) PreviewMapping(m *decode.Mapping) (*decode.Mapping, error) {
	e := m.NewEdit()
	s.applyToEdit(e, true)
	if revision := e.GetRevision(); revision != nil {
		return m.Apply(revision)
	}
	return m, nil
}

func (s Settings) applyToEdit(e *decode.Edit, canUpgrade bool) {
	base := e.GetBase()
	if canUpgrade {
		e.UpgradeVersion()
	}
	for i, override := range s.overrides {
		part := decode.RecordPart(i)
		// Version 1 does not record its overrides. They cannot have changed since its first revision.
		isChanged := base.Version >= format.Version2 && base.Overrides[part] != s.overrideIDs[part]
		if isChanged && override.Schema == nil && override.Format == base.Formats[part] {
			isChanged = false // it names the format that was detected
			if part == decode.Value {
				e.SetDetection(decode.Detection{HasTextLines: base.Detection.HasTextLines, IsMongoDB: base.Detection.IsMongoDB})
			}
		}
		if isChanged {
			e.ClearFormat(part)
		}
		if isChanged || base.Revision == 0 {
			e.SetFormat(part, override.Format)
			if override.Schema != nil {
				e.SetDefaultSchema(part, *override.Schema)
			}
		}
		if canUpgrade {
			e.SetOverride(part, s.overrideIDs[part])
		}
	}
	if canUpgrade {
		e.SetColumnSettings(s.fixedTypes, s.timeColumn)
	}
}
