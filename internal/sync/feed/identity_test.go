package feed

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

// verdicts is a server that finds its answer written in each reader's state.
type verdicts struct{}

func (verdicts) Recognize(_ context.Context, saved []source.Saved) (matches []source.Match, _ error) {
	for _, s := range saved {
		matches = append(matches, source.Match(s.State[0]-'0'))
	}
	return matches, nil
}

func TestDefaultPipelineIsTheOneThatTheServerKnows(t *testing.T) {
	type saved struct {
		id, address string
		match       source.Match
	}
	for name, c := range map[string]struct {
		saved         []saved
		want, refusal string
	}{
		"none":                       {want: "db:here"},
		"of another server":          {saved: []saved{{"db:a", "", source.Unrelated}}, want: "db:here"},
		"of another database":        {saved: []saved{{"db:a", "", source.Sibling}}, want: "db:here"},
		"with an id of its own":      {saved: []saved{{"db-a", "db:here", source.Same}}, want: "db:here"},
		"at another address":         {saved: []saved{{"db:a", "", source.Same}}, want: "db:a"},
		"at both addresses":          {saved: []saved{{"db:a", "", source.Same}, {"db:here", "", source.Same}}, want: "db:here"},
		"addresses swapped":          {saved: []saved{{"db:a", "", source.Same}, {"db:here", "", source.Unrelated}}, want: "db:a"},
		"moved here and failed over": {saved: []saved{{"db:a", "db:here", source.Unrelated}, {"db:b", "", source.Unrelated}}, want: "db:a"},
		"moved away":                 {saved: []saved{{"db:here", "db:a", source.Unrelated}}, want: "db:here#2"},
		"in doubt":                   {saved: []saved{{"db:a", "", source.Doubtful}}, refusal: `may be that of pipeline "db:a"`},
		"several":                    {saved: []saved{{"db:a", "", source.Same}, {"db:b", "", source.Same}}, refusal: "several pipelines"},
	} {
		t.Run(name, func(t *testing.T) {
			catalog := laketest.Local(t)
			identity := Identity{Address: "db:here", Source: verdicts{}, Place: func(id string) progress.Place {
				return progress.InLake{Catalog: catalog, Namespace: progress.DefaultNamespace, Pipeline: id}
			}}
			for _, s := range c.saved {
				claim, err := identity.Place(s.id).Claim(t.Context())
				require.NoError(t, err)
				require.NoError(t, claim.Save(t.Context(), fmt.Appendf(nil, `{"version":1,"address":%q,"reader":%d}`, s.address, s.match)))
			}
			id, err := identity.DefaultPipeline(t.Context())
			require.Equal(t, c.want, id, err)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				require.True(t, fault.IsRefusal(err))
			}
		})
	}
}
