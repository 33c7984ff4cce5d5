package driftloop

import (
	"errors"
	"math"
	"math/rand"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	driftloopv1 "driftloop/v1"
)

const (
	firstPause   = 500 * time.Millisecond
	longestPause = 8 * time.Second
)

// A resumption remembers what one study has delivered, over all its tries.
type resumption struct {
	retries    int
	failures   int
	wasReached bool
	lastNumber uint32     // of a detached run's events
	jitter     *rand.Rand // before Go 1.20, the shared source is the same in every process
	delivered  map[string]string
	// For each step that is being streamed, these hold its text so far, in all tries and in this one.
	streamed map[string]string
	replayed map[string]string
	// An endpoint's replies are in no cache, so the next try brings them along.
	paidFor      []*driftloopv1.Event
	failedChains map[string]bool
}

func newResumption(retries int) *resumption {
	return &resumption{
		retries:      retries,
		jitter:       rand.New(rand.NewSource(time.Now().UnixNano())),
		delivered:    map[string]string{},
		streamed:     map[string]string{},
		replayed:     map[string]string{},
		failedChains: map[string]bool{},
	}
}

// requestFor returns the request for the next try, which resumes if an endpoint has been paid.
func (r *resumption) requestFor(
	request *driftloopv1.RunStudyRequest,
) (*driftloopv1.RunStudyRequest, error) {
	if len(r.paidFor) == 0 {
		return request, nil
	}
	recorded, err := joined(request.GetResume(), r.paidFor)
	if err != nil {
		return nil, err
	}
	again := proto.Clone(request).(*driftloopv1.RunStudyRequest)
	again.Resume = recorded
	return again, nil
}

// isNew says whether to deliver the event, and removes its id. It fails if another event was
// delivered under the same key.
func (r *resumption) isNew(event *driftloopv1.Event) (bool, error) {
	if number := event.GetNumber(); number > 0 { // a detached run is never replayed
		r.lastNumber, r.wasReached, r.failures = number, true, 0
		return true, nil
	}
	key, digest := event.GetId().GetKey(), event.GetId().GetDigest()
	event.Id = nil
	if token := event.GetToken(); token != nil {
		return r.hasNewText(key, token)
	}
	if earlier, isKnown := r.delivered[key]; isKnown {
		if earlier == digest {
			return false, nil
		}
		if !r.failedChains[key] {
			return false, diverged(key)
		}
	}
	r.remember(key, event)
	r.delivered[key], r.failures = digest, 0
	delete(r.streamed, key)
	delete(r.replayed, key)
	return true, nil
}

// pauseAfter returns the time to wait before the next try, or an error if there is to be none.
// A zero deadline stands for none.
func (r *resumption) pauseAfter(cause error, deadline time.Time) (time.Duration, error) {
	var failure *Error
	if !errors.As(cause, &failure) {
		return 0, cause
	}
	isRefusal := failure.Reason == "OVERLOADED" || failure.Reason == "DRAINING"
	r.wasReached = r.wasReached || isRefusal || len(r.delivered) > 0
	isDrop := failure.Code == codes.Unavailable && failure.Reason == "" && r.wasReached
	if !(isRefusal || isDrop) || r.failures >= r.retries {
		return 0, cause
	}
	least := math.Min(math.Ldexp(float64(firstPause), r.failures), float64(longestPause))
	pause := time.Duration(least * (1 + 0.4*r.jitter.Float64()))
	if !deadline.IsZero() && time.Until(deadline) <= pause {
		message := "no time is left to ask again: " + failure.Message
		return 0, &Error{Code: codes.DeadlineExceeded, Message: message}
	}
	r.failures++
	r.replayed = map[string]string{}
	return pause, nil
}

func (r *resumption) remember(key string, event *driftloopv1.Event) {
	started := event.GetStarted()
	hasEndpoint := started.GetModel().GetEndpointModel() != "" ||
		started.GetDescriber().GetEndpointModel() != "" ||
		started.GetWriter().GetEndpointModel() != ""
	if r.retries <= 0 || (len(r.paidFor) == 0 && !hasEndpoint) {
		return
	}
	r.paidFor = append(r.paidFor, slimmed(event))
	if event.GetChainError() != nil || event.GetPrediction().GetError() != "" {
		r.failedChains[key] = true // a resumed run tries it again
	}
}

// hasNewText says whether the token has text that was not yet delivered, and cuts it to that text.
func (r *resumption) hasNewText(key string, token *driftloopv1.Token) (bool, error) {
	if _, isFinished := r.delivered[key]; isFinished {
		return false, nil
	}
	streamed, replayed := r.streamed[key], r.replayed[key]+token.Text
	r.replayed[key] = replayed
	if strings.HasPrefix(streamed, replayed) {
		return false, nil
	}
	if !strings.HasPrefix(replayed, streamed) {
		return false, diverged(key)
	}
	token.Text, r.streamed[key] = replayed[len(streamed):], replayed
	return true, nil
}

func diverged(key string) error {
	return &Error{
		Code: codes.Aborted,
		Message: "the stream dropped, and asked again the server gave something else for " + key +
			". The two runs cannot be joined, so start again",
	}
}
