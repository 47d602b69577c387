package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A session is a cookie with its end and a signature. So the browser never keeps
// the token, every node with that token accepts it, and a new token ends them all.
const sessionLife = 12 * time.Hour

func sign(token, text string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (h *Handler) hasToken(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want, got := sha256.Sum256([]byte(h.config.Token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	return h.config.Token != "" && strings.EqualFold(scheme, "Bearer") && hmac.Equal(want[:], got[:])
}

// cookieName differs by token, since servers on one host share their cookies.
func (h *Handler) cookieName() string { return "lockstep_" + sign(h.config.Token, "name")[:4] }

func (h *Handler) signedIn(r *http.Request) bool {
	if h.config.Token == "" {
		return false
	}
	for _, cookie := range r.CookiesNamed(h.cookieName()) {
		end, signature, _ := strings.Cut(cookie.Value, ".")
		seconds, _ := strconv.ParseInt(end, 10, 64)
		if hmac.Equal([]byte(signature), []byte(sign(h.config.Token, end))) && time.Now().Unix() < seconds {
			return true
		}
	}
	return false
}

func (h *Handler) signIn(w http.ResponseWriter, r *http.Request) {
	if !h.hasToken(r) {
		h.deny(w)
		return
	}
	end := strconv.FormatInt(time.Now().Add(sessionLife).Unix(), 10)
	h.setCookie(w, r, end+"."+sign(h.config.Token, end), sessionLife)
}

func (h *Handler) signOut(w http.ResponseWriter, r *http.Request) {
	h.setCookie(w, r, "", -time.Second)
}

// setCookie names no path, so that the browser takes the prefix that the handler is mounted under.
func (h *Handler) setCookie(w http.ResponseWriter, r *http.Request, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: h.cookieName(), Value: value, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
	reply(w, http.StatusOK, done{})
}

func (h *Handler) describeSession(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, struct {
		Namespace string `json:"namespace"`
		ReadOnly  bool   `json:"read_only"`
		SignedIn  bool   `json:"signed_in"`
	}{h.client.Locker().Store().Namespace, h.access(r) < Write, h.signedIn(r)})
}
