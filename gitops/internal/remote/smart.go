package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"github.com/reverser/reverser/gitops/internal/credentials"
	"github.com/reverser/reverser/gitops/internal/remote/endpoint"
	"github.com/reverser/reverser/internal/backoff"
)

// transport carries Git's protocol, over HTTP or SSH.
type transport interface {
	// open starts a service. The conversation ends when ctx does, at the latest.
	open(ctx context.Context, service string, dog *watchdog) (conversation, error)
	// close drops the kept connections. The transport stays usable.
	close()
}

// conversation is one run of a service: its refs, then at most one request.
type conversation interface {
	refs() io.Reader
	request(ctx context.Context, body []byte) (io.Reader, error)
	requested() bool
	// finish ends the conversation, and returns err with what the transport knows of its cause.
	finish(err error) error
}

// refusal is a server's no to a service, before any refs were listed.
type refusal struct {
	cause refusalCause
	words string
}

type refusalCause int

const (
	forbidden refusalCause = iota
	unauthenticated
	notFound
)

func (r *refusal) Error() string { return r.words }

// smartServer is a repository that speaks Git's protocol.
type smartServer struct {
	endpoint  endpoint.Endpoint
	creds     *credentials.Credentials
	ref       string
	stall     time.Duration
	transport transport
	waiting   func() (done func())
	// stalls counts the requests in a row that went silent. Each doubles the timeout, so
	// that a server behind a proxy that holds back keep-alives gets through in the end.
	stalls int
	// whole has a deep fetch bring the files of older commits too.
	whole bool
	// refusesLimit says that the host offers filters, but not the one that leaves out large files.
	refusesLimit bool
}

func (s *smartServer) at(ref string) server {
	other := *s
	other.ref, other.whole = ref, true
	return &other
}

const maxStalls = 3

// exchange is a conversation whose refs have been read.
type exchange struct {
	advertisement
	conversation
	dog *watchdog
}

func (s *smartServer) close() { s.transport.close() }

func (s *smartServer) words(text string) string { return oneLine(s.creds.Scrub(text)) }

// run opens a service, reads its refs and hands over to talk.
func (s *smartServer) run(ctx context.Context, service string, talk func(context.Context, exchange) error) error {
	watched, dog := watch(ctx, s.stall<<s.stalls)
	defer dog.stop()
	// Only talk touches the objects.
	resume := sync.OnceFunc(s.waiting())
	defer func() { resume() }()
	c, err := s.transport.open(watched, service, dog)
	if err == nil {
		var a advertisement
		var stated *pktline.ErrorLine
		if a, err = readAdvertisement(readPackets(c.refs()), s.ref); err == nil {
			resume()
			err = talk(watched, exchange{a, c, dog})
			if resume = sync.OnceFunc(s.waiting()); err == nil && c.requested() {
				s.stalls = 0
			} else if errors.Is(context.Cause(watched), errStalled) {
				s.stalls = min(s.stalls+1, maxStalls)
			}
		} else if errors.As(err, &stated) {
			err = &refusal{words: stated.Text}
		}
		err = c.finish(err)
	}
	if resume(); err == nil {
		return nil
	}
	var (
		refused  *refusal
		denied   *credentials.DeniedError
		access   *AccessError
		rejected *RejectedError
	)
	switch {
	case errors.As(err, &refused):
		return s.explain(ctx, service, refused)
	case errors.As(err, &denied):
		return &AccessError{Message: denied.Message, login: denied.Login}
	case errors.Is(err, ErrMoved), errors.As(err, &access), errors.As(err, &rejected):
		return err
	}
	s.transport.close()
	// A call that was cut short reports the cut, and not what became of the connection.
	var unreachable *dialError
	if ctx.Err() != nil || !errors.As(err, &unreachable) {
		err = cmp.Or(context.Cause(watched), err)
	}
	return &failure{message: s.endpoint.String() + ": " + s.words(err.Error()), cause: err}
}

// failure is a transient error, with a message that is safe to show.
type failure struct {
	message string
	cause   error
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.cause }

// explain turns a refusal into advice. Hosts word a lack of write access in many
// ways, so it is told by the fact that reading works.
func (s *smartServer) explain(ctx context.Context, service string, r *refusal) error {
	said := aside(s.words(r.words))
	if service == receivePack {
		if _, err := s.head(ctx, false); err != nil {
			return err
		}
		if s.creds.Anonymous() {
			return accessError("%s is read-only without a credential%s: give a Secret with username and password", s.endpoint, said)
		}
		return s.readOnly(said)
	}
	switch {
	case r.cause == notFound && s.creds.Anonymous():
		return accessError("there is no repository at %s%s: check the URL and create the repository; a private one needs a Secret", s.endpoint, said)
	case s.creds.Anonymous():
		return accessError("%s demands a credential%s: give a Secret with username and password", s.endpoint, said)
	case r.cause == unauthenticated:
		return &AccessError{login: true, Message: fmt.Sprintf("%s refused %s%s: put a valid credential in the Secret. "+
			"A changed Secret is tried at once, and this one ever more rarely", s.endpoint, s.creds, said)}
	default:
		return accessError("there is no repository at %s that %s may read%s: check the URL, create the repository, or grant access",
			s.endpoint, s.creds, said)
	}
}

func (s *smartServer) readOnly(said string) error {
	return accessError("%s is read-only for %s%s: give it write access to the repository, or use a credential that has it", s.creds, s.endpoint, said)
}

func (s *smartServer) head(ctx context.Context, write bool) (head Head, err error) {
	service := uploadPack
	if write {
		service = receivePack
	}
	err = s.run(ctx, service, func(_ context.Context, x exchange) error {
		head = x.head
		return nil
	})
	return head, err
}

// fetch can tell only by trying whether the host has the filter for large files, since a host does not list its filters.
func (s *smartServer) fetch(ctx context.Context, into *objects, depth int) (Head, error) {
	head, filtered, err := s.download(ctx, into, depth, !into.wantLarge && !s.refusesLimit)
	if _, paused := errors.AsType[*backoff.LimitError](err); filtered && !paused && !errors.Is(err, errStalled) && ctx.Err() == nil {
		head, _, err = s.download(ctx, into, depth, false)
		s.refusesLimit = err == nil
	}
	return head, err
}

// download says whether it has asked for a filter and got no pack.
func (s *smartServer) download(ctx context.Context, into *objects, depth int, small bool) (head Head, filtered bool, err error) {
	err = s.run(ctx, uploadPack, func(ctx context.Context, x exchange) error {
		head = x.head
		if head.Commit == "" || (into.current(head) && depth == 1) {
			return nil
		}
		body, err := x.fetchRequest(into.cache.tips, depth, s.whole, small)
		if err != nil {
			return err
		}
		filtered = small && x.offers("filter")
		answer, err := x.request(ctx, body)
		if err != nil {
			return err
		}
		packets := readPackets(answer)
		if err := skipNegotiation(packets); err != nil {
			return err
		}
		filtered = false
		var pack io.Reader = packets
		if x.hasSideBand() {
			pack = packets.sideBand(&transcript{}, patience*s.stall)
		}
		return into.cache.update(head.id(), func(b *batch) error {
			return into.ingest(b, x.dog.untilEOF(pack))
		})
	})
	return head, filtered, err
}

func (s *smartServer) push(ctx context.Context, from *objects, u update) error {
	var verdict *report
	err := s.run(ctx, receivePack, func(ctx context.Context, x exchange) error {
		done, err := u.check(x.head)
		if !done && err == nil {
			verdict, err = s.send(ctx, x, from, u)
		}
		return err
	})
	if err != nil || verdict == nil || verdict.accepted {
		return err
	}
	// Hosts word a lost race in many ways too, so look where the branch is now.
	if now, err := s.head(ctx, false); err == nil {
		if done, _ := u.check(now); done {
			return nil
		}
		if now != u.base {
			return ErrMoved
		}
	}
	words := s.words(cmp.Or(verdict.unpack, verdict.reason))
	if said := s.words(verdict.messages.String()); said != "" {
		words = said + " (" + words + ")"
	}
	// Gitea and its forks let readers start a push, and refuse them only in a hook.
	if containsAny(words, "permission denied for writing") {
		return s.readOnly(aside(words))
	}
	return verdict.failure(words)
}

func (s *smartServer) send(ctx context.Context, x exchange, from *objects, u update) (*report, error) {
	if !x.offers("report-status") {
		return nil, accessError("%s does not report whether a push succeeded: use a server that offers report-status", s.endpoint)
	}
	entries, err := from.packEntries(u.drafts, !x.offers("no-thin"))
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	command := fmt.Sprintf("%s %s %s\x00%s", u.expected(), u.tip, s.ref, x.choose("report-status", "side-band-64k", "quiet"))
	if err := pktline.NewEncoder(&body).EncodeString(command, pktline.FlushString); err != nil {
		return nil, err
	}
	body.Grow(packSize(entries))
	if _, err := writePack(&body, entries); err != nil {
		return nil, err
	}
	defer s.waiting()()
	answer, err := x.request(ctx, body.Bytes())
	if err != nil {
		return nil, err
	}
	verdict := &report{}
	packets := readPackets(answer)
	if x.offers("side-band-64k") {
		packets = readPackets(packets.sideBand(&verdict.messages, patience*s.stall))
	}
	if err := verdict.read(packets, s.ref); err != nil {
		return nil, fmt.Errorf("read the answer to the push%s: %w", aside(verdict.messages.String()), err)
	}
	// Messages may follow the verdict, and a connection is kept only once it is read to the end.
	_, _ = io.Copy(io.Discard, io.LimitReader(packets, maxHeard))
	return verdict, nil
}
