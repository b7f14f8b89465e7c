package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonNodes reads JSON into the same tree as YAML. The YAML parser will not do:
// it refuses surrogate pairs, long keys, some tabs and concatenated values.
func (c chunk) jsonNodes() ([]*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(c.text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line := 1
	counted := 0
	for {
		token, err := decoder.Token()
		offset := int(decoder.InputOffset())
		line += bytes.Count(c.text[counted:offset], []byte("\n"))
		counted = offset
		switch {
		case errors.Is(err, io.EOF) && len(open) == 1:
			return open[0].Content, nil
		case err != nil && bytes.HasPrefix(bytes.TrimLeft(c.text[offset:], " \t\n,"), []byte("/")):
			return nil, c.at(lineAt(c.text, offset+bytes.IndexByte(c.text[offset:], '/')), errors.New("invalid JSON: it has no comments"))
		case err != nil:
			return nil, c.at(line, fmt.Errorf("invalid JSON: %s", jsonCause(err)))
		case token == json.Delim('}'), token == json.Delim(']'):
			open = open[:len(open)-1]
			continue
		}
		node := jsonNode(token)
		node.Line = line
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
			if len(open) > maxDepth+1 {
				return nil, c.at(line, tooDeep())
			}
		}
	}
}

func jsonNode(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode}
	}
	if text, ok := token.(string); ok {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}

// jsonCause drops the character that the decoder quotes.
func jsonCause(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the file ends inside a value"
	}
	_, context, _ := strings.Cut(err.Error(), "' ")
	return strings.TrimSpace("unexpected character " + strings.TrimPrefix(context, "' "))
}
