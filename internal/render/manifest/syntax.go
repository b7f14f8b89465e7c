package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

// chunk is the text between two document separators. Chunks parse independently.
type chunk struct {
	file   string
	text   []byte
	before int // lines of the file above the chunk
}

func at(file string, line int, err error) error {
	return fmt.Errorf("%s: %w", bundle.Origin{File: file, Line: line}, err)
}

func (c chunk) at(line int, err error) error { return at(c.file, c.before+line, err) }

// split cuts text at its document markers, which YAML allows nowhere else at
// the start of a line. Chunks of only comments and directives are left out.
func split(file string, text []byte) []chunk {
	var chunks []chunk
	var (
		start, before  int  // the bytes and lines above the current chunk
		offset, number int  // the bytes and lines above the current line
		content        bool // whether the current chunk holds a value
	)
	flush := func() {
		if content {
			chunks = append(chunks, chunk{file, text[start:offset], before})
		}
		content = false
	}
	for line := range bytes.Lines(text) {
		marker := bytes.HasPrefix(line, []byte("---")) || bytes.HasPrefix(line, []byte("..."))
		switch {
		case marker && blank(line[3:]):
			flush()
			start = offset + len(line)
			before = number + 1
		case marker && (line[3] == ' ' || line[3] == '\t'):
			flush()
			start = offset
			before = number
			content = true
		case !content:
			content = !blank(line) && !bytes.HasPrefix(line, []byte("%YAML"))
		}
		if len(chunks) > MaxObjects {
			break // Enough to be refused.
		}
		offset += len(line)
		number++
	}
	flush()
	return chunks
}

func blank(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\n")
	return len(line) == 0 || line[0] == '#'
}

// nodes returns the chunk's documents; only concatenated JSON has several.
func (c chunk) nodes() ([]*yaml.Node, error) {
	if err := checkDensity(c.text); err != nil {
		return nil, c.at(1, err)
	}
	var jsonErr error
	if bytes.HasPrefix(bytes.TrimSpace(c.text), []byte("{")) {
		nodes, err := c.jsonNodes()
		if err == nil || errors.Is(err, ErrLimit) {
			return nodes, err
		}
		jsonErr = err // It may still be YAML in flow style.
	}
	nodes, err := yamlNodes(c.text)
	switch {
	case err == nil:
		return nodes, nil
	case bytes.HasPrefix(c.text, []byte("```")) || bytes.Contains(c.text, []byte("\n```")):
		line := lineAt(c.text, bytes.Index(append([]byte("\n"), c.text...), []byte("\n```")))
		return nil, problem.Hint(c.at(line, errors.New("holds a Markdown code fence")), "remove the lines that start with ```")
	case jsonErr != nil && strings.HasSuffix(strings.ToLower(c.file), ".json"):
		return nil, jsonErr
	}
	return nil, c.syntaxError(err)
}

func yamlNodes(text []byte) (nodes []*yaml.Node, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the parser gave up")
		}
	}()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nodes, nil
		}
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, document.Content...)
	}
}

var (
	parserMessage  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	conflictMarker = regexp.MustCompile(`(?m)^<{7} `)
)

const templateHint = "this looks like a template: render it first, point at its chart, or exclude it in " + IgnoreFile

// syntaxError rewrites a parser's error without any text of the file, which may be secret.
func (c chunk) syntaxError(err error) error {
	if found := conflictMarker.FindIndex(c.text); found != nil {
		return problem.Hint(c.at(lineAt(c.text, found[0]), errors.New("holds a merge conflict marker")), "finish the merge")
	}
	parts := parserMessage.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(parts[1])
	cause := parts[2]
	lines := bytes.SplitAfter(c.text, []byte("\n"))
	line := c.faultyLine(lines, max(reported, 1), err)
	hint := ""
	switch text := lines[line-1]; {
	case strings.HasPrefix(cause, "exceeded max depth"):
		return c.at(line, tooDeep())
	case strings.HasPrefix(cause, "unknown anchor"):
		cause = "an alias names no anchor of its document"
		hint = "quote a value that starts with *"
	case bytes.Contains(text, []byte(noBreakSpace)):
		return c.noBreakSpace(line)
	case line > 1 && bytes.Contains(lines[line-2], []byte(":"+noBreakSpace)): // The parser fails one line later.
		return c.noBreakSpace(line - 1)
	case bytes.HasPrefix(bytes.TrimSpace(c.text), []byte("//")):
		line = 1
		cause = "neither YAML nor JSON has // comments"
	case bytes.Contains(text, []byte("{{")):
		hint = templateHint
	case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
		cause = "the line is indented with a tab"
		hint = "indent YAML with spaces"
	}
	err = c.at(line, fmt.Errorf("invalid YAML: %s", cause))
	if hint != "" {
		return problem.Hint(err, "%s", hint)
	}
	return err
}

const noBreakSpace = "\u00a0"

func (c chunk) noBreakSpace(line int) error {
	return problem.Hint(c.at(line, errors.New("a no-break space (U+00A0) stands where YAML needs a space")),
		"retype the line's spaces: text copied from a web page often has these")
}

// faultyLine finds the first line with which the text fails in the same way.
// The parser itself reports where the enclosing block starts, which can be
// thousands of lines earlier.
func (c chunk) faultyLine(lines [][]byte, reported int, want error) int {
	reported = min(reported, len(lines))
	if len(c.text) > 2<<20 {
		return reported
	}
	found := reported + sort.Search(len(lines)-reported, func(i int) bool {
		_, err := yamlNodes(bytes.Join(lines[:reported+i], nil))
		return err != nil && err.Error() == want.Error()
	})
	for found > 1 && len(lines[found-1]) == 0 {
		found--
	}
	return found
}
