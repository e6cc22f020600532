package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/lepusmq/lepus/tuning"
)

const (
	answerBytes         = 16 << 10
	serviceConnections  = 64
	mostCachedQuestions = 1 << 16
)

// A service is the HTTP back end, which speaks as RabbitMQ's plugin does.
type service struct {
	settings tuning.Settings
	client   *http.Client
}

func newService(settings tuning.Settings) *service {
	return &service{settings, &http.Client{
		Timeout:   settings.AuthHTTP.Timeout,
		Transport: &http.Transport{MaxConnsPerHost: serviceConnections, MaxIdleConnsPerHost: serviceConnections, IdleConnTimeout: time.Minute},
		// A password goes only where the settings say.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// ask returns the words after "allow", or errUnknown for "deny".
func (s *service) ask(ctx context.Context, address string, form url.Values) ([]string, error) {
	if address == "" {
		return nil, errors.New("the HTTP back end has no URL for this question")
	}
	method, body := http.MethodPost, io.Reader(strings.NewReader(form.Encode()))
	if strings.EqualFold(s.settings.AuthHTTP.Method, http.MethodGet) {
		method, body = http.MethodGet, nil
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	var response *http.Response
	if err == nil {
		if body == nil {
			request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+form.Encode(), "&")
		} else {
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		response, err = s.client.Do(request)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// The URL may hold a password, and so may what is quoted of an answer that repeats it.
		if err = failure.Err; strings.Contains(err.Error(), "password=") {
			err = errors.New("the answer is not well formed")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the HTTP back end: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(response.Body, answerBytes))
	switch words := strings.Fields(strings.ToLower(string(text))); {
	case err != nil:
		return nil, fmt.Errorf("the HTTP back end: %w", err)
	case response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated:
		return nil, fmt.Errorf("the HTTP back end answered with status %d", response.StatusCode)
	case len(words) > 0 && words[0] == "allow":
		return words[1:], nil
	case len(words) > 0 && words[0] == "deny":
		return nil, errUnknown
	}
	return nil, errors.New("the HTTP back end answered neither allow nor deny")
}

func (s *service) logIn(ctx context.Context, attempt Attempt) ([]string, error) {
	form := url.Values{"username": {attempt.User}}
	if !attempt.Certified {
		form.Set("password", string(attempt.Password))
	}
	if attempt.ClientID != "" {
		form["client_id"], form["vhost"] = []string{attempt.ClientID}, []string{attempt.VHost}
	}
	return s.ask(ctx, s.settings.AuthHTTP.UserPath, form)
}

func (s *service) allows(ctx context.Context, p *Principal, q Question) (bool, error) {
	paths := &s.settings.AuthHTTP
	address, form := paths.ResourcePath, url.Values{"username": {p.Name}, "vhost": {q.vhost}, "tags": {strings.Join(p.tags, " ")}}
	if q.kind == vhostKind {
		if address, form["ip"] = paths.VHostPath, []string{""}; p.peer.IsValid() {
			form.Set("ip", p.peer.Unmap().String())
		}
	} else {
		form["resource"], form["name"], form["permission"] = []string{q.kind}, []string{q.name}, []string{q.right.String()}
	}
	if q.kind == topicKind {
		address = paths.TopicPath
		form["routing_key"], form["variable_map.username"], form["variable_map.vhost"] = []string{q.key}, []string{p.Name}, []string{q.vhost}
	}
	if p.clientID != "" && q.kind == topicKind {
		form.Set("variable_map.client_id", p.clientID)
	} else if p.clientID != "" {
		form.Set("client_id", p.clientID)
	}
	_, err := s.ask(ctx, address, form)
	if errors.Is(err, errUnknown) {
		return false, nil
	}
	return err == nil, err
}

// A cache keeps a back end's answers for a time. It knows a password only by a keyed hash.
type cache struct {
	behind   backend
	ttl      time.Duration
	refusals bool
	secret   string

	mu      sync.Mutex
	answers map[[sha256.Size]byte]answer
}

type answer struct {
	allowed bool
	tags    []string
	until   time.Time
}

func newCache(behind backend, settings tuning.Settings) *cache {
	return &cache{behind: behind, ttl: settings.AuthCache.TTL, refusals: settings.AuthCache.Refusals, secret: rand.Text(), answers: map[[sha256.Size]byte]answer{}}
}

func (c *cache) recall(question string, ask func() (answer, error)) (answer, error) {
	key := sha256.Sum256([]byte(c.secret + question))
	c.mu.Lock()
	a, known := c.answers[key]
	c.mu.Unlock()
	if known && time.Now().Before(a.until) {
		return a, nil
	}
	a, err := ask()
	if err == nil && (a.allowed || c.refusals) {
		a.until = time.Now().Add(c.ttl)
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.answers) >= mostCachedQuestions {
			clear(c.answers)
		}
		c.answers[key] = a
	}
	return a, err
}

func (c *cache) logIn(ctx context.Context, attempt Attempt) ([]string, error) {
	a, err := c.recall(fmt.Sprintf("login %q %q %t %q %q", attempt.User, attempt.Password, attempt.Certified, attempt.ClientID, attempt.VHost), func() (answer, error) {
		tags, err := c.behind.logIn(ctx, attempt)
		if errors.Is(err, errUnknown) {
			return answer{}, nil
		}
		return answer{allowed: true, tags: tags}, err
	})
	if err == nil && !a.allowed {
		err = errUnknown
	}
	return a.tags, err
}

func (c *cache) allows(ctx context.Context, p *Principal, q Question) (bool, error) {
	a, err := c.recall(fmt.Sprintf("%q %q %s %q %#v", p.Name, p.tags, p.peer, p.clientID, q), func() (answer, error) {
		allowed, err := c.behind.allows(ctx, p, q)
		return answer{allowed: allowed}, err
	})
	return a.allowed, err
}
