package decode

import "github.com/frazil-io/frazil/internal/decode/format"

// GetTypeName returns the full name of the record type of frame, whose writer is called writerName, or "" if that is not known.
func (m *Mapping) GetTypeName(part RecordPart, writerName string, frame format.Frame) string {
	w := m.GetWriter(part, writerName)
	if w == nil || w.Error != "" {
		return ""
	}
	doc, err := w.GetDocument()
	if err != nil {
		return ""
	}
	index, _, err := doc.SelectType(frame)
	if err != nil || index < 0 {
		return ""
	}
	t, err := doc.BuildType(index)
	if err != nil {
		return ""
	}
	return t.Name
}
