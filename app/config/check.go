package config

import (
	"cmp"
	"iter"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// overrides are the environment variables that take precedence over fields.
var overrides = map[string]string{
	"redis.url":   "LOCKSTEP_REDIS_URL",
	"admin.token": "LOCKSTEP_ADMIN_TOKEN",
	"node":        "LOCKSTEP_NODE",
}

func override(field string) string { return strings.TrimSpace(os.Getenv(overrides[field])) }

func (p *parser) checkFile(f *File) {
	f.Namespace = cmp.Or(f.Namespace, "lockstep")
	f.Node = cmp.Or(override("node"), f.Node)
	f.DataDir = p.absolute(cmp.Or(f.DataDir, ".lockstep"))
	f.Log = Log{cmp.Or(f.Log.Level, "info"), cmp.Or(f.Log.Format, "auto")}
	p.checkName(&f.Namespace, f.Namespace)
	if f.Node != "" {
		p.checkName(&f.Node, f.Node)
	}
	if strings.EqualFold(f.Node, AllNodes) {
		p.fail(&f.Node, `no node can be called "all", which stands for every node`)
	}
	p.checkRedis(&f.Redis)
	p.checkAdmin(&f.Admin)
	for name, queue := range sorted(f.Queues) {
		p.checkName(queue, name)
	}
	p.checkJobs(f)
	for name, w := range sorted(f.Workflows) {
		w.Name, w.Position = name, Position{p.name, p.places[w].line}
		p.checkName(w, name)
		if f.Jobs[name] != nil {
			p.fail(w, "a job has this name too: rename one of them")
		}
		p.checkWorkflow(f, w)
	}
}

var redisSchemes = []string{"redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"}

func (p *parser) checkRedis(r *Redis) {
	url, source := strings.TrimSpace(r.URL.Reveal()), "the URL"
	if value := override("redis.url"); value != "" {
		url, source = value, overrides["redis.url"]
	}
	at := place{cmp.Or(p.places[&r.URL].line, p.places[r].line), "redis.url"}
	switch scheme, _, found := strings.Cut(url, "://"); {
	case url == "":
		p.failAt(at, "no URL: set it or LOCKSTEP_REDIS_URL to redis://host:6379, or to embedded for a single machine")
	case strings.EqualFold(url, Embedded):
		url = Embedded
	case !found || !slices.Contains(redisSchemes, strings.ToLower(scheme)):
		p.failAt(at, "%s must be embedded or begin with one of %s://", source, strings.Join(redisSchemes, "://, "))
	}
	r.URL = newSecret(url)
}

func (p *parser) checkAdmin(a *Admin) {
	a.Token = newSecret(cmp.Or(override("admin.token"), strings.TrimSpace(a.Token.Reveal())))
	for _, host := range a.Hosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			p.fail(&a.Hosts, "%q is not a host's name: write one such as jobs.example.com", host)
		}
	}
	a.ByDefault = a.Listen == ""
	if a.Listen = cmp.Or(a.Listen, "127.0.0.1:8080"); strings.EqualFold(a.Listen, "off") {
		a.Listen = ""
		return
	}
	host, port, err := net.SplitHostPort(a.Listen)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		p.fail(&a.Listen, "%q is not an address: write host:port, such as 127.0.0.1:8080, or off", a.Listen)
		return
	}
	ip, _ := netip.ParseAddr(host)
	if !ip.IsLoopback() && !strings.EqualFold(host, "localhost") && a.Token.Reveal() == "" && !p.inspecting {
		p.fail(&a.Listen, "other machines can reach %q: set admin.token or LOCKSTEP_ADMIN_TOKEN, or listen on 127.0.0.1", a.Listen)
	}
}

// checkName keeps names usable in Redis keys, URLs and command lines.
func (p *parser) checkName(ptr any, name string) {
	const maxBytes = 128
	odd := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) && !strings.ContainsRune("._-", r)
	}
	if name == "" || len(name) > maxBytes || strings.ContainsFunc(name, odd) {
		p.fail(ptr, "%q cannot be a name: use letters, digits, dots, dashes and underscores, up to %d bytes", name, maxBytes)
	}
}

func (p *parser) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.dir, path)
}

func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if !yield(name, m[name]) {
				return
			}
		}
	}
}
