package reconcile

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowOrFailingNodeDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := startQueue(t.Context(), func() {})
		defer q.stop()
		answered := make(chan struct{})
		var slow []int
		var failing, healthy int
		for review := range 100 {
			q.set(map[string]step{
				"slow": func(context.Context, *memory) (string, error) {
					slow = append(slow, review)
					<-answered
					return "1", nil
				},
				"failing": func(context.Context, *memory) (string, error) {
					failing++
					return "1", errors.New("refused")
				},
				"healthy": func(context.Context, *memory) (string, error) { healthy++; return "1", nil },
			})
			synctest.Wait()
			time.Sleep(11 * time.Millisecond)
		}
		if healthy != 100 || failing != 2 || len(slow) != 1 {
			t.Errorf("in 100 reviews, the healthy node had %d steps, the failing one %d and the slow one %d",
				healthy, failing, len(slow))
		}
		if !q.isDone("healthy", "1") || q.isDone("healthy", "2") || q.isDone("slow", "1") || q.failure() == nil {
			t.Error("the outcomes are wrong")
		}
		close(answered)
		synctest.Wait()
		if len(slow) != 2 || slow[1] != 99 {
			t.Errorf("the slow node ran the steps of reviews %v, want the first and the latest", slow)
		}
	})
}
