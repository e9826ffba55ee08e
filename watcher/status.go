package watcher

import "github.com/reverser/reverser/store"

// State is what the watcher is doing about one type for one target.
type State string

// The states of a type.
const (
	// Listing is reading the whole type, or about to.
	Listing State = "listing"
	// Replaying is catching up on changes made while it was not watching.
	Replaying State = "replaying"
	// Watching is up to date.
	Watching State = "watching"
	// Listed is the last state under Options.Once.
	Listed State = "listed"
	// Disconnected waits for the API server, and recovers by itself.
	Disconnected State = "disconnected"
	// Paused waits for room in the journal or on the disk, and recovers by itself.
	Paused State = "paused"
	// Stalled waits for a person. The message says what to do.
	Stalled State = "stalled"
	// Skipped is a forbidden type that no rule asked for by name. It is no problem.
	Skipped State = "skipped"
)

// The reasons for being Disconnected, Paused, Stalled or Skipped.
const (
	ReasonUnreachable        = "APIServerUnreachable"
	ReasonUnauthorized       = "Unauthorized"
	ReasonForbidden          = "Forbidden"
	ReasonTypeFailing        = "TypeFailing"
	ReasonUnknownType        = "UnknownType"
	ReasonClusterScoped      = "ClusterScoped"
	ReasonNotWatchable       = "NotWatchable"
	ReasonNeverMirrored      = "NeverMirrored"
	ReasonEncryptionRequired = "EncryptionRequired"
	ReasonInvalidRule        = "InvalidRule"
	ReasonJournalFull        = "JournalFull"
	ReasonStoreFailing       = "StoreFailing"
	// ReasonInternalError is a bug in the appliance.
	ReasonInternalError = "InternalError"
)

// TypeStatus is the state of one type under one rule.
type TypeStatus struct {
	// Rule is the rule's name. It is empty for a fault in the target's own settings.
	Rule string
	// Resource is Type.Key, or the rule's own word when that names no usable type.
	Resource string
	// Type is zero when the rule's word names no usable type.
	Type            store.Type
	State           State
	Reason, Message string
	// Synced says that a list of the type is complete. Under Options.Once, that list was made by this run.
	Synced bool
}

// Status is the state of one target.
type Status struct {
	// Types is in the order of the rules. It is empty until the types are discovered.
	Types []TypeStatus
	// Synced says that every type is Synced, Stalled or Skipped.
	Synced bool
	// Current says that no type is Listing, Replaying, Disconnected or Paused:
	// what the cluster has done is in the journal, or will be in a moment.
	Current bool
	// Full says that changes are waiting for room in the journal or on the disk.
	Full bool
	// DiskFull says that some wait for the disk.
	DiskFull bool
	// Problem is the gravest entry that is Stalled, Paused or Disconnected, or nil.
	// It also reports a failed discovery, when there are no Types yet.
	Problem *TypeStatus
	// NotMirrored counts the live objects that stay out of Git, by reason.
	NotMirrored map[string]int
	// Omitted counts the fields of the others that are left out, by reason.
	Omitted map[string]int
	// Failed names, as sorted Ref.Keys, those that stay out because they hit a bug.
	Failed []string
}
