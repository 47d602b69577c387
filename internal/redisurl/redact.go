package redisurl

import (
	"regexp"
	"strings"
)

const mask = "xxxxx"

var (
	schemePrefix = regexp.MustCompile(`^[A-Za-z+]+://`)
	hostsAndPath = regexp.MustCompile(`^((\[[^]]*]|[\pL\pN._-]*)(:\d+)?,?)*(/[^=]*)?$`)
)

// Redact returns a URL that is safe to show: its password is masked and its
// options, which may hold another, are left out. The URL need not be valid.
func Redact(rawURL string) string {
	rawURL = strings.TrimSpace(rawURL)
	scheme := schemePrefix.FindString(rawURL)
	rest, options, _ := strings.Cut(rawURL[len(scheme):], "?")
	at := strings.LastIndex(rest, "@")
	if strings.Contains(options, "@") || !hostsAndPath.MatchString(rest[at+1:]) {
		return scheme + mask // no telling where a password begins or ends
	}
	if at < 0 {
		return scheme + rest
	}
	if user, _, found := strings.Cut(rest[:at], ":"); found {
		return scheme + user + ":" + mask + rest[at:]
	}
	return scheme + mask + rest[at:] // a lone name is often meant as the password
}
