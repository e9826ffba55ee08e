package audit

import (
	"io"

	"github.com/reverser/reverser/sink/internal/jsonstream"
	"github.com/reverser/reverser/store"
)

const saveGroup, saveResource = "configbutler.ai", "commitrequests"

// Review is the part of an admission.k8s.io/v1 AdmissionReview that a submitter's record needs.
type Review struct {
	// UID is the review's own. Without one, there is nothing to answer to.
	UID       string
	Namespace string
	// ObjectUID is that of the CommitRequest which Actor is creating, if Outcome is Recorded.
	ObjectUID string
	Actor     store.Actor
	Outcome   Outcome
}

// ReadReview returns as much as could be read.
func ReadReview(text io.Reader) Review {
	var r jsonstream.Reader
	r.Reset(text)
	review := Review{Outcome: Invalid}
	for key := range r.Members() {
		if string(key) == "request" {
			review = readRequest(&r)
		}
	}
	if r.Err() != nil || r.Misshapen {
		review.Outcome = Invalid
	}
	return review
}

func readRequest(r *jsonstream.Reader) (review Review) {
	var ref objectRef
	var operation string
	var dry bool
	for key := range r.Members() {
		switch string(key) {
		case "uid":
			review.UID = r.String(maxText)
		case "namespace":
			review.Namespace = r.String(maxText)
		case "resource":
			ref.read(r)
		case "subResource":
			ref.Subresource = r.String(maxText)
		case "operation":
			operation = r.String(maxText)
		case "userInfo":
			review.Actor = readUser(r)
		case "object":
			review.ObjectUID = readBody(r).meta.UID
		case "dryRun":
			dry = r.Bool()
		}
	}
	switch {
	case operation != "CREATE" || ref.Group != saveGroup || ref.Resource != saveResource || ref.Subresource != "":
		review.Outcome = Irrelevant
	case dry:
		review.Outcome = DryRun
	case review.ObjectUID == "" || review.Actor.Username == "":
		review.Outcome = Invalid
	default:
		review.Outcome = Recorded
	}
	return review
}
