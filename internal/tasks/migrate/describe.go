package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// describe gives the task its words.
func (p *planner) describe() {
	r := p.route
	t := p.Task
	objects := "its objects"
	if p.unread == nil && (p.checkable || p.Objects > 0) {
		objects = count(p.Objects)
	}
	target := r.target
	if r.firstHop && !r.next.has(target) {
		target = r.next.storage()
	}
	from := r.next.lacks(r.sources)
	if len(from) == 0 {
		from = slices.DeleteFunc(slices.Clone(r.sources), func(version string) bool { return version == target })
	}
	switch {
	case r.unmoved && len(from) == 0:
		t.Summary = "moves values in " + objects
		t.Done = "values moved"
	case r.rewrite && (r.staleEntries || len(from) == 0):
		t.Summary = fmt.Sprintf("migrates %s, since managedFields name %s", objects, cmp.Or(strings.Join(r.dropped, " or "), "other versions"))
		t.Done = "migrated to " + target
	case r.rewrite:
		t.Summary = fmt.Sprintf("migrates %s from %s to %s", objects, strings.Join(from, " and "), target)
		t.Done = fmt.Sprintf("migrated from %s to %s", strings.Join(from, " and "), target)
	case len(p.found.allowed) > 0 && len(p.found.lost) == 0:
		t.Summary = "backs up " + count(p.found.saved)
		t.Done = "backed up"
	case p.Unfinished || (r.live.mark != nil && !r.lossy() && !p.OperatorFirst):
		t.Summary = "finishes its migration"
		t.Done = "migration finished"
	case p.OperatorFirst && !r.lossy():
		t.Summary = "keeps its old versions until the incoming operator is ready"
		t.Done = "old versions dropped"
	case r.dropsWebhook() && !r.lossy():
		t.Summary = "drops its conversion webhook, which the neighbour cannot"
		t.Done = "conversion webhook dropped"
	default:
		t.Summary = "checks " + objects + " for loss"
		t.Done = "checked for loss"
	}
	if r.rewrite && target != r.live.storage() {
		t.Details = append(t.Details, fmt.Sprintf("an interim CRD has both %s and %s meanwhile", r.live.storage(), target))
	}
	t.Details = append(t.Details, p.found.lines("moves", p.found.moved)...)
	if len(p.found.moved) > 0 && len(from) > 0 {
		t.Done += ", and values moved"
	}
	if p.found.refusal(r) == nil {
		if r.rewrite && len(p.found.allowed)+len(p.found.moved) > 0 {
			t.Details = append(t.Details, "backs up "+count(p.found.saved)+" first")
		}
		p.Warnings = append(p.Warnings, p.found.lossWarnings(r.live.Name)...)
	} else if r.needsOperator() && p.awaitsOperator() {
		t.Details = append(t.Details, p.found.lines("would lose", p.found.lost)...)
	}
	if why := p.whyUnchecked(); why != "" {
		t.Details = append(t.Details, "loss was not checked: "+why)
	}
}

func (p *planner) whyUnchecked() string {
	r := p.route
	unserved := slices.DeleteFunc(r.reads(), r.live.serves)
	switch {
	case !p.Unchecked:
		return ""
	case p.unread != nil:
		return p.unread.Error()
	case r.needsOperator() || (r.firstHop && r.next.hasWebhook()):
		return "only the incoming operator can convert to " + r.next.storage() + "; sync starts it first, and checks then"
	case len(unserved) > 0:
		return strings.Join(unserved, " and ") + " is not served; sync serves it, and checks then"
	}
	return ""
}
