package config

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

func (p *parser) checkAction(job *Job) {
	switch {
	case job.Command != nil && job.HTTP != nil:
		p.fail(job.HTTP, "a job has a command or a request, not both: make two jobs")
	case job.Command != nil:
		p.checkCommand(job.Command)
	default:
		p.checkHTTP(job.HTTP)
		for _, ptr := range []any{&job.Dir, &job.Env} {
			if p.isSet(ptr) {
				p.fail(ptr, "has no effect without a command: add one, or remove this")
			}
		}
		if job.HTTP == nil && job.Unique != nil {
			p.fail(job.Unique, "the programs that enqueue a job declared in Go decide what is a duplicate: set Unique in its definition")
		}
	}
}

var (
	// shellComment passes over escapes and quoted text, and captures comments.
	shellComment = regexp.MustCompile(`(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?:^|[\s;&|(])(#[^\n]*)`)
	shells       = []string{"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh", "su"}
	scriptFlag   = regexp.MustCompile(`^(-[A-Za-z]*c[A-Za-z]*|--command)$`)
	shellOption  = regexp.MustCompile(`^[-+][-A-Za-z]*$`)
)

func (p *parser) checkCommand(c *Command) {
	for _, match := range shellComment.FindAllStringSubmatch(c.Script, -1) {
		if strings.HasPrefix(match[1], "#{") {
			p.fail(c, `sh would drop #{...} as a comment: templates are filled in only in a list, such as [./sync, "#{customer}"]`)
			return
		}
	}
	inShell, scriptNext := false, false
	for i := 1; i < len(c.Argv); i++ {
		previous := c.Argv[i-1].Outline()
		inShell = inShell || slices.Contains(shells, path.Base(previous))
		scriptNext = scriptNext || inShell && scriptFlag.MatchString(previous)
		if scriptNext && c.Argv[i].hasExpression() {
			p.fail(&c.Argv[i], `an argument would become shell text: pass it after the script, as in [sh, -c, 'echo "$1"', sh, "#{name}"]`)
			return
		}
		// Options may stand between -c and the script, and -o takes a word.
		optionWord := shellOption.MatchString(previous) && strings.HasSuffix(strings.ToLower(previous), "o")
		scriptNext = scriptNext && (shellOption.MatchString(c.Argv[i].Outline()) || optionWord)
	}
}

var (
	httpToken  = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	httpScheme = regexp.MustCompile(`(?i)^https?://[^/?]`)
)

func (p *parser) checkHTTP(h *HTTP) {
	if h == nil {
		return
	}
	switch h.Method = strings.ToUpper(h.Method); {
	case h.Method == "" && h.Body == nil:
		h.Method = http.MethodGet
	case h.Method == "":
		h.Method = http.MethodPost
	case !httpToken.MatchString(h.Method):
		p.fail(&h.Method, "%q is not a method: write one such as GET or POST", h.Method)
	}
	_, err := url.Parse(h.URL.Outline()) // its error would quote secrets
	if !p.inspecting && (!httpScheme.MatchString(h.URL.Outline()) || err != nil && !h.URL.hasExpression()) {
		p.fail(&h.URL, "not a valid URL: it must begin with http:// or https:// and a host")
	}
	headers := map[string]Text{}
	for name, value := range sorted(h.Headers) {
		canonical := http.CanonicalHeaderKey(name)
		if _, twice := headers[canonical]; twice || !httpToken.MatchString(name) {
			name, _, _ = strings.Cut(name, ":") // what follows may be secret
			p.fail(&h.Headers, "%q is repeated, or is not a header's name: write each once, as Name: value", name)
		}
		headers[canonical] = value
	}
	h.Headers = headers
}
