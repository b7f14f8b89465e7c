package e2e

import (
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
	"github.com/evenkeel-dev/evenkeel/test/kubelet"
	"github.com/evenkeel-dev/evenkeel/test/proxy"
)

// faultsDriver is a way to have evenkeel work: by syncs, or by replicas of run.
type faultsDriver interface {
	// disturb lets the work go on under an attempt's faults, and reports whether it was finished.
	disturb(*faultsAttempt) (finished bool)
	// finish ends the round with no faults, and compares the cluster with the undisturbed one.
	finish(finished bool)
	// kill kills one process, and reports whether that was the sender of a request.
	kill(sender int) bool
	// commands returns the processes that have worked under faults.
	commands() []*command
	// end is called after the last round.
	end()
}

// faultsSeed is one disturbed telling of the story.
type faultsSeed struct {
	*faultsStory
	faultsScenario
	trial  *faultsTrial
	random *rand.Rand
	driver faultsDriver
	// links lead to server as disturbed, one for each process that can run at once.
	server    *controlplane.APIServer
	disturbed *controlplane.Identity
	links     []*proxy.HTTP
	// stopKubelet is set if the seed has a control plane of its own.
	stopKubelet context.CancelFunc

	// round is the index of the act under way.
	round     int
	overtaken map[string]bool
	// installUnfinished is set if the install was overtaken while the next commit would be the install again.
	installUnfinished bool
	// cutShort is how often this round's rewrite has been interrupted.
	cutShort int
	backup   *faultsBackup
}

func newFaultsSeed(t *testing.T, trial *faultsTrial, shared *env, seed int) *faultsSeed {
	s := &faultsSeed{
		faultsScenario: faultsScenarios[(seed-1)%len(faultsScenarios)],
		trial:          trial,
		random:         rand.New(rand.NewPCG(uint64(seed), 0)),
		overtaken:      map[string]bool{},
	}
	if s.rare == faultsRestore {
		s.faultsStory = newFaultsStory(envOn(t, controlplane.New(t), nil))
		s.restartKubelet()
	} else {
		s.faultsStory = newFaultsStory(shared.Another(t))
	}
	s.server = s.CP.APIServer
	if s.rare == faultsRestart {
		trial.spareInUse.Lock()
		t.Cleanup(trial.spareInUse.Unlock)
		s.server = trial.spare()
	}
	s.disturbed = s.server.Admin(t, s.Namespace+"-disturbed")
	if s.rare == faultsLostRights {
		s.disturbed = s.server.User(t, s.disturbed.Name)
		s.setRights(s.disturbed.Name, allRights)
	}
	s.links = []*proxy.HTTP{proxy.NewHTTP(t, s.disturbed, nil)}
	s.driver = &faultsSyncs{faultsSeed: s}
	if s.loop {
		s.links = append(s.links, proxy.NewHTTP(t, s.disturbed, nil))
		s.driver = &faultsReplicas{faultsSeed: s}
	}
	return s
}

func (s *faultsSeed) restartKubelet() {
	if s.stopKubelet != nil {
		s.stopKubelet()
	}
	ctx, stop := context.WithCancel(s.T.Context())
	s.stopKubelet = stop
	s.Kubelet = kubelet.Start(ctx, s.CP.Config, "")
}

func (s *faultsSeed) act() faultsAct      { return faultsActs[s.round] }
func (s *faultsSeed) want() faultsOutcome { return s.trial.undisturbed[s.round] }

// startThrough starts a process behind one of the links.
func (s *faultsSeed) startThrough(link int, verb string, flags ...string) *command {
	through := *s.env
	through.User = s.links[link].Identity
	return through.Start(s.Args(verb, flags...)...)
}

func (s *faultsSeed) play() {
	rareIn := s.random.IntN(len(faultsActs))
	for s.round = range faultsActs {
		first := faultsKill
		if s.round == rareIn {
			first = s.rare
		}
		s.playRound(first)
	}
	s.driver.end()
	s.wantFinalState()
}

// playRound makes up to three attempts, the first of which meets the given kind of fault.
func (s *faultsSeed) playRound(kind faultsKind) {
	s.trial.count("rounds begun", 1)
	mark := s.Mark()
	losses := s.leaseLosses()
	s.cutShort = 0
	finished := false
	for n := 1; n <= 3 && !finished; n++ {
		a := s.drawAttempt(kind, n)
		s.T.Logf("%s: %s", s.act().name, a)
		if n == 1 {
			s.beginAct(a)
		}
		finished = s.attempt(a)
		s.wantIntact(s.act())
		if kind != faultsKill && !a.struck {
			s.T.Errorf("the work ended before %s", a)
		}
		kind = faultsKill
	}
	if s.act().mayBeOvertaken && !finished && s.random.IntN(3) == 0 {
		s.overtaken[s.act().name] = true
		s.installUnfinished = s.installUnfinished || s.round == 0 && !s.installed()
		s.trial.count("rounds overtaken by a commit", 1)
		s.T.Logf("%s: overtaken", s.act().name)
		return
	}
	s.driver.finish(finished)
	s.wantHooksRan(faultsActs[:s.round+1], s.overtaken)
	s.cutShort += s.leaseLosses() - losses
	s.wantResumed(mark)
	s.backup = nil
	s.trial.count("rounds compared", 1)
	s.T.Logf("%s: as undisturbed", s.act().name)
}

// beginAct sets the faults up first, since a loop gets to work at once.
func (s *faultsSeed) beginAct(a *faultsAttempt) {
	if a.kind == faultsRestore {
		s.cutOff(func() {
			s.begin(s.act())
			s.backUp()
		})
		return
	}
	s.inject(a)
	s.begin(s.act())
}

func (s *faultsSeed) attempt(a *faultsAttempt) (finished bool) {
	defer close(a.over)
	s.inject(a)
	defer s.inject(nil)
	finished = s.driver.disturb(a)
	faults := int(a.faults.Load())
	s.trial.count("faulty requests", faults)
	s.T.Logf("%d faulty requests (struck: %t, finished: %t)", faults, a.struck, finished)
	return finished
}

// installed reports whether the install's hooks have run and an object has been applied, as far as is stored.
func (s *faultsSeed) installed() bool {
	inv := loadInventory(s.env)
	return inv != nil && inv.Applied() && inv.Release != nil && inv.Release.Pre.Done && inv.Release.Post.Done
}

var faultsInstalled = regexp.MustCompile(` *"installed": true,\n`)

// same compares two snapshots. After an unfinished install the next commit is the install,
// and only the last is an upgrade.
func (s *faultsSeed) same(want, got string) bool {
	if !s.installUnfinished || s.round == len(faultsActs)-1 {
		return got == want
	}
	asInstall := strings.Replace(faultsInstalled.ReplaceAllString(want, ""), `"event": "upgrade"`, `"event": "install"`, 1)
	// A loop goes on working, and may finish the install before it sees that commit.
	return got == asInstall || s.loop && got == want
}

func (s *faultsSeed) wantSame(when, want, got string) {
	s.T.Helper()
	if !s.same(want, got) {
		s.T.Fatalf("%s, %s:\n%s", s.act().name, when, udiff.Unified("undisturbed", "disturbed", want, got))
	}
}

// leaseLosses counts the times that a process has said that it lost its Lease, which ends its work.
func (s *faultsSeed) leaseLosses() (n int) {
	for _, c := range s.driver.commands() {
		n += strings.Count(c.Stderr(), "lost the bundle's Lease")
	}
	return n
}

// faultsRedone is how many objects one interruption may have written again: the
// 16 since the last checkpoint, and the 16 that are written while that is saved.
const faultsRedone = 32

// wantResumed checks that a migration went on from where it was, whatever it met.
func (s *faultsSeed) wantResumed(since controlplane.Mark) {
	s.T.Helper()
	// A restore undoes the work itself.
	if len(s.want().rewrites) == 0 || s.backup != nil {
		return
	}
	redone := 0
	for name, n := range faultsRewrites(slices.Concat(s.Requests(since), s.CP.Requests(s.T, since, s.disturbed.Name))) {
		redone += max(0, n-s.want().rewrites[name])
	}
	// A fault that outlasts its retries can also end a run, between two of its steps.
	if most := max(s.cutShort*faultsRedone, faultsRedone/2); redone > most {
		s.T.Fatalf("after %d interruptions the migration repeated %d writes, want at most %d", s.cutShort, redone, most)
	}
	s.trial.count("rewrites cut short", s.cutShort)
	s.trial.count("writes that rewrites repeated", redone)
}
