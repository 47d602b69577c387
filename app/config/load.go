package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
)

const maxFileBytes = 10 << 20

// Load reads and checks the file at path. Its error lists the problems found, one
// *Problem each.
func Load(path string) (*File, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Inspect is Load for a program that runs no jobs and serves nothing: only the
// variables in redis.url have to be set. Other secrets may then be incomplete.
func Inspect(path string) (*File, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return (&parser{name: path, inspecting: true}).parse(data)
}

// Parse is Load for a file's content. Errors cite name, and paths are relative to its folder.
func Parse(name string, data []byte) (*File, error) {
	return (&parser{name: name}).parse(data)
}

func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxFileBytes+1))
}

// A parser reads one file.
type parser struct {
	name       string
	dir        string
	inspecting bool
	places     map[any]place // of each value that the file sets, by the pointer to it
	secrets    map[string]Secret
	problems   []*Problem
}

func (p *parser) parse(data []byte) (f *File, err error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is larger than the limit of 10 MiB", p.name)
	}
	if p.dir, err = filepath.Abs(filepath.Dir(p.name)); err != nil {
		return nil, err
	}
	p.places, p.secrets = map[any]place{}, map[string]Secret{}
	f = new(File)
	// Each stage runs only on sound input, so that one slip makes one message.
	root := p.document(data)
	if len(p.problems) == 0 {
		p.decode(root, reflect.ValueOf(f).Elem(), place{line: 1}, "")
	}
	if len(p.problems) == 0 {
		p.checkFile(f)
	}
	if len(p.problems) == 0 {
		return f, nil
	}
	slices.SortStableFunc(p.problems, func(a, b *Problem) int { return a.Line - b.Line })
	errs := make([]error, len(p.problems))
	for i, problem := range p.problems {
		errs[i] = problem
	}
	return nil, errors.Join(errs...)
}
