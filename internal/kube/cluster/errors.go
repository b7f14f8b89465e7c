package cluster

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// IgnoreAbsent returns nil if err says that an object or its kind does not exist.
func IgnoreAbsent(err error) error {
	if apierrors.IsNotFound(err) || errors.Is(err, ErrNotServed) {
		return nil
	}
	return err
}

// Transient reports whether the same request may succeed later.
func Transient(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		s := status.Status()
		// The server answers 500 to an apply that does not fit the schema.
		if strings.Contains(s.Message, "failed to create typed patch object") || TooLarge(err) {
			return false
		}
		return s.Code == http.StatusTooManyRequests || s.Code >= http.StatusInternalServerError
	}
	return errors.Is(err, ErrUnreadable) || Unreachable(err)
}

// TooLarge reports whether err says that an object is too large to be stored. Only
// the API server's own limit gives a 413: those of etcd and of its client give a 500.
func TooLarge(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	message := status.Status().Message
	return apierrors.IsRequestEntityTooLargeError(err) ||
		strings.HasSuffix(message, "etcdserver: request is too large") || strings.Contains(message, "trying to send message larger than max")
}

// Unreachable reports whether err is the loss of a connection or of a response.
func Unreachable(err error) bool {
	if err == nil {
		return false
	}
	var op *net.OpError
	return errors.As(err, &op) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsTimeout(err) ||
		strings.Contains(err.Error(), "http2: ") || strings.Contains(err.Error(), "stream error: ")
}
