package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
)

func statusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}

// fromServer reports whether err is an answer of the API server's.
func fromServer(err error) bool { return statusOf(err).Code != 0 }

func deniedByRBAC(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " resource ")
}

// causes returns the field errors of a request that was refused as invalid.
func causes(err error) []metav1.StatusCause {
	if status := statusOf(err); apierrors.IsInvalid(err) && status.Details != nil {
		return status.Details.Causes
	}
	return nil
}

// verdictOf returns a cause's message in lower case, less the invalid value: that is
// quoted first, and may hold any words.
func verdictOf(c metav1.StatusCause) string {
	verdict := strings.ToLower(c.Message)
	if c.Type != metav1.CauseTypeFieldValueInvalid {
		return verdict
	}
	return verdict[max(0, strings.LastIndex(verdict, `": `), strings.LastIndex(verdict, `}: `)):]
}

func onlyAbout(err error, field string) bool {
	all := causes(err)
	return len(all) > 0 && !slices.ContainsFunc(all, func(c metav1.StatusCause) bool { return !strings.HasPrefix(c.Field, field) })
}

// presentable returns an error of the server's that is fit to print: it says how
// to get a missing right, and quotes no value of a secret object.
func presentable(s *Step, err error) error {
	status := statusOf(err)
	secret := s.Masked || s.ID.Is(object.Secret)
	switch {
	case deniedByRBAC(err):
		return problem.Hint(err, "grant that verb on that resource to the user named")
	case cluster.TooLarge(err):
		return errTooLarge
	case status.Code == 0 || !secret || status.Reason == metav1.StatusReasonConflict ||
		strings.Contains(status.Message, "failed calling webhook"):
		return err
	}
	var parts []string
	for _, c := range causes(err) {
		verdict, _, _ := strings.Cut(c.Message, ":")
		parts = append(parts, c.Field+": "+verdict)
	}
	if webhook, _, denied := strings.Cut(status.Message, " denied the request"); denied {
		parts = append(parts, webhook+" denied the request")
	}
	if len(parts) == 0 {
		parts = append(parts, fmt.Sprintf("HTTP %d", status.Code))
	}
	return fmt.Errorf("refused by the server: %s (the full message is withheld, since it may quote a secret)", strings.Join(parts, "; "))
}

// Named returns an error of the step's with the object and its file in front.
func (s *Step) Named(err error) error {
	switch {
	case err == nil || strings.HasPrefix(err.Error(), s.ID.String()):
		return err
	case problem.Waiting(err):
		return fmt.Errorf("%s %w", s.ID, err)
	case s.Object.Origin.File == "":
		return fmt.Errorf("%s: %w", s.ID, err)
	}
	return fmt.Errorf("%s (%s): %w", s.ID, s.Object.Origin, err)
}
