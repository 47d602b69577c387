package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const minimal = "redis: {url: embedded}\n"

func TestMain(m *testing.M) {
	for _, name := range overrides {
		_ = os.Unsetenv(name)
	}
	m.Run()
}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := Parse("/etc/lockstep/config.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func fullText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestOnlyTheURLIsRequired(t *testing.T) {
	t.Parallel()
	f := mustParse(t, minimal)
	equal(t, []string{f.Redis.URL.Reveal(), f.Namespace, f.DataDir, f.Admin.Listen}, []string{Embedded, "lockstep", "/etc/lockstep/.lockstep", "127.0.0.1:8080"})
	job := mustParse(t, minimal+"jobs: {a: {http: {url: 'http://a.example'}}}").Jobs["a"]
	equal(t, []any{job.Attempts, job.Timeout, job.HTTP.Method, job.Dir}, []any{1, 30 * time.Second, "GET", "/etc/lockstep"})
}

func checkFull(t *testing.T, f *File) {
	t.Helper()
	alert, clean, report, sync := f.Jobs["alert"], f.Jobs["clean"], f.Jobs["report"], f.Jobs["sync"]
	equal(t, []any{f.Admin.Listen, f.Retention, f.Queues["default"].Concurrency}, []any{"", Retention{7 * 24 * time.Hour, 1000}, 8})
	equal(t, []string{alert.OnFailure, clean.OnFailure, report.OnFailure}, []string{"", "", "alert"})
	equal(t, []time.Duration{clean.Timeout, report.Timeout}, []time.Duration{0, 10 * time.Minute})
	equal(t, []string{clean.Dir, report.Dir}, []string{"/etc/lockstep/app", "/srv/app"})
	equal(t, []string{clean.Env["APP_ENV"].Reveal(), report.Env["APP_ENV"].Reveal(), report.Env["PORT"].Reveal()}, []string{"prod", "test", "8080"})
	equal(t, clean.Command.Script, `./clean-tmp.sh "${TMPDIR}"`)
	equal(t, report.Ticks, Ticks{Timezone: "Asia/Tokyo", Overlap: "queue", Missed: "all", MissedCap: 3})
	equal(t, string(report.Args), `{"day":"2027-01-01","id":9007199254740993,"tags":["日報",true,null]}`)
	equal(t, sync.Lock.Keys, []Key{"customer:#{customer}"})
	equal(t, []any{*sync.Unique, *sync.Rate, sync.Priority}, []any{Unique{"#{customer}", "period", time.Hour}, Rate{"sync", 10, time.Minute}, -1})
	equal(t, f.Jobs["ping"].HTTP.Headers["Accept"].Outline(), "text/plain")
	equal(t, []any{f.Jobs["inventory.deduct"].DeclaredInGo(), f.Jobs["inventory.deduct"].Attempts}, []any{true, 0})
	equal(t, []any{f.Workflows["nightly"].Order, f.Workflows["nightly"].Timezone}, []any{[]string{"extract", "review", "publish"}, "Europe/Berlin"})
}

func TestFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	clean := fullText(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":       clean,
		"BOM":         "\uFEFF" + clean,
		"UTF-16 CRLF": wide,
		"blank lines": "---\n" + strings.ReplaceAll(clean, "\n", "\n\n") + "---\n",
		"capitals":    strings.NewReplacer("overlap: queue", "Overlap: QUEUE", "10m", "10M", "off", "OFF").Replace(clean),
	} {
		t.Run(name, func(t *testing.T) { checkFull(t, mustParse(t, text)) })
	}
}

func TestAnchorsAndMergesWork(t *testing.T) {
	t.Parallel()
	job := mustParse(t, minimal+"x-base: &base {attempts: 3, priority: 1}\njobs:\n  a: {priority: 2, <<: *base}").Jobs["a"]
	equal(t, []int{job.Attempts, job.Priority}, []int{3, 2})
}

func TestHashesThatAreNoSlipPass(t *testing.T) {
	t.Parallel()
	mustParse(t, minimal+`#{ a comment }
jobs:
  a:
    command: ruby -e 'puts "#{1}"' # prints #{1}
  b:
    command: |
      # don't use #{x}
      echo "a #{x}" ${#PATH}
    lock:
      key: b:#{x}
  c:
    command: [sh, -c, 'echo "$1"', sh, "#{x}"]
`)
}

func TestEnvironmentOverridesTheFile(t *testing.T) {
	t.Setenv("LOCKSTEP_REDIS_URL", "redis://127.0.0.1:1")
	t.Setenv("LOCKSTEP_ADMIN_TOKEN", "token")
	t.Setenv("LOCKSTEP_NODE", "web-2")
	for _, text := range []string{"", "redis: {url: '${NOT_SET_HERE}'}\nnode: a\nadmin: {listen: ':80', token: other}"} {
		f := mustParse(t, text)
		equal(t, []string{f.Redis.URL.Reveal(), f.Admin.Token.Reveal(), f.Node}, []string{"redis://127.0.0.1:1", "token", "web-2"})
	}
}

func TestVariablesAreNeitherTemplatesNorShown(t *testing.T) {
	const value = "hunter2#{x}${HOME}"
	t.Setenv("SECRET", value)
	f := mustParse(t, `redis: {url: "redis://:${SECRET}@a"}
admin: {token: hunter2}
jobs:
  a: {command: ["${SECRET}-#{x}-$${SECRET}"], env: {A: "${SECRET}"}}`)
	job := f.Jobs["a"]
	got, err := job.Command.Argv[0].Fill(json.RawMessage(`{"x":"${SECRET}"}`), strings.ToLower)
	equal(t, []any{got, err, job.Env["A"].Reveal()}, []any{value + "-${secret}-${SECRET}", nil, value})

	marshalled, err := json.Marshal(f)
	shown := fmt.Sprintf("%[1]v %#[1]v %+[2]v %#[2]v %#[3]v %[4]s %[5]v", f, job, job.Command, marshalled, err)
	for _, text := range []string{
		`redis: {url: "${SECRET}"}`,
		"redis: {url: hunter2}",
		"redis: {url:redis://:hunter2@a}",
		minimal + "admin:\n  token: *hunter2",
		minimal + "admin: {token: [hunter2]}",
		minimal + `jobs: {a: {http: {url: "${SECRET}"}}}`,
		minimal + `jobs: {a: {command: ["${SECRET}#{+}"]}}`,
	} {
		_, err := Parse("config.yaml", []byte(text))
		if err == nil {
			t.Errorf("accepted %s", text)
		}
		shown += fmt.Sprintln(err)
	}
	if strings.Contains(shown, "hunter2") {
		t.Errorf("the secret shows in %s", shown)
	}
}

func TestInspectNeedsOnlyTheVariablesOfTheURL(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.yaml")
	for url, ok := range map[string]bool{"embedded": true, "redis://${NOT_SET_HERE}": false} {
		text := "redis: {url: '" + url + "'}\nadmin: {listen: ':80'}\njobs: {a: {http: {url: '${NOT_SET_HERE}'}}}"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, inspected := Inspect(path)
		_, loaded := Load(path)
		equal(t, []bool{inspected == nil, loaded == nil}, []bool{ok, false})
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fullText(f))
	f.Add(minimal + "x-a: &a {command: [a, '#{b}']}\njobs: {a: {<<: [*a]}, b: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("f", []byte(text)); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}

func BenchmarkParseTenThousandJobs(b *testing.B) {
	text := []byte(minimal + "jobs:\n")
	for i := range 10_000 {
		text = fmt.Appendf(text, "  j%d:\n    schedule: '%d 2 * * *'\n    command: [./run, x]\n    lock: {key: k%[1]d}\n", i, i%60)
	}
	for b.Loop() {
		if _, err := Parse("config.yaml", text); err != nil {
			b.Fatal(err)
		}
	}
}
