package admin

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Access is what a request may do.
type Access int

// The levels of access. Each includes those before it.
const (
	Denied Access = iota
	Read
	Write
)

func (h *Handler) access(r *http.Request) Access {
	access := Denied
	switch {
	case h.hasToken(r) || h.signedIn(r):
		access = Write
	case h.config.Authorize != nil:
		access = h.config.Authorize(r)
	case h.config.Token == "" && isLocal(r):
		access = Write
	}
	if h.config.ReadOnly {
		return min(access, Read)
	}
	return access
}

// isLocal reports whether a request was made on this machine, and not passed on by a proxy.
func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	proxied := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip"}, func(name string) bool { return r.Header.Get(name) != "" })
	return peer.Addr().IsLoopback() && !proxied
}

func hostname(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

func (c Config) authenticates() bool { return c.Token != "" || c.Authorize != nil }

// ownHost refuses a request for a name that is not this server's.
func (h *Handler) ownHost(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		_, notIP := netip.ParseAddr(host)
		listed := slices.ContainsFunc(h.config.Hosts, func(name string) bool { return hostname(name) == host })
		if isLoopback(host) || listed || notIP == nil && h.config.authenticates() {
			next(w, r)
			return
		}
		refuse(w, http.StatusForbidden, fmt.Sprintf("the host %.100q is not this server's: add it to admin.hosts, or to Hosts in admin.Config", host))
	}
}

var origins = http.NewCrossOriginProtection()

// sameOrigin also refuses what another site has a browser ask, reads included.
func (h *Handler) sameOrigin(next http.HandlerFunc) http.HandlerFunc {
	return h.ownHost(func(w http.ResponseWriter, r *http.Request) {
		if origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
			refuse(w, http.StatusForbidden, "cross-origin requests are refused")
			return
		}
		next(w, r)
	})
}

// protect guards data: a GET needs [Read], and anything else [Write].
func (h *Handler) protect(next http.HandlerFunc) http.HandlerFunc {
	return h.sameOrigin(func(w http.ResponseWriter, r *http.Request) {
		switch access := h.access(r); {
		case access <= Denied:
			h.deny(w)
		case access < Write && r.Method != http.MethodGet && r.Method != http.MethodHead:
			refuse(w, http.StatusForbidden, "access is read-only")
		default:
			next(w, r)
		}
	})
}

// page guards the dashboard's files, which hold no data. Other sites may link to
// them, and where there is a token anyone may load them, so as to sign in.
func (h *Handler) page(next http.HandlerFunc) http.HandlerFunc {
	return h.ownHost(func(w http.ResponseWriter, r *http.Request) {
		if h.config.Token == "" && h.access(r) <= Denied {
			h.deny(w)
			return
		}
		next(w, r)
	})
}

func (h *Handler) deny(w http.ResponseWriter) {
	switch {
	case h.config.Token != "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "the admin token is missing or wrong")
	case h.config.Authorize != nil:
		refuse(w, http.StatusForbidden, "access is denied")
	default:
		refuse(w, http.StatusForbidden, "other machines and proxies are refused until a token or an Authorize hook is set")
	}
}
