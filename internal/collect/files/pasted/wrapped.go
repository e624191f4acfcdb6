package pasted

import "strings"

const (
	narrowestScreen = 60
	// maxPieces is more lines than the longest message takes on the narrowest screen.
	maxPieces = 30
)

// wrapped is printed lines, each as the pieces into which a terminal or an editor broke it.
type wrapped [][]string

// mayBeBroken reports that the last piece is long enough to have filled a screen.
func (w wrapped) mayBeBroken() bool {
	pieces := w[len(w)-1]
	return len(pieces[len(pieces)-1]) >= narrowestScreen
}

// extend adds a piece to the last line, unless that is already longer than any.
func (w wrapped) extend(piece string) bool {
	last := len(w) - 1
	if len(w[last]) >= maxPieces {
		return false
	}
	w[last] = append(w[last], piece)
	return true
}

func (w wrapped) joined() []string {
	width := w.screenWidth()
	lines := make([]string, len(w))
	for i, pieces := range w {
		var line strings.Builder
		for _, piece := range pieces {
			// A terminal breaks lines anywhere, and an editor between words.
			if line.WriteString(piece); len(piece) != width {
				line.WriteByte(' ')
			}
		}
		lines[i] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// screenWidth returns the width of the terminal that broke the lines, or -1. A terminal fills most of the pieces that it breaks.
func (w wrapped) screenWidth() int {
	lengths := map[int]int{}
	width, broken := narrowestScreen, 0
	for _, pieces := range w {
		for _, piece := range pieces[:len(pieces)-1] {
			lengths[len(piece)]++
			width, broken = max(width, len(piece)), broken+1
		}
	}
	if 2*lengths[width] < broken {
		return -1
	}
	return width
}
