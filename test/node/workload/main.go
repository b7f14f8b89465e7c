// Command workload is what the pods of a test node run.
//
//	workload                   waits for SIGTERM, as a pod's sandbox must
//	workload exit CODE AFTER   prints $WORD, and exits after a duration
//	workload grow              takes memory until it is killed
//	workload serve STATUS      answers HTTP on port 8080 with a status
//	workload webhook DIR TEXT  refuses every admission request on port 8443 with a text
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// drain is how long a server goes on answering after SIGTERM. The API server
// learns that a pod is ending no sooner than the pod does.
const drain = 5 * time.Second

func main() {
	ended, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	args := os.Args[1:]
	if len(args) == 0 {
		<-ended.Done()
		return
	}
	switch args[0] {
	case "exit":
		fmt.Println(os.Getenv("WORD"))
		time.Sleep(must(time.ParseDuration(args[2])))
		os.Exit(must(strconv.Atoi(args[1])))
	case "grow":
		grow()
	case "serve":
		go serve(must(strconv.Atoi(args[1])))
		<-ended.Done()
	case "webhook":
		go webhook(args[1], args[2])
		<-ended.Done()
		time.Sleep(drain)
	default:
		log.Fatalf("unknown command %s", args[0])
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// grow stops at 512 MiB, so that it harms no machine on which its limit is not enforced.
func grow() {
	held := make([][]byte, 512)
	for i := range held {
		held[i] = bytes.Repeat([]byte{1}, 1<<20)
	}
	runtime.KeepAlive(held)
}

func serve(status int) {
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })))
}

// webhook reads its certificate once, as many do. It keeps no connection, so every call tests that certificate.
func webhook(dir, text string) {
	server := &http.Server{Addr: ":8443", Handler: refusal(text)}
	server.SetKeepAlivesEnabled(false)
	log.Fatal(server.ListenAndServeTLS(dir+"/tls.crt", dir+"/tls.key"))
}

// refusal is the text with which every request is refused.
type refusal string

func (text refusal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct{ Request struct{ UID string } }
	_ = json.NewDecoder(r.Body).Decode(&review) // A probe has no body.
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
  "response": {"uid": %q, "allowed": false, "status": {"message": %q}}}`, review.Request.UID, text)
}
