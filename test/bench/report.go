package main

import (
	"fmt"
	"strings"
)

func heading(format string, args ...any) { fmt.Printf("\n## "+format+"\n\n", args...) }

func tableHead(columns ...string) {
	fmt.Printf("| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func samplesHead(first string) {
	tableHead(first, "Time", "CPU", "Requests", "Writes", "Peak memory")
}

func (s sample) print(name string) {
	fmt.Printf("| %s | %.2f s | %.2f s | %d | %d | %.0f MiB |\n", name, s.wall.Seconds(), s.cpu.Seconds(), s.requests, s.writes, s.peakMiB)
}

func targetsHead() {
	fmt.Println()
	tableHead("Target", "Measured", "Result")
}

func target(what, measured string, met bool) {
	result := "MISSED"
	if met {
		result = "met"
	}
	fmt.Printf("| %s | %s | %s |\n", what, measured, result)
}

func atLeast(what string, got, want float64) {
	target(fmt.Sprintf("%s: at least %g", what, want), fmt.Sprintf("%.4g", got), got >= want)
}

func atMost(what string, got, want float64) {
	target(fmt.Sprintf("%s: at most %g", what, want), fmt.Sprintf("%.4g", got), got <= want)
}

// ratio is how many times as long a took as b.
func ratio(a, b sample) float64 { return a.wall.Seconds() / b.wall.Seconds() }
