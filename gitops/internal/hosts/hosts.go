// Package hosts opens and follows pull requests through the APIs of GitHub, GitLab and Gitea.
//
// A call fails in one of four ways. An [*AccessError] needs a person. A [*LimitError] says
// when to come back. [ErrNotFound] is about one request. Anything else may pass by itself,
// and the host may have acted although its answer was lost. The host's words in an error are
// on one line, short, and without the token.
package hosts

import (
	"context"
	"errors"

	"github.com/reverser/reverser/internal/backoff"
)

// Host is one repository's API. It is safe for concurrent use, and no call takes more than 30 s
// for each answer. After a rate limit or a rejected token it sends nothing for a time, and repeats
// that error instead. So keep a Host until its settings change.
type Host interface {
	// Find returns the open request from a branch of this repository into base. Without one, it
	// returns the one that ended last, or ErrNotFound. It takes several calls, so poll with Get.
	Find(ctx context.Context, branch, base string) (Request, error)
	// Get takes one call for an open request, which is conditional where the host allows that.
	Get(ctx context.Context, number int) (Request, error)
	// Open makes a request, or returns the one that is open already and leaves its text as it is.
	Open(ctx context.Context, branch, base string, text Text) (Request, error)
	// Arrange follows Open, and can be repeated until it succeeds. What the host will not do,
	// such as ask an unknown reviewer, is no error: skipped has a sentence for each.
	Arrange(ctx context.Context, number int, wishes Wishes) (skipped []string, err error)
	// Update replaces a request's title and description.
	Update(ctx context.Context, number int, text Text) error
	// Close closes a request and then comments on it, so it may be closed in spite of an error.
	Close(ctx context.Context, number int, comment string) error

	// Check fails unless the token can open and close requests. It changes nothing.
	Check(ctx context.Context) error
	// Protection says how a push to a branch would fare.
	Protection(ctx context.Context, branch string) (Protection, error)
}

// Request is a pull request, or a merge request.
type Request struct {
	Number int
	// URL is its page.
	URL   string
	State State
	// Head is its last commit, or for one that has ended, the last that the host had seen by
	// then. Hosts hear of pushes late, so only the base can prove what a merge has taken.
	Head string
	// MergeCommit is the base's head right after the merge, by any method. It is empty unless Merged.
	MergeCommit string
	// Conflicts says that an open request cannot be merged for its content. It is false while the host is still looking.
	Conflicts bool
	// BranchDeleted says that the host has closed it for the deletion of a branch of its name, or has seen one since.
	// Gitea does that from a queue, and so also to a request that was opened after the deletion, from a new branch.
	BranchDeleted bool
}

// State is how a request stands.
type State string

// The states. Closed means without a merge.
const (
	Open   State = "Open"
	Merged State = "Merged"
	Closed State = "Closed"
)

// Text is sent as it is. Hosts act on @names, #numbers and "closes" in it, on "WIP:" and
// "Draft:" before a title, and GitLab on lines that start with a slash.
type Text struct{ Title, Body string }

// The most characters that every host takes in a [Text].
const (
	MaxTitle = 255
	MaxBody  = 65536
)

// Wishes are what a team wants of each new request.
type Wishes struct {
	Labels []string
	// Reviewers are user names, or on GitHub and Gitea also organisation/team.
	Reviewers []string
	// AutoMerge has the host merge the request once its checks pass.
	AutoMerge bool
}

// Protection is what a branch's rules do to the token's pushes.
type Protection int

const (
	// Pushable is also said of a branch that does not exist.
	Pushable Protection = iota
	// Guarded means that the branch has rules, and the host does not say whether they let the token pass.
	Guarded
	// Protected means that a push would be rejected.
	Protected
)

// ErrNotFound reports that there is no such request.
var ErrNotFound = errors.New("there is no such pull request")

// LimitError reports a rate limit, and when it ends.
type LimitError = backoff.LimitError

// AccessError reports that the API cannot be used until a person acts. The message says how.
type AccessError struct {
	Message string
	// UnknownHost says that nothing tells which API the repository has.
	UnknownHost bool
	// Scope is the scope or permission that the token lacks, if that is the cause.
	Scope string
}

func (e *AccessError) Error() string { return e.Message }
