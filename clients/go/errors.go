package driftloop

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// These are the kinds of Error, for errors.Is. A fault of the server is of none of them, and a
// call that was cancelled is context.Canceled.
var (
	// ErrInvalidRequest means that the request is malformed or past a limit.
	ErrInvalidRequest = errors.New("invalid request")
	// ErrNotFound means that the server has no model of that alias, or no run of that id.
	ErrNotFound = errors.New("not found")
	// ErrNotReady means that the server cannot load, ask or probe a model, or isolate code.
	ErrNotReady = errors.New("not ready")
	// ErrUnavailable means that the server or its back end is full or out of reach.
	ErrUnavailable = errors.New("unavailable")
	// ErrUnauthenticated means that the token is missing or wrong.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrDiverged means that a stream dropped, and its replay differs from what was delivered.
	ErrDiverged = errors.New("diverged")
	// ErrDeadlineExceeded means that the call's time ran out. It is context.DeadlineExceeded.
	ErrDeadlineExceeded = context.DeadlineExceeded
)

var kindByCode = map[codes.Code]error{
	codes.InvalidArgument:    ErrInvalidRequest,
	codes.ResourceExhausted:  ErrInvalidRequest, // gRPC's own, for a large message
	codes.NotFound:           ErrNotFound,
	codes.FailedPrecondition: ErrNotReady,
	codes.Unavailable:        ErrUnavailable,
	codes.Unauthenticated:    ErrUnauthenticated,
	codes.Aborted:            ErrDiverged,
	codes.DeadlineExceeded:   ErrDeadlineExceeded,
	codes.Canceled:           context.Canceled,
}

// An Error is a call that failed. Wrong code and timeouts of tests are results, and never errors.
type Error struct {
	// Code is the gRPC status.
	Code codes.Code
	// Message says what went wrong.
	Message string
	// Reason is the server's name for the cause, such as PROMPT_TOO_LONG, or "" without one.
	Reason string
	// RequestID is the id in the server's log, or "" if the call never reached it.
	RequestID string

	received *status.Status
}

// Error returns the message.
func (e *Error) Error() string {
	return e.Message
}

// Unwrap returns the error's kind, such as ErrNotFound, or nil if it has none.
func (e *Error) Unwrap() error {
	if e.Reason == "OVERLOADED" {
		return ErrUnavailable
	}
	return kindByCode[e.Code]
}

// GRPCStatus returns the status with its details, so that gRPC's package status can read it.
func (e *Error) GRPCStatus() *status.Status {
	if e.received == nil {
		return status.New(e.Code, e.Message)
	}
	return e.received
}

func typed(err error, trailers metadata.MD) error {
	if err == nil {
		return nil
	}
	received, isStatus := status.FromError(err)
	if !isStatus {
		received = status.FromContextError(err)
	}
	failure := &Error{
		Code:      received.Code(),
		Message:   received.Message(),
		Reason:    first(trailers.Get("driftloop-reason")),
		RequestID: first(trailers.Get("x-request-id")),
		received:  received,
	}
	if failure.Message == "" {
		failure.Message = failure.Code.String()
	}
	return failure
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
