package driftloop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// Access holds a caller's credentials. Calls use TLS if any of the three PEM files is given.
type Access struct {
	// Token is the server's bearer token.
	Token string
	// CA is the path of the CA that signed the server's certificate.
	CA string
	// ClientCert is the path of your own certificate, for mutual TLS.
	ClientCert string
	// ClientKey is the path of that certificate's private key.
	ClientKey string
}

// AccessFromEnvironment reads DRIFTLOOP_TOKEN, DRIFTLOOP_CA, DRIFTLOOP_CLIENT_CERT and
// DRIFTLOOP_CLIENT_KEY.
func AccessFromEnvironment() Access {
	return Access{
		Token:      strings.TrimSpace(os.Getenv("DRIFTLOOP_TOKEN")),
		CA:         os.Getenv("DRIFTLOOP_CA"),
		ClientCert: os.Getenv("DRIFTLOOP_CLIENT_CERT"),
		ClientKey:  os.Getenv("DRIFTLOOP_CLIENT_KEY"),
	}
}

// String leaves out the token, so that an Access can be logged.
func (a Access) String() string {
	return fmt.Sprintf("{CA:%s ClientCert:%s ClientKey:%s}", a.CA, a.ClientCert, a.ClientKey)
}

func (a Access) dialOptions() ([]grpc.DialOption, error) {
	if strings.IndexFunc(a.Token, func(r rune) bool { return r < ' ' || r > '~' }) >= 0 {
		return nil, errors.New("the token must be printable ASCII")
	}
	transport, err := a.transport()
	if err != nil {
		return nil, err
	}
	if a.Token == "" {
		return []grpc.DialOption{transport}, nil
	}
	return []grpc.DialOption{transport, grpc.WithPerRPCCredentials(bearerToken(a.Token))}, nil
}

func (a Access) transport() (grpc.DialOption, error) {
	if (a.ClientCert == "") != (a.ClientKey == "") {
		return nil, errors.New("mutual TLS needs both a client certificate and its key")
	}
	if a.CA == "" && a.ClientCert == "" {
		return grpc.WithInsecure(), nil // its successor is newer than the oldest gRPC we support
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if a.CA != "" {
		pem, err := os.ReadFile(a.CA)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cannot read the CA: %s holds no PEM certificate", a.CA)
		}
	}
	if a.ClientCert != "" {
		certificate, err := tls.LoadX509KeyPair(a.ClientCert, a.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("cannot read the client certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return grpc.WithTransportCredentials(credentials.NewTLS(config)), nil
}

type bearerToken string

func (t bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(t)}, nil
}

// RequireTransportSecurity is false, because a server may have a token and no TLS.
func (bearerToken) RequireTransportSecurity() bool {
	return false
}
