package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/podberth/podberth/internal/text"
)

const (
	exitOK         = 0
	exitNotReached = 1 // causes found, or the goal was not reached
	exitCannotRun  = 2
	exitGap        = 3 // no cause found, but a gap could be hiding one
)

// exitError ends a command with a chosen code. Any other error means exitCannotRun.
type exitError struct {
	code  int
	cause error // nil when the command's output has already said why
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit %d", e.code)
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

// exitWith ends a command whose output has already said why.
func exitWith(code int) error {
	if code == exitOK {
		return nil
	}
	return &exitError{code: code}
}

// notReached ends a command that ran but missed its goal.
func notReached(cause error) error { return &exitError{code: exitNotReached, cause: cause} }

func exitCodeFor(err error, stderr io.Writer) int {
	if err == nil {
		return exitOK
	}
	code := exitCannotRun
	if exit, ok := errors.AsType[*exitError](err); ok {
		code = exit.code
		if exit.cause == nil {
			return code
		}
	}
	printError(stderr, err)
	return code
}

// printError cleans an error like any cluster text, because errors quote servers and files.
func printError(stderr io.Writer, err error) {
	prefix := "podberth: "
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, prefix+text.Clean(strings.TrimRight(line, "\n")))
		prefix = "  "
	}
}
