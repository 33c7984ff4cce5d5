// Package driftloop is the Go client of a driftloop server.
//
// It connects, gives failed calls a type, and streams a study or a detached run across a lost
// connection. Every other call goes through the generated stubs in package driftloop/v1, which
// take a Client as their connection.
package driftloop

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

const defaultRetries = 10

// A Client is a connection to a server. Several goroutines may use it at once.
type Client struct {
	connection *grpc.ClientConn
	retries    int
}

var _ grpc.ClientConnInterface = (*Client)(nil)

// An Option changes one of the defaults of Connect.
type Option func(*settings)

type settings struct {
	access  Access
	retries int
}

// WithAccess gives the credentials to use in place of AccessFromEnvironment.
func WithAccess(access Access) Option {
	return func(chosen *settings) { chosen.access = access }
}

// WithRetries sets how often in a row a study is asked for again without a new event.
// The default is 10, and 0 turns resuming off.
func WithRetries(retries int) Option {
	return func(chosen *settings) { chosen.retries = retries }
}

// Connect returns a client of the server at HOST:PORT or unix:PATH. It does not wait for the
// server, so one that is out of reach shows in the first call.
func Connect(address string, options ...Option) (*Client, error) {
	chosen := settings{access: AccessFromEnvironment(), retries: defaultRetries}
	for _, option := range options {
		option(&chosen)
	}
	dialOptions, err := chosen.access.dialOptions()
	if err != nil {
		return nil, err
	}
	reconnecting := backoff.DefaultConfig
	reconnecting.MaxDelay = 2 * time.Second // or a try would fail on a server that is back
	dialOptions = append(dialOptions,
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           reconnecting,
			MinConnectTimeout: 20 * time.Second,
		}),
		// Without pings, a connection that is lost in silence would hang.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second}),
	)
	connection, err := grpc.Dial(address, dialOptions...)
	if err != nil {
		return nil, err
	}
	return &Client{connection: connection, retries: chosen.retries}, nil
}

// Close ends the connection, and with it every call that is still open.
func (c *Client) Close() error {
	return c.connection.Close()
}

// Invoke makes a unary call for a generated stub. A failed call returns an *Error.
func (c *Client) Invoke(
	ctx context.Context, method string, request, response any, options ...grpc.CallOption,
) error {
	var trailers metadata.MD
	options = append([]grpc.CallOption{grpc.Trailer(&trailers)}, options...)
	err := c.connection.Invoke(ctx, method, request, response, options...)
	return typed(err, trailers)
}

// NewStream begins a streaming call for a generated stub. A failed call returns an *Error.
func (c *Client) NewStream(
	ctx context.Context, description *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := c.connection.NewStream(ctx, description, method, options...)
	if err != nil {
		return nil, typed(err, nil)
	}
	return typedStream{stream}, nil
}

type typedStream struct {
	grpc.ClientStream
}

func (s typedStream) SendMsg(message any) error {
	err := s.ClientStream.SendMsg(message)
	if errors.Is(err, io.EOF) { // the call has ended, and RecvMsg says why
		return err
	}
	return typed(err, nil)
}

func (s typedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return typed(err, s.Trailer())
}
