package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// This file is version 0 of Git's wire protocol, which every host speaks. go-git's
// sessions do not fit: they choose capabilities through a process-wide list, cannot
// negotiate multi_ack, and cannot take thin packs.

const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"
	flushPacket = "0000"
	agent       = "gitops-reverser"
)

var errNotGit = errors.New("the answer is not Git's protocol")

// serverError is a refusal that the server states inside the protocol.
type serverError struct {
	words string
}

func (e *serverError) Error() string { return e.words }

func packet(format string, args ...any) string {
	line := fmt.Sprintf(format, args...)
	return fmt.Sprintf("%04x%s", len(line)+4, line)
}

type packetReader struct {
	*bufio.Reader
	payload []byte
}

func readPackets(r io.Reader) *packetReader { return &packetReader{Reader: bufio.NewReader(r)} }

// next returns a payload that is valid until the next call, or nil for a flush.
func (r *packetReader) next() ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, noEOF(err)
	}
	size, err := strconv.ParseUint(string(head[:]), 16, 16)
	if err != nil || (size > 0 && size < 4) {
		return nil, errNotGit
	}
	if size == 0 {
		return nil, nil
	}
	r.payload = slices.Grow(r.payload[:0], int(size))[:size-4]
	if _, err := io.ReadFull(r, r.payload); err != nil {
		return nil, noEOF(err)
	}
	if words, ok := bytes.CutPrefix(r.payload, []byte("ERR ")); ok {
		return nil, &serverError{string(words)}
	}
	return r.payload, nil
}

// noEOF keeps a cut connection from passing for the end of the data.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// advertisement is the part of a server's list of refs that matters for one branch.
type advertisement struct {
	head         Head
	capabilities []string
}

// defaultRefs is where a new branch starts. HEAD is missing when it names a branch
// that was never pushed.
var defaultRefs = []string{"HEAD", "refs/heads/main", "refs/heads/master"}

// headOf works out a Head from the values of ref and defaultRefs.
func headOf(ref string, values map[string]string) Head {
	if id := values[ref]; id != "" {
		return Head{Commit: id, Exists: true}
	}
	var head Head
	for _, name := range defaultRefs {
		head.Commit = cmp.Or(head.Commit, values[name])
	}
	return head
}

var errSHA256 = accessError("the repository uses SHA-256 object names, which are not supported: use a SHA-1 repository")

func readAdvertisement(r *packetReader, ref string) (advertisement, error) {
	var a advertisement
	values := map[string]string{}
	for banner := false; ; {
		line, err := r.next()
		switch {
		case err != nil:
			return a, err
		case line == nil && !banner:
			a.head = headOf(ref, values)
			return a, nil
		}
		text, capabilities, first := strings.Cut(strings.TrimSuffix(string(line), "\n"), "\x00")
		if first {
			if a.capabilities = strings.Fields(capabilities); a.offers("object-format=sha256") {
				return a, errSHA256
			}
		}
		// Over HTTP the list follows a banner with a flush of its own.
		banner = strings.HasPrefix(text, "# service=")
		if id, name, _ := strings.Cut(text, " "); name == ref || slices.Contains(defaultRefs, name) {
			if !plumbing.IsHash(id) {
				return a, errNotGit
			}
			values[name] = strings.ToLower(id)
		}
	}
}

func (a advertisement) offers(capability string) bool {
	return slices.Contains(a.capabilities, capability)
}

func (a advertisement) hasSideBand() bool { return a.offers("side-band-64k") || a.offers("side-band") }

// choose returns the first offered capability of each group of alternatives.
func (a advertisement) choose(groups ...string) string {
	var chosen []string
	for _, group := range groups {
		alternatives := strings.Split(group, "|")
		if i := slices.IndexFunc(alternatives, a.offers); i >= 0 {
			chosen = append(chosen, alternatives[i])
		}
	}
	if slices.ContainsFunc(a.capabilities, func(c string) bool { return strings.HasPrefix(c, "agent=") }) {
		chosen = append(chosen, "agent="+agent)
	}
	return strings.Join(chosen, " ")
}

// fetchRequest asks in one round for the head, less what the snapshots in have hold.
func (a advertisement) fetchRequest(have []oid, depth int) string {
	// Azure DevOps demands multi_ack. Without thin-pack, git sends a shallow client
	// the whole snapshot again.
	groups := []string{"multi_ack_detailed|multi_ack", "side-band-64k|side-band", "thin-pack", "ofs-delta", "shallow", "no-progress"}
	commitsOnly := depth > 1 && a.offers("filter") && slices.Contains(have, a.head.id())
	if commitsOnly {
		groups = append(groups, "filter")
	}
	request := packet("want %s %s\n", a.head.Commit, a.choose(groups...))
	if a.offers("shallow") {
		for _, id := range have {
			request += packet("shallow %s\n", id)
		}
		request += packet("deepen %d\n", depth)
	}
	if commitsOnly {
		request += packet("filter blob:none\n")
	}
	request += flushPacket
	for _, id := range have {
		request += packet("have %s\n", id)
	}
	return request + packet("done\n")
}

// skipNegotiation reads up to the pack. The request ended with "done", so the
// shallow lines and acknowledgements before it change nothing.
func skipNegotiation(r *packetReader) error {
	for {
		start, err := r.Peek(5)
		if err != nil {
			return noEOF(err)
		}
		if string(start[:4]) == "PACK" || (string(start[:4]) != flushPacket && start[4] <= bandError) {
			return nil
		}
		if _, err := r.next(); err != nil {
			return err
		}
	}
}

const (
	bandData    = 1
	bandMessage = 2
	bandError   = 3
)

// sideBand reads the data band and collects the messages beside it.
type sideBand struct {
	packets  *packetReader
	messages *transcript
	maxWait  time.Duration // for data, while only messages and keep-alives come
	unread   []byte
	ended    bool
}

func (s *sideBand) Read(p []byte) (int, error) {
	for since := time.Now(); len(s.unread) == 0; {
		if s.ended {
			return 0, io.EOF
		}
		if time.Since(since) > s.maxWait {
			return 0, fmt.Errorf("the server has been busy for %s without an answer", s.maxWait)
		}
		payload, err := s.packets.next()
		switch {
		case err != nil:
			return 0, err
		case payload == nil:
			s.ended = true
		case len(payload) == 0:
		case payload[0] == bandData:
			s.unread = payload[1:]
		case payload[0] == bandMessage:
			_, _ = s.messages.Write(payload[1:])
		case payload[0] == bandError:
			return 0, &serverError{string(payload[1:])}
		default:
			return 0, errNotGit
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// report is the server's verdict on a push.
type report struct {
	accepted bool
	unpack   string // why the pack was refused, if it was
	reason   string // why the ref was not updated
	messages transcript
}

func (r *report) read(packets *packetReader, ref string) error {
	for {
		line, err := packets.next()
		if err != nil {
			return err
		}
		if line == nil {
			break
		}
		text := strings.TrimSuffix(string(line), "\n")
		if status, ok := strings.CutPrefix(text, "unpack "); ok && status != "ok" {
			r.unpack = status
		} else if reason, ok := strings.CutPrefix(text, "ng "+ref+" "); ok {
			r.reason = reason
		} else if text == "ok "+ref {
			r.accepted = true
		}
	}
	if !r.accepted && r.unpack == "" && r.reason == "" {
		return errors.New("the server did not say what became of the push")
	}
	return nil
}

// failure sorts a refusal. words is all that the server said, made safe to show.
func (r *report) failure(words string) error {
	// A hook may say anything, so the messages count only where git itself refused.
	refUpdate := containsAny(r.reason, "failed to update ref", "failed to lock", "cannot lock", "lock failure", "failed to write",
		"refname conflict", "reference already exists", "incorrect old value", "stale info", "reference does not exist")
	said := r.reason + " " + r.unpack + " " + r.messages.String()
	switch {
	case refUpdate && containsAny(said, "exists; cannot create", "refname conflict"):
		return nameCollision(aside(words))
	case (refUpdate || r.unpack != "") && containsAny(said, "no space left", "quota exceeded", "read-only file system", "permission",
		"unable to create temporary", "early eof", "unable to migrate"):
		return fmt.Errorf("the server could not store the push: %s", words)
	case refUpdate && !containsAny(said, "aborted by hook"):
		return fmt.Errorf("%w: %s", ErrMoved, words)
	case containsAny(r.reason, "branch is currently checked out"):
		return errCheckedOut
	default:
		return &RejectedError{Words: words}
	}
}

var errCheckedOut = accessError("the branch is checked out in the remote repository, whose files would no longer match it: " +
	"push to a bare repository (git clone --bare), or to another branch")

func nameCollision(detail string) error {
	return accessError("the branch name collides with another branch%s: choose a name that is not a folder of another, nor inside one", detail)
}
