// Package e2e tests the built evenkeel binary against a real control plane. It
// has one file a topic; the harness_*_test.go files hold what they share.
package e2e
