// Package redisurl opens a go-redis client from a URL of any supported deployment.
package redisurl

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Open returns a client for one of these URLs, without connecting:
//
//	redis://user:password@host:6379/0
//	unix://user:password@/run/redis.sock?db=0
//	redis+cluster://user:password@host1:6379,host2:6379
//	redis+sentinel://host1:26379,host2:26379/0?master_name=main&username=user&password=password
//
// In a Sentinel URL, a user and password before the hosts are the sentinels' own.
// The schemes rediss, rediss+cluster and rediss+sentinel use TLS, and take
// tls_ca_file, tls_cert_file and tls_key_file. Other options are go-redis's,
// except those that read from replicas. The client obeys context deadlines.
// No error contains a password.
func Open(rawURL string) (redis.UniversalClient, error) {
	client, err := open(strings.TrimSpace(rawURL))
	if err != nil {
		return nil, fmt.Errorf("redis URL %q: %w", Redact(rawURL), err)
	}
	return client, nil
}

func open(rawURL string) (redis.UniversalClient, error) {
	u, deployment, query, err := parse(rawURL)
	if err != nil {
		return nil, err
	}
	for _, option := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		if query.Has(option) {
			return nil, fmt.Errorf("%s is not supported: locks must be read from the primary", option)
		}
	}
	secure, err := takeTLSOptions(query, u.Scheme == "rediss")
	if err != nil {
		return nil, err
	}
	u.RawQuery = query.Encode()
	noMaintenance := &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	switch deployment {
	case "sentinel":
		options, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, withoutSecrets(err, query)
		}
		if options.MasterName == "" {
			return nil, errors.New("master_name is missing, as in redis+sentinel://host:26379?master_name=main")
		}
		secure(options.TLSConfig)
		options.ContextTimeoutEnabled = true
		return redis.NewFailoverClient(options), nil
	case "cluster":
		if path := strings.Trim(u.Path, "/"); path != "" && path != "0" {
			return nil, errors.New("a cluster has only database 0")
		}
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, withoutSecrets(err, query)
		}
		secure(options.TLSConfig)
		options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, noMaintenance
		return redis.NewClusterClient(options), nil
	default:
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, withoutSecrets(err, query)
		}
		secure(options.TLSConfig)
		options.ContextTimeoutEnabled, options.MaintNotificationsConfig = true, noMaintenance
		return redis.NewClient(options), nil
	}
}

// errSyntax stands in for the errors of net/url, which quote their input.
var errSyntax = errors.New("malformed: check the port, and percent-encode any of @ / ? # % & ; and space in a password")

// parse rewrites a URL as go-redis wants it: a plain scheme, one host, and the
// other hosts as addr options.
func parse(rawURL string) (u *url.URL, deployment string, query url.Values, err error) {
	scheme, rest, _ := strings.Cut(rawURL, "://")
	switch scheme = strings.ToLower(scheme); scheme {
	case "redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster":
		scheme, deployment, _ = strings.Cut(scheme, "+")
	default:
		return nil, "", nil, errors.New("must begin with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://")
	}

	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndex(rest[:end], "@") + 1
	user, hosts, tail := rest[:start], strings.Split(rest[start:end], ","), rest[end:]
	// Otherwise the start of a password with a / in it would be taken for the host.
	if strings.Contains(rest, "#") || end > 0 && strings.Contains(tail, "@") {
		return nil, "", nil, errSyntax
	}
	if u, err = url.Parse(scheme + "://" + user + hosts[0] + tail); err != nil {
		return nil, "", nil, errSyntax
	}
	if query, err = url.ParseQuery(u.RawQuery); err != nil {
		return nil, "", nil, errSyntax
	}
	switch {
	case scheme == "unix" && u.Host != "":
		return nil, "", nil, errors.New("a socket's path must be absolute, as in unix:///run/redis.sock")
	case scheme != "unix" && u.Hostname() == "":
		return nil, "", nil, errors.New("the host is missing")
	case len(hosts) > 1 && deployment == "":
		return nil, "", nil, errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	for _, host := range hosts[1:] {
		query.Add("addr", host)
	}
	return u, deployment, query, nil
}

// withoutSecrets keeps go-redis from naming an unknown option that may be the
// rest of a password with an & in it.
func withoutSecrets(err error, query url.Values) error {
	if query.Has("password") && strings.Contains(err.Error(), "unexpected option") {
		return errors.New("unknown option (only a Sentinel URL takes password=, and an & in it is written %26)")
	}
	return err
}
