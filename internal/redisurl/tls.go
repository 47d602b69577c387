package redisurl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
)

// takeTLSOptions removes the TLS file options, which go-redis does not know,
// from query. It returns a function that adds their contents to a configuration.
func takeTLSOptions(query url.Values, usesTLS bool) (func(*tls.Config), error) {
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	caFile, certFile, keyFile := take("tls_ca_file"), take("tls_cert_file"), take("tls_key_file")
	if !usesTLS {
		if caFile+certFile+keyFile != "" {
			return nil, errors.New("the tls_ options need a scheme that begins with rediss")
		}
		return func(*tls.Config) {}, nil
	}

	var roots *x509.CertPool // nil trusts the system's
	if caFile != "" {
		text, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("tls_ca_file: %w", err)
		}
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("tls_ca_file: no PEM certificate in %s", caFile)
		}
	}
	var certificates []tls.Certificate
	if certFile != "" || keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("tls_cert_file and tls_key_file: %w", err)
		}
		certificates = append(certificates, certificate)
	}
	return func(config *tls.Config) { config.RootCAs, config.Certificates = roots, certificates }, nil
}
