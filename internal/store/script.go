package store

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var sources embed.FS

// A script is the prelude, some modules and batch.lua. There are two, so that a
// batch of lock operations does not pay for the rest.
type script struct {
	source  string // for EVAL
	sha     string
	name    string // of the function, and of its library
	library string // for FUNCTION LOAD
	tables  []Table
	modules []string
}

var (
	lockScript = assemble("lua/locks/*.lua", lockTables)
	fullScript = assemble("lua/*/*.lua", slices.Concat(lockTables, jobTables))
)

// assemble makes each file a module: a table named after the file, which the
// file fills in when the table is first read.
func assemble(pattern string, tables []Table) *script {
	s := &script{tables: tables}
	var keys []string
	for _, table := range tables {
		keys = append(keys, strings.ToUpper(string(table)))
	}
	var bodies, index strings.Builder
	for _, file := range must(fs.Glob(sources, pattern)) {
		name := strings.TrimSuffix(path.Base(file), ".lua")
		s.modules = append(s.modules, name)
		fmt.Fprintf(&bodies, "[%s] = function()\n%s\nend,\n", name, must(sources.ReadFile(file)))
		fmt.Fprintf(&index, "%s = setmetatable(%[1]s, lazy), ", name)
	}
	setup := fmt.Sprintf(`local function setup(KEYS)
local %s = unpack(KEYS)
%s
local %s = {}%s
local modules
local bodies = {
%s}
local lazy = {__index = function(module, field)
  bodies[setmetatable(module, nil)]()
  return module[field]
end}
modules = {%s}
%s
end
`, strings.Join(keys, ", "), must(sources.ReadFile("lua/prelude.lua")),
		strings.Join(s.modules, ", "), strings.Repeat(", {}", len(s.modules)-1),
		&bodies, &index, must(sources.ReadFile("lua/batch.lua")))
	s.source = setup + "return setup(KEYS)(ARGV, true)"
	s.sha = redis.NewScript(s.source).Hash()
	s.name = "lockstep_" + s.sha[:16]
	s.library = fmt.Sprintf("#!lua name=%s\n%slocal NAME = '%[1]s'\n%[3]s", s.name, setup, must(sources.ReadFile("lua/function.lua")))
	return s
}

// has reports whether the script can run an operation.
func (s *script) has(op string) bool {
	module, _, _ := strings.Cut(op, ".")
	return slices.Contains(s.modules, module)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
