package evolution

import (
	"context"
	"github.com/frazil-io/frazil/internal/schema"
	"slices"
	"strings"

	"github.com/frazil-io/frazil/internal/decode"
	"github.com/frazil-io/frazil/internal/decode/format"
	"github.com/frazil-io/frazil/internal/decode/json"
	"github.com/frazil-io/frazil/internal/decode/mongodb"
	"github.com/frazil-io/frazil/internal/kafka"
)

const (
	// minTextCount is the number of sampled text values below which they are stray records in a topic of other values.
	minTextCount = 5
	// minBinarySampleCount is the size of a sample of mostly binary values after which text no longer causes a detection.
	minBinarySampleCount = 10
)

// A valueCounts counts the kinds of values in a sample. Those that have a schema ID count only in total.
type valueCounts struct {
	total, objectCount int
	// textCount counts the other values that are text, and jsonCount those of them that are JSON.
	textCount, jsonCount int
}

func countValueKinds(sample []kafka.Record, version format.Version) valueCounts {
	counts := valueCounts{total: len(sample)}
	for i := range sample {
		switch value := sample[i].Value; {
		case isFramed(decode.Value, &sample[i]):
		case json.IsObject(value, version):
			counts.objectCount++
		case version >= format.Version2 && decode.IsTextLine(value):
			counts.textCount++
			if json.IsValue(value) {
				counts.jsonCount++
			}
		}
	}
	return counts
}

// detectValueFormat is called for a value that looks framed, or is a JSON object or text. Other values
// leave the format undecided, and text decides it only tentatively, so that an atypical first record does no
// harm. Columns that were added from the subject in the meantime remain only if the sampled records use them.
func (u *mappingUpdate) detectValueFormat(ctx context.Context) error {
	base := u.GetBase()
	if ref, _, framed := decode.ParseFrame(decode.Value, u.Record); framed {
		src, err := u.fetchSchema(ctx, ref)
		if err != nil {
			return err
		}
		if src == nil {
			if len(u.missingAt) > maxStoredMissingSchemas && base.Formats[decode.Value] == decode.Undecided { // binary data that happens to start with a zero
				u.setValueFormat(decode.Bytes, decode.Detection{})
				u.ResetValueColumns()
			}
			return u.storeMissingSchema(ctx, ref)
		}
	}
	sample, err := u.sampleRecords(decode.Value, true)
	if err != nil {
		return err
	}
	// A separate edit of an empty mapping finds the event types that the topic contains.
	sampleUpdate := mappingUpdate{u.Log, u.UnmappedRecord, base.NewProbeEdit()}
	framed, err := sampleUpdate.addSampledWriters(ctx, listDistinctFramed(sample, decode.Value))
	if err != nil {
		return err
	}
	counts := countValueKinds(sample, base.Version)
	isMostlyText := counts.textCount >= minTextCount && counts.textCount*2 > counts.total
	switch {
	case len(framed) == 0 && counts.objectCount == 0:
		u.detectTextFormat(sample, counts)
		return nil
	case len(framed) == 0 || counts.objectCount*10 >= counts.total || isMostlyText:
		u.startJSONFormat(sample, decode.Detection{HasTextLines: isMostlyText && counts.jsonCount*10 < counts.textCount*9})
		return nil
	}
	u.setValueFormat(decode.Registry, decode.Detection{})
	if !sampleUpdate.hasBoundTypeIn(u.GetColumns()) {
		u.ResetValueColumns()
		u.ForceStruct = len(sampleUpdate.GetColumns().Events) > 1 || u.hasSiblingSubject(ctx, sampleUpdate.GetColumns().Events, sample)
		if err := u.addSubjectVersions(ctx, u.Edit, decode.Value, sampleUpdate.GetColumns()); err != nil {
			return err
		}
	}
	for i := range framed {
		if _, err := u.addFramedWriter(ctx, decode.Value, &framed[i]); err != nil {
			return err
		}
	}
	return nil
}

// detectMongoDB reports whether it has set the format for MongoDB's events. It does so if u.Record is one, and no value has been decoded as JSON.
func (u *mappingUpdate) detectMongoDB() bool {
	base := u.GetBase()
	isUnused := base.Formats[decode.Value] == decode.Undecided || (base.Formats[decode.Value] == decode.JSON && len(base.ListLanguages(decode.Value)) == 0)
	if base.Version < format.Version2 || base.Detection.IsMongoDB || !isUnused || !mongodb.IsEvent(u.Record.Value) {
		return false
	}
	u.resetUndecidedColumns()
	u.setValueFormat(decode.JSON, decode.Detection{IsMongoDB: true})
	return true
}

// detectTextFormat handles a sample that has neither JSON objects nor schema IDs.
func (u *mappingUpdate) detectTextFormat(sample []kafka.Record, counts valueCounts) {
	current := u.GetBase().Formats[decode.Value]
	switch isText := counts.textCount*10 >= counts.total*9; {
	case !isText && current == decode.Undecided:
		u.SetDetection(decode.Detection{IsTentative: counts.total >= minBinarySampleCount && u.GetBase().Version >= format.Version2})
	case !isText:
		u.SetDetection(decode.Detection{})
	case counts.jsonCount*10 >= counts.textCount*9:
		u.startJSONFormat(sample, decode.Detection{IsTentative: current == decode.Undecided})
	default:
		u.resetUndecidedColumns()
		u.setValueFormat(decode.Text, decode.Detection{IsTentative: true})
	}
}

func (u *mappingUpdate) startJSONFormat(sample []kafka.Record, detection decode.Detection) {
	u.resetUndecidedColumns()
	u.setValueFormat(decode.JSON, detection)
	u.inferDefaultSchema(decode.Value, sample, detection)
}

func (u *mappingUpdate) resetUndecidedColumns() {
	if u.GetBase().Formats[decode.Value] == decode.Undecided {
		u.ResetValueColumns()
	}
}

// setValueFormat also decodes earlier rows again, if it replaces a tentative format.
func (u *mappingUpdate) setValueFormat(f decode.Format, detection decode.Detection) {
	if current := u.GetBase().Formats[decode.Value]; current != decode.Undecided && current != f {
		u.ClearFormat(decode.Value)
	}
	u.SetFormat(decode.Value, f)
	u.SetDetection(detection)
}

// hasSiblingSubject reports whether the topic's only sampled event type has a subject TOPIC-TYPE, and another type that is not
// a key's has one too. The topic then has several types from the start, whether or not its first records include them all.
func (u *mappingUpdate) hasSiblingSubject(ctx context.Context, events []schema.Event, sample []kafka.Record) bool {
	if len(events) != 1 || u.GetBase().Version < format.Version2 {
		return false
	}
	prefix, typeName := u.topic+"-", events[0].Names[0]
	subjects, _ := u.registry.ListSubjects(ctx, prefix) // without the permission to list them, the sample decides
	if !slices.Contains(subjects, prefix+typeName) {
		return false
	}
	otherNames := []string{typeName, "key", "value"}
	for _, r := range listDistinctFramed(sample, decode.Key) {
		ref, _, _ := decode.ParseFrame(decode.Key, &r)
		if src, err := u.fetchSchema(ctx, ref); err == nil && src != nil {
			otherNames = append(otherNames, decode.ListTypeNames(*src)...)
		}
	}
	return slices.ContainsFunc(subjects, func(subject string) bool {
		name := strings.TrimPrefix(subject, prefix)
		return !slices.Contains(otherNames, name) && !strings.Contains(name, "-") // with a hyphen it is another topic's
	})
}
