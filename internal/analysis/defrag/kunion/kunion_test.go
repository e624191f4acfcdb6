package kunion

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func covered(problem Problem, has func(item int) bool) int {
	count := 0
	for _, items := range problem.Sets {
		if !slices.ContainsFunc(items, func(item int) bool { return !has(item) }) {
			count++
		}
	}
	return count
}

// bruteForce returns the lowest cost and, at that cost, the fewest items.
func bruteForce(problem Problem) (cost, size int) {
	cost = -1
	for choice := range uint(1) << len(problem.Costs) {
		has := func(item int) bool { return choice>>item&1 == 1 }
		sum := 0
		for item, c := range problem.Costs {
			if has(item) {
				sum += c
			}
		}
		better := cost < 0 || sum < cost || sum == cost && bits.OnesCount(choice) < size
		if better && covered(problem, has) >= min(problem.Want, len(problem.Sets)) {
			cost, size = sum, bits.OnesCount(choice)
		}
	}
	return cost, size
}

// randomProblem gives each set up to four items. Low ceilings on the cost make many ties.
func randomProblem(seed uint64, items, sets, maxCost int) Problem {
	random := rand.New(rand.NewPCG(seed, 0))
	problem := Problem{Want: random.IntN(sets + 2)}
	for range items {
		problem.Costs = append(problem.Costs, random.IntN(maxCost+1))
	}
	for range sets {
		var set []int
		for range random.IntN(5) {
			set = append(set, random.IntN(items))
		}
		problem.Sets = append(problem.Sets, set)
	}
	return problem
}

func checkHonest(t *testing.T, problem Problem, got Solution) {
	t.Helper()
	cost := 0
	for _, item := range got.Items {
		cost += problem.Costs[item]
	}
	count := covered(problem, func(item int) bool { return slices.Contains(got.Items, item) })
	if cost != got.Cost || count != got.Covered || count < min(problem.Want, len(problem.Sets)) {
		t.Fatalf("%+v costs %d and covers %d of %d wanted", got, cost, count, problem.Want)
	}
}

func TestAgainstBruteForce(t *testing.T) {
	for seed := range uint64(600) {
		problem := randomProblem(seed, 1+int(seed%12), int(seed%37), []int{0, 1, 3, 40}[seed/12%4])
		cost, size := bruteForce(problem)
		got := Solve(problem, Quick)
		checkHonest(t, problem, got)
		if got.Cost != cost || got.LowerBound != cost || len(got.Items) != size {
			t.Fatalf("seed %d: got %+v, want cost %d with %d items", seed, got, cost, size)
		}
	}
}

func TestBoundIsTrueAtAnyEffort(t *testing.T) {
	unproven := 0
	for seed := range uint64(300) {
		problem := randomProblem(seed, 11, 30, 20)
		cost, _ := bruteForce(problem)
		got := Solve(problem, Effort(seed*seed))
		checkHonest(t, problem, got)
		if got.LowerBound > cost {
			t.Fatalf("seed %d: the bound %d is above the optimum %d", seed, got.LowerBound, cost)
		}
		if got.LowerBound < got.Cost {
			unproven++
		}
	}
	if unproven == 0 {
		t.Error("every search finished, so no cut-off bound was tested")
	}
}

func TestAnnealingNearsTheProvenOptimum(t *testing.T) {
	for seed := range uint64(8) {
		problem := randomProblem(seed, 40, 160, 30)
		problem.Want = 80
		exact := Solve(problem, Thorough)
		if exact.LowerBound != exact.Cost {
			t.Fatalf("seed %d: 40 items were not solved exactly: %+v", seed, exact)
		}
		g := newGraph(problem)
		if got := g.cost(g.anneal(slices.Repeat([]bool{true}, 40), Quick/10)); got*100 > exact.Cost*103 {
			t.Errorf("seed %d: annealing reached %d, and the optimum is %d", seed, got, exact.Cost)
		}
	}
}

func TestSameProblemSameSolution(t *testing.T) {
	problem := randomProblem(7, 300, 900, 12)
	problem.Want = 450
	first := Solve(problem, Quick/4)
	checkHonest(t, problem, first)
	if diff := cmp.Diff(first, Solve(problem, Quick/4)); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkLargestSubnet(b *testing.B) {
	problem := randomProblem(1, 2000, 4094, 30)
	problem.Want = 1500
	for b.Loop() {
		Solve(problem, Thorough)
	}
}
