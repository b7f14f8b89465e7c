package kustomize

import (
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
)

// Some input makes kustomize call log.Fatal, which would end the process and
// with it every other bundle. The one thing that happens before the exit is a
// write to the standard logger, so that is where it is turned into a panic.
type fatalTrap struct{ io.Writer }

var trapping sync.Mutex

// trapFatal is called before each build, since the program may set another output.
func trapFatal() {
	trapping.Lock()
	defer trapping.Unlock()
	if _, set := log.Writer().(fatalTrap); !set {
		log.SetOutput(fatalTrap{log.Writer()})
	}
}

// Write panics if kustomize called log.Fatal, and passes everything else on.
func (t fatalTrap) Write(p []byte) (int, error) {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasPrefix(frame.Function, "log.Fatal") {
			if caller, _ := frames.Next(); strings.HasPrefix(caller.Function, "sigs.k8s.io/kustomize/") {
				panic("kustomize called log.Fatal")
			}
		}
	}
	return t.Writer.Write(p)
}
