package files

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// maxNotes keeps the notes on partly read files from burying the report.
	maxNotes = 10

	whatToPass = "Pass the output of `kubectl get nodes,pods,events,daemonsets -A -o yaml`, `kubectl describe pod`, `kubectl get events`,\n" +
		"`kubectl cluster-info dump`, a CNI's log, or an archive from `podberth snapshot`.\n" +
		"Save a cloud command's whole output as JSON: add --output json, without --query or --filter."
)

// input is one path that the user gave.
type input struct {
	name  string
	files []*file
}

// file is one text within an input, and what came of it.
type file struct {
	name string
	// alone marks a file that was named itself, and not found in a folder or archive.
	alone bool
	// understood is set when something in it was recognised, and useful when that was evidence.
	understood, useful bool
	// problem is the best explanation of why it gave nothing.
	problem string
	// failure quotes an error that was saved with the output.
	failure string
	// strays counts the lines that were part of nothing.
	strays, firstStray int
}

func (f *file) markUseful() { f.understood, f.useful = true, true }

func (f *file) fault(line int, format string, args ...any) *faultError {
	return &faultError{file: f.name, line: line, reason: fmt.Sprintf(format, args...)}
}

func (f *file) whySkipped() string {
	return cmp.Or(f.failure, f.problem, "it contains nothing that podberth can use")
}

// inputLog records what came of all that was passed, so that nothing is dropped silently.
type inputLog struct {
	inputs       []*input
	notes        []string
	unusedKinds  map[string]bool
	workloadLogs int
	// broken are the faults that cost some evidence, in order.
	broken []error
	// skipped are the faults that cost nothing which a check reads.
	skipped []error
}

func (l *inputLog) newInput(name string) *input {
	in := &input{name: name}
	l.inputs = append(l.inputs, in)
	return in
}

func (in *input) newFile(name string) *file {
	f := &file{name: name, alone: name == in.name}
	in.files = append(in.files, f)
	return f
}

func (l *inputLog) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// lose records a fault that costs only a part of the input. It becomes a gap, or the error if nothing else is usable.
func (l *inputLog) lose(f *file, err error) {
	if fault, ok := errors.AsType[*faultError](err); ok && fault.isHarmless {
		l.skipped = append(l.skipped, err)
		f.problem = cmp.Or(f.problem, fault.where())
	} else {
		l.broken = append(l.broken, err)
	}
	f.understood = true
}

// gaps returns a gap for each of the first few faults.
func (l *inputLog) gaps() (gaps []snapshot.Gap) {
	faults := slices.Concat(l.broken, l.skipped)
	for i, err := range faults[:min(len(faults), maxNotes)] {
		summary, remedy, _ := strings.Cut("Not read: "+text.Clean(err.Error()), "; ")
		if more := len(faults) - maxNotes; i == maxNotes-1 && more > 0 {
			summary += fmt.Sprintf(" (and %d more errors)", more)
		}
		gaps = append(gaps, snapshot.Gap{
			Kind: snapshot.KindFile, Summary: summary + ".", MayHideCause: i < len(l.broken),
			Remedy: text.Sentence(cmp.Or(remedy, "correct it, or save it again")) + ".",
		})
	}
	return gaps
}

func (l *inputLog) skipKind(f *file, kind string) {
	if l.unusedKinds == nil {
		l.unusedKinds = map[string]bool{}
	}
	// These only repeat what other objects say, so nothing is lost with them.
	if kind != "Namespace" && kind != "BlockAffinity" {
		l.unusedKinds[text.Shorten(kind, 60)] = true
	}
	f.understood = true
	f.problem = cmp.Or(f.problem,
		"it contains only objects that podberth does not use, such as a "+text.Shorten(kind, 60))
}

// report returns the notes, or an error when an input gave nothing.
func (l *inputLog) report() ([]string, error) {
	useful := false
	var unread []error
	var unrelated []*file
	var damaged []string
	for _, in := range l.inputs {
		if !slices.ContainsFunc(in.files, func(f *file) bool { return f.understood }) {
			reason, _, _ := strings.Cut(in.unreadable().Error(), "\n")
			unread = append(unread, errors.New(reason))
			continue
		}
		for _, f := range in.files {
			useful = useful || f.useful
			switch {
			case !f.understood && f.isUnrelated():
				unrelated = append(unrelated, f)
			case !f.understood && f.problem == notText:
				// It is named like evidence, and what it holds is unknown.
				l.broken = append(l.broken, errors.New(f.name+": "+notText))
			case !f.understood:
				damaged = append(damaged, f.skippedNote())
			case f.failure != "":
				damaged = append(damaged, f.name+": "+f.failure)
			case f.strays > 0:
				l.note("%s: skipped %s of unrecognised text, starting at line %d", f.name, text.Count(f.strays, "line"),
					f.firstStray)
			}
		}
	}
	switch {
	case useful || len(l.inputs) == 0:
		l.broken = append(l.broken, unread...)
	case len(l.broken) > 0:
		return nil, l.broken[0]
	default:
		return nil, l.inputs[0].unreadable()
	}
	if more := len(l.notes) - maxNotes; more > 1 {
		l.notes = append(l.notes[:maxNotes], fmt.Sprintf("and %d more notes on skipped input", more))
	}
	l.notes = slices.Concat(damaged, l.notes, summarise(unrelated))
	if len(l.unusedKinds) > 0 {
		l.note("skipped kinds that podberth does not use: %s",
			text.List(slices.Sorted(maps.Keys(l.unusedKinds)), maxNotes))
	}
	if l.workloadLogs > 0 {
		l.note("skipped %s of ordinary workloads", text.Count(l.workloadLogs, "log"))
	}
	for i, note := range l.notes {
		l.notes[i] = text.Clean(note)
	}
	return l.notes, nil
}

func (in *input) unreadable() error {
	var reason string
	switch len(in.files) {
	case 0:
		reason = in.name + ": it has no files"
	case 1:
		reason = in.files[0].name + ": " + in.files[0].whySkipped()
	default:
		reason = fmt.Sprintf("%s: none of its %d files contains anything that podberth can use", in.name, len(in.files))
		if i := slices.IndexFunc(in.files, func(f *file) bool { return f.problem != "" }); i >= 0 {
			reason += fmt.Sprintf(" (%s: %s)", in.files[i].name, in.files[i].problem)
		}
	}
	return errors.New(text.Clean(reason) + "\n" + whatToPass)
}

func (f *file) addStrays(first, count int) {
	if f.strays == 0 || first < f.firstStray {
		f.firstStray = first
	}
	f.strays += count
}
