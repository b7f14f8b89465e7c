//go:build !linux

package main

import "errors"

func outside([]string) (int, error) { return 0, errors.New("namespaces need Linux") }

func inside(args []string) (int, error) { return outside(args) }
