package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podberth/podberth/internal/analysis/blocks"
	"github.com/podberth/podberth/internal/snapshot"
	"github.com/podberth/podberth/internal/text"
)

const (
	// listedBlocks is the most that get a line each. Beyond it they go into a grid, a /24 to a row.
	listedBlocks  = 32
	rowBlocks     = 16
	worstSpoilers = 5
	// gridWidth is what a row of rowBlocks needs.
	gridWidth = 79
)

// SubnetMap is what map prints.
type SubnetMap struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	ObservedAt time.Time         `json:"observedAt"`
	Subnets    []*blocks.Picture `json:"subnets"`
	Gaps       []snapshot.Gap    `json:"gaps"`
}

var (
	kindTones   = map[blocks.Kind]Tone{blocks.Free: Good, blocks.Delegated: Code, blocks.Spoiled: Warn, blocks.Pinned: Bad, blocks.Reserved: Faint}
	kindLetters = map[blocks.Kind]string{blocks.Free: ".", blocks.Delegated: "D", blocks.Spoiled: "S", blocks.Pinned: "P", blocks.Reserved: "R"}
	useMarks    = map[blocks.Use]string{blocks.Unused: ".", blocks.ByPod: "#", blocks.Warm: "o", blocks.Primary: "n", blocks.Foreign: "x", blocks.SetAside: "r"}
)

// Map writes who holds each /28 of some subnets, or each address where the pictures list those.
func Map(w io.Writer, terminal Terminal, s *snapshot.Snapshot, m *SubnetMap) error {
	page := NewPage(terminal)
	page.Line(Faint, evidenceLine(s))
	var listed, gridded bool
	var drawn []blocks.BlockPicture
	for _, picture := range m.Subnets {
		page.Blank()
		page.Line(Strong, picture.ID+"  "+picture.CIDR.String()+"  "+picture.Zone)
		page.Line(Plain, freeSentence(picture))
		switch {
		case len(picture.Blocks[0].Addresses) > 0:
			page.addresses(picture)
			continue
		case len(picture.Blocks) <= listedBlocks:
			page.blockList(picture)
			listed = true
		default:
			page.blockGrid(picture)
			gridded = true
		}
		page.spoilers(picture.Spoilers)
		drawn = append(drawn, picture.Blocks...)
	}
	page.mapLegend(drawn, listed, gridded)
	page.missingEvidence(m.Gaps)
	return page.writeTo(w)
}

func freeSentence(picture *blocks.Picture) string {
	sentence := fmt.Sprintf("Free IP addresses: %d. Free /28 blocks for prefixes: %d of %d.",
		picture.FreeAddresses, picture.FreeBlocks, picture.DelegableBlocks)
	if picture.Unattributed > 0 {
		sentence += fmt.Sprintf(" The cloud reports %s with no known owner, so a block that looks free may be in use.",
			text.Count(picture.Unattributed, "used IP address"))
	}
	return sentence
}

func kindWord(block blocks.BlockPicture) string {
	if block.ForPrefixes {
		return string(block.Kind) + "+"
	}
	return string(block.Kind)
}

func shortOwner(owner string) string { return withoutDomain(strings.TrimPrefix(owner, "node ")) }

func (p *Page) blockList(picture *blocks.Picture) {
	const addressWidth, kindWidth = 16, 11
	p.Blank()
	p.Painted(p.Paint(Strong, pad("BLOCK", addressWidth)+pad("ADDRESSES", blocks.Size+1)+"USED "+pad("KIND", kindWidth)+"HELD BY"))
	for rest := picture.Blocks; len(rest) > 0; {
		block, run := rest[0], freeRun(rest)
		if rest = rest[max(1, len(run.blocks)):]; len(run.blocks) > 1 {
			p.Painted(pad(block.CIDR.Addr().String(), addressWidth) + p.Paint(Good, run.runSentence()))
			continue
		}
		var marks strings.Builder
		for _, use := range block.Uses {
			marks.WriteString(useMarks[use])
		}
		var holders []string
		for _, holder := range block.Holders {
			holders = append(holders, text.Clean(shortOwner(holder.Owner)))
		}
		start := pad(block.CIDR.Addr().String(), addressWidth) + marks.String() + fmt.Sprintf(" %4d ", block.Used)
		shown := len(holders)
		for shown > 1 && len(start)+kindWidth+len(text.List(holders, shown)) > p.Width {
			shown--
		}
		p.Painted(start + p.Paint(kindTones[block.Kind], pad(kindWord(block), kindWidth)) + text.List(holders, shown))
	}
}

// freeRun returns the free blocks at the start, up to where a prefix reservation begins or ends.
func freeRun(all []blocks.BlockPicture) gridRow {
	end := 0
	for end < len(all) && all[end].Kind == blocks.Free && all[end].ForPrefixes == all[0].ForPrefixes {
		end++
	}
	return gridRow{blocks: all[:end], isRun: true}
}

// gridRow is some neighbouring blocks, or a run of rows in which all blocks are free.
type gridRow struct {
	blocks []blocks.BlockPicture
	isRun  bool
}

func gridRows(all []blocks.BlockPicture, perRow int) []gridRow {
	isEmpty := func(row []blocks.BlockPicture) bool {
		return !slices.ContainsFunc(row, func(b blocks.BlockPicture) bool { return b.Kind != blocks.Free || b.ForPrefixes })
	}
	var rows []gridRow
	for start := 0; start < len(all); {
		end := min(start+perRow, len(all))
		for isEmpty(all[start:min(start+perRow, len(all))]) && end < len(all) && isEmpty(all[end:end+perRow]) {
			end += perRow
		}
		rows = append(rows, gridRow{blocks: all[start:end], isRun: end-start > perRow})
		start = end
	}
	return rows
}

func (row gridRow) runSentence() string {
	last := row.blocks[len(row.blocks)-1]
	return fmt.Sprintf("%d %s blocks, up to %s", len(row.blocks), kindWord(last), last.CIDR)
}

func (p *Page) blockGrid(picture *blocks.Picture) {
	const addressWidth, cellWidth = 16, 4
	perRow := rowBlocks
	if p.Width < gridWidth {
		perRow /= 2
	}
	heading := pad("BLOCK", addressWidth)
	for i := range perRow {
		heading += pad(strconv.Itoa(i*blocks.Size), cellWidth)
	}
	p.Blank()
	p.Painted(p.Paint(Strong, strings.TrimSpace(heading)))
	for _, row := range gridRows(picture.Blocks, perRow) {
		line := pad(row.blocks[0].CIDR.Addr().String(), addressWidth)
		if row.isRun {
			p.Painted(line + p.Paint(Good, row.runSentence()))
			continue
		}
		for _, block := range row.blocks {
			cell := gridCell(block)
			line += p.Paint(kindTones[block.Kind], cell) + pad("", cellWidth-len(cell))
		}
		p.Painted(line)
	}
}

func gridCell(block blocks.BlockPicture) string {
	switch {
	case block.Kind != blocks.Free:
		return kindLetters[block.Kind] + strconv.Itoa(block.Used)
	case block.ForPrefixes:
		return "+"
	}
	return kindLetters[blocks.Free]
}

func spoilerRows(spoilers []blocks.Spoiler) [][]string {
	rows := [][]string{{"OWNER", "BLOCKS IT IS IN", "BLOCKS ONLY IT IS IN", "REMOVABLE"}}
	for _, spoiler := range spoilers[:min(len(spoilers), worstSpoilers)] {
		canMove := "no"
		if spoiler.CanMove {
			canMove = "yes"
		}
		rows = append(rows, []string{withoutDomain(spoiler.Owner), strconv.Itoa(spoiler.Blocks), strconv.Itoa(spoiler.Alone), canMove})
	}
	return rows
}

func (p *Page) spoilers(spoilers []blocks.Spoiler) {
	if len(spoilers) > 0 {
		p.Blank()
		p.Table(0, spoilerRows(spoilers))
	}
}

// kindMeanings is the legend, in the order of kindOrder.
var (
	kindOrder    = []blocks.Kind{blocks.Free, blocks.Delegated, blocks.Spoiled, blocks.Pinned, blocks.Reserved}
	kindMeanings = map[blocks.Kind]string{
		blocks.Free:      "can become a prefix",
		blocks.Delegated: "is a node's prefix",
		blocks.Spoiled:   "cannot be a prefix: nodes or leaked ENIs hold single IPs in it",
		blocks.Pinned:    "cannot be a prefix: it holds an IP address that cannot move",
		blocks.Reserved:  "is the subnet's first or last block, or explicitly reserved",
	}
)

// mapLegend explains only the kinds of block that were drawn.
func (p *Page) mapLegend(drawn []blocks.BlockPicture, listed, gridded bool) {
	if len(drawn) == 0 {
		return
	}
	p.Blank()
	for _, kind := range kindOrder {
		if !slices.ContainsFunc(drawn, func(b blocks.BlockPicture) bool { return b.Kind == kind }) {
			continue
		}
		label := pad(string(kind), 11)
		if gridded {
			label = kindLetters[kind] + " " + label
		}
		p.Painted(p.Paint(kindTones[kind], label) + p.Paint(Faint, kindMeanings[kind]))
	}
	if slices.ContainsFunc(drawn, func(b blocks.BlockPicture) bool { return b.ForPrefixes }) {
		p.Line(Faint, "+ marks a block that is reserved for prefixes.")
	}
	if gridded {
		p.Line(Faint, "Each cell is a /28 block, and shows how many of its 16 IP addresses are used. "+
			"For a block's first address, add the column's number to the row's address.")
	}
	if listed {
		p.Line(Faint, "# pod   o on a node, unused   n node's ENI   x other owner   r reserved   . free")
	}
	p.Line(Faint, "To list a block's IP addresses, pass --block CIDR. To plan how to free blocks, run podberth defrag.")
}

func (p *Page) addresses(picture *blocks.Picture) {
	for _, block := range picture.Blocks {
		p.Blank()
		p.Line(kindTones[block.Kind], fmt.Sprintf("%s  %s  %d of %d used", block.CIDR, kindWord(block), block.Used, blocks.Size))
		rows := [][]string{{"ADDRESS", "ENI", "OWNER", "POD"}}
		for _, address := range block.Addresses {
			pod := map[blocks.Use]string{blocks.ByPod: address.Pod, blocks.Warm: "(none)", blocks.Primary: "(ENI primary)"}[address.Use]
			row := []string{address.Address.String(), address.Interface, withoutDomain(address.Owner), pod}
			if address.Use == blocks.Unused {
				row[2] = "free"
			}
			rows = append(rows, row)
		}
		p.Table(0, rows)
	}
}
