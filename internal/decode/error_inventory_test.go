package decode_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// errorTextSources match the files whose texts can reach _kafka_error or a stored revision.
var errorTextSources = []string{"*.go", "*/*.go", "../schema/evolve.go", "../parquet/segment/column.go", "../kafka/batch.go", "../kafka/compression.go"}

// textsOutsideRows maps the prefix of each text in those files that no row or revision can contain to the reason.
var textsOutsideRows = map[string]string{
	"it has values that the inferred schema lacks": "a signal to infer again; the row has no error",
	"the table uses mapping version":               "fails the table",
	"partition %d has message format":              "fails the fetch",
	"partition %d: the batch at offset":            "fails the fetch",
	"%q is not a schema language for JSON":         "decode.ParseSchema passes only JSON languages",
	"^":                                            "a regular expression",
	"the schema has no type":                       "indexes come from the same document",
}

// listTexts returns the string literals in a Go file that are messages: those with a space that are not .proto source or field signatures.
func listTexts(t *testing.T, path string) (texts []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	requireNoError(t, err)
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, err := strconv.Unquote(literal.Value)
			requireNoError(t, err)
			if messagePattern.MatchString(text) && !strings.HasSuffix(text, ";") && !strings.Contains(text, "syntax =") {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

var (
	// messagePattern matches two words, or a word and a formatting verb.
	messagePattern = regexp.MustCompile(`[a-z]{2}.* [%a-zA-Z0-9]|%. [a-z]{2}`)
	verbPattern    = regexp.MustCompile(`%[a-z]`)
)

// readGoldenErrors returns the lines of the golden files that contain error texts.
func readGoldenErrors(t *testing.T) (lines []string) {
	paths, err := filepath.Glob("testdata/v*/*.txt")
	requireNoError(t, err)
	avroPaths, err := filepath.Glob("avro/testdata/v*.txt")
	requireNoError(t, err)
	for _, path := range append(paths, avroPaths...) {
		text, err := os.ReadFile(path)
		requireNoError(t, err)
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, errorLinePrefix) || strings.HasPrefix(line, "bad record ") {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// The golden tests fail when a text that they exercise changes. This one fails when a text is not exercised.
func TestEveryErrorTextIsInAGoldenFile(t *testing.T) {
	goldenErrors, unusedExemptions := readGoldenErrors(t), maps.Clone(textsOutsideRows)
	isExempt := func(text string) bool {
		for prefix := range textsOutsideRows {
			if strings.HasPrefix(text, prefix) {
				delete(unusedExemptions, prefix)
				return true
			}
		}
		return false
	}
	for _, pattern := range errorTextSources {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			for _, text := range listTexts(t, path) {
				rendered := regexp.MustCompile(verbPattern.ReplaceAllString(regexp.QuoteMeta(text), ".+"))
				if !isExempt(text) && !slices.ContainsFunc(goldenErrors, rendered.MatchString) {
					t.Errorf("%s: %q is in no golden file; add a golden case for it, or list it in textsOutsideRows", path, text)
				}
			}
		}
	}
	for prefix := range unusedExemptions {
		t.Errorf("textsOutsideRows has %q, which is a prefix of no text", prefix)
	}
}
