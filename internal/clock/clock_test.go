package clock

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// manual moves only when told to. It has no timers.
type manual struct {
	Clock
	wall    time.Time
	elapsed time.Duration
}

func (m *manual) Wall() time.Time        { return m.wall }
func (m *manual) Elapsed() time.Duration { return m.elapsed }

func TestSteadyTimeIgnoresJumpsAndSurvivesRestarts(t *testing.T) {
	const year = 365 * 24 * 60 * 60 * 1000
	rapid.Check(t, func(t *rapid.T) {
		want := int64(1_800_000_000_000)
		c := &manual{wall: time.UnixMilli(want), elapsed: time.Hour}
		steady := Resume(c, Reading{})
		moveWall := func(t *rapid.T, least int64) time.Duration {
			d := time.Duration(rapid.Int64Range(least, year).Draw(t, "milliseconds")) * time.Millisecond
			c.wall = c.wall.Add(d)
			return d
		}
		t.Repeat(map[string]func(*rapid.T){
			"time passes": func(t *rapid.T) {
				d := moveWall(t, 0)
				c.elapsed += d
				want += d.Milliseconds()
			},
			"the wall clock jumps": func(t *rapid.T) { moveWall(t, -year) },
			"the process restarts": func(t *rapid.T) {
				last := steady.Read()
				want += max(moveWall(t, -year), 0).Milliseconds()
				c.elapsed = 0
				steady = Resume(c, last)
			},
			"": func(t *rapid.T) {
				if got := steady.Read(); got != (Reading{want, c.wall.UnixMilli()}) {
					t.Fatalf("got %+v, want steady time %d", got, want)
				}
			},
		})
	})
}
