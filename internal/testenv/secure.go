package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// SecureRedis is a server that is reached over TLS as an ACL user.
type SecureRedis struct {
	Addr           string // the TLS port
	User, Password string
	Certificate    Certificate
	Admin          *Redis // the same server on a plain port, as the default user
}

// NewSecureRedis starts a [SecureRedis] for this test. The rules are those of
// ACL SETUSER; with none, the user may do everything. Clients need no certificate.
func NewSecureRedis(t testing.TB, rules ...string) *SecureRedis {
	t.Helper()
	if len(rules) == 0 {
		rules = []string{"~*", "&*", "+@all"}
	}
	port, err := ReservePort()
	Check(t, err)
	t.Cleanup(port.Release)
	s := &SecureRedis{Addr: port.Addr(), User: "lockstep", Password: rand.Text(), Certificate: NewCertificate(t)}
	s.Admin = NewRedis(t, slices.Concat([]string{
		"--tls-port", strconv.Itoa(port.Number), "--tls-auth-clients", "no",
		"--tls-cert-file", s.Certificate.File, "--tls-key-file", s.Certificate.KeyFile, "--tls-ca-cert-file", s.Certificate.File,
		"--user", s.User, "on", ">" + s.Password,
	}, rules)...)
	return s
}

// URL returns a rediss:// URL with the user, the password and the certificate to trust.
func (s *SecureRedis) URL() string {
	return "rediss://" + s.User + ":" + s.Password + "@" + s.Addr + "?tls_ca_file=" + url.QueryEscape(s.Certificate.File)
}

// Client returns a new client of the ACL user, which is closed when the test ends.
func (s *SecureRedis) Client(t testing.TB) *redis.Client {
	options := clientOptions(s.Addr)
	options.Username, options.Password = s.User, s.Password
	options.TLSConfig = &tls.Config{RootCAs: s.Certificate.Pool}
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	return client
}

// Certificate is a self-signed certificate for 127.0.0.1, good for servers and clients.
type Certificate struct {
	File, KeyFile string         // PEM
	Pool          *x509.CertPool // trusts only this certificate
}

// NewCertificate makes a [Certificate] whose files last as long as the test.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Lockstep test"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Check(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})

	dir := t.TempDir()
	c := Certificate{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), x509.NewCertPool()}
	c.Pool.AppendCertsFromPEM(text)
	Check(t, os.WriteFile(c.File, text, 0o600))
	Check(t, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}
