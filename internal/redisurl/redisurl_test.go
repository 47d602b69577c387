package redisurl_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/redisurl"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, rawURL string) redis.UniversalClient {
	t.Helper()
	client, err := redisurl.Open(rawURL)
	testenv.Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func write(t *testing.T, rawURL string) error {
	t.Helper()
	return open(t, rawURL).Set(t.Context(), "k", "v", 0).Err()
}

func TestSingleServerByTCPAndSocket(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w?rd#,&"
	dir, err := os.MkdirTemp("", "") // short, as a socket's path must be
	testenv.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis@1.sock")
	server := testenv.NewRedis(t, "--requirepass", password, "--unixsocket", socket)
	user := url.UserPassword("", password).String()

	testenv.Check(t, write(t, " REDIS://"+user+"@"+server.Addr+"/3\r\n"))
	for db, want := range map[string]string{"3": "v", "0": ""} {
		client := open(t, "unix://"+socket+"?db="+db)
		if client.Ping(t.Context()).Err() == nil {
			t.Error("no password was needed")
		}
		link := filepath.Join(dir, db)
		testenv.Check(t, os.Symlink(socket, link))
		if got := open(t, "unix://"+user+"@"+link+"?db="+db).Get(t.Context(), "k").Val(); got != want {
			t.Errorf("database %s holds %q, want %q", db, got, want)
		}
	}
}

func TestSentinelURLFollowsAFailover(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, 1, "--user", "shop", "on", ">secret", "~*", "&*", "+@all")
	client := open(t, s.URL()+"&username=shop&password=secret")
	if got, err := client.Do(t.Context(), "ACL", "WHOAMI").Text(); got != "shop" {
		t.Fatalf("logged in as %q: %v", got, err)
	}
	_, err := s.Failover()
	testenv.Check(t, err)
	s.Sentinels[0].Kill()
	testenv.Eventually(t, "a write reaches the new primary", func() bool { return client.Set(t.Context(), "k", "v", 0).Err() == nil })
}

func TestClusterURLReachesEveryPrimary(t *testing.T) {
	t.Parallel()
	c := testenv.SharedCluster(t)
	client := open(t, c.URL())
	for i := range 30 {
		testenv.Check(t, client.Set(t.Context(), fmt.Sprint(i), "v", 0).Err())
	}
	for _, server := range c.Servers {
		if n, err := server.Do("DBSIZE").Int(); n == 0 {
			t.Errorf("%s got no key: %v", server.Addr, err)
		}
	}
}

func TestTLSVerifiesBothSidesAndLogsIn(t *testing.T) {
	t.Parallel()
	s := testenv.NewSecureRedis(t)
	testenv.Check(t, write(t, s.URL()))

	untrusting, _, _ := strings.Cut(s.URL(), "?")
	if err := write(t, untrusting+"?max_retries=-1&dialer_retries=1"); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown certificate, got %v", err)
	}
	if err := write(t, strings.Replace(s.URL(), s.Password, "mistaken", 1)); err == nil || strings.Contains(err.Error(), "mistaken") {
		t.Errorf("with a wrong password, got %v", err)
	}

	testenv.Check(t, s.Admin.Do("CONFIG", "SET", "tls-auth-clients", "yes").Err())
	if write(t, s.URL()) == nil {
		t.Error("no client certificate was needed")
	}
	testenv.Check(t, write(t, s.URL()+"&"+url.Values{"tls_cert_file": {s.Certificate.File}, "tls_key_file": {s.Certificate.KeyFile}}.Encode()))
}

func TestEveryDeploymentGetsTLSAndDeadlines(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	const hosts = "127.0.0.1:1,[::1]:2" // never dialled
	query := "?tls_ca_file=" + url.QueryEscape(certificate.File)
	cluster := open(t, "rediss+cluster://"+hosts+query).(*redis.ClusterClient).Options()
	if !cluster.TLSConfig.RootCAs.Equal(certificate.Pool) || !cluster.ContextTimeoutEnabled || strings.Join(cluster.Addrs, ",") != hosts {
		t.Errorf("cluster options: %+v", cluster)
	}
	sentinel := open(t, "rediss+sentinel://"+hosts+"/2"+query+"&master_name=main").(*redis.Client).Options()
	if !sentinel.TLSConfig.RootCAs.Equal(certificate.Pool) || !sentinel.ContextTimeoutEnabled || sentinel.DB != 2 {
		t.Errorf("sentinel options: %+v", sentinel)
	}
}

func TestDeadlineEndsACallToASilentServer(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	client := open(t, proxy.URL()+"?read_timeout=1h")
	testenv.Check(t, client.Ping(t.Context()).Err())
	proxy.BlackHole()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- client.Ping(ctx).Err() }()
	if testenv.Receive(t, result) == nil {
		t.Fatal("the server answered")
	}
}

func TestBadURLNamesTheCauseAndNoPassword(t *testing.T) {
	t.Parallel()
	for rawURL, want := range map[string]string{
		"":                                      "must begin with",
		"u:SECRET@host:6379":                    "must begin with",
		"host:6379,password=SECRET":             "must begin with",
		"http://u:SECRET@host":                  "must begin with",
		"redis://:SECRET@":                      "host is missing",
		"redis://:SECRET@host:port":             "check the port",
		"redis://u:SECRET":                      "check the port",
		"redis://u:SECRET/SECRET@host":          "percent-encode",
		"redis://u:12/SECRET@host":              "percent-encode",
		"redis://u:12#SECRET@host":              "percent-encode",
		"redis://u:SECRET?SECRET@host":          "percent-encode",
		"redis://u:SECRET%zz@host":              "percent-encode",
		"unix://u:SECRET/SECRET@/redis.sock":    "percent-encode",
		"redis://SECRET@host/zero":              "database number",
		"redis://u:SECRET@host?colour=red":      "colour",
		"redis://u:SECRET@a:1,b:2":              "several hosts",
		"redis://host?tls_ca_file=ca.pem":       "rediss",
		"rediss://u:SECRET@h?tls_ca_file=none":  "tls_ca_file",
		"unix://redis.sock":                     "absolute",
		"redis+cluster://u:SECRET@a:1/2":        "database 0",
		"redis+cluster://a:1?read_only=true":    "primary",
		"redis+sentinel://a:1?password=SECRET":  "master_name",
		"redis+sentinel://a:1?password=SECRET%": "percent-encode",
		"redis+sentinel://a?password=x&SECRET":  "%26",
	} {
		_, err := redisurl.Open(rawURL)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q and no password", rawURL, err, want)
		}
	}
}

func TestRedactKeepsWhatIdentifiesTheServer(t *testing.T) {
	t.Parallel()
	for rawURL, want := range map[string]string{
		"embedded":                                "embedded",
		"redis://host:6379/1":                     "redis://host:6379/1",
		"redis://[::1]:6379":                      "redis://[::1]:6379",
		"rediss://u:a@b=@host":                    "rediss://u:xxxxx@host",
		"unix:///run/redis.sock":                  "unix:///run/redis.sock",
		"redis+sentinel://:a@h:1,i:2?password=b":  "redis+sentinel://:xxxxx@h:1,i:2",
		"redis+sentinel://h:1,i:2?password=a@b&x": "redis+sentinel://xxxxx",
	} {
		if got := redisurl.Redact(rawURL); got != want {
			t.Errorf("%s: got %s, want %s", rawURL, got, want)
		}
	}
}
