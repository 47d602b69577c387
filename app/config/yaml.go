package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	unquotedTemplate = `YAML does not read an unquoted #{...} here as text: put the whole value in quotes, as in "#{customer}"`
	noBreakSpace     = "YAML does not take a no-break space (U+00A0) for a space: type an ordinary one"
)

var (
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	quoted        = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'`)
	comment       = regexp.MustCompile(`^\s*#.*|\s#(?:[^{].*)?$`)
)

// slips explain the common syntax errors. They see a line without its quoted text and comment.
var slips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^ *\t`), "YAML forbids tabs in indentation: use spaces"},
	{regexp.MustCompile(`(^ *|:)\x{A0}`), noBreakSpace},
	{regexp.MustCompile(`(?i)\bschedule:\s+(@|\*[\s/,])`), `YAML gives a leading * or @ a meaning of its own: put the schedule in quotes, as in "*/5 * * * *" or "@daily"`},
	{regexp.MustCompile(`(\s|[\[{].*)#\{`), unquotedTemplate},
	{regexp.MustCompile(`[\[{].*\$\{`), `inside [...] or {...}, a value with ${NAME} needs quotes, as in "${NAME}"`},
}

// document parses data and returns its root, which is null for an empty file.
func (p *parser) document(data []byte) *yaml.Node {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		p.failAt(place{}, "%v", err)
		return nil
	}
	lines := strings.Split(string(data), "\n")
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root
		} else if err != nil {
			p.explain(err, lines)
			return nil
		}
		if isNull(doc.Content[0]) {
			continue
		}
		if !isNull(root) {
			p.failAt(place{line: doc.Line}, "a second YAML document begins here: remove the --- line")
			return nil
		}
		root = doc.Content[0]
		p.checkComments(&doc, lines)
		p.checkTags(&doc, lines)
		budget := maxFileBytes
		p.checkAliases(root, nil, &budget, 0)
	}
}

// explain reports a syntax error, in the words of a slip if one is to blame.
func (p *parser) explain(err error, lines []string) {
	match := syntaxError.FindStringSubmatch(err.Error())
	reported, _ := strconv.Atoi(match[1])
	anchor := unknownAnchor.FindStringSubmatch(match[2])
	// The parser may name the line on which the enclosing block began.
	for i := max(0, reported-1); i < len(lines); i++ {
		at, bare := place{line: i + 1}, comment.ReplaceAllString(quoted.ReplaceAllString(lines[i], `""`), "")
		if !utf8.ValidString(lines[i]) || strings.Contains(lines[i], "\x00") {
			p.failAt(at, "this is not UTF-8 text: save the file as UTF-8")
			return
		}
		if anchor != nil && strings.Contains(bare, "*"+anchor[1]) { // the name may be a password
			p.failAt(at, "a leading * refers to an anchor, and none has this name: if it is text, put it in quotes")
			return
		}
		for _, slip := range slips {
			if slip.pattern.MatchString(bare) {
				p.failAt(at, "%s", slip.message)
				return
			}
		}
	}
	p.failAt(place{line: reported}, "invalid YAML at or below this line: %s: check the indentation, and quote values that hold a colon", match[2])
}

// checkTags finds text that YAML took for a tag and dropped, as in "! grep x log".
// A lone ! leaves no trace but the node's position.
func (p *parser) checkTags(doc *yaml.Node, lines []string) {
	marks := map[[2]int]bool{}
	for i, line := range lines {
		column := 0
		for at, r := range line {
			if column++; r == '!' && !strings.HasPrefix(line[at:], "!!") {
				marks[[2]int{i + 1, column}] = true
			}
		}
	}
	walk(doc, func(n *yaml.Node) {
		if n.Kind == yaml.ScalarNode && marks[[2]int{n.Line, n.Column}] {
			p.failAt(place{line: n.Line}, "YAML takes a leading ! for a tag: put the value in quotes")
		}
	})
}

func walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		walk(child, visit)
	}
}

// checkComments finds templates that YAML took for comments.
func (p *parser) checkComments(doc *yaml.Node, lines []string) {
	dropped := map[string]bool{}
	walk(doc, func(n *yaml.Node) {
		for _, comments := range []string{n.HeadComment, n.LineComment, n.FootComment} {
			for text := range strings.Lines(comments) {
				if strings.HasPrefix(text, "#{") {
					dropped[strings.TrimSpace(text)] = true
				}
			}
		}
	})
	if len(dropped) == 0 {
		return
	}
	for i, line := range lines {
		bare := strings.TrimSpace(line)
		for at := 1; at < len(bare) && bare[0] != '#'; at++ {
			if strings.HasPrefix(bare[at:], "#{") && dropped[bare[at:]] {
				p.failAt(place{line: i + 1}, "%s", unquotedTemplate)
				break
			}
		}
	}
}

// checkAliases charges budget for all that aliases add to the document, so that
// a small file cannot stand for a huge or an endless one. via is the outermost
// alias that led to n.
func (p *parser) checkAliases(n, via *yaml.Node, budget *int, depth int) {
	const nodeBytes, maxDepth = 16, 100
	if *budget < 0 {
		return
	}
	if via != nil {
		if *budget -= nodeBytes + len(n.Value); *budget < 0 || depth > maxDepth {
			*budget = -1
			p.failAt(place{line: via.Line}, "aliases expand past the limit of 10 MiB, or refer to themselves: use defaults for what jobs share")
			return
		}
	}
	if n.Kind == yaml.AliasNode {
		if via == nil {
			via = n
		}
		p.checkAliases(n.Alias, via, budget, depth+1)
	}
	for _, child := range n.Content {
		p.checkAliases(child, via, budget, depth+1)
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// An entry is a name and its value in a YAML mapping.
type entry struct {
	name  string
	at    place
	value *yaml.Node
}

// entries returns a mapping's own entries, then those that << merges in and that
// it does not override. Names are compared, and returned, as fold writes them.
func (p *parser) entries(n *yaml.Node, at place, fold func(string) string) (all []entry) {
	if n = resolve(n); n.Kind != yaml.MappingNode {
		if strings.Contains(n.Value, ":\u00a0") {
			p.failAt(place{n.Line, at.field}, "%s", noBreakSpace)
		} else if !isNull(n) {
			p.failAt(at, `expected "name: value" entries here, with a space after each colon`)
		}
		return nil
	}
	var merged []*yaml.Node
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		e := entry{fold(key.Value), at.child(key.Value, key.Line), value}
		switch {
		case key.Kind != yaml.ScalarNode:
			p.failAt(place{key.Line, at.field}, "a name must be plain text")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case seen[e.name] != 0:
			p.failAt(e.at, "already set on line %d: remove one of the two", seen[e.name])
		default:
			seen[e.name], all = key.Line, append(all, e)
		}
	}
	for _, source := range merged {
		for _, e := range p.entries(source, at, fold) {
			if seen[e.name] == 0 {
				seen[e.name], all = e.at.line, append(all, e)
			}
		}
	}
	return all
}

func asWritten(name string) string { return name }
